/* From the options of `plan` to the problem that it searches. */
#include "hardware/catalog.h"
#include "plan/cluster_estimate.h"
#include "estimate/estimate.h"
#include "plan/planning.h"
#include "estimate/prices.h"
#include "estimate/scenario.h"
#include "base/notes.h"
#include "step/recorded.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_TOP = 5, USUAL_MAX_DEVICES = 1024, USUAL_MAX_WORKERS = 32, USUAL_LORA_RANK = 16 };
enum { ALLOW_PRECISION = 1, ALLOW_LORA = 2, ALLOW_QUANTIZATION = 4, ALLOW_OFFLOAD = 8 };

static void show_progress(void *user, size_t done, size_t total) {
    tc_planning *planning = user;
    int percent = (int)(100 * done / total);
    if (percent >= planning->shown_percent + 2) {
        planning->shown_percent = percent;
        tc_session_progress(planning->session, "planning: %zu of %zu sets of machines", done, total);
    }
}

static tc_status read_allowed(unsigned *allowed, const json_t *names, tc_error *err) {
    static const char *const choices[] = {"precision", "lora", "quantization", "offload", NULL};
    *allowed = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        int index = tc_choice_index(choices, name);
        if (index < 0) {
            return tc_bad_input(err, "allow takes precision, lora, quantization and offload, not \"%.80s\"",
                                name);
        }
        *allowed |= 1U << index;
    }
    return TC_OK;
}

/* Keeps the job on this device if it can run there at all. */
static tc_status add_base(tc_planning *planning, const tc_job *job, const tc_device *device, tc_error *err) {
    tc_scenario base = planning->unplaced;
    base.job = *job;
    base.device = device;
    tc_scenario placed = tc_arranged(&(tc_fleet){&base, 1, 1},
                                     &(tc_arrangement){.batch_size = job->batch_size ? job->batch_size : 1});
    tc_status status = tc_session_place(&placed, planning->session, device, NULL, err);
    if (status == TC_BAD_INPUT) {
        planning->left_out = planning->left_out_count++ == 0 ? *err : planning->left_out;
        return TC_OK;
    }
    TC_TRY(status);
    base.calibration = placed.calibration;
    base.job.precision = placed.job.precision;
    base.job.half_weights = placed.job.half_weights;
    base.correction = placed.correction;
    if (!tc_reserve(&planning->bases, &planning->base_capacity, planning->problem.base_count + 1,
                    sizeof base)) {
        return tc_no_memory(err);
    }
    planning->bases[planning->problem.base_count++] = base;
    planning->problem.bases = planning->bases;
    return TC_OK;
}

static tc_status add_fine_tunings(tc_planning *planning, tc_job job, const tc_device *device,
                                  unsigned allowed, tc_error *err) {
    TC_TRY(add_base(planning, &job, device, err));
    if ((allowed & ALLOW_OFFLOAD) && job.offload == 0 && job.sharding <= TC_DEEPSPEED &&
        device->vendor != TC_VENDOR_CPU) {
        tc_job offloaded = job;
        offloaded.offload = TC_OFFLOAD_OPTIMIZER;
        TC_TRY(add_base(planning, &offloaded, device, err));
    }
    if ((allowed & ALLOW_LORA) && job.lora_rank == 0) {
        job.lora_rank = USUAL_LORA_RANK;
        TC_TRY(add_base(planning, &job, device, err));
    }
    if ((allowed & ALLOW_QUANTIZATION) && job.lora_rank > 0 && job.weight_bits == 0) {
        job.weight_bits = 4;
        TC_TRY(add_base(planning, &job, device, err));
    }
    return TC_OK;
}

static tc_status add_recipes(tc_planning *planning, json_t *name, const tc_device *device, unsigned allowed,
                             tc_error *err) {
    tc_job job = planning->unplaced.job;
    job.device = name;
    TC_TRY(add_fine_tunings(planning, job, device, allowed, err));
    tc_precision mixed = device->bf16 > 0   ? TC_AMP_BF16
                         : device->fp16 > 0 ? TC_AMP_FP16
                                            : 0,
                 stated = job.precision;
    const tc_precision faster[] = {stated ? mixed : 0, device->fp8 > 0 ? TC_FP8 : 0};
    for (size_t i = 0; (allowed & ALLOW_PRECISION) && i < TC_COUNT_OF(faster); i++) {
        if (faster[i] && faster[i] != stated) {
            job.precision = faster[i];
            TC_TRY(add_fine_tunings(planning, job, device, allowed, err));
        }
    }
    return TC_OK;
}

