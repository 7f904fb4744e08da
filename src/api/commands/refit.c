#include "api/command.h"
#include "learn/refit.h"

#include "learn/record_files.h"
#include "base/outputs.h"
#include "learn/scores.h"
#include "report/validation.h"
#include "store/record.h"

#include <time.h>

static const tc_field options[] = {{{"output", "FILE",
                                     "write the coefficients; as calibration.json in the folder "
                                     "TRAINCAST_DATA they replace the shipped ones"},
                                    TC_FIELD_TEXT},
                                   {{0}}};

/* With the day of the fit, which `version` shows, and the coefficients that no second team bears out. */
static tc_status save(const json_t *result, const tc_call *call, tc_error *err) {
    json_t *calibration = json_object_get(result, "calibration"), *assumed = json_array(), *teams;
    const char *name;
    json_object_foreach(json_object_get(result, "teams"), name, teams) {
        if (json_array_size(teams) < 2) {
            json_array_append_new(assumed, json_string(name));
        }
    }
    json_t *file = json_pack("{so}", "date", json_sprintf("%.10s", tc_format_time((double)time(NULL)).text));
    json_object_update(file, calibration);
    json_object_set_new(file, "assumed", assumed);
    tc_text text = {0};
    tc_json_write(&text, file, 2);
    json_decref(file);
    tc_text_puts(&text, "\n");
    tc_status status = text.failed || !calibration
                           ? tc_no_memory(err)
                           : tc_output_write(call, "output", text.data, text.length, err);
    tc_text_free(&text);
    return status;
}

static tc_status report(json_t *result, tc_call *call, tc_record_files *files, tc_refit *refit,
                        tc_error *err) {
    const tc_records *records = &files->records;
    const tc_calibration *fitted = tc_refit_calibration(refit);
    json_object_set_new(result, "calibration",
                        tc_calibration_to_json(fitted, TC_GROUP_TIME | TC_GROUP_MEMORY | TC_GROUP_INTERVAL));
    for (size_t i = 0; i < records->count; i++) {
        TC_TRY(tc_record_time(&files->outcomes[i], &records->rows[i], NULL, fitted, err));
        TC_TRY(tc_record_memory(&files->outcomes[i], &records->rows[i], NULL, fitted, err));
    }
    json_object_set_new(result, "teams", tc_refit_movers(refit));
    json_object_set_new(result, "fitted", tc_score(records, files->outcomes));
    json_object_set_new(result, "left_out", json_object());
    for (tc_holdout holdout = TC_BY_SOURCE; holdout < TC_HOLDOUT_COUNT; holdout++) {
        tc_session_progress(call->session, "leaving out %s", tc_holdout_names[holdout]);
        TC_TRY(tc_refit_left_out(files->outcomes, refit, holdout, err));
        json_object_set_new(json_object_get(result, "left_out"), tc_holdout_names[holdout],
                            tc_score(records, files->outcomes));
    }
    return tc_call_text(call, "output") ? save(result, call, err) : TC_OK;
}

static tc_status run(tc_call *call, tc_error *err) {
    TC_TRY(tc_output_check(call, "output", err));
    tc_record_files files;
    tc_refit *refit = NULL;
    json_t *result = json_object();
    tc_status status = tc_record_files_load(&files, call, err);
    if (status == TC_OK) {
        tc_session_progress(call->session, "fitting %zu records", files.records.count);
        status = tc_refit_run(&refit, &files.records, err);
    }
    if (status == TC_OK && (status = report(result, call, &files, refit, err)) == TC_OK) {
        status = tc_call_emit(call, json_incref(result), err);
    }
    json_decref(result);
    tc_refit_free(refit);
    tc_record_files_free(&files);
    return status;
}

const tc_command tc_command_refit = {
    .info = {"refit", "FILE...",
             "fit the accelerator calibration afresh to measured records, with cross-validated errors",
             "traincast refit measurements/ --output data/calibration.json\n"},
    .least_arguments = 1,
    .most_arguments = TC_ANY_NUMBER,
    .options = {options, tc_refit_options},
    .view = {tc_show_refit},
    .run = run};
