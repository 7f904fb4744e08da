#include "plan/simulate.h"

#include "base/notes.h"
#include "estimate/spot.h"
#include "hardware/catalog.h"

#include <stdlib.h>
#include <string.h>

/* The settings of Wu and others, for a job of which we know only the length. */
#define PAPER_RESTART_S 720.0
#define PAPER_PRICE_RATIO (1.0 / 3)

#define SHORTEST_LIKELY_TRACE_S 1000.0
enum { DEFAULT_RUNS = 1000 };

const char *const tc_policy_names[] = {"greedy",    "uniform-progress", "optimal",
                                       "spot-only", "on-demand",        NULL};

static tc_status take_work(tc_simulate_setup *setup, const tc_call *call, tc_error *err) {
    const char *key;
    json_t *value, *keys = call->request->job;
    json_object_foreach(keys, key, value) {
        if (tc_choice_index((const char *const[]){"cloud", "region", "device", "market", NULL}, key) < 0) {
            return tc_fail(err, TC_BAD_USAGE, "%s belongs to a job, and does nothing with --work", key);
        }
    }
    setup->simulation.job = (tc_spot_job){.work_s = tc_call_number(call, "work", 0),
                                          .machines = tc_call_number(call, "machines", 1),
                                          .restart_s = PAPER_RESTART_S};
    if (!tc_call_option(call, "restart")) {
        tc_note(setup->notes, "Every start wastes %s; set it with --restart.",
                tc_format_duration(PAPER_RESTART_S).text);
    }
    setup->place = (tc_spot_place){tc_json_get_string(keys, "cloud"), tc_json_get_string(keys, "region")};
    if (json_object_get(keys, "device")) {
        const tc_device *device;
        TC_TRY(tc_session_device(&device, call->session, json_object_get(keys, "device"), NULL, err));
        setup->place.device = device->name;
    }
    return TC_OK;
}

static tc_status choose_policy(tc_simulation *simulation, const tc_call *call, tc_error *err) {
    const char *name = tc_call_text(call, "policy");
    simulation->deadline_s = tc_call_number(call, "deadline", INFINITY);
    bool timed = isfinite(simulation->deadline_s);
    simulation->policy = name    ? (tc_policy)tc_choice_index(tc_policy_names, name)
                         : timed ? TC_POLICY_UNIFORM_PROGRESS
                                 : TC_POLICY_SPOT_ONLY;
    if (!timed && simulation->policy < TC_POLICY_SPOT_ONLY) {
        return tc_fail(err, TC_BAD_USAGE, "the policy %s works towards a deadline; give --deadline", name);
    }
    return TC_OK;
}

static void choose_prices(tc_simulate_setup *setup, const tc_call *call) {
    tc_simulation *simulation = &setup->simulation;
    double machines = simulation->job.machines;
    double on_demand = machines * tc_call_number(call, "usd_hour", simulation->on_demand_usd_hour / machines);
    double spot = machines * tc_call_number(call, "spot_usd_hour", setup->spot_usd_hour / machines);
    simulation->price_ratio = isnan(spot / on_demand) ? PAPER_PRICE_RATIO : spot / on_demand;
    simulation->on_demand_usd_hour = isnan(on_demand) ? spot / PAPER_PRICE_RATIO : on_demand;
    if (isnan(spot / on_demand)) {
        tc_note(setup->notes,
                "Spot costs a third of on demand; set the prices with --usd-hour and --spot-usd-hour.");
    }
}

static tc_status choose_traces(tc_simulate_setup *setup, const tc_call *call, tc_error *err) {
    tc_simulation *simulation = &setup->simulation;
    const char *path = tc_call_text(call, "trace");
    TC_TRY(tc_spot_traces_read(&setup->traces, path, tc_call_text(call, "trace_name"),
                               simulation->job.machines, err));
    simulation->traces = &setup->traces;
    json_t *names = json_array();
    json_object_set_new(setup->result, "traces", names);
    for (const tc_spot_trace *trace = setup->traces.traces;
         trace < setup->traces.traces + setup->traces.count; trace++) {
        const char *name = trace->name[0] ? trace->name : path;
        json_array_append_new(names, tc_json_string(name));
        if (trace->peak < simulation->job.machines) {
            tc_session_warn(call->session, "%s never has more than %.0f instances, and the job uses %.0f",
                            name, trace->peak, simulation->job.machines);
        }
        if (trace->length_s < SHORTEST_LIKELY_TRACE_S) {
            tc_session_warn(call->session,
                            "%s lasts only %s; check that time_s is in seconds, with no thousands mark", name,
                            tc_format_duration(trace->length_s).text);
        }
        if (simulation->policy == TC_POLICY_SPOT_ONLY || simulation->deadline_s > trace->length_s) {
            tc_note_detail(setup->notes, "A run that reaches the end of a trace goes on from its beginning.");
        }
    }
    return TC_OK;
}

