/* Jobs as a file, as JSON Lines or as flags, and the settings files that fill them. */
#include "fuzz.h"

#include "job/job.h"

#include <string.h>

enum { MOST_FLAGS = 32 };

/* Each line is --KEY=VALUE. Only job keys are taken, since an option may name a file to write. */
static tc_status run_flags(char *text) {
    const char *words[MOST_FLAGS + 1] = {"--model=resnet32-cifar", "--device=T4"};
    size_t count = 2;
    for (char *line; count < MOST_FLAGS && (line = strsep(&text, "\n"));) {
        char *equals = strchr(line, '=');
        if (equals && tc_starts_with(line, "--")) {
            *equals = '\0';
            words[count] = line;
            count += tc_field_find(tc_job_fields, line + 2) != NULL;
            words[count] = NULL;
            *equals = '=';
        }
    }
    return fuzz_run_words(true, "estimate", words);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = fuzz_text(data, size);
    fuzz_file("input", data, size);
    tc_status status;
    if (*text == '-') {
        status = run_flags(text);
    } else if (!strstr(text, "\"model\"")) {
        status = fuzz_run("estimate", "gpt2", "--from=input", "--device=H100");
    } else if (strstr(text, "}\n{")) {
        status = fuzz_run("estimate", "--jobs=input", "--device=T4");
    } else {
        status = fuzz_run("estimate", "--job=input", "--device=A100");
    }
    fuzz_require(status != TC_NO_MEMORY);
    return 0;
}
