"""Trains a job in Keras on TensorFlow, through `fit`."""

import os
from collections.abc import Iterator
from typing import Any

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras
import tensorflow as tf

from traincast.measuring.backend import LEARNING_RATE, UnsupportedError
from traincast.measuring.clock import Clock
from traincast.measuring.keras_backend import KerasBackend
from traincast.measuring.replica import Replica, build_replica

POLICIES = {
    "amp-fp16": "mixed_float16",
    "amp-bf16": "mixed_bfloat16",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp64": "float64",
}


class ReplicaModel(keras.Model):  # type: ignore[misc]
    def __init__(self, replica: Replica, parts: list[Any]) -> None:
        super().__init__()
        self.replica = replica
        self.parts = parts
        self.built = True

    def call(self, inputs: Any) -> Any:
        return self.replica(inputs)


class Pacer(keras.callbacks.Callback):  # type: ignore[misc]
    """Hands each finished run of steps to the clock. Keras has read the loss by then: the GPU is idle."""

    def __init__(self, counts: Iterator[int], passes: int) -> None:
        super().__init__()
        self.counts = counts
        self.passes = passes
        self.left = passes * next(counts)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.left -= 1
        if self.left == 0:
            self.left = self.passes * next(self.counts, 0)
            self.model.stop_training = self.left == 0


def make_optimizer(name: str, passes: int) -> Any:
    options = {"learning_rate": LEARNING_RATE, "gradient_accumulation_steps": passes if passes > 1 else None}
    if name == "momentum":
        return keras.optimizers.SGD(momentum=0.9, **options)
    try:
        return keras.optimizers.get({"class_name": name, "config": options})
    except (ValueError, TypeError) as error:
        raise UnsupportedError(f"Keras has no optimizer {name}") from error


def endless_batches(job: dict[str, Any], replica: Replica) -> Any:
    size = job["batch_size"]
    inputs = tuple(
        tf.ones((size, *each.shape), tf.int32) if each.integer else tf.random.normal((size, *each.shape))
        for each in replica.inputs
    )
    shape = (size, *replica.output_shape)
    if job["loss"] == "categorical_crossentropy":
        targets = tf.random.uniform(shape[:-1], maxval=shape[-1], dtype=tf.int32)
    else:
        targets = tf.random.uniform(shape, 0.5, 1.5)
    return tf.data.Dataset.from_tensors((inputs, targets)).repeat()


class Trainer:
    def __init__(self, wants_gpu: bool, threads: int) -> None:
        if not hasattr(keras, "ops"):
            raise UnsupportedError(f"Keras {keras.__version__} is too old: measuring needs Keras 3")
        self.on_gpu = wants_gpu and bool(tf.config.list_physical_devices("GPU"))
        if not self.on_gpu:
            tf.config.set_visible_devices([], "GPU")
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(threads)

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, tf.errors.ResourceExhaustedError)

    def peak_device_bytes(self) -> int:
        return int(tf.config.experimental.get_memory_info("GPU:0")["peak"])

    def start_afresh(self) -> None:
        keras.backend.clear_session(free_memory=False)

    def forget_peak(self) -> None:
        if self.on_gpu:
            tf.config.experimental.reset_memory_stats("GPU:0")

    def prepare(self, job: dict[str, Any], graph: Any) -> None:
        """Every model is a replica here."""

    def train(self, job: dict[str, Any], graph: dict[str, Any], _: None, clock: Clock) -> int:
        """Returns the number of weights trained."""
        if job["precision"] == "fp8":
            raise UnsupportedError("Keras alone does not train in fp8")
        keras.config.set_dtype_policy(POLICIES.get(job["precision"], "float32"))
        tf.config.experimental.enable_tensor_float_32_execution(job["precision"] != "fp32")
        backend = KerasBackend()
        replica = build_replica(graph, backend)
        model = ReplicaModel(replica, backend.layers)
        if not model.trainable_weights:
            raise UnsupportedError("the model has no weights to train")
        passes, loss = job.get("grad_accum", 1), job["loss"]
        if loss == "categorical_crossentropy":
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(make_optimizer(job["optimizer"], passes), loss, jit_compile=bool(job.get("compile")))
        pacer = Pacer(clock.runs(), passes)
        model.fit(
            endless_batches(job, replica), steps_per_epoch=2**30, callbacks=[pacer], shuffle=False, verbose=0
        )
        return sum(int(tf.size(weight.value)) for weight in model.trainable_weights)
