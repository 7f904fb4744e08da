#include "learn/fit_summary.h"

#include "base/exhaustion.h"
#include "base/stats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static json_t *describe_sample(const tc_sample *sample) {
    const tc_job *job = &sample->scenario.job;
    return json_pack(
        "{ss ss ss ss sI sf so so so so}", "id", sample->id, "family", tc_family_names[sample->family],
        "optimizer", tc_job_choice("optimizer", (int)job->optimizer), "loss",
        tc_job_choice("loss", (int)job->loss), "batch_size", (json_int_t)job->batch_size, "step_s",
        sample->step_s, "forecast_step_s", tc_json_number(sample->left_out_s), "shipped_step_s",
        tc_json_number(sample->shipped_s), "setup_s", tc_json_number(sample->setup_s), "forecast_setup_s",
        tc_json_number(sample->left_out_setup_s));
}

/* Of one family's rows, or with NULL of all. `errors` is room for each. */
static json_t *score(const json_t *rows, const char *family, double *errors) {
    static const struct {
        const char *name, *forecast, *measured;
        double quantile;
    } figures[] = {{"median_error", "forecast_step_s", "step_s", 0.5},
                   {"p90_error", "forecast_step_s", "step_s", 0.9},
                   {"shipped_median_error", "shipped_step_s", "step_s", 0.5},
                   {"setup_median_error", "forecast_setup_s", "setup_s", 0.5}};
    json_t *scores = json_object();
    for (size_t f = 0; f < TC_COUNT_OF(figures); f++) {
        size_t members = 0, known = 0;
        for (size_t i = 0; i < json_array_size(rows); i++) {
            const json_t *row = json_array_get(rows, i);
            const char *own = tc_json_get_string(row, "family");
            bool member = !family || (own && strcmp(family, own) == 0);
            errors[known] = fabs(tc_json_get_number(row, figures[f].forecast) /
                                     tc_json_get_number(row, figures[f].measured) -
                                 1);
            known += member && !isnan(errors[known]);
            members += member;
        }
        tc_sort(errors, known);
        tc_json_set_number(scores, "records", (double)members);
        tc_json_set_number(scores, figures[f].name, tc_quantile(errors, known, figures[f].quantile));
    }
    return scores;
}

/* How far one timing of a job lies from the next: no forecast can do much better. */
static double repeat_error(const tc_sample *samples, size_t count, double *errors) {
    size_t pairs = 0;
    for (size_t i = 1; i < count; i++) {
        if (samples[i].key == samples[i - 1].key) {
            errors[pairs++] = fabs(log(samples[i].step_s / samples[i - 1].step_s));
        }
    }
    return tc_median(errors, pairs);
}

static json_t *describe_progress(const tc_progress *progress) {
    json_t *points = json_array();
    for (size_t i = 0; i < progress->count; i++) {
        json_array_append_new(points, json_pack("{sf so so}", "at", progress->at[i], "fitted",
                                                tc_json_number(progress->losses.trained[i]), "left_out",
                                                tc_json_number(progress->losses.left_out[i])));
    }
    return points;
}

json_t *tc_fit_summary(const tc_fit *fit, const tc_sample *samples, size_t count,
                       const tc_progress *progress) {
    double *errors = tc_calloc(count + 1, sizeof *errors);
    if (!errors) {
        return NULL;
    }
    json_t *rows = json_array(), *families = json_object();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(rows, describe_sample(&samples[i]));
    }
    for (const char *const *name = tc_family_names; *name; name++) {
        if (json_object_get(json_object_get(fit->coverage, "family"), *name)) {
            json_object_set_new(families, *name, score(rows, *name, errors));
        }
    }
    json_t *summary = score(rows, NULL, errors);
    tc_json_set_number(summary, "repeat_error", repeat_error(samples, count, errors));
    json_object_set_new(summary, "families", families);
    tc_json_set_number(summary, "factor", exp(fit->log_factor));
    tc_json_set_number(summary, "setup_factor", exp(fit->setup_log_factor));
    json_object_set_new(summary, "calibration", tc_calibration_to_json(&fit->calibration, fit->groups));
    json_object_set_new(summary, "curve", progress ? describe_progress(progress) : json_null());
    json_object_set_new(summary, "rows", rows);
    free(errors);
    return summary;
}
