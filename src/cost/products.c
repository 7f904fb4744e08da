/* Matrix products: linear layers with their adapters and number formats, and recurrent layers. */
#include "cost/kernels.h"

double tc_product_compute_s(const tc_machine *machine, const tc_engine *engine, tc_product product) {
    const tc_calibration *c = machine->c;
    double tile = engine->tensor_cores ? 64 : 32;
    double outputs = product.count * tc_round_up(product.rows, tile) * tc_round_up(product.columns, tile);
    /* A tile's prologue and epilogue move data, so they take no longer where fp64 arithmetic is slow. */
    double pace = engine->bytes == 8 ? fmin(1, 2 / (machine->recipe->device->fp32 * engine->flop_s)) : 1;
    double depth =
        tc_round_up(product.depth, 8) + (engine->tensor_cores ? c->tensor_depth : c->plain_depth * pace);
    /* The last wave of tiles leaves multiprocessors idle. A deep product is split to make more tiles. */
    double idle = (engine->tensor_cores ? c->tensor_waves : c->plain_waves) *
                  machine->recipe->device->multiprocessors * 64 * 64 / (1 + product.depth / c->split_depth);
    return 2 * (outputs + idle) * depth * engine->flop_s;
}

double tc_product_s(const tc_machine *machine, const tc_engine *engine, tc_product product) {
    double elements =
        product.count * (product.rows * product.columns + (product.rows + product.columns) * product.depth);
    double traffic_s = elements * engine->bytes * machine->c->product_traffic * machine->byte_s;
    return tc_blend(tc_product_compute_s(machine, engine, product), traffic_s) + machine->kernel_s;
}

static double left_gradient_s(const tc_machine *machine, const tc_engine *engine, tc_product p) {
    return tc_product_s(machine, engine, (tc_product){p.count, p.rows, p.depth, p.columns});
}

static double right_gradient_s(const tc_machine *machine, const tc_engine *engine, tc_product p) {
    return tc_product_s(machine, engine, (tc_product){p.count, p.depth, p.columns, p.rows});
}

tc_engine tc_engine_for(const tc_machine *machine, int64_t inputs, int64_t outputs) {
    tc_engine engine = machine->product;
    int64_t multiple = engine.bytes > 2 ? 4 : 8;
    if (!engine.tensor_cores || (inputs % multiple == 0 && outputs % multiple == 0)) {
        return engine;
    }
    engine.flop_s *= machine->c->unaligned_time;
    return machine->recipe->device->generation < TC_AMPERE ? machine->plain : engine;
}

static tc_product linear_product(const tc_machine *machine, const tc_op *op) {
    const tc_recipe *recipe = machine->recipe;
    double experts = op->linear.experts > 0 ? (double)op->linear.experts / recipe->expert : 1;
    double rows =
        op->elements / (double)op->linear.outputs * (op->unbatched ? 1 : machine->batch / recipe->context);
    if (op->split == TC_SPLIT_NONE && (op->divided || recipe->job->sequence_parallel)) {
        rows /= recipe->tensor;
    }
    experts = fmin(experts, ceil(rows));
    return (tc_product){
        .count = experts,
        .rows = rows / experts,
        .columns = (double)op->linear.outputs / (op->split == TC_SPLIT_COLUMNS ? recipe->tensor : 1),
        .depth = (double)op->linear.inputs / (op->split == TC_SPLIT_ROWS ? recipe->tensor : 1)};
}

/* Two thin products, and the casts, dropout, scaling and sum around them, which move far more. */
static void add_adapter(tc_cost *cost, const tc_machine *machine, const tc_role *role, tc_product p) {
    const tc_calibration *c = machine->c;
    double elements = p.count * p.rows * (p.columns + p.depth);
    double products_s = 2 * elements * (double)machine->recipe->job->lora_rank * machine->product.flop_s;
    /* Compiled, each is read once more and written once more. Autocast keeps most of the passes in 16 bits.
     */
    double passes =
        machine->recipe->job->compile
            ? 2
            : c->adapter_traffic * (machine->recipe->mixed && !machine->recipe->fp32_base ? 0.45 : 1);
    double traffic_s = elements * machine->product.bytes * passes * machine->byte_s;
    tc_add_traffic(cost, machine, role, 5, traffic_s + products_s, 1.5 * traffic_s + 2 * products_s);
}

