#!/usr/bin/env python3
"""Lowers the programs below for CUDA, without a GPU, and writes their HLO beside this file."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.ad_checkpoint import checkpoint_name

Tree = dict[str, Array]


def f32(*dimensions: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(dimensions, jnp.float32)


def i32(*dimensions: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(dimensions, jnp.int32)


def donation(patches: Array, total: Array, scale: Array) -> tuple[Array, Array]:
    """`patches` is donated, but JAX pairs only equal shapes. `total` is not donated."""
    features = jnp.tanh(patches * scale).reshape(64, 256)
    return features, total + features.sum(axis=0)


def offload(weights: Array, x: Array) -> tuple[Array, Array]:
    """The stack of weights lives on the host, and each layer's output goes there."""

    def layer(x: Array, weight: Array) -> tuple[Array, Array]:
        x = jnp.tanh(x @ jax.device_put(weight, jax.memory.Space.Device))
        return x, jax.device_put(x, jax.memory.Space.Host)

    return jax.lax.scan(layer, x, weights)  # type: ignore[no-any-return]


def optimizer(params: Tree, momentum: Tree, grads: Tree) -> tuple[Tree, Tree]:
    """One small, independent update for each parameter."""
    momentum = {name: 0.9 * momentum[name] + grads[name] for name in params}
    return {name: params[name] - 0.01 * momentum[name] for name in params}, momentum


def scan(weights: Array, inputs: Array) -> Array:
    """Each product reads a slice of two stacks and writes a slice of a third."""

    def multiply(carry: None, pair: tuple[Array, Array]) -> tuple[None, Array]:
        weight, x = pair
        return carry, x @ weight

    return jax.lax.scan(multiply, None, (weights, inputs))[1]


def normalize(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def decoder(params: Tree, cache: Array, tokens: Array, position: Array) -> tuple[Array, Array]:
    """One decoding step. The layer is the middle axis, so each stack is transposed whole."""

    def layer(x: Array, inputs: tuple[Tree, Array]) -> tuple[Array, Array]:
        weights, past = inputs
        with jax.named_scope("attention"):
            hidden = normalize(x)
            entry = (hidden @ weights["key"])[:, None]
            past = jax.lax.dynamic_update_slice(past, entry, (0, position, 0))
            scores = jnp.einsum("bd,btd->bt", hidden @ weights["query"], past) / 8
            scores = jnp.where(jnp.arange(past.shape[1]) <= position, scores, -1e9)
            x = x + jnp.einsum("bt,btd->bd", jax.nn.softmax(scores), past)
        with jax.named_scope("mlp"):
            x = x + jax.nn.silu(normalize(x) @ weights["up"]) @ weights["down"]
        return x, past

    with jax.named_scope("embed"):
        x = params["embedding"][tokens]
    stacks = {name: params[name].swapaxes(0, 1) for name in ("query", "key", "up", "down")}
    x, cache = jax.lax.scan(layer, x, (stacks, cache))
    with jax.named_scope("logits"):
        return normalize(x) @ params["embedding"].T, cache


def train_step(params: Tree, x: Array, y: Array) -> tuple[Tree, Array]:
    """SGD on a scanned residual network whose activations wait on the host."""
    policy = jax.checkpoint_policies.save_and_offload_only_these_names(
        names_which_can_be_saved=[],
        names_which_can_be_offloaded=["hidden"],
        offload_src="device",
        offload_dst="pinned_host",
    )

    def block(x: Array, weights: Tree) -> tuple[Array, None]:
        hidden = checkpoint_name(x @ weights["up"], "hidden")
        return x + jnp.tanh(hidden) @ weights["down"], None

    def loss_of(params: Tree) -> Array:
        prediction = jax.lax.scan(jax.checkpoint(block, policy=policy), x, params)[0]
        return jnp.mean((prediction - y) ** 2)

    loss, grads = jax.value_and_grad(loss_of)(params)
    with jax.named_scope("update"):
        return {name: params[name] - 0.01 * grads[name] for name in params}, loss


def transformer(params: Tree, x: Array) -> tuple[Tree, Array]:
    """SGD on scanned attention layers. Every activation is kept for the backward pass."""

    def layer(x: Array, weights: Tree) -> tuple[Array, None]:
        with jax.named_scope("attention"):
            q, k, v = jnp.einsum("btd,dnhe->nbhte", normalize(x), weights["qkv"])
            scores = jnp.einsum("bhte,bhse->bhts", q, k) / 8
            mixed = jnp.einsum("bhts,bhse->bhte", jax.nn.softmax(scores), v)
            x = x + jnp.einsum("bhte,hed->btd", mixed, weights["out"])
        with jax.named_scope("mlp"):
            hidden = jnp.tanh(normalize(x) @ weights["up"])
            return x + hidden @ weights["down"], None

    def loss_of(params: Tree) -> Array:
        return jnp.mean(jax.lax.scan(layer, x, params)[0] ** 2)

    loss, grads = jax.value_and_grad(loss_of)(params)
    with jax.named_scope("update"):
        return {name: params[name] - 0.01 * grads[name] for name in params}, loss


def lower(function: Callable[..., Any], *arguments: Any, donate: tuple[int, ...] = ()) -> str:
    traced = jax.jit(function, donate_argnums=donate).trace(*arguments)
    return str(traced.lower(lowering_platforms=("cuda",)).as_text(dialect="hlo", debug_info=True))


def on_host(text: str, *shapes: str) -> str:
    """Puts S(5) on these shapes in the signature, as JAX does only when it compiles."""
    header, body = text.split("\n", 1)
    for shape in shapes:
        header = re.sub(rf"({re.escape(shape)}\{{[\d,]*)\}}", r"\1:S(5)}", header)
    return f"{header}\n{body}"


def main() -> None:
    # Source locations name this file and nothing of the machine.
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
    jax.config.update("jax_traceback_in_locations_limit", 1)
    leaves = {
        f"{kind}{layer}": shape
        for layer in range(4)
        for kind, shape in (("kernel", f32(32, 32)), ("bias", f32(32)))
    }
    decoder_params = {
        "embedding": f32(256, 64),
        "query": f32(64, 8, 64),
        "key": f32(64, 8, 64),
        "up": f32(64, 8, 256),
        "down": f32(256, 8, 64),
    }
    train_params = {"up": f32(8, 64, 256), "down": f32(8, 256, 64)}
    layers = {
        "qkv": f32(24, 2048, 3, 16, 128),
        "out": f32(24, 16, 128, 2048),
        "up": f32(24, 2048, 8192),
        "down": f32(24, 8192, 2048),
    }
    samples = {
        "donation": lower(donation, f32(64, 16, 16), f32(256), f32(), donate=(0,)),
        "offload": on_host(
            lower(offload, f32(8, 128, 128), f32(32, 128)),
            "f32[8,128,128]",
            "f32[8,32,128]",
        ),
        "optimizer": lower(optimizer, leaves, leaves, leaves, donate=(0, 1)),
        "scan": lower(scan, f32(8, 64, 64), f32(8, 32, 64)),
        "decoder": lower(decoder, decoder_params, f32(8, 4, 32, 64), i32(4), i32(), donate=(1,)),
        "train_step": lower(train_step, train_params, f32(256, 64), f32(256, 64)),
        "large/transformer": lower(transformer, layers, f32(4, 2048, 2048)),
    }
    for name, text in samples.items():
        (Path(__file__).parent / f"{name}.hlo").write_text(text.rstrip() + "\n")


if __name__ == "__main__":
    main()
