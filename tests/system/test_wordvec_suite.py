"""The ready suite, with the real gensim, fastText and TensorFlow."""

import itertools
import random
import subprocess

import pytest
from support import ROOT, answer

TOPICS = [[f"{topic}{number}" for number in range(50)] for topic in "abcdefghij"]


@pytest.mark.parametrize("skip_gram", [1, 0])
def test_each_trainer_learns_which_words_share_a_topic(tmp_path, skip_gram):
    subprocess.run([ROOT / "scripts/install-packages", "fasttext"], check=True)
    draw = random.Random(0)
    corpus, pairs = tmp_path / "a corpus.txt", tmp_path / "pairs.txt"
    corpus.write_text("".join(" ".join(draw.choices(draw.choice(TOPICS), k=20)) + "\n" for _ in range(2000)))
    unrelated = [f"{a[0]} {b[0]} 0\n" for a, b in itertools.pairwise([*TOPICS, TOPICS[0]])]
    pairs.write_text("".join(unrelated + [f"{words[0]} {words[1]} 1\n" for words in TOPICS]))

    settings = {"corpus": corpus, "size": 20, "epochs": 3, "workers": 1, "sg": skip_gram, "sample": 0}
    names = ["gensim", "fasttext", "tensorflow"]
    flags = [f"--set={name}={value}" for name, value in settings.items()]
    report = answer("bench", "wordvec", *flags, "--only", ",".join(names), "--pairs", pairs)
    assert [(result["name"], result["status"]) for result in report["results"]] == [
        (n, "ok") for n in names
    ], report
    for result in report["results"]:
        # With two equal classes, ranks that separate them fully correlate at 0.867.
        assert result["quality"]["pairs"]["pairs.txt"]["spearman"] > 0.8, result["name"]
        assert result["quality"]["size"] == 20
