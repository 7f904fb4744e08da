/* Saved traces with their formulas, and the telling apart of files that are no models. */
#include "models.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const model_sizing sizings[] = {
        {NULL}, {"--input=1,9,12", {TC_SHAPE(1, 9, 12)}}, {"--classes=5", {.classes = 5}}};
    if (strstr(fuzz_text(data, size), TC_TRACE_KEY)) {
        fuzz_model(data, size, sizings, TC_COUNT_OF(sizings));
    } else {
        fuzz_run("describe", fuzz_file("model", data, size));
    }
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    return mutate_json(data, size, most, seed);
}
