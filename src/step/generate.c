/* A round of generation is one pass over the prompts, and then one pass of a single position for each further
 * token. Both are the model's ordinary forward kernels on that many rows; attention reads a cache instead,
 * and the head sees only the last position. From transformers' generation/utils.py and cache_utils.py, and
 * TRL's generation/vllm_generation.py. */
#include "step/generate.h"

#include "base/notes.h"
#include "base/units.h"
#include "job/workload.h"
#include "step/lowering.h"

/* No measurement backs these phases. This spread makes their 80% interval about a factor of 2 each way. */
static const double UNMEASURED_SPREAD = 0.5;

/* The default of `trl vllm-serve`. */
static const double SERVER_MEMORY = 0.9;

/* Sampling casts the logits to fp32, scales them, takes their softmax and draws; around it, generate()
 * extends the ids and masks and tests for the end. */
static const double SAMPLING_PASSES = 8, SAMPLING_LAUNCHES = 30;

/* The model as it generates, on one device. */
typedef struct {
    tc_scenario scenario;
    const tc_job *job; /* the trainer's */
    const tc_graph *graph;
    bool vllm;
    double prompt, completion; /* tokens */
    double rows, waves;        /* completions at a time, and how many such a round takes */
    double sharing;            /* completions that share a prompt's pass and cache */
    double weight_bytes;       /* whole */
    double element_bytes;      /* of the cache */
    double cache_bytes;        /* of one finished completion */
    double budget_bytes;       /* vLLM's */
} generator;

static double cached_keys(const tc_attention *a, double length) {
    return a->window > 0 ? fmin((double)a->window, length) : length;
}

static double position_bytes(const generator *g, const tc_attention *a) {
    double heads = fmax(1, (double)a->kv_heads / (double)g->scenario.job.tensor_parallel);
    return heads * (double)(a->key_width + a->value_width) * g->element_bytes;
}

static double cache_bytes(const generator *g) {
    double bytes = 0;
    for (const tc_op *op = g->graph->ops; op < g->graph->ops + g->graph->op_count; op++) {
        double repeat = (double)g->graph->blocks[op->block].repeat;
        if (op->kind == TC_OP_ATTENTION && op->attention.causal) {
            bytes += repeat * position_bytes(g, &op->attention) *
                     cached_keys(&op->attention, g->prompt / g->sharing + g->completion);
        } else if (op->kind >= TC_OP_SELECTIVE_SCAN && op->kind <= TC_OP_LINEAR_ATTENTION) {
            bytes += repeat * (double)op->scan.heads * (double)op->scan.key_width *
                     (double)op->scan.value_width * sizeof(float);
        }
    }
    return bytes;
}

/* The trainer gathers sharded weights first. vLLM has its own copy in 16 bits, with adapters merged. */
static void describe_job(tc_job *job, bool vllm) {
    job->zero = job->shard_group = 0;
    job->offload = TC_NO_OFFLOAD;
    job->offload_activations = job->host_copy = job->chunked_loss = job->compile = job->sequence_parallel =
        false;
    job->recompute = TC_NO_RECOMPUTE;
    if (vllm) {
        job->devices = job->tensor_parallel = job->rollout_parallel > 0 ? job->rollout_parallel : 1;
        job->pipeline_parallel = job->context_parallel = job->expert_parallel = 1;
        job->precision = job->precision == TC_AMP_FP16 || job->precision == TC_FP16 ? TC_FP16 : TC_BF16;
        job->upcast_base = false;
        job->fused_norm = true;
    }
}

