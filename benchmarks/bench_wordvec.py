"""`wordvec eval` beside gensim, from opening the file to the scores, with one thread each."""

import os
import sys
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

import numpy as np
from gensim.models import KeyedVectors
from gensim.test.utils import datapath
from support import answer

WORDS, SIZE, TARGET = 20_000, 100, 5
QUESTIONS, PAIRS = datapath("questions-words.txt"), datapath("wordsim353.tsv")


def write_vectors(path: str, binary: bool) -> None:
    """Random vectors for every word of the test sets, nudged so that some analogies hold."""
    lines = [line.split() for line in Path(QUESTIONS).read_text().lower().splitlines() if line[0] != ":"]
    asked = {word for line in lines for word in line} | set(Path(PAIRS).read_text().lower().split())
    random = np.random.default_rng(0)
    words = random.permutation(sorted(asked) + [f"word{n}" for n in range(WORDS - len(asked))]).tolist()
    vectors = KeyedVectors(SIZE)
    vectors.add_vectors(words, random.normal(size=(WORDS, SIZE)))
    for first, second in sorted({(line[2], line[3]) for line in lines}):
        vectors[second] = vectors[second] + 0.6 * vectors[first]
    vectors.save_word2vec_format(path, binary=binary)


def compare(binary: bool) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/vectors"
        write_vectors(path, binary)
        start = time.perf_counter()
        ours = answer("wordvec eval", path, "--analogies", QUESTIONS, "--pairs", PAIRS)
        middle = time.perf_counter()
        vectors = KeyedVectors.load_word2vec_format(path, binary=binary)
        correct = len(vectors.evaluate_word_analogies(QUESTIONS)[1][-1]["correct"])
        rho = vectors.evaluate_word_pairs(PAIRS)[1][0]
        ours_s, gensim_s = middle - start, time.perf_counter() - middle
    same = (
        ours["analogies"]["correct"] == correct
        and abs(ours["pairs"]["wordsim353.tsv"]["spearman"] - rho) < 1e-5
    )
    print(
        f"{WORDS:,} x {SIZE}, {ours['format']}: {ours_s:.2f} s against gensim's {gensim_s:.1f} s, "
        f"{gensim_s / ours_s:.0f} times as fast (target {TARGET}); {ours['analogies']['correct']:,} correct "
        f"against {correct:,}{'' if same else '; THE SCORES DIFFER'}"
    )
    return bool(same and gensim_s >= TARGET * ours_s)


if __name__ == "__main__":
    sys.exit(0 if all([compare(binary=True), compare(binary=False)]) else 1)
