"""Real XLA, on the CPU, as a judge of HLO text: is it valid, and what does it compute?"""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass
from typing import Any

os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_X64="1", TF_CPP_MIN_LOG_LEVEL="3")

import jax
import numpy as np
from jax.extend import xla as hooks
from jaxlib import _hlo, xla_client

Array = np.ndarray[Any, Any]

STATEMENT = re.compile(
    r"\s+(?P<root>ROOT )?(?P<name>%\S+) = (?P<shape>.+?) (?P<opcode>[a-z][\w-]*)"
    r"\((?P<operands>.*?)\)(?P<attributes>.*)"
)
IDENTITIES = re.compile(
    r'target="(MoveTo(Host|Device)|annotate_device_placement|Sharding|xla.sdy.FuncResultSharding)"'
)
CALLEES = re.compile(
    r", (to_apply|calls|condition|body|select|scatter|\w+_computations?)=(\{.*?\}|%[\w.\-]+)"
)
# What follows an instruction's own attributes when XLA prints it.
TRAILER = re.compile(r", (sharding|frontend_attributes|control-predecessors|backend_config)=.*")
GARBAGE = 99  # Stands in for uninitialized memory.


def parse(text: str) -> Any:
    # XLA prints a negative zero as -0, which it would read back as an integer.
    return _hlo.hlo_module_from_text(re.sub(r"([({ ]-0)(?=[,)} ])", r"\1.0", text))


def _printed(module: Any) -> str:
    options = _hlo.HloPrintOptions()
    options.print_large_constants = True
    options.print_metadata = options.print_operand_shape = options.print_program_shape = False
    return str(module.to_string(options))


def _signature(module: Any) -> Any:
    return _hlo.XlaComputation(module.as_serialized_hlo_module_proto()).program_shape()


def _compile(module: Any) -> Any:
    device = jax.devices()[0]
    program = xla_client._xla.mlir.hlo_to_stablehlo(module.as_serialized_hlo_module_proto())
    return device.client.compile_and_load(program, [device], xla_client.CompileOptions())


def _unshared(computations: str, entry: str) -> str:
    """With a callee for each call site, since XLA's scheduler aborts on a shared one."""
    bodies = dict(re.findall(r"^(%\S+)( \{$.*?^\}.*?$)", computations, re.MULTILINE | re.DOTALL))
    defined: dict[str, str] = {}

    def define(name: str, may_share: bool) -> str:
        is_copy = name in defined
        if is_copy and may_share:
            return name

        def own_callees(attribute: re.Match[str]) -> str:
            # A fusion that the module itself shares is for the verifier to find.
            as_written = attribute[1] == "calls" and not is_copy
            return re.sub(r"%[\w.\-]+", lambda callee: define(callee[0], as_written), attribute[0])

        body = CALLEES.sub(own_callees, bodies[name])
        name += f".judge{len(defined)}" if is_copy else ""
        defined[name] = body
        return name

    define(entry, may_share=False)
    return "\n".join(name + body for name, body in defined.items())


def _under_trivial_entry(module: Any) -> Any:
    """The same computations, called from an entry that takes nothing and gives an f32."""
    header, _, computations = _printed(module).partition("\n")
    before, entry = computations.split("\nENTRY ")
    signature = _signature(module)
    names = [f"%judge.{i}" for i in range(len(signature.parameter_shapes()))]
    return parse(
        "\n".join(
            [
                "HloModule judged"
                + "".join(re.findall(r", (?:replica_count|num_partitions)=\d+", header))
            ]
            + [_unshared(f"{before}\n{entry}", entry.split()[0]), "ENTRY %judge {"]
            + [
                f'{name} = {shape} custom-call(), custom_call_target="argument"'
                for name, shape in zip(names, signature.parameter_shapes(), strict=True)
            ]
            + [f"%judge.call = {signature.result_shape()} call({', '.join(names)}),"]
            + [f"to_apply={entry.split()[0]}", "ROOT %judge.root = f32[] constant(0)", "}"]
        )
    )


def complaint(text: str) -> str | None:
    """What XLA's reader or verifier has against the module.

    jaxlib exposes the verifier only indirectly: it checks what a compiler hook returns. So one
    hook puts the module in the place of a trivial one, and a later hook ends the compilation.
    """
    was_verified = False

    def stop(_: bytes) -> bytes:
        nonlocal was_verified
        was_verified = True
        raise InterruptedError

    stages = hooks.PipelineStage.PRE_SCHEDULER, hooks.PipelineStage.POST_SCHEDULER
    try:
        judged = _under_trivial_entry(parse(text)).as_serialized_hlo_module_proto()
        for hook, stage in zip((lambda _: judged, stop), stages, strict=True):
            hooks.register_hlo_module_transformation(
                hook, name="judge", stage=stage, platforms="cpu"
            )
        _compile(parse("HloModule trivial ENTRY main { ROOT zero = f32[] constant(0) }"))
    except RuntimeError as error:
        return None if was_verified else str(error)
    finally:
        for stage in stages:
            hooks.clear_hlo_module_transformation("judge", stage, "cpu")
    raise AssertionError("the hook that ends the compilation did not run")


