/* What most people would run, for each key that a job leaves out; and jobs that cannot run. */
#include "base/units.h"
#include "cost/layout.h"
#include "job/lora.h"
#include "cost/recipe.h"

#include <math.h>

typedef struct {
    bool attends, convolves;
} traits;

static traits traits_of(const tc_graph *graph) {
    traits found = {0};
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        found.attends |= op->kind == TC_OP_ATTENTION;
        found.convolves |= op->kind == TC_OP_CONV && op->window.axes > 1;
    }
    return found;
}

static void choose(void *key, unsigned value, const char *name, const char *reason, json_t *notes) {
    if (*(unsigned *)key == 0) {
        *(unsigned *)key = value;
        if (notes && reason) {
            tc_note(notes, "%s is %s%s.", name, tc_job_choice(name, (int)value), reason);
        }
    }
}

static void note_quantized_base(const tc_job *job, json_t *notes) {
    bool mixed = job->precision == TC_AMP_FP16 || job->precision == TC_AMP_BF16;
    if (job->weight_bits == 0 || job->zero == 3 ||
        !(mixed || job->precision == TC_FP16 || job->precision == TC_BF16)) {
        return;
    }
    if (mixed && !job->half_weights) {
        tc_note(notes, "Activations and unquantized weights are fp32, as peft's "
                       "prepare_model_for_kbit_training leaves them; half_weights keeps them in 16 bits.");
    } else {
        tc_note(notes, "Activations and unquantized weights stay in 16 bits. If your code calls peft's "
                       "prepare_model_for_kbit_training, they are fp32 and take more: give precision "
                       "amp-bf16 or amp-fp16, without half_weights.");
    }
}

static void choose_software(tc_job *job, const tc_scenario *scenario, traits model, json_t *notes) {
    const tc_device *device = scenario->device;
    bool cpu = device->vendor == TC_VENDOR_CPU;
    choose(&job->framework, TC_PYTORCH, "framework", job->framework_version ? "" : ", in a current version",
           notes);
    int version = job->framework_version ? tc_parse_version(job->framework_version) : 9999;
    bool pytorch = job->framework == TC_PYTORCH, megatron = job->framework == TC_MEGATRON;
    bool halved = job->precision == 0 && job->weight_bits > 0 && device->bf16 + device->fp16 > 0;
    job->half_weights |= halved;
    choose(&job->precision,
           cpu                ? TC_FP32
           : device->bf16 > 0 ? TC_AMP_BF16
           : device->fp16 > 0 ? TC_AMP_FP16
                              : TC_FP32,
           "precision",
           halved ? " with half_weights, as usual for a quantized base" : ", the usual one on this device",
           notes);
    choose(&job->optimizer, model.convolves && !model.attends ? TC_MOMENTUM : TC_ADAMW, "optimizer",
           ", the usual one for such a model", notes);
    choose(&job->loss, TC_CROSSENTROPY, "loss", "", notes);
    tc_attention_kernel fused = device->generation >= TC_HOPPER ? TC_FLASH3 : TC_FLASH2;
    bool has_flash =
        device->generation >= TC_AMPERE && !cpu && job->precision >= TC_AMP_FP16 && job->precision != TC_FP64;
    choose(&job->attention,
           megatron && version > 0 && has_flash ? fused
           : pytorch && version >= 200          ? TC_SDPA
                                                : TC_EAGER,
           "attention", model.attends ? ", the framework's default" : NULL, notes);
    bool tpu = device->vendor == TC_VENDOR_GOOGLE;
    if (tpu && !job->compile) {
        job->compile = true;
        tc_note(notes, "compile is on: a TPU runs only what XLA has compiled.");
    }
    choose(&job->memory_format, (pytorch || megatron) && !tpu ? TC_CONTIGUOUS : TC_CHANNELS_LAST,
           "memory_format", model.convolves ? ", the framework's default" : NULL, notes);
    choose(&job->offload, TC_NO_OFFLOAD, "offload", NULL, notes);
    choose(&job->recompute, TC_NO_RECOMPUTE, "recompute", NULL, notes);
    note_quantized_base(job, notes);
    if (job->lora_rank > 0 && !job->lora_targets) {
        tc_note(notes, "lora_targets is all-linear: every linear layer but the head and routed experts.");
    }
}

