"""Runs two optimizer steps of a real trainer on the CPU, and measures the second.

As a program, it is one of two FSDP ranks on gloo: real_steps.py RANK FOLDER.
"""

import json
import os
import sys
from pathlib import Path

import datasets
import peft
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count

MARK = "second step"
aten = torch.ops.aten

# PyTorch counts its GPU kernels for these, but not the CPU's.
MORE_FLOPS = {
    aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, v, *_, **__: sdpa_flop_count(q, k, v),
    aten._scaled_dot_product_flash_attention_for_cpu_backward: lambda g, q, k, v, *_, **__: (
        sdpa_backward_flop_count(g, q, k, v)
    ),
    aten.addmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * b[1],
}


def llama(width=256, vocabulary=4096, layers=4):
    return transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=2,
        vocab_size=vocabulary,
        use_cache=False,
        architectures=["LlamaForCausalLM"],
    )


def measure(train):
    """`train(mark)` builds everything, and calls `mark()` between its two steps."""
    counter = FlopCounterMode(display=False, custom_mapping=MORE_FLOPS)

    def mark():
        with torch.profiler.record_function(MARK):
            pass

    with torch.profiler.profile(profile_memory=True) as profile:
        train(mark)
    held, peak, marked = 0, 0, False
    for event in sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns()):
        marked |= event.name() == MARK
        held += event.nbytes() if event.name() == "[memory]" else 0
        peak = max(peak, held * marked)
    # The counter changes which tensors autograd reuses, so it gets a run of its own.
    with counter:
        train(lambda: None)
    return {"peak": peak, "flops": counter.get_total_flops() / 2}


def build(config, job):
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=job["attention"])
    if "lora_rank" in job:
        targets = job.get("lora_targets", "all-linear")
        model = peft.get_peft_model(model, peft.LoraConfig(r=job["lora_rank"], target_modules=targets))
    return model


def batch_of(config, job, rows):
    ids = torch.randint(3, config.vocab_size, (rows, job["seq_len"]))
    return {"input_ids": ids, "labels": ids}


def plain_loop(config, job, prepare=lambda model: model):
    def train(mark):
        model = prepare(build(config, job)).train()
        if job.get("recompute") == "full":
            model.gradient_checkpointing_enable()
        optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad])
        for _ in range(2):
            mark() if optimizer.state else None
            for _ in range(job.get("grad_accum", 1)):
                output = model(**batch_of(config, job, job["batch_size"]))
                output.loss.backward()
                del output
            optimizer.step()
            optimizer.zero_grad()

    return measure(train)


def with_trainer(
    config, job, folder, trainer=transformers.Trainer, arguments=transformers.TrainingArguments, **more
):
    def train(mark):
        class Marker(transformers.TrainerCallback):
            def on_step_begin(self, args, state, control, **_):
                mark() if state.global_step == 1 else None

        rows = batch_of(config, job, 2 * job["batch_size"] * job.get("grad_accum", 1))
        settings = arguments(
            output_dir=folder,
            per_device_train_batch_size=job["batch_size"],
            gradient_accumulation_steps=job.get("grad_accum", 1),
            gradient_checkpointing=job.get("recompute") == "full",
            max_steps=2,
            use_cpu=True,
            bf16=False,
            report_to=[],
            save_strategy="no",
            disable_tqdm=True,
        )
        data = datasets.Dataset.from_dict({key: value.tolist() for key, value in rows.items()})
        trainer(
            model=build(config, job), args=settings, train_dataset=data, callbacks=[Marker()], **more
        ).train()

    return measure(train)


def fsdp_rank(rank, folder):
    from torch.distributed.fsdp import fully_shard

    def shard(model):
        for layer in model.model.layers:
            fully_shard(layer)
        return fully_shard(model)

    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    job = json.loads((folder / "job.json").read_text())
    print(json.dumps(plain_loop(transformers.LlamaConfig(**job["model"]), job, shard)), flush=True)
    torch.distributed.barrier()
    os._exit(0)  # After a profile, the interpreter can hang while it collects gloo's objects.


if __name__ == "__main__":
    fsdp_rank(int(sys.argv[1]), Path(sys.argv[2]))
