"""Reading and tokenizing a data set, against the tokenizer itself. test_objectives.py holds it to TRL."""

import csv
import gzip
import json
import random

import datasets
import package  # noqa: F401
import pytest
from frameworks import tiny_lm
from support import answer, refusal, run
from traincast.dataset import Refusal, lengths

TOKENIZER = tiny_lm.make_tokenizer()


@pytest.fixture
def read(tmp_path):
    model = tiny_lm.save_model(tmp_path / "model")

    def read(path, want="sequence", **entry):
        request = {"entries": [{"path": str(path), **entry}], "want": want, "model": model, "ends_text": True}
        found = lengths.measure(request, str(tmp_path), lambda _: None)
        for key in ("lengths", "longest"):
            found[key] = [int(number) for number in found.get(key, "").split()][1::3]
        return found

    return read


def plain(text):
    return len(TOKENIZER(text + "</s>")["input_ids"])


def chat(messages):
    return len(TOKENIZER.apply_chat_template(messages)["input_ids"])


def test_every_format_gives_the_same_lengths(read, tmp_path):
    rows = [*tiny_lm.make_rows("text", 30), {"text": "NA"}, {"text": 'two "lines",\nof text'}]
    table = datasets.Dataset.from_list(rows)
    tiny_lm.write_rows(tmp_path / "a [1].jsonl", rows)
    (tmp_path / "a.json").write_text("\ufeff \n" + json.dumps(rows, indent=1), "utf-8")
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress((tmp_path / "a [1].jsonl").read_bytes()))
    table.to_parquet(tmp_path / "a.parquet")
    datasets.DatasetDict(train=table, test=table.select([0])).save_to_disk(tmp_path / "saved")
    for name, separator in (("a.csv", ","), ("b.csv", ";"), ("a.tsv", "\t")):
        with (tmp_path / name).open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, delimiter=separator).writerows([["id", "text"], *enumerate(table["text"])])
    for name in ("a [1].jsonl", "a.json", "a.jsonl.gz", "a.parquet", "saved", "a.csv", "b.csv", "a.tsv"):
        assert read(tmp_path / name)["lengths"] == [plain(row["text"]) for row in rows], name


def test_layouts(read, tmp_path):
    asked, answered = {"role": "user", "content": "the rows\nof a"}, {"role": "assistant", "content": "model"}
    alpaca = {"instruction": "the rows", "input": "of a", "output": "model"}
    stanford = (
        "Below is an instruction that describes a task, paired with an input that provides further context. "
        "Write a response that appropriately completes the request.\n\n### Instruction:\nthe rows\n\n"
        "### Input:\nof a\n\n### Response:\nmodel"
    )
    shared = [{"from": "human", "value": asked["content"]}, {"from": "gpt", "value": "model"}]
    parts = {"role": "assistant", "content": [{"type": "text", "text": "model"}]}
    cases = [
        (alpaca, {}, plain(stanford)),
        (alpaca, {"chat_template": "llama3"}, chat([asked, answered])),
        ({"conversations": shared}, {}, chat([asked, answered])),
        ({"prompt": "unused", "messages": [asked, parts]}, {}, chat([asked, answered])),
        (
            {"messages": [asked, answered]},
            {"chat_template": "{{ messages[1].content }}</s>"},
            plain("model") - 1,
        ),
        ({"text": "no", "body": "the rows"}, {"fields": {"text": "body"}}, plain("the rows")),
        ({"input_ids": [5] * 9, "text": "no"}, {}, 9),
    ]
    for row, entry, expected in cases:
        assert read(tiny_lm.write_rows(tmp_path / "a.jsonl", [row]), **entry)["lengths"] == [expected], row


