/* `plan` for parameter servers, parameter averaging and mixed workers: each cluster is one `estimate`. */
#include "plan/cluster_estimate.h"
#include "plan/planning.h"
#include "plan/spot.h"
#include "cost/interval.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    tc_ranking *ranking;
    tc_planning *planning;
} cluster_search;

/* Takes over `job`, and puts it in place of the resolved one, with those defaults that a launcher needs. */
static void keep_stated_job(json_t *estimate, json_t *job) {
    static const char *const needed[] = {"batch_size", "averaging_frequency", "precision"};
    const json_t *resolved = json_object_get(estimate, "job");
    for (size_t i = 0; i < TC_COUNT_OF(needed); i++) {
        json_object_set(job, needed[i], json_object_get(resolved, needed[i]));
    }
    json_object_set(estimate, "devices_per_node", json_object_get(resolved, "devices_per_node"));
    json_object_set_new(estimate, "job", job);
}

/* Takes over `job`. The estimate is NULL if the job was refused. */
static tc_status estimate(json_t **out, const cluster_search *search, json_t *job, tc_error *err) {
    tc_scenario scenario = search->planning->unplaced;
    json_t *notes = json_array();
    tc_status status = job && notes ? tc_job_parse(&scenario.job, job, err) : tc_no_memory(err);
    *out = NULL;
    status =
        status == TC_OK ? tc_cluster_estimate(out, search->planning->session, &scenario, notes, err) : status;
    json_decref(notes);
    if (status != TC_OK) {
        json_decref(job);
        search->ranking->refusal = search->ranking->refusal.message[0] ? search->ranking->refusal : *err;
        return status == TC_BAD_INPUT ? TC_OK : status;
    }
    search->ranking->considered++;
    keep_stated_job(*out, job);
    return TC_OK;
}

static tc_plan as_plan(json_t *estimate, const tc_scenario *base, const tc_problem *problem) {
    tc_plan plan = {
        .fleet = {base}, .estimate = estimate, .gpu_hours = tc_json_get_number(estimate, "gpu_hours")};
    const json_t *workers = json_object_get(estimate, "workers");
    for (size_t i = 0; i < json_array_size(workers); i++) {
        plan.fleet.devices += (int64_t)tc_json_get_number(json_array_get(workers, i), "count");
    }
    plan.time = (tc_time){.step_s = tc_json_get_number(estimate, "step_s"),
                          .step_s_low = tc_json_get_number(estimate, "step_s_low"),
                          .step_s_high = tc_json_get_number(estimate, "step_s_high"),
                          .steps = tc_json_get_number(estimate, "steps"),
                          .total_s = tc_json_get_number(estimate, "total_s")};
    plan.time.spread = log(plan.time.step_s_high / plan.time.step_s_low) / (2 * TC_NORMAL_P90);
    plan.memory = (tc_memory){.device_bytes = tc_json_get_number(estimate, "memory_bytes"),
                              .needed_bytes = tc_json_get_number(estimate, "memory_needed_bytes"),
                              .capacity_bytes = tc_json_get_number(estimate, "memory_capacity_bytes"),
                              .fits = !json_is_false(json_object_get(estimate, "fits")),
                              .tight = tc_json_get_switch(estimate, "tight")};
    plan.quote = (tc_quote){.cost_usd = NAN, .usd_hour = NAN};
    if (problem->prices || tc_job_has_own_price(&base->job)) {
        plan.quote.cost_usd = tc_json_get_number(estimate, "cost_usd");
        plan.quote.usd_hour = tc_json_get_number(estimate, "usd_hour");
    }
    if (problem->prices) {
        plan.quote.startup_s =
            tc_terms_of(&problem->prices->terms, tc_json_get_string(estimate, "offer.cloud"))->startup_s;
    }
    plan.elapsed_s = plan.quote.startup_s + plan.time.total_s;
    return plan;
}

/* A worker of an elastic cluster is revoked alone: it loses the step in hand, waits, and starts again. */
static tc_status add_revocations(tc_plan *plan, tc_session *session, tc_error *err) {
    const tc_spot_rates *rates;
    TC_TRY(tc_session_spot_rates(&rates, session, err));
    tc_spot_zones *zones = malloc(sizeof *zones);
    if (!zones) {
        return tc_no_memory(err);
    }
    const json_t *offer = json_object_get(plan->estimate, "offer");
    tc_spot_place place = {tc_json_get_string(offer, "cloud"), tc_json_get_string(offer, "region"),
                           tc_json_get_string(offer, "device"), 1};
    tc_spot_rates_match(zones, rates, &place, NULL);
    double setup_s = fmax(0, tc_json_get_number(plan->estimate, "setup_s")),
           workers = (double)plan->fleet.devices;
    tc_spot_job worker = {plan->time.total_s - setup_s, 1, plan->quote.startup_s + setup_s,
                          .interval_s = plan->time.step_s};
    tc_spot_outlook one = tc_spot_expect(&worker, zones);
    free(zones);
    plan->quote.cost_usd *= one.paid_s / plan->elapsed_s;
    plan->elapsed_s = one.elapsed_s;
    /* The more workers, the nearer their sum comes to its mean. */
    double spread = sqrt(log1p(expm1(one.spread * one.spread) / workers));
    plan->outlook = (tc_spot_outlook){
        one.elapsed_s, one.paid_s, one.revocations * workers, one.elapsed_s * exp(-spread * spread / 2),
        spread,        NAN};
    return TC_OK;
}

