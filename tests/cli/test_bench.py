import html
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import TRAINCAST, answer, refusal, run

MIB = 2**20


def suite(folder, trainers, **parameters):
    path = folder / "suite.json"
    path.write_text(json.dumps({"parameters": parameters, "trainers": trainers}))
    return path


def test_one_command_gets_its_time_memory_and_cost(tmp_path):
    program = (
        "import sys, time; block = b'x' * (200 << 20); time.sleep(0.1); open(sys.argv[1], 'a').write('.')"
    )
    words = [sys.executable, "-c", program, str(tmp_path / "runs")]
    report = answer("bench", "--repeats", 3, "--warmup", 1, "--usd-hour", 36, "--", *words)
    (result,) = report["results"]
    assert (result["command"], result["status"], result["exit_status"]) == (words, "ok", 0)
    assert (tmp_path / "runs").read_text() == "...."
    walls = sorted(each["wall_s"] for each in result["runs"])
    assert walls == [result["wall_s_min"], result["wall_s"], result["wall_s_max"]] and walls[0] >= 0.1
    assert 200 * MIB < result["peak_memory_bytes"] < 260 * MIB
    assert result["cost_usd"] == pytest.approx(result["wall_s"] / 100)
    assert result["cpu_s"] > 0 and report["system"]["cpu"]["threads"] >= 1


def test_a_failure_is_a_result_and_its_output_stays_out_of_the_json():
    words = ["sh", "-c", "seq 5000; echo why >&2; exit 3"]
    (result,) = answer("bench", "--repeats", 2, "--", *words, status=1)["results"]
    assert (result["status"], result["exit_status"], len(result["runs"]), result["cost_usd"]) == (
        "failed",
        3,
        1,
        None,
    )
    assert result["last_output"].endswith("4999\n5000\nwhy\n")
    assert answer("bench", "--ignore-failure", "--", "false")["results"][0]["exit_status"] == 1
    assert "no such program" in refusal("bench", "--", "no-such-trainer")


def test_a_suite_goes_on_past_every_kind_of_trouble_and_saves_as_it_goes(tmp_path):
    report = tmp_path / "report.json"
    trainers = [
        {"name": "fails", "command": ["sh", "-c", "echo out of memory; exit 2"]},
        {"name": "missing", "command": ["no-such-trainer"]},
        {"name": "unready", "command": ["true"], "requires": "exit 1", "needs": "a GPU"},
        {"name": "slow", "command": ["sleep", 600]},
        {"name": "copies", "command": ["cp", str(report), "{suite_folder}/so-far.json"]},
    ]
    done = run("bench", suite(tmp_path, trainers), "--time-limit", 2, "--report", report, status=1)
    statuses = [result["status"] for result in json.loads(report.read_text())["results"]]
    assert statuses == ["failed", "skipped", "skipped", "timed-out", "ok"]
    assert len(json.loads((tmp_path / "so-far.json").read_text())["results"]) == 4
    assert "Its last line: out of memory" in done.stdout and "unready: it needs a GPU" in done.stdout


def test_parameters_stay_text(tmp_path):
    text = "a b'; touch {size} $HOME"
    line = 'printf "%s|" {text} {size} {sg?skipgram:cbow} {{size}} "${MODE}" > {output}'
    trainers = [
        {"name": "shell", "command": line, "environment": {"MODE": "{size}d"}},
        {"name": "b", "command": "false"},
    ]
    path = suite(tmp_path, trainers, text=None, size=100, sg=1)
    report = answer(
        "bench", path, "--set", f"text={text}", "--set", "sg=0", "--only", "shell", "--folder", tmp_path
    )
    assert (tmp_path / "1-shell").read_text() == f"{text}|100|cbow|{{size}}|100d|"
    assert report["parameters"] == {"text": text, "size": 100, "sg": 0} and len(report["results"]) == 1
    assert json.loads((tmp_path / "report.json").read_text()) == report


@pytest.mark.parametrize(
    ("trainers", "options", "message"),
    [
        ([{"name": "a", "comand": "true"}], [], 'trainer 1: unknown key "comand"; the nearest is command'),
        ([{"name": "a", "command": "true"}] * 2, [], "taken by trainer 1"),
        ([{"name": "a", "command": "echo {sise}"}], [], 'a: there is no parameter "sise"'),
        ([{"name": "a", "command": "true"}], ["--set", "size=big"], "size must be a number"),
        ([{"name": "a", "command": "true"}], ["--only", "b"], 'no trainer is named "b"'),
        ([{"name": "a", "command": "true"}], ["--pairs", "missing.tsv"], "missing.tsv"),
        ([], [], "a suite is"),
    ],
)
def test_a_bad_suite_is_refused_before_anything_runs(tmp_path, trainers, options, message):
    assert message in refusal("bench", suite(tmp_path, trainers, size=100), *options)


