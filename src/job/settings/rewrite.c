#include "job/settings/rewrite.h"

#include "base/yaml.h"
#include "job/settings/file.h"

#include <math.h>
#include <string.h>

enum { MOST_ROUNDS = 3 }; /* one edit can undo another's key, as when FSDP's section held the checkpointing */

typedef struct {
    const json_t *config, *job;
    const tc_settings_format *format;
    json_t *tree; /* of the file as it now is */
    json_t *edits;
} editor;

static bool job_has(const json_t *job, const char *key, const char *choices) {
    const char *value = tc_json_get_string(job, key);
    return value && tc_settings_among(value, choices, ' ');
}

static bool is_on(const editor *state, const char *path) {
    return !tc_settings_is_off(tc_json_at(state->tree, path));
}

static void edit(editor *state, const char *path, json_t *value) {
    json_object_set_new(state->edits, path, value);
}

static void take_out(editor *state, const char *paths) {
    tc_settings_word path;
    while (tc_settings_next_word(&path, &paths)) {
        if (is_on(state, path.text)) {
            edit(state, path.text, json_null());
        }
    }
}

/* fsdp_config's keys may start with "fsdp_": the file's own spelling is kept. Takes the reference. */
static void edit_fsdp(editor *state, const char *key, json_t *value, bool adds) {
    char plain[96], prefixed[96];
    snprintf(plain, sizeof plain, "fsdp_config.%s", key);
    snprintf(prefixed, sizeof prefixed, "fsdp_config.fsdp_%s", key);
    bool has_prefixed = tc_json_at(state->tree, prefixed);
    if (has_prefixed || adds || tc_json_at(state->tree, plain)) {
        edit(state, has_prefixed ? prefixed : plain, json_incref(value));
    }
    json_decref(value);
}

static void spell_fsdp(editor *state, int zero, bool offloads) {
    bool axolotl = state->format == &tc_axolotl_format,
         first = job_has(state->job, "sharding", "fsdp1") && !axolotl;
    const char *strategy = zero == 3 ? "full_shard" : "shard_grad_op";
    const json_t *options = json_object_get(state->tree, "fsdp");
    take_out(state, "deepspeed");
    if (is_on(state, "fsdp") && !json_is_true(options)) {
        edit(state, "fsdp",
             json_is_array(options) ? json_pack("[ss]", strategy, "auto_wrap")
                                    : json_sprintf("%s auto_wrap", strategy));
    } else if (!axolotl) {
        edit(state, "fsdp", json_true());
    } else if (!is_on(state, "fsdp_config")) {
        edit(state, "fsdp_version", json_integer(2));
        edit_fsdp(state, "auto_wrap_policy", json_string("TRANSFORMER_BASED_WRAP"), true);
    }
    if (first) {
        edit_fsdp(state, "version", json_integer(1), true);
    }
    edit_fsdp(state, "reshard_after_forward", first ? json_string(strategy) : json_boolean(zero == 3), true);
    edit_fsdp(state, "sharding_strategy", json_string(zero == 3 ? "FULL_SHARD" : "SHARD_GRAD_OP"), false);
    edit_fsdp(state, "offload_params", json_boolean(offloads), offloads && axolotl);
    edit_fsdp(state, "cpu_offload", json_boolean(offloads), offloads && !axolotl);
}

static bool is_built_on_trainer(const tc_settings_format *format) {
    return format == &tc_axolotl_format || format == &tc_llama_factory_format || format == &tc_trl_format ||
           format == &tc_trainer_format;
}

/* FSDP can neither shard nor offload the optimizer alone. */
static bool takes_deepspeed(const editor *state, int zero) {
    bool has_fsdp = is_on(state, "fsdp") || is_on(state, "fsdp_config");
    return zero == 1 || job_has(state->job, "offload", "optimizer parameters-only") ||
           (zero == 0                                 ? is_on(state, "deepspeed")
            : json_object_get(state->job, "sharding") ? job_has(state->job, "sharding", "deepspeed")
                                                      : !has_fsdp);
}

