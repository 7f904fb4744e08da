/* Operators that do little arithmetic, and take as long as their bytes take to move. */
#include "cost/kernels.h"

void tc_add_traffic(tc_cost *cost, const tc_machine *machine, const tc_role *role, double kernels,
                    double forward_s, double backward_s) {
    bool backward = role->takes_grad && backward_s > 0;
    kernels *= machine->recipe->job->compile ? machine->c->host_compiled : 1;
    cost->forward_s += forward_s + kernels * machine->kernel_s;
    cost->backward_s += backward ? backward_s + kernels * machine->kernel_s : 0;
    cost->host_s += kernels * machine->c->host_op_us * 1e-6 * (backward ? 1 : 0.5);
}

static const tc_op *input_of(const tc_machine *machine, const tc_op *op, int which) {
    return &machine->recipe->graph->ops[op->inputs[which]];
}

static double input_bytes(const tc_machine *machine, const tc_op *op, int which) {
    return tc_local_elements(machine, input_of(machine, op, which)) *
           machine->recipe->roles[op->inputs[which]].bytes;
}

static double output_bytes(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    return tc_local_elements(machine, op) * role->bytes;
}

/* `forward` and `backward` are bytes, and `factor` how many times as long as a stream they take. */
static tc_cost moving(const tc_machine *machine, const tc_role *role, double kernels, double factor,
                      double forward, double backward) {
    tc_cost cost = {0};
    double byte_s = factor * machine->pointwise_s;
    tc_add_traffic(&cost, machine, role, kernels, forward * byte_s, backward * byte_s);
    return cost;
}

static tc_cost free_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    (void)machine, (void)op, (void)role;
    return (tc_cost){0};
}

static tc_cost activation_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    double kernels = machine->recipe->fused || op->activation.kernels < 1 ? 1 : op->activation.kernels;
    double bytes = kernels * output_bytes(machine, op, role);
    return moving(machine, role, kernels, machine->c->pointwise_traffic, 2 * bytes, 3 * bytes);
}

static tc_cost elementwise_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    double out = output_bytes(machine, op, role), forward = out, backward = 0;
    bool broadcasts = op->weight_count > 0;
    for (int i = 0; i < op->input_count; i++) {
        const tc_role *source = &machine->recipe->roles[op->inputs[i]];
        double in = input_bytes(machine, op, i);
        bool smaller = tc_local_elements(machine, input_of(machine, op, i)) * role->bytes < out;
        broadcasts |= smaller;
        forward += in;
        if (source->takes_grad) {
            backward += (op->multiplies ? (smaller || op->input_count > 1 ? 2.5 : 2) * out : 0) +
                        (smaller ? out : 0) + (source->bytes != role->bytes ? in + out : 0);
        }
    }
    backward += role->trains ? (op->multiplies ? 4 : 1) * out : 0;
    return moving(machine, role, 1, broadcasts ? machine->c->strided_traffic : machine->c->pointwise_traffic,
                  forward, backward);
}

static tc_cost softmax_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    double in = input_bytes(machine, op, 0), out = output_bytes(machine, op, role);
    return moving(machine, role, 1, machine->c->score_traffic, in + out, in + 2 * out);
}

static tc_cost dropout_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    double bytes = 2 * output_bytes(machine, op, role) + tc_local_elements(machine, op);
    return moving(machine, role, 1, machine->c->pointwise_traffic, bytes, bytes);
}

/* Spelt out, it is two products, a negation, a concatenation and a sum. */
static tc_cost rotary_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    double bytes = output_bytes(machine, op, role);
    return machine->recipe->fused
               ? moving(machine, role, 1, machine->c->strided_traffic, 2 * bytes, 2 * bytes)
               : moving(machine, role, 6, machine->c->spelt_out_traffic, 10 * bytes, 14 * bytes);
}

