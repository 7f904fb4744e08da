#include "plan/simulation.h"

#include "base/stats.h"
#include "base/units.h"

#include <stdlib.h>

enum { BIN_COUNT = 40 };

/* In events of the simplest policy. A run gets well under a second, and all of them about a minute. */
#define MOST_EFFORT_A_RUN 5e6
#define MOST_EFFORT 1e9

static double effort_of_event(const tc_simulation *simulation) {
    return simulation->elastic                       ? 1 + simulation->job.machines / 16
           : simulation->policy == TC_POLICY_OPTIMAL ? 250
                                                     : 1;
}

static tc_supply start_supply(const tc_simulation *simulation, size_t index, tc_random random) {
    if (!simulation->traces) {
        const tc_spot_zones *zones = simulation->zones;
        return tc_supply_from_zone(&zones->zones[index % zones->count], simulation->job.machines, random);
    }
    /* Where the deadline fits in the trace, no run that meets it sees the trace repeat. */
    const tc_spot_trace *trace = &simulation->traces->traces[index % simulation->traces->count];
    double latest_s =
        trace->length_s - (simulation->deadline_s <= trace->length_s ? simulation->deadline_s : 0);
    return tc_supply_from_trace(trace, latest_s * tc_random_uniform(&random));
}

tc_status tc_simulation_run(tc_spot_result *out, const tc_simulation *simulation, size_t index,
                            tc_error *err) {
    tc_random random = {simulation->seed};
    random.state = tc_random_bits(&random) + index;
    random.state = tc_random_bits(&random);
    tc_spot_job job = simulation->job;
    job.work_s *= exp(simulation->work_spread * tc_random_normal(&random));
    tc_supply supply = start_supply(simulation, index, random);
    supply.most_events = (size_t)fmin(TC_MOST_SPOT_EVENTS, MOST_EFFORT_A_RUN / effort_of_event(simulation));
    if (simulation->elastic) {
        TC_TRY(tc_spot_run_elastic(out, &job, simulation->elastic, &supply, err));
    } else if (simulation->policy == TC_POLICY_OPTIMAL) {
        TC_TRY(tc_spot_run_optimal(out, &job, simulation->deadline_s, simulation->price_ratio, &supply, err));
    } else {
        *out = tc_spot_run(&job, simulation->policy, simulation->deadline_s, &supply);
    }
    out->effort = (double)supply.events * effort_of_event(simulation);
    if (supply.events >= supply.most_events) {
        return tc_bad_input(err,
                            "a run was still unfinished at the limit of %s revocations and returns: the "
                            "machines seldom last through a "
                            "restart (%s) and a checkpoint, or the run or its deadline is too long; try "
                            "fewer machines, a shorter "
                            "checkpoint interval or on-demand machines",
                            tc_format_integer((double)supply.most_events).text,
                            tc_format_duration(job.restart_s).text);
    }
    return TC_OK;
}

tc_status tc_simulation_check_effort(const tc_simulation *simulation, double effort, size_t done,
                                     tc_error *err) {
    double most_runs = MOST_EFFORT / effort * (double)done;
    if (effort < MOST_EFFORT_A_RUN / 2 || (double)simulation->runs <= most_runs) {
        return TC_OK;
    }
    return tc_bad_input(
        err,
        "each run meets about %s revocations and returns, so %s runs are over the limit of about %s; "
        "give fewer --runs",
        tc_format_number(effort / effort_of_event(simulation) / (double)done).text,
        tc_format_integer((double)simulation->runs).text, tc_format_number(most_runs).text);
}

/* Paid time for each second of work that is kept, over every window of the traces. */
static double paid_per_work(double interval_s, const void *context) {
    const tc_simulation *simulation = context;
    const tc_spot_traces *traces = simulation->traces;
    double paid_s = 0, kept_s = 0;
    for (const tc_spot_trace *trace = traces->traces; trace < traces->traces + traces->count; trace++) {
        for (const tc_spot_window *window = trace->windows; window < trace->windows + trace->window_count;
             window++) {
            double length_s = fmin(window->end_s - window->start_s, trace->length_s);
            double cycles =
                fmax(0, length_s - simulation->job.restart_s) / (interval_s + simulation->job.checkpoint_s);
            paid_s += length_s;
            kept_s += interval_s * (isinf(window->end_s) ? cycles : floor(cycles));
        }
    }
    return kept_s > 0 ? paid_s / kept_s : INFINITY;
}

double tc_simulation_best_interval(const tc_simulation *simulation) {
    return simulation->traces ? tc_spot_search_interval(&simulation->job, paid_per_work, simulation)
                              : tc_spot_best_interval(&simulation->job, simulation->zones);
}

static double mean_of(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += values[i];
    }
    return sum / count;
}