def test_the_ready_suite_asks_for_its_corpus():
    assert "--set corpus=VALUE" in refusal("bench", "wordvec")


@pytest.mark.parametrize("content", ['{"version": 2, "results": []}', "notes"])
def test_other_files_are_not_overwritten(tmp_path, content):
    path = tmp_path / "report.json"
    path.write_text(content)
    assert "choose another --report" in refusal("bench", "--report", path, "--", "true")
    assert "report.json" in refusal("bench", "compare", path)
    assert path.read_text() == content


def test_ctrl_c_keeps_the_report_and_leaves_no_child(tmp_path):
    stubborn = "setsid sh -c 'echo $$ > \"$0\"; exec sleep 600' {output} & sleep 600"
    trainers = [
        {"name": name, "command": line} for name, line in [("a", "true"), ("b", stubborn), ("c", "true")]
    ]
    bench = subprocess.Popen(
        [TRAINCAST, "bench", suite(tmp_path, trainers), "--folder", tmp_path],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    )
    try:
        noted, deadline = tmp_path / "2-b", time.monotonic() + 60
        while not (noted.exists() and noted.read_text()) and time.monotonic() < deadline:
            time.sleep(0.01)
    finally:
        os.kill(bench.pid, signal.SIGINT)
    assert bench.wait(60) == 1
    assert not Path("/proc", noted.read_text().strip()).exists()
    results = json.loads((tmp_path / "report.json").read_text())["results"]
    assert [result["status"] for result in results] == ["ok", "interrupted"]


def test_vectors_that_the_run_did_not_write_are_pointed_out(tmp_path):
    (tmp_path / "pairs.tsv").write_text("a b 1\n")
    (tmp_path / "1-idle").write_text("a 1 0\nb 0 1\n")
    path = suite(tmp_path, [{"name": "idle", "command": "true", "vectors": "{output}"}])
    assert (
        "earlier run's" in run("bench", path, "--folder", tmp_path, "--pairs", tmp_path / "pairs.tsv").stderr
    )


OLD = {
    "systeminfo": "CPU INFO\nModel name: Some CPU\n",
    "platform": "<cloud>",
    "frameworks": ["gensim"],
    "trainingparams": {"fname": "data/corpus", "size": 300},
    "command": {"gensim": "python train.py"},
    "time": {"gensim": 90},
    "memory": {"gensim": 178},
    "qa": {"gensim": [["family", "50.0"], ["total", "35.72"]]},
    "wordpairs": {"gensim": [["pairs.tsv", 0.678]]},
}
OLDEST = {
    **{key: value for key, value in OLD.items() if key not in ("platform", "command")},
    "trainingparams": "size=100",
    "time": {"gensim": 89.5},
    "qa": {"gensim": [["total", 31.25]]},
}


def test_new_and_old_reports_compare_with_their_quality(tmp_path):
    (tmp_path / "pairs.tsv").write_text("a b 1\na c 2\n")
    trainers = [
        {"name": "mine", "command": "printf 'a 1 0\\nb 0 1\\nc 1 1\\n' > {output}", "vectors": "{output}"},
        {"name": "forgets", "command": "true", "vectors": "{output}"},
    ]
    paths = [tmp_path / name for name in ("new.json", "old.json", "oldest.json")]
    path = suite(tmp_path, trainers, corpus="corpus", size=100)
    run("bench", path, "--pairs", tmp_path / "pairs.tsv", "--label", "laptop", "--report", paths[0], status=1)
    paths[1].write_text(json.dumps(OLD))
    paths[2].write_text(json.dumps(OLDEST))

    compared = answer("bench compare", *paths, "--html", tmp_path / "page.html")
    assert [report["label"] for report in compared["reports"]] == ["laptop", "<cloud>", "oldest.json"]
    (mine, forgets), (old,), (oldest,) = (report["results"] for report in compared["reports"])
    assert (
        mine["quality"]["pairs"]["pairs.tsv"]["spearman"] == pytest.approx(1)
        and forgets["status"] == "failed"
    )
    assert (old["wall_s"], old["peak_memory_bytes"], old["cpu_s"]) == (90, 178 * MIB, None)
    assert old["quality"]["analogies"]["accuracy"] == pytest.approx(0.3572)
    assert (oldest["wall_s"], oldest["quality"]["analogies"]["accuracy"]) == (89.5, 0.3125)
    assert [caution for caution in compared["cautions"] if "differ" in caution] == [
        "The reports differ in size, so they did not all do the same work."
    ]
    row = next(line for line in run("bench", "compare", *paths).stdout.splitlines() if "<cloud>" in line)
    assert row.split()[-2:] == ["35.72%", "0.678"]
    page = (tmp_path / "page.html").read_text()
    assert (
        "<cloud>" not in page and html.unescape(page).count("gensim, <cloud>") >= 3
    )  # time, memory and analogies
