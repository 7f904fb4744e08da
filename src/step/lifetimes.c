/* When each tensor of a block is allocated and freed. An output is workspace until its last reader has run,
 * and then either goes or stays for the backward pass. A gradient lives from its last reader to its producer.
 */
#include "step/lowering.h"

/* What a selective policy keeps of a Llama layer's saved bytes: attention's output and every other matmul's,
 * or the outputs of all its matmuls. */
static const double KEPT_SHARES[] = {
    [TC_KEEP_ALTERNATE] = 0.45, [TC_KEEP_MATMULS] = 0.6, [TC_REPEAT_ATTENTION] = 1};

/* One walk through a block. */
typedef struct {
    tc_lowering *l;
    const tc_block *block;
    int number;
    double kept;     /* the share of what its operators save that this walk keeps */
    bool rebuilds;   /* it is the second forward pass */
    bool checkpoint; /* the block's inputs are saved, whatever its operators do */
    bool offloads;
    tc_size workspace, saved, offloaded; /* net, so far */
    double whole_gradients, gradient_shards;
} walk;

static tc_size size_of(const tc_lowering *l, int index) {
    const tc_op *op = &l->graph->ops[index];
    const tc_role *role = &l->roles[index];
    bool is_weight = op->kind == TC_OP_CONSTANT && op->weight_count > 0;
    return is_weight || role->chunked || role->absorbed ? (tc_size){0}
                                                        : tc_sized(l, op, tc_output_bytes(l, op, role));
}

static void add_workspace(walk *w, int index, const char *name, tc_size size) {
    w->workspace = tc_size_plus(w->workspace, size);
    tc_step_allocate(w->l->step, TC_HOLDS_WORKSPACE, w->l->graph->ops[index].name, name, size);
}

static bool is_outer(const walk *w, int storage) {
    return w->l->graph->ops[storage].block != w->number;
}

static double share_of_a_repeat(const walk *w, int storage) {
    bool shared = is_outer(w, storage) && !tc_is_fed_back(w->l, w->number, storage);
    return shared ? 1 / (double)w->block->repeat : 1;
}

static void save(walk *w, int index, const char *name, tc_size size) {
    tc_size *sum = w->offloads ? &w->offloaded : &w->saved;
    *sum = tc_size_plus(*sum, size);
    tc_step_allocate(w->l->step, w->offloads ? TC_HOLDS_HOST : TC_HOLDS_ACTIVATIONS,
                     w->l->graph->ops[index].name, name, size);
}

/* The share of a storage that stays once its last reader, in this block, has run. */
static double saved_share(const walk *w, int storage) {
    const tc_role *role = &w->l->roles[storage];
    if (w->checkpoint && is_outer(w, storage)) {
        return w->rebuilds ? 0 : 1;
    }
    bool is_input = w->l->graph->ops[storage].kind == TC_OP_INPUT;
    return is_input ? !w->rebuilds : role->kept * w->kept;
}

/* Calls `visit` once for each storage that the operator reads or writes. */
static void each_storage(walk *w, int index, void (*visit)(walk *, int index, int storage)) {
    tc_lowering *l = w->l;
    const tc_op *op = &l->graph->ops[index];
    l->visits++;
    for (int i = 0; i <= op->input_count; i++) {
        int storage = l->roles[i < op->input_count ? op->inputs[i] : index].storage;
        if (l->roles[storage].visit != l->visits) {
            l->roles[storage].visit = l->visits;
            visit(w, index, storage);
        }
    }
}

static void retire(walk *w, int index, int storage) {
    if (w->l->roles[storage].last_user == index) {
        tc_size size = size_of(w->l, storage);
        if (!(w->rebuilds && is_outer(w, storage))) {
            add_workspace(w, storage, "output", tc_size_times(size, -1));
        }
        save(w, storage, "saved output",
             tc_size_times(size, saved_share(w, storage) * share_of_a_repeat(w, storage)));
    }
}

