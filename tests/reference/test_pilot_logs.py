"""Other people's logs and reports, against the readings that were worked out for them."""

import json

import pytest
from support import REFERENCE, answer

LOGS = json.loads((REFERENCE / "logs" / "expected.json").read_text())
REPORTS = json.loads((REFERENCE / "reports" / "expected.json").read_text())


def assert_reads(observed, expected):
    for key, value in expected.items():
        if key in ("note", "input") or key.startswith("clock_"):
            continue
        if isinstance(value, dict):
            assert_reads(observed[key], value)
        elif isinstance(value, float) or (isinstance(value, list) and isinstance(value[0], float)):
            assert observed[key] == pytest.approx(value, rel=2e-3), key  # the readings are rounded
        else:
            assert observed[key] == value, key


@pytest.mark.parametrize("name", LOGS)
def test_log(name):
    assert_reads(answer("pilot", REFERENCE / "logs" / name)["observed"], LOGS[name])


@pytest.mark.parametrize("number", ["13", "14", "15"])
def test_report(number):
    names = REPORTS[number]["input"]
    paths = [REFERENCE / "reports" / name for name in ([names] if isinstance(names, str) else names)]
    for order in (paths, paths[::-1]):
        assert_reads(answer("pilot", *order)["observed"], REPORTS[number])


@pytest.mark.parametrize("name", ["15-resumed.log", "15-resumed.trainer_state.json"])
def test_either_file_of_a_resumed_run_gives_its_true_step(name):
    observed = answer("pilot", REFERENCE / "reports" / name)["observed"]
    assert observed["step_s"] == pytest.approx(REPORTS["15"]["step_s"], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "seconds", "accuracy"),
    [("lr_baseline", 13874.9, 0.9301), ("lr_case1", 8626.8, 0.9175), ("lr_case2", 8624.1, 0.9285)],
)
def test_tensorboard_curve(name, seconds, accuracy):
    observed = answer("pilot", REFERENCE / "tensor2tensor" / f"{name}.csv")["observed"]
    assert (round(observed["total_s"], 1), round(observed["last"]["value"], 4)) == (seconds, accuracy)


def test_five_runs_stay_apart():
    runs = answer("pilot", REFERENCE / "tensor2tensor" / "five-runs.csv")["observed"]["runs"]
    assert [round(run["total_s"], 1) for run in runs] == [2373.9, 2615.4, 2373.4, 2315.6, 2434.3]
    last = [round(run["last"]["value"], 4) for run in runs]
    assert (min(last), max(last)) == (0.9247, 0.9305)