/* Up to the 99th percentile, so that a long tail does not squeeze the rest into one bin. */
static json_t *histogram(const double *sorted, size_t count) {
    double low = sorted[0], high = sorted[count - 1 - count / 100], counts[BIN_COUNT] = {0};
    if (!isfinite(high)) {
        return json_null();
    }
    size_t bins = high - low > 1e-9 * high ? BIN_COUNT : 1;
    for (size_t i = 0; i < count && sorted[i] <= high; i++) {
        counts[bins > 1 ? (size_t)fmin(bins - 1, bins * (sorted[i] - low) / (high - low)) : 0]++;
    }
    json_t *list = json_array();
    for (size_t i = 0; i < bins; i++) {
        json_array_append_new(list, tc_json_number(counts[i]));
    }
    return json_pack("{s:o, s:o, s:o}", "low", tc_json_number(low), "high", tc_json_number(high), "counts",
                     list);
}

/* Sorts the values. */
static json_t *spread(double *values, size_t count) {
    double mean = mean_of(values, count);
    if (isnan(mean)) {
        return json_null();
    }
    tc_sort(values, count);
    json_t *object = json_object();
    tc_json_set_number(object, "mean", mean);
    tc_json_set_number(object, "p10", tc_quantile(values, count, 0.1));
    tc_json_set_number(object, "p50", tc_quantile(values, count, 0.5));
    tc_json_set_number(object, "p90", tc_quantile(values, count, 0.9));
    json_object_set_new(object, "histogram", histogram(values, count));
    return object;
}

/* In units of `hour_price`, the price of all the machines on demand. */
static double cost_of(const tc_simulation *simulation, const tc_spot_result *outcome, double hour_price) {
    double cost = hour_price * (outcome->on_demand_s + simulation->price_ratio * outcome->spot_s) / TC_HOUR_S;
    if (!isnan(simulation->on_demand_usd_hour)) {
        cost += simulation->servers_usd_hour * outcome->total_s / TC_HOUR_S + simulation->traffic_usd;
    }
    return isfinite(outcome->total_s) ? cost : INFINITY;
}

static void add_means(json_t *result, const tc_simulation *simulation, const tc_spot_result *outcomes) {
    static const char *const names[TC_SPENT_PART_COUNT] = {
        "spot_work_s", "on_demand_work_s", "lost_work_s", "checkpointing_s", "restarting_s", "waiting_s"};
    tc_spot_result sum = {0};
    double missed = 0, unfinished = 0;
    for (const tc_spot_result *outcome = outcomes; outcome < outcomes + simulation->runs; outcome++) {
        for (int part = 0; part < TC_SPENT_PART_COUNT; part++) {
            sum.part_s[part] += outcome->part_s[part];
        }
        sum.revocations += outcome->revocations;
        missed += outcome->total_s > simulation->deadline_s * (1 + 1e-9);
        unfinished += isinf(outcome->total_s) != 0;
    }
    for (int part = 0; part < TC_SPENT_PART_COUNT; part++) {
        bool known = unfinished == 0 || part <= TC_SPENT_ON_DEMAND_WORK;
        tc_json_set_number(result, names[part], known ? sum.part_s[part] / simulation->runs : NAN);
    }
    tc_json_set_number(result, "revocations", unfinished == 0 ? sum.revocations / simulation->runs : NAN);
    tc_json_set_number(result, "missed_deadlines", missed);
    tc_json_set_number(result, "unfinished", unfinished);
}

tc_status tc_simulation_summarize(json_t *result, const tc_simulation *simulation,
                                  const tc_spot_result *outcomes, tc_error *err) {
    size_t runs = simulation->runs;
    double *values = calloc(runs, sizeof *values);
    if (!values) {
        return tc_no_memory(err);
    }
    add_means(result, simulation, outcomes);
    for (size_t i = 0; i < runs; i++) {
        values[i] = outcomes[i].total_s;
    }
    json_object_set_new(result, "total_s", spread(values, runs));

    bool priced = !isnan(simulation->on_demand_usd_hour);
    double hour_price = priced ? simulation->on_demand_usd_hour : 1;
    tc_spot_result plain = tc_spot_run(&simulation->job, TC_POLICY_ON_DEMAND, INFINITY, NULL);
    double plain_cost = cost_of(simulation, &plain, hour_price);
    for (size_t i = 0; i < runs; i++) {
        values[i] = cost_of(simulation, &outcomes[i], hour_price);
    }
    tc_json_set_number(result, "saving", 1 - mean_of(values, runs) / plain_cost);
    json_object_set_new(result, "cost_usd", priced ? spread(values, runs) : json_null());
    for (size_t i = 0; i < runs; i++) {
        values[i] /= plain_cost;
    }
    json_object_set_new(result, "cost_share", spread(values, runs));
    json_object_set_new(result, "on_demand",
                        json_pack("{s:o, s:o}", "total_s", tc_json_number(plain.total_s), "cost_usd",
                                  tc_json_number(priced ? plain_cost : NAN)));
    free(values);
    return TC_OK;
}
