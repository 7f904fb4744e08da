/* A trainer's own command line, which is read and never run. Its overrides are written into the text of the
 * config that it names, so that all that follows sees one file. */
#include "job/settings/file.h"

#include "base/files.h"
#include "base/units.h"
#include "base/yaml.h"

#include <string.h>

enum { MOST_WORDS = 2000, MOST_OVERRIDES = 200 };

typedef struct {
    const json_t *words;
    const tc_settings_format *format;
    size_t start;        /* of the trainer's own arguments */
    const char *program; /* its subcommand, recipe or script */
    const char *config, *accelerate_config;
    double processes, per_node, nodes;
    json_t *overrides; /* by dotted path; a null takes one out */
    tc_settings_word module;
} command;

static const char *word_at(const json_t *words, size_t index) {
    const char *word = json_string_value(json_array_get(words, index));
    return word ? word : "";
}

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool has_flag(const json_t *words, const char *flag) {
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = word_at(words, i);
        if (tc_starts_with(word, flag) && strchr("=", word[strlen(flag)])) {
            return true;
        }
    }
    return false;
}

static bool has_megatron_flags(const json_t *words) {
    return has_flag(words, "--tensor-model-parallel-size") ||
           has_flag(words, "--pipeline-model-parallel-size") ||
           (has_flag(words, "--num-attention-heads") && has_flag(words, "--seq-length") &&
            has_flag(words, "--micro-batch-size"));
}

/* Looks past variables and launchers, as far as the first script. */
static bool find_trainer(command *out, const json_t *words) {
    static const struct {
        const char *names;
        const tc_settings_format *format;
    } programs[] = {{"trl", &tc_trl_format},
                    {"axolotl", &tc_axolotl_format},
                    {"llamafactory-cli lmf llamafactory.cli", &tc_llama_factory_format},
                    {"tune", &tc_torchtune_format}};
    *out = (command){words};
    bool megatron = has_megatron_flags(words);
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = word_at(words, i), *name = last_part(word), *next = word_at(words, i + 1);
        bool is_value = i > 0 && *word_at(words, i - 1) == '-' &&
                        !tc_settings_among(word_at(words, i - 1), "-m -- --no-python", ' ');
        out->start = i + 1;
        for (size_t j = 0; j < TC_COUNT_OF(programs) && !is_value && !strchr(word, '='); j++) {
            if (tc_settings_among(name, programs[j].names, ' ')) {
                *out = (command){words, programs[j].format, i + 2, next};
                return true;
            }
        }
        if (strcmp(word, "axolotl.cli.train") == 0) {
            *out = (command){words, &tc_axolotl_format, i + 1, "train"};
            return true;
        }
        if (tc_starts_with(word, "trl.scripts.") || strstr(word, "trl/scripts/")) {
            name = name == word ? word + strlen("trl.scripts.") : name;
            snprintf(out->module.text, sizeof out->module.text, "%.*s", (int)strcspn(name, "."), name);
            out->format = &tc_trl_format;
            out->program = out->module.text;
            return true;
        }
        if (tc_ends_with(word, ".py") || (i == 0 && *word == '-')) {
            *out =
                (command){words, &tc_megatron_format, *word == '-' ? 0 : i + 1, *word == '-' ? NULL : word};
            return megatron;
        }
    }
    return false;
}

bool tc_settings_is_command(const json_t *words) {
    command found;
    return find_trainer(&found, words);
}

/* True if the key is one of torchrun, Accelerate or DeepSpeed's launcher that says where the job runs. */
static bool take_launch_option(command *line, const char *key, const char *value) {
    double number = 0;
    tc_parse_number(value, &number);
    if (tc_same_name(key, "nproc_per_node") || tc_same_name(key, "num_gpus")) {
        line->per_node = number;
    } else if (tc_same_name(key, "nnodes") || tc_same_name(key, "num_nodes") ||
               tc_same_name(key, "num_machines")) {
        line->nodes = number;
    } else if (tc_same_name(key, "num_processes")) {
        line->processes = number;
    } else if (tc_same_name(key, "config_file")) {
        line->accelerate_config = value;
    } else if (strcmp(key, "CUDA_VISIBLE_DEVICES") == 0 && line->per_node == 0) {
        for (line->per_node = 1; (value = strchr(value, ',')); value++) {
            line->per_node++;
        }
    } else {
        return false;
    }
    return true;
}

/* Of "--key=value", "--key" or "key=value". */
static tc_settings_word key_of(const char *word) {
    tc_settings_word key;
    bool is_flag = *word == '-';
    word += strspn(word, "-+~");
    snprintf(key.text, sizeof key.text, "%.*s", (int)strcspn(word, "="), word);
    for (char *dash = key.text; is_flag && (dash = strchr(dash, '-'));) {
        *dash = '_';
    }
    return key;
}

