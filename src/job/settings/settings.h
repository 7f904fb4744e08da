/* Job keys from the files and command lines that users already train with. docs/configs.md describes them. */
#ifndef TC_JOB_SETTINGS_SETTINGS_H
#define TC_JOB_SETTINGS_SETTINGS_H

#include "base/json.h"

/* Zeroed, it is empty. Free it even after a failure. A key that starts with _ is no job key, but a fact from
 * which tc_settings_apply derives some. */
typedef struct tc_settings {
    json_t *stated;  /* job keys that the files set */
    json_t *implied; /* and those that their tools default to, which any stated key outranks */
    json_t *notes;
    json_t *names;    /* of the files */
    json_t *refusals; /* each is {file, key, setting, reason}: see tc_settings_check */
    json_t *config;   /* the trainer's own config, as job/settings/rewrite.h takes it; or NULL */
    bool has_deepspeed;
    tc_error missing_deepspeed; /* says which config the training arguments name, if it is not there */
} tc_settings;

/* Whether an argument that stands where a model would is a trainer's config. */
bool tc_settings_is_config(const char *path);

/* Whether these words start a trainer whose arguments we read. */
bool tc_settings_is_command(const json_t *words);

/* What is added later outranks what was added before. */
tc_status tc_settings_add_file(tc_settings *settings, const char *path, tc_error *err);
tc_status tc_settings_add_command(tc_settings *settings, const json_t *words, tc_error *err);

/* An adapter's LoRA settings, without its base model. */
tc_status tc_settings_add_adapter(tc_settings *settings, json_t *adapter, const char *name, tc_error *err);

/* Once all is added: refuses what would change the answer and is not modelled. `ignored` lists the settings
 * to go on without, or is NULL. */
tc_status tc_settings_check(tc_settings *settings, const json_t *ignored, tc_error *err);

/* What the files give a key, stated or implied; or NULL. */
json_t *tc_settings_get(const tc_settings *settings, const char *key);

/* Fills in the keys that `job` lacks, and says which. */
tc_status tc_settings_apply(json_t *job, const tc_settings *settings, json_t *notes, tc_error *err);

void tc_settings_free(tc_settings *settings);

#endif
