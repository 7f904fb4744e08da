/* From passes to a step: the host, sharding, the pipeline, the exchange of gradients and the update. */
#include "cost/cpu.h"
#include "cost/interval.h"
#include "cost/links.h"
#include "cost/pass.h"
#include "cost/weights.h"

/* The last bucket of gradients is ready only when the backward pass ends. */
static const double HIDEABLE_SHARE = 0.9;

/* Of a micro-batch, waits included. */
static const double BACKWARD_SHARE = 2.0 / 3;

typedef struct {
    const tc_recipe *recipe;
    tc_pass passes[TC_SECTION_COUNT];
    tc_inventory inventory;
    double kernel_scale, host_scale;
    double queue_s; /* see tc_walk_passes */
    tc_group shards, routed_shards;
} step;

/* One micro-batch on one pipeline stage. */
typedef struct {
    double part_s[TC_TIME_PART_COUNT];
    double total_s, convolution_s;
    double host_bound_s; /* how much total_s would grow for each unit of relative growth in host time */
    tc_holding holding;
} stage;

static double holding_bytes(const tc_recipe *recipe, const tc_holding *holding) {
    return tc_stored_bytes(recipe, &holding->dense) + tc_stored_bytes(recipe, &holding->routed);
}

static double gather_weights_s(const step *s, const tc_holding *holding, double pieces) {
    return tc_gather_s(&s->shards, tc_stored_bytes(s->recipe, &holding->dense), pieces) +
           tc_gather_s(&s->routed_shards, tc_stored_bytes(s->recipe, &holding->routed), pieces);
}

static double gather_trained_s(const step *s, const tc_holding *holding, double bytes, double pieces) {
    return tc_gather_s(&s->shards, holding->dense.trained * bytes, pieces) +
           tc_gather_s(&s->routed_shards, holding->routed.trained * bytes, pieces);
}

/* ZeRO 2 scatters each layer's gradients as they appear; ZeRO 3 also gathers its weights before each pass.
 * Both run beside the neighbouring layer, except at the ends of the model. */
static double sharding_s(double *traffic_s, const step *s, const stage *whole, double layers) {
    const tc_pass *body = &s->passes[TC_BODY];
    const tc_recipe *recipe = s->recipe;
    if (recipe->job->zero < 2 || recipe->shards == 1) {
        return 0;
    }
    tc_holding inner = tc_stage_holding(recipe, &s->inventory, layers, false, false);
    double gathers = recipe->job->zero == 3, share = layers / recipe->layers;
    double gather_s = gathers * gather_weights_s(s, &inner, layers);
    double scatter_s = gather_trained_s(s, &inner, recipe->reduced_bytes, layers);
    double ends_s = gathers * gather_weights_s(s, &whole->holding, layers + 1) - gather_s +
                    gather_trained_s(s, &whole->holding, recipe->reduced_bytes, layers + 1) - scatter_s;
    double hidden = 1 - 1 / fmax(layers, 1);
    *traffic_s = 2 * gather_s + scatter_s;
    return tc_exposed_s(recipe, hidden * gather_s, share * body->forward_s) +
           tc_exposed_s(recipe, hidden * (gather_s + scatter_s),
                        share * (body->backward_s + body->recompute_s)) +
           (1 - hidden) * *traffic_s + ends_s;
}

/* Clearing gradients, and adding each micro-batch's to those before it. */
static double gradient_s(const step *s, const tc_holding *holding) {
    const tc_recipe *recipe = s->recipe;
    if (recipe->cpu || recipe->tensorflow || recipe->harness.kernels_only) {
        return 0;
    }
    double later = 1 - 1 / (double)recipe->job->grad_accum;
    double weights = recipe->job->zero >= 2 ? tc_owned_weights(recipe, holding)
                                            : holding->dense.trained + holding->routed.trained;
    /* Megatron-Core's products add into the gradient themselves. */
    double passes =
        recipe->megatron && !recipe->legacy ? 1.5 : later * 3 + (1 - later) * recipe->c->gradient_passes;
    return weights * recipe->gradient_bytes * passes / recipe->device->bandwidth * s->kernel_scale;
}

/* The host launches ahead of the device, so the slower of the two sets the pace, but for their swings.
 * Joining the queue's time with the shorter one keeps the result from falling when either grows. */
