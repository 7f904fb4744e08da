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

static void read_gpus(tc_observed *observed, const char *const *cells) {
    const char *allocation = allocation_in(cells), *typed = resource(allocation, "gres/gpu:");
    const char *old =
        tc_starts_with(cells[TC_SACCT_GRES], "gpu:") ? strrchr(cells[TC_SACCT_GRES], ':') + 1 : NULL;
    double gpus = first_of(tc_number_at(resource(allocation, "gres/gpu=")), tc_number_at(old));
    if (typed && strchr(typed, '=')) {
        snprintf(observed->gpu_name, sizeof observed->gpu_name, "%.*s", (int)strcspn(typed, "="), typed);
        double of_type = tc_number_at(strchr(typed, '=') + 1);
        gpus = first_of(gpus, of_type);
        /* It goes into a shell script, and serves only if all the GPUs were of it. */
        size_t length = strspn(typed, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
        bool usable = typed[length] == '=' && length < sizeof observed->gpu_type && of_type == gpus;
        snprintf(observed->gpu_type, sizeof observed->gpu_type, "%.*s", usable ? (int)length : 0, typed);
    }
    /* A cluster that does not account for GPUs lists none, so their absence says nothing. */
    keep_largest(&observed->gpus, gpus);
}

static void read_job(tc_sacct_records *records, tc_reading *reading, const char *const *cells,
                     const char *id) {
    tc_observed *observed = reading->observed;
    observed->jobs = fmax(0, observed->jobs) + 1;
    if (observed->jobs == 1) {
        snprintf(observed->job_id, sizeof observed->job_id, "%.*s",
                 whole(id) ? (int)strspn(id, "0123456789_") : 0, id);
    }
    records->job_nodes = nodes_in(cells);
    tc_observed_set_state(observed, cells[TC_SACCT_STATE]);
    keep_largest(&observed->elapsed_s, tc_sacct_elapsed_s(cells));
    keep_largest(&observed->time_limit_s, first_of(tc_clock_at(whole(cells[TC_SACCT_LIMIT])),
                                                   60 * count_in(cells[TC_SACCT_RAW_LIMIT])));
    keep_largest(&observed->cpu_s, tc_clock_at(whole(cells[TC_SACCT_CPU_TIME])));
    keep_largest(&observed->cpus, cpus_in(cells));
    keep_largest(&observed->nodes, records->job_nodes);
    keep_largest(&observed->requested_bytes, asked_bytes_in(cells));
    read_gpus(observed, cells);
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
    keep_largest(&observed->peak_gpu_bytes,
                 tc_bytes_at(resource(cells[TC_SACCT_USED_MOST], "gres/gpumem="), 1));
    keep_largest(&observed->gpu_utilization_percent,
                 tc_number_at(resource(cells[TC_SACCT_USED_MOST], "gres/gpuutil=")));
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
        records->job_nodes = records->step_elapsed_s = records->step_cpus = NAN;
    }
    const char *id = *cells[TC_SACCT_ID] ? cells[TC_SACCT_ID] : cells[TC_SACCT_RAW_ID],
               *step = strchr(id, '.');
    bool is_launcher = step && step[1] != '+' ? !tc_is_digit(step[1])
                                              : strcmp(cells[TC_SACCT_NAME], "batch") == 0 ||
                                                    strcmp(cells[TC_SACCT_NAME], "extern") == 0;
    /* Without a whole id, a step shows by what its record has and lacks. */
    bool looks_like_step = is_launcher || (lists_limits ? !*cells[TC_SACCT_LIMIT]
                                                        : records->count > 0 && *cells[TC_SACCT_MAX_RSS]);
    if (step || ((!*id || !whole(id)) && looks_like_step)) {
        read_step(records, reading, cells);
    } else {
        read_job(records, reading, cells, id);
    }
    read_usage(records, reading, cells, is_launcher);
    records->count++;
    reading->name = "sacct";
}

void tc_sacct_finish(const tc_sacct_records *records, tc_reading *reading) {
    tc_observed *observed = reading->observed;
    if (records->count > 0 && isnan(observed->jobs)) {
        observed->elapsed_s = records->step_elapsed_s;
        observed->cpus = records->step_cpus;
        tc_observed_set_state(observed, records->step_state);
    }
    if (records->tasks_assumed && observed->cpus != 1) {
        tc_note(reading->line->notes, "%s gives no NTasks, so each step is taken as one task a node.",
                reading->line->file);
    }
    if (observed->jobs > 1) {
        tc_note(reading->line->notes, "%s lists %.0f jobs: the largest figures are used.",
                reading->line->file, observed->jobs);
    }
}
