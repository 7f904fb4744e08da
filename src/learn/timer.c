#include "learn/timer.h"

#include "store/machine.h"

#include <stdio.h>

enum { START_LIMIT_S = 600 }; /* a first import over a network file system takes minutes */

void tc_timer_stop(tc_timer *timer) {
    tc_process_free(timer->python);
    json_decref(timer->greeting);
    *timer = (tc_timer){timer->session};
}

static tc_status receive(json_t **out, tc_process *python, double limit_s, tc_error *err) {
    TC_TRY(tc_python_receive(out, python, limit_s, err));
    return *out ? TC_OK : tc_fail(err, TC_FAILED, "%s ended without an answer", tc_python_interpreter());
}

tc_status tc_timer_start(tc_timer *timer, bool keras, bool wants_gpu, tc_error *err) {
    if (timer->python && timer->keras == keras && timer->wants_gpu == wants_gpu) {
        return TC_OK;
    }
    tc_timer_stop(timer);
    const tc_machine *machine;
    TC_TRY(tc_session_machine(&machine, timer->session, err));
    char threads[32], memory[32];
    snprintf(threads, sizeof threads, "%.0f", machine->cpu.threads);
    snprintf(memory, sizeof memory, "%.0f", machine->cpu.memory_bytes);
    const char *arguments[] = {keras ? "keras" : "pytorch", wants_gpu ? "gpu" : "cpu", threads, memory, NULL};
    tc_session_progress(timer->session, "starting %s", keras ? "Keras" : "PyTorch");
    TC_TRY(tc_python_start(&timer->python, "measuring.worker", arguments, NULL, err));
    timer->keras = keras;
    timer->wants_gpu = wants_gpu;
    tc_status status = receive(&timer->greeting, timer->python, START_LIMIT_S, err);
    if (status != TC_OK) {
        tc_timer_stop(timer);
    }
    return status;
}

json_t *tc_timer_trial(tc_timer *timer, const json_t *message, double limit_s) {
    tc_error problem;
    json_t *reply = NULL;
    if (tc_python_send(timer->python, message, START_LIMIT_S, &problem) != TC_OK ||
        receive(&reply, timer->python, limit_s, &problem) != TC_OK) {
        tc_exit ended;
        bool hangs = !tc_process_wait(timer->python, &ended, 0);
        if (hangs) {
            tc_error_set(&problem, "no result in %s; --timeout allows more",
                         tc_format_duration(limit_s).text);
        }
        reply = json_pack("{ss so}", "status", hangs ? "timeout" : "crashed", "error",
                          tc_json_string(problem.message));
    }
    /* After any failure the process, or its GPU's context, may be in no state to go on. */
    bool spent = json_object_get(reply, "error") || tc_json_get_switch(reply, "worn_out");
    json_object_del(reply, "worn_out");
    if (spent) {
        tc_process_free(timer->python);
        timer->python = NULL;
    }
    return reply;
}

tc_status tc_framework_versions(json_t **out, tc_error *err) {
    enum { LIMIT_S = 60 };
    tc_process *python;
    TC_TRY(tc_python_start(&python, "measuring.versions", NULL, NULL, err));
    tc_status status = receive(out, python, LIMIT_S, err);
    tc_process_free(python);
    return status;
}
