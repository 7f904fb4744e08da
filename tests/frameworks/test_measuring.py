"""`measure`, `db recheck` and `calibrate`, training for real."""

import json
import subprocess

import pytest
from support import TRAINCAST, answer, answers, run

QUICK = ["--trials", 1, "--epochs", 2, "--epoch-steps", 1, "--warmup", 0]
SMALL = {
    "dense": "--max-layers 3 --max-units 20",
    "cnn": "--max-layers 4 --max-units 20 --max-filters 8 --max-side 30",
    "rnn": "--max-layers 2 --max-units 8 --max-seq-len 4",
    "transformer": "--max-layers 2 --max-units 32 --max-seq-len 16 --max-vocab-size 256",
    "classic": "--models squeezenet1_1,mobilenet_v2,resnet32-cifar --max-side 32",
}
BRANCHES = {
    "model": {
        "layers": [
            {"type": "Embedding", "input_dim": 50, "output_dim": 8},
            {"type": "LayerNormalization", "name": "normed"},
            {"type": "MultiHeadAttention", "num_heads": 2, "key_dim": 4, "name": "attended"},
            {"type": "Concatenate", "inputs": ["normed", "attended"]},
            {"type": "Conv1D", "filters": 6, "kernel_size": 2, "padding": "same"},
            {"type": "BatchNormalization"},
            {"type": "Dropout", "rate": 0.1},
            {"type": "GlobalAveragePooling1D"},
            {"type": "Dense", "units": 3},
        ]
    },
    "input": [6],
    "batch_size": 2,
    "grad_accum": 2,
    "optimizer": "sgd",
}
RELEASED_KEYS = {
    "record": "id version kind source time status implementation job measured environment hardware",
    "measured": "step_s step_s_min step_s_max spread steady epoch_s epoch_steps epochs runs setup_s build_s "
    "memory_bytes memory_kind trainable_params",
    "rechecked": "id model reason previous_step_s step_s drift drifted",
}
OWN_CODE = """
import os, time, torch

class Net(torch.nn.Linear):
    def __init__(self, trouble):
        super().__init__(4, 4)
        self.trouble, self.steps = trouble, 0

    def forward(self, x):
        self.steps += 1
        self.trouble(self.steps)
        return super().forward(x)

def crashes(): return Net(lambda step: os.abort())
def hangs(): return Net(lambda step: time.sleep(1000))
def hoards(): return Net(lambda step: torch.empty(1 << 45))
def warms_up(): return Net(lambda step: time.sleep(0.25 if step <= 3 else 0.02))
"""


def generate(family, count, framework="pytorch"):
    flags = [*SMALL[family].split(), "--max-batch-size", 4, "--framework", framework]
    return [
        json.loads(line) for line in run("generate", family, "--count", count, *flags).stdout.splitlines()
    ]


def assert_trained_as_described(jobs, records):
    for record, counts in zip(records, answers("describe", jobs), strict=True):
        assert record["status"] == "ok", record
        assert record["measured"]["trainable_params"] == counts["trainable_params"]
        assert min(record["measured"][key] for key in ("step_s", "epoch_s", "setup_s", "memory_bytes")) > 0


def test_pytorch_trains_every_family_and_the_records_serve(traincast_home):
    jobs = [job for family in ("dense", "cnn", "rnn") for job in generate(family, 8)]
    jobs += [
        *generate("transformer", 3),
        *generate("classic", 3),
        {"model": "resnet18", "input": [3, 32, 32]},
        BRANCHES,
    ]
    records = answers("measure", jobs, *QUICK)
    assert_trained_as_described(jobs, records)
    assert {record["implementation"] for record in records} == {"graph", "transformers"}
    assert [json.loads(line) for line in run("db", "export").stdout.splitlines()] == records
    assert answers("measure", jobs, "--resume") == []
    assert answer("db recheck")["due"] == 0
    assert run("db", "recheck", "--quiet").stdout == ""
    assert answer("fit")["records"] == len(jobs)


def test_keras_trains_every_family():
    jobs = [job for family in ("dense", "cnn", "rnn") for job in generate(family, 1, "keras")]
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 8, "intermediate_size": 8}
    bert = {"model_type": "bert", "vocab_size": 9, **sizes}
    jobs += [BRANCHES, {"model": bert, "seq_len": 4, "batch_size": 2, "optimizer": "sgd"}]
    assert_trained_as_described(jobs, answers("measure", jobs, "--framework", "keras", *QUICK))


def test_failures_are_recorded_and_the_rest_go_on(tmp_path):
    (tmp_path / "nets.py").write_text(OWN_CODE)
    names = ["crashes", "hangs", "hoards", "warms_up"]
    jobs = [{"model": f"{tmp_path}/nets.py:{name}", "input": [4]} for name in names] + [{"model": "nonesuch"}]
    flags = [
        "--trust-code",
        "--timeout",
        "3s",
        "--trials",
        1,
        "--warmup",
        2,
        "--epochs",
        3,
        "--epoch-steps",
        2,
    ]
    *records, refused = answers("measure", jobs, *flags, status=1)
    assert [record["status"] for record in records] == ["crashed", "timeout", "oom", "ok"]
    assert [record["measured"]["step_s"] for record in records[:3]] == [None] * 3
    assert records[2]["measured"]["oom"]
    assert 0.02 <= records[3]["measured"]["step_s"] < 0.25
    assert records[3]["measured"]["epoch_s"] == pytest.approx(2 * records[3]["measured"]["step_s"], rel=1e-3)
    assert "nonesuch" in refused["error"]
    assert len(answer("db list")["records"]) == 4


def test_a_killed_run_resumes_and_a_recheck_reports_drift(tmp_path):
    jobs = generate("dense", 6)
    (tmp_path / "jobs").write_text("".join(json.dumps(job) + "\n" for job in jobs))
    command = [TRAINCAST, "measure", "--jobs", tmp_path / "jobs", "--json", *map(str, QUICK)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as first:
        record = json.loads(first.stdout.readline())
        first.kill()
    answers("measure", jobs, "--resume", *QUICK)
    assert [each["job"]["model"] for each in answer("db list")["records"]] == [job["model"] for job in jobs]

    other = {"TRAINCAST_HOME": tmp_path / "other"}
    record["environment"]["frameworks"]["pytorch"] = "1.0"
    record["measured"]["step_s"] = 1000
    run("db", "import", "-", stdin=json.dumps(record), env=other)
    (row,) = answer("db recheck", *QUICK, env=other)["rechecked"]
    assert (row["reason"], row["drifted"]) == ("framework", True)
    assert row["drift"] < -0.99
    for name, value in {"record": record, "measured": record["measured"], "rechecked": row}.items():
        assert set(RELEASED_KEYS[name].split()) <= value.keys()
    assert answer("db recheck", env=other)["due"] == 0
    assert answer("fit", env=other)["records"] == 1
