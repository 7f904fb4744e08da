/* What a resolved job and its trainer mean in practice: number formats, ranks and the runtime. */
#include "step/lowering.h"

#include "step/recorded.h"

#include <stdlib.h>
#include <string.h>

static void choose_dtypes(tc_lowering *l) {
    static const struct {
        tc_dtype matmul, convolution, narrow;
        bool mixed;
    } precisions[] = {
        [TC_FP32] = {TC_IN_FP32, TC_IN_FP32, TC_IN_FP32},
        [TC_TF32_CONV] = {TC_IN_FP32, TC_IN_TF32, TC_IN_FP32},
        [TC_TF32] = {TC_IN_TF32, TC_IN_TF32, TC_IN_TF32},
        [TC_AMP_FP16] = {TC_IN_FP16, TC_IN_FP16, TC_IN_FP16, .mixed = true},
        [TC_AMP_BF16] = {TC_IN_BF16, TC_IN_BF16, TC_IN_BF16, .mixed = true},
        [TC_FP16] = {TC_IN_FP16, TC_IN_FP16, TC_IN_FP16},
        [TC_BF16] = {TC_IN_BF16, TC_IN_BF16, TC_IN_BF16},
        [TC_FP8] = {TC_IN_BF16, TC_IN_BF16, TC_IN_FP8, .mixed = true},
        [TC_FP64] = {TC_IN_FP64, TC_IN_FP64, TC_IN_FP64},
        [TC_MXFP8] = {TC_IN_BF16, TC_IN_BF16, TC_IN_FP8, .mixed = true},
        [TC_NVFP4] = {TC_IN_BF16, TC_IN_BF16, TC_IN_FP4, .mixed = true},
    };
    const tc_job *job = l->job;
    l->dtype = precisions[job->precision].matmul;
    l->conv_dtype = precisions[job->precision].convolution;
    l->narrow_dtype = precisions[job->precision].narrow;
    l->mixed = precisions[job->precision].mixed;
    l->upcast = job->upcast_base && job->weight_bits > 0 && !l->use.unquantized;
    if (l->upcast && l->traits.autocasts_kbit) {
        l->mixed = tc_dtype_bytes(l->dtype) == 2;
    } else if (l->upcast) {
        /* Only the quantized layers still compute in 16 bits. */
        l->dtype = l->conv_dtype = TC_IN_FP32;
        l->mixed = false;
    }
    l->operand_bytes = tc_dtype_bytes(l->dtype);
}

static tc_formats beside_masters(const tc_lowering *l) {
    tc_gradient_format format = l->traits.gradients;
    bool wide = l->masters == TC_MASTERS_SHARDED || format == TC_GRADIENTS_FP32 ||
                (format == TC_GRADIENTS_FP32_FOR_BF16 && l->dtype != TC_IN_FP16);
    double gradient = wide ? 4 : 2;
    return (tc_formats){.weight = 2,
                        .master = 4,
                        .gradient = gradient,
                        .state = 4,
                        .reduced = l->traits.reduces_in_16_bits ? 2 : gradient};
}

static tc_formats all_in(double bytes) {
    return (tc_formats){.weight = bytes, .gradient = bytes, .state = bytes, .reduced = bytes};
}

static void choose_formats(tc_lowering *l) {
    const tc_job *job = l->job;
    bool lora = job->lora_rank > 0, casts = l->traits.masters <= TC_MASTERS_LAYER;
    /* The libraries for fp8 take a model in 16 bits. */
    bool halved = job->half_weights || tc_dtype_bytes(l->narrow_dtype) < 2;
    l->masters = casts && halved && !lora ? TC_MASTERS_BESIDE : l->traits.masters;
    bool has_masters = l->mixed && l->masters >= TC_MASTERS_BESIDE;
    /* LoRA's base has no masters. */
    bool wide = l->operand_bytes < 4 && (lora ? job->upcast_base : l->mixed && !has_masters);
    l->frozen_bytes = l->use.weight_bytes > 0 ? l->use.weight_bytes : wide ? 4 : l->operand_bytes;
    l->autocast = l->mixed && !has_masters && l->frozen_bytes > l->operand_bytes;
    l->formats[TC_OWN_WEIGHTS] = has_masters ? beside_masters(l) : all_in(l->frozen_bytes);
    bool in_base =
        l->traits.adapters == TC_ADAPTERS_BASE || (l->traits.adapters == TC_ADAPTERS_BASE_IF_QUANTIZED &&
                                                   job->weight_bits > 0 && l->dtype == TC_IN_BF16);
    l->formats[TC_ADAPTERS] =
        has_masters ? beside_masters(l) : all_in(in_base ? l->frozen_bytes : fmax(4, l->operand_bytes));
}

