# An Axolotl config: QLoRA on Llama 3.1 8B.
base_model: meta-llama/Llama-3.1-8B
adapter: qlora
load_in_4bit: true
lora_r: 16
lora_target_linear: true
sequence_len: 2048
micro_batch_size: 8  # per GPU
gradient_accumulation_steps: 2
gradient_checkpointing: true
max_steps: 1000
