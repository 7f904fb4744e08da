"""Jobs, settings and records give one answer however they were saved, or a message that names the cause."""

import gzip
import json
import subprocess

import pytest
from support import TRAINCAST, answer, refusal, run

JOB = {"model": "resnet32-cifar", "batch_size": 24, "device": "T4"}
FILES = {
    "estimate --json --job -": json.dumps(JOB, indent=2),
    "estimate --json --jobs -": json.dumps(JOB),
    "estimate resnet32-cifar --device T4 --json --from -": '{\n"train_micro_batch_size_per_gpu": 24\n}',
}
FORMS = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "gzip": lambda text: gzip.compress(text.encode("utf-8-sig")),
    "fence": lambda text: f"```json\n{text}\n```\n".encode(),
    "terminal": lambda text: f"\033[32mada@login1\033[0m:~$ cat it\n{text}\nada@login1:~$ ".encode(),
}


def piped(command, content):
    return subprocess.run(
        [TRAINCAST, *command.split()], input=content, capture_output=True, check=True
    ).stdout


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_from_a_pipe(form):
    for command, text in FILES.items():
        assert json.loads(piped(command, FORMS[form](text)))["job"]["batch_size"] == 24
    piped("db import -", FORMS[form]('ID;Job.Model;measured.step_s\n"#1";gpt2;0,25\nb;gpt2;N/A\n'))
    piped("db import -", run("db", "export", "--format", "csv").stdout.encode().replace(b"0.25", b"0.5"))
    steps = [(each["id"], each["measured"].get("step_s")) for each in answer("db list")["records"]]
    assert steps == [("#1", 0.25), ("b", None), ("#1", 0.5)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"per_device_train_batch_size": NaN}', "per_device_train_batch_size must be"),
        ('{"fsdp": "ful_shard"}', "fsdp is"),
    ],
)
def test_a_spoilt_setting_is_not_replaced_by_a_default(text, cause):
    assert cause in refusal("estimate", "gpt2", "--from", "-", stdin=text)


def test_an_empty_file_is_pointed_out():
    assert "holds no job" in run("estimate", "--jobs", "-", stdin="").stderr
    assert "holds no record" in run("db", "import", "-", stdin="").stderr


@pytest.mark.parametrize(("encoding", "named"), [("utf-16", "UTF-16"), ("shift-jis", "not UTF-8")])
def test_another_encoding_is_refused_by_name(encoding, named, tmp_path):
    (tmp_path / "job.json").write_text('{"model": "モデル.json"}', encoding=encoding)
    assert named in refusal("estimate", "--job", tmp_path / "job.json")


def test_no_character_of_a_path_is_rewritten(tmp_path):
    model = tmp_path / "a\u2212b\u00a0c.json"
    run("trace", "resnet32-cifar", "--output", model)
    job = json.dumps(JOB | {"model": str(model)}, ensure_ascii=False)
    assert answer("estimate", "--job", "-", stdin=job)["job"]["model"] == str(model)


def test_a_point_that_may_mark_thousands_is_refused():
    assert "decimals or thousands" in refusal("estimate", "resnet50", "--samples", "50.000")
    assert answer("estimate", "resnet50", "--device=T4", "--samples=1.280K")["job"]["samples"] == 1280
