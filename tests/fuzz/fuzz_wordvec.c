/* Vectors, analogies and word pairs, with a form feed between them. */
#include "fuzz.h"

static void take_file(const char *name, const uint8_t *data, size_t *size) {
    size_t end = *size;
    while (*size > 0 && data[*size - 1] != '\f') {
        --*size;
    }
    fuzz_file(name, data + *size, end - *size);
    *size -= *size > 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const options[] = {"--restrict_vocab=300000", "--restrict_vocab=3",
                                          "--case_sensitive=true", "--unknown_is_wrong=true"};
    const char *option = options[size % 4];
    /* From the end, since binary vectors may hold any byte. */
    take_file("pairs", data, &size);
    take_file("analogies", data, &size);
    fuzz_run("wordvec eval", fuzz_file("vectors", data, size), "--analogies=analogies", "--pairs=pairs",
             option);
    return 0;
}
