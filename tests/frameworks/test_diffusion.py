"""Diffusion pipelines against diffusers' parameters and PyTorch's FLOP count, and rows against traces."""

import json

import diffusers
import package  # noqa: F401 (makes traincast importable)
import pytest
import torch
import transformers
from support import answer, answers
from torch.utils.flop_counter import FlopCounterMode
from traincast.tracing.hollow import Hollow

PROMPT = 20
KL = {
    "block_out_channels": [32, 64, 64, 64],
    "down_block_types": ["DownEncoderBlock2D"] * 4,
    "up_block_types": ["UpDecoderBlock2D"] * 4,
    "layers_per_block": 2,
}
KL16 = ("AutoencoderKL", {**KL, "latent_channels": 16, "use_quant_conv": False, "use_post_quant_conv": False})
DIT = {"num_attention_heads": 8, "attention_head_dim": 128, "num_layers": 3}
UNET = {
    "block_out_channels": [320, 640],
    "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
    "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
    "layers_per_block": 1,
    "cross_attention_dim": 96,
}
XL = {
    "use_linear_projection": True,
    "transformer_layers_per_block": [2, 3],
    "attention_head_dim": [5, 10],
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 8,
    "projection_class_embeddings_input_dim": 80,
}
IMAGE, VIDEO = [3, 256, 384], [3, 9, 128, 192]


def empty(*shape):
    return torch.empty(1, *shape, device="meta")


