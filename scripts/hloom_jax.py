"""Runs hloom inside jax.jit.

    import hloom_jax
    hloom_jax.register()

XLA hands over each module after it has fused it and inserted its copies, and just before it
schedules it. The hook therefore runs only `sink-slices`. A call consumes the same inputs as without
it: JAX 0.10.2 loses the aliases of a returned module, so one that has any is left as it was.
"""

from __future__ import annotations

import json
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax.extend.xla

NAME = "hloom"
FLAGS = ("--target", "xla", "--passes", "sink-slices", "--quiet", "--emit", "pb")
# These would undo what XLA has decided by then.
SKIPPED = ("--skip-passes", "inline,drop-shardings,simplify")
DROPS_ALIASES = "it donates inputs, and JAX drops the aliases of any module that a hook returns"


def transform(
    module: bytes, hloom: str = "hloom", on_report: Callable[[dict[str, Any]], None] | None = None
) -> bytes | None:
    """Filters a serialized HloModuleProto. None means that XLA should keep its own."""
    with tempfile.TemporaryDirectory() as folder:
        report_path = Path(folder, "report.json")
        command = [hloom, "opt", "-", *FLAGS, *SKIPPED, "--report", str(report_path)]
        done = subprocess.run(command, input=module, capture_output=True, check=False)
        if done.returncode != 0:
            cause = done.stderr.decode(errors="replace")
            warnings.warn(f"hloom left a module as it was:\n{cause}", stacklevel=2)
            return None
        report = json.loads(report_path.read_text())
    if on_report is not None:
        on_report(report)
    if not any(step["changed"] for step in report["passes"]):
        return None
    if report["before"]["alias_bytes"] + report["before"]["host_alias_bytes"] > 0:
        warnings.warn(f"hloom left {report['module']} as it was: {DROPS_ALIASES}", stacklevel=2)
        return None
    return done.stdout


def register(
    hloom: str = "hloom",
    platforms: Sequence[str] | str | None = None,
    on_report: Callable[[dict[str, Any]], None] | None = None,
) -> None:
    """Applies to every later compile. `hloom` is the program; `on_report` gets each JSON report."""
    subprocess.run([hloom, "--version"], capture_output=True, check=True)
    jax.extend.xla.register_hlo_module_transformation(
        lambda module: transform(module, hloom, on_report), name=NAME, platforms=platforms
    )