static void wait_for_host(stage *result, const step *s, double host_s) {
    const tc_recipe *recipe = s->recipe;
    if (host_s <= 0) {
        return;
    }
    double device_s = result->total_s,
           sharpness = 1 + (recipe->language ? recipe->c->host_sharpness : recipe->c->host_sharpness_other);
    double queue_s = fmax(fmax(device_s, host_s), recipe->job->devices == recipe->copies ? s->queue_s : 0);
    result->total_s = queue_s * pow(1 + pow(fmin(device_s, host_s) / queue_s, sharpness), 1 / sharpness);
    result->part_s[TC_TIME_HOST] += result->total_s - device_s;
    result->host_bound_s = result->total_s / (1 + pow(device_s / host_s, sharpness));
}

/* Weights come over for each pass. Prefetching is taken to have a quarter of the compute to hide behind,
 * of that which collectives have not claimed. */
static double offloaded_weights_s(const step *s, const stage *result, double claimed_s) {
    const tc_recipe *recipe = s->recipe;
    if (recipe->job->offload != TC_OFFLOAD_PARAMETERS) {
        return 0;
    }
    double bytes = holding_bytes(recipe, &result->holding) / (recipe->job->zero == 3 ? recipe->shards : 1);
    return tc_exposed_s(recipe, 2 * bytes / (recipe->c->offload_link_share * recipe->device->host_rate),
                        fmax(0, result->part_s[TC_TIME_COMPUTE] - claimed_s) / 4);
}

static stage run_stage(const step *s, double layers, bool first, bool last) {
    const tc_recipe *recipe = s->recipe;
    const tc_job *job = recipe->job;
    const double shares[TC_SECTION_COUNT] = {first, layers / recipe->layers, last};
    stage result = {.holding = tc_stage_holding(recipe, &s->inventory, layers, first, last)};
    double *part_s = result.part_s, host_s = 0, sharding_traffic_s = 0;
    for (int i = 0; i < TC_SECTION_COUNT; i++) {
        const tc_pass *pass = &s->passes[i];
        double backward_s = recipe->harness.forward_only ? 0 : pass->backward_s;
        part_s[TC_TIME_COMPUTE] += shares[i] * (pass->forward_s + backward_s);
        part_s[TC_TIME_RECOMPUTE] += shares[i] * pass->recompute_s;
        part_s[TC_TIME_TENSOR_PARALLEL] += shares[i] * pass->tensor_s;
        part_s[TC_TIME_CONTEXT_PARALLEL] += shares[i] * pass->context_s;
        part_s[TC_TIME_EXPERT_PARALLEL] += shares[i] * pass->expert_s;
        result.convolution_s += shares[i] * pass->convolution_s;
        host_s += shares[i] * pass->host_s;
    }
    part_s[TC_TIME_COMPUTE] += gradient_s(s, &result.holding);
    part_s[TC_TIME_DATA_PARALLEL] = sharding_s(&sharding_traffic_s, s, &result, layers);
    part_s[TC_TIME_OFFLOAD] = offloaded_weights_s(s, &result, sharding_traffic_s);
    if (job->zero >= 2 && recipe->shards > 1) {
        host_s += layers * 3 * recipe->c->host_collective_us * 1e-6 * s->host_scale;
    }
    if (recipe->pipeline > 1) {
        tc_group stages = tc_group_of(recipe, recipe->pipeline, (double)job->devices / recipe->pipeline);
        double send_s =
            s->passes[TC_BODY].boundary_bytes * stages.byte_s + recipe->c->pipeline_send_us * 1e-6;
        part_s[TC_TIME_PIPELINE_PARALLEL] = 2 * (double)job->pipeline_interleave * send_s;
    }
    for (int i = 0; i < TC_TIME_PART_COUNT; i++) {
        result.total_s += part_s[i];
    }
    wait_for_host(&result, s, host_s);
    return result;
}

static double weights_of(const stage *one) {
    return one->holding.dense.trained + one->holding.routed.trained;
}

/* The slowest stage sets the pace of the micro-batches, and the one with most weights ends the step. */
static void compare_stages(stage *slowest, stage *heaviest, const step *s) {
    const tc_recipe *recipe = s->recipe;
    tc_stages layers = tc_stage_layers(recipe);
    *slowest = *heaviest = run_stage(s, layers.last, recipe->pipeline == 1, true);
    if (recipe->pipeline > 1) {
        stage other = run_stage(s, layers.fullest, layers.first == layers.fullest, false);
        *slowest = other.total_s > slowest->total_s ? other : *slowest;
        *heaviest = weights_of(&other) > weights_of(heaviest) ? other : *heaviest;
    }
}

