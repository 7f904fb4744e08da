"""word2vec with negative sampling (Mikolov et al., 2013) in TensorFlow operations, which ships no trainer."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

CHUNK_WORDS = 100_000  # turned into examples at a time
NOISE_TABLE = 1_000_000
LOWEST_RATE = 1e-4  # of the first, as in the original


def read_corpus(path: Path, min_count: int) -> tuple[list[bytes], Any, Any, Any]:
    """The vocabulary by frequency, its counts, the corpus as indexes into it, and the line of each."""
    with path.open("rb") as file:
        counts = Counter(word for line in file for word in line.split())
        words = [word for word, count in counts.most_common() if count >= min_count]
        if not words:
            sys.exit(f"no word of {path} occurs {min_count} times")
        index = {word: at for at, word in enumerate(words)}
        file.seek(0)
        lines = [np.array([index[w] for w in line.split() if w in index], np.int32) for line in file]
    line_of = np.repeat(np.arange(len(lines), dtype=np.int32), [len(line) for line in lines])
    return words, np.array([counts[word] for word in words]), np.concatenate(lines), line_of


def examples(tokens: Any, line_of: Any, given: argparse.Namespace, random: Any) -> tuple[Any, Any]:
    """Shuffled contexts, padded with -1, and the word that each must predict."""
    offsets = np.r_[-given.window : 0, 1 : given.window + 1]
    around = np.arange(len(tokens))[:, None] + offsets
    clipped = around.clip(0, len(tokens) - 1)
    reach = random.integers(1, given.window + 1, (len(tokens), 1))
    used = (around == clipped) & (line_of[clipped] == line_of[:, None]) & (abs(offsets) <= reach)
    if given.sg:
        contexts, targets = tokens[clipped[used]][:, None], tokens[used.nonzero()[0]]
    else:
        contexts, targets = np.where(used, tokens[clipped], -1)[used.any(1)], tokens[used.any(1)]
    order = random.permutation(len(targets))
    return contexts[order], targets[order]


def chunks(
    counts: Any, tokens: Any, line_of: Any, given: argparse.Namespace
) -> Iterator[tuple[Any, Any, Any]]:
    """Examples, with the learning rates at their start and end."""
    random = np.random.default_rng(1)
    rarity = given.sample * len(tokens) / counts
    kept_share = np.sqrt(rarity) + rarity if given.sample else np.ones(len(counts))
    for epoch in range(given.epochs):
        for first in range(0, len(tokens), CHUNK_WORDS):
            part = slice(first, min(first + CHUNK_WORDS, len(tokens)))
            kept = random.random(part.stop - first) < kept_share[tokens[part]]
            done = (epoch + np.array([first, part.stop]) / len(tokens)) / given.epochs
            rates = (given.alpha * np.maximum(1 - done, LOWEST_RATE)).astype(np.float32)
            yield *examples(tokens[part][kept], line_of[part][kept], given, random), rates


class Model:
    def __init__(self, counts: Any, given: argparse.Namespace) -> None:
        self.negative, self.batch_size = given.negative, given.batch_size
        shape = [len(counts), given.size]
        self.inputs = tf.Variable(tf.random.uniform(shape, -0.5, 0.5, seed=1) / given.size)
        self.outputs = tf.Variable(tf.zeros(shape))
        shares = np.cumsum(counts**0.75) / np.sum(counts**0.75)
        self.noise = tf.constant(np.searchsorted(shares, np.arange(NOISE_TABLE) / NOISE_TABLE), tf.int32)
        signature = [
            tf.TensorSpec([None, None], tf.int32),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([2]),
        ]
        self.learn = tf.function(self._learn, input_signature=signature)

    def _learn(self, contexts: Any, targets: Any, rates: Any) -> None:
        count = tf.size(targets)
        for first in tf.range(0, count, self.batch_size):
            rate = rates[0] + (rates[1] - rates[0]) * tf.cast(first / count, tf.float32)
            self._step(
                contexts[first : first + self.batch_size], targets[first : first + self.batch_size], rate
            )

    def _step(self, contexts: Any, targets: Any, rate: Any) -> None:
        present = tf.cast(contexts >= 0, tf.float32)[:, :, None]
        contexts = tf.maximum(contexts, 0)
        hidden = tf.reduce_sum(tf.gather(self.inputs, contexts) * present, 1) / tf.reduce_sum(present, 1)
        draws = tf.random.uniform([tf.size(targets), self.negative], 0, NOISE_TABLE, tf.int32)
        candidates = tf.concat([targets[:, None], tf.gather(self.noise, draws)], 1)
        outputs = tf.gather(self.outputs, candidates)
        truth = tf.one_hot(0, 1 + self.negative)
        errors = (rate * (truth - tf.sigmoid(tf.reduce_sum(outputs * hidden[:, None], 2))))[:, :, None]
        self.outputs.scatter_add(tf.IndexedSlices(errors * hidden[:, None], candidates))
        self.inputs.scatter_add(
            tf.IndexedSlices(tf.reduce_sum(errors * outputs, 1)[:, None] * present, contexts)
        )


def train(given: argparse.Namespace) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(given.workers)
    tf.config.threading.set_inter_op_parallelism_threads(given.workers)
    words, counts, tokens, line_of = read_corpus(given.corpus, given.min_count)
    model = Model(counts, given)
    for chunk in chunks(counts, tokens, line_of, given):
        model.learn(*chunk)
    with given.output.open("wb") as file:
        file.write(b"%d %d\n" % (len(words), given.size))
        for word, vector in zip(words, model.inputs.numpy(), strict=True):
            file.write(word + b" " + vector.astype("<f4").tobytes() + b"\n")