static tc_status add_named_devices(tc_planning *planning, unsigned allowed, tc_error *err) {
    static const tc_field list = {{"device"}, TC_FIELD_LIST};
    json_t *given = planning->unplaced.job.device, *names = NULL;
    if (json_is_string(given) && tc_wants_comparison(&planning->unplaced.job)) {
        TC_TRY(tc_field_normalize(&names, &list, given, err));
    } else {
        names = json_is_array(given) ? json_incref(given) : json_pack("[O]", given);
    }
    if (json_array_append_new(planning->kept, names) != 0) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; i < json_array_size(names); i++) {
        const tc_device *device;
        TC_TRY(tc_session_device(&device, planning->session, json_array_get(names, i), planning->notes, err));
        TC_TRY(add_recipes(planning, json_array_get(names, i), device, allowed, err));
    }
    return TC_OK;
}

static tc_status add_offered_devices(tc_planning *planning, unsigned allowed, tc_error *err) {
    const tc_offers *offers = &planning->problem.prices->offers;
    for (size_t row = 0, count; row < offers->count; row += count) {
        const tc_device *device = offers->rows[row].device;
        tc_offers_for(&count, offers, device);
        json_t *name;
        TC_TRY(tc_session_device_key(&name, planning->session, device, err));
        if (json_array_append_new(planning->kept, name) != 0) {
            return tc_no_memory(err);
        }
        TC_TRY(add_recipes(planning, name, device, allowed, err));
    }
    return TC_OK;
}

/* The largest power of two that leaves the run some thousands of steps, up to what is usual for the model. */
static int64_t usual_global_batch(const tc_scenario *scenario) {
    enum {
        LEAST = 32,
        LEAST_STEPS = 2000,
        USUAL_SAMPLES = 256,
        USUAL_TOKENS = 1 << 22,
        LONG_SEQUENCE = 1024
    };
    const tc_job *job = &scenario->job;
    double tokens = (double)scenario->graph->tokens;
    double most = tokens >= LONG_SEQUENCE && !job->steps ? USUAL_TOKENS / tokens : USUAL_SAMPLES;
    double samples = job->tokens    ? (double)job->tokens / fmax(tokens, 1)
                     : job->samples ? (double)job->samples * fmax(job->epochs, 1)
                                    : INFINITY;
    int64_t batch = LEAST;
    while ((double)(2 * batch) <= fmin(most, samples / LEAST_STEPS)) {
        batch *= 2;
    }
    return batch;
}

static int64_t or_one(int64_t value) {
    return value > 0 ? value : 1;
}

static tc_status set_global_batch(tc_planning *planning, int64_t given, tc_error *err) {
    const tc_job *job = &planning->unplaced.job;
    int64_t pass = or_one(job->batch_size) * or_one(job->grad_accum),
            *global = &planning->problem.global_batch;
    if (!given && planning->unplaced.recording) {
        given = tc_recording_global_batch(planning->unplaced.recording, job, planning->notes);
    }
    if (given % pass != 0) {
        return tc_bad_input(err,
                            "global_batch is %lld, which batch_size x grad_accum (%lld) does not divide; the "
                            "nearest valid value is %.0f",
                            (long long)given, (long long)pass,
                            (double)pass * fmax(1, round((double)given / (double)pass)));
    }
    if (given) {
        *global = given;
    } else if (job->batch_size) {
        double replicas =
            floor((double)job->devices / (double)or_one(job->tensor_parallel) /
                  (double)or_one(job->pipeline_parallel) / (double)or_one(job->context_parallel));
        if (!tc_multiply(global, pass, or_one((int64_t)replicas)) || *global > TC_MAX_BATCH) {
            return tc_bad_input(
                err, "batch_size x grad_accum x replicas is over %d, the largest global batch", TC_MAX_BATCH);
        }
        tc_note(planning->notes,
                "The global batch is %lld, from batch_size, and both stay fixed; give --global-batch instead "
                "to let it be shared among more devices.",
                (long long)*global);
    } else {
        /* It must share out evenly over the passes and devices that the job fixes. */
        int64_t step = pass * or_one(job->devices / or_one(job->tensor_parallel) /
                                     or_one(job->pipeline_parallel) / or_one(job->context_parallel));
        *global = (usual_global_batch(&planning->unplaced) + step - 1) / step * step;
        if (*global > TC_MAX_BATCH) {
            return tc_bad_input(err, "grad_accum x replicas is over %d, the largest global batch",
                                TC_MAX_BATCH);
        }
        tc_note(planning->notes,
                "The global batch is %lld, a usual one for such a run. It affects what is learnt, so give "
                "your own with --global-batch.",
                (long long)*global);
    }
    return TC_OK;
}

/* A device that is named with no price in sight is the user's own. */
static bool rents(const tc_call *call, const tc_planning *planning) {
    const tc_job *job = &planning->unplaced.job;
    return !tc_job_has_own_price(job) &&
           (!job->device || planning->problem.objective == TC_LEAST_COST ||
            isfinite(planning->problem.budget_usd) || tc_call_option(call, "prices") || job->market ||
            job->cloud || job->region);
}

