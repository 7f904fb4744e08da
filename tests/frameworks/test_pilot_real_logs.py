"""What Keras, tqdm, the Trainer and TensorBoard's writer really print, against their own accounts."""

import contextlib
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
import transformers
from support import answer
from tqdm import tqdm


@contextlib.contextmanager
def output_to(path):
    with (
        path.open("w", newline="") as file,
        contextlib.redirect_stdout(file),
        contextlib.redirect_stderr(file),
    ):
        yield


def observe(*paths):
    return answer("pilot", *paths)["observed"]


@pytest.mark.parametrize("verbose", [1, 2])
def test_keras(tmp_path, verbose):
    samples = np.random.default_rng(0).random((40, 4))
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    stop = keras.callbacks.EarlyStopping(min_delta=100, patience=2, verbose=1)
    with output_to(tmp_path / "log"):
        data = (samples, samples[:, 0])
        history = model.fit(
            *data, 8, epochs=9, verbose=verbose, validation_data=data, callbacks=[stop]
        ).history
        model.evaluate(*data, batch_size=8)
        model.predict(samples)
    observed = observe(tmp_path / "log")
    losses = history["val_loss"]
    assert (observed["epochs_seen"], observed["epochs_planned"], observed["steps_per_epoch"]) == (
        len(losses),
        9,
        5,
    )
    assert observed["best"]["value"] == pytest.approx(min(losses), abs=1e-4)
    assert observed["stopped_early"] is True


def test_nested_tqdm(tmp_path):
    with output_to(tmp_path / "log"):
        for _ in tqdm(range(3), desc="Epochs", mininterval=0):
            for _ in tqdm(range(7), leave=False, mininterval=0):
                time.sleep(0.02)
            for _ in tqdm(range(2), desc="Validating", leave=False):
                pass
    observed = observe(tmp_path / "log")
    assert (observed["epochs_seen"], observed["epochs_planned"], observed["steps_per_epoch"]) == (3, 3, 7)


def test_trainer_and_its_resumed_state(tmp_path):
    rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(32, (40, 8))]
    config = transformers.GPT2Config(vocab_size=32, n_embd=8, n_layer=1, n_head=1, n_positions=8)

    def train(name, **resume):
        arguments = transformers.TrainingArguments(
            tmp_path, per_device_train_batch_size=2, gradient_accumulation_steps=2, num_train_epochs=3,
            eval_strategy="epoch", save_strategy="epoch", logging_steps=5, disable_tqdm=False, use_cpu=True,
        )  # fmt: skip
        with output_to(tmp_path / name):
            trainer = transformers.Trainer(
                transformers.GPT2LMHeadModel(config), arguments, train_dataset=rows, eval_dataset=rows[:16]
            )
            seconds = trainer.train(**resume).metrics["train_runtime"]
        trainer.save_state()
        return seconds, [entry for entry in trainer.state.log_history if "eval_loss" in entry]

    seconds, evaluations = train("log")
    best = min(evaluations, key=lambda entry: entry["eval_loss"])
    for name in ("log", "trainer_state.json"):
        observed = observe(tmp_path / name)
        assert (observed["steps_seen"], observed["epochs_seen"], observed["samples_per_step"]) == (30, 3, 4)
        assert observed["step_s"] == pytest.approx(seconds / 30, rel=1e-3)
        assert observed["best"]["value"] == pytest.approx(best["eval_loss"], rel=1e-3)
    seconds = train("resumed", resume_from_checkpoint=str(tmp_path / "checkpoint-20"))[0]
    observed = observe(tmp_path / "resumed", tmp_path / "trainer_state.json")
    assert observed["step_s"] == pytest.approx(seconds / 10, rel=1e-3)


def test_event_files(tmp_path):
    """TensorFlow's own records: a plain value as PyTorch writes it, and a tensor as Keras does."""
    summary = tf.compat.v1.Summary
    with tf.io.TFRecordWriter(str(tmp_path / "events")) as writer:
        for i, accuracy in enumerate([0.25, 0.75, 0.5]):
            values = [
                summary.Value(tag="train/loss", simple_value=1 - accuracy),
                summary.Value(tag="eval/accuracy", tensor=tf.make_tensor_proto(accuracy)),
                summary.Value(tag="picture", image=summary.Image(encoded_image_string=bytes(100))),
            ]
            event = tf.compat.v1.Event(
                wall_time=1.7e9 + 30 * i, step=100 * (i + 1), summary=summary(value=values)
            )
            writer.write(event.SerializeToString())
    observed = observe(tmp_path)
    assert (observed["total_s"], observed["step_s"], observed["steps_seen"]) == (60, 0.3, 300)
    assert observed["best"] == {"metric": "eval/accuracy", "value": 0.75, "step": 200}
    (tmp_path / "cut").write_bytes((tmp_path / "events").read_bytes()[:-9])
    assert observe(tmp_path / "cut")["steps_seen"] == 200
