/* Recorded steps, from the reader to an estimate. */
#include "models.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_run("estimate", fuzz_file("step.json", data, size), "--device=H100", "--devices=2", "--steps=10");
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    return mutate_json(data, size, most, seed);
}
