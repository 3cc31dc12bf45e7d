"""The parts of the Python bridge, imported into this process."""

import subprocess
import textwrap
from pathlib import Path

import pytest


def test_ctypes_structs_match_the_header(sb, monkeypatch):
    monkeypatch.syspath_prepend(sb.root / "python")
    from samebits._bridge import abi

    structs = {"sb_kernel_sink": abi.Sink}
    for name in ("Tensor", "Param", "Problem", "Plan", "Call", "Setup", "Kernel", "Backend"):
        structs[f"sb_{name.lower()}"] = getattr(abi, name)
    claims = [f"SB_ABI_VERSION == {abi.VERSION}", f"sizeof(sb_message) == {abi.MESSAGE_BYTES}"]
    for name, struct in structs.items():
        for field, _ in struct._fields_:
            claims.append(f"offsetof({name}, {field}) == {getattr(struct, field).offset}")
            claims.append(f"sizeof((({name} *)0)->{field}) == {getattr(struct, field).size}")
    claims.append(f"SB_U8 + 1 == {abi.FIRST_LATER_DTYPE}")
    claims += [f"SB_{name.upper()}_GENERATOR == {i}" for i, name in enumerate(abi.GENERATORS)]
    for names in (abi.PROMISES, abi.PRECISION, abi.FEATURES):
        claims += [f"SB_{name.upper()} == {1 << i}" for i, name in enumerate(names)]
    text = "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    header = Path(sb.root, "kernels/include/samebits/plugin.h")
    compile_it = ["cc", "-fsyntax-only", "-include", header, sb.write("claims.c", text)]
    subprocess.run(compile_it, cwd=sb.folder, check=True)


@pytest.fixture
def abi(sb, monkeypatch):
    """The bridge in this process, with the one dtype that these tests use."""
    monkeypatch.syspath_prepend(sb.root / "python")
    from samebits._bridge import abi

    monkeypatch.setitem(abi.DTYPES, "f32", abi.Dtype(0, 4, True, 2, "<f4", "float32"))
    return abi


def test_a_kernel_is_handed_only_the_later_parameters_that_it_knows(sb, abi):
    from samebits._bridge.arrays import Arrays
    from samebits._bridge.backend import Backend
    from samebits._bridge.plugin import Plugin

    source = """
        KNOWS = {"twice__new": ["shift", "in_place"]}
        def twice(tensors, params): pass
        def twice__new(tensors, params): pass
    """
    kinds = {"gain": {"kind": "real"}, "width": {"kind": "int"}, "shift": {"kind": "real"}}
    op = {"optional": [], "params": kinds, "later": ["width", "shift"]}
    op["brought_by"] = {"sizes": "width", "offsets": "shift"}
    plugin = Plugin(str(sb.folder / sb.write("mine.py", textwrap.dedent(source))))
    backend = Backend(None, plugin, Arrays(), {"twice": op})
    declared = [(offer.features, offer.later_params) for offer in backend.offers]
    assert declared == [(0, b""), (2, b"shift")]

    tensors = (abi.Tensor * 4)(*(abi.Tensor(n) for n in (b"x", b"y", b"sizes", b"offsets")))
    params = (abi.Param * 3)(*(abi.Param(name.encode()) for name in kinds))
    for kernel, in_use, handed in [
        (backend.kernels[0], 0, ["x", "y", "seed", "gain"]),
        (backend.kernels[1], 0, ["x", "y", "seed", "gain", "shift"]),
        (backend.kernels[1], 4, ["x", "y", "offsets", "seed", "gain", "shift"]),
    ]:
        problem = abi.Problem(0, 0, b"twice", 0, 4, 3, tensors, params, later_in_use=in_use)
        plan = abi.Plan()
        backend.make_plan(kernel, problem, plan)
        prepared = backend.prepared[plan.state]
        assert [name for name, _, _ in prepared.viewers] + list(prepared.params) == handed


@pytest.mark.usefixtures("abi")
def test_a_tensor_taken_for_another_stream_is_fenced_on_both_sides():
    from samebits._bridge.arrays import Arrays, Geometry

    arrays, events = Arrays(), []
    arrays.open(0)
    arrays.stream.wait_for_device = lambda: events.append("wait")
    view = arrays.viewer(Geometry("f32", (2,), (1,)))
    for consumer in (1234, -1, 99, None, 1234):
        with arrays.on_stream(1234):
            view(256).__dlpack__(stream=consumer), view(512).__dlpack__(stream=consumer)
            events.append(consumer)
    assert events == [1234, -1, "wait", 99, "wait", "wait", None, "wait", 1234]
