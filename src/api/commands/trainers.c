#include "report/trainers.h"

#include "api/command.h"
#include "trainer/trainer.h"

static tc_status run(tc_call *call, tc_error *err) {
    const tc_trainers *trainers;
    json_t *result;
    TC_TRY(tc_session_trainers(&trainers, call->session, NULL, err));
    TC_TRY(tc_trainers_describe(&result, trainers, call->request->arguments, err));
    return tc_call_emit(call, result, err);
}

const tc_command tc_command_trainers = {
    .info = {"trainers", "[NAME...]", "list the training programs whose habits are known, or show one's",
             "traincast trainers\n"
             "traincast trainers trl\n"},
    .most_arguments = TC_ANY_NUMBER,
    .view = {tc_show_trainers},
    .run = run};