static void read_launcher(command *line, size_t from, size_t to) {
    for (size_t i = from; i < to; i++) {
        const char *word = word_at(line->words, i), *equals = strchr(word, '=');
        if (equals || *word == '-') {
            take_launch_option(line, key_of(word).text, equals ? equals + 1 : word_at(line->words, i + 1));
        }
        if (strcmp(word, "USE_V1=1") == 0 && line->format == &tc_llama_factory_format) {
            line->format = &tc_llama_factory_v1_format;
        }
    }
}

static json_t *value_of(const command *line, const char *text) {
    json_t *value = NULL;
    tc_error ignored;
    bool placeholder =
        *text == '{' && strcmp(text + 1 + strspn(text + 1, "abcdefghijklmnopqrstuvwxyz_"), "}") == 0;
    if (placeholder || strcmp(text, "None") == 0) {
        return json_null();
    }
    if ((*text == '{' || *text == '[') && line->format != &tc_megatron_format &&
        tc_yaml_parse(&value, text, "", NULL, &ignored) == TC_OK) {
        return value;
    }
    /* argparse takes "no" as a word, and Megatron's flags go back as they came. */
    bool is_word = tc_settings_among(text, "no yes on off", ' ') ||
                   (line->format == &tc_megatron_format && text[strspn(text, "0123456789")]);
    return is_word ? tc_json_string(text) : tc_yaml_scalar(text);
}

/* Reads the flag at *at with its values, and moves on to its last word. */
static void read_flag(command *line, size_t *at) {
    const char *word = word_at(line->words, *at), *equals = strchr(word, '=');
    const char *first = equals ? equals + 1 : word_at(line->words, *at + 1);
    tc_settings_word key = key_of(word);
    bool names_config = strcmp(key.text, "config") == 0;
    bool takes_list =
        !names_config && line->format != &tc_axolotl_format && line->format != &tc_torchtune_format;
    json_t *values = json_array();
    if (equals) {
        json_array_append_new(values, value_of(line, first));
    }
    while (!equals && *at + 1 < json_array_size(line->words) &&
           !tc_starts_with(word_at(line->words, *at + 1), "--") &&
           (takes_list || json_array_size(values) == 0)) {
        json_array_append_new(values, value_of(line, word_at(line->words, ++*at)));
    }
    size_t count = json_array_size(values);
    bool negated = count == 0 && tc_starts_with(key.text, "no_") && line->format != &tc_megatron_format;
    bool is_list = count > 1 || (count == 1 && line->format == &tc_trl_format &&
                                 tc_ends_with(key.text, "_modules") && strcmp(first, "all-linear") != 0);
    if (names_config) {
        line->config = first;
    } else if (!take_launch_option(line, key.text, first) && strcmp(key.text, "launcher") != 0) {
        json_object_set(line->overrides, key.text + (negated ? strlen("no_") : 0),
                        is_list      ? values
                        : count == 1 ? json_array_get(values, 0)
                                     : json_boolean(!negated));
    }
    json_decref(values);
}

/* `tune run [TORCHRUN FLAGS] RECIPE --config FILE`. */
static void find_recipe(command *line) {
    size_t at = line->start;
    line->program = NULL;
    while (at < json_array_size(line->words) && !tc_starts_with(word_at(line->words, at), "--config")) {
        at++;
    }
    if (at > line->start && at < json_array_size(line->words)) {
        line->program = word_at(line->words, at - 1);
        read_launcher(line, line->start, at - 1);
        line->start = at;
    }
}

static tc_status read_words(command *line, const char *name, tc_error *err) {
    const tc_settings_format *format = line->format;
    const char *verbs = format == &tc_trl_format
                            ? "sft dpo kto grpo rloo reward distillation orpo cpo gkd ppo online_dpo"
                        : format == &tc_torchtune_format        ? "run"
                        : format == &tc_llama_factory_v1_format ? "sft dpo rm"
                                                                : "train";
    if (format != &tc_megatron_format && !tc_settings_among(line->program, verbs, ' ')) {
        return tc_bad_input(err, "%s: \"%.60s\" does not train; what is read is: %s", name, line->program,
                            verbs);
    }
    if (format == &tc_torchtune_format) {
        find_recipe(line);
    }
    for (size_t i = line->start; i < json_array_size(line->words); i++) {
        const char *word = word_at(line->words, i), *equals = strchr(word, '=');
        if (strcmp(word, "--") == 0) {
            read_launcher(line, i + 1, json_array_size(line->words));
            break;
        }
        if (tc_starts_with(word, "--")) {
            read_flag(line, &i);
        } else if (!line->config && format != &tc_megatron_format && (!equals || tc_file_exists(word))) {
            line->config = word;
        } else if (format->interpolates && (equals || *word == '~')) {
            json_object_set_new(line->overrides, key_of(word).text,
                                *word == '~' || !equals ? json_null() : value_of(line, equals + 1));
        } else {
            return tc_bad_input(err, "%s: \"%.100s\" is neither a flag nor a flag's value", name, word);
        }
    }
    if (!line->config && (format == &tc_torchtune_format || format == &tc_axolotl_format)) {
        return tc_bad_input(err, "%s names no config; add the one that you train with", name);
    }
    return TC_OK;
}