static tc_status choose_zones(tc_simulate_setup *setup, const tc_call *call, tc_error *err) {
    const tc_spot_rates *rates;
    double life_s = tc_call_number(call, "mean_lifetime", NAN),
           wait_s = tc_call_number(call, "mean_wait", NAN);
    TC_TRY(tc_session_spot_rates(&rates, call->session, err));
    tc_spot_rates_match(&setup->zones, rates, &setup->place, isnan(life_s) ? setup->notes : NULL);
    for (tc_spot_zone *zone = setup->zones.zones; zone < setup->zones.zones + setup->zones.count; zone++) {
        zone->life = isnan(life_s) ? zone->life : tc_mixture_with_mean(zone->life, life_s);
        zone->wait = isnan(wait_s) ? zone->wait : tc_mixture_with_mean(zone->wait, wait_s);
    }
    const char *cloud = setup->place.cloud, *matched = setup->zones.zones[0].place.cloud;
    if (cloud && isnan(life_s) && !(matched && tc_same_name(cloud, matched))) {
        tc_session_warn(call->session,
                        "no revocations are on record for the cloud \"%.80s\", so others' stand in", cloud);
    }
    if (!isnan(life_s)) {
        tc_note_detail(setup->notes, "Losses come in bursts%s as in the built-in records.",
                       isnan(wait_s) ? ", and replacements take as long," : "");
    }
    tc_spot_note_start(setup->notes, setup->simulation.job.machines);
    setup->simulation.zones = &setup->zones;
    return TC_OK;
}

static tc_status choose_checkpoints(tc_simulate_setup *setup, const tc_call *call, tc_error *err) {
    tc_spot_job *job = &setup->simulation.job;
    const char *interval = tc_call_text(call, "checkpoint_interval");
    double notice_s = tc_call_number(call, "notice", NAN);
    job->checkpoint_s = tc_call_number(call, "checkpoint", job->checkpoint_s);
    double best_s = job->checkpoint_s > 0 ? tc_simulation_best_interval(&setup->simulation) : NAN;
    tc_json_set_number(setup->result, "best_checkpoint_interval_s", setup->simulation.elastic ? NAN : best_s);
    if (interval && strcmp(interval, "best") != 0) {
        if (!tc_parse_duration(interval, &job->interval_s) || job->interval_s < 1 ||
            job->interval_s > TC_LONGEST_SIMULATED_S) {
            return tc_bad_input(
                err, "checkpoint_interval must be best or a duration from 1s, such as 30m, not \"%s\"",
                interval);
        }
    } else if (interval && job->checkpoint_s == 0) {
        return tc_fail(err, TC_BAD_USAGE,
                       "the best interval depends on the time to write a checkpoint; give --checkpoint");
    } else if (job->checkpoint_s > 0) {
        job->interval_s = best_s;
    }
    if (setup->simulation.elastic) {
        job->interval_s = job->checkpoint_s = 0;
        tc_note(setup->notes,
                "The cluster trains on with the workers that it has, and asks for replacements. The "
                "weights outlive any worker, so checkpoints play no part.");
    } else if (job->checkpoint_s <= notice_s) {
        job->interval_s = 0;
        tc_note(setup->notes,
                "The job saves when it is warned, so it loses nothing; a cloud may fail to warn.");
    } else if (!isnan(notice_s)) {
        tc_session_warn(call->session,
                        "a checkpoint takes %s, longer than the notice, so the job saves at intervals",
                        tc_format_duration(job->checkpoint_s).text);
    } else if (job->interval_s == 0) {
        tc_note(setup->notes,
                "A revocation loses no progress; give --checkpoint, the time to write one, to count it.");
    } else if (job->checkpoint_s == 0 && !tc_call_option(call, "checkpoint")) {
        tc_note(setup->notes, "A checkpoint takes no time; set it with --checkpoint.");
    }
    return TC_OK;
}

