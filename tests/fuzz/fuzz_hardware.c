/* Price lists, SkyPilot catalogs, device files, and the tables of TRAINCAST_DATA that go with them. The first
 * byte picks the reader. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define JOB "resnet32-cifar", "--steps=100"
#define TWO_REGIONS "--workers=[{\"device\": \"T4\"}, {\"device\": \"T4\", \"region\": \"us-west1\"}]"

static const char catalog[] = "InstanceType,AcceleratorName,AcceleratorCount,Price,Region\n"
                              ",T4,1,0.35,us-east1\nn1-standard-8,,,0.38,us-east1\n"
                              ",T4,1,0.35,us-west1\nn1-standard-8,,,0.38,us-west1\n"
                              "Standard_NC6s_v3,V100,1,3,eastus\n";

static void use_offers(const uint8_t *data, size_t size) {
    fuzz_file("offers.csv", data, size);
    if (fuzz_run("prices", "--prices=offers.csv") != TC_OK) {
        return;
    }
    fuzz_run("plan", JOB, "--prices=offers.csv", "--global_batch=2", "--recompute=none", "--emit=skypilot");
    fuzz_run("plan", JOB, "--prices=offers.csv", "--global_batch=1", "--market=spot");
    fuzz_run("estimate", JOB, "--prices=offers.csv", "--batch_size=1", TWO_REGIONS);
    /* What is imported must read back, or every later command would fail. */
    if (fuzz_run("prices import", "offers.csv") == TC_OK) {
        fuzz_require(fuzz_run("prices", "--all=true") == TC_OK);
        fuzz_require(remove("prices.csv") == 0);
    }
}

/* Afresh, since a session keeps every device that it has been given. */
static void use_device(const uint8_t *data, size_t size) {
    if (fuzz_run_afresh("devices", fuzz_file("card", data, size)) == TC_OK) {
        fuzz_run_afresh("estimate", JOB, "--device=card", "--devices=2", "--usd_kwh=1");
    }
}

static void use_table(const char *path, const uint8_t *data, size_t size) {
    fuzz_file("gcp.csv", (const uint8_t *)catalog, strlen(catalog));
    mkdir("data", 0700);
    mkdir("data/prices", 0700);
    fuzz_file(path, data, size);
    setenv("TRAINCAST_DATA", "data", 1);
    if (strstr(path, "device")) {
        fuzz_run_afresh("devices", "Tesla T4", "no such card");
    }
    fuzz_run_afresh("plan", JOB, "--prices=gcp.csv", "--batch_size=1", "--region=us-east1", TWO_REGIONS,
                    "--strategy=parameter-server", "--parameter_servers=1", "--emit=skypilot");
    unsetenv("TRAINCAST_DATA");
    remove(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const tables[] = {"data/devices.csv",
                                         "data/device-aliases.csv",
                                         "data/prices/billing.csv",
                                         "data/prices/egress.csv",
                                         "data/prices/continents.csv",
                                         "data/prices/gcp-hosts.csv",
                                         "data/prices/skypilot-parts.csv",
                                         "data/prices/skypilot-names.csv"};
    if (size == 0) {
        return 0;
    }
    if (data[0] >= '0' && data[0] < '0' + sizeof tables / sizeof *tables) {
        use_table(tables[data[0] - '0'], data + 1, size - 1);
    } else {
        (data[0] == 'd' ? use_device : use_offers)(data + 1, size - 1);
    }
    return 0;
}
