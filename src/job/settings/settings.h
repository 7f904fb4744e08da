/* Job keys from the files that users already train with: DeepSpeed's config, Hugging Face's training
 * arguments and peft's adapter config. docs/settings-files.md lists what each gives. */
#ifndef TC_JOB_SETTINGS_SETTINGS_H
#define TC_JOB_SETTINGS_SETTINGS_H

#include "base/json.h"

/* Zeroed, it is empty. Free it even after a failure. */
typedef struct tc_settings {
    json_t *stated;  /* job keys that the files set */
    json_t *implied; /* and those that their tools default to, which any stated key outranks */
    json_t *notes;
    json_t *names;        /* of the files */
    int64_t global_batch; /* samples in a step of all replicas; 0 if no file says */
    bool shards_within_node, has_deepspeed;
    tc_error missing_deepspeed; /* says which config the training arguments name, if it is not there */
} tc_settings;

/* `paths` is an array, or NULL. A later file outranks an earlier one. */
tc_status tc_settings_read(tc_settings *out, const json_t *paths, tc_error *err);

/* An adapter's LoRA settings, without its base model. */
tc_status tc_settings_add_adapter(tc_settings *settings, json_t *adapter, const char *name, tc_error *err);

/* Fills in the keys that `job` lacks, and says which. */
tc_status tc_settings_apply(json_t *job, const tc_settings *settings, json_t *notes, tc_error *err);

void tc_settings_free(tc_settings *settings);

#endif
