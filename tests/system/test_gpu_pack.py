"""The packed script for GPU records, tried on the CPU away from the checkout."""

import json
import subprocess
import sys

import pytest
from support import BUILD, ROOT, answer


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed") / "gpu-pack"
    subprocess.run([ROOT / "scripts/install-packages", "patchelf"], check=True)
    subprocess.run([ROOT / "scripts/pack-gpu-records", BUILD, folder], check=True)
    return folder


def test_the_pack_is_small_and_carries_its_libraries(pack):
    assert sum(path.stat().st_size for path in pack.rglob("*")) < 60e6
    linked = subprocess.check_output(["ldd", pack / "bin/traincast"], text=True).splitlines()
    own = [line for line in linked if any(name in line for name in ("jansson", "sqlite", "libz."))]
    assert len(own) == 3
    assert all(str(pack) in line for line in own)


@pytest.mark.parametrize("piece", ["kernels", "lora"])
def test_a_piece_gives_errors_and_records(piece, pack, tmp_path):
    printed = subprocess.check_output(
        [sys.executable, pack / "records.py", piece, "--tiny"], cwd=tmp_path, text=True
    )
    assert "median error" in printed
    assert json.loads((tmp_path / "gpu-records.jsonl").read_text())["measured"]["step_s"] > 0
    assert answer("db import", tmp_path / "gpu-records.jsonl")["imported"] == 1


def test_a_script_is_recorded_and_run(pack, tmp_path):
    command = [sys.executable, pack / "records.py", "scripts", "--tiny"]
    assert "ms forecast for an L4" in subprocess.check_output(command, cwd=tmp_path, text=True)
    assert not (tmp_path / "gpu-records.jsonl").exists()
