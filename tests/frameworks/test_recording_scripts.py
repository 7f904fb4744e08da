"""Scripts of many kinds are recorded unchanged, and agree with real runs of them on the CPU."""

import json
import os
import subprocess
import sys

import pytest
import recorded
from recorded import SCRIPTS
from support import answer

# The script, its arguments, its optimizer's updates in a step, and what its job must come to.
CASES = {
    "gpt": (["--checkpoint"], 1, {"batch_size": 8, "grad_accum": 2, "seq_len": 128, "steps": 500}),
    "classifier": ([], 1, {"batch_size": 32, "samples": 320, "epochs": 7, "optimizer": "momentum"}),
    "gan": ([], 4, {"batch_size": 32, "steps": 1000}),
    "graph": ([], 1, {"steps": 200}),
    "detector": ([], 1, {"batch_size": 4, "samples": 64}),
    "diffusion_lora": (["pretrained"], 1, {"batch_size": 4, "samples": 40, "epochs": 5}),
    "trl_peft": (["pretrained"], 1, {"batch_size": 4, "grad_accum": 2, "samples": 64, "epochs": 2}),
    "lit": ([], 1, {"batch_size": 16, "samples": 160, "epochs": 3}),
    "sharded": (["fsdp2"], 1, {"devices": 8, "zero": 3, "steps": 100}),
}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.mark.parametrize("name", CASES)
def test_a_script_agrees_with_a_real_run(name, tmp_path):
    arguments, updates, job = CASES[name]
    script, is_sharded = SCRIPTS / f"{name}.py", name == "sharded"
    real = subprocess.run(
        [sys.executable, recorded.__file__, str(updates), script, *arguments],
        cwd=tmp_path,
        env={**os.environ, **({"WORLD_SIZE": "8", "LOCAL_RANK": "0"} if is_sharded else {})},
        capture_output=True,
        text=True,
    )
    assert real.returncode == 0, real.stderr
    measured = json.loads(real.stdout.splitlines()[-1])
    for weights in tmp_path.rglob("*.safetensors"):
        weights.unlink()

    launcher = ["torchrun", "--nproc-per-node", 8] if is_sharded else ["python"]
    result = answer("estimate", "--device", "A100", "--", *launcher, script, *arguments, cwd=tmp_path)
    ratios = result["memory_allocated_bytes"] / measured["peak"], result["step_flops"] / measured["flops"]
    print(f"{name}: {ratios[0]:.4f} of the real peak, {ratios[1]:.4f} of the real FLOPs")
    assert ratios == (pytest.approx(1, rel=0.02), pytest.approx(1, rel=0.01))
    assert {key: result["job"].get(key) for key in job} == job
    assert result["recording"]["memory_lines"][0]["line"].startswith(f"{name}.py:")
