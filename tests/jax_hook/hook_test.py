"""Runs scripts/hloom_jax.py in a real jax.jit on the CPU."""

import os
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.dont_write_bytecode = True
sys.path.insert(0, str(ROOT / "scripts"))
os.environ["JAX_PLATFORMS"] = "cpu"

import hloom_jax  # noqa: E402
import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402

HLOOM = str(ROOT / "build/hloom")


def compile_decoder(x, weights):
    # A new function each time, so that JAX's cache cannot answer.
    def decode(x, weights):
        layers = jnp.transpose(weights, (1, 0, 2))
        return jax.lax.scan(lambda h, layer: (jnp.tanh(h @ layer), None), x, layers)[0]

    return jax.jit(decode, donate_argnums=0).lower(x, weights).compile()


class HookTest(unittest.TestCase):
    def test_sinks_the_transpose_and_keeps_results_and_donation(self):
        random = np.random.default_rng(0)
        x = random.normal(size=(4, 64)).astype(np.float32)
        weights = jnp.asarray(random.normal(size=(64, 16, 64)).astype(np.float32) / 8)
        plain = compile_decoder(x, weights)
        reports = []
        hloom_jax.register(HLOOM, on_report=reports.append)
        hooked = compile_decoder(x, weights)

        applied = [r for r in reports[-1]["remarks"] if r["kind"] == "applied"]
        self.assertEqual([r["pass"] for r in applied], ["sink-slices"])
        self.assertGreater(plain.memory_analysis().temp_size_in_bytes, weights.nbytes)
        self.assertLess(hooked.memory_analysis().temp_size_in_bytes, weights.nbytes / 4)
        donated = jnp.array(x)
        np.testing.assert_array_equal(hooked(donated, weights), plain(jnp.array(x), weights))
        self.assertTrue(donated.is_deleted())
        self.assertFalse(weights.is_deleted())

    def test_leaves_alone_what_it_cannot_read(self):
        with self.assertWarnsRegex(UserWarning, "left a module as it was"):
            self.assertIsNone(hloom_jax.transform(b"not a module", HLOOM))


if __name__ == "__main__":
    unittest.main()
