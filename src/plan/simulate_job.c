/* From a job to the work, the machines and the prices that `simulate` runs with. */
#include "plan/cluster_estimate.h"
#include "estimate/prices.h"
#include "plan/simulate.h"
#include "estimate/spot.h"
#include "plan/workers.h"
#include "estimate/estimate.h"
#include "hardware/catalog.h"
#include "base/notes.h"
#include "estimate/forecast_json.h"

#include <stdlib.h>

enum { MOST_ELASTIC_WORKERS = 4096 };

/* Each is quoted without a length, for its price an hour. */
static const tc_market markets[] = {TC_SPOT, TC_ON_DEMAND};

/* The user's own price is that of the job's market, and the other follows from it. */
static bool has_price_in(const tc_job *job, tc_market market) {
    return !tc_job_has_own_price(job) || (job->market == TC_SPOT) == (market == TC_SPOT);
}

static void take_price(tc_simulate_setup *setup, tc_market market, double usd_hour, const tc_quote *quote) {
    bool spot = market == TC_SPOT;
    *(spot ? &setup->spot_usd_hour : &setup->simulation.on_demand_usd_hour) = usd_hour;
    json_object_set_new(setup->result, spot ? "offer" : "on_demand_offer", tc_quote_to_json(quote));
    if (quote->offer && !setup->place.devices_per_machine) {
        setup->place = (tc_spot_place){quote->offer->cloud, quote->offer->region, quote->offer->device->name,
                                       quote->offer->count};
    }
}

static tc_status take_times(tc_simulate_setup *setup, const tc_call *call, const tc_scenario *scenario,
                            const tc_time *time, tc_error *err) {
    tc_spot_job *job = &setup->simulation.job;
    if (isnan(time->total_s)) {
        return tc_bad_input(err, "the job has no length; give steps, tokens, or samples with epochs");
    }
    job->work_s = time->total_s - time->setup_s;
    job->checkpoint_s = tc_call_number(call, "checkpoint", NAN);
    if (isnan(job->checkpoint_s)) {
        TC_TRY(tc_spot_checkpoint_time(&job->checkpoint_s, scenario, job->machines, setup->notes, err));
    }
    if (!tc_call_option(call, "restart")) {
        tc_prices *prices;
        TC_TRY(tc_session_prices(&prices, call->session, err));
        job->restart_s = tc_terms_of(&prices->terms, setup->place.cloud)->startup_s;
        tc_note_detail(
            setup->notes,
            "Every start wastes %s on the machines, %s on the framework and %s on reading a checkpoint.",
            tc_format_duration(job->restart_s).text, tc_format_duration(time->setup_s).text,
            tc_format_duration(job->checkpoint_s).text);
    }
    job->restart_s += time->setup_s + job->checkpoint_s;
    double room = fmax(0, setup->simulation.deadline_s - job->restart_s) / job->work_s;
    tc_json_set_number(setup->result, "forecast_overrun_chance",
                       isinf(room) ? NAN : erfc(log(room) / (M_SQRT2 * time->spread)) / 2);
    tc_put_basis(setup->result, scenario);
    /* Whether a deadline is met depends on the forecast's error as much as on the market. */
    if (tc_call_option(call, "forecast_error") ? tc_call_switch(call, "forecast_error") : isfinite(room)) {
        setup->simulation.work_spread = time->spread;
    } else {
        tc_note(setup->notes,
                "The work takes the forecast's median (80%% within %s); --forecast-error varies it too.",
                tc_format_duration_range(job->work_s * time->step_s_low / time->step_s, job->work_s,
                                         job->work_s * time->step_s_high / time->step_s)
                    .text);
    }
    return TC_OK;
}

static void warn_unless_fits(tc_simulate_setup *setup, const tc_call *call, const tc_memory *memory) {
    json_object_set_new(setup->result, "fits", json_boolean(memory->fits));
    if (!memory->fits) {
        tc_session_warn(
            call->session, "the job does not fit: it needs %s of %s; `traincast estimate` says what would",
            tc_format_bytes(memory->needed_bytes).text, tc_format_bytes(memory->capacity_bytes).text);
    }
}

static tc_status take_devices(tc_simulate_setup *setup, const tc_call *call, const tc_scenario *unplaced,
                              tc_error *err) {
    /* The machines are those that `estimate` takes on spot; its notes on their price do not apply here. */
    tc_scenario scenario = *unplaced;
    tc_estimate estimate;
    scenario.job.market = TC_SPOT;
    TC_TRY(tc_estimate_job(&estimate, call, &scenario, NULL, err));
    const tc_job *stated = &estimate.stated;
    const tc_time time = estimate.setup.time;
    const tc_device *device;
    scenario.job = *stated;
    scenario.job.market = unplaced->job.market;
    TC_TRY(tc_session_device(&device, call->session, stated->device, setup->notes, err));
    TC_TRY(tc_session_place(&scenario, call->session, device, setup->notes, err));
    warn_unless_fits(setup, call, &estimate.setup.memory);
    setup->place = (tc_spot_place){stated->cloud, stated->region, scenario.device->name};
    setup->simulation.job.machines = ceil((double)scenario.job.devices / scenario.job.devices_per_node);
    for (size_t i = 0; i < TC_COUNT_OF(markets); i++) {
        tc_job job = scenario.job;
        tc_quote quote;
        job.market = markets[i];
        if (has_price_in(&scenario.job, job.market)) {
            TC_TRY(tc_session_quote(&quote, call->session, &job, stated, scenario.device, NAN, time.power_w,
                                    setup->notes, err));
            take_price(setup, job.market, quote.usd_hour, &quote);
        }
    }
    return take_times(setup, call, &scenario, &time, err);
}

