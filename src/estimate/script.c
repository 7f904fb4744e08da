#include "estimate/script.h"

#include "base/units.h"
#include "cost/recorded.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LINES = 5 };
static const double LEAST_SHARE = 0.01;

static json_t *site_to_json(const tc_site *site) {
    json_t *object = json_object();
    tc_json_set_string(object, "line", *site->line ? site->line : NULL);
    tc_json_set_string(object, "library", *site->library ? site->library : NULL);
    tc_json_set_string(object, "code", site->code);
    return object;
}

/* Takes the largest amounts out, and lists their sites. */
static json_t *largest(const tc_recorded_run *run, double *amounts, const char *key) {
    json_t *lines = json_array();
    double total = 0;
    for (int i = 0; i < run->site_count; i++) {
        total += amounts[i];
    }
    for (int rank = 0; rank < MOST_LINES; rank++) {
        int most = 0;
        for (int i = 0; i < run->site_count; i++) {
            most = amounts[i] > amounts[most] ? i : most;
        }
        if (amounts[most] > LEAST_SHARE * total) {
            json_t *line = site_to_json(&run->sites[most]);
            tc_json_set_number(line, key, amounts[most]);
            tc_json_set_number(line, "share", amounts[most] / total);
            json_array_append_new(lines, line);
        }
        amounts[most] = 0;
    }
    return lines;
}

static void put_lines(json_t *object, const tc_scenario *scenario, const tc_recorded_run *run) {
    double *amounts = calloc((size_t)run->site_count + 1, sizeof *amounts);
    if (amounts && tc_recorded_site_times(amounts, scenario, run, NULL) == TC_OK) {
        json_object_set_new(object, "time_lines", largest(run, amounts, "step_s"));
        memset(amounts, 0, (size_t)run->site_count * sizeof *amounts);
        for (const tc_recorded_event *event = run->events; event < run->events + run->event_count; event++) {
            amounts[event->site] += event->live_at_peak * (double)event->bytes;
        }
        json_object_set_new(object, "memory_lines", largest(run, amounts, "bytes"));
    }
    free(amounts);
}

static void note_loader(json_t *notes, const tc_recorded_run *run, const tc_time *time, const tc_job *job) {
    static const double STARVING_SHARE = 0.05;
    double waiting_s = time->part_s[TC_TIME_LOADER];
    if (job->loader_samples_per_s == 0 && waiting_s > STARVING_SHARE * time->step_s) {
        double loading_s =
            run->loader_batch_s * (double)job->grad_accum * (double)job->batch_size / run->batch_size;
        tc_note(notes,
                "The data loader would starve the GPU: a batch takes %s on one core here, and num_workers is "
                "%.0f. It needs %.0f, each with a core.",
                tc_format_duration(run->loader_batch_s).text, run->loader_workers,
                ceil(loading_s / (time->step_s - waiting_s)));
    }
}

static void note_growth(json_t *notes, const tc_recorded_run *run, const tc_time *time,
                        const tc_memory *memory) {
    double steps = floor((memory->capacity_bytes - memory->needed_bytes) / run->kept_bytes);
    static const double USUAL_STEPS = 1e5;
    if (run->kept_bytes > 0 && steps >= 0 && steps < (isnan(time->steps) ? USUAL_STEPS : time->steps)) {
        tc_note(notes,
                "Each step keeps %s more on the GPU. Unless the script lets go of it, memory runs out after "
                "about %s steps.",
                tc_format_bytes(run->kept_bytes).text, tc_format_integer(steps).text);
    }
}

void tc_note_recording(json_t *notes, const tc_scenario *scenario, const tc_time *time,
                       const tc_memory *memory) {
    if (scenario->recording) {
        const tc_recorded_run *run =
            tc_recording_nearest(scenario->recording, (double)scenario->job.batch_size);
        note_loader(notes, run, time, &scenario->job);
        note_growth(notes, run, time, memory);
    }
}

void tc_put_recording(json_t *result, const tc_scenario *scenario) {
    if (!scenario->recording) {
        return;
    }
    const tc_recorded_run *run = tc_recording_nearest(scenario->recording, (double)scenario->job.batch_size);
    json_t *object = json_object(), *guesses = json_array();
    tc_json_set_number(object, "batch_size", run->batch_size);
    tc_json_set_number(object, "kept_bytes", run->kept_bytes);
    tc_json_set_number(object, "loader_batch_s", run->loader_batch_s > 0 ? run->loader_batch_s : NAN);
    put_lines(object, scenario, run);
    for (const tc_recorded_guess *guess = run->guesses; guess < run->guesses + run->guess_count; guess++) {
        json_t *line = site_to_json(&run->sites[guess->site]);
        tc_json_set_string(line, "chose", guess->chose);
        json_array_append_new(guesses, line);
    }
    json_object_set_new(object, "guesses", guesses);
    json_object_set_new(result, "recording", object);
}
