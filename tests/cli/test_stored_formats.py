"""Files that a release wrote, in tests/stored/VERSION, open whole. Never rewrite them: add a folder."""

import gzip
import json
import sqlite3

import pytest
from support import answer, refusal, run
from workspace import STORED

RECORDS = [json.loads(line) for line in (STORED / "records.jsonl").read_text(encoding="utf-8").splitlines()]
JOB = ["--model", json.dumps(RECORDS[5]["job"]["model"]), "--input=512", "--batch-size=64", "--device=T4"]


def exported():
    return [json.loads(line) for line in run("db", "export").stdout.splitlines()]


@pytest.fixture
def store(traincast_home):
    traincast_home.mkdir()
    path = traincast_home / "store.sqlite"
    path.write_bytes(gzip.decompress((STORED / "store.sqlite.gz").read_bytes()))
    return path


def test_the_database_keeps_its_records_and_its_fit(store):
    before = store.read_bytes()
    assert exported() == RECORDS
    assert "your fit (ops) to 12 records" in " ".join(answer("estimate", *JOB)["assumptions"])
    assert store.read_bytes() == before
    assert answer("db import", STORED / "records.jsonl") == {"imported": 0, "duplicates": 12}


def test_a_newer_fit_is_neither_used_nor_replaced(store):
    database = sqlite3.connect(store, isolation_level=None)
    database.execute("""UPDATE fits SET body = '{"version": 99}'""")
    database.close()
    before = store.read_bytes()
    assert "newer" in run("estimate", *JOB).stderr
    assert "newer" in refusal("fit")
    assert store.read_bytes() == before


@pytest.mark.parametrize("name", ["records.jsonl", "records.csv"])
def test_an_export_comes_back_whole(name):
    run("db", "import", STORED / name)
    assert exported() == RECORDS


def test_a_calibration_is_applied(tmp_path):
    def step_s(calibration):
        (tmp_path / "calibration.json").write_text(json.dumps(calibration))
        job = ["gpt2", "--device=A100", "--batch-size=16"]
        return answer("estimate", *job, env={"TRAINCAST_DATA": tmp_path})["step_s"]

    stored = json.loads((STORED / "calibration.json").read_text())
    slower = {**stored, "coefficients": {**stored["coefficients"], "tensor_share": 0.1}}
    assert step_s(slower) > 1.5 * step_s(stored) > 0


def test_a_trace_keeps_its_counts():
    counts = answer("describe", STORED / "trace.json")  # 3x8x8, four 3x3 filters, ten classes
    assert counts["params"] == (27 + 1) * 4 + (144 + 1) * 10
    assert counts["forward_flops"] == 2 * (27 * 144 + 144 * 10)


def test_imported_prices_are_kept(traincast_home):
    traincast_home.mkdir()
    (traincast_home / "prices.csv").write_bytes((STORED / "prices.csv").read_bytes())
    [offer] = answer("prices")
    wanted = {"cloud": "lab", "region": "basement", "count": 2, "usd_hour": 0.75, "spot_usd_hour": 0.25}
    assert offer == offer | wanted | {"date": "2026-07-01"}


def test_a_report_keeps_its_runs():
    [result] = json.loads((STORED / "bench.json").read_text())["results"]
    compared = json.dumps(answer("bench compare", STORED / "bench.json"))
    assert all(
        json.dumps(value) in compared for value in ("laptop", result["wall_s"], result["peak_memory_bytes"])
    )


def test_statistics_keep_their_rounds():
    stored = json.loads((STORED / "statistics.json").read_text())
    summary = answer("timeline", STORED / "statistics.json")
    assert summary["rounds"] == 4
    assert summary["workers"][0]["compute_s"] == stored["workers"][0]["compute_s"]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("records.jsonl", "db import records.jsonl"),
        ("records.jsonl", "validate records.jsonl"),
        ("records.csv", "db import records.csv"),
        ("calibration.json", "estimate gpt2 --device T4"),
        ("trace.json", "describe trace.json"),
        ("bench.json", "bench compare bench.json"),
        ("bench.json", "bench --report bench.json -- true"),
        ("statistics.json", "timeline statistics.json"),
    ],
)
def test_a_newer_file_is_refused_untouched(name, command, tmp_path):
    newer = (STORED / name).read_bytes()
    for mark in (b'"version": 1', b'"traincast_trace": 1', b"0.0201,1"):
        newer = newer.replace(mark, mark[:-1] + b"99")
    (tmp_path / name).write_bytes(newer)
    message = run(*command.split(), status=1, cwd=tmp_path, env={"TRAINCAST_DATA": tmp_path}).stderr
    assert any(word in message for word in ("upgrade", "newer", "this version"))
    assert (tmp_path / name).read_bytes() == newer
