import csv
import getpass
import io
import json
import random
import resource
import signal
import socket
import sqlite3
import subprocess
import time

import pytest
from support import TRAINCAST, answer, refusal, run


def record(name, step_s=0.01, **more):
    model = {"layers": [{"type": "Dense", "units": 64, "activation": "relu"}]}
    job = {"model": model, "input": [32], "batch_size": 8, "device": "T4", "framework_version": "2.10"}
    return {"id": str(name), "source": "test", "job": job, "measured": {"step_s": step_s}, **more}


def lines(records):
    return "".join(json.dumps(each) + "\n" for each in records)


def add(records, **options):
    return answer("db import", "-", stdin=lines(records), **options)


def exported(*arguments, **options):
    return [json.loads(line) for line in run("db", "export", *arguments, **options).stdout.splitlines()]


def assert_sound(home):
    database = sqlite3.connect(home / "store.sqlite")
    assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert database.execute("PRAGMA journal_mode").fetchall() == [("delete",)]  # WAL is unsafe on NFS
    database.close()


def test_reading_creates_nothing(traincast_home):
    assert exported() == []
    assert "0 records" in run("db", "list").stdout
    answer("estimate", "resnet50", "--device", "local")
    assert not traincast_home.exists()


def test_records_merge_without_duplicates():
    assert add([record(1), record(2), record(1)]) == {"imported": 2, "duplicates": 1}
    reordered = json.dumps(record(2), sort_keys=True, separators=(",", ":")).replace("0.01", "1e-2")
    assert answer("db import", "-", stdin=reordered) == {"imported": 0, "duplicates": 1}
    assert add([record(1, step_s=0.5)])["imported"] == 1  # another person's record number 1
    assert exported() == [record(1), record(2), record(1, step_s=0.5)]


def test_a_record_without_an_id_gets_the_same_one_each_time():
    nameless = {key: value for key, value in record(1).items() if key != "id"}
    assert add([nameless, nameless])["imported"] == 1
    assert add(exported()) == {"imported": 0, "duplicates": 1}


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_an_export_imports_to_the_same_records(tmp_path, form):
    awkward = record("007", step_s=1.2345678901234567e-05, tags=["a,b"], note='=SUM(1); "x"\'); DROP TABLE é')
    awkward["measured"] |= {"steady": True, "runs": 3}
    records = [record(1), awkward]
    add(records)
    run("db", "export", "--output", tmp_path / f"out.{form}")
    other = {"TRAINCAST_HOME": tmp_path / "other"}
    run("db", "import", tmp_path / f"out.{form}", env=other)
    assert exported(env=other) == records
    assert answer("db import", tmp_path / f"out.{form}")["imported"] == 0


def test_csv_is_a_table_that_runs_no_formula():
    add([record("=1+1", step_s=0.25)])
    (row,) = csv.DictReader(io.StringIO(run("db", "export", "--format", "csv").stdout))
    assert (row["id"], row["measured.step_s"], row["job.batch_size"]) == ("'=1+1", "0.25", "8")