static void run_forward(walk *w) {
    tc_lowering *l = w->l;
    tc_step *step = l->step;
    for (int i = w->block->first_op; i < w->block->first_op + w->block->op_count; i++) {
        const tc_op *op = &l->graph->ops[i];
        const tc_role *role = &l->roles[i];
        if (role->skipped) {
            continue;
        }
        if (role->storage == i) {
            add_workspace(w, i, "output", size_of(l, i));
        }
        save(w, i, "saved tensors", tc_size_times(role->own, w->kept));
        tc_step_allocate(step, TC_HOLDS_ACTIVATIONS, op->name, "cast weights",
                         (tc_size){.fixed = role->cast_bytes * w->kept});
        tc_step_allocate(step, TC_HOLDS_CACHED, op->name, "gathered input",
                         tc_size_times(role->cached, w->rebuilds ? 0 : w->kept));
        tc_size scratch =
            tc_size_plus(role->scratch[TC_FORWARD], tc_size_times(role->own, w->rebuilds ? 0 : 1 - w->kept));
        tc_step_borrow(step, TC_HOLDS_WORKSPACE, op->name, "scratch", scratch);
        each_storage(w, i, retire);
    }
}

/* A repeat leaves as much workspace as it found. */
static void balance(walk *w) {
    if (w->block->repeat > 1) {
        tc_step_release(w->l->step, TC_HOLDS_WORKSPACE, w->block->name, "output", w->workspace);
    }
}

static walk start_walk(tc_lowering *l, int number, bool recomputed) {
    const tc_block *block = &l->graph->blocks[number];
    bool body = tc_section_of(l, number) == TC_BODY, learns = !l->use.no_gradients;
    bool flows = false;
    for (int i = block->first_op; i < block->first_op + block->op_count && !flows; i++) {
        flows = l->roles[i].takes > 0;
    }
    walk w = {l, block, number, .kept = 1, .offloads = l->job->offload_activations && block->layer && learns};
    if (recomputed && !l->marks_layers && !block->checkpointed) {
        w.kept = fmin(1, 2 / l->layers); /* each segment's input, and one segment rebuilt */
    } else if (recomputed) {
        w.kept = 0;
        w.checkpoint = flows;
    } else if (body && learns && l->job->recompute == TC_RECOMPUTE_SELECTIVE && !tc_selects_attention(l)) {
        w.kept = KEPT_SHARES[l->traits.selective];
    }
    return w;
}

/* Autocast keeps its copy of each trained weight until the forward pass ends, even in a recomputed layer. */
static double cached_casts(const walk *w) {
    double bytes = 0;
    for (int i = w->block->first_op; i < w->block->first_op + w->block->op_count; i++) {
        bytes += w->l->roles[i].cast_bytes * w->l->roles[i].trains * (1 - w->kept);
    }
    return bytes;
}

tc_size tc_forward_lifetimes(tc_lowering *l, int block) {
    double recomputed = tc_recomputed_share(l, block);
    tc_size offloaded = {0};
    for (int again = 1; again >= 0; again--) {
        double repeat = (double)l->graph->blocks[block].repeat * (again ? recomputed : 1 - recomputed);
        if (repeat > 0) {
            walk w = start_walk(l, block, again);
            tc_step_memory_run(l->step, w.block->name, tc_section_of(l, block), repeat, TC_FORWARD);
            run_forward(&w);
            balance(&w);
            double cached = l->autocast && l->pipeline == 1 ? cached_casts(&w) : 0;
            tc_step_allocate(l->step, TC_HOLDS_BUFFERS, NULL, "autocast's cache", (tc_size){.fixed = cached});
            l->cached_casts += cached * repeat;
            l->step->saved =
                tc_size_plus(l->step->saved, tc_size_times(w.saved, l->use.no_gradients ? 0 : repeat));
            offloaded = tc_size_plus(offloaded, tc_size_times(w.offloaded, repeat));
        }
    }
    return offloaded;
}

static void add_gradient(walk *w, int index, int storage) {
    const tc_role *role = &w->l->roles[storage];
    if (storage == w->l->roles[index].storage) {
        return;
    }
    if (role->last_gradient == index) {
        add_workspace(w, storage, "gradient", size_of(w->l, storage));
    }
}

