#include "store/machine.h"
#include "pilot/pilot.h"
#include "bench/gpu_watch.h"
#include "external/process.h"

#include "base/files.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SACCT_LIMIT_S 120.0
enum { TAIL_BYTES = 400 };

tc_status tc_pilot_ask_sacct(tc_logs *logs, const char *job_id, tc_error *err) {
    if (*job_id < '0' || *job_id > '9' || job_id[strspn(job_id, "0123456789_+.,")] != '\0') {
        return tc_bad_input(
            err, "--job-id must be Slurm's number for the job, such as 1234 or 1234_5, not \"%s\"", job_id);
    }
    static const char format[] = "--format=" TC_SACCT_COLUMNS;
    const char *argv[] = {"sacct", "-j", job_id, "--parsable2", "--duplicates", format, NULL};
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
    FILE *kept; /* or NULL */
    bool within_line, unended;
    tc_text tail;
} listener;

static void keep_output(listener *pilot, const char *bytes, size_t size, double at_s) {
    for (const char *end = bytes + size; bytes < end; bytes++) {
        bool ends_line = *bytes == '\n' || *bytes == '\r';
        if (!pilot->within_line && !ends_line) {
            fprintf(pilot->kept, TC_LOG_STAMP, at_s);
        }
        pilot->within_line = !ends_line;
        putc_unlocked(*bytes, pilot->kept);
    }
    fflush(pilot->kept);
}

/* A pilot is worth running even where its log cannot be kept. */
static tc_status open_log(listener *pilot, tc_text *path, const char *wanted, tc_error *err) {
    char name[64];
    struct tm now;
    size_t length =
        strftime(name, sizeof name, "pilots/%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &now));
    snprintf(name + length, sizeof name - length, "-%d.log", (int)getpid());
    tc_text_puts(path, wanted ? wanted : "");
    tc_status status = wanted ? TC_OK : tc_home_path(path, TC_HOME_CACHE, name, err);
    status = status == TC_OK && !wanted ? tc_make_parents(tc_text_string(path), err) : status;
    if (status == TC_OK && !(pilot->kept = fopen(tc_text_string(path), "we"))) {
        status = tc_bad_input(err, "%s: cannot write it (%s)", tc_text_string(path), strerror(errno));
    }
    if (status == TC_OK) {
        fputs(TC_LOG_MARK "\n", pilot->kept);
    } else if (!wanted) {
        tc_session_warn(pilot->session, "the command's output is not kept: %s", err->message);
    }
    return wanted ? status : TC_OK;
}

static void close_log(listener *pilot, tc_observed *observed, const char *path, bool ran) {
    bool failed = ferror(pilot->kept);
    if (fclose(pilot->kept) != 0 || failed) {
        tc_session_warn(pilot->session, "%s lacks some of the command's output; is the disk full?", path);
    }
    if (ran) {
        tc_observed_set_detail(observed, "log", tc_json_string(path));
    } else {
        unlink(path);
    }
}

static void take_output(const char *bytes, size_t size, double at_s, void *user) {
    listener *pilot = user;
    tc_logs_feed(pilot->logs, bytes, size, at_s);
    tc_session_output(pilot->session, bytes, size);
    pilot->unended = bytes[size - 1] != '\n';
    if (pilot->kept) {
        keep_output(pilot, bytes, size, at_s);
    }
    tc_text *tail = &pilot->tail;
    tc_text_append(tail, bytes, size);
    if (tail->length > TAIL_BYTES) {
        memmove(tail->data, tail->data + tail->length - TAIL_BYTES, TAIL_BYTES + 1);
        tail->length = TAIL_BYTES;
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
    observed->ended_by_us = run->timed_out || run->interrupted;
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
                         const json_t *program, double limit_s, const char *log, tc_error *err) {
    const char **argv = calloc(json_array_size(program) + 1, sizeof *argv);
    if (!argv) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; i < json_array_size(program); i++) {
        argv[i] = json_string_value(json_array_get(program, i));
    }
    /* A line's time is that of its arrival, so Python must not hold lines back. */
    const char *term = getenv("TERM");
    const char *environment[] = {"PYTHONUNBUFFERED=1",
                                 term && strcmp(term, "dumb") != 0 ? NULL : "TERM=xterm", NULL};
    listener pilot = {logs, session};
    tc_text path = {0};
    tc_watch_options options = {
        argv, environment, .limit_s = limit_s, .on_output = take_output, .terminal = true, .user = &pilot};
    tc_watched run = {0};
    tc_status status = open_log(&pilot, &path, log, err);
    bool begun = tc_logs_begin(logs, "the command's output");
    status = status == TC_OK && begun ? tc_watch_with_gpus(&run, &options, err) : status;
    if (pilot.unended) {
        tc_session_output(session, "\n", 1);
    }
    if (pilot.kept) {
        close_log(&pilot, observed, tc_text_string(&path), status == TC_OK && begun);
    }
    tc_text_free(&path);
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
