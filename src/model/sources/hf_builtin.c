/* The built-in Hugging Face models: a line of data/hf-models.jsonl each. Only the wanted line is parsed. */
#include "model/models.h"
#include "base/data.h"
#include "model/hub_names.h"

#include <stdio.h>
#include <string.h>

static const char table_name[] = "hf-models.jsonl", hub_opening[] = "\"hub\":\"";
enum { HUB_NAME_BYTES = 128 };

typedef struct {
    char name[64];
    const char *start;
    size_t length;
} row;

/* Moves on to the next model of the table; start with a zeroed row. */
static bool next_row(row *at, const tc_text *table) {
    static const char opening[] = "{\"name\":\"";
    at->start = strstr(at->start ? at->start + at->length : tc_text_string(table), opening);
    if (!at->start) {
        return false;
    }
    const char *name = at->start + strlen(opening), *end = strchr(name, '\n');
    at->length = end ? (size_t)(end - at->start) : strlen(at->start);
    snprintf(at->name, sizeof at->name, "%.*s", (int)strcspn(name, "\""), name);
    return true;
}

/* Leaves `line` empty if there is no such model. */
static tc_status find_line(tc_text *line, const char *name, tc_error *err) {
    tc_text table = {0};
    tc_status status = tc_data_read(&table, table_name, err);
    for (row at = {0}; status == TC_OK && line->length == 0 && next_row(&at, &table);) {
        if (tc_same_name(at.name, name)) {
            tc_text_append(line, at.start, at.length);
        }
    }
    tc_text_free(&table);
    return status;
}

static bool claims(const char *name) {
    tc_text line = {0};
    tc_error ignored;
    bool found = !strchr(name, '/') && find_line(&line, name, &ignored) == TC_OK && line.length > 0;
    tc_text_free(&line);
    return found;
}

static tc_status load(tc_graph **out, tc_session *session, const char *name, const tc_model_args *args,
                      tc_error *err) {
    (void)session;
    tc_text line = {0};
    tc_model_file file = {.name = name};
    tc_status status = find_line(&line, name, err);
    if (status == TC_OK) {
        status = tc_json_parse(&file.json, tc_text_string(&line), table_name, 1, err);
    }
    if (status == TC_OK) {
        status = tc_model_read(out, &file, args, err);
    }
    const char *hub = tc_json_get_string(file.json, "hub");
    if (status == TC_OK && hub && *hub) {
        json_object_set_new((*out)->facts, "hub_name", json_stringn(hub, strcspn(hub, " ")));
    }
    json_decref(file.json);
    tc_text_free(&line);
    return status;
}

static void list(json_t *names) {
    tc_text table = {0};
    tc_error ignored;
    bool readable = tc_data_read(&table, table_name, &ignored) == TC_OK;
    for (row at = {0}; readable && next_row(&at, &table);) {
        json_array_append_new(names, tc_json_string(at.name));
    }
    tc_text_free(&table);
}

/* The text of a key near the start of a row, which ends at a quote. */
static const char *text_of(const row *at, const char *opening) {
    const char *found = memmem(at->start, at->length, opening, strlen(opening));
    return found ? found + strlen(opening) : "";
}

/* Moves `at` past the next of a row's hub names, and copies it. False after the last. */
static bool next_hub_name(char out[HUB_NAME_BYTES], const char **at) {
    size_t length = strcspn(*at, " \"");
    snprintf(out, HUB_NAME_BYTES, "%.*s", (int)length, *at);
    *at += length + ((*at)[length] == ' ');
    return length > 0;
}

bool tc_hf_builtin_of_hub_name(tc_text *out, const char *hub_name) {
    tc_text table = {0};
    tc_error ignored;
    bool readable = tc_data_read(&table, table_name, &ignored) == TC_OK, found = false;
    for (row at = {0}; readable && !found && next_row(&at, &table);) {
        char known[HUB_NAME_BYTES];
        for (const char *hub = text_of(&at, hub_opening); !found && next_hub_name(known, &hub);) {
            found = tc_is_hub_copy(hub_name, known);
        }
        tc_text_puts(out, found ? at.name : "");
    }
    tc_text_free(&table);
    return found;
}

void tc_hf_builtin_describe(json_t *models) {
    tc_text table = {0};
    tc_error ignored;
    bool readable = tc_data_read(&table, table_name, &ignored) == TC_OK;
    for (row at = {0}; readable && next_row(&at, &table);) {
        json_t *model = json_object_get(models, at.name);
        const char *family = text_of(&at, "\"model_type\":\""), *hub = text_of(&at, hub_opening);
        json_object_set_new(model, "family", json_stringn(family, strcspn(family, "\"")));
        for (char known[HUB_NAME_BYTES]; next_hub_name(known, &hub);) {
            json_array_append_new(json_object_get(model, "hub_names"), json_string(known));
        }
    }
    tc_text_free(&table);
}

const tc_source tc_source_hf_builtin = {claims, load, list};
