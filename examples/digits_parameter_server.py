"""Asynchronous training on TensorFlow's ParameterServerStrategy, on scikit-learn's handwritten digits.

Every role runs this file with its own TF_CONFIG. The chief hands out steps and ends when they are done;
servers and workers serve until they are stopped. A worker may be lost and come back at the same address. If
the chief or a server is lost, start it and the chief again: the run resumes from --checkpoint-dir.
"""

import argparse
import json
import os
import sys
from typing import Any

# Lets the chief hear of a lost worker at once. gRPC reads it when TensorFlow loads.
os.environ.setdefault("GRPC_FAIL_FAST", "use_caller")

import tensorflow as tf

STEPS_BETWEEN_CHECKPOINTS = 100


class Network(tf.Module):  # type: ignore[misc]
    """Plain variables, because Keras 3 does not run on this strategy."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = tf.Variable(tf.random.stateless_normal([64, 128], seed=[0, 1], stddev=0.1))
        self.hidden_bias = tf.Variable(tf.zeros([128]))
        self.output = tf.Variable(tf.random.stateless_normal([128, 10], seed=[0, 2], stddev=0.1))
        self.output_bias = tf.Variable(tf.zeros([10]))

    def __call__(self, images: Any) -> Any:
        return tf.nn.relu(images @ self.hidden + self.hidden_bias) @ self.output + self.output_bias


def split_digits() -> tuple[Any, Any]:
    from sklearn.datasets import load_digits  # only the chief needs it

    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype("float32")
    training = [index for index in range(len(labels)) if index % 3]
    return (images[training], labels[training]), (images[::3], labels[::3])


def coordinate(cluster: Any, given: argparse.Namespace) -> None:
    strategy = tf.distribute.ParameterServerStrategy(cluster)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    (images, labels), (test_images, test_labels) = split_digits()
    with strategy.scope():
        network = Network()
        done = tf.Variable(0, dtype=tf.int64, aggregation=tf.VariableAggregation.SUM)

    # Each step draws its own batch. An iterator would live on the worker and be lost with it.
    @tf.function  # type: ignore[untyped-decorator]
    def step(number: Any) -> None:
        picks = tf.random.stateless_uniform([given.batch_size], [number, 0], 0, len(labels), tf.int32)
        with tf.GradientTape() as tape:
            logits = network(tf.gather(images, picks))
            loss = tf.reduce_mean(
                tf.nn.sparse_softmax_cross_entropy_with_logits(tf.gather(labels, picks), logits)
            )
        rate = given.learning_rate * (1 - tf.cast(number, tf.float32) / given.steps)
        variables = network.trainable_variables
        for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            variable.assign_sub(rate * gradient)

    checkpoints = None
    if given.checkpoint_dir:
        state = tf.train.Checkpoint(network=network, done=done)
        checkpoints = tf.train.CheckpointManager(state, given.checkpoint_dir, max_to_keep=3)
        checkpoints.restore_or_initialize()
    for first in range(int(done.numpy()), given.steps, STEPS_BETWEEN_CHECKPOINTS):
        end = min(first + STEPS_BETWEEN_CHECKPOINTS, given.steps)
        for number in range(first, end):
            coordinator.schedule(step, args=(tf.constant(number),))
        coordinator.join()  # a lost worker's step goes to another
        done.assign(end)
        if checkpoints:
            checkpoints.save()
        print(f"step {end} of {given.steps}", file=sys.stderr, flush=True)
    accuracy = (network(test_images).numpy().argmax(1) == test_labels).mean()
    print(json.dumps({"steps": int(done.numpy()), "accuracy": float(accuracy)}), flush=True)


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--steps", type=int, default=2000, help="shared among the workers")
    flags.add_argument("--batch-size", type=int, default=32)
    flags.add_argument("--learning-rate", type=float, default=0.5)
    flags.add_argument("--checkpoint-dir", help="a folder that the chief and the servers share")
    given = flags.parse_args()
    if "TF_CONFIG" not in os.environ:
        flags.error("TF_CONFIG must name the cluster and this role; `traincast plan --emit` writes it")
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if cluster.task_type == "chief":
        coordinate(cluster, given)
    else:
        server = tf.distribute.Server(
            cluster.cluster_spec(), job_name=cluster.task_type, task_index=cluster.task_id, protocol="grpc"
        )
        print(f"{cluster.task_type} {cluster.task_id} is serving", file=sys.stderr, flush=True)
        server.join()


if __name__ == "__main__":
    main()