static void open_generator(generator *g, const tc_scenario *scenario, const tc_graph *graph, double prompt,
                           double completion) {
    const tc_job *job = &scenario->job;
    *g = (generator){*scenario, job, graph, job->rollout == TC_ROLLOUT_VLLM, prompt, completion, .waves = 1};
    describe_job(&g->scenario.job, g->vllm);
    g->sharing = g->vllm ? fmax(1, (double)job->generations) : 1;
    tc_step unused = {0};
    tc_lowering l;
    if (tc_lowering_open(&l, &unused, &g->scenario, (tc_model_use){.graph = graph, .frozen = true})) {
        for (tc_section section = TC_FRONT; section < TC_EVERY_STAGE; section++) {
            g->weight_bytes += tc_read_bytes(&l, &l.weights[section][TC_DENSE]) +
                               tc_read_bytes(&l, &l.weights[section][TC_ROUTED]);
        }
        /* Under autocast the keys are fp32 once rotated, and the values 16 bits. */
        g->element_bytes = l.autocast ? (sizeof(float) + l.operand_bytes) / 2 : l.operand_bytes;
    }
    tc_lowering_close(&l);
    g->cache_bytes = cache_bytes(g);
    double replicas = (double)job->devices /
                      (double)(job->tensor_parallel * job->pipeline_parallel * job->context_parallel);
    g->rows = tc_round_completions(job) * (job->rollout_server ? replicas
                                           : g->vllm           ? (double)g->scenario.job.devices
                                                               : 1);
    if (g->vllm) {
        g->budget_bytes =
            (job->rollout_memory > 0 ? job->rollout_memory : SERVER_MEMORY) * scenario->device->memory_bytes;
        g->waves =
            ceil(g->rows / fmax(1, floor((g->budget_bytes - g->weight_bytes) / fmax(1, g->cache_bytes))));
        g->rows /= g->waves;
    }
}

/* `queries` new positions of each of `rows`, over `length` positions in all. */
static void lower_cached_attention(tc_lowering *l, const generator *g, const tc_op *op, double rows,
                                   double queries, double length) {
    enum { TILE = 64 }; /* decoding kernels split the keys, and so fill their tiles however few the queries */
    const tc_attention *a = &op->attention;
    double keys = queries > 1 ? length : cached_keys(a, length), bytes = rows * keys * position_bytes(g, a);
    double heads = rows * (double)a->heads / l->tensor, key_width = (double)a->key_width,
           value_width = (double)a->value_width;
    /* With a padding mask, transformers repeats grouped keys for every query head. */
    double copies = g->vllm || l->job->attention >= TC_FLASH ? 1 : (double)a->heads / (double)a->kv_heads;
    tc_step_kernel_run(l->step, "cache", TC_BODY, (double)l->graph->blocks[op->block].repeat);
    if (l->cpu || (!g->vllm && l->job->attention == TC_EAGER)) {
        tc_emit_matmul(l, TC_FORWARD, "scores", (tc_matmul){heads, queries, keys, key_width, l->dtype}, 1);
        tc_emit_matmul(l, TC_FORWARD, "weighted sum",
                       (tc_matmul){heads, queries, value_width, keys, l->dtype}, 1);
    } else {
        tc_emit_kernel(l, TC_KERNEL_ATTENTION, TC_FORWARD, "attention", TC_CALL_MATMUL)->attention =
            (tc_fused_attention){.heads = heads * queries / TILE,
                                 .queries = TILE,
                                 .keys = keys,
                                 .visible_keys = queries > 1 ? keys / 2 : keys,
                                 .key_width = key_width,
                                 .value_width = value_width,
                                 .moved_elements = heads * queries * (key_width + value_width) +
                                                   copies * bytes / g->element_bytes,
                                 .dtype = l->dtype,
                                 .version = 2};
    }
    if (!g->vllm) { /* DynamicCache concatenates, so it copies all of itself */
        tc_emit_stream(l, TC_FORWARD, "cache", TC_CONTIGUOUSLY, 2, 2 * bytes);
        tc_emit_stream(l, TC_FORWARD, "repeat of keys", TC_STRIDED, 2 * (copies > 1), (1 + copies) * bytes);
    }
}

