#include "cost/recipe.h"

#include "job/lora.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int choose_flash(const tc_recipe *recipe) {
    const tc_job *job = recipe->job;
    tc_generation generation = recipe->device->generation;
    if (job->attention != TC_SDPA) {
        return job->attention == TC_EAGER ? 0 : 1 + (int)job->attention - TC_FLASH;
    }
    if (job->precision == TC_FP64 && !recipe->cpu) {
        return 0;
    }
    /* SDPA falls back on its memory-efficient kernel, which runs about as version 1 does. */
    if (generation <= TC_TURING || recipe->product_bytes > 2 || (recipe->pytorch && recipe->version < 202)) {
        return 1;
    }
    return generation >= TC_HOPPER && recipe->device->hbm && recipe->version >= 209 ? 3 : 2;
}

static void choose_formats(tc_recipe *recipe) {
    const tc_job *job = recipe->job;
    tc_precision precision = job->precision;
    recipe->mixed = precision == TC_AMP_FP16 || precision == TC_AMP_BF16 || precision == TC_FP8;
    bool half = recipe->mixed || precision == TC_FP16 || precision == TC_BF16;
    double bytes = half ? 2 : precision == TC_FP64 ? 8 : 4;
    /* Sharding libraries, Megatron and apex, which was all there was before PyTorch 1.6, keep 16-bit weights
     * beside the masters. LoRA's base has no masters. */
    bool half_weights = job->half_weights || recipe->megatron || job->zero > 0 ||
                        job->offload != TC_NO_OFFLOAD || (recipe->pytorch && recipe->version < 106);
    recipe->autocast = recipe->mixed && !half_weights && job->lora_rank == 0;
    /* As peft prepares a quantized model, unless FSDP must flatten it. */
    recipe->fp32_base = recipe->mixed && !job->half_weights && job->weight_bits > 0 && job->zero < 3;
    recipe->product_bytes = bytes;
    recipe->weight_bytes = recipe->gradient_bytes = recipe->state_bytes = recipe->frozen_bytes = bytes;
    if (recipe->autocast || job->lora_rank > 0) {
        recipe->weight_bytes = recipe->gradient_bytes = recipe->state_bytes = fmax(bytes, 4);
        recipe->frozen_bytes = recipe->autocast || recipe->fp32_base ? 4 : bytes;
    } else if (recipe->mixed) {
        bool wide_gradients = recipe->megatron ? precision != TC_AMP_FP16 : job->zero >= 2;
        recipe->master_bytes = recipe->state_bytes = 4;
        recipe->gradient_bytes = wide_gradients ? 4 : 2;
    }
    recipe->reduced_bytes = recipe->gradient_bytes;
}

static void find_layers(tc_recipe *recipe) {
    const tc_graph *graph = recipe->graph;
    for (int i = 0; i < graph->block_count; i++) {
        if (graph->blocks[i].layer) {
            recipe->first_layer = recipe->marks_layers ? recipe->first_layer : i;
            recipe->last_layer = i;
            recipe->layers += (double)graph->blocks[i].repeat;
            recipe->marks_layers = true;
        }
    }
    if (!recipe->marks_layers) {
        /* The square root keeps least (Chen and others, 2016). */
        recipe->last_layer = graph->block_count - 1;
        recipe->layers = fmax(1, round(sqrt(graph->op_count / 2.0)));
    }
}

/* Autocast's rules: products in 16 bits, norms and softmax in fp32, and otherwise the widest input. */
static double output_bytes(const tc_recipe *recipe, const tc_op *op, double widest_input) {
    if (op->integer) {
        return 8;
    }
    if (recipe->fp32_base) {
        return 4;
    }
    if (!recipe->autocast || recipe->tensorflow) {
        return recipe->product_bytes;
    }
    switch (op->kind) {
    case TC_OP_LINEAR:
    case TC_OP_CONV:
    case TC_OP_MATMUL:
    case TC_OP_ATTENTION:
    case TC_OP_RECURRENT:
        return 2;
    case TC_OP_NORM:
        return op->norm == TC_NORM_BATCH ? widest_input : 4;
    case TC_OP_ELEMENTWISE:
        return op->weight_count > 0 && !op->in_place ? 4 : widest_input;
    case TC_OP_INPUT:
    case TC_OP_CONSTANT:
    case TC_OP_EMBEDDING:
    case TC_OP_SOFTMAX:
        return 4;
    default:
        return widest_input;
    }
}