/* Once a step. Gradients travel while the last backward pass still runs, except in legacy Megatron. */
static double exchange_s(const step *s, const stage *heaviest) {
    const tc_recipe *recipe = s->recipe;
    const tc_calibration *c = recipe->c;
    const tc_job *job = recipe->job;
    const tc_holding *holding = &heaviest->holding;
    if (recipe->copies == 1) {
        return 0;
    }
    double routed_shards = tc_routed_shards(recipe);
    tc_group copies = tc_group_of(recipe, recipe->copies / recipe->shards, recipe->tensor * recipe->shards);
    tc_group routed = tc_group_of(recipe, recipe->copies / recipe->expert / routed_shards,
                                  recipe->tensor * recipe->expert * routed_shards);
    double traffic_s =
        2 * tc_gather_s(&copies, holding->dense.trained / recipe->shards * recipe->reduced_bytes, 1) +
        2 * tc_gather_s(&routed, holding->routed.trained / routed_shards * recipe->reduced_bytes, 1);
    if (job->zero == 1) {
        traffic_s += (1 + recipe->legacy) * gather_trained_s(s, holding, recipe->reduced_bytes, 1);
    }
    if ((job->zero == 1 || job->zero == 2) && job->optimizer != TC_NO_OPTIMIZER) {
        traffic_s += gather_trained_s(s, holding, recipe->weight_bytes, 1);
    }
    bool plain_tensorflow = recipe->tensorflow && !job->compile;
    double window_s = recipe->legacy ? 0 : fmin(c->gradient_window, 1) * BACKWARD_SHARE * heaviest->total_s;
    traffic_s *= plain_tensorflow ? c->tensorflow_exchange : recipe->legacy ? c->legacy_exchange : 1;
    double hideable_s = HIDEABLE_SHARE * traffic_s;
    double exposed_s =
        traffic_s -
        (window_s > 0 && hideable_s > 0 ? hideable_s * window_s / tc_blend(hideable_s, window_s) : 0);
    if (recipe->tensorflow) {
        double tensor_us = plain_tensorflow && recipe->mixed && recipe->version < 204
                               ? c->tensorflow_scaled_us
                               : c->tensorflow_tensor_us;
        exposed_s += holding->dense.tensors * log2(recipe->copies) * tensor_us * 1e-6;
    }
    return exposed_s;
}

static double update_s(const step *s, const tc_holding *holding) {
    const tc_recipe *recipe = s->recipe;
    const tc_calibration *c = recipe->c;
    const tc_update_rule *rule = tc_update_rule_of(recipe->job->optimizer);
    double weights = tc_owned_weights(recipe, holding),
           tensors = holding->dense.tensors + holding->routed.tensors;
    if (recipe->cpu) {
        return tc_cpu_update_s(recipe, weights, tensors) * s->kernel_scale;
    }
    if (rule->fused_passes == 0 || recipe->job->offload != TC_NO_OFFLOAD) {
        return 0;
    }
    double passes = recipe->fused_optimizer ? c->optimizer_traffic * rule->fused_passes
                                            : c->eager_optimizer_traffic * rule->eager_passes;
    passes =
        recipe->tensorflow && !recipe->job->compile ? c->optimizer_traffic * rule->tensorflow_passes : passes;
    passes += recipe->language ? c->clipping_passes : 0;
    double traffic_s = weights * passes * recipe->state_bytes / recipe->device->bandwidth * s->kernel_scale;
    if (recipe->tensorflow) {
        return traffic_s + tensors * ceil(rule->tensorflow_passes / 4) * c->kernel_us * 1e-6;
    }
    /* From PyTorch 2 on, each kernel takes all the tensors at once. */
    bool one_by_one = !recipe->fused_optimizer && recipe->version < 200;
    return traffic_s + (one_by_one ? tensors * rule->eager_kernels * c->host_tensor_us * 1e-6 : 0);
}

