"""Trains word2vec with gensim or TensorFlow, and writes word2vec's binary format."""

import argparse
import sys
from pathlib import Path

GENSIM_LONGEST_SENTENCE = 10_000


def with_gensim(given: argparse.Namespace) -> None:
    from gensim.models.word2vec import LineSentence, Word2Vec

    # batch_size is left out: gensim's batches only hand work to threads, and every update is on one pair.
    model = Word2Vec(
        LineSentence(str(given.corpus), max_sentence_length=GENSIM_LONGEST_SENTENCE),
        vector_size=given.size,
        window=given.window,
        epochs=given.epochs,
        min_count=given.min_count,
        negative=given.negative,
        sample=given.sample,
        sg=given.sg,
        alpha=given.alpha,
        workers=given.workers,
    )
    model.wv.save_word2vec_format(str(given.output), binary=True)


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("framework", choices=["gensim", "tensorflow"])
    flags.add_argument("corpus", type=Path)
    flags.add_argument("output", type=Path)
    for name in ("size", "window", "epochs", "min-count", "negative", "sg", "batch-size", "workers"):
        flags.add_argument(f"--{name}", type=int, required=True)
    for name in ("sample", "alpha"):
        flags.add_argument(f"--{name}", type=float, required=True)
    given = flags.parse_args()
    if not given.corpus.is_file():
        sys.exit(f"there is no corpus at {given.corpus}")
    if given.framework == "gensim":
        with_gensim(given)
    else:
        from .tensorflow_trainer import train

        train(given)


if __name__ == "__main__":
    main()
