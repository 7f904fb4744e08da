#include "bench/suite.h"

#include "base/units.h"
#include "bench/bench_report.h"

#include <stdlib.h>
#include <string.h>

enum { VERSION = 1, MOST_BYTES = 128 << 10 }; /* of a trainer's words; Linux allows no longer argument */

static const char NAME_LETTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

static tc_status check_keys(json_t *object, const char *const *known, tc_error *err) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        tc_nearest nearest = {.wanted = key};
        for (const char *const *name = known; *name; name++) {
            tc_nearest_offer(&nearest, *name);
        }
        if (strcmp(nearest.best, key) != 0) {
            return tc_bad_input(err, "unknown key \"%s\"%s", key, tc_nearest_hint(&nearest).text);
        }
    }
    return TC_OK;
}

static bool is_scalar(const json_t *value) {
    return json_is_string(value) || json_is_number(value) || json_is_boolean(value);
}

static bool is_command(const json_t *value) {
    bool words = json_array_size(value) > 0;
    for (size_t i = 0; i < json_array_size(value); i++) {
        words = words && is_scalar(json_array_get(value, i));
    }
    return words || json_string_length(value) > 0;
}

static tc_status check_trainer(const json_t *trainers, size_t index, tc_error *err) {
    static const char *const keys[] = {"name",        "command", "requires", "needs",
                                       "environment", "vectors", NULL};
    json_t *trainer = json_array_get(trainers, index), *requires = json_object_get(trainer, "requires");
    json_t *environment = json_object_get(trainer, "environment"),
           *vectors = json_object_get(trainer, "vectors");
    const char *name = tc_json_get_string(trainer, "name");
    TC_TRY(check_keys(trainer, keys, err));
    if (!name || !*name || !is_command(json_object_get(trainer, "command"))) {
        return tc_bad_input(err, "needs a name, and a command: a list of words or a line for the shell");
    }
    if ((requires && !is_command(requires)) || (environment && !json_is_object(environment)) ||
        (vectors && !json_is_string(vectors))) {
        return tc_bad_input(err, "requires must be a command, environment an object and vectors a path");
    }
    for (size_t i = 0; i < index; i++) {
        if (json_equal(json_object_get(json_array_get(trainers, i), "name"),
                       json_object_get(trainer, "name"))) {
            return tc_bad_input(err, "the name \"%s\" is taken by trainer %zu", name, i + 1);
        }
    }
    return TC_OK;
}

static tc_status unknown_name(const char *name, json_t *values, tc_error *err) {
    tc_text names = {0};
    const char *key;
    json_t *value;
    json_object_foreach(values, key, value) {
        tc_text_printf(&names, "%s%s", names.length ? ", " : "", key);
    }
    tc_error_set(err, "there is no parameter \"%s\"; there are: %s", name,
                 names.length ? names.data : "none");
    tc_text_free(&names);
    return TC_BAD_INPUT;
}

/* A value takes the type of the default that it replaces. */
static tc_status set_parameter(json_t *parameters, const char *name, const char *text, tc_error *err) {
    const json_t *old = json_object_get(parameters, name);
    bool truth = strcmp(text, "true") == 0 || strcmp(text, "1") == 0;
    double number = 0;
    if (!old) {
        return unknown_name(name, parameters, err);
    }
    if (json_is_number(old) && !tc_parse_count(text, &number)) {
        return tc_bad_input(err, "%s must be a number, not \"%s\"", name, text);
    }
    if (json_is_boolean(old) && !truth && strcmp(text, "false") != 0 && strcmp(text, "0") != 0) {
        return tc_bad_input(err, "%s must be true or false, not \"%s\"", name, text);
    }
    json_object_set_new(parameters, name,
                        json_is_number(old)    ? tc_json_number(number)
                        : json_is_boolean(old) ? json_boolean(truth)
                                               : tc_json_string(text));
    return TC_OK;
}

static tc_status apply_settings(json_t *parameters, const json_t *settings, tc_error *err) {
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const char *setting = json_string_value(json_array_get(settings, i)), *equals = strchr(setting, '=');
        if (!equals) {
            return tc_fail(err, TC_BAD_USAGE, "--set takes NAME=VALUE, not \"%s\"", setting);
        }
        char *name = strndup(setting, (size_t)(equals - setting));
        tc_status status = name ? set_parameter(parameters, name, equals + 1, err) : tc_no_memory(err);
        free(name);
        TC_TRY(status);
    }
    const char *name;
    json_t *value;
    json_object_foreach(parameters, name, value) {
        if (!is_scalar(value)) {
            return tc_bad_input(err, "the parameter %s needs one value: add --set %s=VALUE", name, name);
        }
    }
    return TC_OK;
}

tc_status tc_suite_prepare(json_t *suite, const json_t *settings, tc_error *err) {
    static const char *const keys[] = {"version", "about", "parameters", "trainers", NULL};
    const json_t *trainers = json_object_get(suite, "trainers");
    if (tc_json_get_number(suite, "version") > VERSION) {
        return tc_bad_input(err, "this suite is of a newer version; upgrade traincast to run it");
    }
    if (!json_object_get(suite, "parameters")) {
        json_object_set_new(suite, "parameters", json_object());
    }
    if (json_array_size(trainers) == 0 || !json_is_object(json_object_get(suite, "parameters"))) {
        return tc_bad_input(
            err, "a suite is {\"parameters\": {...}, \"trainers\": [{\"name\", \"command\"}, ...]}");
    }
    TC_TRY(tc_bench_check_size(trainers, json_object_get(suite, "parameters"), err));
    TC_TRY(check_keys(suite, keys, err));
    for (size_t i = 0; i < json_array_size(trainers); i++) {
        if (check_trainer(trainers, i, err) != TC_OK) {
            tc_error_prefix(err, "trainer %zu", i + 1);
            return TC_BAD_INPUT;
        }
    }
    return apply_settings(json_object_get(suite, "parameters"), settings, err);
}

