/* The peak memory of the fullest rank. */
#include "base/units.h"
#include "cost/saved.h"
#include "cost/weights.h"

#include <math.h>

/* Nine in ten memory forecasts for a laboratory left out of the fit are within this share. */
static const double TIGHT_SHARE = 0.1;

/* One pipeline stage, in bytes. What follows the batch is for one sample, so any batch is cheap to try. */
typedef struct {
    double weights, gradients, optimizer;
    double casts;    /* copies of weights that live from the forward pass to the backward pass */
    double gathered; /* whole layers of sharded weights, and their gradients */
    double update;   /* the optimizer's temporaries */
    double host;
    bool gradients_persist; /* through the forward pass */
    double activations, loss, logits, backward, overshoot, slack;
} stage;

typedef struct {
    stage stages[3];
    int stage_count;
    double outside, capacity, saved, activation_slack;
    const tc_calibration *c;
} footprint;

static double sharded(const tc_recipe *recipe, double dense, double routed, int from_stage) {
    return recipe->job->zero >= from_stage ? dense / recipe->shards + routed / tc_routed_shards(recipe)
                                           : dense + routed;
}

static void hold_state(stage *s, const tc_recipe *recipe, const tc_inventory *inventory,
                       const tc_holding *held) {
    const tc_job *job = recipe->job;
    double owned = tc_owned_weights(recipe, held), trained = held->dense.trained + held->routed.trained;
    bool updates = job->optimizer != TC_NO_OPTIMIZER;
    s->weights =
        sharded(recipe, tc_stored_bytes(recipe, &held->dense), tc_stored_bytes(recipe, &held->routed), 3);
    s->gradients = sharded(recipe, held->dense.trained, held->routed.trained, 2) * recipe->gradient_bytes;
    s->optimizer = updates * owned * (tc_state_bytes(recipe) + recipe->master_bytes);
    s->gradients_persist = job->grad_accum > 1 || recipe->megatron || job->zero == 1 ||
                           (recipe->pytorch && recipe->version < 200);
    if (job->zero == 3 && recipe->master_bytes > 0 && updates) {
        /* FSDP keeps only the masters, and casts a layer's shard when it gathers it. */
        s->weights += owned * (recipe->master_bytes - recipe->weight_bytes);
        s->optimizer -= owned * recipe->master_bytes;
    }
    if (recipe->legacy && recipe->gradient_bytes > recipe->weight_bytes) {
        s->weights += trained * recipe->weight_bytes * recipe->c->legacy_gradient_copies;
    }
    if (recipe->pytorch && job->zero == 0 && recipe->copies > 1) {
        s->casts += s->gradients; /* DistributedDataParallel's buckets */
        s->update += s->gradients;
    }
    double cast = held->dense.cast + held->routed.cast;
    s->casts += recipe->autocast ? 2 * cast : 0;
    s->casts += job->precision == TC_FP8 && job->zero < 3 ? recipe->c->fp8_weight_bytes * cast : 0;
    /* A dequantized weight and its transpose; Megatron's stand-in for a gradient that it adds in place. */
    s->gathered = (2 * inventory->largest_quantized + recipe->megatron * inventory->largest_tensor) *
                  recipe->product_bytes;
    if (!recipe->fused_optimizer) {
        /* Before PyTorch 2, and in Adafactor, one tensor at a time. */
        bool together = recipe->version >= 200 && !recipe->cpu && job->optimizer != TC_ADAFACTOR;
        double temporaries = together ? tc_update_rule_of(job->optimizer)->temporaries * owned
                                      : 2 * updates * fmin(owned, inventory->largest_tensor);
        s->update += temporaries * recipe->state_bytes;
    }
    if (updates && recipe->master_bytes > recipe->gradient_bytes) {
        s->update += owned * recipe->master_bytes;
    }
}

static void gather_layers(stage *s, const tc_recipe *recipe, const tc_inventory *inventory,
                          const tc_holding *held, double layers) {
    const tc_job *job = recipe->job;
    tc_holding layer = tc_stage_holding(recipe, inventory, 1, false, false);
    double layer_bytes = tc_stored_bytes(recipe, &layer.dense) + tc_stored_bytes(recipe, &layer.routed);
    double layer_trained = layer.dense.trained + layer.routed.trained;
    double end_bytes =
        tc_stored_bytes(recipe, &held->dense) + tc_stored_bytes(recipe, &held->routed) - layers * layer_bytes;
    bool shards = recipe->shards > 1 || job->offload != TC_NO_OFFLOAD;
    if ((job->zero == 3 && shards) || job->offload == TC_OFFLOAD_PARAMETERS) {
        /* Never more than sharding has saved. */
        double saved =
            end_bytes + layers * layer_bytes - (job->offload == TC_OFFLOAD_PARAMETERS ? 0 : s->weights);
        s->gathered += fmax(0, fmin(saved, fmin(2, layers) * layer_bytes + end_bytes));
    }
    if (job->zero >= 2 && shards) {
        s->gathered += fmin(layer_trained * recipe->gradient_bytes, s->gradients * (recipe->shards - 1));
    }
}

