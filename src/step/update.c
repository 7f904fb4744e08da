/* The end of a step: the exchange of gradients, their clipping, and the optimizer. */
#include "step/lowering.h"

#include "step/optimizers.h"

/* The trained weights of a section whose state this rank keeps. */
typedef struct {
    double weights, tensors;
    double gradient_bytes, working_bytes,
        state_bytes;          /* working: in the format that the update computes in */
    double read_bytes;        /* as the passes read them */
    double widened_bytes;     /* fp32 copies of 16-bit gradients */
    double copied_back_bytes; /* masters to the model's own weights */
} owned;

double tc_state_bytes(const tc_lowering *l, tc_trained_kind kind) {
    const tc_update_rule *rule = tc_update_rule_of(l->job->optimizer);
    return rule->state_bytes > 0 ? rule->state_bytes : rule->states * l->formats[kind].state;
}

static owned owned_in(const tc_lowering *l, tc_section section) {
    owned sum = {0};
    for (tc_spread spread = TC_DENSE; spread < TC_SPREAD_COUNT; spread++) {
        const tc_weights *weights = &l->weights[section][spread];
        for (tc_trained_kind kind = TC_OWN_WEIGHTS; kind < TC_TRAINED_KINDS; kind++) {
            const tc_formats *formats = &l->formats[kind];
            double count =
                (weights->trained[kind] - (kind == TC_OWN_WEIGHTS) * weights->untouched) / l->shards[spread];
            sum.weights += count;
            sum.gradient_bytes += count * formats->gradient;
            sum.working_bytes += count * formats->state;
            sum.state_bytes += count * tc_state_bytes(l, kind);
            sum.read_bytes += count * formats->weight;
            sum.widened_bytes += formats->master > formats->gradient ? count * formats->master : 0;
            sum.copied_back_bytes += l->masters == TC_MASTERS_BESIDE && formats->master > 0
                                         ? count * (formats->master + formats->weight)
                                         : 0;
        }
        sum.tensors += weights->tensors;
    }
    return sum;
}

static tc_update update_of(const tc_lowering *l) {
    const tc_update_rule *rule = tc_update_rule_of(l->job->optimizer);
    if (rule->always_fused || (l->job->compile && l->traits.compiler == TC_XLA)) {
        return TC_UPDATE_FUSED;
    }
    tc_update usual = l->traits.update;
    bool alone = rule->never_fused || l->job->optimizer_in_backward || (l->cpu && usual == TC_UPDATE_FOREACH);
    return alone && usual != TC_UPDATE_EXPRESSIONS ? TC_UPDATE_LOOP : usual;
}

static tc_kernel *emit(tc_lowering *l, const char *name, tc_access access, double launches, double bytes,
                       double calls) {
    tc_kernel *kernel = tc_emit_stream(l, TC_FORWARD, name, access, bytes > 0 ? launches : 0, bytes);
    kernel->call = TC_CALL_TENSOR;
    kernel->calls = (float)calls;
    return kernel;
}

static void lower_optimizer(tc_lowering *l, const owned *mine) {
    /* A kernel over many tensors takes a few dozen at a launch, and the host looks at each for a moment. */
    static const double TENSORS_A_LAUNCH = 48, LOOK = 0.25;
    const tc_update_rule *rule = tc_update_rule_of(l->job->optimizer);
    double together = ceil(mine->tensors / TENSORS_A_LAUNCH), tensors = mine->tensors;
    /* The norm reads each gradient, and the scaling reads and writes it; so does a loss scaler's unscaling.
     */
    if (l->graph->tokens > 0 || l->traits.clips_gradients) {
        double passes = 3 + (l->job->precision == TC_AMP_FP16 ? 2 : 0);
        emit(l, "clipping", TC_AS_GRADIENTS, 2 * together, passes * mine->gradient_bytes, 2 * LOOK * tensors);
    }
    emit(l, "master copies", TC_AS_GRADIENTS, together, 1.5 * mine->widened_bytes + mine->copied_back_bytes,
         LOOK * tensors);
    switch (update_of(l)) {
    case TC_UPDATE_FUSED:
        emit(l, "update", TC_AS_STATE, rule->always_fused ? tensors : together,
             rule->fused_passes * mine->working_bytes, (rule->always_fused ? 8 : 1) * tensors);
        break;
    case TC_UPDATE_FOREACH:
        emit(l, "update", TC_AS_STATE, rule->eager_kernels * together,
             rule->eager_passes * mine->working_bytes, (1 + rule->eager_kernels * LOOK) * tensors);
        break;
    case TC_UPDATE_LOOP:
        emit(l, "update", TC_AS_STATE, together, rule->eager_passes * mine->working_bytes,
             rule->eager_kernels * tensors);
        break;
    default:
        emit(l, "update", TC_AS_STATE, tensors * ceil(rule->expression_passes / 4),
             rule->expression_passes * mine->working_bytes, 0);
    }
    emit(l, "moving average", TC_AS_STATE, together, l->job->ema * 3 * mine->working_bytes, tensors);
}

/* Muon (Jordan and others, 2024): each iteration takes A = X X', A A and B X, along a matrix's shorter side.
 */
