/* A spread of quick commands, for tests that run them under stress. */
#ifndef TC_TESTS_SAMPLE_CALLS_H
#define TC_TESTS_SAMPLE_CALLS_H

#include "base/text.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STORED "tests/stored/1/"

typedef struct sample_call {
    const char *command, *argument, *keys;
} sample_call;

/* None changes what another answers, once the first has run. */
static const sample_call sample_calls[] = {
    {"db import", STORED "records.jsonl", "{}"},
    {"db import", STORED "records.csv", "{}"},
    {"db list", NULL, "{\"device\": \"T4\", \"limit\": 2}"},
    {"db export", NULL, "{\"format\": \"csv\", \"limit\": 2}"},
    {"describe", "gpt2", "{\"lora_rank\": 8, \"lora_targets\": \"c_attn\"}"},
    {"describe", STORED "trace.json", "{}"},
    {"estimate", "alexnet", "{\"device\": \"H100\", \"input\": \"3,224,224\", \"samples\": \"1M\"}"},
    {"estimate", "gpt2", "{\"device\": \"L4,T4\", \"steps\": 9, \"from\": \"tests/fuzz/inputs/jobs/peft\"}"},
    {"estimate", NULL, "{\"job\": \"tests/fuzz/inputs/jobs/workers\", \"device\": \"V100\"}"},
    {"estimate", NULL, "{\"jobs\": \"tests/fuzz/inputs/jobs/two-good-lines\", \"device\": \"T4\"}"},
    {"plan", "gpt2",
     "{\"device\": \"H100\", \"steps\": 10, \"global_batch\": 8, \"max_devices\": 1, \"emit\": \"sbatch\"}"},
    {"simulate", NULL,
     "{\"work\": \"2h\", \"deadline\": \"3h\", \"cloud\": \"aws\", \"runs\": 2, \"seed\": 1}"},
    {"generate", "dense", "{\"count\": 2, \"seed\": 1}"},
    {"validate", "tests/fuzz/inputs/records/lines", "{}"},
    {"pilot", "tests/samples/train.log", "{\"epochs\": 50}"},
    {"describe", "tests/fuzz/inputs/onnx/cnn", "{\"input\": \"3,32,32\"}"},
    {"describe", "tests/fuzz/inputs/keras/zipped", "{}"},
    {"trace", "resnet32-cifar", "{}"},
    {"estimate", "resnet32-cifar",
     "{\"device\": \"K80\", \"devices\": 2, \"strategy\": \"parameter-server\", \"steps\": 9}"},
    {"simulate", "alexnet", "{\"device\": \"V100\", \"steps\": 9000, \"runs\": 2, \"seed\": 1}"},
    {"plan", "alexnet",
     "{\"device\": \"T4\", \"steps\": 9, \"global_batch\": 8, \"max_devices\": 1, \"emit\": \"skypilot\"}"},
    {"timeline", STORED "statistics.json", "{}"},
    {"bench compare", STORED "bench.json", "{}"},
    {"prices", "T4", "{\"prices\": \"" STORED "prices.csv\"}"},
    {"devices", "H100", "{}"},
    {"version", NULL, "{}"}};

/* Of a fixed size, so that writing it allocates nothing. */
typedef struct transcript {
    char text[1 << 20];
    size_t length;
} transcript;

static inline bool transcribe_form(transcript *out, const char *form) {
    size_t length = form ? strlen(form) : 0;
    if (!form || out->length + length >= sizeof out->text) {
        return false;
    }
    memcpy(out->text + out->length, form, length + 1);
    out->length += length;
    return true;
}

static inline bool transcribe(tc_result *result, void *out) {
    if (!transcribe_form(out, tc_result_json(result)) || !transcribe_form(out, tc_result_text(result, 80))) {
        return false;
    }
    transcribe_form(out, tc_result_html(result));
    return true;
}

/* Leaves every form of every result in *out. */
static inline tc_status run_sample(transcript *out, tc_session *session, const sample_call *call,
                                   tc_error *err) {
    tc_request *request;
    out->text[out->length = 0] = '\0';
    TC_TRY(tc_request_new(&request, call->command, err));
    tc_status status = tc_request_set_json(request, call->keys, err);
    if (status == TC_OK && call->argument) {
        status = tc_request_add_argument(request, call->argument, err);
    }
    if (status == TC_OK) {
        status = tc_run_each(session, request, transcribe, out, err);
    }
    tc_request_free(request);
    return status;
}

static inline int enter_home(void **state) {
    static char home[] = "/tmp/traincast-test-XXXXXX";
    *state = home;
    return mkdtemp(home) ? setenv("TRAINCAST_HOME", home, 1) : -1;
}

static inline int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static inline int leave_home(void **state) {
    return nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

#endif
