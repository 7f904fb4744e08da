/* Each operator is arithmetic, plus the moving of its elements, plus the framework's call. Threads share the
 * first two. Left out: the gain from torch.compile or XLA, and from matrix units such as AMX. */
#include "cost/cpu.h"

#include "cost/weights.h"

#include <string.h>

static const double NS = 1e-9, US = 1e-6, MS = 1e-3, MIB = 1048576;

/* One core's work, in seconds. */
typedef struct {
    double product_s, memory_s, call_s;
} work;

static double shared_s(const tc_recipe *recipe, double work_s, double contention) {
    double threads = recipe->device->multiprocessors;
    if (threads <= 1 || work_s <= 0) {
        return work_s;
    }
    double gain = threads / (1 + fmin(contention, 1) * (threads - 1)) - 1;
    return work_s / (1 + gain * work_s / (work_s + threads * recipe->c->cpu_grain_us * US));
}

static double width_of(const tc_recipe *recipe) {
    return recipe->job->precision == TC_FP64 ? 2 : 1;
}

static double elapsed_s(const tc_recipe *recipe, work one) {
    return shared_s(recipe, one.product_s * width_of(recipe), recipe->c->cpu_product_contention) +
           shared_s(recipe, one.memory_s * width_of(recipe), recipe->c->cpu_memory_contention) + one.call_s;
}

static double arithmetic_s(const tc_recipe *recipe, double flops, double share) {
    return flops * recipe->device->multiprocessors / (share * recipe->device->fp32);
}

static double uncached_share(const tc_recipe *recipe, double elements) {
    double bytes = 4 * width_of(recipe) * elements;
    return bytes / (bytes + recipe->c->cpu_cache_mib * MIB);
}

/* Forward and backward, which hold four such tensors between them. */
static double elements_s(const tc_recipe *recipe, double elements, double each_ns) {
    return elements * (each_ns + recipe->c->cpu_uncached_ns * uncached_share(recipe, 4 * elements)) * NS;
}

/* For work that each pass repeats: forward, the input's gradient and the weight's. */
static tc_cost by_passes(const tc_recipe *recipe, work pass, double gradients) {
    double pass_s = elapsed_s(recipe, pass);
    return (tc_cost){pass_s, gradients * pass_s};
}

/* For work that is given for all passes together. */
static tc_cost in_all(const tc_recipe *recipe, work all, bool backward) {
    double all_s = elapsed_s(recipe, all);
    return (tc_cost){0.4 * all_s, backward * 0.6 * all_s};
}

static const tc_op *input_of(const tc_recipe *recipe, const tc_op *op) {
    return &recipe->graph->ops[op->inputs[0]];
}

static tc_cost product_cost(const tc_recipe *recipe, const tc_op *op, const tc_role *role, double batch) {
    const tc_calibration *c = recipe->c;
    bool linear = op->kind == TC_OP_LINEAR;
    double weights =
        linear ? (double)op->linear.inputs * (double)op->linear.outputs * fmax(1, op->linear.experts) : 0;
    double rows = batch * (op->elements + input_of(recipe, op)->elements);
    work pass = {arithmetic_s(recipe, batch * tc_op_flops(recipe->graph, op), c->cpu_product_share),
                 weights * c->cpu_product_weight_ns * NS + rows * c->cpu_product_row_ns * NS,
                 c->cpu_product_us * US};
    return by_passes(recipe, pass, linear ? role->passes_grad + role->trains : 2 * role->takes_grad);
}

/* The share of a window's taps that fall on the image and not on its padding, along one axis. */
static double share_on_image(double side, double out, double kernel, double stride) {
    double padding = fmax(0, (out - 1) * stride + kernel - side), half = padding / 2;
    double lost = padding * (1 + fmin(out - 1, fmax(0, half - 1) / stride) / 2);
    return fmax(1 - lost / (out * kernel), fmin(side, ceil(kernel / 2)) / kernel);
}