static void lower_sampling(tc_lowering *l, const generator *g, double rows) {
    if (l->head == l->graph->ops + l->graph->op_count) {
        return;
    }
    double words = (double)l->head->linear.outputs;
    tc_matmul head = {.count = 1,
                      .rows = rows,
                      .columns = words / l->tensor,
                      .depth = (double)l->head->linear.inputs,
                      .dtype = l->dtype};
    tc_step_kernel_run(l->step, "sampling", TC_BACK, 1);
    tc_emit_matmul(l, TC_FORWARD, "head", head, 1);
    tc_emit_stream(l, TC_FORWARD, "sampling", TC_AS_LOGITS, SAMPLING_LAUNCHES,
                   SAMPLING_PASSES * rows * words * sizeof(float));
    if (!g->vllm) {
        tc_emit_stream(l, TC_FORWARD, "cast of the head", TC_CONTIGUOUSLY, l->autocast,
                       head.columns * head.depth * (sizeof(float) + l->operand_bytes));
    }
}

static void lower_positions(tc_step *step, const generator *g, double rows, double queries, double length) {
    size_t first = step->kernels.count;
    double model_flops = step->model_flops;
    double sequences = rows * queries / (double)g->graph->tokens / (double)g->job->batch_size;
    tc_lowering l;
    if (tc_lowering_open(
            &l, step, &g->scenario,
            (tc_model_use){
                .graph = g->graph, .sequences = sequences, .no_gradients = true, .frozen = g->vllm})) {
        for (const tc_op *op = g->graph->ops; op < g->graph->ops + g->graph->op_count; op++) {
            l.roles[op - g->graph->ops].skipped |=
                op >= l.head || (op->kind == TC_OP_ATTENTION && op->attention.causal);
        }
        l.traits.waits_each_pass = false;
        l.traits.fused_projections |= g->vllm;
        tc_lower_forward(&l);
        tc_lower_backward(&l);
        for (const tc_op *op = g->graph->ops; op < l.head; op++) {
            if (op->kind == TC_OP_ATTENTION && op->attention.causal) {
                lower_cached_attention(&l, g, op, rows, queries, length);
            }
        }
        lower_sampling(&l, g, rows);
    }
    tc_lowering_close(&l);
    for (size_t i = first; g->vllm && i < step->kernels.count; i++) {
        tc_kernel *kernel = &step->kernels.items[i];
        kernel->calls = 0; /* CUDA graphs */
        if (kernel->kind == TC_KERNEL_COLLECTIVE && g->job->rollout_server) {
            kernel->kind = TC_KERNEL_NONE; /* the server's links are not the job's */
        }
    }
    step->model_flops = model_flops; /* MFU is of training */
}

/* After each update the trainer hands every weight to vLLM: through the slot to a server, or from the host
 * after sleep. */
static void lower_weight_sync(tc_step *step, const generator *g) {
    tc_kernel kernel = {
        .name = "weights to vLLM", .runs = 1, .kind = TC_KERNEL_STREAM, .part = TC_TIME_COMPUTE};
    kernel.stream = (tc_streaming){.bytes = 2 * g->weight_bytes, .launches = 1};
    bool copies = g->job->rollout_server || g->job->rollout_sleep;
    if (copies || (g->job->zero == 3 && g->job->devices > 1)) {
        kernel.kind = TC_KERNEL_COLLECTIVE;
        kernel.part = copies ? TC_TIME_OFFLOAD : TC_TIME_DATA_PARALLEL;
        kernel.collective = (tc_collective){.bytes = g->weight_bytes,
                                            .ranks = (double)g->job->devices,
                                            .stride = 1,
                                            .pieces = 1,
                                            .transfer = copies ? TC_PINNED_COPY : TC_ALL_GATHER};
    }
    tc_step_kernel_run(step, "weights", TC_EVERY_STAGE, 1);
    *tc_step_kernel(step) = kernel;
}

static void hold_engine(tc_step *step, const tc_scenario *scenario, tc_holds holds) {
    double bytes =
        scenario->job.rollout_server ? 0 : scenario->job.rollout_memory * scenario->device->memory_bytes;
    tc_step_memory_run(step, "vLLM", TC_EVERY_STAGE, 1, TC_FORWARD);
    tc_step_allocate(step, holds, NULL, "vLLM's weights and cache", (tc_size){.fixed = bytes});
}

void tc_lower_engine(tc_step *step, const tc_scenario *scenario) {
    if (scenario->job.rollout == TC_ROLLOUT_VLLM && !scenario->job.rollout_sleep) {
        hold_engine(step, scenario, TC_HOLDS_BUFFERS);
    }
}

