#include "pilot/observed.h"

#include "base/scan.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LARGEST = 1, PROGRESS = 2, SWITCH = 4, ASK_SACCT = 8, ASK_GPU = 16 };

#define FACT(name, flags)                                                                                    \
    { #name, offsetof(tc_observed, name), flags }

static const struct fact {
    const char *key;
    size_t offset;
    int flags;
} facts[] = {FACT(jobs, LARGEST),
             FACT(elapsed_s, LARGEST | ASK_SACCT),
             FACT(time_limit_s, 0),
             FACT(cpu_s, LARGEST),
             FACT(nodes, 0),
             FACT(tasks, 0),
             FACT(cpus, ASK_SACCT),
             FACT(requested_bytes, 0),
             FACT(max_rss_bytes, LARGEST),
             FACT(peak_host_bytes, LARGEST | ASK_SACCT),
             FACT(peak_host_bytes_per_node, LARGEST),
             FACT(peak_host_bytes_per_core, LARGEST),
             FACT(gpus, 0),
             FACT(total_gpu_bytes, 0),
             FACT(driver_reserved_bytes, 0),
             FACT(peak_gpu_bytes, LARGEST | ASK_GPU),
             FACT(peak_gpu_reserved_bytes, LARGEST),
             FACT(gpu_utilization_percent, ASK_GPU),
             FACT(peak_power_w, LARGEST),
             FACT(mig, LARGEST | SWITCH),
             FACT(gpu_out_of_memory, LARGEST | SWITCH),
             FACT(epochs_seen, PROGRESS),
             FACT(first_epoch, PROGRESS),
             FACT(epochs_done, PROGRESS | LARGEST),
             FACT(epochs_planned, 0),
             FACT(steps_per_epoch, 0),
             FACT(steps_seen, PROGRESS | LARGEST),
             FACT(steps_planned, 0),
             FACT(resumed_at_step, PROGRESS),
             FACT(steps_run, PROGRESS),
             FACT(log_lines, PROGRESS),
             FACT(total_s, PROGRESS),
             FACT(step_s, PROGRESS),
             FACT(first_step_s, PROGRESS),
             FACT(claimed_step_s, PROGRESS),
             FACT(batch_size, 0),
             FACT(samples_per_step, 0),
             FACT(patience, 0),
             FACT(stopped_early, PROGRESS | LARGEST | SWITCH)};

static double *place(const tc_observed *observed, const struct fact *fact) {
    return (double *)((char *)observed + fact->offset);
}

static void forget(tc_observed *observed, int flags) {
    for (size_t i = 0; i < TC_COUNT_OF(facts); i++) {
        if ((facts[i].flags & flags) == flags) {
            *place(observed, &facts[i]) = NAN;
        }
    }
    observed->last_at_s = observed->last_epoch = NAN;
    observed->unfinished = (tc_lap){0};
    observed->scores.count = 0;
    tc_pace_free(&observed->epochs);
    tc_pace_free(&observed->steps);
}

tc_observed *tc_observed_new(void) {
    tc_observed *observed = calloc(1, sizeof *observed);
    if (observed) {
        forget(observed, 0);
    }
    return observed;
}

void tc_observed_free(tc_observed *observed) {
    if (observed) {
        forget(observed, 0);
        json_decref(observed->details);
        free(observed);
    }
}

void tc_observed_restart(tc_observed *observed) {
    forget(observed, PROGRESS);
}

bool tc_observed_add_epoch(tc_observed *observed, tc_epoch epoch) {
    bool restarted = epoch.number <= observed->first_epoch;
    if (restarted) {
        tc_observed_restart(observed);
    }
    if (!(observed->epochs_seen > 0)) {
        observed->epochs_seen = 0;
        observed->first_epoch = epoch.number;
    }
    /* Only a clock spans the epochs that a log leaves out. */
    double span = isnan(epoch.seconds) ? fmax(1, epoch.number - observed->last_epoch) : 1;
    double clocked = (epoch.at_s - observed->last_at_s) / fmax(1, epoch.number - observed->last_epoch);
    tc_pace_add(&observed->epochs, span, span * fmax(epoch.seconds, clocked));
    observed->epochs.rounding_s = isnan(clocked) ? epoch.rounding_s : 0;
    observed->epochs_seen++;
    observed->epochs_done = epoch.number + 1 - fmin(epoch.base, observed->first_epoch);
    observed->last_epoch = epoch.number;
    observed->last_at_s = epoch.at_s;
    observed->unfinished = (tc_lap){0};
    return restarted;
}

void tc_observed_set_detail(tc_observed *observed, const char *key, json_t *value) {
    observed->details = observed->details ? observed->details : json_object();
    json_object_set_new(observed->details, key, value);
}

/* From the best ending to the worst. */
static const char *const states[] = {
    "PENDING",   "REVOKED", "COMPLETED", "COMPLETING", "RESIZING",  "RUNNING",  "SUSPENDED", "REQUEUED",
    "CANCELLED", "FAILED",  "BOOT_FAIL", "NODE_FAIL",  "PREEMPTED", "DEADLINE", "TIMEOUT",   "OUT_OF_MEMORY"};

static int state_index(const char *text) {
    size_t length = 0;
    while (tc_is_letter(text[length]) || text[length] == '_') {
        length++;
    }
    for (size_t i = 0; length >= 3 && i < TC_COUNT_OF(states); i++) {
        if (strncasecmp(states[i], text, length) == 0) {
            return (int)i;
        }
    }
    return -1;
}

void tc_observed_set_state(tc_observed *observed, const char *text) {
    int index = state_index(text);
    if (index >= 0 && index < (int)TC_COUNT_OF(states) && index > state_index(observed->state)) {
        snprintf(observed->state, sizeof observed->state, "%s", states[index]);
    }
}

bool tc_observed_is_timed(const tc_observed *observed) {
    return tc_pace_is_timed(&observed->epochs) || tc_pace_is_timed(&observed->steps) ||
           observed->unfinished.count > 0;
}

double tc_observed_timed_s(const tc_observed *observed) {
    if (tc_pace_is_timed(&observed->epochs)) {
        tc_lap timed = tc_pace_sum(&observed->epochs, 0, observed->epochs.count);
        return timed.seconds * fmax(1, observed->epochs_seen / timed.count) + observed->unfinished.seconds +
               json_number_value(json_object_get(observed->details, "validation_total_s"));
    }
    return fmax(tc_pace_sum(&observed->steps, 0, observed->steps.count).seconds +
                    observed->evaluations.total_s,
                observed->unfinished.seconds);
}

void tc_observed_add_other_job(tc_observed *observed, const char *id) {
    enum { MOST_NAMED = 8 };
    if (!json_object_get(observed->details, "other_jobs")) {
        tc_observed_set_detail(observed, "other_jobs", json_array());
    }
    json_t *ids = json_object_get(observed->details, "other_jobs");
    if (json_array_size(ids) < MOST_NAMED) {
        tc_note(ids, "%.*s", (int)strspn(id, "0123456789"), id);
    }
}

static void swap_paces(tc_pace *a, tc_pace *b) {
    tc_pace kept = *a;
    *a = *b;
    *b = kept;
}

/* Logs of one run's successive jobs make one series. */
static void join_epochs(tc_observed *into, tc_observed *other) {
    bool earlier = other->last_epoch + 1 == into->first_epoch;
    if (!earlier && into->last_epoch + 1 != other->first_epoch) {
        return;
    }
    if (earlier) {
        swap_paces(&into->epochs, &other->epochs);
    } else {
        into->unfinished = other->unfinished;
    }
    for (size_t i = 0; i < other->epochs.count; i++) {
        tc_pace_add(&into->epochs, other->epochs.laps[i].count, other->epochs.laps[i].seconds);
    }
    into->epochs_seen += other->epochs_seen;
    into->first_epoch = fmin(into->first_epoch, other->first_epoch);
    into->last_epoch = fmax(into->last_epoch, other->last_epoch);
}

static void fill_text(char *into, size_t size, const char *other) {
    if (!*into) {
        snprintf(into, size, "%s", other);
    }
}

void tc_observed_merge(tc_observed *into, tc_observed *other) {
    if (!tc_observed_is_timed(into)) {
        into->unfinished = other->unfinished;
        into->on_one_clock = other->on_one_clock;
        into->hides_validation = other->hides_validation;
        into->has_untimed_pauses = other->has_untimed_pauses;
    }
    if (!tc_pace_is_timed(&into->epochs) && other->epochs.count > 0) {
        swap_paces(&into->epochs, &other->epochs);
        into->last_epoch = other->last_epoch;
    } else {
        join_epochs(into, other);
    }
    if (!tc_pace_is_timed(&into->steps)) {
        swap_paces(&into->steps, &other->steps);
    }
    if (into->evaluations.total_s == 0) {
        into->evaluations = other->evaluations;
    }
    into->last_at_s = fmax(into->last_at_s, other->last_at_s);
    for (size_t i = 0; i < TC_COUNT_OF(facts); i++) {
        double *ours = place(into, &facts[i]), theirs = *place(other, &facts[i]);
        *ours = isnan(*ours) || (facts[i].flags & LARGEST) ? fmax(*ours, theirs) : *ours;
    }
    /* A step's own messages say CANCELLED for many endings, so they only refine what the scheduler says. */
    if (!*into->state || (strcmp(into->state, "COMPLETED") != 0 && strcmp(other->state, "CANCELLED") != 0)) {
        tc_observed_set_state(into, other->state);
    }
    fill_text(into->job_id, sizeof into->job_id, other->job_id);
    /* The driver's name for a card says more than the cluster's: H100 PCIe, not h100. */
    if (*other->gpu_name && strlen(other->gpu_name) > strlen(into->gpu_name) &&
        strchr(other->gpu_name, ' ') && !strchr(into->gpu_name, ' ')) {
        *into->gpu_name = '\0';
    }
    into->mixed_gpus = into->mixed_gpus || other->mixed_gpus;
    fill_text(into->gres, sizeof into->gres, other->gres);
    fill_text(into->gpu_name, sizeof into->gpu_name, other->gpu_name);
    fill_text(into->gpu_type, sizeof into->gpu_type, other->gpu_type);
    tc_scores_merge(&into->scores, &other->scores);
    if (other->details) {
        into->details = into->details ? into->details : json_object();
        json_object_update_missing(into->details, other->details);
    }
}

static void fill(double *fact, double value) {
    *fact = isnan(*fact) && isfinite(value) && value >= 0 ? value : *fact;
}

void tc_observed_complete(tc_observed *observed) {
    observed->evaluations.timed_s -= tc_pace_remove_pauses(&observed->steps, observed->evaluations.timed_s);
    fill(&observed->steps_run, observed->steps_seen - observed->resumed_at_step);
    fill(&observed->step_s,
         observed->total_s / (isnan(observed->steps_run) ? observed->steps_seen : observed->steps_run));
    fill(&observed->step_s, tc_pace_median(&observed->steps));
    fill(&observed->step_s, tc_pace_steady(&observed->epochs).each_s / observed->steps_per_epoch);
    fill(&observed->step_s, observed->unfinished.seconds / observed->unfinished.count);
    fill(&observed->peak_host_bytes_per_node, round(observed->peak_host_bytes / fmax(1, observed->nodes)));
    fill(&observed->peak_host_bytes_per_core,
         round(observed->peak_host_bytes_per_node * fmax(1, observed->nodes) / observed->cpus));
}

static const char *or_null(const char *text) {
    return *text ? text : NULL;
}

json_t *tc_observed_to_json(const tc_observed *observed, const tc_metric *judged) {
    json_t *object = json_object();
    tc_json_set_string(object, "job_id", or_null(observed->job_id));
    tc_json_set_string(object, "state", or_null(observed->state));
    tc_json_set_string(object, "name", observed->mixed_gpus ? NULL : or_null(observed->gpu_name));
    for (size_t i = 0; i < TC_COUNT_OF(facts); i++) {
        double value = *place(observed, &facts[i]);
        bool is_switch = (facts[i].flags & SWITCH) && !isnan(value);
        json_object_set_new(object, facts[i].key,
                            is_switch ? json_boolean(value != 0) : tc_json_number(value));
    }
    json_object_set_new(object, "epoch_s", tc_pace_to_json(&observed->epochs));
    json_object_set_new(object, "step_s_each", tc_pace_to_json(&observed->steps));
    tc_metric_to_json(object, judged);
    if (observed->mixed_gpus) {
        json_object_set_new(object, "mixed_gpus", json_true());
    }
    if (observed->details) {
        json_object_update(object, observed->details);
    }
    return object;
}

json_t *tc_observed_missing(const tc_observed *observed) {
    char sacct[256];
    snprintf(sacct, sizeof sacct, "sacct -j %s --parsable2 --format=" TC_SACCT_COLUMNS,
             *observed->job_id ? observed->job_id : "JOBID");
    json_t *missing = json_object();
    for (size_t i = 0; i < TC_COUNT_OF(facts); i++) {
        if (isnan(*place(observed, &facts[i])) && (facts[i].flags & ASK_SACCT)) {
            tc_json_set_string(missing, facts[i].key, sacct);
        } else if (isnan(*place(observed, &facts[i])) && (facts[i].flags & ASK_GPU) && observed->gpus != 0) {
            tc_json_set_string(missing, facts[i].key,
                               "nvidia-smi --query-gpu=index,name,memory.total,memory.used,utilization.gpu "
                               "--format=csv --loop=5");
        }
    }
    if (isnan(observed->step_s) && !tc_observed_is_timed(observed) &&
        !json_object_get(observed->details, "readings")) {
        tc_json_set_string(missing, "step_s", "traincast pilot -- COMMAND");
    }
    return missing;
}
