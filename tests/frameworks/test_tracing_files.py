"""FILE.py:FUNCTION from the shell, and the cache of traces."""

import sys

from support import answers

NET = """
import os
from pathlib import Path

import torch
from torch import nn

from sizes import WIDTH

print("a script may print")

def build(num_classes=3):
    depth = int(Path(__file__).with_name("depth.txt").read_text())
    return nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(depth)), nn.Linear(WIDTH, num_classes))

def huge():
    layer = nn.Linear(2**20, 2**20)
    layer.extra = nn.Parameter(torch.randn(2**20, 2**20) * torch.linspace(0, 1, 3)[1].item())
    return layer, torch.ones(2, 2**20)

def broken():
    return 1 / 0

def number():
    return 1

def dies():
    os._exit(7)
"""


def write_project(folder, width):
    folder.mkdir()
    (folder / "net.py").write_text(NET)
    (folder / "sizes.py").write_text(f"WIDTH = {width}")
    (folder / "depth.txt").write_text("1")


def test_one_interpreter_serves_a_file_of_jobs_and_the_cache_follows_edits(tmp_path):
    starts, python = tmp_path / "starts", tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho >>"{starts}"\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    for name, width in ("a", 8), ("b", 4), ("c", 2):
        write_project(tmp_path / name, width)

    def describe(jobs, status=0):
        starts.write_text("")
        results = answers(
            "describe", jobs, "--trust-code", env={"TRAINCAST_PYTHON": python}, cwd=tmp_path, status=status
        )
        return [result.get("error") or result["params"] for result in results], len(starts.read_text())

    good = [
        {"model": "a/net.py:build", "input": [8]},
        {"model": "b/net.py:build", "input": [4], "classes": 5},
        {"model": "c/net.py:build", "input": [2]},
        {"model": "a/net.py:huge"},
    ]
    counts = [72 + 27, 20 + 25, 6 + 9, 2**41 + 2**20]
    bad = {
        "broken": "a/net.py:22 (`return 1 / 0`): ZeroDivisionError",
        "number": "returned int",
        "biuld": "no function biuld; it defines build",
        "build": "give `input`",
        "dies": "ended with status 7",
    }
    results, started = describe(good + [{"model": f"a/net.py:{name}"} for name in bad], status=1)
    assert (results[:4], started) == (counts, 1)
    for error, expected in zip(results[4:], bad.values(), strict=True):
        assert expected in error
    assert describe(good) == (counts, 0)

    (tmp_path / "a" / "depth.txt").write_text("2")
    (tmp_path / "b" / "sizes.py").write_text("WIDTH = 5")
    (tmp_path / "c" / "net.py").write_text(NET.replace("classes=3", "classes=4"))
    results, started = describe(good[:3], status=1)
    assert (results[0], results[2], started) == (2 * 72 + 27, 6 + 12, 1)
    assert "takes 5 features, not 4" in results[1]
