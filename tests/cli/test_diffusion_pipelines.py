"""Diffusion pipelines with no Python: sizes, frozen parts, folders and bad input."""

import json
import random
import shutil

import pytest
from support import ROOT, answer, answers, refusal

SD = "stable-diffusion-1.5"
UNET_PARAMS = 859_520_964


@pytest.fixture(autouse=True)
def no_python(traincast_home, monkeypatch):
    monkeypatch.setenv("TRAINCAST_PYTHON", "/absent")


def built_in(name):
    return json.loads((ROOT / f"data/diffusion/{name}.json").read_text())


@pytest.fixture
def folder(tmp_path):
    index = built_in(SD)
    for name, config in index.pop("parts").items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps({"_class_name": index[name][1], **config}))
    index |= {"scheduler": ["diffusers", "PNDMScheduler"], "safety_checker": ["library", "Checker"]}
    (tmp_path / "model_index.json").write_text(json.dumps(index))
    return tmp_path


def test_only_the_denoiser_is_trained():
    whole, cached, adapted = answers(
        "describe", [{"model": SD}, {"model": SD, "cached_latents": True}, {"model": SD, "lora_rank": 4}]
    )
    assert whole["params"] == sum(part["params"] for part in whole["parts"].values())
    assert whole["trainable_params"] == cached["params"] == UNET_PARAMS
    # Rank x (inputs + outputs) of the eight projections in each of the 16 transformer blocks.
    widths = [320] * 5 + [640] * 5 + [1280] * 6
    assert adapted["trainable_params"] == sum(4 * (6 * 2 * width + 2 * (768 + width)) for width in widths)


def test_frozen_parts_run_forward_only():
    jobs = [{"model": SD, "batch_size": 4, "cached_latents": cached} for cached in (False, True)]
    whole, cached = answers("estimate", [job | {"device": "A100"} for job in jobs])
    encoding = [each["forward_flops"] for each in answers("describe", jobs)]
    assert whole["step_flops"] - cached["step_flops"] == pytest.approx(
        4 * (encoding[0] - encoding[1]), rel=0.001
    )
    assert whole["job"]["loss"] == "mse"
    assert whole["step_s"] > cached["step_s"]


def test_a_reference_image_adds_its_tokens():
    job = {"model": "flux.1-dev", "cached_latents": True}
    two, tall = answers("describe", [job | {"images": 2}, job | {"input": [3, 2048, 1024]}])
    assert two["forward_flops"] == tall["forward_flops"]
    one, two = answers("describe", [{"model": "flux.1-dev", "images": count} for count in (1, 2)])
    assert one["params"] == two["params"]


def test_a_folder_and_a_lone_denoiser(folder):
    named, read = answers("describe", [{"model": SD}, {"model": str(folder)}])
    assert (read["parts"], read["forward_flops"]) == (named["parts"], named["forward_flops"])
    lone, cached = answers(
        "describe", [{"model": str(folder / "unet")}, {"model": SD, "cached_latents": True}]
    )
    assert (lone["params"], lone["forward_flops"]) == (UNET_PARAMS, cached["forward_flops"])


def test_a_missing_config_matters_only_if_its_part_runs(folder):
    (folder / "text_encoder/config.json").unlink()
    assert "text_encoder/config.json" in refusal("describe", folder)
    assert answer("describe", folder, "--cached-latents")["params"] == UNET_PARAMS


def test_a_saved_trace_forecasts_the_same(tmp_path):
    answer("trace", SD, "--output", tmp_path / "saved.json")
    job = {"device": "A100", "lora_rank": 8, "batch_size": 2, "recompute": "full"}
    named, saved = answers(
        "estimate", [{"model": model, **job} for model in (SD, str(tmp_path / "saved.json"))]
    )
    assert (saved["step_s"], saved["memory_bytes"]) == (named["step_s"], named["memory_bytes"])


@pytest.mark.parametrize(
    ("model", "flags", "words"),
    [
        (SD, ["--input", "4,64,64"], "in pixels"),
        (SD, ["--input", "3,500,512"], "multiples of 8"),
        (SD, ["--input", "3,9,512,512"], "channels, height and width"),
        (SD, ["--classes", 10], "input, seq_len and images"),
        (SD, ["--images", 2], "reference images"),
        ("flux.1-dev", ["--input", "3,520,512"], "multiples of 16"),
        ("wan2.2-t2v-a14b", ["--input", "3,80,480,832"], "77 or 81"),
    ],
)
def test_bad_sizes(model, flags, words):
    assert words in refusal("describe", model, *flags)


def test_what_is_not_built_in_says_what_to_install():
    other_class, other_key, other_part = built_in(SD), built_in(SD), built_in(SD)
    other_class["unet"][1] = "UNetMotionModel"
    other_key["parts"]["unet"]["class_embed_type"] = "timestep"
    other_part["controlnet"] = ["diffusers", "ControlNetModel"]
    for model, cause in (other_class, "UNetMotionModel"), (other_key, "class_embed_type"):
        said = refusal("describe", json.dumps(model))
        assert cause in said and "pip install torch diffusers" in said
    assert '"controlnet"' in refusal("describe", json.dumps(other_part))


def test_odd_values_get_an_answer_or_an_error():
    rng, jobs = random.Random(0), []
    odd = [None, 0, -1, 1, 3, 2**20, 2**62, 1.5, "x", [], [1], [[2]], [2**20] * 16, {}, True]
    for _ in range(150):
        model = built_in(rng.choice([SD, "stable-diffusion-3-medium", "flux.1-dev", "wan2.2-t2v-a14b"]))
        part = rng.choice(list(model["parts"].values()))
        part[rng.choice(list(part))] = rng.choice(odd)
        jobs.append({"model": model, "device": "H100", "batch_size": 1})
    results = answers("estimate", jobs, status=1)
    assert len(results) == len(jobs) and all(each.get("error") or each["step_s"] > 0 for each in results)
    assert any("error" not in each for each in results)


def test_a_pipeline_in_the_hubs_cache(folder, tmp_path_factory):
    cache = tmp_path_factory.mktemp("hub")
    shutil.copytree(folder, cache / "models--org--pipeline/snapshots/abc")
    (cache / "models--org--pipeline/refs").mkdir()
    (cache / "models--org--pipeline/refs/main").write_text("abc")
    found = answer("describe", "hf:org/pipeline", env={"HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": 1})
    assert found["parts"] == answer("describe", SD)["parts"]
