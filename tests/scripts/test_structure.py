"""The rules of docs/architecture.md, and the links of the manual."""

import ast
import graphlib
import json
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUFFIXES = {".c", ".h", ".cu", ".cuh", ".cl", ".in"}

# From the bottom up. A folder may include those that come before it, so there is no cycle.
HARNESS_LAYERS = (
    "base device case import result render exec diagnose check supervisor "
    "triage upgrade selftest watch worker cli"
)
LAYER = {f"harness/{name}": n for n, name in enumerate(HARNESS_LAYERS.split())}
# The supervisor's process and a worker's share only what lies below both.
WORKER_SIDE = {f"harness/{name}" for name in ["device", "exec", "diagnose", "check", "worker"]}
SUPERVISOR_SIDE = {f"harness/{name}" for name in ["render", "supervisor", "upgrade", "watch"]}
# The headers of reference/ that belong to no one op.
GENERIC = {"array", "format", "mistakes", "op", "part", "rows", "shape", "window"}
GENERIC |= {"decisive", "derived", "steps", "truth", "whole"}


def sources(*folders):
    """Each file's path, and its code without comments."""
    found = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    paths = sorted(path for path in found if path.suffix in SUFFIXES)
    assert paths
    for path in paths:
        yield path.relative_to(ROOT), re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)


def folder_of(path):
    return "reference" if path.parts[0] == "reference" else "/".join(path.parts[:2])


def may_include(path, header):
    own, other = folder_of(path), folder_of(header)
    if own == other or own == "kernels/python" or path.parts[0] == "python":
        return True
    if own not in LAYER:
        return other == "kernels/common" and own in {
            "kernels/cpu",
            "kernels/cuda",
            "kernels/opencl",
        }
    if other == "reference":
        return header.stem in GENERIC
    if other in LAYER:
        apart = {own, other} & WORKER_SIDE and {own, other} & SUPERVISOR_SIDE
        return LAYER[other] < LAYER[own] and not apart
    return str(header) in {"harness/config.h", "kernels/common/version.h"}


def test_includes_run_in_one_direction():
    wrong = [
        f"{path} includes {header}"
        for path, code in sources("harness", "reference", "kernels", "python", "watch")
        for header in re.findall(r'#include "(.*)"', code)
        if not may_include(path, Path(header))
    ]
    assert wrong == []


def calls_among_files():
    """For each C file of the harness, the files whose functions it names."""
    code = {str(path): text for path, text in sources("harness") if path.suffix == ".c"}
    definition = re.compile(r"^(?!static|typedef)\w[^;(){}=]*\b(sb_\w+)\([^;{}]*\) \{", re.M)
    home = {name: path for path, text in code.items() for name in definition.findall(text)}
    assert len(home) > 400
    return {
        path: {home[name] for name in re.findall(r"\bsb_\w+", text) if name in home} - {path}
        for path, text in code.items()
    }


def test_no_files_of_the_harness_call_each_other_in_a_circle():
    """A CycleError names the files."""
    calls = calls_among_files()
    assert len(list(graphlib.TopologicalSorter(calls).static_order())) == len(calls)


def imports_among_modules(folder):
    """For each Python module under this folder, those there that it imports. An import of a
    package's submodule does not count as one of the package."""
    parts = {p: p.relative_to(folder).with_suffix("").parts for p in folder.rglob("*.py")}
    names = {path: ".".join(words).removesuffix(".__init__") for path, words in parts.items()}
    known = set(names.values())
    imports = {}
    for path, name in names.items():
        found = set()
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                start = parts[path][: -node.level] if node.level else ()
                module = ".".join([*start, *filter(None, [node.module])])
                members = {f"{module}.{alias.name}" for alias in node.names}
                found |= {member if member in known else module for member in members}
        imports[name] = found & known - {name}
    return imports


def test_no_python_modules_import_each_other_in_a_circle():
    """A CycleError names the modules."""
    imports = {}
    for folder in "python", "watch/python", "kernels/python/backends":
        imports |= imports_among_modules(ROOT / folder)
    assert "samebits._bridge.plugin" in imports["samebits._bridge.serve"]
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_the_harness_names_no_op_outside_the_importer():
    schema = json.loads((ROOT / "reports/case.schema.json").read_text())
    ops = "|".join(schema["$defs"]["case"]["properties"]["op"]["examples"])
    # The dropout contract is a check for any op with random bits; dropout_p is PyTorch's parameter.
    name = re.compile(rf"(?<![a-z])(?:{ops})(?![a-z]|.contract|_p\b)")
    named = {
        str(path): name.findall(code) for path, code in sources("harness") if name.search(code)
    }
    assert {str(Path(path).parent) for path in named} == {"harness/import"}, named


def test_only_the_table_and_the_edges_of_the_harness_name_cudnn():
    files = [path for path in (ROOT / "harness").rglob("*") if path.is_file()]
    named = {
        str(p.relative_to(ROOT / "harness")) for p in files if "cudnn" in p.read_text().lower()
    }
    inner = {name for name in named if not name.startswith(("import/", "cli/"))}
    assert inner == {"result/libraries.c", "result/format1.c"}


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_of_the_manual_resolves():
    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("reports/*.md")]:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
