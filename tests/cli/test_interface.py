"""Names that have been released stay. `python tests/cli/test_interface.py` adds today's to interface.txt.

tests/unit/test_abi.c pins the C types, and tests/frameworks/test_measuring.py the keys that take a framework.
"""

import ast
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import workspace
from support import BUILD, ROOT, run

RELEASED = Path(__file__).with_name("interface.txt")
ANSWERS = [
    ("bench", "-- true"),
    ("bench compare", "laptop.json server.json"),
    ("db export", "--output out.csv"),
    ("db import", "node1.jsonl"),
    ("db list", ""),
    ("db recheck", ""),
    ("describe", "gpt2"),
    ("devices", "H100"),
    ("env", ""),
    ("estimate", "gpt2 --device=H100 --steps=10"),
    ("estimate", "gpt2 --device=H100,T4 --steps=10"),
    ("estimate", "resnet32-cifar --device=K80 --devices=2 --strategy=parameter-server --steps=10"),
    ("fit", "--dry-run"),
    ("generate", "dense --count=1 --seed=1"),
    ("pilot", "train.log sacct.txt --epochs=50"),
    ("plan", "gpt2 --device=H100 --steps=10 --global-batch=8 --max-devices=1"),
    ("prices", "T4"),
    ("refit", "my-runs.jsonl"),
    ("simulate", "gpt2 --device=H100 --steps=10 --runs=2"),
    ("timeline", "statistics.json"),
    ("trace", "resnet32-cifar --output=trace.json"),
    ("validate", "my-runs.jsonl"),
    ("version", ""),
    ("wordvec eval", "vectors.bin --analogies questions-words.txt --pairs wordsim353.tsv"),
    ("prices import", "prices.csv"),
    ("prices reset", ""),
]
# Their keys are the user's own, or depend on the machine or on the fit.
OPAQUE = {"job", "change", "coefficients", "teams", "gpus", "frameworks", "python"}


def keys_of(value, prefix):
    if isinstance(value, list) and value:
        yield from keys_of(value[0], prefix)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{prefix}.{key}"
            if key not in OPAQUE:
                yield from keys_of(inner, f"{prefix}.{key}")


def members(node, prefix):
    """A definition's name, its arguments with their positions, and its public members."""
    prefix += f".{node.name}"
    yield prefix
    if isinstance(node, ast.FunctionDef):
        yield from (
            f"{prefix} {at} {each.arg}" for at, each in enumerate(node.args.posonlyargs + node.args.args)
        )
        yield from (f"{prefix} {each.arg}" for each in node.args.kwonlyargs)
        return
    for inner in node.body:
        if isinstance(inner, ast.FunctionDef) and (inner.name == "__init__" or inner.name[0] != "_"):
            yield from members(inner, prefix)
        elif isinstance(inner, ast.AnnAssign) and inner.target.id[0] != "_":
            yield f"{prefix}.{inner.target.id}"


def python_names(package):
    """Read from the source, since importing traincast.distributed takes PyTorch."""
    folder = ROOT / "python" / package.replace(".", "/")
    public = re.findall(r'"(\w+)"', re.search(r"__all__ = \[[^]]*", (folder / "__init__.py").read_text())[0])
    for path in folder.glob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in public:
                yield from members(node, f"python {package}")


def names(folder):
    workspace.fill(folder)
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "libtraincast.so"], text=True)
    found = {f"function {name}" for name in re.findall(r" T (tc_\w+)", symbols)}
    for command in workspace.commands():
        text = run("--complete", *command.split(), "-").stdout
        found |= {f"flag {command} {flag}" for flag in re.findall(r"^(--[\w-]+)", text, re.MULTILINE)}
    for command, arguments in ANSWERS:
        value = json.loads(run(*command.split(), "--json", *arguments.split(), cwd=folder).stdout)
        found |= set(keys_of(value, f"key {command}"))
    launcher = (ROOT / "python/traincast/distributed/__main__.py").read_text()
    found |= {f"flag traincast.distributed {flag}" for flag in re.findall(r'"(--[\w-]+)"', launcher)}
    return found | {*python_names("traincast"), *python_names("traincast.distributed")}


def test_no_released_name_is_gone(tmp_path):
    assert set(RELEASED.read_text().splitlines()) - names(tmp_path) == set()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TRAINCAST_HOME"] = f"{scratch}/home"
        today = names(Path(scratch))
    RELEASED.write_text("".join(f"{name}\n" for name in sorted({*RELEASED.read_text().splitlines(), *today})))
