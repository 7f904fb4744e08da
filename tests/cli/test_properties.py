"""What must hold for every job. TRAINCAST_RANDOM_JOBS=20000 looks harder."""

import json
import math
import os

import pytest
from random_jobs import random_jobs
from support import answers

JOBS = random_jobs(int(os.environ.get("TRAINCAST_RANDOM_JOBS", "250")), seed=7)


@pytest.fixture(scope="module")
def results():
    return answers("estimate", JOBS)


def before_and_after(results, change):
    """Pairs of answers, for the jobs of which `change` gives other keys."""
    changed = [
        (result, {**job, **change(job)}) for job, result in zip(JOBS, results, strict=True) if change(job)
    ]
    assert len(changed) > len(JOBS) / 10
    return zip(
        (result for result, _ in changed), answers("estimate", [job for _, job in changed]), strict=True
    )


def doubled(key):
    return lambda job: {key: 2 * job[key]} if key in job else None


def numbers_in(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(item)
    elif isinstance(value, int | float):
        yield value


def test_every_figure_is_finite_and_not_negative(results):
    for result in results:
        assert all(math.isfinite(number) and number >= 0 for number in numbers_in(result)), json.dumps(
            result["job"]
        )
        # JSON has null for a figure that is not finite, so these must be there.
        assert 0 < result["step_s_low"] < result["step_s"] < result["step_s_high"]
        assert 0 < result["total_s_low"] < result["total_s"] < result["total_s_high"]
        assert 0 < result["memory_allocated_bytes"] < result["memory_reserved_bytes"] < result["memory_bytes"]
        assert 0 < result["mfu"] < 1, json.dumps(result["job"])
        assert result["energy_kwh"] > 0


def test_the_parts_add_up_to_the_whole(results):
    for result in results:
        job, parts = result["job"], result["breakdown"]
        assert sum(parts["time"].values()) == pytest.approx(result["step_s"])
        assert sum(parts["memory"].values()) == pytest.approx(result["memory_bytes"], abs=8)
        assert result["total_s"] == pytest.approx(result["setup_s"] + job["steps"] * result["step_s"])
        assert result["gpu_hours"] == pytest.approx(job["devices"] * result["total_s"] / 3600)
        assert result["samples_per_s"] == pytest.approx(result["global_batch"] / result["step_s"])
        assert result["fits"] == (job["batch_size"] <= result["max_batch_size"])
        if result["cost_usd"] is not None:
            assert result["cost_usd"] >= result["usd_hour"] * result["total_s"] / 3600
            assert result["cost_usd_low"] <= result["cost_usd"] <= result["cost_usd_high"]


@pytest.mark.parametrize("key", ["batch_size", "grad_accum", "seq_len", "lora_rank", "steps"])
def test_more_work_never_takes_less_time_or_memory(results, key):
    for result, more in before_and_after(results, doubled(key)):
        assert more["total_s"] >= result["total_s"], json.dumps(result["job"])
        assert more["memory_needed_bytes"] >= result["memory_needed_bytes"], json.dumps(result["job"])


def test_one_more_sample_never_takes_less_time(results):
    for result, more in before_and_after(results, lambda job: {"batch_size": job["batch_size"] + 1}):
        assert more["step_s"] >= result["step_s"], json.dumps(result["job"])


@pytest.mark.parametrize("change", [{"host_speed": 3}, {"network_gbps": 100_000}])
def test_a_faster_part_never_slows_the_job(results, change):
    # Unless the job states the size of its machines, their network has a say in it.
    for result, faster in before_and_after(results, lambda job: "devices_per_node" in job and change):
        assert faster["step_s"] <= result["step_s"] * (1 + 1e-12), json.dumps(result["job"])


@pytest.mark.parametrize("kind", ["selective", "full"])
def test_recomputation_costs_time_and_never_raises_memory(results, kind):
    for result, again in before_and_after(results, lambda job: {"recompute": kind}):
        assert again["step_s"] >= result["step_s"] * (1 - 1e-12), json.dumps(result["job"])
        assert again["saved_for_backward_bytes"] <= result["saved_for_backward_bytes"], json.dumps(
            result["job"]
        )
        # A layer is rebuilt while its output's gradient waits, which can be a tensor more than otherwise.
        assert again["memory_needed_bytes"] <= 1.01 * result["memory_needed_bytes"], json.dumps(result["job"])


def state_bytes(result):
    return sum(result["breakdown"]["memory"][part] for part in ("weights_bytes", "optimizer_bytes"))


def test_sharding_never_raises_weights_and_optimizer_state(results):
    def next_stage(job):
        # In a pipeline, another stage may become the fullest.
        return (
            {"zero": job["zero"] + 1} if job["devices"] > 1 and job.get("pipeline_parallel", 1) == 1 else None
        )

    for result, sharded in before_and_after(results, next_stage):
        assert state_bytes(sharded) <= state_bytes(result) + 2, json.dumps(result["job"])


def test_more_shards_never_raise_them(results):
    def more_devices(job):
        return doubled("devices")(job) if job["zero"] else None

    for result, wider in before_and_after(results, more_devices):
        assert state_bytes(wider) <= state_bytes(result) + 2, json.dumps(result["job"])


def test_advice_makes_the_job_fit(results):
    advised = [
        {**job, **remedy["change"]}
        for job, result in zip(JOBS, results, strict=True)
        for remedy in result["advice"]
    ]
    assert len(advised) > 20
    for result in answers("estimate", advised):
        assert result["fits"], json.dumps(result["job"])
        assert not result["tight"], json.dumps(result["job"])
