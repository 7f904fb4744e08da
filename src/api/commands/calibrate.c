#include "api/command.h"
#include "learn/fit_request.h"
#include "learn/generating.h"
#include "store/machine.h"
#include "learn/measuring.h"
#include "store/opened.h"
#include "base/clock.h"
#include "report/fit_view.h"

#include <string.h>

enum { USUAL_TIME_S = 600, ROUND_JOBS = 8, MOST_JOBS = 2000 };

static const tc_field options[] = {
    {{"time", "DURATION", "how long it may all take (default 10m)"}, TC_FIELD_DURATION},
    {{"framework", "NAME", "what to measure (default pytorch)",
      (const char *const[]){"pytorch", "tensorflow", "keras", NULL}},
     TC_FIELD_CHOICE},
    {{"families", "NAMES", "of dense, cnn, rnn, transformer and classic (default: all, by turns)"},
     TC_FIELD_LIST},
    {{"device", "NAME", "cpu measures the processor even beside a GPU",
      (const char *const[]){"local", "cpu", NULL}},
     TC_FIELD_CHOICE},
    {{"seed", "N", "of the models (default: one that gives new models each time)"},
     TC_FIELD_COUNT,
     .zero_allowed = true},
    {{0}}};

typedef struct {
    tc_call *call;
    tc_family turns[16];
    size_t turn_count;
    tc_generator generators[TC_FAMILY_COUNT];
    tc_measuring measuring;
    size_t tried, timed;
    tc_error last_problem;
} calibration;

static tc_status read_turns(calibration *state, tc_error *err) {
    static const tc_family usual[] = {TC_DENSE, TC_CNN, TC_RNN,         TC_DENSE,
                                      TC_CNN,   TC_RNN, TC_TRANSFORMER, TC_CLASSIC};
    const json_t *asked = tc_call_option(state->call, "families");
    state->turn_count = json_array_size(asked) > 0 ? 0 : TC_COUNT_OF(usual);
    memcpy(state->turns, usual, sizeof usual);
    for (size_t i = 0; i < json_array_size(asked) && i < TC_COUNT_OF(state->turns); i++) {
        const char *name = json_string_value(json_array_get(asked, i));
        int family = tc_choice_index(tc_family_names, name);
        if (family < 0) {
            return tc_bad_input(err, "families: \"%s\" is not dense, cnn, rnn, transformer or classic", name);
        }
        state->turns[state->turn_count++] = (tc_family)family;
    }
    return TC_OK;
}

/* Models are as large as the device can time about a hundred of in the time given. */
static tc_status start_generators(calibration *state, json_t *settings, double time_s, tc_error *err) {
    const double least_flops = 1e9, flops_a_second_at_peak = 1e-4, gpu_flops = 1e12;
    tc_call *call = state->call;
    const tc_machine *machine;
    tc_store *store;
    size_t stored;
    TC_TRY(tc_session_machine(&machine, call->session, err));
    TC_TRY(tc_session_store(&store, call->session, err));
    TC_TRY(tc_store_count(&stored, store, &(tc_query){0}, err));
    const char *device = tc_call_text(call, "device");
    bool gpu = machine->gpu_name && !(device && strcmp(device, "cpu") == 0);
    tc_json_set_number(settings, "seed", tc_call_number(call, "seed", (double)stored));
    json_object_set(settings, "framework", tc_call_option(call, "framework"));
    tc_json_set_number(settings, "max_flops",
                       gpu ? gpu_flops
                           : fmax(least_flops, flops_a_second_at_peak * time_s * machine->cpu_device.fp32));
    for (tc_family family = 0; family < TC_FAMILY_COUNT; family++) {
        if (gpu &&
            family == TC_CLASSIC) { /* the last family: at full size, or a GPU would only wait for its host */
            json_object_update_new(settings, json_pack("{si si}", "min_side", 224, "max_batch_size", 64));
        }
        TC_TRY(tc_generator_start(&state->generators[family], family, settings, err));
    }
    return TC_OK;
}

static tc_status add_job(json_t *records, calibration *state, tc_error *err) {
    json_t *job;
    tc_session *session = state->call->session;
    TC_TRY(tc_session_generate(&job, session,
                               &state->generators[state->turns[state->tried++ % state->turn_count]], err));
    json_object_set(job, "device", tc_call_option(state->call, "device"));
    tc_status status = tc_prepare_job(job, session, NULL, err);
    return json_array_append_new(records, json_pack("{so}", "job", job)) == 0 ? status : tc_no_memory(err);
}

static tc_status count_record(json_t *record, size_t index, void *user, tc_error *err) {
    (void)index;
    (void)err;
    calibration *state = user;
    const char *error = tc_json_get_string(record, "error");
    state->timed += !error;
    if (error) {
        tc_error_set(&state->last_problem, "%s", error);
    }
    return TC_OK;
}

static tc_status measure(calibration *state, double time_s, tc_error *err) {
    const double fitting_s = 0.5 + 0.01 * time_s;
    state->measuring.deadline_s = tc_now_s() + time_s - fitting_s;
    tc_status status = TC_OK;
    while (status == TC_OK && state->tried < MOST_JOBS && tc_now_s() < state->measuring.deadline_s) {
        json_t *records = json_array();
        for (int i = 0; i < ROUND_JOBS && status == TC_OK; i++) {
            status = add_job(records, state, err);
        }
        status = status == TC_OK ? tc_measure(&state->measuring, records, err) : status;
        json_decref(records);
    }
    TC_TRY(status);
    if (state->timed == 0) {
        return tc_fail(err, TC_FAILED, "no job was timed in %s: %s", tc_format_duration(time_s).text,
                       state->last_problem.message);
    }
    return TC_OK;
}

static tc_status run(tc_call *call, tc_error *err) {
    double time_s = tc_call_number(call, "time", USUAL_TIME_S);
    calibration state = {.call = call,
                         .last_problem = {"starting the framework took it all, so give more --time"}};
    state.measuring = (tc_measuring){
        .timer = {call->session}, .options = call->request->options, .done = count_record, .user = &state};
    json_t *settings = json_object(), *result = NULL;
    tc_status status = settings ? read_turns(&state, err) : tc_no_memory(err);
    status = status == TC_OK ? start_generators(&state, settings, time_s, err) : status;
    status = status == TC_OK ? measure(&state, time_s, err) : status;
    tc_measuring_end(&state.measuring);
    for (tc_family family = 0; family < TC_FAMILY_COUNT; family++) {
        tc_generator_free(&state.generators[family]);
    }
    json_decref(settings);
    TC_TRY(status);
    TC_TRY(tc_call_fit(&result, call, err));
    tc_json_set_number(result, "measured", (double)state.timed);
    return tc_call_emit(call, result, err);
}

const tc_command tc_command_calibrate = {
    .info = {"calibrate", "", "generate, measure and fit in one go, so that --device local is accurate",
             "traincast calibrate\ntraincast calibrate --time 3m --framework keras --html fit.html\n"},
    .options = {options, tc_features_option, tc_timing_options},
    .view = {tc_show_fit, tc_draw_fit},
    .run = run};
