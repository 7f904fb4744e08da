"""Seeded jobs that can run, drawn from the whole range of keys."""

import random

LANGUAGE_MODELS = ["llama-3.2-1b", "llama-3-70b", "gpt2-medium", "mixtral-8x7b", "bert-base-uncased"]
IMAGE_MODELS = ["resnet18", "mobilenet_v3_small", "vit_b_32", "convnext_tiny", "vgg11"]
DEVICES = ["K80", "T4", "A10G", "A100-SXM4-40GB", "RTX-4090", "H100", "B200", "MI300X", "TPU-v5e"]
SWITCHES = ["compile", "fused_loss", "fused_norm", "fused_softmax", "host_copy"]


def language_keys(rng):
    keys = {
        "model": rng.choice(LANGUAGE_MODELS),
        "seq_len": rng.choice([64, 128, 256]),
        "framework": rng.choice(["pytorch", "megatron"]),
        "attention": rng.choice(["eager", "sdpa"]),
        "devices": rng.choice([8, 16, 64, 1024]),
        "tensor_parallel": rng.choice([1, 2]),
        "pipeline_parallel": rng.choice([1, 2]),
        "context_parallel": rng.choice([1, 1, 2]),
        "sequence_parallel": rng.random() < 0.3,
        "chunked_loss": rng.random() < 0.2,
        **rng.choice([{}, {}, {"lora_rank": 8}, {"lora_rank": 64, "weight_bits": 4}]),
    }
    if keys["pipeline_parallel"] > 1:
        keys["pipeline_interleave"] = rng.choice([1, 2])
    if keys["model"] == "mixtral-8x7b" and keys["devices"] > 8:
        keys["expert_parallel"] = rng.choice([1, 2])
    if rng.random() < 0.25:
        keys |= {"devices": 1, **{key: 1 for key in keys if key.endswith(("_parallel", "_interleave"))}}
        keys["sequence_parallel"] = False
    return keys


def image_keys(rng):
    return {
        "model": rng.choice(IMAGE_MODELS),
        "framework": rng.choice(["pytorch", "pytorch", "tensorflow"]),
        "memory_format": rng.choice(["contiguous", "channels_last"]),
        "devices": rng.choice([1, 1, 2, 8, 32]),
        **rng.choice([{}, {}, {"loader_samples_per_s": 2000}]),
    }


def random_job(rng):
    device = rng.choice(DEVICES)
    recent = device not in ("K80", "T4")
    job = {
        "device": device,
        "batch_size": rng.choice([1, 2, 3, 8, 31, 64]),
        "grad_accum": rng.choice([1, 1, 8]),
        "precision": rng.choice(["fp32", "amp-fp16", *["tf32", "amp-bf16", "bf16"] * recent]),
        "optimizer": rng.choice(["sgd", "momentum", "adamw", "adamw-8bit", "adafactor", "none"]),
        "offload": rng.choice(["none", "none", "none", "optimizer", "parameters"]),
        "zero": rng.randint(0, 2),
        "steps": rng.choice([1, 100, 10**6]),
        **{key: rng.random() < 0.3 for key in SWITCHES},
        **(language_keys(rng) if rng.random() < 0.65 else image_keys(rng)),
    }
    return job | rng.choice([{}, {"devices_per_node": min(job["devices"], rng.choice([1, 4, 8]))}])


def random_jobs(count, seed):
    rng = random.Random(seed)
    return [random_job(rng) for _ in range(count)]
