"""The Python package from several threads, starting with the call that loads the library."""

import json
import subprocess
import sys

import pytest
from support import BUILD, ROOT, answer
from workspace import STORED

SCRIPT = """
import json, sys, traincast
from concurrent.futures import ThreadPoolExecutor

def work(size):
    imported = traincast.run("db import", sys.argv[1]).imported
    [result] = traincast.run("estimate", jobs=[{"batch_size": size}], model="gpt2", device="T4")
    return imported, result.step_s

with ThreadPoolExecutor(6) as pool:
    print(json.dumps(list(pool.map(work, [1, 2] * 6))))
"""


@pytest.mark.skipif("sanitize" in BUILD.name, reason="Python cannot load a sanitized library")
def test_threads_share_a_store_and_answer_as_the_command_does(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, STORED / "records.jsonl"])
    imported, times = zip(*json.loads(printed), strict=True)
    assert sorted(imported) == [0] * 11 + [12]
    expected = [answer("estimate", "gpt2", "--device=T4", "--batch-size", size)["step_s"] for size in (1, 2)]
    assert list(times) == expected * 6
