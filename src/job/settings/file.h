/* One settings file while it is read. Each setting is taken once, by its format's code or by its table in
 * data/configs; what nobody takes is reported. */
#ifndef TC_JOB_SETTINGS_FILE_H
#define TC_JOB_SETTINGS_FILE_H

#include "job/settings/settings.h"

/* The first failure sticks, and later calls do nothing. */
typedef struct tc_settings_file {
    tc_settings *settings;
    const char *name;
    const char *text;    /* NULL if it is part of another file */
    const char *program; /* what runs it, if that is known: TRL's command, or torchtune's recipe */
    json_t *json;
    json_t *values; /* by dotted path, without nulls */
    json_t *unread; /* likewise */
    json_t *stated, *implied;
    json_t *minor;     /* settings that move speed or memory only a little */
    json_t *named;     /* settings that are reported though they are off */
    json_t *deepspeed; /* the config that it holds or names, which is read after it */
    tc_text deepspeed_name;
    tc_status status;
    tc_error *err;
} tc_settings_file;

typedef struct tc_settings_format {
    const char *name;                       /* of its table, and of its trainer if it has one */
    const char *marks;                      /* paths that tell it from the formats after it, between spaces */
    void (*read)(tc_settings_file *file);   /* before the table */
    void (*finish)(tc_settings_file *file); /* after it; may be NULL */
    bool is_trainers;                       /* a whole job, and not a part such as DeepSpeed's */
    bool interpolates;                      /* OmegaConf's ${key} */
} tc_settings_format;

extern const tc_settings_format tc_accelerate_format, tc_axolotl_format, tc_deepspeed_format,
    tc_llama_factory_format, tc_llama_factory_v1_format, tc_megatron_format, tc_peft_format,
    tc_torchtune_format, tc_trainer_format, tc_trl_format;

const tc_settings_format *tc_settings_format_named(const char *name);

/* `source` gives the name, text, program and json of a file. */
tc_status tc_settings_add(tc_settings *settings, const tc_settings_format *format,
                          const tc_settings_file *source, tc_error *err);

/* The same from JSON or YAML. A NULL format is told from the keys. */
tc_status tc_settings_add_text(tc_settings *settings, const tc_settings_format *format, const char *text,
                               const char *name, const char *program, tc_error *err);

/* Whether the tree has one of these paths, be it null. */
bool tc_settings_has_any(const json_t *json, const char *paths);

tc_status tc_settings_read_text(tc_text *out, const char *path, tc_error *err);
bool tc_settings_is_yaml(const char *text, const char *name);
tc_status tc_settings_parse(json_t **out, const char *text, const char *name, tc_error *err);

/* Gives a dotted path of a file's text a value, or with NULL takes it out. */
tc_status tc_settings_edit(tc_text *text, const char *path, json_t *value, const char *name, tc_error *err);

/* A copy in which ${key} and ${oc.env:NAME} are replaced. What has no value stays as it is written. */
tc_status tc_settings_interpolate(json_t **out, json_t *json, const char *name, tc_error *err);

/* Applies the rows of data/configs/NAME.txt. */
void tc_settings_apply_table(tc_settings_file *file, const char *name);

/* Adds to `edits` the paths and values by which that table's `write` rows spell a job key; a null takes a
 * path out. `config` is the file's tree. False if it has no spelling. */
bool tc_settings_spell(json_t *edits, const char *name, const json_t *config, const char *key, json_t *value);

/* Adds the settings of another object, with `prefix` before their paths. */
void tc_settings_include(tc_settings_file *file, json_t *object, const char *prefix);

void tc_settings_fail(tc_settings_file *file, const char *format, ...) TC_PRINTF(2, 3);

/* Takes a setting that would change the answer and is not modelled. */
void tc_settings_refuse(tc_settings_file *file, const char *path, const char *reason);

/* Appends "path=value". */
void tc_settings_describe(tc_text *out, const char *path, const json_t *value);

/* False, zero, empty, "none" and missing. */
bool tc_settings_is_off(const json_t *value);

/* Whether one of the words, which have `separator` between them, is `word` but for case. */
bool tc_settings_among(const char *word, const char *words, char separator);