/* In NCHW one block of threads takes each channel, so few channels leave the device idle. */
static tc_cost batch_norm_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    const tc_recipe *recipe = machine->recipe;
    const tc_calibration *c = machine->c;
    double elements = tc_local_elements(machine, op);
    double pass_s = elements * role->bytes * c->batch_norm_traffic * machine->byte_s;
    if (recipe->tensorflow) {
        pass_s *= recipe->job->compile ? c->xla_norm_traffic : c->tensorflow_traffic;
    }
    bool channels_last = tc_runs_channels_last(machine, role);

    if (!channels_last && !recipe->job->compile && op->shape.rank > 1) {
        double idle = c->batch_norm_waves * recipe->device->multiprocessors / (double)op->shape.dim[0];
        pass_s = tc_blend(pass_s, elements * (1 + idle) * c->batch_norm_cycles * machine->lane_s);
    }
    return (tc_cost){3 * pass_s + 2 * machine->kernel_s,
                     role->takes_grad ? 5 * pass_s + machine->kernel_s : 0, c->host_batch_norm_us * 1e-6};
}

static tc_cost norm_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    const tc_recipe *recipe = machine->recipe;
    const tc_calibration *c = machine->c;
    if (op->norm == TC_NORM_BATCH) {
        return batch_norm_cost(machine, op, role);
    }
    double elements = tc_local_elements(machine, op), out = elements * role->bytes;
    if (op->norm == TC_NORM_RMS && !recipe->fused) {
        /* A cast, a square, a mean, a product, a cast and a product, mostly in fp32. */
        return moving(machine, role, 7, c->spelt_out_traffic, 36 * elements,
                      (role->trains ? 76 : 64) * elements);
    }
    double in = input_bytes(machine, op, 0),
           casts = in != out && !recipe->job->compile ? (in + out) / c->norm_traffic : 0;
    tc_cost cost =
        moving(machine, role, 1.5, c->norm_traffic, 2 * out + casts, (role->trains ? 5 : 3) * out + casts);
    if (op->norm != TC_NORM_GROUP && !recipe->job->compile) {
        /* One block of threads takes each row, however short. */
        double rows_s =
            elements / (double)tc_shape_last(&op->shape) * c->norm_row_cycles * 64 * machine->lane_s;
        cost.forward_s += rows_s;
        cost.backward_s += role->takes_grad ? 2 * rows_s : 0;
    }
    return cost;
}

static tc_cost reduce_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    double bytes = input_bytes(machine, op, 0) + output_bytes(machine, op, role);
    return moving(machine, role, 1, machine->c->strided_traffic, bytes, bytes);
}

static tc_cost pool_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    if (op->elements == (double)op->shape.dim[0] && !op->window.maximum) {
        return reduce_cost(machine, op, role);
    }
    double outputs = tc_local_elements(machine, op),
           inputs = tc_local_elements(machine, input_of(machine, op, 0));
    double indexes = op->window.maximum && !machine->recipe->tensorflow ? 8 * outputs : 0;
    double traffic_s = ((inputs + outputs) * role->bytes + indexes) * machine->byte_s;
    double taps = 1, stride = 1;
    for (int i = 0; i < op->window.axes; i++) {
        taps *= (double)op->window.kernel[i];
        stride *= (double)op->window.stride[i];
    }
    /* An output reads its window; an input's gradient reads every window that covers it. */
    double element_s = machine->c->pool_cycles * machine->lane_s,
           tap_s = machine->c->pool_tap_cycles * machine->lane_s;
    tc_cost cost = {0};
    tc_add_traffic(&cost, machine, role, 1, tc_blend(traffic_s, outputs * (element_s + taps * tap_s)),
                   tc_blend(traffic_s, inputs * (element_s + taps / stride * tap_s)));
    return cost;
}

static tc_cost copy_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    double bytes = 2 * output_bytes(machine, op, role);
    /* A concatenation's gradients are views. */
    return moving(machine, role, 1, machine->c->strided_traffic, bytes, op->input_count > 1 ? 0 : bytes);
}

static tc_cost slice_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    tc_cost cost = moving(machine, role, 1, machine->c->pointwise_traffic, 0,
                          input_bytes(machine, op, 0) + 2 * output_bytes(machine, op, role));
    cost.forward_s = 0;
    return cost;
}

/* Its gradient is as large as the whole table. */
static tc_cost embedding_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    const tc_recipe *recipe = machine->recipe;
    double out = output_bytes(machine, op, role);
    double table = op->weight_count > 0 ? (double)recipe->graph->weights[op->weights[0]].elements : 0;
    return moving(machine, role, 2, machine->c->pointwise_traffic, 2 * out,
                  3 * out + table * recipe->weight_bytes / recipe->tensor);
}

