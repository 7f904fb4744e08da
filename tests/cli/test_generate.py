import json

import pytest
from support import answers, refusal, run


def generate(family, *flags, count=40, seed=1):
    done = run(
        "generate", family, "--count", count, "--seed", seed, *flags, env={"TRAINCAST_PYTHON": "/absent"}
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def layers(job, kind):
    return [layer for layer in job["model"]["layers"] if layer["type"] == kind]


@pytest.mark.parametrize("family", ["dense", "cnn", "rnn", "transformer", "classic"])
def test_jobs_are_seeded_valid_and_under_the_cap(family):
    jobs = generate(family, "--max-flops", "1G", "--max-params", "5M")
    assert jobs == generate(family, "--max-flops", "1G", "--max-params", "5M")
    assert jobs != generate(family, "--max-flops", "1G", "--max-params", "5M", seed=2)
    assert len({json.dumps(job) for job in jobs}) == 40
    for job, counts in zip(jobs, answers("describe", jobs), strict=True):
        assert "device" not in job
        assert 3 * counts["forward_flops"] * job["batch_size"] <= 1e9
        assert counts["params"] <= 5e6
    assert all(forecast["step_s"] > 0 for forecast in answers("estimate", jobs, "--device", "local"))


def test_dense_models_fill_their_ranges():
    jobs = generate("dense", count=400)
    every = [layer for job in jobs for layer in layers(job, "Dense")]
    assert {len(job["model"]["layers"]) for job in jobs} == set(range(1, 51))
    assert (min(layer["units"] for layer in every), max(layer["units"] for layer in every)) == (1, 1000)
    assert len({layer["activation"] for layer in every}) == 9
    assert all(1 <= job["input"][0] <= 1000 and 2 <= job["batch_size"] <= 256 for job in jobs)


def test_half_of_the_convolutions_are_pooled():
    jobs = generate("cnn", count=200)
    convolutions = sum(len(layers(job, "Conv2D")) for job in jobs)
    assert sum(len(layers(job, "MaxPooling2D")) for job in jobs) / convolutions == pytest.approx(
        0.5, abs=0.03
    )
    assert {job["input"][0] for job in jobs} == {1, 3}
    assert {len(layers(job, "Dense")) for job in jobs} == {1, 2, 3, 4, 5}


def test_bounds_are_flags():
    flags = "--min-layers 9 --max-layers 9 --min-kernel 5 --max-side 8 --channels 4 --optimizers Adam"
    for job in generate("cnn", *flags.split()):
        assert [layer["kernel_size"] >= 5 for layer in layers(job, "Conv2D")] == [True] * 9
        assert (job["input"], job["optimizer"]) == ([4, 8, 8], "adam")


def test_each_framework_gets_what_it_has():
    def names(framework):
        jobs = generate("rnn", "--framework", framework, count=200)
        return {job[key] for job in jobs for key in ("optimizer", "loss")}

    assert names("keras") - names("pytorch") == {"ftrl", "mape", "msle"}


def test_classic_covers_its_grid():
    flags = "--models resnet18,mobilenet_v2 --optimizers sgd,adam --losses mse --max-batch-size 8"
    cells = {
        (job["model"], job["optimizer"], job["batch_size"])
        for job in generate("classic", *flags.split(), count=12)
    }
    assert len(cells) == 2 * 2 * 3


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("mlp", 2, "dense, cnn"),
        ("dense --max-filters 3", 2, "does not apply"),
        ("dense --min-layers 5 --max-layers 2", 1, "above"),
        ("dense --optimizers ftrl", 1, "pytorch"),
        ("dense --min-units 900 --max-flops 10", 1, "--max-flops"),
    ],
)
def test_impossible_requests_are_explained(arguments, status, cause):
    assert cause in refusal("generate", *arguments.split(), status=status)
