#include "bench/bench.h"

#include "bench/gpu_watch.h"
#include "external/process.h"
#include "bench/bench_report.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TAIL_BYTES = 2000, CHECK_LIMIT_S = 300 };

typedef struct {
    const tc_call *call;
    const json_t *trainer;
    json_t *result;
    char tail[TAIL_BYTES + 1]; /* the last output of the last run */
    size_t tail_length;
} bench;

static void keep_tail(const char *bytes, size_t size, double at_s, void *user) {
    (void)at_s;
    bench *b = user;
    size_t taken = size < TAIL_BYTES ? size : TAIL_BYTES;
    size_t kept = b->tail_length < TAIL_BYTES - taken ? b->tail_length : TAIL_BYTES - taken;
    memmove(b->tail, b->tail + b->tail_length - kept, kept);
    for (size_t i = 0; i < taken; i++) {
        b->tail[kept + i] = (char)(bytes[size - taken + i] ? bytes[size - taken + i] : ' ');
    }
    b->tail_length = kept + taken;
    b->tail[b->tail_length] = '\0';
}

/* A NULL-ended array that borrows the strings, or NULL. */
static const char **words_of(const json_t *array) {
    const char **words = calloc(json_array_size(array) + 1, sizeof *words);
    for (size_t i = 0; words && i < json_array_size(array); i++) {
        words[i] = json_string_value(json_array_get(array, i));
    }
    return words;
}

static tc_status watch(tc_watched *out, bench *b, const char *key, double limit_s, tc_error *err) {
    const char **argv = words_of(tc_json_at(b->trainer, key));
    const char **environment = words_of(tc_json_at(b->trainer, "environment"));
    tc_watch_options options = {argv, environment, .limit_s = limit_s};
    if (tc_call_switch(b->call, "show_output")) {
        options.output_descriptor = STDERR_FILENO;
    } else {
        options.on_output = keep_tail;
        options.user = b;
    }
    b->tail_length = 0;
    tc_status status = argv && environment ? tc_watch_with_gpus(out, &options, err) : tc_no_memory(err);
    free(argv);
    free(environment);
    return status;
}

static void conclude(bench *b, const char *status, json_t *reason) {
    tc_json_set_string(b->result, "status", status);
    json_object_set_new(b->result, "reason", reason);
}

static bool went_well(const tc_watched *run) {
    return run->exit_status == 0 && !run->timed_out && !run->interrupted;
}

static void explain(bench *b, const tc_watched *run) {
    if (run->interrupted) {
        conclude(b, "interrupted", json_string("it was interrupted"));
    } else if (run->timed_out) {
        conclude(b, "timed-out", json_string("it reached the time limit"));
    } else if (run->signal) {
        conclude(b, "failed", json_sprintf("signal %d (%s) ended it", run->signal, strsignal(run->signal)));
    } else {
        conclude(b, "failed", json_sprintf("it exited with status %d", run->exit_status));
    }
    tc_text clean = {0};
    if (b->tail_length && tc_input_clean_log(&clean, b->tail, b->tail_length, "output", NULL) == TC_OK) {
        tc_json_set_string(b->result, "last_output", tc_text_string(&clean));
    }
    tc_text_free(&clean);
}

static bool is_installed(bench *b) {
    const char *program = tc_json_get_string(b->trainer, "command.0");
    const char *needs = tc_json_get_string(b->trainer, "needs");
    tc_text text = {0};
    tc_watched check = {0};
    bool installed = tc_program_path(&text, program);
    tc_text_clear(&text);
    tc_text_printf(&text, "it needs %s",
                   needs       ? needs
                   : installed ? "what its \"requires\" checks"
                               : program);
    if (installed && tc_json_at(b->trainer, "requires.0")) {
        installed = watch(&check, b, "requires", CHECK_LIMIT_S, NULL) == TC_OK && went_well(&check);
    }
    if (check.interrupted) {
        explain(b, &check);
    } else if (!installed) {
        conclude(b, "skipped", tc_json_string(tc_text_string(&text)));
    }
    tc_text_free(&text);
    return installed;
}

/* The first run that goes wrong ends the series, and is then the only one reported. */
static tc_status measure(bench *b, tc_watched *runs, size_t repeats, tc_error *err) {
    size_t warmups = (size_t)tc_call_number(b->call, "warmup", 0);
    double usd_hour = tc_call_number(b->call, "usd_hour", NAN);
    for (size_t i = 0; i < warmups + repeats; i++) {
        tc_watched *run = &runs[i < warmups ? 0 : i - warmups];
        tc_session_progress(b->call->session, "%s: %s %zu of %zu", tc_json_get_string(b->result, "name"),
                            i < warmups ? "warm-up" : "run", i < warmups ? i + 1 : i - warmups + 1,
                            i < warmups ? warmups : repeats);
        tc_error cause;
        if (watch(run, b, "command", tc_call_number(b->call, "time_limit", 0), &cause) != TC_OK) {
            conclude(b, "failed", tc_json_string(cause.message));
            return TC_OK;
        }
        if (!went_well(run)) {
            explain(b, run);
            return tc_bench_summarize(b->result, run, 1, usd_hour, err);
        }
    }
    return tc_bench_summarize(b->result, runs, repeats, usd_hour, err);
}

tc_status tc_bench_trainer(json_t **out, const tc_call *call, const json_t *trainer, tc_error *err) {
    size_t repeats = (size_t)tc_call_number(call, "repeats", 1);
    bench b = {call, trainer, tc_bench_result(tc_json_get_string(trainer, "name"), "ok")};
    tc_watched *runs = calloc(repeats, sizeof *runs);
    const json_t *words = tc_json_at(trainer, "command");
    json_t *command = json_array();
    for (size_t i = 0; i < json_array_size(words); i++) {
        json_array_append_new(command, tc_json_string(json_string_value(json_array_get(words, i))));
    }
    tc_status status =
        json_object_set_new(b.result, "command", command) == 0 && runs ? TC_OK : tc_no_memory(err);
    if (status == TC_OK && is_installed(&b)) {
        status = measure(&b, runs, repeats, err);
    }
    free(runs);
    if (status != TC_OK) {
        json_decref(b.result);
        return status;
    }
    *out = b.result;
    return TC_OK;
}
