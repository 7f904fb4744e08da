#include "learn/fit.h"

#include "base/random.h"
#include "learn/coverage.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { FORMAT_VERSION = 1, MOST_REASONS = 3 };

/* The standard deviation of log time that each way of leaving the records adds. */
static const double OUTSIDE_SPREAD = 0.2;

tc_label tc_fit_basis(const tc_calibration *shipped) {
    tc_label label;
    snprintf(label.text, sizeof label.text, "%016" PRIx64,
             tc_hash(TC_HASH_START, (const void *)shipped->values, sizeof shipped->values));
    return label;
}

void tc_fit_free(tc_fit *fit) {
    json_decref(fit->coverage);
    json_decref(fit->columns);
    tc_perceptron_free(&fit->net);
    *fit = (tc_fit){0};
}

json_t *tc_fit_to_json(const tc_fit *fit) {
    json_t *spreads = json_object();
    for (tc_family family = 0; family < TC_FAMILY_COUNT; family++) {
        tc_json_set_number(spreads, tc_family_names[family], fit->spread[family]);
    }
    return json_pack("{si ss sI so so sO so sf sf sO* so* sb ss sI}", "version", FORMAT_VERSION, "features",
                     tc_encoding_names[fit->encoding], "records", (json_int_t)fit->records, "median_error",
                     tc_json_number(fit->median_error), "spread", spreads, "coverage", fit->coverage,
                     "calibration", tc_calibration_to_json(&fit->calibration, fit->groups), "log_factor",
                     fit->log_factor, "setup_log_factor", fit->setup_log_factor, "columns", fit->columns,
                     "weights", fit->columns ? tc_perceptron_to_json(&fit->net) : NULL, "knows_setup",
                     fit->knows_setup, "basis", fit->basis.text, "busy_records",
                     (json_int_t)fit->busy_records);
}

tc_status tc_fit_from_json(tc_fit *out, const json_t *object, const tc_calibration *shipped, tc_error *err) {
    const char *features = tc_json_get_string(object, "features");
    int encoding = features ? tc_choice_index(tc_encoding_names, features) : -1;
    tc_fit fit = {.encoding = (tc_encoding)encoding,
                  .records = (size_t)json_integer_value(json_object_get(object, "records")),
                  .busy_records = (size_t)json_integer_value(json_object_get(object, "busy_records")),
                  .median_error = tc_json_get_number(object, "median_error"),
                  .coverage = json_object_get(object, "coverage"),
                  .calibration = *shipped,
                  .log_factor = tc_json_get_number(object, "log_factor"),
                  .setup_log_factor = tc_json_get_number(object, "setup_log_factor"),
                  .columns = json_object_get(object, "columns"),
                  .knows_setup = tc_json_get_switch(object, "knows_setup")};
    if (tc_json_get_number(object, "version") != FORMAT_VERSION || encoding < 0 ||
        isnan(fit.log_factor + fit.setup_log_factor)) {
        return tc_bad_input(err, "it is from a newer traincast, or damaged");
    }
    const char *basis = tc_json_get_string(object, "basis");
    snprintf(fit.basis.text, sizeof fit.basis.text, "%s", basis ? basis : "");
    for (tc_family family = 0; family < TC_FAMILY_COUNT; family++) {
        fit.spread[family] = tc_json_get_number(json_object_get(object, "spread"), tc_family_names[family]);
    }
    TC_TRY(
        tc_calibration_apply(&fit.calibration, json_object_get(object, "calibration"), "calibration", err));
    if (fit.columns) {
        TC_TRY(tc_perceptron_from_json(&fit.net, json_object_size(fit.columns),
                                       json_object_get(object, "weights"), err));
    }
    json_incref(fit.coverage);
    json_incref(fit.columns);
    *out = fit;
    return TC_OK;
}

/* Scales the physical forecast to the perceptron's, so that the breakdown and the totals still follow. */
static tc_status follow_perceptron(tc_scenario *scenario, const tc_fit *fit, tc_error *err) {
    tc_scenario unhindered = *scenario;
    unhindered.job.loader_samples_per_s = 0;
    tc_time physical;
    TC_TRY(tc_forecast_time(&physical, &unhindered, err));
    json_t *encoded = tc_encode(scenario, fit->encoding);
    float *row = calloc(fit->net.inputs + 1, sizeof *row), logs[TC_PERCEPTRON_OUTPUTS];
    bool ready = encoded && row;
    if (ready) {
        tc_scale(row, fit->columns, encoded);
        tc_perceptron_run(logs, &fit->net, row);
        scenario->correction.log_factor += logs[0] - log(physical.step_s);
        scenario->correction.setup_log_factor += fit->knows_setup ? logs[1] - log(physical.setup_s) : 0;
    }
    json_decref(encoded);
    free(row);
    return ready ? TC_OK : tc_no_memory(err);
}

tc_status tc_fit_apply(tc_scenario *scenario, const tc_fit *fit, tc_text *outside, tc_error *err) {
    int reasons = tc_coverage_check(outside, fit->coverage, scenario);
    double spread = fit->spread[tc_graph_family(scenario->graph)];
    scenario->calibration = &fit->calibration;
    scenario->correction =
        (tc_correction){.log_factor = fit->log_factor,
                        .spread = hypot(spread, OUTSIDE_SPREAD * sqrt(fmin(reasons, MOST_REASONS))),
                        .setup_log_factor = fit->setup_log_factor,
                        .fitted_records = (int)fit->records};
    return fit->columns && reasons == 0 ? follow_perceptron(scenario, fit, err) : TC_OK;
}
