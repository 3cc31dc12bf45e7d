"""Turns ONNX's backend tests into cases with `expected` values, which check our reference.

usage: onnx_cases.py OUT_FOLDER [DATA_FOLDER]

DATA_FOLDER holds `node` and `pytorch-converted`; by default it is the onnx package's own. This
writes OUT_FOLDER/cases.json with its arrays, and counts the tests left out, by reason.
"""

import json
import math
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

SUITES = ("node", "pytorch-converted")
DTYPES = {"float16": "f16", "float32": "f32", "float64": "f64"}
# The expected values were computed in f32. ONNX's own rtol is 1e-3.
RTOL, ATOL_OF_LARGEST = 1e-5, 1e-6
Case = dict[str, Any]


class InexpressibleError(Exception):
    pass


@dataclass
class Node:
    op: str
    opset: int
    attributes: dict[str, Any]
    inputs: list[Any]  # None for those left out
    outputs: list[Any]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)


def need(condition: object, reason: str) -> None:
    if not condition:
        raise InexpressibleError(reason)


def case(op: str, inputs: dict[str, Any], expected: dict[str, Any], **params: Any) -> Case:
    return {"op": op, "params": params, "inputs": inputs, "expected": expected}


def without_bias(y: Any, bias: Any) -> Any:
    """Our convolutions add no bias, so it is taken off the expected values."""
    return y if bias is None else y.astype(float) - bias.reshape(-1, *[1] * (y.ndim - 2))


def softmax(n: Node) -> list[Case]:
    x = n.inputs[0]
    axis = n.get("axis", -1 if n.opset >= 13 else 1) % x.ndim
    dims = [axis] if n.opset >= 13 else list(range(axis, x.ndim))
    op = "softmax" if n.op == "Softmax" else "log_softmax"
    return [case(op, {"x": x}, {"y": n.outputs[0]}, dims=dims)]


def cross_entropy(n: Node) -> list[Case]:
    x, labels, weights = n.inputs[:3]
    need(weights is None, "cross_entropy has no class weights")
    params = {"reduction": n.get("reduction", "mean"), "ignore_index": n.get("ignore_index", -100)}
    cases = [case("cross_entropy", {"x": x, "labels": labels}, {"loss": n.outputs[0]}, **params)]
    return cases + [case("log_softmax", {"x": x}, {"y": y}, dims=1) for y in n.outputs[1:]]


def reduce(n: Node) -> list[Case]:
    x, axes = n.inputs[:2]
    dims = n.get("axes", []) if axes is None else axes.tolist()
    need(dims or not n.get("noop_with_empty_axes"), "reduce takes at least one dim")
    kind = n.op.removeprefix("Reduce").lower()
    dims = dims or list(range(x.ndim))
    return [case("reduce", {"x": x}, {"y": n.outputs[0]}, dims=dims, kind=kind)]


