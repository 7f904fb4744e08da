/* Every log and report, through `pilot`. A form feed separates two files. One that starts with "EVENTS" is
 * framed as TensorBoard's records, each after a byte with its length, and one that starts with "JS1" is
 * packed as an AdminComment: no mutation would get past their checksums. */
#include "fuzz.h"

#include "base/json.h"
#include "pilot/logs.h"
#include "pilot/logs/tfrecord.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

static void add_checked(tc_text *out, const tc_tfrecords *records, const uint8_t *bytes, size_t size) {
    uint32_t checksum = tc_tfrecords_checksum(records, bytes, size);
    tc_text_append(out, (const char *)bytes, size);
    for (int shift = 0; shift < 32; shift += 8) {
        tc_text_repeat(out, (char)(checksum >> shift), 1);
    }
}

static void frame_events(tc_text *out, const uint8_t *data, size_t size) {
    static tc_tfrecords *records;
    fuzz_require(records || (records = tc_tfrecords_new()));
    for (size_t at = 0; at < size && data[at] < size - at; at += 1 + (size_t)data[at]) {
        add_checked(out, records, (uint8_t[8]){data[at]}, 8);
        add_checked(out, records, data + at + 1, data[at]);
    }
}

static void pack_comment(tc_text *out, const uint8_t *data, size_t size) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t packed[4096] = {0};
    z_stream zip = {
        .next_in = data, .avail_in = (uInt)size, .next_out = packed, .avail_out = sizeof packed - 1};
    fuzz_require(deflateInit2(&zip, 0, Z_DEFLATED, 16 + 9, 1, Z_DEFAULT_STRATEGY) == Z_OK);
    deflate(&zip, Z_FINISH);
    tc_text_puts(out, "JobID|Elapsed|AdminComment\n5|01:00|JS1:");
    for (size_t bit = 0; bit < 8 * zip.total_out; bit += 6) {
        tc_text_repeat(out, alphabet[(packed[bit / 8] << 8 | packed[bit / 8 + 1]) >> (10 - bit % 8) & 63], 1);
    }
    deflateEnd(&zip);
}

static const char *save(const char *name, const uint8_t *data, size_t size) {
    tc_text made = {0};
    if (size > 6 && memcmp(data, "EVENTS", 6) == 0) {
        frame_events(&made, data + 6, size - 6);
    } else if (size > 3 && memcmp(data, "JS1", 3) == 0) {
        pack_comment(&made, data + 3, size - 3);
    } else {
        tc_text_append(&made, (const char *)data, size);
    }
    fuzz_file(name, (const uint8_t *)tc_text_string(&made), made.length);
    tc_text_free(&made);
    return name;
}

/* Whatever the files say, the lines must be ones that sbatch takes, and the script must run nothing else. */
static void check_request(const json_t *request) {
    const json_t *lines = tc_json_at(request, "sbatch");
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const char *line = json_string_value(json_array_get(lines, i)), *value = strchr(line, '=');
        if (tc_starts_with(line, "#SBATCH")) {
            fuzz_require(value && strlen(value) < 128 && !strpbrk(value, " \t\n$`'\"\\;&|<>(){}*?"));
            fuzz_require(tc_starts_with(value, "=gpu:") || (value[1] >= '0' && value[1] <= '9'));
        }
    }
    fuzz_require(json_array_size(lines) == 0 ||
                 (tc_json_get_number(request, "time_s") >= 60 && tc_json_get_number(request, "jobs") >= 1));
}

static bool check(tc_result *result, void *user) {
    (void)user;
    json_t *answer = json_loads(tc_result_json(result), 0, NULL);
    fuzz_require(answer && tc_result_text(result, 80) && tc_result_html(result));
    check_request(tc_json_at(answer, "request"));
    fuzz_require(!(tc_json_get_number(answer, "observed.step_s") < 0));
    json_decref(answer);
    return true;
}

/* As a watched program's output arrives: in pieces, each with its time. */
static void feed(const uint8_t *data, size_t size) {
    tc_logs *logs;
    tc_error err;
    tc_observed *observed = tc_observed_new();
    fuzz_require(observed && tc_logs_new(&logs, (tc_log_wishes){0}, NULL, &err) == TC_OK &&
                 tc_logs_begin(logs, "output"));
    for (size_t at = 0, length; at < size; at += length) {
        length = data[at] < size - at ? 1 + (size_t)data[at] : size - at;
        tc_logs_feed(logs, (const char *)data + at, length, (double)at);
    }
    tc_logs_end(logs, &err);
    tc_logs_merge(logs, observed);
    tc_observed_complete(observed);
    fuzz_require(!(observed->step_s < 0));
    tc_logs_free(logs);
    tc_observed_free(observed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const options[][2] = {
        {"epochs", "50"},
        {"max_time", "1h"},
        {"steps", "1000"},
        {"rule", "htr2hpc"},
        {"resume", "true"},
        {"mem_per_cpu", "true"},
        {"pattern",
         "^(?:(?<time>[^@]+)@)?(?:ep (?<epoch>\\S+?)(?:/(?<epochs>\\S+))? ?)?(?:it (?<step>\\S+) ?)?"
         "(?:took (?<epoch_s>\\S+) ?)?(?:ms (?<step_ms>\\S+) ?)?(?:at (?<elapsed>\\S+) ?)?gain "
         "(?<gain>\\S+)"}};
    static tc_session *session;
    const uint8_t *second = size > 0 ? memchr(data, '\f', size) : NULL;
    size_t first_size = second ? (size_t)(second - data) : size;
    const char *first = save("first", data, first_size);
    tc_request *request;
    fuzz_require(session || tc_session_new(&session, NULL) == TC_OK);
    fuzz_require(tc_request_new(&request, "pilot", NULL) == TC_OK);
    tc_request_add_argument(request, first, NULL);
    if (second) {
        tc_request_add_argument(request, save("second", second + 1, size - first_size - 1), NULL);
    }
    /* The size picks two options, so that a seed stays a plain log. */
    size_t picks[] = {size % 6, memmem(data, size, "gain", 4) ? 6 : size / 6 % 6};
    for (size_t i = 0; i < TC_COUNT_OF(picks); i++) {
        tc_request_set(request, options[picks[i]][0], options[picks[i]][1], NULL);
    }
    tc_error err = {""};
    fuzz_require(tc_run_each(session, request, check, NULL, &err) == TC_OK || *err.message);
    tc_request_free(request);
    if (size % 5 == 0) {
        feed(data, size);
    }
    return 0;
}