static void offload(stage *s, const tc_recipe *recipe, const tc_holding *held) {
    const tc_job *job = recipe->job;
    if (job->offload == TC_NO_OFFLOAD) {
        return;
    }
    s->host = s->optimizer + tc_owned_weights(recipe, held) * 4;
    s->optimizer = s->update = 0;
    if (job->zero >= 2) {
        s->gradients = 0;
    }
    if (job->offload == TC_OFFLOAD_PARAMETERS) {
        s->host += s->weights;
        s->weights = 0;
    } else if (job->zero == 3 && recipe->master_bytes > 0 && job->optimizer != TC_NO_OPTIMIZER) {
        double owned = tc_owned_weights(recipe, held);
        s->host += owned * recipe->master_bytes;
        s->weights -= owned * (recipe->master_bytes - recipe->weight_bytes);
    }
}

/* `rank` counts from the first stage. Under 1F1B, earlier stages hold more micro-batches. */
static stage make_stage(const tc_recipe *recipe, const tc_inventory *inventory, const tc_saved *saved,
                        double layers, double rank) {
    const tc_job *job = recipe->job;
    bool first = rank == 0, last = rank == recipe->pipeline - 1;
    tc_holding held = tc_stage_holding(recipe, inventory, layers, first, last);
    stage s = {0};
    hold_state(&s, recipe, inventory, &held);
    gather_layers(&s, recipe, inventory, &held, layers);
    offload(&s, recipe, &held);

    double later = recipe->pipeline - 1 - rank, chunks = (double)job->pipeline_interleave;
    double in_flight = chunks > 1 ? (2 * later + (chunks - 1) * recipe->pipeline + 1) / chunks : later + 1;
    in_flight = fmin(in_flight, (double)job->grad_accum);
    double share = layers / recipe->layers;
    s.activations = in_flight * (share * saved->kept[TC_BODY] + first * saved->kept[TC_FRONT]);
    s.loss = last * (saved->kept[TC_BACK] + saved->logits + saved->loss_peak);
    /* Plain PyTorch loops hold on to the model's output. */
    s.logits = last && !recipe->fused && !job->fused_loss ? saved->logits : 0;
    s.backward = saved->backward;
    s.overshoot = saved->overshoot;
    if (recipe->legacy && job->sequence_parallel) {
        s.slack = recipe->c->slack_gathered * share * saved->gathered;
    }
    return s;
}

static double outside_the_allocator(const tc_recipe *recipe) {
    const tc_job *job = recipe->job;
    const tc_calibration *c = recipe->c;
    int kinds = (recipe->tensor > 1) + (recipe->pipeline > 1) + (recipe->copies > 1) + (recipe->context > 1) +
                (recipe->expert > 1);
    bool loads_eagerly = recipe->pytorch && recipe->version < 113 && !recipe->cpu;
    return TC_GIB * (c->context_gib + loads_eagerly * c->eager_loading_gib + kinds * c->communicator_gib +
                     (job->devices > job->devices_per_node && !recipe->cpu) *
                         (recipe->legacy ? c->legacy_network_gib : c->network_gib));
}

/* ECC in GDDR takes a sixteenth, and the driver a little: PyTorch sees 14.6 GiB of a T4 and 79.2 of an A100.
 */
static double usable_bytes(const tc_device *device) {
    double bytes = device->memory_bytes * (device->inline_ecc ? 15.0 / 16 : 1);
    return fmax(0.9935 * bytes - 0.3 * TC_GIB, 0.5 * bytes);
}