static void spell_sharding(editor *state) {
    int zero = (int)json_integer_value(json_object_get(state->job, "zero"));
    if (takes_deepspeed(state, zero)) {
        take_out(state, "fsdp fsdp_config fsdp_version");
        edit(state, "deepspeed",
             tc_deepspeed_config(json_object_get(state->config, "deepspeed"), zero,
                                 job_has(state->job, "offload", "optimizer parameters"),
                                 job_has(state->job, "offload", "parameters parameters-only")));
    } else if (zero > 0) {
        spell_fsdp(state, zero, job_has(state->job, "offload", "parameters"));
    } else {
        take_out(state, "fsdp fsdp_config fsdp_version");
    }
}

static bool is_sharding_key(const editor *state, const char *key) {
    return is_built_on_trainer(state->format) && tc_settings_among(key, "zero offload sharding", ' ');
}

/* What a job means by leaving a key out. */
static json_t *value_or_usual(const json_t *job, const char *key) {
    json_t *value = json_object_get(job, key);
    if (value && !json_is_null(value)) {
        return json_incref(value);
    }
    return tc_ends_with(key, "_parallel") && strcmp(key, "sequence_parallel") != 0 ? json_integer(1)
           : tc_settings_among(key, "grad_accum pipeline_interleave", ' ')         ? json_integer(1)
           : tc_settings_among(key, "recompute offload", ' ')                      ? json_string("none")
           : strcmp(key, "zero") == 0                                              ? json_integer(0)
                                                                                   : json_false();
}

static double count_of(const json_t *job, const char *key) {
    return fmax(1, json_number_value(json_object_get(job, key)));
}

static double replicas_of(const json_t *job) {
    return fmax(1, count_of(job, "devices") / count_of(job, "tensor_parallel") /
                       count_of(job, "pipeline_parallel") / count_of(job, "context_parallel"));
}

/* Where a trainer takes the whole batch, the accumulation follows from it. */
static bool spell_whole_batch(editor *state) {
    json_t *total = tc_json_number(count_of(state->job, "batch_size") * count_of(state->job, "grad_accum") *
                                   replicas_of(state->job));
    bool spelt = tc_settings_spell(state->edits, state->format->name, state->tree, "_total_batch", total);
    json_decref(total);
    return spelt;
}

/* Whether the file's value stands for the job's, or the file may leave it open. */
static bool agrees(const char *key, const json_t *job, const json_t *read) {
    bool shards = tc_json_get_number(job, "zero") > 0;
    if ((tc_settings_among(key, "devices precision", ' ') && !json_object_get(read, key)) ||
        (tc_settings_among(key, "sharding shard_group", ' ') && (!shards || !json_object_get(job, key))) ||
        (strcmp(key, "shard_group") == 0 && !json_object_get(read, key) &&
         count_of(job, key) >= replicas_of(job))) {
        return true;
    }
    json_t *ours = value_or_usual(job, key), *theirs = value_or_usual(read, key);
    bool same = json_equal(ours, theirs);
    json_decref(ours);
    json_decref(theirs);
    return same;
}