static void free_saved(walk *w, int index, int storage) {
    const tc_role *role = &w->l->roles[storage];
    if (role->last_user == TC_NO_OP || w->l->graph->ops[role->last_user].block != w->number) {
        return;
    }
    bool kept_here = role->keeper != TC_NO_OP && w->l->graph->ops[role->keeper].block == w->number;
    if (index == (kept_here ? role->keeper : role->last_user)) {
        double share = w->checkpoint && is_outer(w, storage)           ? 1
                       : w->l->graph->ops[storage].kind == TC_OP_INPUT ? 0
                                                                       : role->kept * w->kept;
        tc_step_release(w->l->step, TC_HOLDS_ACTIVATIONS, w->l->graph->ops[storage].name, "saved output",
                        tc_size_times(size_of(w->l, storage), share * share_of_a_repeat(w, storage)));
    }
}

/* A gradient that is not there yet stays; one that is there takes the new one in. Sharded, the whole one
 * waits for the end of its layer. */
static void add_weight_gradient(walk *w, const tc_op *op, tc_trained_kind kind, double elements,
                                bool later_user) {
    tc_lowering *l = w->l;
    const tc_formats *formats = &l->formats[kind];
    tc_spread spread = op->kind == TC_OP_LINEAR && op->linear.experts > 0 ? TC_ROUTED : TC_DENSE;
    tc_size fresh = {.fixed = elements * formats->weight};
    if (!tc_holds_whole_gradients(l)) {
        w->whole_gradients += fresh.fixed;
        w->gradient_shards += tc_gradients_stay(l) || tc_updates_on_host(l) || later_user
                                  ? 0
                                  : elements * formats->gradient / l->shards[spread];
        tc_step_allocate(l->step, TC_HOLDS_BUFFERS, NULL, "unsharded gradients", fresh);
    } else if (!tc_gradients_stay(l) && !l->job->optimizer_in_backward && !later_user) {
        tc_step_allocate(l->step, TC_HOLDS_GRADIENTS, NULL, "gradients",
                         (tc_size){.fixed = elements * formats->gradient});
    } else if (later_user) {
        tc_step_allocate(l->step, TC_HOLDS_LOGITS, op->name, "gradient of a tied weight", fresh);
    } else if (!(l->traits.fused_accumulation && op->kind == TC_OP_LINEAR)) {
        tc_step_borrow(l->step, TC_HOLDS_WORKSPACE, op->name, "weight's gradient", fresh);
    }
}

static void add_weight_gradients(walk *w, int index) {
    tc_lowering *l = w->l;
    const tc_op *op = &l->graph->ops[index];
    const tc_role *role = &l->roles[index];
    bool routed = op->kind == TC_OP_LINEAR && op->linear.experts > 0;
    double ranks = (routed ? l->expert : 1) * (op->split == TC_SPLIT_NONE ? 1
                                               : routed                   ? l->expert_tensor
                                                                          : l->tensor);
    double once = w->block->shares_weights ? 1 / (double)w->block->repeat : 1, elements = 0;
    for (int i = 0; role->trains > 0 && i < op->weight_count; i++) {
        const tc_weight *weight = &l->graph->weights[op->weights[i]];
        bool tied = weight->op != index && l->pipeline == 1 && !l->traits.unties_head && !role->copied;
        if (tied && op->kind == TC_OP_LINEAR && op->linear.head) {
            add_weight_gradient(w, op, TC_OWN_WEIGHTS, (double)weight->elements / ranks, true);
        } else if (!tied) {
            elements += (double)weight->elements;
        }
    }
    if (op->kind == TC_OP_EMBEDDING && op->sparse) {
        elements = fmin(elements, tc_elements(l, op));
    }
    if (elements > 0) {
        add_weight_gradient(w, op, TC_OWN_WEIGHTS, elements * role->trains * once / ranks, false);
    }
    if (role->adapted > 0) {
        add_weight_gradient(w, op, TC_ADAPTERS, role->adapter_params * role->adapted * once / ranks, false);
    }
}