static tc_status rank(const cluster_search *search, const tc_scenario *base, json_t *estimate,
                      tc_error *err) {
    const tc_problem *problem = &search->planning->problem;
    tc_plan plan = as_plan(estimate, base, problem);
    if (!plan.memory.fits || (plan.memory.tight && problem->roomy_only)) {
        plan.estimate = NULL;
        tc_ranking_add_misfit(search->ranking, &plan);
        return TC_OK;
    }
    if (problem->prices && isnan(plan.quote.cost_usd)) {
        search->ranking->unpriced++;
        return TC_OK;
    }
    if (problem->prices && base->job.market == TC_SPOT && base->job.strategy > TC_DATA_PARALLEL) {
        TC_TRY(add_revocations(&plan, search->planning->session, err));
    }
    TC_TRY(tc_ranking_add(search->ranking, &plan, err));
    bool kept = !tc_ranking_holds(search->ranking, estimate) ||
                json_array_append(search->planning->kept, estimate) == 0;
    return kept ? TC_OK : tc_no_memory(err);
}

/* Every number up to 8, then four to each doubling. */
static int64_t next_count(int64_t count) {
    int64_t stride = 1;
    while (stride * 8 <= count) {
        stride *= 2;
    }
    return count + stride;
}

/* Takes over `job`. Servers are added while one more speeds the run up by 2%, up to one for each worker. */
static tc_status try_servers(const cluster_search *search, const tc_scenario *base, json_t *job,
                             int64_t workers, tc_error *err) {
    bool open = base->job.strategy == TC_PARAMETER_SERVER && !base->job.parameter_servers, more = true;
    tc_status status = TC_OK;
    search->ranking->fleet_count++;
    for (int64_t servers = 1; more && servers <= workers; servers = next_count(servers)) {
        json_t *variant = json_copy(job), *result;
        if (open) {
            json_object_set_new(variant, "parameter_servers", json_integer(servers));
        }
        size_t unpriced = search->ranking->unpriced;
        status = estimate(&result, search, variant, err);
        status = status == TC_OK && result ? rank(search, base, result, err) : status;
        more = status == TC_OK && open && unpriced == search->ranking->unpriced &&
               tc_json_get_number(result, "servers.speedup_with_another") > 1.02;
        json_decref(result);
    }
    json_decref(job);
    return status;
}

/* An asynchronous step is one worker's batch; otherwise the workers share the global batch. */
static bool share_batch(json_t *job, const tc_job *stated, int64_t global_batch, int64_t workers) {
    int64_t shares = (stated->strategy == TC_PARAMETER_SERVER ? 1 : workers) *
                     (stated->grad_accum ? stated->grad_accum : 1);
    if (global_batch == 0) {
        return true;
    }
    json_object_set_new(job, "batch_size", json_integer(global_batch / shares));
    return global_batch % shares == 0 && (!stated->batch_size || stated->batch_size == global_batch / shares);
}

static tc_status try_workers(const cluster_search *search, const tc_scenario *base, int64_t count,
                             tc_error *err) {
    json_t *job = tc_job_to_json(&base->job);
    if (!base->job.devices) {
        json_object_del(job, "device");
        json_object_set_new(job, "workers",
                            json_pack("[{sOsI}]", "device", base->job.device, "count", (json_int_t)count));
    }
    if (!share_batch(job, &base->job, search->planning->problem.global_batch, count)) {
        json_decref(job);
        return TC_OK;
    }
    return try_servers(search, base, job, count, err);
}

static tc_status try_listed_workers(const cluster_search *search, tc_error *err) {
    const tc_scenario *base = &search->planning->unplaced;
    int64_t count = 0;
    for (size_t i = 0; i < json_array_size(base->job.workers); i++) {
        count += (int64_t)fmin(fmax(1, tc_json_get_number(json_array_get(base->job.workers, i), "count")),
                               TC_MAX_DEVICES);
    }
    json_t *job = tc_job_to_json(&base->job);
    if (!share_batch(job, &base->job, search->planning->problem.global_batch, count > 0 ? count : 1)) {
        json_decref(job);
        return tc_bad_input(err,
                            "global_batch does not share out as batch_size x grad_accum over these %lld "
                            "workers; leave it out",
                            (long long)count);
    }
    return try_servers(search, base, job, count > 0 ? count : 1, err);
}

tc_status tc_plan_clusters(tc_ranking *ranking, tc_planning *planning, tc_error *err) {
    const cluster_search search = {ranking, planning};
    const tc_problem *problem = &planning->problem;
    const tc_job *job = &planning->unplaced.job;
    ranking->priced |= tc_job_has_own_price(job);
    if (job->workers) {
        return try_listed_workers(&search, err);
    }
    if (!job->batch_size && !problem->global_batch) {
        return tc_bad_input(
            err, "clusters are compared at one batch; give batch_size, for each worker, or global_batch");
    }
    for (size_t i = 0; i < problem->base_count; i++) {
        int64_t most = job->devices ? job->devices : problem->max_devices;
        for (int64_t count = job->devices ? job->devices : 1; count <= most; count = next_count(count)) {
            TC_TRY(try_workers(&search, &problem->bases[i], count, err));
        }
        problem->progress(problem->user, i + 1, problem->base_count);
    }
    return TC_OK;
}
