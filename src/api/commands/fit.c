#include "api/command.h"
#include "learn/fit_request.h"

#include "report/fit_view.h"

static const tc_field options[] = {
    {{"device", "DEVICE",
      "fit only local, or only this GPU (default: both this machine and every named GPU)"},
     TC_FIELD_TEXT},
    {{"framework", "NAME", "fit only this framework's records",
      (const char *const[]){"pytorch", "tensorflow", "keras", NULL}},
     TC_FIELD_CHOICE},
    {{"hardware", "KEY", "fit for the machines with this key, which `env` shows, in place of this one"},
     TC_FIELD_TEXT},
    {{"export", "FILE", "write the first fit's feature table as CSV"}, TC_FIELD_TEXT},
    {{"dry_run", NULL, "report the errors, but leave forecasts as they are"}, TC_FIELD_SWITCH},
    {{"forget", NULL, "go back to the shipped calibration; the records stay"}, TC_FIELD_SWITCH},
    {{0}}};

static tc_status run(tc_call *call, tc_error *err) {
    if (tc_call_switch(call, "forget") && tc_call_switch(call, "dry_run")) {
        return tc_fail(err, TC_BAD_USAGE, "--forget and --dry-run do not go together");
    }
    json_t *result;
    TC_TRY(tc_call_fit(&result, call, err));
    return tc_call_emit(call, result, err);
}

const tc_command tc_command_fit = {
    .info = {"fit", "", "learn from the store's records, so that forecasts match your own machines",
             "traincast fit --html fit.html\n"
             "traincast fit --features structure --dry-run --export features.csv\n"},
    .options = {tc_features_option, options},
    .view = {tc_show_fit, tc_draw_fit},
    .run = run};
