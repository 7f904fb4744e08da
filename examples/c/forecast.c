/* forecast MODEL DEVICE...: the step time and memory of a model on each device.
 *
 *     cc forecast.c $(pkg-config --cflags --libs traincast) -o forecast */
#include <stdio.h>
#include <traincast.h>

static tc_status forecast(tc_session *session, const char *model, const char *device, tc_error *err) {
    tc_request *request = NULL;
    tc_result *result = NULL;
    tc_status status = tc_request_new(&request, "estimate", err);
    const char *job[][2] = {{"model", model}, {"device", device}, {"batch_size", "64"}};
    for (size_t i = 0; status == TC_OK && i < sizeof job / sizeof *job; i++) {
        status = tc_request_set(request, job[i][0], job[i][1], err);
    }
    if (status == TC_OK) {
        status = tc_run(&result, session, request, err);
    }
    if (status == TC_OK) {
        printf("%s: %.4f s a step, %.1f GiB, %s\n", tc_result_string(result, "device"),
               tc_result_number(result, "step_s"), tc_result_number(result, "memory_bytes") / (1 << 30),
               tc_result_number(result, "fits") == 1 ? "fits" : "does not fit");
    }
    tc_result_free(result);
    tc_request_free(request);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: forecast MODEL DEVICE...\n", stderr);
        return 2;
    }
    tc_error err;
    tc_session *session = NULL;
    tc_status status = tc_session_new(&session, &err);
    for (int i = 2; status == TC_OK && i < argc; i++) {
        status = forecast(session, argv[1], argv[i], &err);
    }
    if (status != TC_OK) {
        fprintf(stderr, "forecast: %s\n", err.message);
    }
    tc_session_free(session);
    return status == TC_OK ? 0 : 1;
}
