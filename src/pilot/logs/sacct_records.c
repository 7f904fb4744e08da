#include "pilot/logs/sacct_records.h"

#include "pilot/logs/admin_comment.h"

#include <stdio.h>
#include <string.h>

static void keep_largest(double *fact, double value) {
    *fact = fmax(*fact, value);
}

/* What follows "mem=" in "cpu=2,mem=8G,gres/gpu=1". */
static const char *resource(const char *list, const char *name) {
    for (const char *at = list; at; at = strchr(at, ',')) {
        at += *at == ',';
        if (tc_starts_with(at, name)) {
            const char *value = at + strlen(name);
            return value[strcspn(value, ",+")] == '+' ? NULL : value;
        }
    }
    return NULL;
}

/* A cell that was too narrow ends in a plus. */
static const char *whole(const char *cell) {
    return tc_ends_with(cell, "+") ? NULL : cell;
}

static double count_in(const char *cell) {
    const char *at = whole(cell) ? cell : "";
    double count = tc_scan_number(&at);
    return signbit(count) ? NAN : count * (*at == 'K' ? 1024 : 1);
}

static double first_of(double a, double b) {
    return isnan(a) ? b : a;
}

double tc_sacct_elapsed_s(const char *const *cells) {
    double seconds =
        first_of(tc_clock_at(whole(cells[TC_SACCT_ELAPSED])), count_in(cells[TC_SACCT_RAW_ELAPSED]));
    return first_of(seconds,
                    tc_moment_at(whole(cells[TC_SACCT_END])) - tc_moment_at(whole(cells[TC_SACCT_START])));
}

static const char *allocation_in(const char *const *cells) {
    return *cells[TC_SACCT_GIVEN] ? cells[TC_SACCT_GIVEN] : cells[TC_SACCT_ASKED];
}

static double cpus_in(const char *const *cells) {
    return first_of(
        count_in(cells[TC_SACCT_CPUS]),
        first_of(tc_number_at(resource(allocation_in(cells), "cpu=")), count_in(cells[TC_SACCT_ASKED_CPUS])));
}

static double nodes_in(const char *const *cells) {
    return first_of(count_in(cells[TC_SACCT_NODES]), tc_number_at(resource(allocation_in(cells), "node=")));
}

/* Before Slurm 21.08, ReqMem ended in n for each node or c for each core. */
static double asked_bytes_in(const char *const *cells) {
    const char *cell = cells[TC_SACCT_ASKED_MEMORY];
    double bytes = tc_bytes_at(whole(cell), TC_MIB);
    bytes *= tc_ends_with(cell, "c")   ? cpus_in(cells)
             : tc_ends_with(cell, "n") ? fmax(1, nodes_in(cells))
                                       : 1;
    return bytes > 0 ? bytes : tc_bytes_at(resource(allocation_in(cells), "mem="), TC_MIB);
}