static void choose_machines(tc_job *job, const tc_device *device, json_t *notes) {
    int64_t *ones[] = {
        &job->devices,          &job->grad_accum,      &job->tensor_parallel,    &job->pipeline_parallel,
        &job->context_parallel, &job->expert_parallel, &job->pipeline_interleave};
    for (size_t i = 0; i < TC_COUNT_OF(ones); i++) {
        *ones[i] = *ones[i] > 0 ? *ones[i] : 1;
    }
    if (job->devices_per_node == 0) {
        job->devices_per_node = job->devices <= (job->network_gbps > 0 ? 8 : 16) ? job->devices : 8;
        if (job->devices > 1) {
            tc_note(notes, "devices_per_node is %lld.", (long long)job->devices_per_node);
        }
    }
    job->devices_per_node = job->devices_per_node < job->devices ? job->devices_per_node : job->devices;
    if (job->devices > job->devices_per_node && job->network_gbps == 0) {
        double each = !device->fabric || device->generation < TC_AMPERE ? 0
                      : device->generation >= TC_HOPPER                 ? 400
                                                                        : 100;
        job->network_gbps = fmax(100, each * (double)job->devices_per_node);
        tc_note(notes,
                "network_gbps is %.0f for each machine, as in clusters built for this device; many cloud "
                "machines have far less.",
                job->network_gbps);
    }
}

static tc_status check_length(tc_job *job, const tc_graph *graph, json_t *notes, tc_error *err) {
    if ((job->steps > 0) + (job->tokens > 0) + (job->samples > 0) > 1) {
        return tc_bad_input(err, "steps, tokens and samples each give the run's length; keep one of them");
    }
    if (job->epochs > 0 && job->samples == 0) {
        return tc_bad_input(err, "epochs needs samples, the size of one epoch (ImageNet has 1.28M)");
    }
    if (graph->tokens == 0 && (job->tokens > 0 || job->mean_seq_len > 0)) {
        return tc_bad_input(err, "%s: %s takes no tokens; give the run's length as samples or steps",
                            job->tokens > 0 ? "tokens" : "mean_seq_len", graph->name);
    }
    if (job->mean_seq_len > (double)graph->tokens) {
        return tc_bad_input(err, "mean_seq_len is %g, above seq_len; the largest valid value is %lld",
                            job->mean_seq_len, (long long)graph->tokens);
    }
    if (job->samples > 0 && job->epochs == 0) {
        job->epochs = 1;
        tc_note(notes, "epochs is 1.");
    }
    return TC_OK;
}

static tc_status check_precision(const tc_job *job, const tc_device *device, json_t *notes, tc_error *err) {
    tc_precision precision = job->precision;
    if (precision == TC_FP8 && device->fp8 == 0) {
        return tc_bad_input(err, "precision is fp8, which the %s lacks; the nearest that it has is %s",
                            device->name,
                            device->bf16 > 0   ? "amp-bf16"
                            : device->fp16 > 0 ? "amp-fp16"
                                               : "fp32");
    }
    bool lacking = ((precision == TC_AMP_BF16 || precision == TC_BF16) && device->bf16 == 0) ||
                   ((precision == TC_AMP_FP16 || precision == TC_FP16) && device->fp16 == 0) ||
                   ((precision == TC_TF32 || precision == TC_TF32_CONV) && device->tf32 == 0);
    if (lacking) {
        tc_note(notes, "The %s has no tensor cores for %s, so products run at its ordinary rate.",
                device->name, tc_job_choice("precision", (int)precision));
    }
    if (job->weight_bits != 0 && job->weight_bits != 4 && job->weight_bits != 8) {
        return tc_bad_input(err, "weight_bits is %lld; the nearest valid value is %d",
                            (long long)job->weight_bits, job->weight_bits < 6 ? 4 : 8);
    }
    if (job->weight_bits > 0 && precision == TC_FP8) {
        return tc_bad_input(
            err,
            "precision is fp8, but a quantized base computes in 16 bits; the nearest valid value is bf16");
    }
    if (job->weight_bits > 0 && job->lora_rank == 0) {
        return tc_bad_input(
            err, "weight_bits freezes the base, so nothing would train; add lora_rank, such as 16");
    }
    return TC_OK;
}