static tc_cost routing_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    const tc_recipe *recipe = machine->recipe;
    double bytes = fmax(input_bytes(machine, op, 0), output_bytes(machine, op, role));
    double kernels =
        10 + (recipe->megatron || recipe->job->compile ? 0 : 3 * (double)op->experts / recipe->expert);
    return moving(machine, role, kernels, machine->c->routing_passes, bytes, bytes);
}

static bool is_product(const tc_op *op) {
    return op->kind == TC_OP_LINEAR || op->kind == TC_OP_CONV || op->kind == TC_OP_MATMUL;
}

tc_cost tc_op_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    static tc_kernel_cost *const costs[TC_OP_KIND_COUNT] = {[TC_OP_INPUT] = free_cost,
                                                            [TC_OP_CONSTANT] = free_cost,
                                                            [TC_OP_LINEAR] = tc_linear_cost,
                                                            [TC_OP_CONV] = tc_conv_cost,
                                                            [TC_OP_MATMUL] = tc_matmul_cost,
                                                            [TC_OP_ATTENTION] = tc_attention_cost,
                                                            [TC_OP_RECURRENT] = tc_recurrent_cost,
                                                            [TC_OP_EMBEDDING] = embedding_cost,
                                                            [TC_OP_NORM] = norm_cost,
                                                            [TC_OP_ACTIVATION] = activation_cost,
                                                            [TC_OP_ELEMENTWISE] = elementwise_cost,
                                                            [TC_OP_SOFTMAX] = softmax_cost,
                                                            [TC_OP_DROPOUT] = dropout_cost,
                                                            [TC_OP_ROTARY] = rotary_cost,
                                                            [TC_OP_POOL] = pool_cost,
                                                            [TC_OP_REDUCE] = reduce_cost,
                                                            [TC_OP_DISPATCH] = routing_cost,
                                                            [TC_OP_COMBINE] = routing_cost,
                                                            [TC_OP_COPY] = copy_cost,
                                                            [TC_OP_SLICE] = slice_cost,
                                                            [TC_OP_VIEW] = free_cost,
                                                            [TC_OP_UNKNOWN] = copy_cost};
    const tc_recipe *recipe = machine->recipe;
    tc_cost cost = role->absorbed ? (tc_cost){0} : costs[op->kind](machine, op, role);
    for (int i = 0; is_product(op) && !recipe->job->compile && i < op->input_count; i++) {
        double wide = recipe->roles[op->inputs[i]].bytes, narrow = recipe->product_bytes;
        if (wide > narrow) {
            double cast_s = input_bytes(machine, op, i) * (1 + narrow / wide) *
                            machine->c->pointwise_traffic * machine->byte_s;
            tc_add_traffic(&cost, machine, role, 1, cast_s, role->passes_grad ? cast_s : 0);
        }
    }
    if (role->summed > 0) {
        double bytes =
            role->summed * (op->unbatched ? 1 : machine->batch) * recipe->roles[op->inputs[0]].bytes;
        cost.backward_s +=
            3 * bytes * machine->c->pointwise_traffic * machine->pointwise_s + machine->kernel_s;
    }
    return cost;
}

tc_cost tc_loss_cost(const tc_machine *machine) {
    static const double kernels[] = {
        [TC_CROSSENTROPY] = 2, [TC_MSE] = 2, [TC_MAE] = 3, [TC_MAPE] = 6, [TC_MSLE] = 7, [TC_POISSON] = 5};
    const tc_recipe *recipe = machine->recipe;
    const tc_job *job = recipe->job;
    const tc_op *output = &recipe->graph->ops[recipe->graph->op_count - 1];
    bool fused = job->fused_loss || job->chunked_loss || job->compile;
    double bytes = fused ? machine->c->fused_logit_bytes : machine->c->logit_bytes * kernels[job->loss] / 2;
    double pass_s = tc_local_elements(machine, output) * bytes / 2 * machine->byte_s;
    tc_cost cost = {0};
    tc_add_traffic(&cost, machine, &(tc_role){.takes_grad = true}, kernels[job->loss], pass_s, pass_s);
    return cost;
}
