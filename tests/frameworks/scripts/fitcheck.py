"""LoRA in fp16 with every layer recomputed, as the T4's rows were measured: fitcheck.py MODEL ATTENTION."""

import sys

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained(
    sys.argv[1], dtype=torch.float16, attn_implementation=sys.argv[2]
)
model.gradient_checkpointing_enable()
model = get_peft_model(
    model.cuda(), LoraConfig(r=32, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"])
)
optimizer = torch.optim.AdamW(weight for weight in model.train().parameters() if weight.requires_grad)
tokens = torch.randint(model.config.vocab_size, (1, 2048), device="cuda")


def step():
    output = model(input_ids=tokens, labels=tokens)
    output.loss.backward()
    optimizer.step()
    optimizer.zero_grad()


step()
step()
