import json

import pytest
from support import answer, refusal, run


def statistics(tmp_path, step_s=(0.01, 0.02), exchange_s=0.09, **changes):
    def row(seconds):
        times = {"data_s": 0, "compute_s": 4 * seconds, "update_s": seconds, "exchange_s": exchange_s}
        return {"steps": 5, "samples": 80, "waiting_s": 5 * (max(step_s) - seconds), **times}

    rows = [row(seconds) for seconds in step_s]
    warm_up = [{**each, "compute_s": 60} for each in rows]
    content = {
        "version": 1,
        "job": {"strategy": "parameter-averaging", "averaging_frequency": 5},
        "exchange_bytes": 1000,
        "rounds": 3,
        "workers": [{"device": "<T4>", **each} for each in rows],
        "timeline": [{"workers": workers} for workers in (warm_up, rows, rows)],
        **changes,
    }
    path = tmp_path / "statistics.json"
    path.write_text(json.dumps(content))
    return path


def test_the_slowest_worker_and_the_exchange_set_the_frequency(tmp_path):
    summary = answer("timeline", statistics(tmp_path), "--html", tmp_path / "page.html")
    assert summary["step_s"] == pytest.approx(0.02 + 0.09 / 5)
    assert summary["recommended_frequency"] == 41  # 0.09 s is a tenth of a round at 40.5 steps of 0.02 s
    assert [worker["straggler"] for worker in summary["workers"]] == [False, True]
    assert any("risks accuracy" in sentence for sentence in summary["advice"])
    assert "<T4>" not in (tmp_path / "page.html").read_text()
    assert "1 (slow)" in run("timeline", statistics(tmp_path)).stdout


def test_a_recommended_round_ends_within_a_notice(tmp_path):
    assert (
        answer("timeline", statistics(tmp_path, step_s=(1, 1), exchange_s=9.5))["recommended_frequency"] == 20
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"version": 2}, "upgrade"), ({"timeline": []}, "--statistics"), ({"timeline": [{}]}, "entry 1")],
)
def test_other_files_are_refused(tmp_path, changes, message):
    assert message in refusal("timeline", statistics(tmp_path, **changes))
