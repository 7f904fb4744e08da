"""wordvec eval on vectors small enough to score by hand. tests/frameworks compares it with gensim."""

import gzip
import struct

import pytest
from support import answer, refusal, run

# queen = king - man + woman. Cosines with man: king 0.707, queen 0, apple -0.6.
VECTORS = {
    "man": (1, 0, 0),
    "woman": (0, 1, 0),
    "king": (1, 0, 1),
    "Queen": (0, 1, 1),
    "äpple": (-3, 0, -4),
    "straße": (0, -1, 0),
}
ROWS = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items())
ANALOGIES = ": royal\nman woman king queen\nMAN KING WOMAN STRASSE\n: fruit\nman woman Äpple pear\n"
PAIRS = "# a comment\nman\tking\t9.5\nman\tqueen\t1\nman\tÄPPLE\t2\nman\tpear\t5\n"


def binary(ending):
    rows = (word.encode() + b" " + struct.pack("<3f", *vector) + ending for word, vector in VECTORS.items())
    return b"6 3\n" + b"".join(rows)


FORMS = {
    "text": ("6 3\n" + ROWS).encode(),
    "glove": ROWS.encode(),
    "windows": ("6 3\n" + ROWS).replace("\n", " \r\n").encode("utf-8-sig"),
    "c binary": binary(b"\n"),
    "gensim binary": binary(b""),
    "gzipped binary": gzip.compress(binary(b"\n")),
    "gzipped text": gzip.compress(ROWS.encode()),
}


@pytest.fixture
def arguments(tmp_path):
    def write(vectors=FORMS["text"], analogies=ANALOGIES, pairs=PAIRS):
        (tmp_path / "vectors").write_bytes(vectors)
        (tmp_path / "questions.txt").write_text(analogies, encoding="utf-8")
        (tmp_path / "pairs.tsv").write_text(pairs, encoding="utf-8")
        return (
            tmp_path / "vectors",
            "--analogies",
            tmp_path / "questions.txt",
            "--pairs",
            tmp_path / "pairs.tsv",
        )

    return write


def check_pairs(scores):
    # Ranks 3, 1, 2 against 3, 2, 1: 1 - 6 * 2 / (3 * 8).
    assert scores["pairs"]["pairs.tsv"]["spearman"] == pytest.approx(0.5)
    assert scores["pairs"]["pairs.tsv"]["oov_percent"] == 25


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_file_gives_the_same_scores(arguments, form):
    scores = answer("wordvec eval", *arguments(FORMS[form]))
    assert (scores["analogies"]["correct"], scores["analogies"]["answered"]) == (1, 2)
    sections = [
        (each["name"], each["questions"], each["accuracy"]) for each in scores["analogies"]["sections"]
    ]
    assert sections == [("royal", 2, 0.5), ("fruit", 1, None)]
    check_pairs(scores)


@pytest.mark.parametrize(
    "pairs",
    [
        PAIRS.replace("\t", "  ").replace("\n", "\r\n"),
        "Word 1,Word 2,Human (mean)\n" + PAIRS.replace("\t", ","),
        PAIRS.replace("\t", ";").replace(".", ",").replace("man", '"man"'),
    ],
)
def test_pairs_may_be_saved_in_other_ways(arguments, pairs):
    check_pairs(answer("wordvec eval", *arguments(pairs=pairs)))


def test_options_change_what_is_answered(arguments):
    def answered(*options):
        return answer("wordvec eval", *arguments(), *options)["analogies"]["answered"]

    assert answered("--restrict-vocab", 4) == 1
    assert answered("--case-sensitive") == 0
    assert answered("--unknown-is-wrong") == 3


def test_what_is_left_out_is_said(arguments):
    vectors = (ROWS + ". . . 1 1 -9\nman 5 5 5\n").encode()
    done = run("wordvec", "eval", *arguments(vectors, ANALOGIES + "one two three\n"))
    assert "repeats 1 words" in done.stderr and "questions.txt:6: left out" in done.stderr
    assert "7 words of 3 dimensions" in done.stdout and "50.00%" in done.stdout and "0.500" in done.stdout


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (b"", "holds no vectors"),
        (("7 3\n" + ROWS).encode(), "cut off after 6 of its 7 words"),
        (binary(b"\n")[:-5], "after 5 of its 6 words"),
        (gzip.compress(binary(b"\n"))[:-20], "cut off"),
        (b"999999999999 300\nman \0\0\0\0\0\0\0", "after 0 of its"),
        ((ROWS + "pear 1 2\n").encode(), "vectors:7: expected a word and 3 numbers, and found fewer"),
        ((ROWS + "pear 0.5 1 2 3\n").encode(), "found more"),
        ((ROWS + "pear 1 2,5 3\n").encode(), "'2,5' is not a number"),
        ((ROWS + "pear 1 nan 3\n").encode(), "'pear' is not finite"),
        (b"3\n6\0 \xbf\0mi\0\0\0\xbf\0\0\0\0\n", "vectors:1: expected a word"),
        (b"\x80\x04\x95", "pickle"),
        (struct.pack("<ii", 793712314, 12), ".vec file"),
    ],
)
def test_bad_vectors_are_refused(arguments, vectors, message):
    assert message in refusal("wordvec", "eval", *arguments(vectors))


def test_swapped_or_missing_test_sets_are_refused(arguments):
    assert "holds no word pairs" in refusal("wordvec", "eval", *arguments(pairs=ANALOGIES))
    assert "holds no analogies" in refusal("wordvec", "eval", *arguments(analogies=PAIRS))
    assert "--analogies or --pairs" in refusal("wordvec", "eval", arguments()[0], status=2)