static void count_ranks(tc_lowering *l) {
    const tc_job *job = l->job;
    l->tensor = (double)job->tensor_parallel;
    l->pipeline = (double)job->pipeline_parallel;
    l->context = (double)job->context_parallel;
    l->expert = (double)job->expert_parallel;
    double copies = (double)job->devices / (l->tensor * l->pipeline);
    double shards = job->zero == 0 ? 1 : job->shard_group ? (double)job->shard_group * l->context : copies;
    /* More expert groups than replicas: they take the tensor ranks too, and each expert is whole. */
    l->expert_tensor = fmod(copies, l->expert) == 0 ? l->tensor : 1;
    double fewer = l->expert * l->expert_tensor / l->tensor;
    l->copies[TC_DENSE] = copies;
    l->copies[TC_ROUTED] = copies / fewer;
    l->shards[TC_DENSE] = shards;
    l->shards[TC_ROUTED] = fmax(1, shards / fewer);
}

/* A language model's head has a row for each word of an embedding, however few: bytes, or amino acids. */
static bool scores_words(const tc_graph *graph, const tc_op *head) {
    bool found = head->linear.outputs > head->linear.inputs;
    for (const tc_op *op = graph->ops; !found && op < head; op++) {
        found = op->kind == TC_OP_EMBEDDING && op->split == TC_SPLIT_ROWS && op->weight_count > 0 &&
                graph->weights[op->weights[0]].elements ==
                    (double)head->linear.outputs * (double)head->linear.inputs;
    }
    return found;
}

static void find_layers(tc_lowering *l) {
    const tc_graph *graph = l->graph;
    for (int i = 0; i < graph->block_count; i++) {
        if (graph->blocks[i].layer) {
            l->first_layer = l->marks_layers ? l->first_layer : i;
            l->last_layer = i;
            l->layers += (double)graph->blocks[i].repeat;
            l->marks_layers = true;
        }
    }
    l->head = graph->ops + graph->op_count;
    for (const tc_op *op = l->head - 1; op >= graph->ops && op->block > l->last_layer && l->marks_layers;
         op--) {
        l->head = op->kind == TC_OP_LINEAR && op->linear.head && scores_words(graph, op) ? op : l->head;
    }
    if (!l->marks_layers) {
        /* The square root keeps least (Chen and others, 2016). */
        l->last_layer = graph->block_count - 1;
        l->layers = fmax(1, round(sqrt(graph->op_count / 2.0)));
    }
}

bool tc_lowering_open(tc_lowering *out, tc_step *step, const tc_scenario *scenario, tc_model_use use) {
    const tc_job *job = &scenario->job;
    memset(out, 0, offsetof(tc_lowering, few));
    out->step = step;
    out->scenario = scenario;
    out->job = job;
    out->graph = use.graph;
    out->use = use;
    out->use.no_gradients |= use.frozen || scenario->harness.forward_only;
    out->use.scored_share = use.scored_share > 0 ? use.scored_share : 1;
    out->traits = tc_trainer_traits(scenario->trainers, job);
    out->batch = (double)job->batch_size * (use.sequences > 0 ? use.sequences : 1);
    out->weight = 1;
    out->cpu = scenario->device->vendor == TC_VENDOR_CPU;
    out->fused = job->compile || job->fused_norm;
    out->triton = job->fused_norm && !job->compile && out->traits.launcher == TC_BY_PYTHON;
    out->adapts = job->lora_rank > 0 && !use.no_adapters && !use.frozen;
    /* Sizes must follow the batch in a straight line, so memory takes even a lone sample to be padded. */
    out->padded = !job->packing && job->mean_seq_len > 0 &&
                  job->mean_seq_len < (double)scenario->graph->tokens &&
                  (out->batch > 1 || step->wants & TC_WANTS_MEMORY);
    choose_dtypes(out);
    choose_formats(out);
    count_ranks(out);
    find_layers(out);
    int count = use.graph->op_count;
    if (!(out->roles = count <= TC_FEW_OPS ? out->few : malloc((size_t)count * sizeof(tc_role)))) {
        step->failed = true;
        return false;
    }
    tc_assign_roles(out);
    tc_take_inventory(out);
    return true;
}