static tc_status set_up(tc_simulate_setup *setup, const tc_call *call, tc_error *err) {
    tc_simulation *simulation = &setup->simulation;
    TC_TRY(choose_policy(simulation, call, err));
    simulation->runs = (size_t)tc_call_number(call, "runs", DEFAULT_RUNS);
    simulation->seed = (uint64_t)tc_call_number(call, "seed", 0);
    simulation->on_demand_usd_hour = setup->spot_usd_hour = NAN;
    TC_TRY((setup->from_job ? tc_simulate_job : take_work)(setup, call, err));
    simulation->job.restart_s = tc_call_number(call, "restart", simulation->job.restart_s);
    choose_prices(setup, call);
    TC_TRY((tc_call_option(call, "trace") ? choose_traces : choose_zones)(setup, call, err));
    TC_TRY(choose_checkpoints(setup, call, err));
    double least_s = simulation->job.work_s + simulation->job.restart_s;
    if (least_s > simulation->deadline_s * (1 + 1e-9)) {
        tc_session_warn(
            call->session, "the work and one start take %s, which is %s past the deadline even on demand",
            tc_format_duration(least_s).text, tc_format_duration(least_s - simulation->deadline_s).text);
    }
    return TC_OK;
}

static void describe(json_t *result, const tc_simulation *simulation) {
    const tc_spot_job *job = &simulation->job;
    tc_json_set_string(result, "policy", tc_policy_names[simulation->policy]);
    tc_json_set_number(result, "runs", simulation->runs);
    tc_json_set_number(result, "seed", simulation->seed);
    tc_json_set_number(result, "work_s", job->work_s);
    tc_json_set_number(result, "deadline_s", simulation->deadline_s);
    tc_json_set_number(result, "machines", job->machines);
    tc_json_set_number(result, "restart_s", job->restart_s);
    tc_json_set_number(result, "checkpoint_s", job->checkpoint_s);
    tc_json_set_number(result, "checkpoint_interval_s", job->interval_s > 0 ? job->interval_s : NAN);
    tc_json_set_number(result, "usd_hour", simulation->on_demand_usd_hour / job->machines);
    tc_json_set_number(result, "spot_usd_hour",
                       simulation->price_ratio * simulation->on_demand_usd_hour / job->machines);
}

static tc_status simulate(json_t *result, const tc_simulation *simulation, tc_session *session,
                          tc_error *err) {
    tc_spot_result *outcomes = calloc(simulation->runs, sizeof *outcomes);
    tc_status status = outcomes ? TC_OK : tc_no_memory(err);
    double effort = 0;
    for (size_t i = 0, percent = 0; i < simulation->runs && status == TC_OK; i++) {
        status = tc_simulation_run(&outcomes[i], simulation, i, err);
        effort += outcomes[i].effort;
        status = status == TC_OK ? tc_simulation_check_effort(simulation, effort, i + 1, err) : status;
        if (100 * i / simulation->runs > percent) {
            tc_session_progress(session, "Simulating: %zu%%", percent = 100 * i / simulation->runs);
        }
    }
    if (status == TC_OK) {
        describe(result, simulation);
        status = tc_simulation_summarize(result, simulation, outcomes, err);
    }
    free(outcomes);
    return status;
}

tc_status tc_simulate(json_t **out, const tc_call *call, json_t *job, json_t *notes, tc_error *err) {
    tc_simulate_setup setup = {.from_job = job != NULL, .job = job, .notes = notes, .result = json_object()};
    tc_status status = set_up(&setup, call, err);
    if (status == TC_OK) {
        status = simulate(setup.result, &setup.simulation, call->session, err);
    }
    if (status == TC_OK) {
        tc_notes_put(setup.result, notes);
        *out = json_incref(setup.result);
    }
    tc_spot_traces_free(&setup.traces);
    tc_arena_free(&setup.arena);
    json_decref(setup.result);
    return status;
}