def packed(latents):
    return empty(latents[0].numel() // 64, 64)


# The denoiser, the VAE, the pixels, and the denoiser's call on the VAE's latents.
CASES = {
    "unet": (
        ("UNet2DConditionModel", UNET), ("AutoencoderKL", KL), [3, 264, 392],
        lambda net, x: net(x, empty(), empty(PROMPT, 96)),
    ),
    "xl": (
        ("UNet2DConditionModel", UNET | XL), ("AutoencoderKL", KL), IMAGE,
        lambda net, x: net(
            x, empty(), empty(PROMPT, 96), added_cond_kwargs={"text_embeds": empty(32), "time_ids": empty(6)}
        ),
    ),
    "sd3": (
        ("SD3Transformer2DModel", DIT | {"caption_projection_dim": 1024, "qk_norm": "rms_norm"}), KL16, IMAGE,
        lambda net, x: net(x, empty(PROMPT, 4096), empty(2048), empty()),
    ),
    "flux": (
        ("FluxTransformer2DModel", DIT | {"num_single_layers": 2, "guidance_embeds": True}), KL16, IMAGE,
        lambda net, x: net(
            packed(x), empty(PROMPT, 4096), empty(768), empty(), torch.zeros(384, 3), torch.zeros(PROMPT, 3),
            empty(),
        ),
    ),
    "qwen": (
        ("QwenImageTransformer2DModel", DIT), ("AutoencoderKLQwenImage", {"base_dim": 16}), IMAGE,
        lambda net, x: net(packed(x), empty(PROMPT, 3584), None, empty(), [[(1, 16, 24)]]),
    ),
    "wan": (
        ("WanTransformer3DModel", DIT | {"ffn_dim": 3000}), ("AutoencoderKLWan", {"base_dim": 16}), VIDEO,
        lambda net, x: net(x, empty(), empty(PROMPT, 4096)),
    ),
    "traced": (
        ("PixArtTransformer2DModel", {"num_layers": 2, "caption_channels": 64, "sample_size": 64}),
        ("AutoencoderKL", KL | {"act_fn": "gelu"}), IMAGE,
        lambda net, x: net(x, empty(PROMPT, 64), empty()),
    ),
}  # fmt: skip
ROWS = [name for name in CASES if name != "traced"]
CACHED = {"cached_latents": True}


def pipeline(name, **more):
    parts = dict(zip(("transformer", "vae"), CASES[name], strict=False))
    configs = {part: config | (more if part == "transformer" else {}) for part, (_, config) in parts.items()}
    classes = {part: ["diffusers", kind] for part, (kind, _) in parts.items()}
    return {"_class_name": "DiffusionPipeline", **classes, "parts": configs}


def job(name, **more):
    return {"model": pipeline(name, **more), "input": CASES[name][2], "seq_len": PROMPT}


def flops_of(function):
    with Hollow(), torch.no_grad(), FlopCounterMode(display=False) as counter:
        return function(), counter.get_total_flops()


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


def check_counts(name, whole, cached):
    *parts, pixels, call = CASES[name]
    with Hollow():
        denoiser, vae = (getattr(diffusers, kind)(**config).requires_grad_(False) for kind, config in parts)
    frames = [3, 1, *pixels[1:]] if name == "qwen" else pixels
    latents, encoding = flops_of(lambda: vae.encode(empty(*frames)).latent_dist.mode())
    _, denoising = flops_of(lambda: call(denoiser, latents))
    assert whole["parts"] == {"transformer": {"params": size(denoiser)}, "vae": {"params": size(vae)}}
    assert (whole["trainable_params"], cached["params"]) == (size(denoiser), size(denoiser))
    assert cached["forward_flops"] == pytest.approx(denoising, rel=0.001)
    assert whole["forward_flops"] - cached["forward_flops"] == pytest.approx(encoding, rel=0.001)


@pytest.mark.parametrize("name", ROWS)
def test_parameters_and_flops_are_those_of_diffusers(name):
    jobs = [job(name), job(name) | CACHED]
    check_counts(name, *answers("describe", jobs, env={"TRAINCAST_PYTHON": "/absent"}))


def test_traces_of_other_classes_and_of_the_rows():
    forced = [job(name, unknown_key=1) | CACHED for name in ROWS]
    whole, cached, *_ = answers(
        "describe", [job("traced"), job("traced") | CACHED, *forced]
    )  # one interpreter
    check_counts("traced", whole, cached)
    settings = {"device": "A100", "batch_size": 32, "precision": "bf16"}
    rows = answers("estimate", [job(name) | CACHED | settings for name in ROWS])
    traces = answers("estimate", [each | settings for each in forced])
    assert all("was traced" in " ".join(each["assumptions"]) for each in traces)
    for key in "step_s", "memory_bytes":
        expected = {name: row[key] for name, row in zip(ROWS, rows, strict=True)}
        assert {name: each[key] for name, each in zip(ROWS, traces, strict=True)} == pytest.approx(
            expected, rel=0.03
        )


def test_a_folder_that_diffusers_saved(tmp_path):
    sizes = {"hidden_size": 96, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    with torch.device("meta"):
        text = transformers.CLIPTextModelWithProjection(transformers.CLIPTextConfig(**sizes))
        unet, vae = diffusers.UNet2DConditionModel(**UNET, sample_size=16), diffusers.AutoencoderKL(**KL)
    text.config.save_pretrained(tmp_path / "text_encoder")
    unet.save_config(tmp_path / "unet")
    vae.save_config(tmp_path / "vae")
    parts = {"text_encoder": text, "unet": unet, "vae": vae}
    index = {name: ["library", type(part).__name__] for name, part in parts.items()}
    (tmp_path / "model_index.json").write_text(
        json.dumps({"_class_name": "StableDiffusionPipeline", **index})
    )
    found = answer("describe", tmp_path, env={"TRAINCAST_PYTHON": "/absent"})
    assert found["parts"] == {name: {"params": size(part)} for name, part in parts.items()}
    assert found["input"] == [3, 128, 128]
    _, expected = flops_of(lambda: text.requires_grad_(False)(torch.ones(1, 77, dtype=torch.long)))
    encoding = sum(row["forward_flops"] for row in found["layers"] if row["name"].startswith("text_encoder"))
    assert encoding == pytest.approx(expected, rel=0.001)
    assert answer("describe", tmp_path / "unet")["params"] == size(unet)