/* ZeRO-Offload (Ren and others, 2021): gradients go to the host, its CPUs update, and weights come back. */
static double offloaded_update_s(const step *s, const tc_holding *holding) {
    const tc_recipe *recipe = s->recipe;
    const tc_job *job = recipe->job;
    if (job->offload == TC_NO_OFFLOAD) {
        return 0;
    }
    double weights = tc_owned_weights(recipe, holding);
    double moved = recipe->product_bytes * (double)(job->grad_accum + (job->offload == TC_OFFLOAD_OPTIMIZER));
    double streamed = tc_update_rule_of(job->optimizer)->fused_passes * 4 * (double)job->devices_per_node;
    return weights * (moved / (recipe->c->offload_link_share * recipe->device->host_rate) +
                      streamed / (recipe->c->offload_gb_s * 1e9));
}

/* Unless the job says otherwise, an old card sits in an old machine. */
static double host_age(const tc_recipe *recipe) {
    return recipe->job->host_speed == 0 && recipe->device->generation <= TC_TURING ? recipe->c->host_old : 1;
}

/* What holds up the start of each micro-batch. */
static double feeding_s(const step *s) {
    const tc_recipe *recipe = s->recipe;
    const tc_graph *graph = recipe->graph;
    if (recipe->cpu || recipe->harness.kernels_only) {
        return 0;
    }
    double wait_s = recipe->tensorflow ? recipe->c->tensorflow_step_us * 1e-6 : 0;
    for (int i = 0; recipe->job->host_copy && i < graph->op_count; i++) {
        if (graph->ops[i].kind == TC_OP_INPUT) {
            double bytes = graph->ops[i].elements * (double)recipe->job->batch_size * recipe->roles[i].bytes;
            wait_s += bytes / (recipe->c->host_copy_gb_s * 1e9);
        }
    }
    return wait_s * host_age(recipe);
}

static double sum_of_parts(const tc_time *time) {
    double total_s = 0;
    for (int i = 0; i < TC_TIME_PART_COUNT; i++) {
        total_s += time->part_s[i];
    }
    return total_s;
}

static void assemble(tc_time *out, const step *s) {
    const tc_recipe *recipe = s->recipe;
    const tc_job *job = recipe->job;
    stage slowest, heaviest;
    compare_stages(&slowest, &heaviest, s);
    double micro_batches = (double)job->grad_accum, *part_s = out->part_s;
    for (int i = 0; i < TC_TIME_PART_COUNT; i++) {
        part_s[i] = micro_batches * slowest.part_s[i];
    }
    double host_bound_s = micro_batches * slowest.host_bound_s;
    if (recipe->pipeline > 1) {
        /* 1F1B (Narayanan and others, 2021): the other stages fill and drain, a chunk at a time. */
        stage mean = run_stage(s, recipe->layers / recipe->pipeline, false, false);
        double chunks = (double)job->pipeline_interleave;
        /* However few the micro-batches, the first must cross every stage in turn. */
        double fills = fmax((recipe->pipeline - 1) / chunks,
                            recipe->pipeline - micro_batches + (micro_batches - 1) / chunks);
        part_s[TC_TIME_BUBBLE] = fills * mean.total_s;
        host_bound_s += fills * mean.host_bound_s;
    }
    double waits_s = micro_batches * feeding_s(s);
    part_s[TC_TIME_HOST] += waits_s;
    part_s[TC_TIME_OPTIMIZER] = update_s(s, &heaviest.holding);
    part_s[TC_TIME_OFFLOAD] += offloaded_update_s(s, &heaviest.holding);
    part_s[TC_TIME_DATA_PARALLEL] += exchange_s(s, &heaviest);
    double straggling_s = sum_of_parts(out) * recipe->c->straggling * log2((double)job->devices);
    part_s[recipe->copies > 1     ? TC_TIME_DATA_PARALLEL
           : recipe->pipeline > 1 ? TC_TIME_BUBBLE
                                  : TC_TIME_TENSOR_PARALLEL] += straggling_s;

    double replicas = recipe->copies / recipe->context;
    out->global_batch = replicas * (double)job->batch_size * micro_batches;
    if (job->loader_samples_per_s > 0) {
        double machines = fmin(replicas, ceil((double)job->devices / (double)job->devices_per_node));
        part_s[TC_TIME_LOADER] =
            fmax(0, out->global_batch / (machines * job->loader_samples_per_s) - sum_of_parts(out));
    }
    out->step_s = sum_of_parts(out);
    out->host_share = recipe->cpu ? 0 : (host_bound_s + waits_s) / out->step_s;
    out->convolution_share = micro_batches * slowest.convolution_s / out->step_s;
    for (int i = TC_TIME_DATA_PARALLEL; i <= TC_TIME_PIPELINE_PARALLEL; i++) {
        out->communication_share += part_s[i] / out->step_s;
    }
    const tc_calibration *c = recipe->c;
    double loaded_bytes = holding_bytes(recipe, &heaviest.holding) / (job->zero == 3 ? recipe->shards : 1);
    out->setup_s = recipe->cpu ? tc_cpu_setup_s(recipe)
                               : c->setup_s + job->compile * c->setup_compile_s +
                                     c->setup_group_s * log2((double)job->devices) +
                                     loaded_bytes / (c->setup_load_gb_s * 1e9);
}