static void append_value(tc_text *out, const json_t *value, bool for_shell) {
    if (!json_is_string(value)) {
        tc_json_write(out, value, 0);
    } else if (for_shell) {
        tc_text_shell_word(out, json_string_value(value));
    } else {
        tc_text_puts(out, json_string_value(value));
    }
}

/* The closing brace of {name} or {name?yes:no} at `text`, or NULL if something else is there. */
static const char *placeholder_end(const char *text) {
    size_t length = *text == '{' ? strspn(text + 1, NAME_LETTERS) : 0;
    if (length == 0 || (text[1] >= '0' && text[1] <= '9')) {
        return NULL;
    }
    const char *end = text + 1 + length;
    if (*end == '?') {
        end += strcspn(end, ":}");
        return *end == ':' ? strchr(end, '}') : NULL;
    }
    return *end == '}' ? end : NULL;
}

static tc_status replace(tc_text *out, const char *name, const char *end, json_t *values, bool for_shell,
                         tc_error *err) {
    size_t length = strspn(name, NAME_LETTERS);
    const json_t *value = json_object_getn(values, name, length);
    if (!value) {
        tc_text_clear(out);
        tc_text_append(out, name, length);
        return unknown_name(tc_text_string(out), values, err);
    }
    if (name + length == end) {
        append_value(out, value, for_shell);
        return TC_OK;
    }
    const char *yes = name + length + 1, *colon = strchr(yes, ':');
    if (json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) > 0) {
        tc_text_append(out, yes, (size_t)(colon - yes));
    } else {
        tc_text_append(out, colon + 1, (size_t)(end - colon - 1));
    }
    return TC_OK;
}

typedef struct {
    json_t *values;
    size_t bytes; /* of the words so far */
} expansion;

static tc_status fill_in(tc_text *out, const char *text, json_t *values, bool for_shell, tc_error *err) {
    for (const char *at = text; *at && out->length <= MOST_BYTES; at++) {
        const char *end =
            at > text && at[-1] == '$' ? NULL : placeholder_end(at); /* ${NAME} is the shell's */
        const char *inner_end = *at == '{' ? placeholder_end(at + 1) : NULL;
        if (inner_end && inner_end[1] == '}') {
            tc_text_append(out, at + 1, (size_t)(inner_end - at)); /* {{name}} is {name} itself */
            at = inner_end + 1;
        } else if (end) {
            TC_TRY(replace(out, at + 1, end, values, for_shell, err));
            at = end;
        } else {
            tc_text_append(out, at, 1);
        }
    }
    return TC_OK;
}

/* Appends one word to `words`; with a `key`, as KEY=word. */
static tc_status add_word(json_t *words, const char *key, const json_t *word, expansion *with, bool for_shell,
                          tc_error *err) {
    tc_text text = {0};
    tc_status status = TC_OK;
    if (key) {
        tc_text_printf(&text, "%s=", key);
    }
    if (!json_is_string(word)) {
        tc_json_write(&text, word, 0);
    } else if (json_string_length(word) <= MOST_BYTES) {
        status = fill_in(&text, json_string_value(word), with->values, for_shell, err);
    }
    with->bytes += text.length > json_string_length(word) ? text.length : json_string_length(word);
    if (status == TC_OK && with->bytes > MOST_BYTES) {
        status = tc_bad_input(err, "its commands are over the limit of %d KiB; put them in a script",
                              MOST_BYTES >> 10);
    }
    if (status == TC_OK &&
        (text.failed || json_array_append_new(words, json_string_nocheck(tc_text_string(&text))))) {
        status = tc_no_memory(err);
    }
    tc_text_free(&text);
    return status;
}

static tc_status expand_command(json_t *copy, const char *key, const json_t *command, expansion *with,
                                tc_error *err) {
    json_t *words = json_is_string(command) ? json_pack("[ss]", "sh", "-c") : json_array();
    if (json_object_set_new(copy, key, words) != 0) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; i < json_array_size(command); i++) {
        TC_TRY(add_word(words, NULL, json_array_get(command, i), with, false, err));
    }
    return json_is_string(command) ? add_word(words, NULL, command, with, true, err) : TC_OK;
}

static tc_status expand(json_t *copy, const json_t *trainer, expansion *with, json_t *scratch,
                        tc_error *err) {
    TC_TRY(expand_command(copy, "command", json_object_get(trainer, "command"), with, err));
    TC_TRY(expand_command(copy, "requires", json_object_get(trainer, "requires"), with, err));
    TC_TRY(expand_command(copy, "environment", NULL, with, err));
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(trainer, "environment"), key, value) {
        TC_TRY(add_word(json_object_get(copy, "environment"), key, value, with, false, err));
    }
    if (json_object_get(trainer, "vectors")) {
        TC_TRY(add_word(scratch, NULL, json_object_get(trainer, "vectors"), with, false, err));
        json_object_set(copy, "vectors", json_array_get(scratch, 0));
    }
    return TC_OK;
}

tc_status tc_suite_expand(json_t **out, const json_t *trainer, json_t *values, tc_error *err) {
    json_t *copy = json_deep_copy(trainer), *scratch = json_array();
    tc_status status = expand(copy, trainer, &(expansion){values}, scratch, err);
    json_decref(scratch);
    if (status != TC_OK) {
        json_decref(copy);
        return status;
    }
    *out = copy;
    return TC_OK;
}
