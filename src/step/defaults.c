/* What most people would run, for each key that a job leaves out; and jobs that cannot run. */
#include "base/notes.h"
#include "base/units.h"
#include "job/workload.h"
#include "step/layout.h"
#include "hardware/sheet.h"
#include "step/recorded.h"
#include "step/scenario.h"

#include <math.h>

typedef struct {
    bool attends, convolves;
} contents;

static contents contents_of(const tc_graph *graph) {
    contents found = {0};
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
            tc_note_default(notes, name, "%s is %s%s.", name, tc_job_choice(name, (int)value), reason);
        }
    }
}

static bool is_16_bit(tc_precision precision) {
    return precision >= TC_AMP_FP16 && precision != TC_FP64;
}

static void choose_base(tc_job *job, const tc_traits *traits, json_t *notes) {
    if (job->weight_bits == 0 || TC_JOB_STATES(job, upcast_base) || job->upcast_base ||
        !is_16_bit(job->precision)) {
        return;
    }
    /* FSDP must flatten it with the rest, so it stays in 16 bits there. */
    bool mixed = job->precision == TC_AMP_FP16 || job->precision == TC_AMP_BF16;
    job->upcast_base =
        job->zero < 3 && (traits->prepares_kbit == TC_KBIT_ALWAYS ||
                          (traits->prepares_kbit == TC_KBIT_UNDER_AMP && mixed && !job->half_weights));
    tc_note_default(
        notes, "upcast_base",
        job->upcast_base
            ? "Activations and unquantized weights are fp32, as peft's prepare_model_for_kbit_training "
              "leaves them; upcast_base false keeps them in 16 bits."
            : "Activations and unquantized weights stay in 16 bits. If your code calls peft's "
              "prepare_model_for_kbit_training, they are fp32 and take more: give upcast_base.");
}

static void choose_precision(tc_job *job, const tc_device *device, json_t *notes) {
    bool halved = job->precision == 0 && job->weight_bits > 0 && device->bf16 + device->fp16 > 0 &&
                  !TC_JOB_STATES(job, half_weights);
    job->half_weights |= halved;
    choose(&job->precision,
           device->vendor == TC_VENDOR_CPU ? TC_FP32
           : device->bf16 > 0              ? TC_AMP_BF16
           : device->fp16 > 0              ? TC_AMP_FP16
                                           : TC_FP32,
           "precision",
           halved ? " with half_weights, as usual for a quantized base" : ", the usual one on this device",
           notes);
}

static void choose_kernels(tc_job *job, const tc_device *device, const tc_traits *traits, contents model,
                           json_t *notes) {
    int flash = is_16_bit(job->precision) ? device->design.flash : 0;
    choose(&job->attention,
           traits->own_flash && flash >= 2 ? TC_FLASH + (unsigned)flash - 1
           : traits->sdpa != TC_SDPA_NONE  ? TC_SDPA
                                           : TC_EAGER,
           "attention", model.attends ? ", the trainer's default" : NULL, notes);
    bool compiled = device->design.tile > 0;
    if (compiled && !job->compile) {
        job->compile = true;
        tc_note_default(notes, "compile", "compile is on: the %s runs only compiled graphs.", device->name);
    }
    choose(&job->memory_format, traits->picks_layout || compiled ? TC_CHANNELS_LAST : TC_CONTIGUOUS,
           "memory_format", model.convolves ? ", the framework's default" : NULL, notes);
    if (traits->compiler == TC_XLA && job->tensor_parallel > 1) {
        /* XLA keeps no tensor whole that it can leave sharded. */
        job->sequence_parallel |= !TC_JOB_STATES(job, sequence_parallel);
    }
    if (job->liger) {
        job->fused_norm |= !TC_JOB_STATES(job, fused_norm);
        job->chunked_loss |= !TC_JOB_STATES(job, chunked_loss);
    }
}