def test_slices_and_holdout(read, tmp_path):
    rows = tiny_lm.make_rows("text", 40)
    (tmp_path / "data").mkdir()
    for name, part in (("train-0", rows[:15]), ("train-1", rows[15:]), ("test", rows[:3])):
        tiny_lm.write_rows(tmp_path / "data" / f"{name}.jsonl", part)
    found = read(tmp_path / "data", split="train[25%:]", limit=21, holdout=0.1)
    assert found["lengths"] == [plain(row["text"]) for row in rows[10:31]]
    assert (found["rows"], found["held_out"]) == (21, 3)
    assert read(tmp_path / "data", "count", split="test")["rows"] == 3


def test_a_sample_finds_the_mean_and_the_longest(read, tmp_path, monkeypatch):
    for name, value in (("WHOLE_ROWS", 100), ("SAMPLE_ROWS", 200), ("LONGEST_ROWS", 5)):
        monkeypatch.setattr(lengths, name, value)
    rows = tiny_lm.make_rows("text", 3000)
    # The most tokens, from far fewer bytes than the largest rows.
    rows[1234] = {"text": "".join(random.Random(0).choices("3569;#", k=190))}
    rows = [row for row in rows if plain(row["text"]) <= 192] + [{"text": " tokens" * 60}] * 10
    expected = [plain(row["text"]) for row in rows]
    found = read(tiny_lm.write_rows(tmp_path / "a.jsonl", rows))
    assert found["counted_rows"] == 200
    assert sum(found["lengths"]) / 200 == pytest.approx(sum(expected) / len(rows), rel=0.02)
    assert max(found["longest"] + found["lengths"]) == max(expected)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "a"}\n\n{"text": "b\n{"text": "c"}\n', "a.jsonl:3: not JSON"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "b"', "a.jsonl:2: not JSON"),
        ("a.jsonl", b'{"text": "a"}\n\n{"txt": "b"}\n', "a.jsonl:3: the row has no text"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "\xe9"}\n', "a.jsonl:2: not UTF-8"),
        (
            "a.jsonl",
            b'{"messages": [{"role": "user", "content": "a"}]}\n{"messages": [{"content": "a"}]}',
            "a.jsonl:2: a message needs",
        ),
        ("a.jsonl", '{"text": "a"}'.encode("utf-16"), "UTF-16"),
        ("a.jsonl", b'{"a": "b", "c": "d"}', r"columns \(a, c\)"),
        ("a.jsonl", b"", "is empty"),
        ("a.json", b'[{"text": "a"},\n{"text": b}]', "a.json:2: not JSON"),
        ("a.csv", b"text,label\na,1\nb,2,3\n", "a.csv:3: 3 cells"),
        ("a.csv", b"text,label\na,b,1\nb,c,2\n", "a.csv:2: 3 cells"),
        ("a.parquet", b"PAR1 and no more", "a.parquet: `datasets` cannot read it"),
    ],
)
def test_a_broken_file_is_refused_with_its_place(read, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(Refusal, match=message):
        read(tmp_path / name)


def test_the_command_caches_until_a_file_changes(tmp_path):
    rows = tiny_lm.make_rows("chat", 50)
    job = [tiny_lm.save_model(tmp_path / "model"), "--device", "A100", "--batch-size", 1, "--seq-len", 80]
    job += ["--dataset", tiny_lm.write_rows(tmp_path / "a.jsonl", rows)]
    expected = [chat(row["messages"]) for row in rows]
    first = answer("estimate", *job)
    assert first["dataset"]["cut_share"] == sum(length > 80 for length in expected) / 50 > 0
    assert first["job"]["mean_seq_len"] == pytest.approx(sum(min(80, length) for length in expected) / 50)
    no_python = {"TRAINCAST_PYTHON": tmp_path / "absent"}
    assert answer("estimate", *job, env=no_python) == first
    assert "Samples by length" in run("estimate", *job, env=no_python).stdout
    tiny_lm.write_rows(tmp_path / "a.jsonl", rows[1:])
    (tmp_path / "model" / "tokenizer.json").unlink()
    assert "holds no tokenizer" in refusal("estimate", *job)
