"""Supervised fine-tuning with TRL and peft, from a model's folder."""

import sys

import torch
from datasets import Dataset
from peft import LoraConfig
from trl import SFTConfig, SFTTrainer

texts = Dataset.from_dict({"text": [" ".join(f"w{(i * j) % 500}" for j in range(200)) for i in range(64)]})
settings = SFTConfig(
    "sft-output",
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    num_train_epochs=2,
    max_length=128,
    bf16=False,
    optim="adamw_torch_fused",
    model_init_kwargs={"dtype": torch.float32},
    report_to="none",
)
SFTTrainer(sys.argv[1], settings, train_dataset=texts, peft_config=LoraConfig(r=8)).train()
