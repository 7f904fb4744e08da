"""A network has the same counts, and nearly the same time, in every format."""

import json

import keras
import pytest
import torch
from frameworks import keras_cases
from frameworks import twin_networks as twins
from support import answers

FORMATS = ["layer list", "PyTorch", "Keras", "ONNX", "ONNX, opset 14", "ONNX, fixed batch"]


def jobs_of(name, folder):
    shape, module = twins.INPUTS[name], getattr(twins, name)().eval()
    listed = {"model": {"layers": twins.LAYERS[name]}, "input": shape}
    models = [
        listed["model"],
        f"{twins.__file__}:{name}",
        json.loads(keras_cases.build_job(keras, listed).to_json()),
    ]
    example = torch.zeros(2, *shape, dtype=torch.long if name == "recurrent" else torch.float)
    for opset, axes in (17, {"x": {0: "batch"}}), (14, {"x": {0: "batch"}}), (17, None):
        models.append(str(folder / f"{name}{len(models)}.onnx"))
        options = {"input_names": ["x"], "opset_version": opset, "dynamic_axes": axes}
        torch.onnx.export(module, example, models[-1], dynamo=False, **options)
    return [{"model": model, "input": shape} for model in models]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    return [job for name in twins.LAYERS for job in jobs_of(name, folder)]


def by_network(results, key):
    values = iter(result[key] for result in results)
    return {name: {form: next(values) for form in FORMATS} for name in twins.LAYERS}


@pytest.mark.filterwarnings("ignore")
def test_every_format_gives_the_same_counts_and_time(jobs):
    described = answers("describe", jobs, "--trust-code")
    for name, params in by_network(described, "params").items():
        own = sum(parameter.numel() for parameter in getattr(twins, name)().parameters())
        assert params == dict.fromkeys(FORMATS, own), name
    for name, flops in by_network(described, "forward_flops").items():
        assert len(set(flops.values())) == 1, (name, flops)
    for device, batch_size, precision in (
        ("T4", 512, "fp32"),
        ("H100", 32, "amp-bf16"),
        ("H100", 4096, "amp-bf16"),
    ):
        flags = "--device", device, "--batch-size", batch_size, "--precision", precision, "--trust-code"
        for name, times in by_network(answers("estimate", jobs, *flags), "step_s").items():
            assert max(times.values()) <= 1.05 * min(times.values()), (name, flags, times)
