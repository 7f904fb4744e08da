/* Attention, eager or fused. */
#include "cost/attention.h"

#include "cost/kernels.h"

tc_attention_share tc_attention_share_of(const tc_recipe *recipe, const tc_op *op) {
    const tc_attention *a = &op->attention;
    const tc_job *job = recipe->job;
    double ranks = op->divided ? recipe->tensor : 1, widths = (double)(a->key_width + a->value_width);
    tc_attention_share share = {.heads = (double)a->groups * (double)a->heads / ranks,
                                .queries = (double)a->queries / recipe->context};
    double keys = (double)a->keys / recipe->context;
    share.scores = share.heads * share.queries * (double)a->keys;
    share.query_elements = share.heads * share.queries * (double)a->key_width;
    share.output_elements = share.heads * share.queries * (double)a->value_width;
    share.key_value_elements = (double)a->groups * fmax(1, (double)a->kv_heads / ranks) * keys * widths;
    share.expanded_elements = share.heads * keys * widths;
    share.fused_softmax = job->fused_softmax || job->compile;
    share.fp32_softmax = recipe->product_bytes == 2 && !recipe->fp32_base && !share.fused_softmax &&
                         recipe->pytorch && (a->fp32_softmax || recipe->autocast);
    return share;
}

static tc_cost eager_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    const tc_calibration *c = machine->c;
    const tc_attention *a = &op->attention;
    tc_attention_share share = tc_attention_share_of(machine->recipe, op);
    const tc_engine chosen = tc_engine_for(machine, a->key_width, a->keys), *engine = &chosen;
    double count = machine->batch * share.heads, keys = (double)a->keys, e = engine->bytes;
    double scores_s =
        tc_product_s(machine, engine, (tc_product){count, share.queries, keys, (double)a->key_width});
    double sums_s =
        tc_product_s(machine, engine, (tc_product){count, share.queries, (double)a->value_width, keys});
    tc_cost cost = {scores_s + sums_s, role->takes_grad ? 2 * scores_s + 2 * sums_s : 0,
                    2 * c->host_linear_us * 1e-6};

    /* Bytes a score: softmax, and unless fused with it, the scale and a language model's mask. */
    double apart = share.fused_softmax         ? 0
                   : machine->recipe->megatron ? c->megatron_mask_passes
                                               : 1 + machine->recipe->language;
    double forward = (2 + 2 * apart) * e, backward = (3 + 2 * fmin(apart, 1)) * e, kernels = 1 + apart;
    if (share.fp32_softmax) {
        forward += 12, backward += 18, kernels += 1;
    }
    if (a->dropout) {
        forward += 2 * e + 1, backward += 2 * e + 1, kernels += 1;
    }
    double score_s = machine->batch * share.scores * c->score_traffic * machine->byte_s;
    tc_add_traffic(&cost, machine, role, kernels, forward * score_s, backward * score_s);

    /* Heads are moved to the front for the products, and back after them. */
    double moved = machine->batch * (share.query_elements + share.expanded_elements + share.output_elements);
    double copies_s = 2 * moved * e * c->strided_traffic * machine->pointwise_s;
    tc_add_traffic(&cost, machine, role, 4, copies_s, copies_s);
    return cost;
}

double tc_visible_keys(const tc_attention *a) {
    double keys = (double)a->keys, window = a->window > 0 ? fmin((double)a->window, keys) : keys;
    return a->causal ? window * (1 - window / (2 * keys)) : window;
}

/* FlashAttention (Dao and others, 2022 to 2024) skips masked tiles, and repeats the scores going backward. */
static tc_cost flash_cost(const tc_machine *machine, const tc_op *op, const tc_role *role, int version) {
    const tc_calibration *c = machine->c;
    const tc_device *device = machine->recipe->device;
    const tc_attention *a = &op->attention;
    tc_attention_share share = tc_attention_share_of(machine->recipe, op);
    double efficiency = version == 1 ? c->flash1_share : version == 2 ? c->flash2_share : c->flash3_share;
    if (version < 3 && device->generation >= TC_HOPPER && device->hbm) {
        efficiency *= c->flash_hopper_share;
    }
    double widths = tc_round_up((double)a->key_width, 32) + tc_round_up((double)a->value_width, 32);
    if (version == 1) {
        widths = exp2(ceil(log2(widths)));
    }
    double score_s = 2 * widths * machine->product.flop_s / efficiency + c->flash_score_flops / device->fp32;
    /* A tile is 128 queries of one head. */
    double queries = machine->batch * share.heads * tc_round_up(share.queries, 64) +
                     c->flash_waves * device->multiprocessors * 128;
    double compute_s = queries * (tc_visible_keys(a) + c->flash_keys) * score_s;
    double moved = machine->batch * (share.query_elements + share.key_value_elements + share.output_elements);
    double traffic_s = moved * machine->product.bytes * machine->byte_s;
    tc_cost cost = {.host_s = c->host_linear_us * 1e-6};
    tc_add_traffic(&cost, machine, role, 2, compute_s + traffic_s, 2.5 * compute_s + 4 * traffic_s);
    return cost;
}

tc_cost tc_attention_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    int version = tc_flash_version(machine->recipe, op);
    return version == 0 ? eager_cost(machine, op, role) : flash_cost(machine, op, role, version);
}