static void choose_software(tc_job *job, const tc_scenario *scenario, json_t *notes) {
    contents model = contents_of(scenario->graph);
    choose_precision(job, scenario->device, notes);
    choose(&job->optimizer, model.convolves && !model.attends ? TC_MOMENTUM : TC_ADAMW, "optimizer",
           ", the usual one for such a model", notes);
    choose(&job->loss, TC_CROSSENTROPY, "loss", "", notes);
    choose(&job->offload, TC_NO_OFFLOAD, "offload", NULL, notes);
    choose(&job->recompute, job->recompute_share > 0 ? TC_RECOMPUTE_FULL : TC_NO_RECOMPUTE, "recompute", NULL,
           notes);
    tc_traits traits = tc_trainer_traits(scenario->trainers, job);
    choose_kernels(job, scenario->device, &traits, model, notes);
    choose_base(job, &traits, notes);
    const struct {
        bool lacking;
        const char *key;
    } layouts[] = {{job->tensor_parallel > 1 && !traits.tensor_parallel, "tensor_parallel"},
                   {job->pipeline_parallel > 1 && !traits.pipeline_parallel, "pipeline_parallel"},
                   {job->context_parallel > 1 && !traits.context_parallel, "context_parallel"},
                   {job->expert_parallel > 1 && !traits.expert_parallel, "expert_parallel"}};
    for (size_t i = 0; i < TC_COUNT_OF(layouts); i++) {
        if (layouts[i].lacking) {
            tc_note(notes,
                    "This trainer has no setting for %s, so your code must bring it; megatron, nemo and "
                    "torchtitan have one.",
                    layouts[i].key);
        }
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
        int64_t domain = (int64_t)device->design.node_devices, usual = domain > 0 ? domain : 8;
        job->devices_per_node =
            job->devices <= (job->network_gbps > 0 || (device->fabric && device->design.network_gbps > 0)
                                 ? usual
                                 : 16)
                ? job->devices
                : usual;
        while (domain > 0 && job->devices % job->devices_per_node != 0) {
            job->devices_per_node--;
        }
        if (job->devices > 1) {
            tc_note_default(notes, "devices_per_node", "devices_per_node is %lld.",
                            (long long)job->devices_per_node);
        }
    }
    job->devices_per_node = job->devices_per_node < job->devices ? job->devices_per_node : job->devices;
    if (job->devices > job->devices_per_node && job->network_gbps == 0) {
        double each = device->fabric ? device->design.network_gbps : 0;
        job->network_gbps = fmax(100, each * (double)job->devices_per_node);
        tc_note_default(
            notes, "network_gbps",
            "network_gbps is %.0f for each machine, as in clusters built for this device; many cloud "
            "machines have far less.",
            job->network_gbps);
    }
}

