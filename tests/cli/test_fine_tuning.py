"""Objectives, stops and data sets, with a stand-in for the Python that counts tokens."""

import json
import random
import sys

import pytest
from support import answer, answers, refusal, run

MODEL = "qwen2.5-0.5b"
JOB = {"model": MODEL, "device": "H100", "precision": "bf16", "recompute": "none", "batch_size": 8}
GRPO = JOB | {"objective": "grpo", "prompt_len": 128, "completion_len": 256, "generations": 4}


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    """The flags for 2,000 samples with a long tail, and their lengths."""
    rng = random.Random(15)
    lengths = [1 + int(rng.lognormvariate(5, 1)) for _ in range(2000)]
    rows = tmp_path / "rows.jsonl"
    rows.write_text("{}\n")
    counted = {
        "rows": 2000,
        "counted_rows": 2000,
        "held_out": 0,
        "evaluated": 0,
        "layout": "text",
        "notes": [],
    }
    counted |= {"files": [str(rows)], "lengths": " ".join(f"0 {n} 0" for n in lengths), "longest": ""}
    python = tmp_path / "python"
    python.write_text(f"#!{sys.executable} -S\ninput()\nprint('\\x1e' + {json.dumps(counted)!r})\n")
    python.chmod(0o755)
    monkeypatch.setenv("TRAINCAST_PYTHON", str(python))
    return ["--dataset", rows, "--seq-len", 2048], [min(2048, n) for n in lengths]


def phases(result):
    return {phase["name"]: phase for phase in result["phases"]}


def test_a_pair_is_two_sequences_and_the_reference_a_third_pass():
    pairs = JOB | {"seq_len": 512, "attention": "eager", "objective": "dpo"}
    sft, dpo, orpo, lora, stored = answers(
        "estimate",
        [
            pairs | {"objective": "sft", "batch_size": 16},
            pairs,
            pairs | {"objective": "orpo"},
            pairs | {"lora_rank": 8},
            pairs | {"reference": "precomputed"},
        ],
    )
    assert orpo["step_flops"] == stored["step_flops"] == sft["step_flops"]
    assert dpo["step_flops"] == pytest.approx(sft["step_flops"] * 4 / 3, rel=1e-3)
    weights = [each["breakdown"]["memory"]["weights_bytes"] for each in (sft, dpo, lora, stored)]
    assert [round(each / weights[0], 1) for each in weights] == [1, 2, 1, 1]
    assert "reference" in phases(lora)


def test_grpo_counts_prompts_and_holds_a_cache():
    job = GRPO | {"batch_size": 6, "grad_accum": 2, "generations": 6, "samples": 900}
    short, long, reused = answers("estimate", [job, job | {"completion_len": 4352}, job | {"iterations": 3}])
    assert (short["steps"], reused["steps"]) == (450, 1350)
    assert phases(reused)["generate"]["seconds"] == pytest.approx(phases(short)["generate"]["seconds"] / 3)
    # 12 completions x 4,096 more tokens x 24 layers x keys and values x 2 heads of 64 x 2 bytes
    growth = phases(long)["generate"]["peak_bytes"] - phases(short)["generate"]["peak_bytes"]
    assert growth == pytest.approx(12 * 4096 * 24 * 2 * 2 * 64 * 2, rel=0.02)
    assert short["step_s_high"] / short["step_s"] > 1.5


def test_vllm_takes_its_share_unless_it_is_apart():
    vllm = GRPO | {"rollout": "vllm"}
    alone, beside, apart = answers("estimate", [GRPO, vllm, vllm | {"rollout_server": True}])
    taken = beside["memory_allocated_bytes"] - apart["memory_allocated_bytes"]
    assert taken == pytest.approx(0.3 * beside["memory_capacity_bytes"], rel=0.02)
    assert max(beside["step_s"], apart["step_s"]) < alone["step_s"]
    # Each token reads every weight once, at no more than the data sheet's 3.35 TB/s.
    assert phases(beside)["generate"]["seconds"] > 256 * 494e6 * 2 / 3.35e12


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--objective distill", "needs a teacher"),
        ("--generations 4", "objective grpo"),
        ("--objective dpo --packing", "packing"),
        ("--objective dpo --reference base", "lora_rank"),
        ("--objective grpo --rollout vllm --rollout-memory 0.01", "vLLM would not start"),
        ("--lora-rank 8 --lora-targets q_*+*proj", "regular expression"),
        ("--lora-rank 8 --lora-layers 99", "no module"),
        ("--lora-rank 8 --lora-layers first", "not an index"),
        ("--unfrozen lm_hed", "nothing of"),
        ("--dataset absent.jsonl", "not on this machine"),
        ('--dataset {"path":".","limt":5}', "limt"),
    ],
)
def test_refusals(flags, message):
    assert message in refusal("estimate", MODEL, "--device", "H100", *flags.split())


