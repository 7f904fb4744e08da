"""Past each limit on text, JSON, tables, settings and records comes a refusal that names it."""

import json
import resource
import subprocess

import pytest
from support import BUILD, TRAINCAST

JOB, FROM, IMPORT = "estimate --job input", "estimate gpt2 --from input", "db import input"


def peft(targets):
    return json.dumps({"peft_type": "LORA", "r": 8, "target_modules": targets})


def record(source):
    return json.dumps({"source": source, "job": {"model": "gpt2", "device": "T4"}, "measured": {"step_s": 1}})


# The words of the refusal, the command, and what makes its file.
CASES = [
    ("2,048 levels", JOB, lambda: "[" * 2049),
    ("8,000,000 values", JOB, lambda: "[" + "{}," * 4_000_001),
    ("10,000 items", JOB, lambda: json.dumps({"lora_targets": "a," * 10_001})),
    ("4,096 columns", IMPORT, lambda: "job.model" + ",a" * 4096),
    ("32,000,000 cells", IMPORT, lambda: "job.model" + ",a" * 3999 + "\nx" * 8002),
    ("200,000 settings", FROM, lambda: json.dumps({"bf16": True, **dict.fromkeys(range(200_000), 1)})),
    ("500 bytes", FROM, lambda: json.dumps({"bf16": True, "a" * 300: {"b" * 300: 1}})),
    ("1,000 target modules", FROM, lambda: peft([f"m{i}" for i in range(1001)])),
    ("10,000 bytes", FROM, lambda: peft("a" * 10_001)),
    ("1,000 sources", "validate input", lambda: "\n".join(record(f"s{i}") for i in range(1001))),
]


def cap_memory():
    if "sanitize" not in BUILD.name:
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))


def refusal(command, folder):
    done = subprocess.run(
        [TRAINCAST, *command.split()],
        cwd=folder,
        preexec_fn=cap_memory,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


@pytest.mark.parametrize(("limit", "command", "make"), CASES, ids=[case[0] for case in CASES])
def test_the_limit_is_named(limit, command, make, tmp_path):
    (tmp_path / "input").write_text(make())
    assert f"over the limit of {limit}" in refusal(command, tmp_path)


@pytest.mark.parametrize("command", [JOB, FROM, "estimate --jobs /dev/zero"])
def test_a_huge_file_or_an_endless_line_is_refused(command, tmp_path):
    with (tmp_path / "input").open("wb") as file:
        file.truncate(300 * 2**20)
    assert "over the limit of 256 MiB" in refusal(command, tmp_path)
