"""Each objective's steps, tokens and matmul FLOPs, against TRL's trainers on the CPU."""

import datasets
import pytest
import torch
import transformers
import trl
from frameworks import tiny_lm
from peft import LoraConfig
from support import answers
from torch.utils.flop_counter import FlopCounterMode
from trl.experimental import gkd, orpo

pytestmark = pytest.mark.filterwarnings("ignore")
TOKENIZER = tiny_lm.make_tokenizer()
LIMIT, COMPLETION, TEACHER = 96, 12, {"width": 96, "layers": 3}
GENERATING = {"max_completion_length": COMPLETION, "generation_kwargs": {"min_new_tokens": COMPLETION}}
WHOLE = {"batch_size": 12, "grad_accum": 1, "epochs": 2}  # so that the order of the rows changes nothing
# The rows' layout and number, the job, and what TRL is told besides.
CASES = {
    "sft": ("chat", 22, {"objective": "sft", "batch_size": 1, "grad_accum": 4, "epochs": 1}, {}),
    "sft, packed": (
        "text",
        40,
        {"objective": "sft", "packing": True, "batch_size": 1, "grad_accum": 2},
        {"packing": True},
    ),
    "dpo": (
        "preference",
        14,
        {"objective": "dpo", "batch_size": 1, "grad_accum": 2, "recompute": "full"},
        {},
    ),
    "dpo, adapters": ("chat preference", 12, {"objective": "dpo", "lora_rank": 8, **WHOLE}, {}),
    "kto": ("unpaired", 12, {"objective": "kto", "seq_len": 64, **WHOLE}, {}),
    "orpo": ("preference", 12, {"objective": "orpo", "seq_len": 512, **WHOLE}, {}),
    "reward": ("preference", 30, {"objective": "reward", "batch_size": 1, "grad_accum": 1}, {}),
    "distill": ("chat", 12, {"objective": "distill", "seq_len": 512, **WHOLE}, {"lmbda": 0.0}),
    "distill, generating": (
        "prompt",
        4,
        {"objective": "distill", "completion_len": COMPLETION, "batch_size": 2, "grad_accum": 2},
        GENERATING,
    ),
    "grpo": (
        "prompt",
        6,
        {
            "objective": "grpo",
            "completion_len": COMPLETION,
            "generations": 4,
            "batch_size": 2,
            "grad_accum": 2,
        },
        {"num_generations": 4, **GENERATING},
    ),
    "grpo, reused": (
        "prompt",
        4,
        {
            "objective": "grpo",
            "completion_len": COMPLETION,
            "generations": 2,
            "batch_size": 4,
            "grad_accum": 1,
        }
        | {"steps_per_generation": 2, "iterations": 2, "reference": "model"},
        {"num_generations": 2, "steps_per_generation": 2, "num_iterations": 2, "beta": 0.1, **GENERATING},
    ),
}
TRAINERS = {
    "sft": (trl.SFTTrainer, trl.SFTConfig),
    "dpo": (trl.DPOTrainer, trl.DPOConfig),
    "kto": (trl.KTOTrainer, trl.KTOConfig),
    "orpo": (orpo.ORPOTrainer, orpo.ORPOConfig),
    "reward": (trl.RewardTrainer, trl.RewardConfig),
    "distill": (gkd.GKDTrainer, gkd.GKDConfig),
    "generating distill": (trl.DistillationTrainer, trl.DistillationConfig),
    "grpo": (trl.GRPOTrainer, trl.GRPOConfig),
}


def load(folder, kind=transformers.AutoModelForCausalLM, **settings):
    return kind.from_pretrained(folder, attn_implementation="eager", **settings)


def make_trainer(job, rows, settings, folder):
    objective, generates = job["objective"], "completion_len" in job
    kind, config = TRAINERS["generating distill" if objective == "distill" and generates else objective]
    more = {"teacher_model": load(job["teacher"])} if objective == "distill" else {}
    if objective == "grpo":
        more["reward_funcs"] = lambda completions, **_: [float(len(text)) for text in completions]
    if "lora_rank" in job:
        more["peft_config"] = LoraConfig(r=job["lora_rank"], target_modules="all-linear")
    elif objective in ("dpo", "kto"):
        more["ref_model"] = load(job["model"])
    arguments = config(
        str(folder / "out"),
        per_device_train_batch_size=job["batch_size"],
        gradient_accumulation_steps=job["grad_accum"],
        num_train_epochs=job.get("epochs", 1),
        gradient_checkpointing=job["recompute"] == "full",
        use_cpu=True,
        bf16=False,
        report_to=[],
        save_strategy="no",
        disable_tqdm=True,
        **settings | ({} if generates else {"max_length": job["seq_len"]}),
    )
    scoring = {"kind": transformers.AutoModelForSequenceClassification, "num_labels": 1}
    model = load(job["model"], **scoring if objective == "reward" else {})
    trainer = kind(
        model,
        args=arguments,
        train_dataset=datasets.Dataset.from_list(rows),
        processing_class=TOKENIZER,
        **more,
    )
    if objective == "grpo" and trainer.ref_model:
        trainer.ref_model.set_attn_implementation("eager")
    return trainer, model


def train(trainer, model):
    """Its steps, the padded tokens that it trained on, and its FLOPs."""
    tokens = []
    model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, __: tokens.append(inputs[0].numel() * torch.is_grad_enabled())
    )
    in_place = {torch.ops.aten.addmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * b[1]}
    with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
        trainer.train()
    return trainer.state.global_step, sum(tokens), counter.get_total_flops()


def test_against_trl(tmp_path):
    """One test, since every answer needs the same slow imports."""
    torch.manual_seed(0)
    folders = {}
    for name, sizes in (("model", {}), ("teacher", TEACHER)):
        folders[name] = tiny_lm.save_model(tmp_path / name, **sizes)
        transformers.LlamaForCausalLM(tiny_lm.make_config(**sizes)).save_pretrained(folders[name])
    jobs, expected = [], {}
    for index, (name, (layout, count, job, settings)) in enumerate(CASES.items()):
        rows = tiny_lm.make_rows(layout, count)
        job = {"model": folders["model"], "recompute": "none", **job}
        job |= {} if "completion_len" in job else {"seq_len": job.get("seq_len", LIMIT)}
        job |= {"teacher": folders["teacher"]} if job["objective"] == "distill" else {}
        jobs.append(job | {"dataset": tiny_lm.write_rows(tmp_path / f"{index}.jsonl", rows)})
        expected[name] = train(*make_trainer(job, rows, settings, tmp_path))
    flags = ["--device", "cpu", "--trainer", "trl", "--precision", "fp32", "--attention", "eager"]
    errors = {}
    for (name, (steps, tokens, flops)), found in zip(
        expected.items(), answers("estimate", jobs, *flags), strict=True
    ):
        # The last step of an epoch may be short.
        share = min(
            1, found["job"]["samples"] * found["job"]["epochs"] / (found["steps"] * found["global_batch"])
        )
        run = found["steps"] * (1 if "completion_len" in found["job"] else share)
        errors[name] = (
            found["steps"] - steps,
            round(run * found["step_s"] * found["tokens_per_s"] / tokens - 1, 4),
            round(run * found["step_flops"] / flops - 1, 4),
        )
    assert {name: e for name, e in errors.items() if e[0] or abs(e[1]) > 0.01 or abs(e[2]) > 0.02} == {}
