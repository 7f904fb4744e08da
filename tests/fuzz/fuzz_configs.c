/* Trainers' configs and command lines, and the editing of YAML. */
#include "fuzz.h"

#include "base/yaml.h"
#include "job/settings/rewrite.h"
#include "job/settings/settings.h"

#include <string.h>

/* An edit gives text that parses, with the value in it, or else an error. */
static void edit(const char *text, const char *path) {
    tc_text edited = {0};
    tc_error err;
    json_t *value = json_pack("{s[si]}", "a: b", "no", 1), *tree = NULL;
    tc_text_puts(&edited, text);
    if (tc_yaml_set(&edited, path, value, "input", &err) == TC_OK) {
        fuzz_require(tc_yaml_parse(&tree, tc_text_string(&edited), "input", NULL, &err) == TC_OK);
        fuzz_require(json_equal(tc_json_at(tree, path), value));
    }
    json_decref(tree);
    json_decref(value);
    tc_text_free(&edited);
}

static void rewrite(json_t *config) {
    json_t *job = json_pack("{sisisiss}", "batch_size", 3, "devices", 2, "zero", 3, "recompute", "full");
    tc_text setup = {0}, command = {0};
    tc_error err;
    json_object_set_new(config, "keys", json_pack("[sss]", "batch_size", "zero", "recompute"));
    fuzz_require(tc_config_launch(&setup, &command, config, job, 1, 2, NULL, NULL, &err) != TC_NO_MEMORY);
    tc_config_advise(&command, config, job, job);
    tc_text_free(&setup);
    tc_text_free(&command);
    json_decref(job);
}

/* After "$ " come a command's words. No job is forecast, since a config may name a hub or a data set. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = fuzz_text(data, size);
    tc_settings settings = {0};
    tc_error err;
    json_t *words = json_array(), *job = json_object();
    tc_status status = TC_BAD_INPUT;
    if (!tc_starts_with(text, "$ ")) {
        edit(text, "model.rank");
        status = tc_settings_add_file(&settings, fuzz_file("input.yml", data, size), &err);
    } else if (!strchr(text, '/')) {
        fuzz_file("input.yml", (const uint8_t *)"output_dir: out\n", strlen("output_dir: out\n"));
        for (char *rest = text + 2, *word; (word = strsep(&rest, " \n"));) {
            if (*word && strcmp(word, "-") != 0) { /* which is standard input */
                json_array_append_new(words, json_string_nocheck(word));
            }
        }
        status = tc_settings_add_command(&settings, words, &err);
    }
    status = status == TC_OK ? tc_settings_check(&settings, NULL, &err) : status;
    status = status == TC_OK ? tc_settings_apply(job, &settings, NULL, &err) : status;
    fuzz_require(status != TC_NO_MEMORY);
    if (status == TC_OK && settings.config) {
        rewrite(settings.config);
    }
    json_decref(words);
    json_decref(job);
    tc_settings_free(&settings);
    return 0;
}
