#include "store/machine.h"
#include "pilot/pilot.h"
#include "bench/gpu_watch.h"
#include "external/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SACCT_LIMIT_S 120.0
enum { TAIL_BYTES = 400 };

tc_status tc_pilot_ask_sacct(tc_logs *logs, const char *job_id, tc_error *err) {
    if (*job_id < '0' || *job_id > '9' || job_id[strspn(job_id, "0123456789_+.,")] != '\0') {
        return tc_bad_input(
            err, "--job-id must be Slurm's number for the job, such as 1234 or 1234_5, not \"%s\"", job_id);
    }
    static const char format[] = "--format=" TC_SACCT_COLUMNS;
    const char *argv[] = {"sacct", "-j", job_id, "--parsable2", format, NULL};
    tc_text output = {0};
    tc_status status = tc_process_run(&output, argv, NULL, SACCT_LIMIT_S, err);
    const char *second_line = strchr(tc_text_string(&output), '\n');
    if (status != TC_OK) {
        tc_error_prefix(err,
                        "--job-id needs the cluster's sacct (or save its output there, and name that file)");
    } else if (!second_line || !second_line[1]) {
        status = tc_bad_input(err, "sacct knows no job %s; check the number, and that this is its cluster",
                              job_id);
    } else {
        tc_logs_begin(logs, "sacct");
        tc_logs_feed(logs, output.data, output.length, NAN);
        status = tc_logs_end(logs, err);
    }
    tc_text_free(&output);
    return status;
}

typedef struct {
    tc_logs *logs;
    tc_session *session;
    double limit_s, shown_s;
    tc_text tail;
} listener;

static void take_output(const char *bytes, size_t size, double at_s, void *user) {
    listener *pilot = user;
    tc_logs_feed(pilot->logs, bytes, size, at_s);
    tc_text *tail = &pilot->tail;
    tc_text_append(tail, bytes, size);
    if (tail->length > TAIL_BYTES) {
        memmove(tail->data, tail->data + tail->length - TAIL_BYTES, TAIL_BYTES + 1);
        tail->length = TAIL_BYTES;
    }
    if (at_s >= pilot->shown_s + 1) {
        pilot->shown_s = at_s;
        tc_session_progress(pilot->session, "Watching: %.0f of %.0f s; Ctrl-C ends the pilot now", at_s,
                            pilot->limit_s);
    }
}

static tc_status describe_run(tc_observed *observed, const tc_watched *run, tc_session *session,
                              double limit_s, tc_error *err) {
    const tc_machine *machine;
    TC_TRY(tc_session_machine(&machine, session, err));
    tc_observed_set_state(observed, run->timed_out     ? "TIMEOUT"
                                    : run->interrupted ? "CANCELLED"
                                    : run->exit_status ? "FAILED"
                                                       : "COMPLETED");
    observed->jobs = observed->nodes = 1;
    observed->elapsed_s = run->timed_out ? limit_s : run->wall_s;
    observed->time_limit_s = limit_s;
    observed->cpu_s = run->user_s + run->system_s;
    /* The mean includes a start that ran on one core, so the training itself used somewhat more. */
    observed->cpus = fmin(machine->cpu.cores, fmax(1, ceil(1.25 * observed->cpu_s / run->wall_s - 0.3)));
    observed->peak_host_bytes = run->peak_memory_bytes;
    observed->gpus = run->gpus_used;
    if (observed->gpus > 0) {
        observed->peak_gpu_bytes = run->peak_gpu_bytes;
        observed->gpu_utilization_percent = 100 * run->gpu_utilization;
        snprintf(observed->gpu_name, sizeof observed->gpu_name, "%s",
                 machine->gpu_name ? machine->gpu_name : "");
    }
    tc_observed_set_detail(observed, "exit_status",
                           run->timed_out || run->interrupted ? json_null() : json_integer(run->exit_status));
    return TC_OK;
}

tc_status tc_pilot_watch(tc_observed *observed, tc_text *last_words, tc_logs *logs, tc_session *session,
                         const json_t *program, double limit_s, tc_error *err) {
    const char **argv = calloc(json_array_size(program) + 1, sizeof *argv);
    if (!argv) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; i < json_array_size(program); i++) {
        argv[i] = json_string_value(json_array_get(program, i));
    }
    /* A line's time is that of its arrival, so Python must not hold lines back. */
    static const char *const environment[] = {"PYTHONUNBUFFERED=1", NULL};
    listener pilot = {logs, session, limit_s};
    tc_watch_options options = {argv, environment, .limit_s = limit_s, .on_output = take_output,
                                .user = &pilot};
    tc_watched run = {0};
    tc_status status =
        tc_logs_begin(logs, "the command's output") ? tc_watch_with_gpus(&run, &options, err) : TC_OK;
    tc_error unwanted;
    tc_status read = tc_logs_end(logs, status == TC_OK ? err : &unwanted);
    status = status == TC_OK ? read : status;
    if (status == TC_OK) {
        status = describe_run(observed, &run, session, limit_s, err);
    }
    if (status == TC_OK && strcmp(observed->state, "FAILED") == 0) {
        tc_text_printf(last_words, "%s ended with status %d%s", argv[0], run.exit_status,
                       pilot.tail.length > 0 ? ":\n" : "");
        status = tc_input_clean_log(last_words, pilot.tail.data, pilot.tail.length, argv[0], err);
    }
    tc_text_free(&pilot.tail);
    free(argv);
    return status;
}
