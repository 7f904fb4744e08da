#include "cost/weights.h"

#include "job/lora.h"

#include <math.h>

/* Block scales, themselves quantized or not, add about this much to each weight. */
static const double QUANTIZATION_OVERHEAD_BYTES = 0.04;

static bool is_routed(const tc_op *op) {
    return op && op->kind == TC_OP_LINEAR && op->linear.experts > 0;
}

static void count_weight(tc_inventory *inventory, const tc_recipe *recipe, int index, tc_section section) {
    const tc_weight *weight = &recipe->graph->weights[index];
    const tc_op *op = weight->op == TC_NO_OP ? NULL : &recipe->graph->ops[weight->op];
    const tc_role *role = op ? &recipe->roles[weight->op] : NULL;
    if (role && role->skipped) {
        return;
    }
    bool main = op && role && op->weights[0] == index;
    double one = (double)weight->elements / (op && op->split != TC_SPLIT_NONE ? recipe->tensor : 1) /
                 (is_routed(op) ? recipe->expert : 1);
    double all = one * (double)weight->copies;
    tc_weights *weights =
        is_routed(op) ? &inventory->section[section].routed : &inventory->section[section].dense;
    if (op && !weight->frozen && recipe->job->lora_rank == 0) {
        weights->trained += all;
        weights->tensors += (double)weight->copies;
        inventory->largest_tensor = fmax(inventory->largest_tensor, is_routed(op) ? 0 : one);
    } else if (main && role->quantized) {
        weights->frozen_bytes += all * ((double)recipe->job->weight_bits / 8 + QUANTIZATION_OVERHEAD_BYTES);
        inventory->largest_quantized = fmax(inventory->largest_quantized, one / fmax(1, op->linear.experts));
    } else {
        weights->frozen_bytes += all * recipe->frozen_bytes;
    }
    if (main && (op->kind == TC_OP_LINEAR || op->kind == TC_OP_CONV || op->kind == TC_OP_RECURRENT)) {
        weights->cast += all;
    }
    if (main && role->adapted) {
        weights->trained += tc_lora_params(recipe->job, op) * all / (double)weight->elements;
        weights->tensors += 2 * (double)weight->copies;
    }
}

tc_inventory tc_take_inventory(const tc_recipe *recipe) {
    const tc_graph *graph = recipe->graph;
    tc_inventory inventory = {0};
    for (int i = 0; i < graph->weight_count; i++) {
        count_weight(&inventory, recipe, i, tc_section_of(recipe, graph->weights[i].block));
    }
    /* A tied head: a pipeline's last stage has its own copy of the embedding, and autocast casts it. */
    for (int i = graph->op_count - 1; i >= 0 && tc_section_of(recipe, graph->ops[i].block) == TC_BACK; i--) {
        const tc_op *op = &graph->ops[i];
        const tc_weight *weight = op->weight_count > 0 ? &graph->weights[op->weights[0]] : NULL;
        if (op->kind != TC_OP_LINEAR || !weight || tc_section_of(recipe, weight->block) == TC_BACK) {
            continue;
        }
        if (recipe->pipeline > 1) {
            count_weight(&inventory, recipe, op->weights[0], TC_BACK);
        }
        inventory.section[TC_BACK].dense.cast += (double)weight->elements / recipe->tensor;
        inventory.section[TC_BACK].dense.trained +=
            recipe->roles[i].adapted ? tc_lora_params(recipe->job, op) : 0;
    }
    return inventory;
}

static void add_weights(tc_weights *sum, const tc_weights *part, double share) {
    sum->trained += share * part->trained;
    sum->frozen_bytes += share * part->frozen_bytes;
    sum->cast += share * part->cast;
    sum->tensors += share * part->tensors;
}

tc_holding tc_stage_holding(const tc_recipe *recipe, const tc_inventory *inventory, double layers, bool first,
                            bool last) {
    double shares[TC_SECTION_COUNT] = {first, layers / recipe->layers, last};
    tc_holding holding = {0};
    for (int i = 0; i < TC_SECTION_COUNT; i++) {
        add_weights(&holding.dense, &inventory->section[i].dense, shares[i]);
        add_weights(&holding.routed, &inventory->section[i].routed, shares[i]);
    }
    return holding;
}

double tc_routed_shards(const tc_recipe *recipe) {
    return fmax(1, recipe->shards / recipe->expert);
}

double tc_owned_weights(const tc_recipe *recipe, const tc_holding *holding) {
    return holding->dense.trained / recipe->shards + holding->routed.trained / tc_routed_shards(recipe);
}

double tc_stored_bytes(const tc_recipe *recipe, const tc_weights *weights) {
    return weights->trained * recipe->weight_bytes + weights->frozen_bytes;
}

const tc_update_rule *tc_update_rule_of(tc_optimizer optimizer) {
    static const tc_update_rule rules[] = {
        [TC_NO_OPTIMIZER] = {0, 0, 0, 0, 0, 0}, [TC_SGD] = {0, 3, 3, 1, 0, 3},
        [TC_MOMENTUM] = {1, 5, 8, 3, 0, 6},     [TC_RMSPROP] = {1, 6, 13, 5, 1, 10},
        [TC_ADAM] = {2, 7, 18, 7, 1, 10},       [TC_ADAMW] = {2, 7, 20, 8, 1, 12},
        [TC_ADAMW_8BIT] = {2, 4, 4, 1, 0, 4},   [TC_ADAFACTOR] = {0, 8, 18, 14, 0, 18},
        [TC_ADADELTA] = {2, 7, 27, 11, 2, 11},  [TC_ADAGRAD] = {1, 5, 11, 4, 1, 7},
        [TC_ADAMAX] = {2, 7, 16, 6, 1, 10},     [TC_NADAM] = {2, 7, 22, 8, 1, 11},
        [TC_FTRL] = {2, 7, 30, 12, 2, 12}};
    return &rules[optimizer];
}

double tc_state_bytes(const tc_recipe *recipe) {
    tc_optimizer optimizer = recipe->job->optimizer;
    /* 8-bit states have an fp32 scale for every 256. Adafactor keeps a row and a column of each matrix. */
    return optimizer == TC_ADAMW_8BIT  ? 2 * (1 + 4.0 / 256)
           : optimizer == TC_ADAFACTOR ? 4 * 2.0 / 1024
                                       : tc_update_rule_of(optimizer)->states * recipe->state_bytes;
}

tc_status tc_forecast_payload(tc_payload *out, const tc_scenario *scenario, tc_error *err) {
    tc_recipe recipe;
    TC_TRY(tc_recipe_make(&recipe, scenario, scenario->graph, err));
    tc_inventory inventory = tc_take_inventory(&recipe);
    tc_holding all = tc_stage_holding(&recipe, &inventory, recipe.layers, true, true);
    double trained = (all.dense.trained + all.routed.trained * recipe.expert) * recipe.tensor;
    *out = (tc_payload){.weight_bytes = trained * fmax(recipe.weight_bytes, recipe.master_bytes),
                        .gradient_bytes = trained * recipe.reduced_bytes,
                        .optimizer_bytes = trained * tc_state_bytes(&recipe),
                        .tensors = all.dense.tensors + all.routed.tensors};
    tc_recipe_free(&recipe);
    return TC_OK;
}
