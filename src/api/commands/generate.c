#include "api/command.h"
#include "learn/generating.h"

enum { USUAL_COUNT = 100 };

static const tc_field options[] = {
    {{"count", "N", "how many jobs (default 100)"}, TC_FIELD_COUNT, .zero_allowed = true, .most = 1e9},
    {{0}}};

static tc_status run(tc_call *call, tc_error *err) {
    int family = tc_choice_index(tc_family_names, tc_call_argument(call, 0));
    if (family < 0) {
        return tc_fail(err, TC_BAD_USAGE,
                       "generate makes dense, cnn, rnn, transformer or classic, not \"%s\"",
                       tc_call_argument(call, 0));
    }
    tc_generator generator;
    TC_TRY(tc_generator_start(&generator, (tc_family)family, call->request->options, err));
    call->series = true;
    tc_status status = TC_OK;
    for (long left = (long)tc_call_number(call, "count", USUAL_COUNT); left > 0 && status == TC_OK; left--) {
        json_t *job;
        if ((status = tc_session_generate(&job, call->session, &generator, err)) == TC_OK) {
            status = tc_call_emit(call, job, err);
        }
    }
    tc_generator_free(&generator);
    return status;
}

const tc_command tc_command_generate = {
    .info = {"generate", "dense|cnn|rnn|transformer|classic", "write random jobs to measure, as JSON Lines",
             "traincast generate dense --count 200 --seed 1 > jobs.jsonl\n"
             "traincast generate cnn --max-layers 10 --max-flops 2G --framework keras\n"},
    .least_arguments = 1,
    .most_arguments = 1,
    .options = {options, tc_generator_options},
    .run = run};
