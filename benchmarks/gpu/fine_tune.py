"""Runs the job in its argument under the Hugging Face Trainer, with random weights and tokens."""

import json
import sys
import tempfile
from typing import Any

import peft
import torch
import transformers
from timing import STEPS, Steps, report


class Timer(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.steps = Steps()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.steps.end_one()


def train(job: dict[str, Any], folder: str) -> dict[str, Any]:
    config = transformers.AutoConfig.for_model(**job["model"], use_cache=False)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = transformers.AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call,unused-ignore]
    model.to(torch.bfloat16 if job["precision"] == "bf16" else torch.float32)
    if "lora_rank" in job:
        adapters = peft.LoraConfig(r=job["lora_rank"], target_modules="all-linear", task_type="CAUSAL_LM")
        model = peft.get_peft_model(model, adapters)
    tokens = torch.randint(config.vocab_size, (STEPS * job["batch_size"], job["seq_len"]))
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=job["batch_size"],
        max_steps=STEPS,
        gradient_checkpointing=job["recompute"] == "full",
        gradient_checkpointing_kwargs={"use_reentrant": False},
        bf16=job["precision"] == "bf16",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    timer = Timer()
    samples = [{"input_ids": row, "labels": row} for row in tokens]
    transformers.Trainer(model, arguments, train_dataset=samples, callbacks=[timer]).train()
    return timer.steps.measured()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        try:
            measured = train(json.loads(sys.argv[1]), scratch)
        except torch.cuda.OutOfMemoryError:
            measured = {"oom": True}
    report(
        measured,
        framework_version=torch.__version__.partition("+")[0],
        trainer="transformers",
        trainer_version=transformers.__version__,
        optimizer="adamw",
    )
