"""A small config for each trainer."""

MODEL = "meta-llama/Llama-3.2-1B"
AXOLOTL = f"""\
base_model: {MODEL}
adapter: qlora
load_in_4bit: true
lora_r: 32
lora_target_linear: true
sequence_len: 4096  # the longest
micro_batch_size: 2
gradient_accumulation_steps: 4
optimizer: paged_adamw_8bit
gradient_checkpointing: true
flash_attention: true
bf16: auto
learning_rate: 2e-4
wandb_project:
special_tokens: {{pad_token: "<|end_of_text|>"}}
"""
FACTORY = f"model_name_or_path: {MODEL}\nstage: sft\ntemplate: llama3\nbf16: true\n"
TRL = f"model_name_or_path: {MODEL}\noutput_dir: out\n"
TUNE = """\
# tune run lora_finetune_single_device --config mine.yaml
size: 4
model:
  _component_: torchtune.models.llama3_2.qlora_llama3_2_1b
  lora_attn_modules: ['q_proj', 'output_proj']
  apply_lora_to_mlp: False
tokenizer:
  max_seq_len: 512
batch_size: ${size}
optimizer:
  _component_: bitsandbytes.optim.PagedAdamW8bit
loss:
  _component_: torchtune.modules.loss.LinearCrossEntropyLoss
dtype: bf16
"""
ACCELERATE = """\
distributed_type: DEEPSPEED
deepspeed_config: {zero_stage: 3, offload_optimizer_device: cpu, offload_param_device: none}
mixed_precision: bf16
num_machines: 2
num_processes: 8
"""
MEGATRON = (
    "--num-layers 16 --hidden-size 2048 --num-attention-heads 32 --group-query-attention "
    "--num-query-groups 8 --ffn-hidden-size 8192 --swiglu --normalization RMSNorm "
    "--position-embedding-type rope --disable-bias-linear --vocab-size 128256 --seq-length 2048 "
    "--micro-batch-size 2 --global-batch-size 64 --bf16 --lr 3e-4"
)


def save(text, name="config.yml"):
    with open(name, "w", encoding="utf-8") as file:
        file.write(text)
    return name
