/* Each operator is arithmetic, plus the moving of its elements, plus the framework's call. Threads share the
 * first two. Left out: the gain from torch.compile or XLA, and from matrix units such as AMX. */
#include "cost/cpu.h"

#include "step/optimizers.h"

#include <string.h>

static const double NS = 1e-9, US = 1e-6, MS = 1e-3, MIB = 1048576;

typedef struct {
    const tc_calibration *c;
    const tc_device *device;
    const tc_job *job;
    const tc_graph *graph;
} processor;

typedef struct {
    double forward_s, backward_s;
} passes;

/* One core's work, in seconds. */
typedef struct {
    double product_s, memory_s, call_s;
} work;

static double shared_s(const processor *cpu, double work_s, double contention) {
    double threads = cpu->device->multiprocessors;
    if (threads <= 1 || work_s <= 0) {
        return work_s;
    }
    double gain = threads / (1 + fmin(contention, 1) * (threads - 1)) - 1;
    return work_s / (1 + gain * work_s / (work_s + threads * cpu->c->cpu_grain_us * US));
}

static double width_of(const processor *cpu) {
    return cpu->job->precision == TC_FP64 ? 2 : 1;
}

static double elapsed_s(const processor *cpu, work one) {
    return shared_s(cpu, one.product_s * width_of(cpu), cpu->c->cpu_product_contention) +
           shared_s(cpu, one.memory_s * width_of(cpu), cpu->c->cpu_memory_contention) + one.call_s;
}

static double arithmetic_s(const processor *cpu, double flops, double share) {
    return flops * cpu->device->multiprocessors / (share * cpu->device->fp32);
}

static double uncached_share(const processor *cpu, double elements) {
    double bytes = 4 * width_of(cpu) * elements;
    return bytes / (bytes + cpu->c->cpu_cache_mib * MIB);
}

/* Forward and backward, which hold four such tensors between them. */
static double elements_s(const processor *cpu, double elements, double each_ns) {
    return elements * (each_ns + cpu->c->cpu_uncached_ns * uncached_share(cpu, 4 * elements)) * NS;
}

/* For work that each pass repeats: forward, the input's gradient and the weight's. */
static passes by_passes(const processor *cpu, work pass, double gradients) {
    double pass_s = elapsed_s(cpu, pass);
    return (passes){pass_s, gradients * pass_s};
}

/* For work that is given for all passes together. */
static passes in_all(const processor *cpu, work all, double backward) {
    double all_s = elapsed_s(cpu, all);
    return (passes){0.4 * all_s, backward * 0.6 * all_s};
}

static const tc_op *input_of(const processor *cpu, const tc_op *op) {
    return &cpu->graph->ops[op->inputs[0]];
}

static passes product_cost(const processor *cpu, const tc_op *op, const tc_operator *role, double batch) {
    const tc_calibration *c = cpu->c;
    bool linear = op->kind == TC_OP_LINEAR;
    double weights =
        linear ? (double)op->linear.inputs * (double)op->linear.outputs * fmax(1, op->linear.experts) : 0;
    double rows = batch * (op->elements + input_of(cpu, op)->elements);
    work pass = {arithmetic_s(cpu, batch * tc_op_flops(cpu->graph, op), c->cpu_product_share),
                 weights * c->cpu_product_weight_ns * NS + rows * c->cpu_product_row_ns * NS,
                 c->cpu_product_us * US};
    return by_passes(cpu, pass, linear ? role->passes_gradient + role->trains : 2 * role->takes_gradient);
}

/* The share of a window's taps that fall on the image and not on its padding, along one axis. */
static double share_on_image(double side, double out, double kernel, double stride) {
    double padding = fmax(0, (out - 1) * stride + kernel - side), half = padding / 2;
    double lost = padding * (1 + fmin(out - 1, fmax(0, half - 1) / stride) / 2);
    return fmax(1 - lost / (out * kernel), fmin(side, ceil(kernel / 2)) / kernel);
}

static passes conv_cost(const processor *cpu, const tc_op *op, const tc_operator *role, double batch) {
    const tc_calibration *c = cpu->c;
    const tc_window *window = &op->window;
    const tc_op *input = input_of(cpu, op);
    double groups = fmax(1, (double)window->groups), flops = batch * tc_op_flops(cpu->graph, op);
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
                           : arithmetic_s(cpu, flops * padded * done, c->cpu_conv_share) +
                                 rows * weights * on_image * c->cpu_conv_row_ns * NS,
                 weights * c->cpu_conv_weight_ns * NS + flops / 2 / outputs * c->cpu_conv_patch_ns * NS +
                     batch * (input->elements * c->cpu_conv_input_ns + op->elements * c->cpu_conv_output_ns) *
                         NS,
                 c->cpu_conv_us * US};
    passes cost = by_passes(cpu, pass, role->passes_gradient + role->trains);
    cost.backward_s +=
        role->passes_gradient * elapsed_s(cpu, (work){pass.product_s * c->cpu_conv_strided * (skipped - 1)});
    return cost;
}

