"""Trainers' own configs and command lines. Each expected value is from that trainer's schema."""

import json

import pytest
from cli.trainer_configs import ACCELERATE, AXOLOTL, FACTORY, MEGATRON, MODEL, TRL, TUNE, save
from support import answer, refusal, run


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def estimate(*arguments):
    return answer("estimate", "--device", "H100", *arguments)


def cautions(result):
    pairs = zip(result["assumptions"], result["assumption_codes"], strict=True)
    return " ".join(text for text, code in pairs if code == "caution")


def check(result, keys):
    job = {"recompute": "none", "objective": "sft"} | result["job"]
    assert {key: job.get(key) or None for key in keys} == keys
    assert "Not modelled" not in cautions(result)


CASES = {
    "axolotl": (
        AXOLOTL,
        dict(
            trainer="axolotl",
            lora_rank=32,
            weight_bits=4,
            seq_len=4096,
            batch_size=2,
            grad_accum=4,
            optimizer="adamw-8bit",
            paged_optimizer=True,
            recompute="full",
            attention="flash2",
        ),
    ),
    "axolotl's defaults": (
        f"base_model: {MODEL}\nlora_r: 8\n",
        dict(seq_len=512, batch_size=1, lora_rank=None, precision="bf16", recompute="none"),
    ),
    "axolotl's FSDP": (
        f"base_model: {MODEL}\nworld_size: 2\nfsdp_config: {{fsdp_activation_checkpointing: true}}\n",
        dict(zero=3, sharding="fsdp2", precision="amp-bf16", recompute="full"),
    ),
    "axolotl's whole batch": (
        f"base_model: {MODEL}\nbatch_size: 8\nmicro_batch_size: 2\n",
        dict(grad_accum=4),
    ),
    "a plugin": (
        AXOLOTL + "plugins: [axolotl.integrations.cut_cross_entropy.CutCrossEntropyPlugin]\n",
        dict(chunked_loss=True),
    ),
    "liger without its plugin": (AXOLOTL + "liger_fused_linear_cross_entropy: true\n", dict(liger=None)),
    "a stock DeepSpeed file": (
        AXOLOTL + "deepspeed: deepspeed_configs/zero1.json\n",
        dict(zero=1, sharding="deepspeed"),
    ),
    "LlamaFactory's defaults": (
        FACTORY,
        dict(trainer="llama-factory", lora_rank=8, seq_len=2048, recompute="full", batch_size=8),
    ),
    "a rank that is left over": (
        FACTORY + "finetuning_type: full\nlora_rank: 16\n",
        dict(lora_rank=None, precision="amp-bf16"),
    ),
    "pure bf16": (
        FACTORY + "finetuning_type: full\npure_bf16: true\ndisable_gradient_checkpointing: true\n",
        dict(precision="bf16", recompute="none"),
    ),
    "freeze": (FACTORY + "finetuning_type: freeze\n", dict(last_layers=2, lora_rank=None)),
    "SimPO": (FACTORY.replace("sft", "dpo") + "pref_loss: simpo\n", dict(objective="orpo")),
    "TRL's defaults": (
        TRL + "use_peft: true\n",
        dict(
            trainer="trl",
            lora_rank=16,
            seq_len=1024,
            precision="amp-bf16",
            recompute="full",
            upcast_base=True,
        ),
    ),
    "a dtype": (
        TRL + "use_peft: true\ndtype: bfloat16\ngradient_checkpointing: no\n",
        dict(upcast_base=None, recompute="none"),
    ),
    "a rank without use_peft": (TRL + "lora_r: 8\n", dict(lora_rank=None)),
    "a quantization_config": (
        TRL + "use_peft: true\noptim: lion_8bit\n"
        "model_init_kwargs: {quantization_config: {load_in_4bit: true}}\n",
        dict(weight_bits=4, optimizer="lion-8bit"),
    ),
    "DPO": (
        TRL + "loss_type: [sigmoid]\nprecompute_ref_log_probs: true\n",
        dict(objective="dpo", reference="precomputed"),
    ),
    "KTO": (TRL + "beta: 0.1\ndesirable_weight: 1.0\n", dict(objective="kto")),
    "GRPO": (
        TRL + "num_generations: 4\nbeta: 0.04\nuse_vllm: true\nvllm_gpu_memory_utilization: 0.2\n",
        dict(
            objective="grpo",
            generations=4,
            completion_len=512,
            reference="model",
            rollout="vllm",
            rollout_memory=0.2,
        ),
    ),
    "a share of the run": (TRL + "max_steps: 200\nsave_steps: 0.25\n", dict(steps=200, save_steps=50)),
    "TRL's Accelerate config": (TRL + "accelerate_config: zero2\n", dict(zero=2, devices=8)),
    "torchtune": (
        TUNE,
        dict(
            trainer="torchtune",
            lora_rank=8,
            weight_bits=4,
            lora_targets=["q_proj", "o_proj"],
            batch_size=4,
            seq_len=512,
            precision="bf16",
            chunked_loss=True,
            zero=None,
        ),
    ),
    "merged keys": (
        "special_tokens: &sizes {micro_batch_size: 3, sequence_len: 64}\n"
        f"<<: *sizes\nsequence_len: 32\nbase_model: {MODEL}\n",
        dict(batch_size=3, seq_len=32),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_config_names_its_job(case):
    text, keys = CASES[case]
    check(estimate(save(text)), keys)


def test_a_config_stands_wherever_a_model_does():
    assert estimate("--model", save(AXOLOTL))["job"] == estimate("--from", "config.yml")["job"]


def test_the_trainers_default_is_three_epochs():
    check(estimate(save(TRL), "--samples", 800), {"epochs": 3})


def test_accelerate_adds_the_launch():
    result = estimate(save(TRL + "dtype: bfloat16\n"), "--from", save(ACCELERATE, "launch.yaml"))
    check(result, dict(devices=8, devices_per_node=4, zero=3, offload="optimizer", precision="amp-bf16"))


def test_a_revision_is_asked_of_the_hub(tmp_path):
    snapshot = tmp_path / "hub/models--org--tiny/snapshots/abc123"
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text(json.dumps({"model_type": "gpt2", "n_layer": 1}))
    config = save("model_name_or_path: org/tiny\nmodel_revision: abc123\n")
    result = answer("describe", config, env={"HF_HUB_CACHE": tmp_path / "hub", "HF_HUB_OFFLINE": 1})
    assert result["params"] == answer("describe", snapshot / "config.json")["params"]


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        (
            f"trl dpo --model_name_or_path {MODEL} --use_peft --lora_target_modules q_proj "
            "--max_length=256 --num_processes 2",
            dict(objective="dpo", lora_targets=["q_proj"], seq_len=256, devices=2),
        ),
        (
            "trl sft --config trl.yaml --gradient_checkpointing false --eval_strategy no",
            dict(recompute="none", batch_size=8),
        ),
        (
            "axolotl train axolotl.yml --micro-batch-size 5 --no-gradient-checkpointing "
            "-- --nproc_per_node=4",
            dict(batch_size=5, recompute="none", devices=4, lora_rank=32),
        ),
        (
            "accelerate launch --config_file launch.yaml -m axolotl.cli.train axolotl.yml",
            dict(zero=3, devices=8, lora_rank=32),
        ),
        (
            "CUDA_VISIBLE_DEVICES=0,1,2 llamafactory-cli train factory.yaml lora_rank=4",
            dict(lora_rank=4, devices=3),
        ),
        (
            "tune run --nproc_per_node 2 lora_finetune_distributed --config tune.yaml "
            "size=6 model.lora_rank=2 optimizer=torch.optim.SGD",
            dict(batch_size=6, lora_rank=2, devices=2, zero=3, optimizer="sgd"),
        ),
        (
            f"torchrun --nnodes 2 --nproc-per-node 8 pretrain_gpt.py {MEGATRON} "
            "--tensor-model-parallel-size 2 "
            "--use-distributed-optimizer --recompute-activations --train-iters 10",
            dict(
                trainer="megatron",
                devices=16,
                tensor_parallel=2,
                grad_accum=4,
                zero=1,
                recompute="selective",
                steps=10,
            ),
        ),
    ],
)
def test_a_command_line_is_read_and_not_run(command, keys):
    for text, name in (
        (TRL, "trl.yaml"),
        (AXOLOTL, "axolotl.yml"),
        (FACTORY, "factory.yaml"),
        (TUNE, "tune.yaml"),
    ):
        save(text, name)
    save(ACCELERATE, "launch.yaml")
    check(estimate("--", *command.split()), keys)


