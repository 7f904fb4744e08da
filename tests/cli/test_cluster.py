import json

import pytest
from support import answer, answers, run

# A million fp32 weights, and so 4 MB of gradients.
MODEL = {"layers": [{"type": "Dense", "units": 1000, "use_bias": False}]}
BASE = {"model": MODEL, "input": [1000], "batch_size": 16, "precision": "fp32", "optimizer": "momentum"}
SERVED = {"strategy": "parameter-server", "steps": 10000}
AVERAGED = {"strategy": "parameter-averaging", "steps": 10000}
BYTES_PER_S = 0.1e9 / 8 * 1448 / 1514  # TCP over 0.1 Gbit/s


def estimate(*workers, status=0, **keys):
    return answers("estimate", [{**BASE, "workers": list(workers), **keys}], status=status)[0]


def worker(count=1, step_s=0.1, **keys):
    return {"device": "T4", "count": count, "step_s": step_s, **keys}


def test_one_worker_keeps_its_measured_pace():
    result = estimate(worker(), **SERVED, overhead_s=60)
    assert result["total_s"] == pytest.approx(1000 + 60 + result["setup_s"])
    assert result["step_s_low"] < 0.1 < result["step_s_high"]
    assert result["warnings"] == []


def test_a_cluster_answers_with_the_keys_of_estimate():
    keys = """step_s step_s_low step_s_high setup_s total_s gpu_hours energy_kwh cost_usd offer fits breakdown
    memory_allocated_bytes memory_reserved_bytes memory_bytes max_batch_size assumptions"""
    result = estimate(worker(2), **SERVED)
    assert [key for key in keys.split() if result[key] is None] == []


def test_the_server_caps_the_rate_and_another_then_pays():
    results = [estimate(worker(count), **SERVED) for count in (1, 2, 4, 16, 64, 256)]
    steps_s = [result["step_s"] for result in results]
    assert steps_s == sorted(steps_s, reverse=True)
    assert steps_s[1] == pytest.approx(0.05, rel=0.02)
    assert steps_s[-1] == pytest.approx(steps_s[-2], rel=0.02)
    assert results[-1]["servers"]["load"] > 0.99
    assert not estimate(worker(2, 5), **SERVED)["servers"]["another_pays"]

    advice, more = results[3]["servers"], estimate(worker(16), **SERVED, parameter_servers=2)
    assert advice["another_pays"] and more["cost_usd"] < results[3]["cost_usd"]
    assert advice["speedup_with_another"] == pytest.approx(steps_s[3] / more["step_s"])


def test_a_server_is_no_faster_than_its_link():
    assert 1 < estimate(worker(100), **SERVED, network_gbps=0.1)["step_s"] / (4e6 / BYTES_PER_S) < 1.05


def test_staleness_is_warned_of_once():
    job = json.dumps({**BASE, **SERVED, "workers": [worker(8)]}) + "\n"
    warning = run("estimate", "--jobs", "-", stdin=job * 3).stderr
    assert warning.count("Staleness") == 1 and "93%" in warning and "89%" in warning


@pytest.mark.parametrize(("frequency", "state", "sent"), [(1, False, 4e6), (5, False, 4e6), (20, True, 8e6)])
def test_averaging_adds_a_ring_all_reduce_to_the_slowest_workers_round(frequency, state, sent):
    keys = {"averaging_frequency": frequency, "average_optimizer_state": state, "network_gbps": 0.1}
    result = estimate(worker(3, 0.05), worker(1, 0.1), **AVERAGED, **keys)
    assert result["step_s"] == pytest.approx(0.1 + 2 * 3 / 4 * sent / BYTES_PER_S / frequency, rel=0.002)
    assert result["workers"][0]["waiting_s"] == pytest.approx(0.05)
    assert result["global_batch"] == 64


def test_half_precision_is_averaged_in_32_bits():
    assert estimate(worker(2), **AVERAGED, precision="fp16")["exchange_bytes"] == 4e6


def test_data_parallel_workers_hide_only_the_first_bucket():
    exchange_s = 4e6 / BYTES_PER_S
    hidden = 2**20 / 4e6 * exchange_s
    assert estimate(worker(2, 1), network_gbps=0.1)["step_s"] == pytest.approx(
        1 + exchange_s - hidden, rel=0.001
    )


