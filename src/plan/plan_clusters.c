/* `plan` for parameter servers, parameter averaging and mixed workers: each cluster is one `estimate`. */
#include "plan/cluster_estimate.h"
#include "plan/planning.h"
#include "estimate/forecast_json.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    tc_ranking *ranking;
    tc_planning *planning;
} cluster_search;

/* What a plan shows of its cluster, and its notes. `job` is as stated; a launcher needs some defaults too. */
static json_t *describe(const tc_cluster_estimate *estimate, json_t *job, bool priced) {
    const tc_workers *workers = estimate->workers;
    const tc_device *device = workers->cluster.group_count == 1 ? workers->kinds->device : NULL;
    double servers = workers->cluster.servers;
    json_t *plan = json_object();
    tc_json_set_number(job, "batch_size", (double)workers->job.batch_size);
    tc_json_set_string(job, "precision", tc_job_choice("precision", (int)workers->job.precision));
    if (workers->job.averaging_frequency > 0) {
        tc_json_set_number(job, "averaging_frequency", (double)workers->job.averaging_frequency);
    }
    json_object_set(plan, "job", job);
    tc_json_set_string(plan, "device", device ? device->name : "workers");
    tc_put_basis(plan, &workers->fullest);
    json_object_set_new(plan, "layout",
                        servers > 0 ? json_sprintf("%.0f parameter server%s", servers, servers > 1 ? "s" : "")
                                    : json_string(tc_job_choice("strategy", (int)workers->job.strategy)));
    if (priced) {
        tc_put_cluster_cost(plan, estimate);
    }
    tc_json_set_number(plan, "host_memory_bytes",
                       round(tc_host_memory_bytes(&workers->job, &workers->memory)));
    json_object_set_new(plan, "workers", tc_cluster_workers_to_json(estimate));
    tc_json_set_number(plan, "parameter_servers", servers > 0 ? servers : NAN);
    return json_pack("{sosO}", "plan", plan, "notes", estimate->notes);
}

static tc_status rank(const cluster_search *search, const tc_scenario *base,
                      const tc_cluster_estimate *estimate, json_t *job, tc_error *err) {
    const tc_plan_problem *problem = &search->planning->problem;
    const tc_workers *workers = estimate->workers;
    bool priced = problem->prices || tc_job_has_own_price(&base->job);
    tc_plan plan = {{base, workers->job.devices},
                    .time = estimate->time,
                    .memory = workers->memory,
                    .rental = estimate->rental,
                    .unmeasured = estimate->unmeasured};
    if (!workers->all_named) {
        plan.memory =
            (tc_memory){.device_bytes = NAN, .needed_bytes = NAN, .capacity_bytes = NAN, .fits = true};
    }
    if (!priced) {
        plan.rental.quote = (tc_quote){.nodes = plan.rental.quote.nodes, .usd_hour = NAN, .cost_usd = NAN};
        plan.rental.elapsed_s = plan.time.total_s;
    }
    search->ranking->considered++;
    if (!plan.memory.fits || (plan.memory.tight && problem->roomy_only)) {
        tc_ranking_add_misfit(search->ranking, &plan);
        return TC_OK;
    }
    if (problem->prices && isnan(plan.rental.quote.cost_usd)) {
        search->ranking->unpriced++;
        return TC_OK;
    }
    plan.answer = describe(estimate, job, priced);
    tc_status status = plan.answer ? tc_ranking_add(search->ranking, &plan, err) : tc_no_memory(err);
    if (status == TC_OK && tc_ranking_holds(search->ranking, plan.answer) &&
        json_array_append(search->planning->kept, plan.answer) != 0) {
        status = tc_no_memory(err);
    }
    json_decref(plan.answer);
    return status;
}

/* Takes over `job`. *speedup is that of one more server, or 0 if the job was refused. */
static tc_status try_cluster(double *speedup, const cluster_search *search, const tc_scenario *base,
                             json_t *job, tc_error *err) {
    tc_scenario scenario = search->planning->unplaced;
    tc_cluster_estimate estimate;
    json_t *notes = json_array();
    estimate.workers = NULL;
    *speedup = 0;
    tc_status status = job && notes ? tc_job_parse(&scenario.job, job, err) : tc_no_memory(err);
    if (status == TC_OK) {
        status = tc_cluster_estimate_open(&estimate, search->planning->session, &scenario, notes, err);
    }
    if (status == TC_OK) {
        *speedup = estimate.servers.speedup;
        status = rank(search, base, &estimate, job, err);
    } else if (status == TC_BAD_INPUT) {
        search->ranking->refusal = search->ranking->refusal.message[0] ? search->ranking->refusal : *err;
        status = TC_OK;
    }
    tc_cluster_estimate_close(&estimate);
    json_decref(notes);
    json_decref(job);
    return status;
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
        json_t *variant = json_copy(job);
        double speedup;
        if (open) {
            json_object_set_new(variant, "parameter_servers", json_integer(servers));
        }
        size_t unpriced = search->ranking->unpriced;
        status = try_cluster(&speedup, search, base, variant, err);
        more = status == TC_OK && open && unpriced == search->ranking->unpriced && speedup > 1.02;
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
    const tc_plan_problem *problem = &planning->problem;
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