static passes recurrent_cost(const processor *cpu, const tc_op *op, const tc_operator *role, double batch) {
    const tc_calibration *c = cpu->c;
    const struct {
        double gates, weights, unit_ns, step_us;
    } cells[] = {[TC_CELL_SIMPLE] = {1, 1, c->cpu_rnn_unit_ns, c->cpu_rnn_step_us},
                 [TC_CELL_GRU] = {3, 1, c->cpu_gru_unit_ns, c->cpu_gru_step_us},
                 [TC_CELL_LSTM] = {4, c->cpu_lstm_weights, c->cpu_lstm_unit_ns, c->cpu_lstm_step_us}};
    tc_cell_kind cell = op->recurrent.cell;
    double steps = (double)op->recurrent.steps, units = (double)op->recurrent.units,
           inputs = (double)op->recurrent.inputs;
    double sums = cells[cell].gates * units;
    double flops = 2 * batch * sums * (3 * units + (2 + role->passes_gradient) * inputs);
    double weights_ns = cells[cell].weights * sums *
                        (units * c->cpu_recurrent_weight_ns + inputs * c->cpu_recurrent_input_ns);
    /* Threads meet after every step, so each step's work is shared by itself. */
    work step = {arithmetic_s(cpu, flops, c->cpu_recurrent_share),
                 (weights_ns + batch * (units * cells[cell].unit_ns + 3 * inputs * c->cpu_product_row_ns)) *
                     NS,
                 cells[cell].step_us * US + c->cpu_recurrent_us * US / steps};
    passes cost = in_all(cpu, step, role->takes_gradient);
    return (passes){steps * cost.forward_s, steps * cost.backward_s};
}

static passes attention_cost(const processor *cpu, const tc_op *op, const tc_operator *role, double batch) {
    const tc_calibration *c = cpu->c;
    const tc_attention *attention = &op->attention;
    double scores = batch * (double)attention->groups * (double)attention->heads *
                    (double)attention->queries * (double)attention->keys;
    work all = {arithmetic_s(cpu, 3.5 * batch * tc_op_flops(cpu->graph, op), c->cpu_product_share),
                elements_s(cpu, scores, c->cpu_attention_ns + attention->dropout * c->cpu_dropout_ns) +
                    elements_s(cpu, 4 * batch * op->elements, c->cpu_element_ns),
                6 * c->cpu_product_us * US};
    return in_all(cpu, all, role->takes_gradient);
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

static double pointwise_s(const processor *cpu, const tc_op *op, double batch) {
    const tc_calibration *c = cpu->c;
    double elements = batch * op->elements, read = batch * input_of(cpu, op)->elements;
    switch (op->kind) {
    case TC_OP_ACTIVATION:
        return elements_s(cpu, elements, activation_ns(c, op->detail));
    case TC_OP_SOFTMAX:
        return elements_s(cpu, elements, c->cpu_softmax_ns);
    case TC_OP_DROPOUT:
        return elements_s(cpu, elements, c->cpu_dropout_ns);
    case TC_OP_NORM:
        return elements_s(cpu, elements, c->cpu_norm_ns);
    case TC_OP_ROTARY:
        return 4 * elements_s(cpu, elements, c->cpu_element_ns);
    case TC_OP_POOL:
        for (int axis = 0; axis < op->window.axes; axis++) {
            elements *= (double)op->window.kernel[axis];
        }
        return elements_s(cpu, elements, op->window.maximum ? c->cpu_pool_ns : c->cpu_norm_ns) +
               batch * (double)op->shape.dim[0] * c->cpu_pool_plane_ns * NS;
    case TC_OP_EMBEDDING: /* unless it is sparse, its gradient is as large as the table */
        elements +=
            op->weight_count > 0 && !op->sparse ? (double)cpu->graph->weights[op->weights[0]].elements : 0;
        return elements_s(cpu, elements, c->cpu_element_ns);
    default:
        return elements_s(cpu, fmax(elements, read), c->cpu_element_ns);
    }
}

static passes op_cost(const processor *cpu, const tc_op *op, const tc_operator *role) {
    double batch = role->batch;
    switch (op->kind) {
    case TC_OP_LINEAR:
    case TC_OP_MATMUL:
        return product_cost(cpu, op, role, batch);
    case TC_OP_CONV:
        return conv_cost(cpu, op, role, batch);
    case TC_OP_RECURRENT:
        return recurrent_cost(cpu, op, role, batch);
    case TC_OP_ATTENTION:
        return attention_cost(cpu, op, role, batch);
    default:
        return in_all(cpu,
                      (work){arithmetic_s(cpu, role->flops, cpu->c->cpu_product_share),
                             pointwise_s(cpu, op, batch), cpu->c->cpu_op_us * US},
                      role->takes_gradient);
    }
}

static passes loss_cost(const processor *cpu, double batch) {
    const tc_calibration *c = cpu->c;
    double outputs = batch * cpu->graph->ops[cpu->graph->op_count - 1].elements;
    return in_all(cpu, (work){0, elements_s(cpu, outputs, c->cpu_loss_ns), c->cpu_step_us * US}, true);
}

static double update_s(const processor *cpu, double weights, double tensors) {
    const tc_calibration *c = cpu->c;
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
                             [TC_FTRL] = c->cpu_ftrl,
                             [TC_MUON] = c->cpu_momentum,
                             [TC_LAMB] = c->cpu_adam,
                             [TC_LION] = c->cpu_momentum,
                             [TC_LION_8BIT] = c->cpu_momentum,
                             [TC_ADAMW_4BIT] = c->cpu_adam};
    if (tensors == 0) {
        return 0;
    }
    const tc_update_rule *rule = tc_update_rule_of(cpu->job->optimizer);
    double scale = scales[cpu->job->optimizer], held = (2 + rule->states) * weights;
    double memory_ns = weights * scale * rule->eager_passes * c->cpu_update_ns +
                       held * uncached_share(cpu, held) * c->cpu_update_uncached_ns;
    double kernels = tensors * fmax(1, rule->eager_kernels);
    return kernels * elapsed_s(cpu, (work){0, memory_ns * NS / kernels, scale * c->cpu_update_us * US});
}