def window(n: Node, kernel: list[int], large: Any, small: Any) -> dict[str, Any]:
    """The parameters of windows that slide over `large`, one for each element of `small`."""
    rank = len(kernel)
    stride, dilation = n.get("strides", [1] * rank), n.get("dilations", [1] * rank)
    pads = n.get("pads", [0] * 2 * rank)
    if n.get("auto_pad", "").startswith("SAME"):
        spans = [
            (small.shape[2 + d] - 1) * stride[d] + (kernel[d] - 1) * dilation[d] + 1
            for d in range(rank)
        ]
        totals = [max(0, spans[d] - large.shape[2 + d]) for d in range(rank)]
        less, more = [t // 2 for t in totals], [t - t // 2 for t in totals]
        pads = less + more if n.get("auto_pad") == "SAME_UPPER" else more + less
    return {"kernel": kernel, "stride": stride, "pads": pads, "dilation": dilation}


def pool(n: Node) -> list[Case]:
    x, y = n.inputs[0], n.outputs[0]
    params = window(n, n.get("kernel_shape"), x, y) | {"ceil_mode": bool(n.get("ceil_mode"))}
    if n.op == "AveragePool":
        params["count_include_pad"] = bool(n.get("count_include_pad"))
        return [case("avg_pool", {"x": x}, {"y": y}, **params)]
    expected = {"y": y}
    for indices in n.outputs[1:]:
        plane = x.shape[2:]
        at = np.unravel_index(indices % math.prod(plane), plane, "CF"[n.get("storage_order", 0)])
        expected["indices"] = np.ravel_multi_index(at, plane)
    return [case("max_pool", {"x": x}, expected, **params)]


def global_pool(n: Node) -> list[Case]:
    op = "adaptive_max_pool" if n.op == "GlobalMaxPool" else "adaptive_avg_pool"
    return [case(op, {"x": n.inputs[0]}, {"y": n.outputs[0]}, output_size=1)]


def conv(n: Node) -> list[Case]:
    x, weight, bias = n.inputs[:3]
    y = without_bias(n.outputs[0], bias)
    kernel = list(weight.shape[2:])
    params = {"out_channels": weight.shape[0], "groups": n.get("group", 1)}
    if n.op == "Conv":
        params |= window(n, kernel, x, y)
        return [case("conv", {"x": x, "weight": weight}, {"y": y}, **params)]
    # A transposed convolution is the gradient of the one that goes from its output to its input.
    inputs = {"x": np.zeros(y.shape, x.dtype), "weight": weight, "dy": x}
    return [case("conv_backward_data", inputs, {"dx": y}, **params, **window(n, kernel, y, x))]


def matmul(n: Node) -> list[Case]:
    a, b, c = n.inputs[:3]
    a, b = a.T if n.get("transA") else a, b.T if n.get("transB") else b
    y = n.outputs[0].astype(float) - (0 if c is None else n.get("beta", 1) * c.astype(float))
    return [case("matmul", {"x": a, "weight": b}, {"y": y / n.get("alpha", 1)}, n=b.shape[-1])]


def batch_norm(n: Node) -> list[Case]:
    names = ("x", "weight", "bias", "running_mean", "running_var")
    # ONNX's running variance is the biased one, so that output is not compared.
    expected = dict(zip(("y", "new_mean"), n.outputs, strict=False))
    params = {
        "training": bool(n.get("training_mode")),
        "momentum": 1 - n.get("momentum", 0.9),
        "eps": n.get("epsilon", 1e-5),
    }
    return [case("batch_norm", dict(zip(names, n.inputs, strict=True)), expected, **params)]


def layer_norm(n: Node) -> list[Case]:
    x, weight, bias = n.inputs[:3]
    inputs = {"x": x, "weight": weight, "bias": np.zeros_like(weight) if bias is None else bias}
    expected = dict(zip(("y", "mean", "rstd"), n.outputs, strict=False))
    dims = list(range(n.get("axis", -1) % x.ndim, x.ndim))
    return [case("layer_norm", inputs, expected, dims=dims, eps=n.get("epsilon", 1e-5))]


def dropout(n: Node) -> list[Case]:
    x, ratio, training = n.inputs[:3]
    need(not training or ratio == 0, "the expected mask is that of NumPy's generator")
    return [case("dropout", {"x": x}, dict(zip(("y", "mask"), n.outputs, strict=False)), p=0)]


def gather(n: Node) -> list[Case]:
    """Gathering slices is index_add's gradient for its source."""
    data, axis = n.inputs[0], n.get("axis", 0)
    index = n.inputs[1].ravel() % data.shape[axis]
    inputs = {"x": np.zeros_like(data), "index": index, "dy": data}
    expected = {"dsource": n.outputs[0]}
    return [case("index_add_backward", inputs, expected, dims=axis, count=index.size)]


CONVERTERS: dict[str, Callable[[Node], list[Case]]] = {
    **dict.fromkeys(["Softmax", "LogSoftmax"], softmax),
    **dict.fromkeys(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"], reduce),
    **dict.fromkeys(["MaxPool", "AveragePool"], pool),
    **dict.fromkeys(["GlobalMaxPool", "GlobalAveragePool"], global_pool),
    **dict.fromkeys(["Conv", "ConvTranspose"], conv),
    **dict.fromkeys(["MatMul", "Gemm"], matmul),
    "SoftmaxCrossEntropyLoss": cross_entropy,
    "BatchNormalization": batch_norm,
    "LayerNormalization": layer_norm,
    "Dropout": dropout,
    "Gather": gather,
}
# Exact steps that may lead up to the op. After it, a Squeeze changes no flat array.
PREPARATIONS: dict[str, Callable[[Any, dict[str, Any]], Any]] = {
    "Neg": lambda x, _: -x,
    "Transpose": lambda x, attributes: x.transpose(attributes.get("perm")),
    "Unsqueeze": lambda x, attributes: np.expand_dims(x, attributes["axes"]),
}


def attributes_of(node: Any) -> dict[str, Any]:
    values = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}


def read_arrays(folder: Path, kind: str) -> list[Any]:
    paths = [folder / f"{kind}_{i}.pb" for i in range(len(list(folder.glob(f"{kind}_*.pb"))))]
    return [numpy_helper.to_array(onnx.load_tensor(str(path))) for path in paths]


def read_node(model: Any, data: Path) -> Node:
    nodes = list(model.graph.node)
    need(any(node.op_type in CONVERTERS for node in nodes), "samebits has no such op")
    *before, main = nodes[:-1] if nodes[-1].op_type == "Squeeze" else nodes
    alone = main.op_type in CONVERTERS and all(node.op_type in PREPARATIONS for node in before)
    need(alone, "it is a graph of several ops")
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    fed = [value.name for value in model.graph.input if value.name not in values]
    values.update(zip(fed, read_arrays(data, "input"), strict=True))
    for node in before:
        step = PREPARATIONS[node.op_type]
        values[node.output[0]] = step(values[node.input[0]], attributes_of(node))
    inputs: list[Any] = [values.get(name) for name in main.input]
    inputs += [None] * (3 - len(inputs))
    need(inputs[0].dtype.name in DTYPES, "its data are integers")
    opset = model.opset_import[0].version
    return Node(main.op_type, opset, attributes_of(main), inputs, read_arrays(data, "output"))


def save(made: Case, name: str, out: Path) -> Case:
    """Moves the case's arrays into files."""

    def file(tensor: str, array: Any) -> dict[str, Any]:
        path = f"arrays/{name.replace('/', '-')}-{tensor}.npy"
        np.save(out / path, np.ravel(array))
        return {"file": path}

    x = made["inputs"]["x"]
    expected = {}
    for tensor, array in made["expected"].items():
        exact = array.dtype.kind != "f"
        atol = 0 if exact else ATOL_OF_LARGEST * float(np.abs(array).max(initial=0))
        expected[tensor] = file(tensor, array) | {"rtol": 0 if exact else RTOL, "atol": atol}
    inputs = {tensor: file(tensor, array) for tensor, array in made["inputs"].items()}
    whole = {"name": name, "dtype": DTYPES[x.dtype.name], "shape": x.shape}
    return whole | made | {"inputs": inputs, "expected": expected}


def main(out: Path, data: Path) -> None:
    tests = [path.parent for suite in SUITES for path in sorted(data.glob(f"{suite}/*/model.onnx"))]
    if not tests:
        sys.exit(f"{data} has no ONNX tests; on Debian, install libonnx-testdata")
    (out / "arrays").mkdir(parents=True, exist_ok=True)
    cases = []
    left_out: Counter[str] = Counter()
    for test in tests:
        try:
            node = read_node(onnx.load(str(test / "model.onnx")), test / "test_data_set_0")
            for made in CONVERTERS[node.op](node):
                cases.append(save(made, f"{test.parent.name}/{test.name}/{made['op']}", out))
        except InexpressibleError as reason:
            left_out[str(reason)] += 1
    (out / "cases.json").write_text(json.dumps({"format": 1, "cases": cases}, indent=1))
    print(f"{len(tests) - left_out.total()} of {len(tests)} tests became {len(cases)} cases")
    for why, count in left_out.most_common():
        print(f"{count:5} left out: {why}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    packaged = Path(onnx.__file__).parent / "backend/test/data"
    main(Path(sys.argv[1]), Path(sys.argv[2]) if len(sys.argv) > 2 else packaged)
