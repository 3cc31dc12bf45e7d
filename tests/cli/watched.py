"""Made-up records and reports of `samebits watch`."""

import json

EXAMINED = {"record": "examined", "op": "aten.put.default", "device": "cpu"}
FORM = {"site": {"op": "aten.put.default", "file": "<script>.py", "line": 12}, "device": "cpu"}
VARYING = {"record": "finding", "finding": {"form": FORM, "runs": 10, "differing_runs": 9}}
CALLED = [{"record": "form", "form": FORM}, {"record": "call", "call": {"form": 0, "at": 1}}]


def recording(sb, records, then=""):
    """A command that hands back these records, and then runs a line of shell."""
    lines = [{"record": "process", "name": "main"}, *CALLED, *records]
    name = sb.write("records", "".join(json.dumps(line) + "\n" for line in lines))
    return ["sh", "-c", f'file="$SAMEBITS_WATCH_DIR/1-torch.jsonl"; cp {name} "$file"; {then}']


def watch_report(steps, exit_status=0, **process):
    """A step is "OP: INPUTS > RESULTS", with a letter for each tensor's digest."""
    forms, calls = [], []
    for step in steps:
        op, _, tensors = step.partition(":")
        inputs, results = ([f"{ord(t):016x}" for t in part.split()] for part in tensors.split(">"))
        calls.append({"form": len(forms), "inputs": " ".join(inputs), "results": " ".join(results)})
        forms.append({"site": {"op": op}, "device": "cpu", "inputs": ["f32[2]"] * len(inputs)})
    processes = [{"name": "main", "forms": forms, "calls": calls, **process}]
    watch = {"exit_status": exit_status, "processes": processes}
    return {"format": 1, "environment": {"torch": "2.9"}, "watch": watch, "results": []}
