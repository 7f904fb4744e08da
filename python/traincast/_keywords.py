"""The keywords of each function. scripts/update-keywords writes this from the library's table of options."""

from datetime import timedelta
from typing import Any, Literal, TypedDict

# fmt: off
Number = float | str | None
Duration = float | str | timedelta | None
Text = str | None
Switch = bool | str | None


class Job(TypedDict, total=False):
    example_inputs: Any
    job: Any
    config: Any
    deepspeed: Any
    ignore: Any
    trust_code: Switch
    input: Any
    seq_len: Number
    max_length: Number
    max_seq_length: Number
    seq_length: Number
    sequence_length: Number
    mean_seq_len: Number
    decoder_seq_len: Number
    images: Number
    audio_seconds: Any
    classes: Number
    vocab_size: Number
    treat_as: Text
    routed_experts: Switch
    cached_latents: Switch
    batch_size: Number
    micro_batch_size: Number
    per_device_train_batch_size: Number
    batch: Number
    grad_accum: Number
    gradient_accumulation_steps: Number
    accumulate_grad_batches: Number
    steps: Number
    max_steps: Number
    tokens: Number
    samples: Number
    epochs: Number
    num_train_epochs: Number
    num_epochs: Number
    dataset: Any
    tokenizer: Any
    chat_template: Any
    pad_to_multiple_of: Number
    pad_to_seq_len: Switch
    padding_free: Switch
    drop_long: Switch
    split_long: Switch
    packing: Switch
    group_by_length: Switch
    loader_samples_per_s: Number
    overhead_s: Duration
    eval_samples: Number
    eval_steps: Number
    save_steps: Number
    evals_per_epoch: Number
    saves_per_epoch: Number
    trainer: Any
    trainer_version: Any
    framework: Literal[
        "pytorch",
        "tensorflow",
        "keras",
        "megatron",
        "jax",
    ] | Text
    framework_version: Any
    precision: Literal[
        "fp32",
        "tf32-conv",
        "tf32",
        "amp-fp16",
        "amp-bf16",
        "fp16",
        "bf16",
        "fp8",
        "fp64",
        "mxfp8",
        "nvfp4",
    ] | Text
    half_weights: Switch
    fp8_weights: Switch
    optimizer: Literal[
        "none",
        "sgd",
        "momentum",
        "rmsprop",
        "adam",
        "adamw",
        "adamw-8bit",
        "adafactor",
        "adadelta",
        "adagrad",
        "adamax",
        "nadam",
        "ftrl",
        "muon",
        "lamb",
        "lion",
        "lion-8bit",
        "adamw-4bit",
    ] | Text
    optim: Literal[
        "none",
        "sgd",
        "momentum",
        "rmsprop",
        "adam",
        "adamw",
        "adamw-8bit",
        "adafactor",
        "adadelta",
        "adagrad",
        "adamax",
        "nadam",
        "ftrl",
        "muon",
        "lamb",
        "lion",
        "lion-8bit",
        "adamw-4bit",
    ] | Text
    paged_optimizer: Switch
    optimizer_in_backward: Switch
    ema: Switch
    loss: Literal[
        "categorical_crossentropy",
        "mse",
        "mae",
        "mape",
        "msle",
        "poisson",
    ] | Text
    compile: Switch
    torch_compile: Switch
    cuda_graphs: Switch
    liger: Switch
    use_liger_kernel: Switch
    fused_norm: Switch
    fused_softmax: Switch
    fused_loss: Switch
    chunked_loss: Switch
    fp8_attention: Switch
    cudnn_benchmark: Switch
    host_copy: Switch
    host_speed: Number
    offload: Literal[
        "none",
        "optimizer",
        "parameters",
        "parameters-only",
    ] | Text
    offload_activations: Switch
    memory_format: Literal[
        "contiguous",
        "channels_last",
    ] | Text
    attention: Literal[
        "eager",
        "sdpa",
        "flash",
        "flash2",
        "flash3",
    ] | Text
    attn_implementation: Literal[
        "eager",
        "sdpa",
        "flash",
        "flash2",
        "flash3",
    ] | Text
    recompute: Literal[
        "none",
        "selective",
        "full",
    ] | Text
    recompute_share: Number
    lora_rank: Number
    lora_r: Number
    lora_targets: Any
    target_modules: Any
    lora_target_modules: Any
    lora_exclude: Any
    lora_layers: Any
    lora_ranks: Any
    lora_experts: Switch
    lora_dropout: Number
    dora: Switch
    modules_to_save: Any
    frozen: Any
    unfrozen: Any
    first_layers: Number
    last_layers: Number
    weight_bits: Number
    quantize_experts: Switch
    upcast_base: Switch
    objective: Literal[
        "sft",
        "dpo",
        "kto",
        "orpo",
        "reward",
        "distill",
        "grpo",
    ] | Text
    teacher: Any
    prompt_len: Number
    completion_len: Number
    generations: Number
    rollout: Literal[
        "transformers",
        "vllm",
    ] | Text
    reference: Literal[
        "model",
        "base",
        "precomputed",
        "none",
    ] | Text
    rollout_server: Switch
    rollout_memory: Number
    rollout_sleep: Switch
    steps_per_generation: Number
    iterations: Number
    rollout_parallel: Number
    device: Any
    gpu: Any
    accelerator: Any
    devices: Number
    num_devices: Number
    world_size: Number
    num_processes: Number
    devices_per_node: Number
    gpus_per_node: Number
    nproc_per_node: Number
    network_gbps: Number
    link: Literal[
        "nvlink-bridge",
    ] | Text
    power_limit_w: Number
    tensor_parallel: Number
    tp: Number
    sequence_parallel: Switch
    tensor_overlap: Switch
    pipeline_parallel: Number
    pp: Number
    pipeline_interleave: Number
    context_parallel: Number
    cp: Number
    expert_parallel: Number
    ep: Number
    expert_overlap: Switch
    zero: Number
    zero_stage: Number
    sharding: Literal[
        "deepspeed",
        "fsdp1",
        "fsdp2",
    ] | Text
    shard_group: Number
    strategy: Literal[
        "data-parallel",
        "parameter-server",
        "parameter-averaging",
    ] | Text
    workers: Any
    parameter_servers: Number
    parameter_server_region: Text
    averaging_frequency: Number
    average_optimizer_state: Switch
    market: Literal[
        "on-demand",
        "spot",
    ] | Text
    cloud: Text
    region: Text
    usd_device_hour: Number
    usd_kwh: Number
    gpus: Number
    num_gpus: Number
    nodes: Number
    num_nodes: Number
    nnodes: Number
    lora: Switch
    qlora: Switch
    gradient_checkpointing: Switch
    activation_checkpointing: Switch
    fsdp: Switch
    bf16: Switch
    fp16: Switch