/* Lists in `differing` the keys that the text does not yet agree on, and gathers the edits for them. */
static tc_status compare(editor *state, json_t *differing, const tc_text *text, tc_error *err) {
    tc_settings settings = {0};
    json_t *read = json_pack("{ss}", "model", "any");
    const json_t *keys = json_object_get(state->config, "keys");
    tc_status status = tc_settings_add_text(&settings, state->format, tc_text_string(text),
                                            tc_json_get_string(state->config, "name"),
                                            tc_json_get_string(state->config, "program"), err);
    bool whole_batch = spell_whole_batch(state),
         fixed_by_deepspeed = !whole_batch && tc_settings_get(&settings, "_total_batch");
    json_object_del(settings.stated, "_total_batch");
    status = status == TC_OK ? tc_settings_apply(read, &settings, NULL, err) : status;
    for (size_t i = 0; status == TC_OK && i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        bool no_choice = strcmp(key, "sharding") == 0 && !is_built_on_trainer(state->format);
        if (no_choice || agrees(key, state->job, read) || (whole_batch && strcmp(key, "grad_accum") == 0)) {
            continue;
        }
        json_t *value = value_or_usual(state->job, key);
        json_array_append(differing, json_array_get(keys, i));
        if (is_sharding_key(state, key)) {
            spell_sharding(state);
        } else {
            tc_settings_spell(state->edits, state->format->name, state->tree, key, value);
        }
        json_decref(value);
    }
    const json_t *deepspeed = json_object_get(settings.config, "deepspeed");
    fixed_by_deepspeed |= json_is_number(json_object_get(deepspeed, "train_micro_batch_size_per_gpu")) ||
                          json_is_number(json_object_get(deepspeed, "gradient_accumulation_steps"));
    bool lost_deepspeed = *settings.missing_deepspeed.message;
    if ((fixed_by_deepspeed || lost_deepspeed) && is_built_on_trainer(state->format)) {
        spell_sharding(state);
    }
    json_decref(read);
    tc_settings_free(&settings);
    return status;
}

static tc_status apply_edits(tc_text *text, const editor *state, tc_error *err) {
    const char *path, *name = tc_json_get_string(state->config, "name");
    json_t *value;
    json_object_foreach(state->edits, path, value) {
        TC_TRY(tc_settings_edit(text, path, json_is_null(value) ? NULL : value, name, err));
    }
    return TC_OK;
}

static void warn_of(json_t *warnings, const json_t *differing, const editor *state) {
    tc_text list = {0};
    for (size_t i = 0; i < json_array_size(differing); i++) {
        const char *key = json_string_value(json_array_get(differing, i));
        json_t *value = value_or_usual(state->job, key);
        tc_text_puts(&list, i ? ", " : "");
        tc_settings_describe(&list, key, value);
        json_decref(value);
    }
    if (list.length > 0) {
        tc_note(warnings,
                "the plan has %s, which could not be written into %s; the forecast holds only with that",
                tc_text_string(&list), tc_json_get_string(state->config, "name"));
    }
    tc_text_free(&list);
}

/* Each round reads the text as `estimate` would, so what is written is known to mean the job. */
static tc_status rewrite(tc_text *text, editor *state, json_t *warnings, tc_error *err) {
    const char *name = tc_json_get_string(state->config, "name");
    tc_text_puts(text, tc_json_get_string(state->config, "text"));
    tc_status status =
        tc_settings_edit(text, "accelerate_config", NULL, name, err); /* which would outrank the file */
    for (int round = 0; status == TC_OK && round <= MOST_ROUNDS; round++) {
        json_t *differing = json_array();
        state->edits = json_object();
        state->tree = NULL;
        status = tc_settings_parse(&state->tree, tc_text_string(text), name, err);
        status = status == TC_OK ? compare(state, differing, text, err) : status;
        if (status == TC_OK && round == MOST_ROUNDS) {
            warn_of(warnings, differing, state);
        } else if (status == TC_OK) {
            status = apply_edits(text, state, err);
        }
        json_decref(differing);
        json_decref(state->edits);
        json_decref(state->tree);
    }
    return status;
}

static void write_flag(tc_text *out, const char *key, const json_t *value) {
    tc_text flag = {0};
    tc_text_puts(&flag, "--");
    for (; *key; key++) {
        tc_text_repeat(&flag, *key == '_' ? '-' : *key, 1);
    }
    tc_text_shell_word(out, tc_text_string(&flag));
    for (size_t i = 0; !json_is_true(value) && i < (json_is_array(value) ? json_array_size(value) : 1); i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        tc_text_clear(&flag);
        tc_json_write(&flag, item, 0);
        tc_text_puts(out, " ");
        tc_text_shell_word(out, json_is_string(item) ? json_string_value(item) : tc_text_string(&flag));
    }
    tc_text_free(&flag);
}

