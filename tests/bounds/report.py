"""Makes all the measurements that need PyTorch in one interpreter, and prints them as JSON."""

import json
import traceback

import behaviour
import calibration
import models
import torch

# Inputs that are far from random, on which no honest kernel may fail either.
PATTERNS = {
    "constant": lambda a: torch.full_like(a, 0.7),
    "positive": torch.abs,
    "large_mean": lambda a: a * 0.1 + 3,
    "two_values": lambda a: a.sign() * 0.3,
    "equal_rows": lambda a: a[:1].expand_as(a).clone(),
}
PATTERNED = ("llama_norm", "plain_layer_norm", "cross_entropy", "relu_mlp", "routing", "to_int8")


def outcome(check):
    try:
        check()
    except Exception:
        return traceback.format_exc()
    return None


if __name__ == "__main__":
    torch.set_num_threads(1)
    checks = {name: f for name, f in vars(behaviour).items() if name.startswith("check_")}
    found = {
        "behaviour": {name: outcome(check) for name, check in checks.items()},
        "ratios": calibration.ratios(),
        "specimens": calibration.specimens(),
        "models": {
            f"{name} {dtype}": models.measure(model, dtype)
            for name, model in models.MODELS.items()
            for dtype in models.DTYPES
        },
        "patterns": {
            f"{name} {pattern}": models.measure(models.MODELS[name], "bf16", change=change)
            for name in PATTERNED
            for pattern, change in PATTERNS.items()
        },
    }
    print(json.dumps(found))