def test_samples_are_shared_among_workers():
    assert estimate(worker(4), samples=6400, strategy="parameter-server")["steps"] == 400
    assert estimate(worker(4), samples=6400, strategy="parameter-averaging")["steps"] == 100


def test_workers_leave_and_join_and_are_paid_only_while_there():
    def outcome(**events):
        keys = {**AVERAGED, "steps": 1000, "usd_device_hour": 3600}
        result = estimate(worker(1, 10), worker(1, 10, **events), **keys)
        return result["total_s"], result["cost_usd"]

    # 2,000 batches of 10 s, at a dollar a second, whoever does them.
    assert outcome() == pytest.approx((10000, 20000), rel=0.005)
    assert outcome(revoked_at_s=2000) == pytest.approx((18000, 20000), rel=0.005)
    assert outcome(revoked_at_s=2000, replaced_after_s="1h") == pytest.approx((11800, 20000), rel=0.005)
    assert outcome(joins_at_s=4000) == pytest.approx((12000, 20000), rel=0.005)
    assert outcome(joins_at_s="9d") == pytest.approx((20000, 20000), rel=0.005)


@pytest.mark.parametrize("strategy", [SERVED, AVERAGED])
def test_distance_costs_time_and_traffic(strategy):
    near, zone, far, farther = (
        estimate(worker(region="us-central1"), worker(region=region), **strategy, cloud="gcp")
        for region in ("us-central1", "us-central1-b", "us-west1", "asia-east1")
    )
    assert near["total_s"] == zone["total_s"] < far["total_s"] < farther["total_s"]
    assert 0 == near["cost"]["traffic_usd"] < far["cost"]["traffic_usd"]
    assert far["cost_usd"] == pytest.approx(sum(far["cost"].values()))


def test_a_worker_without_a_time_takes_the_forecast():
    alone = answers("estimate", [{**BASE, "device": "K80"}])[0]
    result = estimate({"device": "K80"}, {"device": "A100"})
    assert result["workers"][0]["step_s"] == alone["step_s"]
    assert (result["device"], result["total_s"]) == ("K80", None)
    assert result["memory_bytes"] >= alone["memory_bytes"]


def test_device_and_devices_stand_for_workers():
    job = {**BASE, **AVERAGED, "device": "T4", "devices": 4, "devices_per_node": 1}
    assert (
        answers("estimate", [job])[0]["total_s"]
        == estimate({"device": "T4", "count": 4}, **AVERAGED)["total_s"]
    )


def test_a_worker_without_a_device_has_no_memory_or_price():
    result = estimate({"count": 2, "step_s": 0.1}, **SERVED)
    assert result["total_s"] > 500
    assert result["fits"] is result["cost_usd"] is result["energy_kwh"] is None


@pytest.mark.parametrize(
    ("workers", "keys", "message"),
    [
        ([], {}, "from 1 to"),
        (["T4"], {}, "workers[0]: must be an object"),
        ([worker(), worker(regoin="x")], {}, 'workers[1]: unknown key "regoin"; the nearest is region'),
        ([worker(0)], {}, "count"),
        ([{"count": 2}], {}, "give a device"),
        ([worker(replaced_after_s=5)], {}, "revoked_at_s"),
        ([worker(revoked_at_s=100)], SERVED, "with 10% of the run done"),
        ([worker(2)], {"devices": 3}, "adds up to 2"),
        ([worker(2)], {"zero": 3}, "whole model"),
    ],
)
def test_a_bad_cluster_is_refused(workers, keys, message):
    assert message in estimate(*workers, status=1, **keys)["error"]


def test_the_table_names_each_kind_of_worker():
    workers = json.dumps([worker(2), worker(1, device="K80", region="us-west1")])
    arguments = ["resnet32-cifar", "--workers", workers, "--strategy", "parameter-server", "--steps", 1000]
    text = run("estimate", *arguments).stdout
    assert "3 workers and 1 parameter server" in text and "1 x K80 in us-west1" in text
    assert sum(row["share_of_work"] for row in answer("estimate", *arguments)["workers"]) == pytest.approx(1)