/* Weights that are not stored as the product reads them are converted at each use. */
static void add_conversions(tc_cost *cost, const tc_machine *machine, const tc_role *role, tc_product p,
                            bool fp8) {
    const tc_recipe *recipe = machine->recipe;
    const tc_calibration *c = machine->c;
    double weights = p.count * p.columns * p.depth;
    if (role->quantized) {
        double pass_s = weights * c->dequantize_bytes * machine->byte_s + 2 * machine->kernel_s;
        cost->forward_s += pass_s;
        cost->backward_s += role->passes_grad ? pass_s : 0;
        cost->host_s += c->host_quantized_us * 1e-6;
        if (recipe->job->weight_bits == 8) {
            /* LLM.int8 (Dettmers and others, 2022) also quantizes the inputs, sets outliers apart and
             * rescales. */
            double elements = p.count * p.rows * (p.columns + p.depth);
            tc_add_traffic(cost, machine, role, 8, elements * c->int8_bytes * machine->byte_s, pass_s);
        }
    } else if (recipe->autocast) {
        double pass_s = weights * 6 * machine->byte_s;
        tc_add_traffic(cost, machine, role, 1, pass_s, role->trains ? pass_s : 0);
    }
    if (fp8) {
        double elements = p.count * p.rows * (p.columns + p.depth) + (recipe->megatron ? 0 : weights);
        double pass_s =
            elements * (recipe->megatron ? c->fp8_cast_bytes : c->fp8_lone_cast_bytes) * machine->byte_s;
        tc_add_traffic(cost, machine, role, 2, pass_s, pass_s);
    }
}

tc_cost tc_linear_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    const tc_recipe *recipe = machine->recipe;
    tc_product p = linear_product(machine, op);
    /* Megatron and torch.compile pad an odd vocabulary. */
    bool padded = op->linear.head && (recipe->megatron || recipe->job->compile);
    tc_engine engine = tc_engine_for(machine, op->linear.inputs, padded ? 8 : op->linear.outputs);
    bool fp8 = recipe->job->precision == TC_FP8 && !op->linear.head;
    if (fp8) {
        engine.flop_s /= machine->c->fp8_speedup;
        engine.bytes = 1;
    }
    /* PyTorch's models loop over their experts; Megatron has one grouped kernel. */
    double launches = recipe->megatron ? !role->sibling : recipe->job->compile ? 1 : p.count;
    tc_product each = {p.count / fmax(launches, 1), p.rows, p.columns, p.depth};
    double kernels = p.count / each.count;
    tc_cost cost = {.forward_s = kernels * tc_product_s(machine, &engine, each),
                    .host_s = launches * machine->c->host_linear_us * 1e-6};
    cost.backward_s += role->passes_grad ? kernels * left_gradient_s(machine, &engine, each) : 0;
    cost.backward_s += role->trains ? kernels * right_gradient_s(machine, &engine, each) : 0;
    if (op->weight_count > 1 && role->trains && !recipe->harness.kernels_only) {
        double outputs = p.count * p.rows * p.columns;
        cost.backward_s +=
            outputs * role->bytes * machine->c->strided_traffic * machine->pointwise_s + machine->kernel_s;
    }
    if (role->adapted) {
        add_adapter(&cost, machine, role, p);
    }
    add_conversions(&cost, machine, role, p, fp8);
    return cost;
}

tc_cost tc_matmul_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    double columns = (double)tc_shape_last(&op->shape);
    double rows = op->shape.rank >= 2 ? (double)op->shape.dim[op->shape.rank - 2] : 1;
    tc_product p = {tc_local_elements(machine, op) / (rows * columns), rows, columns,
                    (double)op->matmul_depth};
    const tc_engine *engine = &machine->product;
    tc_cost cost = {.forward_s = tc_product_s(machine, engine, p),
                    .host_s = machine->c->host_linear_us * 1e-6};
    if (role->takes_grad) {
        cost.backward_s = left_gradient_s(machine, engine, p) + right_gradient_s(machine, engine, p);
    }
    return cost;
}

/* cuDNN projects all inputs at once, then takes the steps one by one. */
tc_cost tc_recurrent_cost(const tc_machine *machine, const tc_op *op, const tc_role *role) {
    const tc_calibration *c = machine->c;
    double steps = (double)op->recurrent.steps, units = (double)op->recurrent.units;
    double inputs = (double)op->recurrent.inputs;
    double gated = tc_op_flops(machine->recipe->graph, op) / (2 * steps * (inputs + units));
    tc_engine engine = tc_engine_for(machine, op->recurrent.units, op->recurrent.units);
    /* A sample may hold several sequences, such as the rows of an image, which run side by side. */
    double rows = machine->batch * steps;
    steps = op->shape.rank > 2 ? fmin(steps, (double)op->shape.dim[op->shape.rank - 2]) : steps;
    tc_product step = {1, rows / steps, gated, units};
    tc_product projection = {1, rows, gated, inputs};
    double age = machine->recipe->device->generation < TC_VOLTA ? c->recurrent_old : 1;
    double step_s = c->recurrent_step_us * 1e-6;
    tc_cost cost = {.forward_s = age * steps * (tc_product_s(machine, &engine, step) + step_s),
                    .backward_s = age * steps * (left_gradient_s(machine, &engine, step) + step_s),
                    .host_s = c->host_conv_us * 1e-6};
    step.rows *= steps;
    cost.backward_s += role->trains ? right_gradient_s(machine, &engine, step) : 0;
    if (!machine->recipe->harness.skip_input) {
        cost.forward_s += tc_product_s(machine, &engine, projection);
        cost.backward_s += role->passes_grad ? left_gradient_s(machine, &engine, projection) : 0;
        cost.backward_s += role->trains ? right_gradient_s(machine, &engine, projection) : 0;
    }
    cost.backward_s *= role->takes_grad;
    return cost;
}
