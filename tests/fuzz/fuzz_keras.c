/* Layer lists, Keras's JSON and .keras files. */
#include "models.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const model_sizing sizings[] = {{NULL},
                                    {"--seq_len=6", {.seq_len = 6}},
                                    {"--input=3,9,9", {TC_SHAPE(3, 9, 9)}},
                                    {"--classes=5", {.classes = 5}}};
    fuzz_model(data, size, sizings, TC_COUNT_OF(sizings));
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    return mutate_json(data, size, most, seed);
}