static tc_status measure(footprint *out, const tc_scenario *scenario, tc_error *err) {
    tc_recipe recipe;
    TC_TRY(tc_recipe_make(&recipe, scenario, scenario->graph, err));
    tc_inventory inventory = tc_take_inventory(&recipe);
    tc_saved saved = tc_count_saved(&recipe);
    tc_stages layers = tc_stage_layers(&recipe);
    *out = (footprint){
        .c = recipe.c,
        .outside = outside_the_allocator(&recipe),
        .activation_slack = recipe.language ? recipe.c->slack_activations : recipe.c->slack_other,
        .capacity = usable_bytes(recipe.device),
        .saved = saved.kept[TC_FRONT] + saved.kept[TC_BODY] + saved.kept[TC_BACK] + saved.loss_kept};
    out->stages[out->stage_count++] = make_stage(&recipe, &inventory, &saved, layers.first, 0);
    if (recipe.pipeline > 1) {
        out->stages[out->stage_count++] =
            make_stage(&recipe, &inventory, &saved, layers.last, recipe.pipeline - 1);
    }
    if (recipe.pipeline > 2) {
        out->stages[out->stage_count++] = make_stage(&recipe, &inventory, &saved, layers.fullest, 1);
    }
    tc_recipe_free(&recipe);
    return TC_OK;
}

typedef struct {
    double gradients, activations, workspace;
    double total;
} moment;

/* The fullest of four moments: the loss, the start and the end of the backward pass, and the update.
 * The batch is given apart for the logits. */
static moment peak_of(const stage *s, double samples, double scored) {
    double early = s->gradients_persist ? s->gradients : 0;
    moment moments[] = {{early, samples * s->activations + scored * s->loss, s->casts + s->gathered},
                        {early, samples * s->activations + scored * s->logits,
                         s->casts + s->gathered + samples * s->overshoot},
                        {s->gradients, scored * s->logits, s->gathered + samples * s->backward},
                        {s->gradients, 0, s->update}};
    moment peak = {0};
    for (moment *m = moments; m < moments + TC_COUNT_OF(moments); m++) {
        m->total = s->weights + s->optimizer + m->gradients + m->activations + m->workspace;
        peak = m->total >= peak.total ? *m : peak;
    }
    return peak;
}

static tc_memory stage_memory(const footprint *f, const stage *s, double batch) {
    const tc_calibration *c = f->c;
    moment peak = peak_of(s, batch, batch);
    /* Freed blocks are cached, and seldom suit the next request exactly. */
    double slack = c->slack_share * peak.total +
                   peak_of(s, batch * (1 + f->activation_slack), batch * (1 + c->slack_logits)).total -
                   peak.total + batch * s->slack;
    double room = f->capacity - f->outside, least = peak.total + fmin(c->slack_kept, 1) * slack;
    double reserved = fmax(least, fmin(peak.total + slack, room));
    return (tc_memory){.part_bytes = {s->weights, peak.gradients, s->optimizer, peak.activations,
                                      peak.workspace, reserved - peak.total, f->outside},
                       .allocated_bytes = peak.total,
                       .reserved_bytes = reserved,
                       .device_bytes = reserved + f->outside,
                       .needed_bytes = least + f->outside,
                       .capacity_bytes = f->capacity,
                       .host_bytes = s->host,
                       .saved_bytes = batch * f->saved,
                       .fits = least <= room,
                       .tight = fabs((least + f->outside) / f->capacity - 1) <= TIGHT_SHARE};
}

static tc_memory fullest(const footprint *f, double batch) {
    tc_memory most = stage_memory(f, &f->stages[0], batch);
    for (int i = 1; i < f->stage_count; i++) {
        tc_memory memory = stage_memory(f, &f->stages[i], batch);
        most = memory.needed_bytes > most.needed_bytes ? memory : most;
    }
    return most;
}

tc_status tc_forecast_memory(tc_memory *out, const tc_scenario *scenario, tc_error *err) {
    footprint f;
    TC_TRY(measure(&f, scenario, err));
    *out = fullest(&f, (double)scenario->job.batch_size);
    return TC_OK;
}

static bool batch_fits(const footprint *f, int64_t batch, bool safe) {
    tc_memory memory = fullest(f, (double)batch);
    return memory.fits && !(safe && memory.tight);
}

tc_status tc_forecast_max_batch(int64_t *out, const tc_scenario *scenario, bool safe, tc_error *err) {
    footprint f;
    TC_TRY(measure(&f, scenario, err));
    int64_t fits = 0, fails = 1;
    for (; fails <= TC_MAX_BATCH && batch_fits(&f, fails, safe); fails *= 2) {
        fits = fails;
    }
    while (fits < TC_MAX_BATCH && fails - fits > 1) {
        int64_t middle = (fits + fails) / 2;
        *(batch_fits(&f, middle, safe) ? &fits : &fails) = middle;
    }
    *out = fits;
    return TC_OK;
}
