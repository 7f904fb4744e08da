"""Saved recordings: the allocator's model, what may vary, and damaged files."""

import json
import random
import sys

import pytest
from support import ROOT, answer, answers, refusal, run

sys.path.insert(0, str(ROOT / "python"))
from traincast.recording.repeats import fold

MIB = 1 << 20
STORED = ROOT / "tests" / "stored" / "1" / "recording.json"
CUBLAS = 2 * 8.125 * MIB  # an A100's workspaces, for the forward and the backward thread


def one_run(sizes, events, batch_size=8, **facts):
    """Event 0 is a matmul and 1 a wait; then each size has its allocation and its free."""
    table = [["run", 0, 0, "forward", False], ["run", 1, 0, "forward", False]]
    for size in sizes:
        table += [["allocate", size, 0, "activations"], ["free", len(table), -1]]
    return {
        "batch_size": batch_size,
        "grad_accum": 1,
        "devices": 1,
        "params": 4096**2,
        "trainable_params": 4096**2,
        "gradient_bytes": 2 * 4096**2,
        "length": {"steps": 1000, "source": "the loop at train.py:1"},
        "sites": [["train.py:2", "", "y = x @ w"]],
        "tensors": [["bfloat16", 1024 * batch_size, 4096], ["bfloat16", 4096, 4096]],
        "operators": [["mm", [0, 1], [0]], ["wait", [], []]],
        "events": table,
        "steps": [{"weight": 1, "held": [], "events": events}],
        **facts,
    }


def recording(*runs):
    return {"traincast_recording": 1, "name": "train.py", "runs": list(runs)}


def estimate(*runs, **job):
    return answers("estimate", [{"model": recording(*runs), "device": "A100-80GB", **job}])[0]


def saved(tmp_path, *runs):
    (tmp_path / "step.json").write_text(json.dumps(recording(*runs)))
    return tmp_path / "step.json"


# From the constants of PyTorch's CUDACachingAllocator.cpp.
@pytest.mark.parametrize(
    ("sizes", "events", "allocated", "reserved"),
    [
        ([1], [2, 0, 3], 512, 2 * MIB),
        ([MIB], [[3, 2], 0, [3, 3]], 3 * MIB, 4 * MIB),
        ([MIB + 1], [2, 0, 3], MIB + 512, 20 * MIB),
        ([11 * MIB], [2, 0, 3], 11 * MIB, 12 * MIB),
        ([100 * MIB, 40 * MIB], [2, 0, 3, 4, 4, 0, 5, 5], 100 * MIB, 100 * MIB),  # split, then joined again
        ([40 * MIB, 80 * MIB], [2, 2, 0, 3, 3, 4, 0, 5], 80 * MIB, 160 * MIB),  # segments never join
    ],
)
def test_the_allocator_rounds_splits_and_caches(sizes, events, allocated, reserved):
    result = estimate(one_run(sizes, events))
    assert (result["memory_allocated_bytes"], result["memory_reserved_bytes"]) == (
        allocated,
        reserved + CUBLAS,
    )


def test_the_cache_is_given_back_but_a_pinned_segment_is_not():
    gib = 1 << 30
    assert estimate(one_run([30 * gib, 60 * gib], [2, 0, 3, 4, 0, 5]))["fits"]
    pinned = one_run([30 * gib, 60 * gib, 2 * MIB], [2, 0, 3, 6, 4, 0, 5, 7])
    assert not estimate(pinned)["fits"]
    assert estimate({**pinned, "expandable_segments": True})["fits"]


def test_folding_changes_nothing():
    def unfolded(items):
        return [
            each
            for item in items
            for each in (unfolded(item[1:]) * item[0] if type(item) is list else [item])
        ]

    def balanced(depth):
        kind = 2 + 2 * chance.randrange(4)
        return [kind, 0, *(balanced(depth - 1) * chance.randint(1, 5) if depth else []), kind + 1]

    chance, jobs = random.Random(17), []
    for _ in range(20):
        sizes = [chance.randrange(1, 40 * MIB) for _ in range(4)]
        events = balanced(3) + balanced(2)
        assert unfolded(fold(events)) == events
        jobs += [
            {"model": recording(one_run(sizes, each)), "device": "H100"} for each in (events, fold(events))
        ]
    results = answers("estimate", jobs)
    for key in ("step_s", "memory_allocated_bytes", "memory_reserved_bytes"):
        assert [each[key] for each in results[::2]] == pytest.approx([each[key] for each in results[1::2]])
    assert fold([7, *[1, 2, *[3, 4] * 5] * 30]) == [7, [30, 1, 2, [5, 3, 4]]]


def test_the_host_runs_ahead_only_until_it_waits():
    def step_s(events):
        run = one_run([], events)
        run["tensors"].append(["float32", 8])
        run["operators"].append(["add", [2], [2]])
        run["events"].append(["run", 2, 0, "forward", False])
        return estimate(run)["step_s"]

    slow, many = [100, 0], [10_000, 2]  # the GPU is the limit in one, and the host in the other
    assert step_s([slow, many]) < 0.9 * step_s([slow, 1, many])
    assert step_s([slow, 1, many]) == pytest.approx(step_s([slow]) + step_s([many]), rel=0.01)


