"""The trainers' own example configs, and the inputs of bug reports."""

import json
import subprocess

import pytest
from support import REFERENCE, TRAINCAST, answer

CONFIGS, REPORTS, FAULTS = REFERENCE / "trainer-configs", REFERENCE / "reports", REFERENCE / "faults"
# Its fsdp_config has fsdp_activation_checkpointing, which Axolotl hands to Accelerate.
WRONG_IN_THE_REFERENCE = {"examples/magistral/magistral-small-fsdp-qlora.yaml": {"recomputes": True}}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def estimate(trainer, file):
    devices = "1" if "single_device" in file else "8"
    words = ["estimate", "llama-3.1-8b", "--from", file, "--device", "H100", "--devices", devices, "--json"]
    return subprocess.run(
        [TRAINCAST, *words], cwd=CONFIGS / trainer, capture_output=True, text=True, check=False
    )


def test_the_expected_jobs():
    rows = [json.loads(line) for line in (CONFIGS / "expected.jsonl").read_text().splitlines()]
    right = 0
    for row in rows:
        done = estimate(row["trainer"], row["file"])
        if done.returncode != 0:
            assert "--ignore" in done.stderr, done.stderr
            continue
        job = {"objective": "sft", "grad_accum": 1} | json.loads(done.stdout)["job"]
        job["half"] = job["precision"] not in ("fp32", "tf32")
        job["recomputes"] = job.get("recompute", "none") != "none"
        ours = {key: job.get(key, 0) for key in row["job"]}
        assert ours == row["job"] | WRONG_IN_THE_REFERENCE.get(row["file"], {}), row["file"]
        right += ours == row["job"]
    print(f"{right} of {len(rows)} are right on every key")
    assert right >= 0.95 * len(rows)


@pytest.mark.parametrize("trainer", ["axolotl", "llama-factory", "torchtune", "trl"])
def test_every_config_is_read_or_refused_by_name(trainer):
    # The last four: the stand-in model, what no GPU runs, and a teacher that only the hub has.
    causes = (
        "--ignore",
        "trains nothing",
        "has no experts",
        "lora_targets",
        "does not run in fp32",
        "teacher: ",
    )
    for path in sorted((CONFIGS / trainer).rglob("*.*")):
        if path.is_file():
            done = estimate(trainer, str(path.relative_to(CONFIGS / trainer)))
            assert done.returncode == 0 or any(cause in done.stderr for cause in causes), (path, done.stderr)


def report(number):
    expected = json.loads((REPORTS / "expected.json").read_text())[number]
    flags = [
        word for key in ("samples", "devices") if key in expected for word in (f"--{key}", expected[key])
    ]
    device = expected.get("device", "H100")
    return expected, answer(
        "estimate", expected["model"], "--from", REPORTS / expected["input"], "--device", device, *flags
    )


def test_a_saved_embedding_is_trained():
    expected = json.loads((REPORTS / "expected.json").read_text())["17"]
    base, adapter = (REPORTS / name for name in expected["input"])
    assert answer("describe", base, "--from", adapter)["trainable_params"] == expected["trainable_params"]


def test_grpo_counts_completions():
    expected, result = report("22")
    assert (result["job"]["objective"], result["steps"]) == (expected["objective"], expected["steps"])


def test_dpo_runs_pairs_and_a_reference():
    expected, result = report("30")
    assert result["job"]["objective"] == expected["objective"]
    sequences = ("--objective", "sft", "--batch-size", expected["sequences_in_a_pass"], "--device", "H100")
    plain = answer("estimate", expected["model"], "--from", REPORTS / expected["input"], *sequences)
    assert result["step_flops"] / plain["step_flops"] == pytest.approx(
        4 / 3, rel=0.1
    )  # one more forward pass


def test_an_fp32_base():
    expected, result = report("33")
    assert result["memory_needed_bytes"] == pytest.approx(expected["memory_bytes"], rel=0.1)


def test_a_large_qlora_does_not_fit():
    expected, result = report("36")
    assert result["fits"] == expected["fits"]


@pytest.mark.parametrize(
    ("file", "key", "value"),
    [
        ("default-rank.args.json", "lora_rank", 16),
        ("leftover-rank.args.json", "lora_rank", None),
        ("offload-parameters.deepspeed.json", "offload", "parameters-only"),
        ("fsdp-accumulation.args.json", "trainer", "transformers"),
        ("trl-sft.args.json", "trainer", "trl"),
    ],
)
def test_faults(file, key, value):
    job = answer("estimate", "llama-3.1-8b", "--device", "H100", "--devices", 2, "--from", FAULTS / file)[
        "job"
    ]
    assert job.get(key) == value