void tc_lowering_close(tc_lowering *l) {
    if (l->roles != l->few) {
        free(l->roles);
    }
}

tc_section tc_section_of(const tc_lowering *l, int block) {
    return block < l->first_layer ? TC_FRONT : block > l->last_layer ? TC_BACK : TC_BODY;
}

/* `rank` counts from the first stage. Under 1F1B, earlier stages hold more micro-batches. */
static void add_stage(tc_lowering *l, double layers, double rank) {
    double later = l->pipeline - 1 - rank, chunks = (double)l->job->pipeline_interleave;
    double in_flight = chunks > 1 ? (2 * later + (chunks - 1) * l->pipeline + 1) / chunks : later + 1;
    l->step->stages[l->step->stage_count++] =
        (tc_stage){{[TC_FRONT] = rank == 0,
                    [TC_BODY] = layers / l->layers,
                    [TC_BACK] = later == 0,
                    [TC_EVERY_STAGE] = 1},
                   fmax(1, fmin(in_flight, (double)l->job->grad_accum))};
}

void tc_describe_runtime(tc_lowering *l) {
    const tc_job *job = l->job;
    const tc_traits *traits = &l->traits;
    bool xla = job->compile && (traits->compiler == TC_XLA || l->scenario->device->design.tile > 0),
         graph = traits->launcher == TC_BY_GRAPH;
    l->step->runtime = (tc_runtime){
        .launcher = job->cuda_graphs || xla || l->scenario->harness.kernels_only ? TC_BY_REPLAY
                    : job->compile                                               ? TC_BY_COMPILED_CODE
                                                                                 : traits->launcher,
        .launching_for = traits->shares_process ? (double)job->devices_per_node : 1,
        .fusion = xla            ? TC_XLA_FUSED
                  : job->compile ? TC_INDUCTOR_FUSED
                  : graph        ? TC_GRAPH_FUSED
                                 : TC_UNFUSED,
        .exchange = xla ? TC_EXCHANGE_BUCKETS : traits->exchange,
        .old_kernels = traits->old_kernels,
        .loads_all_kernels = traits->loads_all_kernels && !l->cpu,
        .untuned_convolutions = TC_JOB_STATES(job, cudnn_benchmark) && !job->cudnn_benchmark,
        .uniform = l->graph->tokens > 0,
        .hand_written = traits->hand_written,
        .stock_kernels = !job->compile && !traits->transformer_engine,
        .compiles = job->compile,
        .communicators = (l->tensor > 1) + (l->pipeline > 1) + (l->copies[TC_DENSE] > 1) + (l->context > 1) +
                         (l->expert > 1),
        .element_bytes = tc_dtype_bytes(l->narrow_dtype) < 2 ? 2 : tc_dtype_bytes(l->narrow_dtype)};

    /* Where the layers do not divide, the ends are the stages that go short. */
    double fullest = ceil(l->layers / l->pipeline), spare = fullest * l->pipeline - l->layers;
    add_stage(l, fullest - (spare >= 2), 0);
    if (l->pipeline > 1) {
        add_stage(l, fullest - (spare >= 1), l->pipeline - 1);
    }
    if (l->pipeline > 2) {
        add_stage(l, fullest, 1);
    }
}

tc_status tc_step_lower(tc_step *out, const tc_scenario *scenario, unsigned wants, tc_error *err) {
    *out = (tc_step){.wants = wants};
    (scenario->recording ? tc_lower_recording : tc_lower_objective)(out, scenario);
    if (out->failed) {
        tc_step_free(out);
        return tc_no_memory(err);
    }
    return TC_OK;
}