static tc_status check_length(tc_job *job, const tc_graph *graph, json_t *notes, tc_error *err) {
    if (job->tokens > 0 && (job->steps > 0 || job->samples > 0)) {
        return tc_bad_input(err, "tokens and %s each give the run's length; keep one of them",
                            job->steps > 0 ? "steps" : "samples");
    }
    if (job->epochs > 0 && job->samples == 0 && job->steps == 0 && !job->dataset) {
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
    if (job->steps > 0 && job->epochs > 0) {
        tc_note(notes, "steps outranks epochs, as the Trainer's max_steps does.");
    }
    if (job->samples > 0 && job->epochs == 0 && job->steps == 0) {
        job->epochs = 1;
        tc_note_default(notes, "epochs", "epochs is 1.");
    }
    return TC_OK;
}

static tc_status check_precision(const tc_job *job, const tc_device *device, json_t *notes, tc_error *err) {
    tc_precision precision = job->precision;
    bool blocks = precision == TC_MXFP8 || precision == TC_NVFP4;
    if (((precision == TC_FP8 || blocks) && device->fp8 == 0) || (blocks && !device->design.block_scaling)) {
        return tc_bad_input(err, "precision is %s, which the %s lacks; the nearest that it has is %s",
                            tc_job_choice("precision", (int)precision), device->name,
                            device->fp8 > 0    ? "fp8"
                            : device->bf16 > 0 ? "amp-bf16"
                            : device->fp16 > 0 ? "amp-fp16"
                                               : "fp32");
    }
    bool lacking = ((precision == TC_AMP_BF16 || precision == TC_BF16) && device->bf16 == 0) ||
                   ((precision == TC_AMP_FP16 || precision == TC_FP16) && device->fp16 == 0) ||
                   ((precision == TC_TF32 || precision == TC_TF32_CONV) && device->tf32 == 0);
    if (lacking) {
        tc_note(notes, "The %s has no tensor cores for %s, so matmuls run at its ordinary rate.",
                device->name, tc_job_choice("precision", (int)precision));
    }
    if (job->weight_bits != 0 && job->weight_bits != 4 && job->weight_bits != 8) {
        return tc_bad_input(err, "weight_bits is %lld; the nearest valid value is %d",
                            (long long)job->weight_bits, job->weight_bits < 6 ? 4 : 8);
    }
    if (job->weight_bits > 0 && (precision == TC_FP8 || blocks)) {
        return tc_bad_input(
            err, "precision is %s, but a quantized base computes in 16 bits; the nearest valid value is bf16",
            tc_job_choice("precision", (int)precision));
    }
    if (job->weight_bits > 0 && job->lora_rank == 0) {
        return tc_bad_input(
            err, "weight_bits freezes the base, so nothing would train; add lora_rank, such as 16");
    }
    return TC_OK;
}

/* No low-power card has the connector. */
static bool may_take_a_bridge(const tc_device *device) {
    return device->design.takes_bridge && device->power_w > 150;
}

static tc_status check_kernels(const tc_job *job, const tc_device *device, json_t *notes, tc_error *err) {
    bool cpu = device->vendor == TC_VENDOR_CPU;
    if (job->attention >= TC_FLASH && (cpu || device->vendor == TC_VENDOR_NVIDIA)) {
        bool wide = !is_16_bit(job->precision);
        if (wide || cpu || device->design.flash < (job->attention == TC_FLASH ? 1 : 2)) {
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
    if ((job->offload != TC_NO_OFFLOAD || job->offload_activations) &&
        (cpu || device->design.usable_share > 0)) {
        return tc_bad_input(err, "offload moves memory from an accelerator, and this device %s; use none",
                            cpu ? "is the host" : "shares the host's");
    }
    if (job->devices > 1 && device->sheet && !isnan(device->sheet->share)) {
        return tc_bad_input(err, "devices is %lld, but NCCL cannot join MIG slices; give 1, or whole GPUs",
                            (long long)job->devices);
    }
    if (job->recompute_share > 0 && job->recompute != TC_RECOMPUTE_FULL) {
        return tc_bad_input(err, "recompute_share needs recompute full; leave one of them out");
    }
    if (job->optimizer_in_backward && job->grad_accum > 1) {
        return tc_bad_input(err,
                            "optimizer_in_backward frees each gradient at once, so grad_accum must be 1");
    }
    return TC_OK;
}

tc_status tc_scenario_complete(tc_scenario *scenario, json_t *notes, tc_error *err) {
    tc_job *job = &scenario->job;
    if (scenario->recording) {
        TC_TRY(tc_recording_complete(scenario, notes, err));
        choose_machines(job, scenario->device, notes);
        TC_TRY(check_length(job, scenario->graph, notes, err));
        return check_precision(job, scenario->device, notes, err);
    }
    TC_TRY(tc_trainer_complete(job, scenario->trainers, scenario->graph, notes, err));
    choose_software(job, scenario, notes);
    choose_machines(job, scenario->device, notes);
    TC_TRY(tc_objective_complete(job, notes, err));
    TC_TRY(check_length(job, scenario->graph, notes, err));
    TC_TRY(check_precision(job, scenario->device, notes, err));
    TC_TRY(check_kernels(job, scenario->device, notes, err));
    TC_TRY(tc_lora_check(job, scenario->graph, err));
    tc_lora_note(job, scenario->graph, notes);
    return tc_layout_check(job, scenario->graph, err);
}