def test_a_json_array_imports():
    assert answer("db import", "-", stdin=json.dumps([record(1), record(2)], indent=2))["imported"] == 2


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (json.dumps(record(9))[:-20], "cut off"),
        (json.dumps(record(9)).replace('"relu"}', '"relu"'), "not valid JSON"),
        ('{"id": "9", "job": {}}', "measured"),
        ('{"id": "total", "job": {}, "measured": {"step_s": 9}}', "no model"),
        (json.dumps(record(9, step_s=-1)), "measured.step_s"),
        (json.dumps(record(9, step_s="fast")), "measured.step_s"),
        (json.dumps(record(9, version=2)), "upgrade"),
        (json.dumps(record(9, time="01/02/2026")), "ISO 8601"),
        (json.dumps(record(9)).replace("batch_size", "batch_sise"), "batch_size"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(tmp_path, bad, cause):
    add([record(0)])
    (tmp_path / "good.jsonl").write_text(lines([record(1)]))
    (tmp_path / "bad.jsonl").write_text(lines([record(2), record(3)]) + bad + "\n" + lines([record(4)]))
    message = refusal("db", "import", tmp_path / "good.jsonl", tmp_path / "bad.jsonl")
    assert "bad.jsonl:3" in message
    assert cause in message
    assert exported() == [record(0)]


def test_filters():
    keras = record(2, time="2020-01-01T00:00:00Z", hardware="abc")
    keras["job"] |= {"framework": "keras", "device": "Tesla V100-SXM2-16GB", "model": "resnet50"}
    failed = record(3, step_s=None, status="oom", time="2020-02-29T23:00:00.5-05:00")
    add([record(1), keras, failed, record(4, kind="pilot", hardware=answer("env")["hardware"])])
    for flags, names in {
        "--framework keras": "2",
        "--device V100-SXM2-16GB": "2",
        "--device local": "4",
        "--hardware abc": "2",
        "--family dense --limit 2": "13",
        "--status oom": "3",
        "--kind pilot": "4",
        "--since 2020-03-01": "3",
        "--before 30d": "23",
    }.items():
        assert "".join(each["id"] for each in answer("db list", *flags.split())["records"]) == names, flags


def test_exports_name_no_user_or_host():
    user, host = getpass.getuser(), socket.gethostname()
    private = record(
        1, command=["python", f"/home/{user}/train.py"], error=f"{user}@{host} failed", host=host
    )
    private["job"] |= {"model": f"/home/{user}/my nets/net.onnx", "optimizer": "adam"}
    add([private])
    (public,) = exported(env={"USER": "adam"})
    assert public["command"] == ["python", "train.py"]
    assert public["error"] == "anonymous@anonymous failed"
    assert "host" not in public
    assert (public["job"]["model"], public["job"]["optimizer"]) == ("net.onnx", "adam")


def test_a_newer_store_is_refused_untouched(traincast_home):
    add([record(1)])
    path = traincast_home / "store.sqlite"
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = path.read_bytes()
    for command in ["db export", "db list", "db import -", "fit", "measure resnet18"]:
        assert "newer" in refusal(*command.split(), stdin=lines([record(2)]))
    assert "newer" in run("estimate", "resnet18", "--device", "T4").stderr
    assert path.read_bytes() == before
    assert list(traincast_home.iterdir()) == [path]


def test_a_file_that_is_no_store_is_left_alone(traincast_home):
    traincast_home.mkdir()
    (traincast_home / "store.sqlite").write_text("my notes " * 100)
    assert "move it aside" in refusal("db", "import", "-", stdin=lines([record(1)]))
    assert (traincast_home / "store.sqlite").read_text() == "my notes " * 100


def test_eight_writers_at_once(tmp_path, traincast_home):
    for writer in range(8):
        for batch in range(4):
            names = [f"{writer}-{batch}-{i}" for i in range(50)] + ["shared"]
            (tmp_path / f"{writer}-{batch}").write_text(lines(map(record, names)))
    script = 'for file in "$1"-?; do "$0" db import "$file" >/dev/null || exit 1; done'
    writers = [subprocess.Popen(["sh", "-c", script, TRAINCAST, tmp_path / str(i)]) for i in range(8)]
    assert [writer.wait() for writer in writers] == [0] * 8
    assert len(exported()) == 8 * 4 * 50 + 1
    assert_sound(traincast_home)


def test_a_writer_killed_while_it_writes_loses_nothing(tmp_path, traincast_home):
    add([record("first")])
    journal, moments, size = traincast_home / "store.sqlite-journal", random.Random(1), 4000
    count, torn = 1, 0
    for attempt in range(60):
        (tmp_path / "batch").write_text(lines(record(f"{attempt}-{i}") for i in range(size)))
        with subprocess.Popen(
            [TRAINCAST, "db", "import", tmp_path / "batch"], stdout=subprocess.DEVNULL
        ) as writer:
            while writer.poll() is None and not journal.exists():
                time.sleep(0.0002)
            time.sleep(moments.uniform(0, 0.03 / (1 + attempt / 4)))
            writer.kill()
        torn += journal.exists()
        assert exported("--limit", 1) == [record("first")]
        add([record(f"after-{attempt}")])
        database = sqlite3.connect(traincast_home / "store.sqlite")
        (now,) = database.execute("SELECT count(*) FROM records").fetchone()
        database.close()
        assert now - 1 - count in ({size} if writer.returncode == 0 else {0, size})
        count = now
        if torn >= 4:
            break
    assert torn > 0
    assert_sound(traincast_home)


def test_a_file_that_cannot_grow_loses_nothing(traincast_home):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    add([record("first")])
    big = lines(map(record, range(2000)))
    command = [TRAINCAST, "db", "import", "-"]
    done = subprocess.run(
        command, input=big, text=True, capture_output=True, preexec_fn=limit_files, check=False
    )
    assert done.returncode == 1
    assert "free space" in done.stderr
    assert exported() == [record("first")]
    assert_sound(traincast_home)


def test_a_stalled_reader_blocks_no_writer():
    add(map(record, range(2000)))
    with subprocess.Popen([TRAINCAST, "db", "export"], stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        assert add([record("late")])["imported"] == 1
        assert len(reader.stdout.readlines()) == 2000


@pytest.mark.parametrize(("variable", "below"), [("XDG_DATA_HOME", ""), ("HOME", ".local/share")])
def test_the_store_is_in_the_xdg_folder_by_default(variable, below, tmp_path):
    add([record(1)], env={"TRAINCAST_HOME": "", "XDG_DATA_HOME": "", variable: tmp_path})
    assert_sound(tmp_path / below / "traincast")
    assert (tmp_path / below / "traincast/store.sqlite").stat().st_size > 0


def test_an_export_keeps_an_id_with_slashes_but_no_folder():
    names = ["suite/V100/fp32/5", "/home/ada/runs/6", "run of ~/ada/7"]
    run("db", "import", "-", stdin="".join(json.dumps(record(name)) + "\n" for name in names))
    exported = [json.loads(line)["id"] for line in run("db", "export").stdout.splitlines()]
    assert exported == ["suite/V100/fp32/5", "6", "run of 7"]


def test_an_export_hides_the_user_in_an_id():
    run("db", "import", "-", stdin=json.dumps(record("suite/grace/5")) + "\n")
    assert json.loads(run("db", "export", env={"USER": "grace"}).stdout)["id"] == "suite/anonymous/5"
