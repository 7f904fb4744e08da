"""--from: each file must give the forecast of the flags that it stands for."""

import json

import pytest
from support import answer, answers, refusal

JOB = {"model": "llama-3.2-1b", "device": "H100", "devices": 8}
TRAINER_DEFAULTS = {"batch_size": 8, "precision": "fp32", "optimizer": "adamw"}
AUTO = {
    "bf16": {"enabled": "auto"},
    "train_batch_size": "auto",
    "train_micro_batch_size_per_gpu": "auto",
    "zero_optimization": {"stage": 3, "reduce_bucket_size": "auto"},
}


@pytest.fixture
def save(tmp_path):
    def write(settings, name="settings.json"):
        (tmp_path / name).write_text(json.dumps(settings))
        return tmp_path / name

    return write


def figures(result):
    return result["step_s"], result["total_s"], result["memory_bytes"]


def check(flags, keys, job=JOB):
    (ours,), (expected, untouched) = (
        answers("estimate", [job], *flags),
        answers("estimate", [job | keys, job]),
    )
    assert figures(ours) == figures(expected) != figures(untouched)
    return " ".join(ours["assumptions"])


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        (
            {"train_micro_batch_size_per_gpu": 2, "train_batch_size": 64, "fp16": {"enabled": True}},
            {"batch_size": 2, "grad_accum": 4, "precision": "amp-fp16"},
        ),
        (
            {
                "train_batch_size": 48,
                "gradient_accumulation_steps": 2,
                "optimizer": {"type": "SGD", "params": {"momentum": 0.9}},
            },
            {"batch_size": 3, "grad_accum": 2, "precision": "fp32", "optimizer": "momentum"},
        ),
        (
            {
                "bf16": {"enabled": True},
                "zero_optimization": {"stage": 2, "offload_optimizer": {"device": "cpu"}},
            },
            {"precision": "amp-bf16", "zero": 2, "sharding": "deepspeed", "offload": "optimizer"},
        ),
        (
            {"zero_optimization": {"stage": 3, "offload_param": {"device": "cpu"}, "mics_shard_size": 4}},
            {
                "precision": "fp32",
                "zero": 3,
                "sharding": "deepspeed",
                "offload": "parameters-only",
                "shard_group": 4,
            },
        ),
        (AUTO, {"zero": 3, "sharding": "deepspeed"}),
    ],
)
def test_deepspeed(save, settings, keys):
    assert "Not modelled" not in check(["--from", save(settings)], keys)


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        (
            {
                "per_device_train_batch_size": 2,
                "gradient_accumulation_steps": 4,
                "max_steps": 50,
                "num_train_epochs": 3,
            },
            {"batch_size": 2, "grad_accum": 4, "steps": 50},
        ),
        (
            {"bf16": True, "optim": "adamw_bnb_8bit", "gradient_checkpointing": True, "torch_compile": True},
            {"precision": "amp-bf16", "optimizer": "adamw-8bit", "recompute": "full", "compile": True},
        ),
        (
            {"tf32": True, "use_liger_kernel": True, "max_length": 512, "dataloader_pin_memory": False},
            {
                "precision": "tf32",
                "liger": True,
                "seq_len": 512,
                "host_copy": True,
            },
        ),
        (
            {"bf16": True, "dtype": "bfloat16", "attn_implementation": "eager"},
            {"precision": "bf16", "attention": "eager"},
        ),
        (
            {
                "output_dir": "out",
                "lora_r": 4,
                "lora_target_modules": ["q_proj"],
                "load_in_4bit": True,
            },
            {"lora_rank": 4, "lora_targets": ["q_proj"], "weight_bits": 4},
        ),
        ({"output_dir": "out", "lora_dropout": 0.1, "fsdp": []}, {}),
        ({"per_device_train_batch_size": "2", "max_steps": "50"}, {"batch_size": 2, "steps": 50}),
        ({"fsdp": "shard_grad_op auto_wrap"}, {"zero": 2, "sharding": "fsdp2"}),
        ({"fsdp": ["full_shard", "offload"]}, {"zero": 3, "sharding": "fsdp2", "offload": "parameters"}),
        (
            {
                "fsdp": True,
                "fsdp_config": {"reshard_after_forward": False, "fsdp_activation_checkpointing": True},
            },
            {"zero": 2, "sharding": "fsdp2", "recompute": "full"},
        ),
        ({"bf16": True, "deepspeed": AUTO}, {"precision": "amp-bf16", "zero": 3, "sharding": "deepspeed"}),
    ],
)
def test_training_arguments(save, settings, keys):
    assert "Not modelled" not in check(["--from", save(settings)], TRAINER_DEFAULTS | keys)


def test_hybrid_sharding_keeps_a_copy_on_each_machine(save):
    keys = TRAINER_DEFAULTS | {"zero": 3, "sharding": "fsdp1", "shard_group": 8}
    check(["--from", save({"fsdp": "hybrid_shard"})], keys, JOB | {"devices": 32})


