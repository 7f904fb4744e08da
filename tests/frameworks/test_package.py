"""The Python package gives the command's answers."""

import copy
import datetime
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
from package import traincast
from support import ROOT, answer, run

FLAGS = ["resnet18", "--device", "T4", "--batch-size", 32, "--steps", 1000]
JOB = {"device": "T4", "batch_size": 32, "steps": "1K"}


@pytest.mark.parametrize("command", ["describe", "estimate", "plan", "simulate"])
def test_each_function_gives_the_commands_json_and_text(command):
    result = getattr(traincast, command)("resnet18", **JOB)
    assert json.loads(json.dumps(result)) == answer(command, *FLAGS)
    assert f"{result}\n" == run(command, *FLAGS, env={"COLUMNS": 110}).stdout
    assert pickle.loads(pickle.dumps(result)) == copy.deepcopy(result) == result
    assert set(type(result).__annotations__) - {"estimates", "_rows"} <= set(result)


def test_a_plans_job_can_be_estimated():
    best = traincast.plan("resnet18", samples="1M", epochs=10, deadline=datetime.timedelta(days=2)).plans[0]
    assert isinstance(best.offer, traincast.Offer)
    assert traincast.estimate(**best.job).total_s == traincast.estimate(job=best.job).total_s == best.total_s


def test_numpy_values_and_threads():
    def step_s(size):
        return traincast.estimate(
            "resnet18", device="T4", batch_size=size, input=numpy.array([3, 64, 64])
        ).step_s

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(step_s, numpy.arange(1, 17))) == [step_s(size) for size in range(1, 17)]


def test_many_jobs_at_once():
    good, bad = traincast.run("estimate", jobs=[{"model": "resnet18"}, {"model": "resent18"}], **JOB)
    assert good.step_s == traincast.estimate("resnet18", **JOB).step_s
    assert "resnet18" in bad.error


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"batchsize": 8}, "batch_size"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": float("nan")}, "batch_size is nan"),
        ({"device": object()}, "device cannot be"),
        ({"device": "T4\0junk"}, "zero byte"),
        ({"example_inputs": [1]}, "PyTorch module"),
    ],
)
def test_bad_input_is_a_value_error(job, message):
    with pytest.raises(ValueError, match=message):
        traincast.estimate("resnet18", **job)


def test_warnings_are_pythons():
    with pytest.warns(traincast.ForecastWarning, match="deadline") as caught:
        traincast.simulate(work="10h", deadline="5h", runs=1)
    assert caught[0].filename == __file__


def test_a_notebook_shows_names_as_text():
    page = traincast.describe(
        {"layers": [{"type": "Dense", "units": 2, "name": "<b>"}]}, input=4
    )._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page


def test_no_framework_is_imported():
    code = "import sys, traincast; traincast.describe('resnet18'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "python", text=True).split()
    assert not {"torch", "keras", "tensorflow", "numpy", "pandas"} & set(loaded)
