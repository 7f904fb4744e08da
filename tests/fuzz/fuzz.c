#include "fuzz.h"

#include <ftw.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char scratch[4096];
static char *text;
static tc_session *shared_session;

void fuzz_fail(const char *what, const char *file, int line) {
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
    abort();
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void leave_scratch(void) {
    tc_session_free(shared_session);
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* An input may name a hub model or Python code: neither is reached. */
static void enter_scratch(void) {
    if (*scratch) {
        return;
    }
    const char *folder = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/traincast-fuzz-XXXXXX", folder ? folder : "/tmp");
    fuzz_require(mkdtemp(scratch) && chdir(scratch) == 0);
    setenv("TRAINCAST_HOME", scratch, 1);
    setenv("HF_HOME", scratch, 1);
    setenv("HF_HUB_OFFLINE", "1", 1);
    setenv("TRAINCAST_PYTHON", "/nonexistent/python", 1);
    atexit(leave_scratch);
}

char *fuzz_text(const uint8_t *data, size_t size) {
    free(text);
    text = malloc(size + 1);
    fuzz_require(text);
    text[size] = '\0';
    return memcpy(text, data, size);
}

const char *fuzz_file(const char *name, const uint8_t *data, size_t size) {
    enter_scratch();
    remove(name);
    FILE *file = fopen(name, "wb");
    fuzz_require(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    return name;
}

static bool render(tc_result *result, void *user) {
    (void)user;
    json_t *read_back = json_loads(tc_result_json(result), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    fuzz_require(read_back);
    json_decref(read_back);
    fuzz_require(tc_result_text(result, 80));
    tc_result_html(result);
    return true;
}

static tc_status take_word(tc_request *request, const char *word, tc_error *err) {
    char key[64];
    if (sscanf(word, "--%63[a-z0-9_]", key) != 1 || word[2 + strlen(key)] != '=') {
        return tc_request_add_argument(request, word, err);
    }
    return tc_request_set(request, key, strchr(word, '=') + 1, err);
}

tc_status fuzz_run_words(bool shares_session, const char *command, const char *const *words) {
    enter_scratch();
    tc_error err = {""};
    tc_request *request;
    tc_session *own_session = NULL, **session = shares_session ? &shared_session : &own_session;
    fuzz_require(*session || tc_session_new(session, &err) == TC_OK);
    fuzz_require(tc_request_new(&request, command, &err) == TC_OK);
    tc_status status = TC_OK;
    for (; *words && status == TC_OK; words++) {
        status = take_word(request, *words, &err);
    }
    if (status == TC_OK) {
        status = tc_run_each(*session, request, render, NULL, &err);
    }
    fuzz_require(status == TC_OK || *err.message);
    tc_request_free(request);
    tc_session_free(own_session);
    return status;
}
