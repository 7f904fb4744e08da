import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.test.utils import datapath
from support import answer

QUESTIONS = datapath("questions-words.txt")
PAIRS = [datapath("wordsim353.tsv"), datapath("simlex999.txt")]


@pytest.fixture(scope="module")
def questions(tmp_path_factory):
    """Every section and a tenth of the questions: gensim takes its time."""
    with open(QUESTIONS) as file:
        lines = [line for number, line in enumerate(file) if line.startswith(":") or number % 10 == 0]
    path = tmp_path_factory.mktemp("sets") / "questions.txt"
    path.write_text("".join(lines))
    return path


def planted_vectors(questions):
    """Noisy vectors in which about half of the analogies hold, with rival spellings and missing words."""
    random, vectors = np.random.default_rng(0), {}
    for line in questions.read_text().splitlines():
        if line.startswith(":"):
            relation = random.normal(size=30)
            continue
        for first, second in (line.split()[:2], line.split()[2:]):
            vectors.setdefault(first, random.normal(size=30))
            vectors.setdefault(second, vectors[first] + relation + random.normal(size=30))
    for path in PAIRS:
        with open(path) as file:
            vectors |= {word: random.normal(size=30) for word in file.read().split() if word not in vectors}
    for word in list(vectors)[::3]:
        vectors.setdefault(word.swapcase(), vectors[word] + random.normal(size=30) * 0.4)
    words = random.permutation(list(vectors))[100:].tolist()
    keyed = KeyedVectors(30)
    keyed.add_vectors(words, [vectors[word] * random.uniform(0.1, 9) for word in words])
    return keyed


@pytest.mark.parametrize(
    ("saving", "flags", "keywords"),
    [
        ({"binary": True}, [], {}),
        (
            {},
            ["--restrict-vocab=2500", "--unknown-is-wrong"],
            {"restrict_vocab": 2500, "dummy4unknown": True},
        ),
        ({"write_header": False}, ["--case-sensitive"], {"case_insensitive": False}),
    ],
)
def test_scores_equal_gensims(tmp_path, questions, saving, flags, keywords):
    vectors = planted_vectors(questions)
    vectors.save_word2vec_format(str(tmp_path / "vectors"), **saving)
    ours = answer("wordvec eval", tmp_path / "vectors", *flags, "--analogies", questions, "--pairs", *PAIRS)

    *sections, total = vectors.evaluate_word_analogies(str(questions), **keywords)[1]
    assert [(each["name"], each["correct"], each["answered"]) for each in ours["analogies"]["sections"]] == [
        (each["section"], len(each["correct"]), len(each["correct"]) + len(each["incorrect"]))
        for each in sections
    ]
    assert 50 < ours["analogies"]["correct"] == len(total["correct"]) < 0.9 * ours["analogies"]["answered"]
    for path, scores in zip(PAIRS, ours["pairs"].values(), strict=True):
        pearson, spearman, unknown = vectors.evaluate_word_pairs(path, **keywords)
        expected = [pearson[0], spearman[0], unknown]
        assert [scores[key] for key in ("pearson", "spearman", "oov_percent")] == pytest.approx(
            expected, abs=1e-5
        )