/* `paths` holds one or more, between spaces, the strongest first. Peeking leaves the setting unread. Both
 * give NULL for one that is missing or "auto". */
json_t *tc_settings_peek(const tc_settings_file *file, const char *paths);
json_t *tc_settings_take(tc_settings_file *file, const char *paths);
double tc_settings_take_number(tc_settings_file *file, const char *paths); /* 0 if it is missing */
bool tc_settings_take_switch(tc_settings_file *file, const char *paths);

/* Takes all that is under `prefix`, which ends with a dot. */
void tc_settings_take_section(tc_settings_file *file, const char *prefix);

/* Lower case; "" if it is missing. */
typedef struct tc_settings_word {
    char text[128];
} tc_settings_word;

tc_settings_word tc_settings_peek_word(const tc_settings_file *file, const char *paths);

/* Takes the next word off a list that has spaces between its words. */
bool tc_settings_next_word(tc_settings_word *word, const char **list);

/* Takes a setting, checks it as the job key `key` would be, and states it. False if it is missing. */
bool tc_settings_copy(tc_settings_file *file, const char *key, const char *paths);

/* Within a file, the first value that a key is given holds. Text is read as the key's flag would read it. */
void tc_settings_state(tc_settings_file *file, const char *key, const char *text);
void tc_settings_state_value(tc_settings_file *file, const char *key,
                             json_t *value); /* takes the reference */
void tc_settings_imply(tc_settings_file *file, const char *key, const char *text);

/* What this file gives a key so far, stated or implied; and whether that is this text. */
json_t *tc_settings_given(const tc_settings_file *file, const char *key);
bool tc_settings_gives(const tc_settings_file *file, const char *key, const char *text);

/* Appends where a path that the file names is: in the working folder, as trainers have it, or else beside the
 * file or in a folder above it. False if it is nowhere. */
bool tc_settings_find_path(tc_text *out, const tc_settings_file *file, const char *given);

/* Implies `key`, which is model or teacher: the folder if it is there, else the name. */
void tc_settings_imply_model(tc_settings_file *file, const char *key, const char *paths);

/* States `key` from module names as peft takes them: a list, "all-linear" or a pattern. With `commas`, text
 * is a list. */
void tc_settings_copy_modules(tc_settings_file *file, const char *key, const char *paths, bool commas);

/* Implies the modules that peft adapts where none is named. */
void tc_settings_default_targets(tc_settings_file *file);

/* States lora_ranks from peft's rank_pattern. */
void tc_settings_copy_ranks(tc_settings_file *file, const char *path);

/* What the formats that are built on Hugging Face's Trainer share. */
void tc_settings_read_trainer(tc_settings_file *file);
void tc_settings_read_length(tc_settings_file *file, const char *epochs_path);
void tc_settings_read_lora_arguments(tc_settings_file *file, bool needs_use_peft);
void tc_settings_read_fsdp(tc_settings_file *file, const json_t *options, const char *default_library);
void tc_settings_link_deepspeed(tc_settings_file *file, const char *path);
void tc_settings_link_accelerate(tc_settings_file *file, const char *path);

/* A new config for the Trainer, which is `base` but for the sharding and leaves the batch to the Trainer.
 * `base` may be NULL. */
json_t *tc_deepspeed_config(json_t *base, int stage, bool offloads_optimizer, bool offloads_parameters);

/* GRPO's keys, which stand under `prefix`. */
void tc_settings_read_rollouts(tc_settings_file *file, const char *prefix, const char *default_vllm_mode);

/* Adds one of the file's data sets, if it is on this machine. `entry` is an object of the `dataset` key,
 * whose reference is taken. */
void tc_settings_add_dataset(tc_settings_file *file, json_t *entry);

/* Whether the file, as far as it is read, schedules evaluation and has its training data here. */
bool tc_settings_evaluates(const tc_settings_file *file);

/* A data set's `fields`, from pairs of our name and the key of `entry` that names that column. NULL if none
 * does. */
json_t *tc_dataset_fields(const json_t *entry, const char *const (*columns)[2], size_t count);

/* Takes a setting that holds for all of the file's data sets, and for one that a flag gives instead. */
void tc_settings_copy_dataset_option(tc_settings_file *file, const char *member, const char *paths);

#endif