static tc_cost conv_cost(const tc_recipe *recipe, const tc_op *op, const tc_role *role, double batch) {
    const tc_calibration *c = recipe->c;
    const tc_window *window = &op->window;
    const tc_op *input = input_of(recipe, op);
    double groups = fmax(1, (double)window->groups), flops = batch * tc_op_flops(recipe->graph, op);
    double inputs = (double)input->shape.dim[0] / groups, outputs = (double)op->shape.dim[0] / groups;
    double taps = 1, skipped = 1, on_image = 1;
    for (int axis = 0; axis < window->axes; axis++) {
        double kernel = (double)window->kernel[axis], stride = (double)window->stride[axis];
        taps *= kernel;
        skipped *= stride;
        on_image *= window->transposed ? 1
                                       : share_on_image((double)input->shape.dim[axis + 1],
                                                        (double)op->shape.dim[axis + 1], kernel, stride);
    }
    bool depthwise = groups > 1 && inputs == 1;
    double padded =
        (inputs < 4 ? c->cpu_conv_first : 1 + c->cpu_conv_block / inputs) * (1 + c->cpu_conv_block / outputs);
    double done = on_image + c->cpu_conv_border * (1 - on_image), weights = groups * inputs * outputs * taps;
    double rows = batch * op->elements / (double)op->shape.dim[0] / (double)tc_shape_last(&op->shape);
    work pass = {depthwise ? flops / 2 * c->cpu_depthwise_ns * NS
                           : arithmetic_s(recipe, flops * padded * done, c->cpu_conv_share) +
                                 rows * weights * on_image * c->cpu_conv_row_ns * NS,
                 weights * c->cpu_conv_weight_ns * NS + flops / 2 / outputs * c->cpu_conv_patch_ns * NS +
                     batch * (input->elements * c->cpu_conv_input_ns + op->elements * c->cpu_conv_output_ns) *
                         NS,
                 c->cpu_conv_us * US};
    tc_cost cost = by_passes(recipe, pass, role->passes_grad + role->trains);
    cost.backward_s +=
        role->passes_grad * elapsed_s(recipe, (work){pass.product_s * c->cpu_conv_strided * (skipped - 1)});
    return cost;
}

static tc_cost recurrent_cost(const tc_recipe *recipe, const tc_op *op, const tc_role *role, double batch) {
    const tc_calibration *c = recipe->c;
    const struct {
        double gates, weights, unit_ns, step_us;
    } cells[] = {[TC_CELL_SIMPLE] = {1, 1, c->cpu_rnn_unit_ns, c->cpu_rnn_step_us},
                 [TC_CELL_GRU] = {3, 1, c->cpu_gru_unit_ns, c->cpu_gru_step_us},
                 [TC_CELL_LSTM] = {4, c->cpu_lstm_weights, c->cpu_lstm_unit_ns, c->cpu_lstm_step_us}};
    tc_cell_kind cell = op->recurrent.cell;
    double steps = (double)op->recurrent.steps, units = (double)op->recurrent.units,
           inputs = (double)op->recurrent.inputs;
    double sums = cells[cell].gates * units;
    double flops = 2 * batch * sums * (3 * units + (2 + role->passes_grad) * inputs);
    double weights_ns = cells[cell].weights * sums *
                        (units * c->cpu_recurrent_weight_ns + inputs * c->cpu_recurrent_input_ns);
    /* Threads meet after every step, so each step's work is shared by itself. */
    work step = {arithmetic_s(recipe, flops, c->cpu_recurrent_share),
                 (weights_ns + batch * (units * cells[cell].unit_ns + 3 * inputs * c->cpu_product_row_ns)) *
                     NS,
                 cells[cell].step_us * US + c->cpu_recurrent_us * US / steps};
    tc_cost cost = in_all(recipe, step, role->takes_grad);
    return (tc_cost){steps * cost.forward_s, steps * cost.backward_s};
}

static tc_cost attention_cost(const tc_recipe *recipe, const tc_op *op, const tc_role *role, double batch) {
    const tc_calibration *c = recipe->c;
    const tc_attention *attention = &op->attention;
    double scores = batch * (double)attention->groups * (double)attention->heads *
                    (double)attention->queries * (double)attention->keys;
    work all = {arithmetic_s(recipe, 3.5 * batch * tc_op_flops(recipe->graph, op), c->cpu_product_share),
                elements_s(recipe, scores, c->cpu_attention_ns + attention->dropout * c->cpu_dropout_ns) +
                    elements_s(recipe, 4 * batch * op->elements, c->cpu_element_ns),
                6 * c->cpu_product_us * US};
    return in_all(recipe, all, role->takes_grad);
}

static double activation_ns(const tc_calibration *c, const char *name) {
    static const struct {
        const char *part; /* of the name; the first that matches counts */
        int coefficient;
    } kinds[] = {{"relu", TC_COEFFICIENT_cpu_element_ns},      {"hard", TC_COEFFICIENT_cpu_element_ns},
                 {"gelu", TC_COEFFICIENT_cpu_tanh_ns},         {"elu", TC_COEFFICIENT_cpu_elu_ns},
                 {"tanh", TC_COEFFICIENT_cpu_tanh_ns},         {"softplus", TC_COEFFICIENT_cpu_softplus_ns},
                 {"softsign", TC_COEFFICIENT_cpu_softsign_ns}, {"mish", TC_COEFFICIENT_cpu_softplus_ns}};
    for (size_t i = 0; name && i < TC_COUNT_OF(kinds); i++) {
        if (strstr(name, kinds[i].part)) {
            return c->values[kinds[i].coefficient];
        }
    }
    return c->cpu_exp_ns;
}