static bool has_trained_weight(const tc_recipe *recipe, const tc_op *op) {
    return op->weight_count > 0 && recipe->job->lora_rank == 0 &&
           !recipe->graph->weights[op->weights[0]].frozen;
}

static void read_input(tc_recipe *recipe, int index, int from, bool repeats_training) {
    const tc_op *op = &recipe->graph->ops[index], *input = &recipe->graph->ops[from];
    tc_role *role = &recipe->roles[index], *source = &recipe->roles[from];
    /* After the first repeat, a block's input comes from the block itself. */
    bool fed_back = repeats_training && input->block != op->block && !input->integer && !input->unbatched;
    bool flows = (source->takes_grad || fed_back) && !op->detached && !op->integer;
    const tc_op *earlier = source->last_reader == TC_NO_OP ? NULL : &recipe->graph->ops[source->last_reader];
    role->skipped |= source->skipped && op->input_count == 1;
    role->passes_grad |= flows;
    role->sibling =
        earlier && op->kind == TC_OP_LINEAR && earlier->kind == TC_OP_LINEAR && earlier->block == op->block;
    /* The pieces of a split are joined, not summed; Megatron makes one layer of siblings. */
    if (flows && earlier && !(role->sibling && recipe->megatron)) {
        role->summed +=
            (float)((op->kind == TC_OP_VIEW ? op : input)->elements * tc_rank_share(recipe, input));
    }
    source->absorbed = recipe->fused && input->readers == 1 && op->kind == TC_OP_ELEMENTWISE &&
                       (input->kind == TC_OP_ACTIVATION || input->kind == TC_OP_DROPOUT);
    source->last_reader = index;
}

static void assign_role(tc_recipe *recipe, int index, bool repeats_training) {
    const tc_op *op = &recipe->graph->ops[index];
    tc_role *role = &recipe->roles[index];
    *role = (tc_role){.storage = index, .last_reader = TC_NO_OP};
    /* TensorFlow's and Keras's versions of the networks with auxiliary heads have none. */
    role->skipped = op->training_only && recipe->tensorflow;
    double widest = 0;
    for (int i = 0; i < op->input_count; i++) {
        read_input(recipe, index, op->inputs[i], repeats_training);
        if (!recipe->graph->ops[op->inputs[i]].integer && recipe->roles[op->inputs[i]].bytes > widest) {
            widest = recipe->roles[op->inputs[i]].bytes;
        }
    }
    role->bytes = (float)output_bytes(recipe, op, widest > 0 ? widest : 4);
    if (op->kind == TC_OP_VIEW || op->kind == TC_OP_SLICE || op->in_place) {
        role->storage = op->input_count > 0 ? recipe->roles[op->inputs[0]].storage : index;
        role->bytes = op->input_count > 0 ? recipe->roles[op->inputs[0]].bytes : role->bytes;
    }
    /* A layer that works on the last axis leaves its output that way, and convolutions keep what they get. */
    role->channels_last =
        recipe->job->memory_format == TC_CHANNELS_LAST ||
        (op->shape.rank >= 3 &&
         (op->kind == TC_OP_LINEAR || (op->kind == TC_OP_NORM && op->norm == TC_NORM_LAYER))) ||
        (op->input_count > 0 && op->kind != TC_OP_COPY && recipe->roles[op->inputs[0]].channels_last);
    role->trains = has_trained_weight(recipe, op);
    role->adapted = tc_lora_adapts(recipe->job, op);
    role->quantized = recipe->job->weight_bits > 0 && op->kind == TC_OP_LINEAR && !op->linear.head;
    role->takes_grad = role->passes_grad || role->trains || role->adapted ||
                       (op->kind == TC_OP_INPUT && recipe->harness.input_gradient);
}