class DescribeKeywords(Job, total=False):
    pass


class EstimateKeywords(Job, total=False):
    emit: Literal[
        "sbatch",
    ] | Text
    prices: Any
    verbose: Switch
    no_store: Switch
    max_time: Duration
    gpu_type: Any
    explain: Switch
    chrome_trace: Any
    html: Any


class PilotKeywords(Job, total=False):
    resume: Switch
    max_time: Duration
    mem_per_cpu: Switch
    script: Any
    job_id: Any
    duration: Duration
    log: Any
    pattern: Text
    metric: Any
    forget: Switch
    rule: Literal[
        "htr2hpc",
    ] | Text
    data_bytes: Number
    task: Literal[
        "segment",
        "recognize",
    ] | Text
    html: Any


class PlanKeywords(Job, total=False):
    deadline: Duration
    budget: Number
    global_batch: Number
    global_batch_size: Number
    max_devices: Number
    max_gpus: Number
    minimize: Literal[
        "cost",
        "time",
        "gpu-hours",
    ] | Text
    top: Number
    allow: Any
    no_tight: Switch
    safe: Switch
    risky: Switch
    exhaustive: Switch
    emit: Literal[
        "skypilot",
        "sbatch",
        "torchrun",
        "deepspeed",
        "config",
    ] | Text
    prices: Any
    verbose: Switch
    no_store: Switch
    max_time: Duration
    gpu_type: Any
    html: Any


class SimulateKeywords(Job, total=False):
    work: Duration
    machines: Number
    deadline: Duration
    policy: Literal[
        "greedy",
        "uniform-progress",
        "optimal",
        "spot-only",
        "on-demand",
    ] | Text
    restart: Duration
    checkpoint: Duration
    checkpoint_interval: Duration
    notice: Duration
    trace: Any
    trace_name: Any
    mean_lifetime: Duration
    mean_wait: Duration
    usd_hour: Number
    spot_usd_hour: Number
    forecast_error: Switch
    runs: Number
    seed: Number
    prices: Any
    verbose: Switch
    no_store: Switch
    html: Any


class TraceKeywords(Job, total=False):
    output: Any
