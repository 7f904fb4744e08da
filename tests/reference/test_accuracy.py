"""Accuracy on published measurements that the fit did not see. docs/accuracy.md has the figures.

The timm rows need timm, so they are left out here. Where a target is not met, the bound is only there to
catch a change for the worse.
"""

import pytest
from support import REFERENCE, answer

FILES = [path for path in sorted((REFERENCE / "measurements").glob("*.jsonl")) if path.stem != "timm_train"]


@pytest.fixture(scope="module")
def left_out():
    return answer("refit", *FILES)["left_out"]


def test_every_record_is_forecast_and_the_shipped_calibration_is_current():
    result = answer("validate", *FILES)
    assert sum(scores["skipped"] for scores in result["sources"].values()) == 0
    assert result["summary"]["single_node"]["median_error"] < 0.085
    assert result["summary"]["language_models"]["median_error"] < 0.055


def test_single_machines(left_out):
    assert left_out["devices"]["summary"]["single_node"]["median_error"] < 0.105
    assert left_out["sources"]["summary"]["single_node"]["median_error"] < 0.11


def test_language_models(left_out):
    unseen = left_out["sources"]["summary"]["language_models"]
    assert left_out["jobs"]["summary"]["language_models"]["median_error"] < 0.06
    assert unseen["median_error"] < 0.075
    assert unseen["memory_median_error"] < 0.09
    assert unseen["oom_caught"] >= 0.9 * unseen["oom_rows"]
    assert unseen["wrongly_rejected"] <= 0.03 * unseen["ran_rows"]
    assert 0.7 <= unseen["coverage"] <= 0.92
    assert unseen["interval_ratio"] <= 1.7