static void assign_roles(tc_recipe *recipe) {
    const tc_graph *graph = recipe->graph;
    for (const tc_block *block = graph->blocks; block < graph->blocks + graph->block_count; block++) {
        int end = block->first_op + block->op_count;
        bool trains = false;
        for (int i = block->first_op; block->repeat > 1 && i < end && !trains; i++) {
            trains =
                has_trained_weight(recipe, &graph->ops[i]) || tc_lora_adapts(recipe->job, &graph->ops[i]);
        }
        for (int i = block->first_op; i < end; i++) {
            assign_role(recipe, i, trains);
        }
    }
}

tc_status tc_recipe_make(tc_recipe *out, const tc_scenario *scenario, const tc_graph *graph, tc_error *err) {
    const tc_job *job = &scenario->job;
    memset(out, 0, offsetof(tc_recipe, few));
    out->job = job;
    out->graph = graph;
    out->device = scenario->device;
    out->c = scenario->calibration;
    out->harness = scenario->harness;
    out->version = job->framework_version ? tc_parse_version(job->framework_version) : INT_MAX;
    out->pytorch = job->framework == TC_PYTORCH;
    out->megatron = job->framework == TC_MEGATRON;
    out->tensorflow = !out->pytorch && !out->megatron;
    out->legacy = out->megatron && out->version == 0;
    out->cpu = scenario->device->vendor == TC_VENDOR_CPU;
    out->language = graph->tokens > 0;
    out->fused = out->megatron || job->compile || job->fused_norm;
    /* The Hugging Face trainer takes the fused AdamW from PyTorch 2.8 on. */
    out->fused_optimizer = !out->pytorch || job->compile || job->zero == 1 || job->zero == 2 ||
                           job->half_weights || job->optimizer == TC_ADAMW_8BIT ||
                           (out->language && out->version >= 208);

    choose_formats(out);
    out->flash = choose_flash(out);

    out->tensor = (double)job->tensor_parallel;
    out->pipeline = (double)job->pipeline_parallel;
    out->context = (double)job->context_parallel;
    out->expert = (double)job->expert_parallel;
    out->copies = (double)job->devices / (out->tensor * out->pipeline);
    out->shards = job->zero == 0     ? 1
                  : job->shard_group ? (double)job->shard_group * out->context
                                     : out->copies;
    find_layers(out);

    out->roles = graph->op_count <= TC_FEW_OPS ? out->few : calloc((size_t)graph->op_count, sizeof(tc_role));
    if (!out->roles) {
        return tc_no_memory(err);
    }
    assign_roles(out);
    return TC_OK;
}

void tc_recipe_free(tc_recipe *recipe) {
    if (recipe->roles != recipe->few) {
        free(recipe->roles);
    }
}

tc_section tc_section_of(const tc_recipe *recipe, int block) {
    return block < recipe->first_layer ? TC_FRONT : block > recipe->last_layer ? TC_BACK : TC_BODY;
}

int tc_flash_version(const tc_recipe *recipe, const tc_op *op) {
    /* A job that names FlashAttention has code that calls it, whatever the family's usual code does. */
    return op->attention.eager_only && recipe->job->attention == TC_SDPA ? 0 : recipe->flash;
}

bool tc_is_recomputed(const tc_recipe *recipe, int block) {
    const tc_block *found = &recipe->graph->blocks[block];
    return found->checkpointed ||
           (recipe->job->recompute == TC_RECOMPUTE_FULL && (found->layer || !recipe->marks_layers));
}

tc_stages tc_stage_layers(const tc_recipe *recipe) {
    double fullest = ceil(recipe->layers / recipe->pipeline);
    double spare = fullest * recipe->pipeline - recipe->layers;
    return (tc_stages){.first = fullest - (spare >= 2), .fullest = fullest, .last = fullest - (spare >= 1)};
}
