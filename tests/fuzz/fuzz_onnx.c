#include "models.h"

#include "base/protobuf.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const model_sizing sizings[] = {
        {NULL}, {"--seq_len=6", {.seq_len = 6}}, {"--input=3,9,9", {TC_SHAPE(3, 9, 9)}}};
    fuzz_model(data, size, sizings, TC_COUNT_OF(sizings));
    return 0;
}

/* Mutates within one nested field, and keeps the lengths around it true. */
static size_t mutate_message(uint8_t *data, size_t size, size_t most, unsigned *seed) {
    enum { LENGTH_BYTES = 4 };
    bool damaged = false;
    tc_wire rest = {data, size, &damaged}, chosen = {0};
    size_t start = 0, weight = 0;
    const uint8_t *tag = data;
    for (tc_wire_field field; tc_wire_next(&rest, &field); tag = rest.at) {
        if (field.bytes.size > 0 && pick(seed, weight += field.bytes.size) < field.bytes.size) {
            chosen = field.bytes;
            for (start = (size_t)(tag - data); data[start++] >= 0x80;) {
            }
        }
    }
    size_t end = chosen.at ? (size_t)(chosen.at - data) + chosen.size : 0, others = start + size - end;
    if (!chosen.at || damaged || pick(seed, 8) == 0 || others + LENGTH_BYTES + chosen.size > most) {
        return LLVMFuzzerMutate(data, size, most);
    }
    uint8_t *inner = malloc(most);
    fuzz_require(inner);
    size_t length = mutate_message(memcpy(inner, chosen.at, chosen.size), chosen.size,
                                   most - others - LENGTH_BYTES, seed);
    memcpy(inner + length, data + end, size - end);
    size_t left = length;
    for (; left >= 0x80; left >>= 7) {
        data[start++] = (uint8_t)(left | 0x80);
    }
    data[start++] = (uint8_t)left;
    memcpy(data + start, inner, length + size - end);
    free(inner);
    return start + length + size - end;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    return mutate_message(data, size, most, &seed);
}