def test_a_target_that_matches_nothing_is_named():
    job = [MODEL, "--device", "H100", "--lora-rank", 8, "--lora-targets", "q_proj,v_porj"]
    assert "v_porj" in run("estimate", *job).stdout


def test_evaluation_and_saving_count_in_the_total():
    job = JOB | {"seq_len": 1024, "samples": 8000, "epochs": 2, "eval_samples": 800}
    plain, each_epoch, often, stated = answers(
        "estimate",
        [
            job | {"evals_per_epoch": 0},
            job,
            job | {"eval_steps": 300, "save_steps": 500},
            job | {"overhead_s": 60},
        ],
    )
    assert often["evaluation_s"] / 7 == pytest.approx(each_epoch["evaluation_s"] / 2)
    assert 0.2 < each_epoch["evaluation_s"] / (2 * 100 * plain["step_s"]) < 0.45
    assert often["saving_s"] == pytest.approx(4 * (2 + 494e6 * 3 * 2 / 500e6), rel=0.01)
    for key in ("total_s", "total_s_high"):
        assert often[key] - plain[key] == pytest.approx(often["evaluation_s"] + often["saving_s"])
    assert stated["total_s"] == pytest.approx(plain["total_s"] + 60)


def test_without_data_the_time_says_that_samples_are_full(dataset):
    job = ["estimate", MODEL, "--device", "H100", "--samples", 2000]
    assert "taken to be full" in run(*job).stdout
    assert "taken to be full" not in run(*job, *dataset[0]).stdout


def test_flops_are_the_mean_over_the_samples(dataset):
    flags, lengths = dataset
    job = JOB | {"batch_size": 1, "attention": "eager"}
    found = answers("estimate", [job], *flags)[0]
    # FLOPs are a x length + b x length squared.
    one, two = (each["step_flops"] for each in answers("estimate", [job | {"seq_len": n} for n in (1, 2)]))
    square = (two - 2 * one) / 2
    expected = sum((one - square) * n + square * n * n for n in lengths) / 2000
    assert found["step_flops"] == pytest.approx(expected, rel=1e-3)
    assert found["steps"] == 2000 == sum(each["samples"] for each in found["dataset"]["histogram"])


@pytest.mark.parametrize("more", [[], ["--group-by-length"], ["--packing"]])
def test_a_plan_follows_the_padding_of_each_batch(dataset, more):
    job = [MODEL, "--device", "H100", "--precision", "bf16", "--recompute", "none", *dataset[0], *more]
    best = answer("plan", *job, "--global-batch", 16, "--max-devices", 1)["plans"][0]
    tried = answers("estimate", [{"batch_size": n, "grad_accum": 16 // n} for n in (1, 2, 4, 8, 16)], *job)
    fastest = min(
        (each for each in tried if each["fits"] and not each["tight"]), key=lambda each: each["total_s"]
    )
    assert best["job"]["batch_size"] == fastest["job"]["batch_size"]
    assert best["total_s"] == pytest.approx(fastest["total_s"])
    assert answers("estimate", [fastest["job"]])[0]["total_s"] == fastest["total_s"]


def test_a_damaged_cache_is_made_again(dataset, traincast_home):
    job = [MODEL, "--device", "H100", *dataset[0]]
    first = answer("estimate", *job)
    (path,) = traincast_home.glob("**/datasets/*.json")
    whole = json.loads(path.read_text())
    for damage in ({"lengths": ""}, {"rows": "many"}, {"key": whole["key"] | {"version": 0}, "rows": 5}):
        path.write_text(json.dumps(whole | damage))
        assert answer("estimate", *job) == first
