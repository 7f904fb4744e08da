/* Diffusers' pipelines and the configs of their parts. */
#include "models.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const model_sizing sizings[] = {{NULL},
                                    {"--input=3,64,96", {TC_SHAPE(3, 64, 96)}},
                                    {"--input=3,5,32,32", {TC_SHAPE(3, 5, 32, 32)}},
                                    {"--cached_latents", {.cached_latents = true}},
                                    {"--images=2", {.images = 2}}};
    fuzz_model(data, size, sizings, TC_COUNT_OF(sizings));
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    return mutate_json(data, size, most, seed);
}
