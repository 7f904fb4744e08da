#include "cost/pass.h"

#include "cost/attention.h"
#include "cost/cpu.h"
#include "cost/links.h"

/* The share of products that PyTorch's selective policy runs again: it keeps every other one. */
static const double SELECTIVE_PRODUCT_SHARE = 0.35;

typedef struct {
    double forward_s, backward_s;
    double calls;
} traffic;

/* Megatron-LM (Shoeybi and others, 2019): a row layer sums its outputs, and a column layer its input
 * gradients. With sequence parallelism each sum becomes a scatter here and a gather there. */
static traffic tensor_traffic(const tc_machine *machine, const tc_group *group, const tc_op *op,
                              const tc_role *role) {
    const tc_recipe *recipe = machine->recipe;
    if (group->ranks == 1 || op->split == TC_SPLIT_NONE || role->sibling) {
        return (traffic){0};
    }
    bool rows = op->split == TC_SPLIT_ROWS, sequence = recipe->job->sequence_parallel;
    const tc_op *whole = rows ? op : &recipe->graph->ops[op->inputs[0]];
    double bytes = whole->elements * machine->batch / recipe->context * recipe->product_bytes;
    double gather_s = tc_gather_s(group, bytes, 1) *
                      (recipe->job->tensor_overlap ? fmin(machine->c->tensor_overlap_exposed, 1) : 1);
    /* Transformer Engine casts to fp8 before it gathers; sums stay in 16 bits. */
    double narrow = recipe->job->precision == TC_FP8 && recipe->megatron ? 0.5 : 1;
    double forward = sequence ? (rows ? 1 : narrow) : rows ? 2 : 0;
    double backward = rows       ? sequence * narrow
                      : sequence ? machine->c->sequence_backward_gathers
                                 : 2 * machine->c->tensor_backward_exposed;
    return (traffic){forward * gather_s, role->takes_grad * backward * gather_s, sequence ? 2.5 : 1};
}

/* Keys and values go round the ring, and their gradients with them going backward. */
static traffic context_traffic(const tc_machine *machine, const tc_op *op, const tc_cost *cost) {
    const tc_recipe *recipe = machine->recipe;
    if (recipe->context == 1 || op->kind != TC_OP_ATTENTION) {
        return (traffic){0};
    }
    tc_group group = tc_group_of(recipe, recipe->context, recipe->tensor);
    double elements = tc_attention_share_of(recipe, op).key_value_elements * recipe->context * machine->batch;
    double gather_s = tc_gather_s(&group, elements * recipe->product_bytes, recipe->context - 1);
    return (traffic){tc_exposed_s(recipe, gather_s, cost->forward_s),
                     tc_exposed_s(recipe, 2 * gather_s, cost->backward_s), 3};
}

static traffic expert_traffic(const tc_machine *machine, const tc_op *op) {
    const tc_recipe *recipe = machine->recipe;
    if (recipe->expert == 1 || (op->kind != TC_OP_DISPATCH && op->kind != TC_OP_COMBINE)) {
        return (traffic){0};
    }
    const tc_op *routed = op->kind == TC_OP_DISPATCH ? op : &recipe->graph->ops[op->inputs[0]];
    double bytes = tc_local_elements(machine, routed) * recipe->product_bytes;
    double exchange_s = tc_all_to_all_s(recipe, recipe->expert, recipe->tensor, bytes);
    return (traffic){exchange_s, exchange_s, 2};
}

/* The share of an operator's forward pass that the backward pass repeats. */
static double repeated_share(const tc_recipe *recipe, const tc_op *op) {
    if (tc_is_recomputed(recipe, op->block)) {
        return 1;
    }
    if (recipe->job->recompute != TC_RECOMPUTE_SELECTIVE || tc_section_of(recipe, op->block) != TC_BODY) {
        return 0;
    }
    if (tc_recomputes_attention_only(recipe)) {
        return op->kind == TC_OP_ATTENTION;
    }
    return op->kind == TC_OP_ATTENTION ? 0 : tc_op_flops(recipe->graph, op) > 0 ? SELECTIVE_PRODUCT_SHARE : 1;
}

/* PyTorch's checkpointing stops as soon as the last tensor that the backward pass needs is there again, and
 * a product needs only its inputs. Returns the first operator of the block that is spared. */
static int first_not_repeated(const tc_recipe *recipe, const tc_block *block) {
    int end = block->first_op + block->op_count;
    if (!recipe->pytorch || recipe->version < 201 || !block->layer) {
        return end;
    }
    for (; end > block->first_op; end--) {
        const tc_op *op = &recipe->graph->ops[end - 1];
        if (op->kind == TC_OP_LINEAR && !recipe->roles[end - 1].adapted &&
            !recipe->roles[end - 1].quantized) {
            return end - 1;
        }
        if (op->kind != TC_OP_VIEW && (op->kind != TC_OP_ELEMENTWISE || op->multiplies)) {
            break;
        }
    }
    return end;
}

static double model_flops(const tc_recipe *recipe, const tc_op *op, const tc_role *role) {
    bool weighted = op->kind == TC_OP_LINEAR || op->kind == TC_OP_CONV || op->kind == TC_OP_RECURRENT;
    double gradients = weighted ? role->passes_grad + role->trains : 2 * role->takes_grad;
    double unmasked =
        op->kind == TC_OP_ATTENTION ? tc_visible_keys(&op->attention) / (double)op->attention.keys : 1;
    return tc_op_flops(recipe->graph, op) * unmasked * (1 + gradients) *
           (op->unbatched ? 1 / (double)recipe->job->batch_size : 1);
}