static void lower_orthogonalization(tc_lowering *l, tc_section section) {
    double iterations = tc_update_rule_of(l->job->optimizer)->orthogonalizations;
    for (int i = 0; iterations > 0 && i < l->graph->op_count; i++) {
        const tc_op *op = &l->graph->ops[i];
        if (op->kind == TC_OP_LINEAR && !op->linear.head && l->roles[i].trains > 0 &&
            tc_section_of(l, op->block) == section) {
            double shorter = fmin((double)op->linear.inputs, (double)op->linear.outputs),
                   longer = fmax((double)op->linear.inputs, (double)op->linear.outputs);
            double matrices = (double)l->graph->blocks[op->block].repeat * l->roles[i].trains *
                              fmax(1, (double)op->linear.experts) / (l->shards[TC_DENSE] * l->tensor);
            tc_matmul matmul = {
                .count = 1, .rows = shorter, .columns = longer, .depth = shorter, .dtype = TC_IN_BF16};
            tc_emit_matmul(l, TC_FORWARD, "Newton-Schulz", matmul, 2 * iterations * matrices);
            matmul.columns = shorter;
            tc_emit_matmul(l, TC_FORWARD, "Newton-Schulz", matmul, iterations * matrices);
        }
    }
}

/* ZeRO-Offload (Ren and others, 2021): the host's CPUs update, and the weights come back. */
static void lower_host_update(tc_lowering *l, const owned *mine) {
    double streamed = tc_update_rule_of(l->job->optimizer)->fused_passes * mine->working_bytes;
    double returned = l->job->offload == TC_OFFLOAD_OPTIMIZER ? mine->read_bytes : 0;
    double sent = tc_holds_whole_gradients(l) ? mine->gradient_bytes : 0;
    tc_emit_collective(l, TC_FORWARD, TC_TIME_OFFLOAD, "update on the host",
                       (tc_collective){.bytes = streamed, .transfer = TC_HOST_UPDATE});
    tc_emit_collective(l, TC_FORWARD, TC_TIME_OFFLOAD, "weights from the host",
                       (tc_collective){.bytes = sent + returned, .transfer = TC_PINNED_COPY});
}

static void lower_temporaries(tc_lowering *l, const owned *all) {
    const tc_update_rule *rule = tc_update_rule_of(l->job->optimizer);
    tc_update update = update_of(l);
    double most =
        l->traits.update_elements > 0 && l->job->zero == 3 ? (double)l->traits.update_elements : INFINITY;
    double largest =
        fmin(all->weights, l->largest_trained > 0 ? l->largest_trained : all->weights / all->tensors);
    double temporaries = update == TC_UPDATE_FOREACH ? rule->temporaries * all->working_bytes
                         : update == TC_UPDATE_LOOP  ? 2 * largest * all->working_bytes / all->weights
                                                     : 0;
    tc_step_memory_run(l->step, "update", TC_EVERY_STAGE, 1, TC_BACKWARD);
    tc_step_allocate(l->step, TC_HOLDS_WORKSPACE, NULL, "fp32 gradients",
                     (tc_size){.fixed = all->widened_bytes * fmin(1, most / all->weights) / l->pipeline});
    tc_step_borrow(l->step, TC_HOLDS_WORKSPACE, NULL, "the optimizer's temporaries",
                   (tc_size){.fixed = temporaries / l->pipeline});
}

void tc_lower_update(tc_lowering *l) {
    bool updates = l->job->optimizer != TC_NO_OPTIMIZER, pages = tc_pages_state(l);
    owned all = {0};
    tc_step_phase(l->step, (tc_phase){.name = "update", .times = 1, .closing = true});
    l->part = TC_TIME_OPTIMIZER;
    for (tc_section section = TC_FRONT; section < TC_EVERY_STAGE; section++) {
        owned mine = owned_in(l, section);
        if (mine.weights <= 0) {
            continue;
        }
        tc_step_kernel_run(l->step, "update", section, 1);
        tc_lower_exchange(l, section);
        if (updates && tc_updates_on_host(l)) {
            lower_host_update(l, &mine);
        } else if (updates && !l->cpu) {
            lower_optimizer(l, &mine);
            lower_orthogonalization(l, section);
            tc_emit_collective(
                l, TC_FORWARD, TC_TIME_OFFLOAD, "paging",
                (tc_collective){.bytes = pages * 2 * mine.state_bytes, .transfer = TC_PINNED_COPY});
        }
        all.weights += mine.weights;
        all.tensors += mine.tensors;
        all.working_bytes += mine.working_bytes;
        all.widened_bytes += mine.widened_bytes;
    }
    if (l->cpu && all.tensors > 0) {
        tc_step_kernel_run(l->step, "update", TC_EVERY_STAGE, 1 / l->pipeline);
        tc_emit_kernel(l, TC_KERNEL_CPU_UPDATE, TC_FORWARD, "update", TC_CALL_TENSOR)->update =
            (tc_cpu_update){all.weights, all.tensors};
    }
    if (updates && all.weights > 0 && !tc_updates_on_host(l)) {
        lower_temporaries(l, &all);
    }
    l->part = TC_TIME_COMPUTE;
}