/* The types go into a shell script. Gives the GPUs of all types, and how many types there are. */
static double list_types(tc_text *gres, int *types, const char *allocation, double nodes) {
    double gpus = 0;
    for (const char *typed = allocation; (typed = resource(typed, "gres/gpu:")) && strchr(typed, '=');) {
        size_t length = strspn(typed, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
        double of_type = tc_number_at(strchr(typed, '=') + 1);
        gres->failed |= typed[length] != '=' || fmod(of_type, nodes) != 0 || of_type > 1e6;
        tc_text_printf(gres, "%sgpu:%.*s:%.0f", ++*types > 1 ? "," : "", (int)length, typed, of_type / nodes);
        gpus += of_type;
    }
    return *types > 0 ? gpus : NAN;
}

static double gpus_in(const char *const *cells) {
    const char *old =
        tc_starts_with(cells[TC_SACCT_GRES], "gpu:") ? strrchr(cells[TC_SACCT_GRES], ':') + 1 : NULL;
    return first_of(tc_number_at(resource(allocation_in(cells), "gres/gpu=")), tc_number_at(old));
}

static double read_gpus(tc_observed *observed, const char *const *cells) {
    const char *typed = resource(allocation_in(cells), "gres/gpu:");
    tc_text gres = {0};
    int types = 0;
    double of_types = list_types(&gres, &types, allocation_in(cells), fmax(1, nodes_in(cells)));
    double gpus = first_of(gpus_in(cells), of_types);
    bool usable = !gres.failed && of_types == gpus && gres.length < sizeof observed->gpu_type;
    if (types > 0) {
        int length = (int)strcspn(typed, "=");
        snprintf(observed->gpu_name, sizeof observed->gpu_name, "%.*s", length, typed);
        snprintf(observed->gpu_type, sizeof observed->gpu_type, "%.*s", usable && types == 1 ? length : 0,
                 typed);
        snprintf(observed->gres, sizeof observed->gres, "%s", usable && types > 1 ? gres.data : "");
        observed->mixed_gpus = types > 1;
    }
    tc_text_free(&gres);
    /* A cluster that does not account for GPUs lists none, so their absence says nothing. */
    keep_largest(&observed->gpus, gpus);
    return gpus;
}

/* Whether the job's records are to be read. The first that is meant replaces all before it. */
static bool choose_job(tc_sacct_records *records, tc_reading *reading, const char *id) {
    records->meant = tc_job_is_meant(reading->line->asked, id);
    tc_observed *fresh =
        records->meant && !records->any_meant && records->count > 0 ? tc_observed_new() : NULL;
    if (fresh) {
        tc_observed_free(reading->observed);
        reading->observed = fresh;
        records->tasks_assumed = records->requeued = false;
    }
    records->any_meant |= records->meant;
    return records->meant || !records->any_meant;
}

/* A requeued job has a record for each attempt. Their times add up, and the last one's state is the job's. */
static void read_attempt(tc_sacct_records *records, tc_observed *observed, const char *const *cells,
                         const char *id) {
    const char *state = cells[TC_SACCT_STATE];
    bool again = records->requeued && *id && strcmp(id, records->id) == 0;
    if (records->requeued && !again) {
        tc_observed_set_state(observed, records->held_state);
    }
    observed->jobs = fmax(0, observed->jobs) + !again;
    records->earlier_s = first_of(tc_sacct_elapsed_s(cells) + (again ? records->earlier_s : 0),
                                  again ? records->earlier_s : NAN);
    records->earlier_cpu_s =
        tc_clock_at(whole(cells[TC_SACCT_CPU_TIME])) + (again ? records->earlier_cpu_s : 0);
    keep_largest(&observed->elapsed_s, records->earlier_s);
    keep_largest(&observed->cpu_s, records->earlier_cpu_s);
    records->requeued = tc_starts_with(state, "REQUEUE") || tc_starts_with(state, "PREEMPT") ||
                        tc_starts_with(state, "NODE_F") || tc_starts_with(state, "RESIZ") ||
                        (again && tc_starts_with(state, "PENDING"));
    if (!records->requeued) {
        tc_observed_set_state(observed, state);
    } else if (!tc_starts_with(state, "PENDING")) {
        snprintf(records->held_state, sizeof records->held_state, "%s", state);
    }
    snprintf(records->id, sizeof records->id, "%s", id);
}

static void read_job(tc_sacct_records *records, tc_reading *reading, const char *const *cells,
                     const char *id) {
    tc_observed *observed = reading->observed;
    read_attempt(records, observed, cells, id);
    if (observed->jobs == 1) {
        snprintf(observed->job_id, sizeof observed->job_id, "%.*s",
                 whole(id) ? (int)strspn(id, "0123456789_") : 0, id);
    } else if (!records->meant && *observed->job_id && whole(id) &&
               tc_number_at(id) != tc_number_at(observed->job_id)) {
        tc_observed_add_other_job(observed, id);
    }
    records->job_nodes = nodes_in(cells);
    keep_largest(&observed->time_limit_s, first_of(tc_clock_at(whole(cells[TC_SACCT_LIMIT])),
                                                   60 * count_in(cells[TC_SACCT_RAW_LIMIT])));
    keep_largest(&observed->cpus, cpus_in(cells));
    keep_largest(&observed->nodes, records->job_nodes);
    keep_largest(&observed->requested_bytes, asked_bytes_in(cells));
    records->job_gpus = read_gpus(observed, cells);
    if (!whole(allocation_in(cells)) && isnan(observed->gpus)) {
        tc_note(reading->line->notes,
                "The list of resources in %s is cut short, so any GPUs are missing from the request; sacct "
                "--parsable2 prints all of it.",
                reading->line->file);
    }
    if (!tc_admin_comment_read(observed, cells[TC_SACCT_COMMENT]) &&
        tc_starts_with(cells[TC_SACCT_COMMENT], "JS1:H")) {
        tc_note(reading->line->notes,
                "The AdminComment in %s is cut short; sacct --parsable2 prints all of it.",
                reading->line->file);
    }
}

/* MaxRSS is that of a step's largest task. */
static void read_usage(tc_sacct_records *records, tc_reading *reading, const char *const *cells,
                       bool is_launcher) {
    tc_observed *observed = reading->observed;
    double largest = first_of(tc_bytes_at(whole(cells[TC_SACCT_MAX_RSS]), 1),
                              tc_bytes_at(resource(cells[TC_SACCT_USED_MOST], "mem="), 1));
    double tasks = fmax(1, count_in(cells[TC_SACCT_TASKS]));
    double nodes = is_launcher ? 1 : fmax(1, first_of(nodes_in(cells), records->job_nodes));
    double total = tc_bytes_at(resource(cells[TC_SACCT_USED_TOTAL], "mem="), 1);
    keep_largest(&observed->tasks, is_launcher ? NAN : count_in(cells[TC_SACCT_TASKS]));
    /* Slurm adds up a task's use over its GPUs. */
    double gpus =
        first_of(gpus_in(cells), records->job_gpus / (is_launcher ? fmax(1, records->job_nodes) : 1));
    double each_task = fmax(1, floor(gpus / fmax(tasks, nodes)));
    double busy = tc_number_at(resource(cells[TC_SACCT_USED_MOST], "gres/gpuutil="));
    each_task = isnan(gpus) ? fmax(1, ceil(busy / 100)) : each_task;
    keep_largest(&observed->peak_gpu_bytes,
                 round(tc_bytes_at(resource(cells[TC_SACCT_USED_MOST], "gres/gpumem="), 1) / each_task));
    keep_largest(&observed->gpu_utilization_percent, busy / each_task > 100 ? 100 : busy / each_task);
    if (!(fmax(largest, total) > 0)) {
        return;
    }
    if (!is_launcher && !*cells[TC_SACCT_TASKS] && isnan(total) &&
        largest >= fmax(0, observed->max_rss_bytes)) {
        records->tasks_assumed = true;
    }
    total = first_of(total, largest * fmax(tasks, nodes));
    keep_largest(&observed->max_rss_bytes, largest);
    keep_largest(&observed->peak_host_bytes_per_node, fmin(total, largest * ceil(tasks / nodes)));
    /* The batch step runs on the first node alone. */
    if (!(is_launcher && records->job_nodes > 1)) {
        keep_largest(&observed->peak_host_bytes, total);
    }
}

static void read_step(tc_sacct_records *records, tc_reading *reading, const char *const *cells) {
    keep_largest(&records->step_elapsed_s, tc_sacct_elapsed_s(cells));
    keep_largest(&records->step_cpus, cpus_in(cells));
    if (tc_starts_with(cells[TC_SACCT_STATE], "OUT_OF")) {
        tc_observed_set_state(reading->observed, cells[TC_SACCT_STATE]);
    } else if (!*records->step_state) {
        snprintf(records->step_state, sizeof records->step_state, "%s", cells[TC_SACCT_STATE]);
    }
}

void tc_sacct_add(tc_sacct_records *records, tc_reading *reading, const char *const *cells,
                  bool lists_limits) {
    if (records->count == 0) {
        records->job_nodes = records->job_gpus = records->step_elapsed_s = records->step_cpus = NAN;
    }
    const char *id = *cells[TC_SACCT_ID] ? cells[TC_SACCT_ID] : cells[TC_SACCT_RAW_ID],
               *step = strchr(id, '.');
    bool is_launcher = step && step[1] != '+' ? !tc_is_digit(step[1])
                                              : strcmp(cells[TC_SACCT_NAME], "batch") == 0 ||
                                                    strcmp(cells[TC_SACCT_NAME], "extern") == 0;
    /* Without a whole id, a step shows by what its record has and lacks. */
    bool looks_like_step = is_launcher || (lists_limits ? !*cells[TC_SACCT_LIMIT]
                                                        : records->count > 0 && *cells[TC_SACCT_MAX_RSS]);
    bool is_step = step || ((!*id || !whole(id)) && looks_like_step);
    if (is_step ? records->meant || !records->any_meant : choose_job(records, reading, id)) {
        if (is_step) {
            read_step(records, reading, cells);
        } else {
            read_job(records, reading, cells, id);
        }
        read_usage(records, reading, cells, is_launcher);
    }
    records->count++;
    reading->line->taken = true;
    reading->name = "sacct";
}

void tc_sacct_finish(const tc_sacct_records *records, tc_reading *reading) {
    tc_observed *observed = reading->observed;
    if (records->requeued) {
        tc_observed_set_state(observed, records->held_state);
    }
    if (records->count > 0 && isnan(observed->jobs)) {
        observed->elapsed_s = records->step_elapsed_s;
        observed->cpus = records->step_cpus;
        tc_observed_set_state(observed, records->step_state);
    }
    if (records->tasks_assumed && observed->cpus != 1) {
        tc_note(reading->line->notes, "%s gives no NTasks, so each step is taken as one task a node.",
                reading->line->file);
    }
    if (observed->jobs > 1 && !json_object_get(observed->details, "other_jobs")) {
        tc_note(reading->line->notes, "%s lists %.0f jobs: the largest figures are used.",
                reading->line->file, observed->jobs);
    }
}
