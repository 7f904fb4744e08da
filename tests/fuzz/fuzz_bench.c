/* What `bench` reads: suites, reports, /proc, nvidia-smi's answer and CUDA_VISIBLE_DEVICES. A suite is
 * expanded and never run. */
#include "fuzz.h"

#include "external/gpus.h"
#include "external/nvidia_smi.h"
#include "bench/procfs.h"
#include "bench/suite.h"

#include <string.h>

static void expand_suite(json_t *suite) {
    json_t *settings =
        json_object_get(tc_json_at(suite, "parameters"), "size") ? json_pack("[s]", "size=1K") : NULL;
    const json_t *trainers = tc_json_at(suite, "trainers");
    tc_error err = {""};
    tc_status status = tc_suite_prepare(suite, settings, &err);
    for (size_t i = 0; status == TC_OK && i < json_array_size(trainers); i++) {
        json_t *trainer = NULL;
        status =
            tc_suite_expand(&trainer, json_array_get(trainers, i), tc_json_at(suite, "parameters"), &err);
        fuzz_require(status != TC_OK ||
                     json_is_string(json_array_get(json_object_get(trainer, "command"), 0)));
        json_decref(trainer);
    }
    fuzz_require(status == TC_OK || *err.message);
    json_decref(settings);
}

/* The last line serves as CUDA_VISIBLE_DEVICES too. */
static void read_machine(char *text) {
#ifdef __linux__
    tc_proc_origin_in(text);
    fuzz_require(!(tc_proc_bytes_in(text, "\nVmRSS:") < 0));
#endif
    json_t *fields = json_pack("[sssss]", "index", "name", "uuid", "memory.total", "power.limit");
    json_t *all = json_array();
    char *ids = strrchr(text, '\n');
    if (ids) {
        *ids++ = '\0';
    }
    tc_nvidia_smi_parse(all, text, fields);
    json_t *visible = tc_gpus_pick(all, ids ? ids : "0");
    fuzz_require(json_array_size(visible) <= json_array_size(all));
    json_decref(visible);
    json_decref(all);
    json_decref(fields);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char other[] = "{\"version\": 1, \"parameters\": {\"size\": 1}, \"results\": [{\"name\": "
                                "\"a\", \"status\": \"ok\"}]}";
    json_t *suite;
    if (tc_json_parse(&suite, fuzz_text(data, size), "suite", 1, NULL) == TC_OK) {
        expand_suite(suite);
        json_decref(suite);
        fuzz_run("bench compare", fuzz_file("report", data, size),
                 fuzz_file("other", (const uint8_t *)other, strlen(other)));
    }
    read_machine(fuzz_text(data, size));
    return 0;
}