static void run_backward(walk *w) {
    tc_lowering *l = w->l;
    tc_step *step = l->step;
    for (int i = w->block->first_op + w->block->op_count - 1; i >= w->block->first_op; i--) {
        const tc_op *op = &l->graph->ops[i];
        const tc_role *role = &l->roles[i];
        if (role->skipped) {
            continue;
        }
        tc_size gradient =
            tc_size_times(size_of(l, i), role->storage == i && role->last_gradient != TC_NO_OP ? -1 : 0);
        /* A sum hands its own gradient on. */
        bool hands_on = op->kind == TC_OP_ELEMENTWISE && !op->multiplies;
        add_workspace(w, i, "gradient", tc_size_times(gradient, hands_on));
        each_storage(w, i, add_gradient);
        if (role->takes > 0) {
            add_weight_gradients(w, i);
            tc_step_borrow(step, TC_HOLDS_WORKSPACE, op->name, "scratch", role->scratch[TC_BACKWARD]);
        }
        if (role->takes > 0 && op->kind == TC_OP_CONV && !l->cpu) {
            tc_step_borrow(step, TC_HOLDS_LIBRARY, op->name, "cuDNN's workspace", size_of(l, i));
        }
        add_workspace(w, i, "gradient", tc_size_times(gradient, !hands_on));
        tc_step_release(step, TC_HOLDS_ACTIVATIONS, op->name, "saved tensors",
                        tc_size_times(role->own, w->kept));
        tc_step_release(step, TC_HOLDS_ACTIVATIONS, op->name, "cast weights",
                        (tc_size){.fixed = role->cast_bytes * w->kept});
        each_storage(w, i, free_saved);
    }
}

/* The layer's gradients are joined into one buffer, which is scattered. */
static void scatter_gradients(walk *w) {
    tc_lowering *l = w->l;
    if (w->whole_gradients > 0) {
        const tc_formats *formats = &l->formats[l->adapts ? TC_ADAPTERS : TC_OWN_WEIGHTS];
        bool flattens = l->traits.hooks == TC_HOOKS_LAYER && l->marks_layers;
        tc_step_allocate(l->step, TC_HOLDS_GRADIENTS, NULL, "gradients",
                         (tc_size){.fixed = w->gradient_shards});
        tc_step_borrow(
            l->step, TC_HOLDS_BUFFERS, NULL, "reduce-scatter's input",
            (tc_size){.fixed = flattens * w->whole_gradients * formats->reduced / formats->weight});
        tc_step_release(l->step, TC_HOLDS_BUFFERS, NULL, "unsharded gradients",
                        (tc_size){.fixed = w->whole_gradients});
    }
}

/* Brings back what the forward pass dropped or sent to the host. */
static void rebuild(walk *w) {
    tc_step *step = w->l->step;
    if (w->offloads) {
        walk counted = *w;
        tc_step discarded = {0};
        w->l->step = &discarded;
        run_forward(&counted);
        w->l->step = step;
        tc_step_release(step, TC_HOLDS_HOST, NULL, "offloaded activations", counted.offloaded);
        tc_step_allocate(step, TC_HOLDS_ACTIVATIONS, NULL, "offloaded activations", counted.offloaded);
    }
    if (w->kept < 1 && (w->l->marks_layers || w->block->checkpointed)) {
        walk again = {
            w->l, w->block, w->number, .kept = 1 - w->kept, .rebuilds = true, .checkpoint = w->checkpoint};
        run_forward(&again);
        tc_step_release(step, TC_HOLDS_WORKSPACE, w->block->name, "output", again.workspace);
        w->kept = 1;
    }
}

void tc_backward_lifetimes(tc_lowering *l, int block) {
    double recomputed = tc_recomputed_share(l, block);
    for (int again = 0; again <= 1; again++) {
        double repeat = (double)l->graph->blocks[block].repeat * (again ? recomputed : 1 - recomputed);
        if (repeat > 0) {
            walk w = start_walk(l, block, again);
            tc_step_memory_run(l->step, w.block->name, tc_section_of(l, block), repeat, TC_BACKWARD);
            rebuild(&w);
            run_backward(&w);
            scatter_gradients(&w);
            balance(&w);
        }
    }
}
