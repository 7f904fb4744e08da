#include "api/command.h"
#include "learn/record_files.h"
#include "learn/refit.h"
#include "learn/scores.h"
#include "report/validation.h"
#include "report/validation_page.h"

static const tc_field options[] = {
    {{"leave_out", "WHAT", "refit to these records, and forecast each from a fit that left out its own kind",
      tc_holdout_names},
     TC_FIELD_CHOICE},
    {{0}}};

static tc_status forecast_all(tc_record_files *files, tc_call *call, tc_error *err) {
    const tc_records *records = &files->records;
    const char *leave_out = tc_call_text(call, "leave_out");
    if (leave_out) {
        tc_refit *refit;
        tc_session_progress(call->session, "fitting %zu records, leaving out %s in turn", records->count,
                            leave_out);
        TC_TRY(tc_refit_run(&refit, records, err));
        tc_status status = tc_refit_left_out(files->outcomes, refit,
                                             (tc_holdout)tc_choice_index(tc_holdout_names, leave_out), err);
        tc_refit_free(refit);
        return status;
    }
    for (size_t i = 0; i < records->count; i++) {
        if (i % 1000 == 0) {
            tc_session_progress(call->session, "forecasting record %zu of %zu", i + 1, records->count);
        }
        TC_TRY(tc_record_time(&files->outcomes[i], &records->rows[i], NULL, NULL, err));
        TC_TRY(tc_record_memory(&files->outcomes[i], &records->rows[i], NULL, NULL, err));
    }
    return TC_OK;
}

static tc_status run(tc_call *call, tc_error *err) {
    tc_record_files files;
    tc_status status = tc_record_files_load(&files, call, err);
    if (status == TC_OK && (status = forecast_all(&files, call, err)) == TC_OK) {
        json_t *result = tc_score(&files.records, files.outcomes);
        tc_json_set_string(result, "left_out", tc_call_text(call, "leave_out"));
        json_object_set_new(result, "records", tc_list_outcomes(&files.records, files.outcomes));
        status = tc_call_emit(call, result, err);
    }
    tc_record_files_free(&files);
    return status;
}

const tc_command tc_command_validate = {.info = {"validate", "FILE...",
                                                 "compare forecasts with measured records, source by source",
                                                 "traincast validate my-runs.jsonl\n"
                                                 "traincast validate measurements/ --leave-out sources\n"},
                                        .least_arguments = 1,
                                        .most_arguments = TC_ANY_NUMBER,
                                        .options = {options, tc_refit_options},
                                        .view = {tc_show_validation, tc_validation_html},
                                        .run = run};