def test_megatrons_flags_build_the_model():
    published = 1_235_814_400  # Llama 3.2 1B, whose sizes these are
    model = estimate("--", *MEGATRON.split())["job"]["model"]
    assert answer("describe", save(json.dumps(model), "model.json"))["params"] == published


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (FACTORY.replace("sft", "ppo"), "stage"),
        (FACTORY + "use_galore: true\n", "use_galore"),
        (AXOLOTL + "gptq: true\n", "gptq"),
        (AXOLOTL + "plugins: [mine.SecretPlugin]\n", "plugins.mine.SecretPlugin"),
        (TRL + "num_ppo_epochs: 4\n", "ppo"),
        (TRL + "optim: ademamix\n", "optim"),
    ],
)
def test_what_would_change_the_verdict_is_refused_by_name(text, key):
    assert f"--ignore {key}" in refusal("estimate", save(text))
    assert f"without {key}=" in cautions(estimate("config.yml", "--ignore", key))


def test_only_the_key_that_matters_is_named():
    said = cautions(estimate(save(AXOLOTL + "micro_batch_sise: 9\ndataloader_num_workers: 4\nseed: 1\n")))
    assert "speed or memory: micro_batch_sise=9." in said


@pytest.mark.parametrize(
    "text", ["base_model: mark.py:build\n", TRL + "teacher_model_name_or_path: os:system\n"]
)
def test_a_config_runs_no_code(text):
    assert "--trust-code" in refusal("estimate", save(text))