/* Workers are lost from every kind in proportion. */
static tc_status make_elastic(tc_simulate_setup *setup, const tc_workers *workers, const tc_time *time,
                              tc_error *err) {
    const tc_cluster *cluster = &workers->cluster;
    size_t count = (size_t)setup->simulation.job.machines;
    if (count > MOST_ELASTIC_WORKERS) {
        return tc_bad_input(err, "simulate follows at most %d machines one by one, and the job has %zu",
                            MOST_ELASTIC_WORKERS, count);
    }
    double present[TC_MOST_WORKER_GROUPS], *speed = tc_arena_alloc(&setup->arena, count + 1, sizeof *speed);
    if (!speed) {
        return tc_no_memory(err);
    }
    for (size_t there = 1; there <= count; there++) {
        tc_cluster_pace pace;
        for (size_t i = 0; i < cluster->group_count; i++) {
            present[i] = cluster->groups[i].count * there / count;
        }
        tc_cluster_steady_pace(&pace, cluster, present);
        speed[there] = pace.batches_per_s * time->step_s / workers->batches_per_step;
    }
    /* Averaging workers all start again when their group changes, and lose half a round on average. */
    double pause_s = cluster->servers > 0 ? 0 : time->setup_s + cluster->frequency * time->step_s / 2;
    setup->elastic = (tc_elastic){speed, pause_s};
    setup->simulation.elastic = &setup->elastic;
    return TC_OK;
}

static tc_status take_workers(tc_simulate_setup *setup, const tc_call *call, const tc_workers *workers,
                              tc_error *err) {
    const tc_cluster *cluster = &workers->cluster;
    tc_simulation *simulation = &setup->simulation;
    for (const tc_worker_group *group = cluster->groups; group < cluster->groups + cluster->group_count;
         group++) {
        if (group->joins_at_s > 0 || isfinite(group->revoked_at_s)) {
            return tc_bad_input(err, "simulate draws the workers' comings and goings itself; joins_at_s and "
                                     "revoked_at_s are for estimate");
        }
    }
    tc_cluster_run run;
    tc_time time;
    tc_workers_time(&time, &run, workers);
    if (workers->all_named) {
        warn_unless_fits(setup, call, &workers->memory);
    }
    setup->place = (tc_spot_place){workers->job.cloud, workers->job.region,
                                   workers->all_named ? workers->fullest.device->name : NULL};
    simulation->job.machines = ceil(workers->job.devices / cluster->workers_per_machine);
    for (size_t i = 0; i < TC_COUNT_OF(markets); i++) {
        tc_rented_group rented[TC_MOST_WORKER_GROUPS];
        tc_cluster_quote bill;
        if (has_price_in(&workers->job, markets[i])) {
            TC_TRY(tc_workers_quote(&bill, rented, call->session, workers, &run, NAN, markets[i],
                                    setup->notes, err));
            take_price(setup, markets[i], bill.usd_hour - bill.servers_usd_hour, &rented->quote);
            simulation->servers_usd_hour = fmax(simulation->servers_usd_hour, bill.servers_usd_hour);
            simulation->traffic_usd = fmax(simulation->traffic_usd, bill.traffic_usd);
        }
    }
    TC_TRY(take_times(setup, call, &workers->fullest, &time, err));
    if (cluster->strategy != TC_DATA_PARALLEL && simulation->policy == TC_POLICY_SPOT_ONLY) {
        return make_elastic(setup, workers, &time, err);
    }
    tc_note(setup->notes, "The cluster trains only while it has all its workers.");
    return TC_OK;
}

tc_status tc_simulate_job(tc_simulate_setup *setup, const tc_call *call, tc_error *err) {
    tc_scenario unplaced;
    tc_workers *workers;
    TC_TRY(tc_call_use_prices(call, err));
    TC_TRY(tc_call_use_store(call, err));
    TC_TRY(tc_session_job(&unplaced, call->session, setup->job, setup->notes, err));
    tc_json_set_string(setup->result, "model", unplaced.graph->name);
    tc_status status;
    if (tc_wants_cluster(&unplaced.job)) {
        TC_TRY(tc_session_workers(&workers, call->session, &unplaced, setup->notes, err));
        status = take_workers(setup, call, workers, err);
        free(workers);
    } else {
        status = take_devices(setup, call, &unplaced, err);
    }
    const char *spot = tc_json_get_string(setup->result, "offer.cloud"),
               *on_demand = tc_json_get_string(setup->result, "on_demand_offer.cloud");
    if (spot && on_demand && !tc_same_name(spot, on_demand)) {
        tc_note(setup->notes,
                "Spot is priced on %s and on demand on %s, and moving between them is taken to be free; "
                "--cloud keeps to one.",
                spot, on_demand);
    }
    return status;
}