static tc_status read_limits(tc_planning *planning, const tc_call *call, tc_error *err) {
    const tc_job *job = &planning->unplaced.job;
    tc_plan_problem *problem = &planning->problem;
    problem->passing_prices = tc_call_option(call, "prices") != NULL;
    const char *objective = tc_call_text(call, "minimize"), *tool = tc_call_text(call, "emit");
    /* A Slurm cluster does not have a cloud's nodes or prices. */
    if (!objective && tool && strcmp(tool, "sbatch") == 0 && job->device && !tc_job_has_own_price(job) &&
        !tc_call_rents(call, job) && !tc_call_option(call, "budget")) {
        objective = "gpu-hours";
    }
    problem->objective = !objective || tc_same_name(objective, "cost") ? TC_LEAST_COST
                         : tc_same_name(objective, "time")             ? TC_LEAST_TIME
                                                                       : TC_LEAST_GPU_HOURS;
    problem->deadline_s = tc_call_number(call, "deadline", INFINITY);
    problem->budget_usd = tc_call_number(call, "budget", INFINITY);
    problem->top = (size_t)tc_call_number(call, "top", USUAL_TOP);
    problem->safe_only = tc_call_switch(call, "safe");
    problem->risky = tc_call_switch(call, "risky");
    if (problem->risky && problem->safe_only) {
        return tc_fail(err, TC_BAD_USAGE, "--risky and --safe ask for opposite things; keep one of them");
    }
    problem->roomy_only = problem->safe_only || tc_call_switch(call, "no_tight");
    problem->for_skypilot = tool && strcmp(tool, "skypilot") == 0;
    problem->for_config = tc_call_option(call, "config") != NULL;
    problem->exhaustive = tc_call_switch(call, "exhaustive");
    bool local = json_is_string(job->device) && tc_is_local_name(json_string_value(job->device));
    int64_t usual = job->devices            ? job->devices
                    : local                 ? 1
                    : tc_wants_cluster(job) ? USUAL_MAX_WORKERS
                                            : USUAL_MAX_DEVICES;
    problem->max_devices = (int64_t)tc_call_number(call, "max_devices", (double)usual);
    if (!job->steps && !job->tokens && !job->samples) {
        return tc_bad_input(err, "a plan needs the run's length; give steps, tokens, or samples and epochs");
    }
    if (job->devices > problem->max_devices) {
        return tc_bad_input(err, "devices is %lld, above max_devices (%lld); keep one of them",
                            (long long)job->devices, (long long)problem->max_devices);
    }
    if (tc_job_has_own_price(job) && !job->device && !job->workers) {
        return tc_bad_input(err,
                            "your own price needs the device that it is for; add one, such as --device H100");
    }
    if (!job->devices && !job->workers && !tc_call_option(call, "max_devices")) {
        tc_note_detail(planning->notes, "Plans have at most %lld device%s; --max-devices changes that.",
                       (long long)usual, usual > 1 ? "s" : "");
    }
    return TC_OK;
}

tc_status tc_planning_open(tc_planning *out, const tc_call *call, json_t *job, json_t *notes, tc_error *err) {
    *out = (tc_planning){
        .problem = {.stated = job, .session = call->session, .progress = show_progress, .user = out},
        .session = call->session,
        .kept = json_array(),
        .notes = notes};
    unsigned allowed;
    TC_TRY(read_allowed(&allowed, tc_call_option(call, "allow"), err));
    TC_TRY(tc_session_job(&out->unplaced, call->session, job, notes, err));
    TC_TRY(read_limits(out, call, err));
    const tc_job *stated = &out->unplaced.job;
    out->problem.global_batch = (int64_t)tc_call_number(call, "global_batch", 0);
    if (!tc_wants_cluster(stated)) {
        TC_TRY(set_global_batch(out, out->problem.global_batch, err));
    }
    /* First, so that a price list can name the user's own device. */
    if (stated->device) {
        TC_TRY(add_named_devices(out, allowed, err));
    }
    if (rents(call, out)) {
        tc_prices *prices;
        TC_TRY(tc_session_prices(&prices, call->session, err));
        TC_TRY(tc_prices_check_limits(prices, stated, err));
        out->problem.prices = prices;
    } else if (!tc_job_has_own_price(stated)) {
        tc_note_detail(notes,
                       "The devices are taken to be your own, and have no price; give usd_device_hour or "
                       "usd_kwh for one, or market to rent them.");
    }
    if (!stated->device && !stated->workers) {
        TC_TRY(add_offered_devices(out, allowed, err));
    }
    if (out->problem.base_count == 0 && out->left_out_count > 0) {
        return tc_bad_input(err, "%s", out->left_out.message);
    }
    if (out->left_out_count > 0) {
        tc_note(notes, "Devices that cannot run the job are left out. For one, %s.", out->left_out.message);
    }
    return TC_OK;
}

void tc_planning_close(tc_planning *planning) {
    free(planning->bases);
    json_decref(planning->kept);
}
