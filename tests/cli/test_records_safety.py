"""Records run no code, lose nothing, leak no folder, and cannot poison a fit."""

import json

import pytest
from support import answer, answers, refusal, run

JOB = {"model": "resnet50", "device": "A100", "batch_size": 128}


def add(*records):
    return answer("db import", "-", stdin="".join(json.dumps(each) + "\n" for each in records))


def timed(name, step_s, busy=False, **job):
    return {"id": name, "job": JOB | job, "measured": {"step_s": step_s, "busy": busy}}


def forecast_s(*sizes):
    return [each["step_s"] for each in answers("estimate", [JOB | {"batch_size": size} for size in sizes])]


@pytest.mark.parametrize("command", ["validate", "refit"])
def test_a_file_of_records_runs_no_code(command, tmp_path):
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    python.chmod(0o755)
    (tmp_path / "net.py").write_text("def build(): pass\n")
    record = timed("a", 0.01, model=f"{tmp_path}/net.py:build", input=[4])
    assert "skipped" in refusal(command, "-", stdin=json.dumps(record), env={"TRAINCAST_PYTHON": python})
    assert not (tmp_path / "ran").exists()


def test_different_jobs_with_one_id_are_both_kept():
    records = [
        {"id": "1", "job": {"model": name}, "measured": {"oom": True}}
        for name in ("/a/x.onnx", "vgg16", "gpt2")
    ]
    assert add(*records) == {"imported": 3, "duplicates": 0}
    assert add(*reversed(records)) == {"imported": 0, "duplicates": 3}
    assert answer("db import", "-", stdin=run("db", "export").stdout)["imported"] == 0


def test_an_export_keeps_only_the_last_part_of_any_path():
    cases = {
        "no '/home/ada/My Data/secret project/x.pt' here": "no 'x.pt' here",
        "no /home/ada/My Data/x.pt here": "no x.pt here",
        r"C:\Users\ada\x.pt and \\server\ada\y": "x.pt and y",
        r"see C:\Users\Ada Lovelace\x.pt": "see x.pt",
        "~ada/x and file:///home/ada/y and file:///C:/ada/z": "x and y and z",
        "--data=/home/ada/z, PATH=/home/ada/bin:/home/ada/b2": "--data=z, PATH=bin:b2",
        "../ada/train.log, secret/train.log and a/b/c": "train.log, train.log and c",
        "/home/ada/nets/net.py:build": "net.py:build",
    }
    kept = [
        "hf:org/name",
        "Qwen/Qwen2.5-0.5B",
        "3/50 at 2 it/s",
        "train/loss",
        "https://a.b/c/d",
        "2026/11/02",
    ]
    cases |= {text: text for text in kept}
    job = JOB | {"model": "secret project/tiny.json"}
    add({"job": job, "measured": {}, "texts": list(cases), "command": ["python", "--out", "secret/run"]})
    record = json.loads(run("db", "export").stdout)
    assert record["texts"] == list(cases.values())
    assert record["job"]["model"] == "tiny.json"
    assert record["command"] == ["python", "--out", "run"]


def test_an_export_never_replaces_the_store(traincast_home, tmp_path):
    add(timed("a", 0.1))
    store = traincast_home / "store.sqlite"
    before = store.read_bytes()
    (tmp_path / "soft").symlink_to(store)
    (tmp_path / "hard").hardlink_to(store)
    for path in (store, tmp_path / "soft", tmp_path / "hard"):
        assert "is the store" in refusal("db", "export", "--output", path)
        assert "is the store" in refusal("fit", "--export", path)
    assert store.read_bytes() == before


@pytest.mark.parametrize("factor", [1000, 0.05])
def test_a_time_that_cannot_be_teaches_nothing(factor):
    (before,) = forecast_s(128)
    add(timed("slip", factor * before))
    assert "slip" in refusal("fit")
    assert forecast_s(128) == [before]


@pytest.mark.parametrize("good", [1, 5])
def test_an_outlier_is_named_and_left_out(good):
    (before,) = forecast_s(128)
    add(*[timed(f"good{i}", 1.2 * before) for i in range(good)], timed("bad", 8 * before))
    done = run("fit", "--json")
    assert "record bad is left out" in done.stderr
    assert [each["id"] for each in json.loads(done.stdout)["fits"][0]["outliers"]] == ["bad"]
    assert forecast_s(128)[0] == pytest.approx(1.2 * before, rel=0.04)


def test_repeats_of_one_wrong_job_do_not_outvote_other_jobs():
    sizes = (32, 64, 128, 256)
    before = forecast_s(*sizes)
    add(*[timed(str(size), s, batch_size=size) for size, s in zip(sizes[:3], before, strict=False)])
    add(*[timed(f"bad{i}", 10 * before[3], batch_size=256) for i in range(20)])
    run("fit")
    assert forecast_s(*sizes) == pytest.approx(before, rel=0.03)


def test_a_busy_machines_slowdown_is_taken_out():
    sizes = range(32, 192, 8)
    before = forecast_s(*sizes)
    for i, (size, step_s) in enumerate(zip(sizes, before, strict=True)):
        add(timed(str(size), step_s * (1.5 if i % 4 else 1), busy=i % 4 > 0, batch_size=size))
    assert answer("fit")["fits"][0]["busy_slowdown"] == pytest.approx(1.5)
    assert forecast_s(*sizes) == pytest.approx(before, rel=0.02)


def test_a_fit_is_made_again_under_another_calibration(tmp_path):
    (before,) = forecast_s(128)
    add(*[timed(f"a{i}", 2 * before) for i in range(9)])
    run("fit")
    (tmp_path / "calibration.json").write_text('{"version": 1, "coefficients": {"of_an_old_release": 2}}')
    moved = answer("estimate", "--job", "-", stdin=json.dumps(JOB), env={"TRAINCAST_DATA": tmp_path})
    assert moved["step_s"] == pytest.approx(2 * before, rel=0.03)
    assert any("made again" in note for note in moved["assumptions"])
