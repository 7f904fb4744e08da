/* Spot traces, lists of workers, and the tables of TRAINCAST_DATA that go with them. The first byte picks the
 * reader. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define JOB "resnet32-cifar", "--batch_size=8", "--steps=1000"
#define WORK "--work=2h", "--deadline=3h", "--runs=2"
#define TRACE "--trace=trace", "--trace_name=*"

static void use_trace(const uint8_t *data, size_t size) {
    fuzz_file("trace", data, size);
    if (fuzz_run("simulate", WORK, TRACE, "--checkpoint=1m", "--checkpoint_interval=best") == TC_OK) {
        fuzz_run("simulate", WORK, "--trace=trace", "--policy=optimal");
        fuzz_run("simulate", WORK, TRACE, "--policy=spot-only", "--machines=2");
        fuzz_run("simulate", JOB, TRACE, "--runs=2", "--device=T4", "--devices=2", "--devices_per_node=1",
                 "--strategy=parameter-averaging");
    }
}

static void use_workers(const uint8_t *data, size_t size) {
    char workers[8192];
    snprintf(workers, sizeof workers, "--workers=%s", fuzz_text(data, size));
    fuzz_file("trace", data, 0);
    if (fuzz_run("estimate", JOB, workers, "--strategy=parameter-server") == TC_OK) {
        fuzz_run("plan", JOB, workers, "--strategy=parameter-averaging", "--market=spot", "--emit=skypilot");
        fuzz_run("plan", JOB, workers, "--usd_device_hour=1", "--emit=sbatch");
        fuzz_run("simulate", JOB, workers, "--strategy=parameter-server", "--runs=1");
    }
}

static void use_table(const char *path, const uint8_t *data, size_t size) {
    fuzz_file("trace", data, 0);
    mkdir("data", 0700);
    fuzz_file(path, data, size);
    setenv("TRAINCAST_DATA", "data", 1);
    if (!strstr(path, "spot")) {
        fuzz_run_afresh(
            "estimate", JOB, "--strategy=parameter-server", "--usd_device_hour=1",
            "--workers=[{\"step_s\": 1, \"region\": \"a1\"}, {\"step_s\": 2, \"region\": \"b1\"}]");
    } else if (fuzz_run_afresh("simulate", WORK, "--cloud=aws", "--device=T4") == TC_OK) {
        fuzz_run_afresh("plan", JOB, "--device=T4", "--devices=1", "--usd_device_hour=1", "--market=spot");
    }
    unsetenv("TRAINCAST_DATA");
    remove(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const tables[] = {"data/spot-rates.csv", "data/region-places.csv",
                                         "data/cluster-calibration.json"};
    if (size == 0) {
        return 0;
    }
    if (data[0] >= '0' && data[0] < '0' + sizeof tables / sizeof *tables) {
        use_table(tables[data[0] - '0'], data + 1, size - 1);
    } else {
        (data[0] == 'w' ? use_workers : use_trace)(data + 1, size - 1);
    }
    return 0;
}
