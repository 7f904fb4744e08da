/* Hugging Face's configs and adapters, as files and in the hub's cache, and tensor2tensor's hparams. */
#include "models.h"

#include "base/files.h"

#define CACHED "hub/models--org--name/"

static void read_from_cache(const uint8_t *data, size_t size) {
    fuzz_file("token", data, size); /* which enters the scratch folder */
    tc_make_parents(CACHED "snapshots/main/config.json", NULL);
    tc_make_parents(CACHED "refs/main", NULL);
    fuzz_file(CACHED "snapshots/main/config.json", data, size);
    fuzz_file(CACHED "refs/main", data, size);
    fuzz_run_afresh("describe", "hf:org/name");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const model_sizing sizings[] = {{NULL},
                                    {"--vocab_size=50", {.vocab_size = 50}},
                                    {"--classes=5", {.classes = 5}},
                                    {"--treat_as=llama", {.treat_as = "llama"}},
                                    {"--seq_len=6", {.seq_len = 6}}};
    if (strstr(fuzz_text(data, size), "peft_type")) {
        fuzz_run("describe", fuzz_file("adapter_config.json", data, size));
    } else {
        fuzz_model(data, size, sizings, TC_COUNT_OF(sizings));
    }
    if (size % 8 == 0) {
        read_from_cache(data, size);
    }
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    return mutate_json(data, size, most, seed);
}