static void lower_memory(tc_step *step, const generator *g) {
    if (g->vllm) {
        tc_step_memory_run(step, "weights", TC_EVERY_STAGE, 1, TC_FORWARD);
        tc_step_borrow(
            step, TC_HOLDS_WORKSPACE, NULL, "weights on their way to vLLM",
            (tc_size){.fixed = g->weight_bytes / fmax(1, (double)tc_graph_counts(g->graph).layers)});
        if (g->job->rollout_sleep) {
            hold_engine(step, &g->scenario, TC_HOLDS_WORKSPACE);
        }
        return;
    }
    tc_step_memory_run(step, "cache", TC_EVERY_STAGE, 1, TC_FORWARD);
    tc_step_allocate(step, TC_HOLDS_WORKSPACE, NULL, "gathered weights",
                     (tc_size){.fixed = g->job->zero == 3 ? g->weight_bytes : 0});
    tc_step_allocate(step, TC_HOLDS_ACTIVATIONS, NULL, "key/value cache",
                     (tc_size){.each = g->cache_bytes * tc_round_passes(g->job)});
    lower_positions(step, g, g->rows, g->prompt, g->prompt);
}

void tc_lower_generation(tc_step *step, const tc_scenario *scenario, const tc_graph *graph, double prompt_len,
                         double completion_len) {
    const tc_job *job = &scenario->job;
    generator g;
    open_generator(&g, scenario, graph, prompt_len, completion_len);
    double rounds = (double)job->grad_accum / (tc_round_passes(job) * fmax(1, (double)job->iterations));
    tc_phase phase = {.name = "generate",
                      .times = rounds * g.waves,
                      .closing = true,
                      .uncompiled = true,
                      .spread = UNMEASURED_SPREAD};
    tc_step_phase(step, phase);
    if (step->wants & TC_WANTS_MEMORY) {
        lower_memory(step, &g);
        return;
    }
    lower_positions(step, &g, g.rows / g.sharing, g.prompt, g.prompt);
    phase.times *= g.completion - 1;
    tc_step_phase(step, phase);
    lower_positions(step, &g, g.rows, 1, g.prompt + g.completion / 2);
    if (g.vllm) {
        phase.times = fmin(1, rounds);
        tc_step_phase(step, phase);
        lower_weight_sync(step, &g);
    }
}

tc_status tc_check_generation(const tc_scenario *scenario, json_t *notes, tc_error *err) {
    const tc_job *job = &scenario->job;
    if (!tc_job_generates(job)) {
        return TC_OK;
    }
    if (job->pipeline_parallel > 1 || job->context_parallel > 1) {
        return tc_bad_input(
            err, "generation under pipeline_parallel or context_parallel is not modelled; leave them out");
    }
    tc_note(notes, "Generation is forecast from its kernels alone: no measurement backs it, so the interval "
                   "is wider. Reward functions are not counted.");
    if (job->rollout != TC_ROLLOUT_VLLM) {
        return TC_OK;
    }
    if (!job->rollout_server && job->rollout_parallel > 0 && job->devices % job->rollout_parallel != 0) {
        return tc_bad_input(err, "rollout_parallel is %lld, which does not divide devices (%lld)",
                            (long long)job->rollout_parallel, (long long)job->devices);
    }
    generator g;
    open_generator(&g, scenario, scenario->graph, (double)job->prompt_len, (double)job->completion_len);
    if (g.weight_bytes + g.cache_bytes > g.budget_bytes) {
        return tc_bad_input(err,
                            "vLLM would not start: its weights and one completion need %s, and it gets %s of "
                            "the %s; raise rollout_memory or rollout_parallel",
                            tc_format_bytes(g.weight_bytes + g.cache_bytes).text,
                            tc_format_bytes(g.budget_bytes).text, scenario->device->name);
    }
    if (job->rollout_server) {
        tc_note(notes,
                "vLLM's server is taken to run on %lld more %s, which the cost leaves out; rollout_parallel "
                "changes that.",
                (long long)g.scenario.job.devices, scenario->device->name);
    }
    return TC_OK;
}