static tc_status read_config(tc_text *text, tc_text *path, const command *line, tc_error *err) {
    tc_text_puts(path, line->config);
    if (line->format == &tc_torchtune_format && !tc_file_exists(line->config)) {
        tc_text_clear(path);
        tc_text_printf(path, "recipes/configs/%s.yaml", line->config);
        if (!tc_file_exists(tc_text_string(path))) {
            return tc_bad_input(
                err, "%s is no file; for one of torchtune's own configs, first run `tune cp %s my.yaml`",
                line->config, line->config);
        }
    }
    return tc_settings_read_text(text, tc_text_string(path), err);
}

static tc_status override(tc_text *text, const char *name, const command *line, tc_error *err) {
    json_t *tree = NULL, *value;
    const char *key;
    tc_status status = tc_settings_parse(&tree, tc_text_string(text), name, err);
    if (status == TC_OK && (!json_is_object(tree) || json_object_size(line->overrides) > MOST_OVERRIDES)) {
        status = tc_bad_input(err, "%s: %s", name,
                              json_is_object(tree) ? "the command is over the limit of 200 overrides"
                                                   : "it holds no settings");
    }
    json_object_foreach(line->overrides, key, value) {
        tc_text path = {0};
        bool is_component = json_is_string(value) && json_object_get(tc_json_at(tree, key), "_component_");
        tc_text_printf(&path, "%s%s", key, is_component ? "._component_" : "");
        if (status == TC_OK) {
            status =
                tc_settings_edit(text, tc_text_string(&path), json_is_null(value) ? NULL : value, name, err);
        }
        tc_text_free(&path);
    }
    json_decref(tree);
    return status;
}

static void write_flags(tc_text *text, json_t *overrides) {
    json_t *tree = json_object(), *value;
    const char *key;
    json_object_foreach(overrides, key, value) {
        tc_tree_set(tree, key, value);
    }
    tc_yaml_write_block(text, tree, 0);
    json_decref(tree);
}

static tc_status add_launch(tc_settings *settings, const command *line, const char *name, tc_error *err) {
    double nodes = line->nodes > 1 ? line->nodes : 1,
           devices = line->processes > 0 ? line->processes : line->per_node * nodes;
    if (line->accelerate_config) {
        TC_TRY(tc_settings_add_file(settings, line->accelerate_config, err));
    }
    json_t *launch =
        json_pack("{soso}", "num_processes", tc_json_number(devices), "num_machines", tc_json_number(nodes));
    tc_status status = devices > 0 ? tc_settings_add(settings, &tc_accelerate_format,
                                                     &(tc_settings_file){.name = name, .json = launch}, err)
                                   : TC_OK;
    json_decref(launch);
    return status;
}

tc_status tc_settings_add_command(tc_settings *settings, const json_t *words, tc_error *err) {
    static const char name[] = "the command after --";
    command line;
    if (json_array_size(words) > MOST_WORDS || !find_trainer(&line, words)) {
        return tc_bad_input(err, "%s is no trainer's, or is over the limit of 2,000 words", name);
    }
    line.overrides = json_object();
    read_launcher(&line, 0, line.start);
    tc_text text = {0}, path = {0};
    tc_status status = read_words(&line, name, err);
    if (status == TC_OK && line.config) {
        status = read_config(&text, &path, &line, err);
        status = status == TC_OK ? override(&text, tc_text_string(&path), &line, err) : status;
    } else if (status == TC_OK) {
        tc_text_puts(&path, name);
        write_flags(&text, line.overrides);
        status = text.length > 0
                     ? TC_OK
                     : tc_bad_input(err, "%s has no arguments; give those that you train with", name);
    }
    if (status == TC_OK) {
        status = tc_settings_add_text(settings, line.format, tc_text_string(&text), tc_text_string(&path),
                                      line.program, err);
    }
    status = status == TC_OK ? add_launch(settings, &line, name, err) : status;
    json_decref(line.overrides);
    tc_text_free(&text);
    tc_text_free(&path);
    return status;
}
