"""A Python plugin that uses what the first release offers one."""

ARRAYS = "numpy"
DEVICE = "cpu"
PROVIDES = {}
PROMISES = {"reduce__rows": ["run_to_run", "batch_invariant"]}


def PREPARE(plan):
    assert (plan.op, plan.dtype, len(plan.tensors["x"].strides)) == ("reduce", "f32", 2)
    if (plan.variant, plan.params["dims"], plan.params["kind"]) != ("rows", [1], "sum"):
        raise NotImplementedError("it declines")
    plan.accumulator, plan.note = "f64", "a wide sum"


def reduce__rows(tensors, params):
    assert params["seed"] >= 0
    tensors["y"][...] = tensors["x"].sum(axis=1, keepdims=True, dtype="float64")


reduce = reduce__rows