static double pointwise_s(const tc_recipe *recipe, const tc_op *op, double batch) {
    const tc_calibration *c = recipe->c;
    double elements = batch * op->elements, read = batch * input_of(recipe, op)->elements;
    switch (op->kind) {
    case TC_OP_ACTIVATION:
        return elements_s(recipe, elements, activation_ns(c, op->detail));
    case TC_OP_SOFTMAX:
        return elements_s(recipe, elements, c->cpu_softmax_ns);
    case TC_OP_DROPOUT:
        return elements_s(recipe, elements, c->cpu_dropout_ns);
    case TC_OP_NORM:
        return elements_s(recipe, elements, c->cpu_norm_ns);
    case TC_OP_ROTARY:
        return 4 * elements_s(recipe, elements, c->cpu_element_ns);
    case TC_OP_POOL:
        for (int axis = 0; axis < op->window.axes; axis++) {
            elements *= (double)op->window.kernel[axis];
        }
        return elements_s(recipe, elements, op->window.maximum ? c->cpu_pool_ns : c->cpu_norm_ns) +
               batch * (double)op->shape.dim[0] * c->cpu_pool_plane_ns * NS;
    case TC_OP_EMBEDDING: /* its gradient is as large as the table */
        elements += op->weight_count > 0 ? (double)recipe->graph->weights[op->weights[0]].elements : 0;
        return elements_s(recipe, elements, c->cpu_element_ns);
    default:
        return elements_s(recipe, fmax(elements, read), c->cpu_element_ns);
    }
}

tc_cost tc_cpu_op_cost(const tc_recipe *recipe, const tc_op *op, const tc_role *role) {
    if (op->input_count == 0 || op->kind == TC_OP_VIEW) {
        return (tc_cost){0};
    }
    double batch = op->unbatched ? 1 : (double)recipe->job->batch_size;
    switch (op->kind) {
    case TC_OP_LINEAR:
    case TC_OP_MATMUL:
        return product_cost(recipe, op, role, batch);
    case TC_OP_CONV:
        return conv_cost(recipe, op, role, batch);
    case TC_OP_RECURRENT:
        return recurrent_cost(recipe, op, role, batch);
    case TC_OP_ATTENTION:
        return attention_cost(recipe, op, role, batch);
    default:
        return in_all(recipe, (work){0, pointwise_s(recipe, op, batch), recipe->c->cpu_op_us * US},
                      role->takes_grad);
    }
}

tc_cost tc_cpu_loss_cost(const tc_recipe *recipe) {
    const tc_calibration *c = recipe->c;
    double outputs =
        (double)recipe->job->batch_size * recipe->graph->ops[recipe->graph->op_count - 1].elements;
    return in_all(recipe, (work){0, elements_s(recipe, outputs, c->cpu_loss_ns), c->cpu_step_us * US}, true);
}

double tc_cpu_update_s(const tc_recipe *recipe, double weights, double tensors) {
    const tc_calibration *c = recipe->c;
    const double scales[] = {[TC_SGD] = c->cpu_sgd,
                             [TC_MOMENTUM] = c->cpu_momentum,
                             [TC_RMSPROP] = c->cpu_rmsprop,
                             [TC_ADAM] = c->cpu_adam,
                             [TC_ADAMW] = c->cpu_adam,
                             [TC_ADAMW_8BIT] = c->cpu_adam,
                             [TC_ADAFACTOR] = c->cpu_adafactor,
                             [TC_ADADELTA] = c->cpu_adadelta,
                             [TC_ADAGRAD] = c->cpu_adagrad,
                             [TC_ADAMAX] = c->cpu_adamax,
                             [TC_NADAM] = c->cpu_nadam,
                             [TC_FTRL] = c->cpu_ftrl};
    if (tensors == 0) {
        return 0;
    }
    const tc_update_rule *rule = tc_update_rule_of(recipe->job->optimizer);
    double scale = scales[recipe->job->optimizer], held = (2 + rule->states) * weights;
    double memory_ns = weights * scale * rule->eager_passes * c->cpu_update_ns +
                       held * uncached_share(recipe, held) * c->cpu_update_uncached_ns;
    double kernels = tensors * fmax(1, rule->eager_kernels);
    return kernels * elapsed_s(recipe, (work){0, memory_ns * NS / kernels, scale * c->cpu_update_us * US});
}

double tc_cpu_job_setup_s(const tc_calibration *c, const tc_job *job, const tc_graph *graph) {
    double setup_s = c->cpu_setup_s + job->compile * c->setup_compile_s;
    double kernels = tc_update_rule_of(job->optimizer)->eager_kernels;
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        setup_s += (double)graph->blocks[op->block].repeat *
                   (op->kind == TC_OP_RECURRENT ? c->cpu_setup_recurrent_ms : c->cpu_setup_op_ms) * MS;
    }
    for (const tc_weight *weight = graph->weights; weight < graph->weights + graph->weight_count; weight++) {
        setup_s += (double)weight->copies * ((double)weight->elements * c->cpu_setup_weight_ns * NS +
                                             kernels * c->cpu_setup_update_ms * MS);
    }
    return setup_s;
}

double tc_cpu_setup_s(const tc_recipe *recipe) {
    return tc_cpu_job_setup_s(recipe->c, recipe->job, recipe->graph);
}