@dataclass
class _Stored:
    """An array shape, with its dimensions as they lie in memory."""

    element: str
    extents: list[int]  # Major first.
    order: list[int]  # The logical dimension of each.

    @staticmethod
    def of(text: str) -> _Stored:
        shape = _hlo.Shape(text)
        order = list(reversed(shape.layout().minor_to_major())) if shape.dimensions() else []
        return _Stored(text.partition("[")[0], [shape.dimensions()[d] for d in order], order)


def _braced(numbers: list[int]) -> str:
    return "{" + ",".join(map(str, numbers)) + "}"


def _bitcast_steps(source: _Stored, result: _Stored) -> list[tuple[str, str, str]]:
    """Shape, opcode and attributes of each op on the way to `result`'s dimensions in memory."""
    counts = math.prod(source.extents), math.prod(result.extents)
    # Between types of unequal width, the narrow one has a dimension for the parts.
    flat = [
        [count] if count == min(counts) else [min(counts), count // min(counts)] for count in counts
    ]
    return [
        (f"{source.element}{source.extents}", "transpose", f", dimensions={_braced(source.order)}"),
        (f"{source.element}{flat[0]}", "reshape", ""),
        (f"{result.element}{flat[1]}", "bitcast-convert", ""),
        (f"{result.element}{result.extents}", "reshape", ""),
    ]


def _plain_text(module: Any) -> str:
    """Without what XLA refuses in a module that it is to compile: fusions, bitcasts, async ops."""
    lines = ["HloModule plain"]
    seen: dict[str, dict[str, str]] = {}
    for line in _printed(module).splitlines()[1:]:
        if not (match := STATEMENT.fullmatch(line)):
            lines.append(line)
            continue
        own = seen[match["name"]] = match.groupdict(default="")
        name, shape = own["name"], own["shape"]
        if own["opcode"].endswith("-start"):
            continue
        work = seen[own["operands"]] if own["opcode"].endswith("-done") else own
        opcode, operands = work["opcode"].removesuffix("-start"), work["operands"]
        attributes = TRAILER.sub("", work["attributes"])
        steps: list[tuple[str, str, str]] = []
        if callee := re.search(r"calls=([^,]+)", attributes):
            opcode, attributes = "call", f", to_apply={callee[1]}"
        elif IDENTITIES.search(attributes):
            opcode, attributes = "copy", ""
        elif 'target="AllocateBuffer"' in attributes:
            steps = [("s32[]", "constant", ""), (shape.partition("[")[0] + "[]", "convert", "")]
            opcode, operands, attributes = "broadcast", str(GARBAGE), ", dimensions={}"
        elif opcode == "bitcast":
            result = _Stored.of(shape)
            steps = _bitcast_steps(_Stored.of(seen[operands]["shape"]), result)
            logical = [result.order.index(d) for d in range(len(result.order))]
            opcode, attributes = "transpose", f", dimensions={_braced(logical)}"
        for number, (step_shape, step_opcode, step_attributes) in enumerate(steps):
            lines.append(
                f"{name}.judge{number} = {step_shape} {step_opcode}({operands}){step_attributes}"
            )
            operands = f"{name}.judge{number}"
        lines.append(f"{own['root']}{name} = {shape} {opcode}({operands}){attributes}")
    without_layouts = re.sub(r"\]\{[\d,]*(:[^}]*)?\}", "]", "\n".join(lines))
    # XLA renames the entry to main, and that name must be free.
    return re.sub(r"%main\b", "%judged", without_layouts)


def _leaves(shape: Any) -> list[Any]:
    return (
        [leaf for part in shape.tuple_shapes() for leaf in _leaves(part)]
        if shape.is_tuple()
        else [shape]
    )


def run(text: str, arguments: list[Array]) -> list[Array]:
    """Tuples are flattened. An argument may be raw bytes, as NumPy stores bf16 and f8."""
    module = parse(text)
    shapes = [leaf for shape in _signature(module).parameter_shapes() for leaf in _leaves(shape)]
    typed = [
        array.view(shape.numpy_dtype()) for array, shape in zip(arguments, shapes, strict=True)
    ]
    results = _compile(parse(_plain_text(module))).execute(
        [jax.device_put(array) for array in typed]
    )
    return [np.asarray(result) for result in results]