def test_a_slow_loader_is_named_with_the_workers_that_it_needs():
    alone = estimate(one_run([], [[100, 0]]))["step_s"]
    result = estimate(one_run([], [[100, 0]], loader={"batch_s": 7.5 * alone, "workers": 2}))
    assert result["step_s"] == pytest.approx(3.75 * alone)
    assert any("starve" in line and "needs 8" in line for line in result["assumptions"])


def test_other_batch_sizes_lie_between_the_recorded_ones():
    runs = [one_run([size * 64 * MIB], [2, [100, 0], 3], size) for size in (2, 8, 32)]
    between, real = estimate(*runs, batch_size=16), estimate(one_run([1024 * MIB], [2, [100, 0], 3], 16))
    assert between["memory_allocated_bytes"] == real["memory_allocated_bytes"]
    assert between["step_s"] == pytest.approx(real["step_s"], rel=0.01)


def test_replicas_add_an_all_reduce_and_its_buckets():
    one, eight = (estimate(one_run([MIB], [2, 0, 3]), devices=count) for count in (1, 8))
    assert eight["memory_allocated_bytes"] - one["memory_allocated_bytes"] == 2 * 4096**2
    assert eight["step_s"] > one["step_s"] and any("DDP" in line for line in eight["assumptions"])


def test_a_plan_varies_the_devices_and_only_an_open_batch(tmp_path):
    runs = [one_run([size << 30], [2, [4000, 0], 3], size) for size in (2, 8, 32)]
    search = ["--device", "A100-80GB", "--minimize", "time", "--max-devices", 8]
    fixed = answer("plan", saved(tmp_path, runs[1]), *search, "--global-batch", 64)["plans"]
    assert {plan["job"]["batch_size"] for plan in fixed} == {8} and fixed[0]["job"]["devices"] == 8
    assert answer("plan", saved(tmp_path, runs[1]), *search)["plans"][0]["job"]["devices"] == 1
    best = answer("plan", saved(tmp_path, *runs), *search, "--global-batch", 16)["plans"][0]
    assert (best["job"]["devices"], best["job"]["batch_size"]) == (8, 2)
    assert answers("estimate", [best["job"]])[0]["step_s"] == pytest.approx(best["step_s"])


def test_advice_keeps_to_what_the_script_can_be_told():
    result = estimate(one_run([100 << 30], [2, 0, 3]))
    assert not result["fits"]
    assert all(
        set(advice["change"]) <= {"batch_size", "grad_accum", "devices"} for advice in result["advice"]
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--precision", "fp8"], "train.py decides it"),
        (["--lora-rank", 8], "train.py decides it"),
        (["--batch-size", 16], "{batch_size}"),
        (["--device", "cpu"], "choose a GPU"),
    ],
)
def test_what_was_not_recorded_is_refused(tmp_path, flags, cause):
    assert cause in refusal("estimate", saved(tmp_path, one_run([], [0])), "--device", "H100", *flags)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"steps": [{"weight": 1, "held": [], "events": [0, 3]}]}, "does not hold"),
        ({"steps": [{"weight": 1, "held": [], "events": [0, [10**9, 2]]}]}, "too many"),
        ({"steps": [{"weight": 1, "held": [], "events": [9]}]}, "steps"),
        ({"operators": [["mm", [0], [0]], ["wait", [], []]]}, "operators"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, cause):
    assert cause in refusal("describe", saved(tmp_path, {**one_run([1], [0]), **damage}))


def test_a_later_version_is_refused(tmp_path):
    (tmp_path / "step.json").write_text('{"traincast_recording": 2}')
    assert "upgrade" in refusal("describe", tmp_path / "step.json")


def test_the_first_version_opens_and_its_answer_repeats():
    result = answer("estimate", STORED, "--device", "L4")
    assert result["job"]["steps"] == 500 and result["recording"]["time_lines"][0]["line"].startswith(
        "gpt.py:"
    )
    assert answers("estimate", [result["job"]])[0]["step_s"] == result["step_s"]
    assert "Peak memory by line" in run("estimate", STORED, "--device", "L4,H100", "--verbose").stdout


def test_a_pilot_corrects_a_recording(tmp_path):
    step_ms = 3000 * answer("estimate", STORED, "--device", "L4")["step_s"]
    (tmp_path / "log").write_text("".join(f"iter {i}: loss 2.5, time {step_ms:.2f}ms\n" for i in range(50)))
    run("pilot", tmp_path / "log", "--model", STORED, "--device", "L4")
    assert answer("estimate", STORED, "--device", "L4")["step_s"] == pytest.approx(step_ms / 1000, rel=0.02)


def test_only_python_is_recorded():
    assert "cannot be recorded" in refusal("estimate", "--", "bash", "train.sh")
