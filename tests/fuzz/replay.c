/* Runs a fuzz target on the files that are named, with any compiler. */
#include "fuzz.h"

#include "base/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    fuzz_require(argc > 1);
    for (int i = 1; i < argc; i++) {
        fprintf(stderr, "%s\n", argv[i]);
        tc_bytes file;
        fuzz_require(tc_bytes_open(&file, argv[i], NULL) == TC_OK);
        /* A sanitizer sees reads past the end of a block, but not past the end of a mapped file. */
        uint8_t *copy = malloc(file.size ? file.size : 1);
        fuzz_require(copy);
        LLVMFuzzerTestOneInput(file.size ? memcpy(copy, file.data, file.size) : copy, file.size);
        free(copy);
        tc_bytes_close(&file);
    }
    return 0;
}
