"""A fine-tune with the Trainer: trainer.py MODEL SEQ_LEN LORA_RANK WEIGHT_BITS [the Trainer's flags]."""

import sys

import torch
from transformers import (
    AutoModelForCausalLM,
    BitsAndBytesConfig,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
)

folder, (seq_len, rank, bits) = sys.argv[1], map(int, sys.argv[2:5])
(settings,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses(sys.argv[5:])
quantized = BitsAndBytesConfig(
    load_in_4bit=bits == 4,
    load_in_8bit=bits == 8,
    bnb_4bit_quant_type="nf4",
    bnb_4bit_compute_dtype=torch.bfloat16,
    bnb_4bit_use_double_quant=True,
)
model = AutoModelForCausalLM.from_pretrained(
    folder, dtype=torch.bfloat16, quantization_config=quantized if bits else None
)
if rank:
    from peft import LoraConfig, get_peft_model

    model = get_peft_model(model, LoraConfig(r=rank, target_modules="all-linear", task_type="CAUSAL_LM"))
tokens = torch.randint(model.config.vocab_size, (1024, seq_len))
Trainer(model, settings, train_dataset=[{"input_ids": row, "labels": row} for row in tokens]).train()
