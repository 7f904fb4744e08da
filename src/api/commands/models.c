#include "api/command.h"
#include "model/hub_names.h"
#include "report/models.h"

#include <string.h>

/* Without separators, so that "qwen-3" and "llama 3.1" find their models. */
static void append_plain(tc_text *out, const char *text) {
    for (; text && *text; text++) {
        tc_text_append(out, text, strchr("-_ ", *text) ? 0 : 1);
    }
    tc_text_puts(out, "\n");
}

static bool is_wanted(const tc_call *call, const char *name, const json_t *model) {
    tc_text known = {0}, typed = {0};
    const json_t *hub_names = json_object_get(model, "hub_names");
    append_plain(&known, name);
    append_plain(&known, tc_json_get_string(model, "family"));
    for (size_t i = 0; i < json_array_size(hub_names); i++) {
        append_plain(&known, json_string_value(json_array_get(hub_names, i)));
    }
    bool wanted = tc_call_argument_count(call) == 0;
    for (size_t i = 0; !wanted && i < tc_call_argument_count(call); i++) {
        tc_text_clear(&typed);
        append_plain(&typed, tc_call_argument(call, i));
        wanted = !typed.failed && strcasestr(tc_text_string(&known), tc_trim(typed.data)) != NULL;
    }
    tc_text_free(&known);
    tc_text_free(&typed);
    return wanted;
}

static tc_status run(tc_call *call, tc_error *err) {
    bool only_names = tc_call_switch(call, "names");
    json_t *models = tc_builtin_models(), *kept = only_names ? json_array() : json_object(), *model;
    const char *name;
    json_object_foreach(models, name, model) {
        if (!is_wanted(call, name, model)) {
            continue;
        }
        if (only_names) {
            json_array_append_new(kept, json_string(name));
        } else {
            json_object_set(kept, name, model);
        }
    }
    json_decref(models);
    return tc_call_emit(call, kept, err);
}

static const tc_field options[] = {{{"names", NULL, "only the names"}, TC_FIELD_SWITCH}, {{NULL}}};

const tc_command tc_command_models = {
    .info = {"models", "[TEXT...]", "list the built-in models, or search their names, families and hub names",
             "traincast models\n"
             "traincast models llama qwen\n"},
    .options = {options},
    .most_arguments = TC_ANY_NUMBER,
    .view = {tc_models_text},
    .run = run};
