/* Record files, and the calibrations and fits that are made from them. */
#include "fuzz.h"

#include "learn/learned.h"
#include "store/opened.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tc_status estimate(void) {
    return fuzz_run_afresh("estimate", "--model={\"layers\": [{\"type\": \"Dense\", \"units\": 64}]}",
                           "--input=32", "--device=T4", "--usd_device_hour=1", "--steps=10");
}

static tc_status use_calibration(const uint8_t *data, size_t size) {
    fuzz_file("calibration.json", data, size);
    setenv("TRAINCAST_DATA", ".", 1);
    tc_status status = estimate();
    unsetenv("TRAINCAST_DATA");
    return status;
}

static tc_status use_fit(const char *text) {
    json_t *fit;
    if (tc_json_parse(&fit, text, "fit", 1, NULL) != TC_OK) {
        return TC_BAD_INPUT;
    }
    tc_store *store;
    fuzz_require(tc_store_open(&store, "store.sqlite", NULL) == TC_OK);
    fuzz_require(tc_store_save_fit(store, tc_subject_of("device", "T4", TC_PYTORCH).text, fit, NULL) ==
                 TC_OK);
    tc_store_close(store);
    json_decref(fit);
    return estimate();
}

/* What was imported can be shown and exported. */
static tc_status use_records(void) {
    fuzz_require(fuzz_run("validate", "records") != TC_NO_MEMORY);
    tc_status status = fuzz_run_afresh("db import", "records");
    if (status == TC_OK) {
        fuzz_require(fuzz_run_afresh("db list", "--limit=20") == TC_OK);
        fuzz_require(fuzz_run_afresh("db export", "--format=csv") == TC_OK);
        fuzz_require(fuzz_run_afresh("db export", "--output=export") == TC_OK);
    }
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *text = fuzz_text(data, size);
    fuzz_file("records", data, size);
    tc_status status = strstr(text, "\"log_factor\"")     ? use_fit(text)
                       : strstr(text, "\"coefficients\"") ? use_calibration(data, size)
                                                          : use_records();
    fuzz_require(status != TC_NO_MEMORY);
    remove("store.sqlite");
    return 0;
}