static tc_status write_flags(tc_text *out, const tc_text *text, tc_error *err) {
    json_t *flags, *value;
    const char *key, *separator = "";
    TC_TRY(tc_yaml_parse(&flags, tc_text_string(text), "the flags", NULL, err));
    json_object_foreach(flags, key, value) {
        if (!json_is_null(value) && !json_is_false(value)) {
            tc_text_puts(out, separator);
            write_flag(out, key, value);
            separator = " \\\n  ";
        }
    }
    tc_text_puts(out, "\n");
    json_decref(flags);
    return TC_OK;
}

tc_status tc_config_write(tc_text *out, const json_t *config, const json_t *job, json_t *warnings,
                          tc_error *err) {
    editor state = {config, job, tc_settings_format_named(tc_json_get_string(config, "format"))};
    if (!state.format) {
        return tc_fail(
            err, TC_BAD_USAGE,
            "--emit config rewrites a trainer's own config; give one, as in `plan qlora.yml --emit config`");
    }
    tc_text text = {0};
    tc_status status = rewrite(&text, &state, warnings, err);
    if (status == TC_OK && state.format == &tc_megatron_format) {
        status = write_flags(out, &text, err);
    } else {
        tc_text_puts(out, tc_text_string(&text));
    }
    tc_text_free(&text);
    return status;
}

static void list_edits(tc_text *out, const editor *state) {
    const char *path;
    json_t *value;
    json_object_foreach(state->edits, path, value) {
        const json_t *old = tc_json_at(state->tree, path);
        if (json_equal(value, old) || (json_is_null(value) && !old)) {
            continue;
        }
        tc_text_puts(out, out->length == 0 ? "" : state->format == &tc_megatron_format ? " " : ", ");
        if (json_is_null(value)) {
            tc_text_printf(out, "no %s", path);
        } else if (state->format == &tc_megatron_format) {
            write_flag(out, path, value);
        } else if (strcmp(path, "deepspeed") == 0) {
            tc_text_printf(
                out, "a deepspeed config of stage %.0f%s%s",
                tc_json_get_number(value, "zero_optimization.stage"),
                job_has(state->job, "offload", "optimizer parameters") ? ", offload_optimizer" : "",
                job_has(state->job, "offload", "parameters parameters-only") ? ", offload_param" : "");
        } else {
            tc_text_printf(out, "%s: ", path);
            tc_yaml_write_flow(out, value);
        }
    }
}

void tc_config_advise(tc_text *out, const json_t *config, const json_t *job, json_t *change) {
    json_t *changed = json_copy((json_t *)job), *value;
    json_object_update(changed, change);
    editor state = {config, changed, tc_settings_format_named(tc_json_get_string(config, "format")),
                    .edits = json_object()};
    tc_error ignored;
    tc_text rest = {0};
    const char *key, *text = tc_json_get_string(config, "text");
    if (state.format && text &&
        tc_settings_parse(&state.tree, text, tc_json_get_string(config, "name"), &ignored) == TC_OK) {
        json_object_foreach(change, key, value) {
            json_t *wanted = value_or_usual(changed, key);
            if (is_sharding_key(&state, key)) {
                spell_sharding(&state);
            } else if (!tc_settings_among(key, "devices devices_per_node", ' ') &&
                       !tc_settings_spell(state.edits, state.format->name, state.tree, key, wanted) &&
                       !(strcmp(key, "grad_accum") == 0 && spell_whole_batch(&state)) &&
                       !json_is_null(value)) {
                tc_text_puts(&rest, rest.length ? " " : "");
                write_flag(&rest, key, value);
            }
            json_decref(wanted);
        }
        list_edits(out, &state);
        if (rest.length > 0) {
            tc_text_printf(out, "%swhat traincast calls %s", out->length ? ", and " : "",
                           tc_text_string(&rest));
        }
        if (json_object_get(change, "devices")) {
            tc_text_printf(out, "%s%.0f GPUs", out->length ? " on " : "", count_of(change, "devices"));
        }
    }
    tc_text_free(&rest);
    json_decref(state.tree);
    json_decref(state.edits);
    json_decref(changed);
}
