/* The statistics of a distributed run. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_run("timeline", fuzz_file("statistics.json", data, size));
    return 0;
}