static void add_cost(tc_pass *pass, const tc_cost *cost, double repeats, double repeated) {
    pass->forward_s += repeats * cost->forward_s;
    pass->backward_s += repeats * cost->backward_s;
    pass->recompute_s += repeats * repeated * cost->forward_s;
    /* The forward pass is about a third of the host's work. */
    pass->host_s += repeats * cost->host_s * (1 + repeated / 3);
}

static double add_traffic(tc_pass *pass, traffic flow, double repeats, double repeated, double call_us) {
    pass->host_s += repeats * flow.calls * call_us * 1e-6 * (1 + repeated / 3);
    return repeats * (flow.forward_s * (1 + repeated) + flow.backward_s);
}

static void add_op(tc_pass *pass, const tc_machine *machine, const tc_group *tensor_group, int index,
                   bool spared) {
    const tc_recipe *recipe = machine->recipe;
    const tc_calibration *c = machine->c;
    const tc_op *op = &recipe->graph->ops[index];
    const tc_role *role = &recipe->roles[index];
    double repeats = (double)recipe->graph->blocks[op->block].repeat;
    double repeated = role->takes_grad && !spared ? repeated_share(recipe, op) : 0;
    tc_cost cost = recipe->cpu ? tc_cpu_op_cost(recipe, op, role) : tc_op_cost(machine, op, role);
    add_cost(pass, &cost, repeats, repeated);
    pass->model_flops += repeats * model_flops(recipe, op, role);
    if (op->kind == TC_OP_CONV) {
        pass->convolution_s += repeats * (cost.forward_s * (1 + repeated) + cost.backward_s);
    }
    if (recipe->job->devices > 1) {
        double whole = tc_is_recomputed(recipe, op->block) && !spared, call_us = c->host_collective_us;
        double tensor_call_us = call_us + (recipe->job->sequence_parallel ? c->host_sequence_us : 0);
        pass->tensor_s += add_traffic(pass, tensor_traffic(machine, tensor_group, op, role), repeats, whole,
                                      tensor_call_us);
        pass->context_s += add_traffic(pass, context_traffic(machine, op, &cost), repeats, repeated, call_us);
        pass->expert_s += add_traffic(pass, expert_traffic(machine, op), repeats, whole, call_us);
    }
}

/* The host launches ahead of the device but never the other way round. A lead is host time less device time.
 */
typedef struct {
    double forward_lead_s, most_forward_lead_s;
    double most_backward_lead_s;
    double device_s;
} queue;

static void enqueue(queue *q, const tc_pass *block) {
    double backward_s = 2 * block->host_s / 3 - block->backward_s - block->recompute_s;
    q->forward_lead_s += block->host_s / 3 - block->forward_s;
    q->most_forward_lead_s = fmax(q->most_forward_lead_s, q->forward_lead_s);
    q->device_s += block->forward_s + block->backward_s + block->recompute_s;
    /* The backward pass meets the blocks in reverse. */
    q->most_backward_lead_s = fmax(0, q->most_backward_lead_s + backward_s);
}

static void add_pass(tc_pass *sum, const tc_pass *part) {
    sum->forward_s += part->forward_s;
    sum->backward_s += part->backward_s;
    sum->recompute_s += part->recompute_s;
    sum->convolution_s += part->convolution_s;
    sum->tensor_s += part->tensor_s;
    sum->context_s += part->context_s;
    sum->expert_s += part->expert_s;
    sum->host_s += part->host_s;
    sum->model_flops += part->model_flops;
}

static void scale_pass(tc_pass *pass, double kernel_scale, double host_scale) {
    pass->forward_s *= kernel_scale;
    pass->backward_s *= kernel_scale;
    pass->recompute_s *= kernel_scale;
    pass->convolution_s *= kernel_scale;
    pass->host_s *= host_scale;
}

double tc_walk_passes(tc_pass passes[TC_SECTION_COUNT], const tc_recipe *recipe, double kernel_scale,
                      double host_scale) {
    const tc_graph *graph = recipe->graph;
    tc_machine machine = tc_machine_for(recipe);
    tc_group tensor_group = tc_group_of(recipe, recipe->tensor, 1);
    queue q = {0};
    for (int i = 0; i < TC_SECTION_COUNT; i++) {
        passes[i] = (tc_pass){0};
    }
    for (int number = 0; number < graph->block_count; number++) {
        const tc_block *block = &graph->blocks[number];
        tc_pass pass = {0};
        int spared = first_not_repeated(recipe, block);
        for (int i = block->first_op; i < block->first_op + block->op_count; i++) {
            if (!recipe->roles[i].skipped) {
                add_op(&pass, &machine, &tensor_group, i, i >= spared);
            }
        }
        scale_pass(&pass, kernel_scale, host_scale);
        enqueue(&q, &pass);
        add_pass(&passes[tc_section_of(recipe, number)], &pass);
    }
    if (!recipe->harness.kernels_only) {
        tc_pass pass = {0};
        tc_cost loss = recipe->cpu ? tc_cpu_loss_cost(recipe) : tc_loss_cost(&machine);
        add_cost(&pass, &loss, 1, 0);
        scale_pass(&pass, kernel_scale, host_scale);
        enqueue(&q, &pass);
        add_pass(&passes[TC_BACK], &pass);
    }
    const tc_block *layer = &graph->blocks[recipe->last_layer];
    if (layer->op_count > 0) {
        double elements = graph->ops[layer->first_op + layer->op_count - 1].elements;
        passes[TC_BODY].boundary_bytes =
            elements * machine.batch * recipe->product_bytes / (recipe->tensor * recipe->context);
    }
    return q.device_s + fmax(q.most_forward_lead_s, q.forward_lead_s + q.most_backward_lead_s);
}