/* Bridges came with Turing, never on low-power cards, and from Ada on only beside stacked memory. */
static bool may_take_a_bridge(const tc_device *device) {
    return device->generation >= TC_TURING && device->power_w > 150 &&
           (device->generation < TC_ADA || device->hbm);
}

static tc_status check_kernels(const tc_job *job, const tc_device *device, json_t *notes, tc_error *err) {
    bool cpu = device->vendor == TC_VENDOR_CPU;
    if (job->attention >= TC_FLASH && (cpu || device->vendor == TC_VENDOR_NVIDIA)) {
        bool wide = job->precision < TC_AMP_FP16 || job->precision == TC_FP64;
        if (wide || cpu || device->generation < (job->attention == TC_FLASH ? TC_TURING : TC_AMPERE)) {
            return tc_bad_input(err,
                                "attention is %s, which does not run %s %s; the nearest that does is sdpa",
                                tc_job_choice("attention", (int)job->attention), wide ? "in" : "on the",
                                wide ? tc_job_choice("precision", (int)job->precision) : device->name);
        }
    }
    if (job->link == TC_NVLINK_BRIDGE && !device->fabric && !may_take_a_bridge(device)) {
        return tc_bad_input(err, "link is nvlink-bridge, which the %s cannot take; leave link out",
                            device->name);
    }
    if (job->link == TC_NVLINK_BRIDGE && device->fabric) {
        tc_note(notes, "link changes nothing: the %s has %s already.", device->name, device->link);
    }
    if (job->offload != TC_NO_OFFLOAD && cpu) {
        return tc_bad_input(
            err, "offload moves memory from an accelerator, and this device is the host; use none");
    }
    return TC_OK;
}

/* The largest power of two that fits, up to what people use. */
static tc_status choose_batch(tc_scenario *scenario, json_t *notes, tc_error *err) {
    enum { USUAL_SAMPLES = 128, USUAL_TOKENS = 32768, USUAL_CPU_SAMPLES = 32 };
    tc_job *job = &scenario->job;
    int64_t most = 0, usual = scenario->device->vendor == TC_VENDOR_CPU ? USUAL_CPU_SAMPLES : USUAL_SAMPLES;
    job->batch_size = 1;
    TC_TRY(tc_forecast_max_batch(&most, scenario, true, err));
    while (2 * job->batch_size <= (most < usual ? most : usual) &&
           2 * job->batch_size * scenario->graph->tokens <= USUAL_TOKENS) {
        job->batch_size *= 2;
    }
    tc_note(notes, "batch_size is %lld%s.", (long long)job->batch_size,
            most == 0 ? ", the least there is" : ", a usual size that fits");
    return TC_OK;
}

tc_status tc_scenario_resolve(tc_scenario *scenario, json_t *notes, tc_error *err) {
    tc_job *job = &scenario->job;
    if (job->framework_version && tc_parse_version(job->framework_version) < 0) {
        return tc_bad_input(err, "framework_version must be like \"2.4\", not \"%.40s\"",
                            job->framework_version);
    }
    choose_software(job, scenario, traits_of(scenario->graph), notes);
    choose_machines(job, scenario->device, notes);
    TC_TRY(check_length(job, scenario->graph, notes, err));
    TC_TRY(check_precision(job, scenario->device, notes, err));
    TC_TRY(check_kernels(job, scenario->device, notes, err));
    TC_TRY(tc_lora_check(job, scenario->graph, err));
    TC_TRY(tc_layout_check(job, scenario->graph, err));
    return job->batch_size > 0 ? TC_OK : choose_batch(scenario, notes, err);
}