static double run_steps(const tc_recipe *recipe, double global_batch) {
    const tc_job *job = recipe->job;
    if (job->tokens > 0) {
        double length = job->mean_seq_len > 0 ? job->mean_seq_len : (double)recipe->graph->tokens;
        return ceil((double)job->tokens / (global_batch * length));
    }
    if (job->samples > 0) {
        return ceil(ceil((double)job->samples / global_batch) * job->epochs);
    }
    return job->steps > 0 ? (double)job->steps : NAN;
}

/* One process runs the graphs of all of a machine's devices.  */
static double tensorflow_host(const tc_recipe *recipe) {
    const tc_calibration *c = recipe->c;
    double ops = recipe->job->compile ? c->host_compiled : 1;
    return c->host_tensorflow * ops * (double)recipe->job->devices_per_node;
}

static step prepare(const tc_recipe *recipe, const tc_correction *correction) {
    const tc_calibration *c = recipe->c;
    const tc_job *job = recipe->job;
    step s = {.recipe = recipe,
              .inventory = tc_take_inventory(recipe),
              .kernel_scale = exp(correction->log_factor),
              .shards = tc_group_of(recipe, recipe->shards, recipe->tensor),
              .routed_shards =
                  tc_group_of(recipe, tc_routed_shards(recipe), recipe->tensor * recipe->expert)};
    if (!recipe->cpu && !recipe->harness.kernels_only) {
        s.host_scale = s.kernel_scale / (job->host_speed > 0 ? job->host_speed : 1) *
                       (recipe->megatron     ? c->host_megatron
                        : recipe->tensorflow ? tensorflow_host(recipe)
                        : job->compile       ? c->host_compiled
                                             : 1);
    }
    s.host_scale *= host_age(recipe);
    if (!recipe->cpu) {
        bool old = recipe->pytorch && recipe->version < 110;
        s.kernel_scale *= (old ? c->old_library_time : 1) *
                          (recipe->device->vendor == TC_VENDOR_NVIDIA ? 1 : c->other_vendor_time);
    }
    s.queue_s = tc_walk_passes(s.passes, recipe, s.kernel_scale, s.host_scale);
    return s;
}

tc_status tc_forecast_time(tc_time *out, const tc_scenario *scenario, tc_error *err) {
    tc_recipe recipe;
    TC_TRY(tc_recipe_make(&recipe, scenario, scenario->mean_graph, err));
    const tc_calibration *c = recipe.c;
    step s = prepare(&recipe, &scenario->correction);
    *out = (tc_time){0};
    assemble(out, &s);
    out->setup_s *= exp(scenario->correction.setup_log_factor);
    out->steps = run_steps(&recipe, out->global_batch);
    out->total_s = out->steps * out->step_s + out->setup_s + scenario->job.overhead_s;
    for (int i = 0; i < TC_SECTION_COUNT; i++) {
        out->model_flops += s.passes[i].model_flops * out->global_batch;
    }
    double busy =
        (out->part_s[TC_TIME_COMPUTE] + out->part_s[TC_TIME_RECOMPUTE] + out->part_s[TC_TIME_OPTIMIZER]) /
        out->step_s;
    out->power_w = (double)scenario->job.devices * recipe.device->power_w *
                   (busy * c->busy_power + (1 - busy) * c->idle_power);
    tc_set_interval(out, scenario);
    tc_recipe_free(&recipe);
    return TC_OK;
}