double tc_cpu_job_setup_s(const tc_calibration *c, const tc_job *job, const tc_graph *graph) {
    double setup_s = c->cpu_setup_s + job->compile * c->setup_compile_s;
    double kernels = tc_update_rule_of(job->optimizer)->eager_kernels;
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        setup_s += (double)graph->blocks[op->block].repeat *
                   (op->kind == TC_OP_RECURRENT ? c->cpu_setup_recurrent_ms : c->cpu_setup_op_ms) * MS;
    }
    for (const tc_weight *weight = graph->weights; weight && weight < graph->weights + graph->weight_count;
         weight++) {
        setup_s += (double)weight->copies * ((double)weight->elements * c->cpu_setup_weight_ns * NS +
                                             kernels * c->cpu_setup_update_ms * MS);
    }
    return setup_s;
}

/* A kernel that came without its operator, as a recorded one does. */
static double lone_kernel_s(const processor *cpu, const tc_kernel *kernel) {
    const tc_calibration *c = cpu->c;
    double flops = tc_kernel_flops(kernel),
           share = kernel->kind == TC_KERNEL_CONVOLUTION ? c->cpu_conv_share : c->cpu_product_share;
    /* cpu_element_ns is for a rectifier's five passes over four bytes. */
    double elements = kernel->kind == TC_KERNEL_STREAM       ? kernel->stream.bytes / (5 * 4)
                      : kernel->kind == TC_KERNEL_POOL       ? kernel->pool.written * kernel->pool.taps
                      : kernel->kind == TC_KERNEL_BATCH_NORM ? kernel->batch_norm.elements
                                                             : 0;
    double call_us = flops > 0 ? c->cpu_product_us : c->cpu_op_us / 2;
    return elapsed_s(cpu, (work){arithmetic_s(cpu, flops, share),
                                 elements_s(cpu, elements, c->cpu_element_ns), call_us * US});
}

tc_kernel_time tc_cpu_cost_kernel(const tc_rates *rates, const tc_kernel *kernel) {
    processor cpu = {rates->c, rates->device, rates->job};
    double seconds = 0;
    if (kernel->kind == TC_KERNEL_OPERATOR) {
        cpu.graph = kernel->whole.graph;
        passes both = kernel->whole.op ? op_cost(&cpu, kernel->whole.op, &kernel->whole)
                                       : loss_cost(&cpu, kernel->whole.batch);
        seconds = both.forward_s + both.backward_s;
    } else if (kernel->kind == TC_KERNEL_CPU_UPDATE) {
        seconds = update_s(&cpu, kernel->update.weights, kernel->update.tensors);
    } else if (kernel->kind != TC_KERNEL_NONE) {
        seconds = lone_kernel_s(&cpu, kernel);
    }
    double compute_s = tc_kernel_flops(kernel) / rates->device->fp32;
    return (tc_kernel_time){seconds, compute_s, fmax(0, seconds - compute_s)};
}
