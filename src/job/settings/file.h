/* One settings file while it is read. Each setting is taken once; what nobody takes is reported. */
#ifndef TC_JOB_SETTINGS_FILE_H
#define TC_JOB_SETTINGS_FILE_H

#include "job/settings/settings.h"

/* The first failure sticks, and later calls do nothing. */
typedef struct tc_settings_file {
    tc_settings *settings;
    const char *name;
    json_t *values; /* by dotted path, without nulls */
    json_t *unread; /* likewise */
    tc_status status;
    tc_error *err;
} tc_settings_file;

typedef struct tc_settings_format {
    const char *marks; /* keys that only this format has, between spaces */
    void (*read)(tc_settings_file *file, json_t *json);
    /* Patterns, as for fnmatch, of what changes neither speed nor memory: "seed", "adam_*", or only at one
     * value, "eval_strategy=no". False, zero, empty and "auto" never do, unless `on_by_default` names the
     * key. */
    const char *harmless;
    const char *on_by_default;
} tc_settings_format;

extern const tc_settings_format tc_deepspeed_format, tc_trainer_format, tc_peft_format;

tc_status tc_settings_add(tc_settings *settings, const tc_settings_format *format, json_t *json,
                          const char *name, tc_error *err);

/* True if a key of the object is one of the format's marks. */
bool tc_settings_format_claims(const tc_settings_format *format, json_t *json);

/* Adds the settings of another object, with `prefix` before their paths. */
void tc_settings_include(tc_settings_file *file, json_t *object, const char *prefix);

void tc_settings_fail(tc_settings_file *file, const char *format, ...) TC_PRINTF(2, 3);

/* `paths` holds one or more, between spaces, the strongest first. Peeking leaves the setting unread. Both
 * give NULL for one that is missing or "auto". */
json_t *tc_settings_peek(const tc_settings_file *file, const char *paths);
json_t *tc_settings_take(tc_settings_file *file, const char *paths);
double tc_settings_take_number(tc_settings_file *file, const char *paths); /* 0 if it is missing */
bool tc_settings_take_switch(tc_settings_file *file, const char *paths);

/* Lower case; "" if it is missing. */
typedef struct tc_settings_word {
    char text[64];
} tc_settings_word;

tc_settings_word tc_settings_peek_word(const tc_settings_file *file, const char *paths);

/* Takes a setting, checks it as the job key `key` would be, and states it. False if it is missing. */
bool tc_settings_copy(tc_settings_file *file, const char *key, const char *paths);

void tc_settings_state(tc_settings_file *file, const char *key, const char *choice);
void tc_settings_state_value(tc_settings_file *file, const char *key,
                             json_t *value); /* takes the reference */
void tc_settings_imply(tc_settings_file *file, const char *key, const char *choice);

/* States lora_targets from peft's target_modules: a list, "all-linear" or a pattern. */
void tc_settings_copy_targets(tc_settings_file *file, const char *paths);

/* Implies the model: the folder if it is there, else the name on the hub. */
void tc_settings_imply_model(tc_settings_file *file, const char *paths);

#endif