@pytest.mark.parametrize("option", ["--job", "--jobs"])
def test_a_job_file_runs_no_code(option):
    assert (
        "--trust-code"
        in run("estimate", option, save('{"model": "mark.py:build"}', "job.json"), status=1).stderr
    )


def doubled(first, template):
    return first + "".join(template.format(i, i + 1) for i in range(40))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (doubled("a0: &a0 [x]\n", "a{1}: &a{1} [*a{0}, *a{0}]\n"), "16 MiB"),
        (doubled(TUNE + "a0: x\n", "a{1}: ${{a{0}}}${{a{0}}}\n"), "16 MiB"),
        (TUNE + "a: ${b}\nb: ${a}\n", "a refers to itself"),
        ("a: " + "[" * 100_000, "64 levels"),
        ("a: &a [*a]\n", "config.yml:1:8: this alias has no anchor"),
        ("#" * (4 << 20) + "\na: 1\n", "4 MiB"),
        (AXOLOTL + "a:\n\tb: 1\n", "config.yml:17:1"),
        (AXOLOTL + "---\n" + AXOLOTL, "second document"),
        ("base_model: !!python/object/apply:os.system [ls]\n", "config.yml:1:13: a tag"),
        (AXOLOTL.replace("size: 2", "size: two"), "config.yml: micro_batch_size must be a whole number"),
        (TUNE.replace("${size}", "${sise}"), "${sise}"),
        (TRL.replace(MODEL, "TheBloke/Llama-2-7B-GPTQ"), "GPTQ"),
        (FACTORY + "export_dir: out\n", "trains nothing"),
        ("", "is not a DeepSpeed config"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_config_is_refused_with_its_place(text, words):
    assert words in refusal("estimate", save(text))


def test_a_fence_inside_a_value_hides_no_setting():
    text = "default_system_message: |\n  Answer as in\n  ```python\n  x: 1\n  ```\n" + AXOLOTL
    check(estimate(save(text)), {"lora_rank": 32})


def test_advice_is_in_the_trainers_words():
    config = save(AXOLOTL.replace("size: 2", "size: 16"))
    remedy = answer("estimate", config, "--device", "L4")["advice"][0]
    size, passes = remedy["change"]["batch_size"], remedy["change"]["grad_accum"]
    assert remedy["settings"] == f"micro_batch_size: {size}, gradient_accumulation_steps: {passes}"
    assert remedy["settings"] in run("estimate", config, "--device", "L4").stdout.replace("\n        ", " ")


def test_advice_to_shard_counts_the_masters_that_sharding_adds():
    text = "base_model: mistralai/Mistral-7B-v0.1\nbf16: true\ngradient_checkpointing: true\n"
    remedy = answer("estimate", save(text), "--device", "A100-40GB")["advice"][0]
    change = remedy["change"]
    sharded = save(text + f"deepspeed: {{zero_optimization: {{stage: {change['zero']}}}}}\n")
    followed = answer("estimate", sharded, "--device", "A100-40GB", "--devices", change["devices"])
    assert followed["fits"]
    assert followed["memory_needed_bytes"] == pytest.approx(remedy["memory_bytes"], rel=0.05)
