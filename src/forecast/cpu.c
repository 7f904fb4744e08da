#include "forecast/cpu.h"

#include "forecast/weights.h"

static double traffic_s(const tc_recipe *recipe, double elements) {
    return elements * recipe->product_bytes * recipe->c->cpu_traffic / recipe->device->bandwidth;
}

tc_cost tc_cpu_op_cost(const tc_recipe *recipe, const tc_op *op, const tc_role *role) {
    if (op->input_count == 0 || op->kind == TC_OP_VIEW) {
        return (tc_cost){0};
    }
    double batch = op->unbatched ? 1 : (double)recipe->job->batch_size;
    double moved = batch * (op->elements + recipe->graph->ops[op->inputs[0]].elements);
    double pass_s =
        batch * tc_op_flops(recipe->graph, op) / (recipe->c->cpu_product_share * recipe->device->fp32) +
        traffic_s(recipe, moved) + recipe->c->cpu_op_us * 1e-6 / 3;
    return (tc_cost){pass_s, (role->passes_grad + role->trains) * pass_s};
}

tc_cost tc_cpu_loss_cost(const tc_recipe *recipe) {
    double outputs =
        (double)recipe->job->batch_size * recipe->graph->ops[recipe->graph->op_count - 1].elements;
    return (tc_cost){traffic_s(recipe, 4 * outputs) + recipe->c->cpu_step_us * 1e-6,
                     traffic_s(recipe, 4 * outputs)};
}

double tc_cpu_update_s(const tc_recipe *recipe, double weights, double tensors) {
    const tc_update_rule *rule = tc_update_rule_of(recipe->job->optimizer);
    return traffic_s(recipe, weights * rule->eager_passes) +
           tensors * rule->eager_kernels * recipe->c->cpu_op_us * 1e-6 / 3;
}

double tc_cpu_setup_s(const tc_recipe *recipe) {
    return recipe->c->cpu_setup_s;
}