def test_a_named_deepspeed_config_is_followed_or_asked_for(save):
    arguments = save({"per_device_train_batch_size": 2, "bf16": True, "deepspeed": "configs-ds.json"})
    assert "second --from" in refusal("estimate", "gpt2", "--from", arguments)
    keys = {"batch_size": 2, "precision": "amp-bf16", "zero": 3, "sharding": "deepspeed"}
    check(["--from", arguments, "--from", save(AUTO, "elsewhere.json")], keys)
    save(AUTO, "configs-ds.json")
    check(["--from", arguments], keys)


def test_flags_outrank_the_file(save):
    path = save({"per_device_train_batch_size": 2, "max_steps": 50, "bf16": True})
    check(
        ["--from", path, "--batch-size", 3, "--tokens", "1B"],
        {"batch_size": 3, "tokens": 10**9, "precision": "amp-bf16"},
    )


def test_epochs_wait_for_samples(save):
    path = save({"num_train_epochs": 3, "max_steps": -1})
    assert "needs samples" in check(["--from", path], TRAINER_DEFAULTS)
    check(["--from", path, "--samples", 6400], TRAINER_DEFAULTS | {"epochs": 3, "samples": 6400})


def test_a_whole_batch_gives_the_devices(save):
    path = save(
        {"train_batch_size": 24, "train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 3}
    )
    keys = {"devices": 4, "batch_size": 2, "grad_accum": 3, "precision": "fp32"}
    check(["--from", path], keys, {"model": "gpt2", "device": "H100"})
    assert "DeepSpeed would refuse" in check(["--from", path], keys | {"devices": 8})


def test_plans_keep_the_whole_batch(save):
    path = save({"train_batch_size": 64, "train_micro_batch_size_per_gpu": 2, "bf16": {"enabled": True}})
    job = answer("plan", "gpt2", "--tokens", "1B", "--device", "H100", "--minimize", "time", "--from", path)[
        "plans"
    ][0]["job"]
    assert job["devices"] > 1
    assert answers("estimate", [job])[0]["global_batch"] == 64


def test_what_is_not_modelled_is_listed(save):
    zero = {
        "stage": 3,
        "zero_quantized_weights": True,
        "overlap_comm": False,
        "offload_param": {"device": "nvme"},
    }
    settings = {
        "zero_optimization": zero,
        "optimizer": {"type": "OneBitLamb", "params": {"lr": 1}},
        "novel": 3,
    }
    settings |= {"steps_per_print": 9, "flops_profiler": {"enabled": False, "detailed": True}}
    said = check(
        ["--from", save(settings)],
        {"zero": 3, "sharding": "deepspeed", "offload": "parameters-only", "precision": "fp32"},
    )
    for listed in [
        "zero_quantized_weights=true",
        "overlap_comm=false",
        "device=nvme",
        "type=OneBitLamb",
        "novel=3",
    ]:
        assert listed in said
    for harmless in ["params.lr", "steps_per_print", "flops_profiler"]:
        assert harmless not in said


def test_an_adapter_config_on_another_base(save):
    path = save({"peft_type": "LORA", "r": 2, "target_modules": ["transformer.h.0.attn.c_attn"]})
    assert answer("describe", "gpt2", "--from", path)["trainable_params"] == 2 * (768 + 3 * 768)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"zero_optimization": {"stage": 4}}, "settings.json: zero_optimization.stage"),
        ({"per_device_train_batch_size": -1}, "settings.json: per_device_train_batch_size"),
        ({"fp16": {"enabled": True}, "bf16": {"enabled": True}}, "both"),
        ({"gradient_checkpointing": "perhaps"}, "true or false"),
        ({"max_steps": "many"}, "max_steps must be a number"),
        ({"train_batch_size": 12}, "no multiple"),
        ({"model_type": "llama", "vocab_size": 9, "gradient_checkpointing": True}, "a model goes in MODEL"),
        ([], "is not a DeepSpeed config"),
    ],
)
def test_bad_settings(save, settings, words):
    assert words in refusal("estimate", "gpt2", "--device", "H100", "--devices", 8, "--from", save(settings))


def test_a_pickle_is_not_loaded(tmp_path):
    (tmp_path / "training_args.bin").write_bytes(b"PK\x03\x04" + bytes(30))
    assert "to_json_string" in refusal("estimate", "gpt2", "--from", tmp_path / "training_args.bin")


@pytest.mark.parametrize(
    ("targets", "names"),
    [(r".*\.q_proj$", "q_proj"), (r".*(?:q|v)_proj", "q_proj,v_proj"), (None, "q_proj,v_proj")],
)
def test_a_pattern_of_targets_or_none_means_what_it_does_to_peft(targets, names, save):
    path = save({"peft_type": "LORA", "r": 8, "target_modules": targets})
    ours = answer("describe", "llama-3.2-1b", "--from", path)
    named = answer("describe", "llama-3.2-1b", "--lora-rank", 8, "--lora-targets", names)
    assert ours["trainable_params"] == named["trainable_params"]
