#include "api/command.h"
#include "api/jobs.h"
#include "api/locale.h"
#include "base/exhaustion.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TABLES = 8 };

static const tc_field html_options[] = {
    {{"html", "FILE", "also write a self-contained page with charts"}, TC_FIELD_TEXT}, {{0}}};

static const tc_command *find_command(const char *name) {
    const tc_command *const *command = tc_commands;
    while (*command && strcmp((*command)->info.name, name) != 0) {
        command++;
    }
    return *command;
}

/* Every table that the command takes keys from, in the order of its help. Returns their number. */
static size_t list_tables(const tc_field *tables[MOST_TABLES], const tc_command *command) {
    size_t count = 0;
    for (size_t i = 0; i < TC_COUNT_OF(command->options) && command->options[i]; i++) {
        tables[count++] = command->options[i];
    }
    if (command->view.html) {
        tables[count++] = html_options;
    }
    if (command->takes_jobs) {
        tables[count++] = tc_jobs_options;
    }
    if (command->takes_job) {
        tables[count++] = tc_job_options;
        tables[count++] = tc_job_fields;
    }
    return count;
}

static const tc_field *find_field(const tc_command *command, const char *key, bool *is_job_key) {
    const tc_field *tables[MOST_TABLES], *field = NULL;
    for (size_t i = 0, count = list_tables(tables, command); i < count && !field; i++) {
        field = tc_field_find(tables[i], key);
        *is_job_key = tables[i] == tc_job_fields;
    }
    return field;
}

const tc_command_info *tc_command_at(size_t index) {
    const tc_command *const *command = tc_commands;
    for (; *command && index > 0; index--) {
        command++;
    }
    return *command ? &(*command)->info : NULL;
}

const tc_option_info *tc_option_at(const char *command, size_t index) {
    const tc_command *found = find_command(command);
    const tc_field *tables[MOST_TABLES];
    for (size_t i = 0, count = found ? list_tables(tables, found) : 0; i < count; i++) {
        for (const tc_field *field = tables[i]; field->info.name; field++) {
            bool is_job_key = tables[i] == tc_job_fields;
            bool hidden = false;
            for (size_t before = 0; is_job_key && before < i; before++) {
                hidden = hidden || tc_field_find(tables[before], field->info.name);
            }
            if (!hidden && index-- == 0) {
                return &field->info;
            }
        }
    }
    return NULL;
}

tc_status tc_request_new(tc_request **out, const char *command, tc_error *err) {
    *out = NULL;
    const tc_command *found = find_command(command);
    if (!found) {
        tc_nearest nearest = {.wanted = command};
        for (const tc_command *const *known = tc_commands; *known; known++) {
            tc_nearest_offer(&nearest, (*known)->info.name);
        }
        return tc_fail(err, TC_BAD_USAGE, "unknown command \"%s\"; the nearest is \"%s\"", command,
                       nearest.best);
    }
    tc_request *request = calloc(1, sizeof *request);
    if (!request || !(request->options = json_object()) || !(request->job = json_object()) ||
        !(request->arguments = json_array())) {
        tc_request_free(request);
        return tc_no_memory(err);
    }
    request->command = found;
    *out = request;
    return TC_OK;
}

void tc_request_free(tc_request *request) {
    if (request) {
        json_decref(request->options);
        json_decref(request->job);
        json_decref(request->arguments);
        json_decref(request->program);
        free(request);
    }
}

static tc_status refuse_key(const tc_command *command, const char *key, tc_error *err) {
    if (command->takes_job && strcmp(key, "global_batch") == 0) {
        return tc_fail(
            err, TC_BAD_USAGE,
            "%s has no option \"%s\", which is plan's; here it is batch_size x grad_accum x replicas",
            command->info.name, key);
    }
    const tc_field *tables[MOST_TABLES];
    tc_nearest nearest = {.wanted = key};
    for (size_t i = 0, count = list_tables(tables, command); i < count; i++) {
        tc_field_offer_names(&nearest, tables[i]);
    }
    return tc_fail(err, TC_BAD_USAGE, "%s has no option \"%s\"%s%s", command->info.name, key,
                   nearest.best ? "; the nearest is " : "", nearest.best ? nearest.best : "");
}

static tc_status store_value(tc_request *request, const char *key, json_t *value, tc_error *err) {
    bool is_job_key = false;
    const tc_field *field = find_field(request->command, key, &is_job_key);
    if (!field) {
        return refuse_key(request->command, key, err);
    }
    json_t *values = is_job_key ? request->job : request->options, *normal;
    if (json_is_null(value)) {
        json_object_del(values, field->info.name);
        return TC_OK;
    }
    TC_TRY(tc_field_normalize(&normal, field, value, err));
    json_t *earlier = field->type == TC_FIELD_REPEATED ? json_object_get(values, field->info.name) : NULL;
    int failed =
        earlier ? json_array_extend(earlier, normal) : json_object_set(values, field->info.name, normal);
    json_decref(normal);
    return failed ? tc_no_memory(err) : TC_OK;
}

static tc_status set_value(tc_request *request, const char *key, json_t *value, tc_error *err) {
    bool outer = tc_exhaustion_reset();
    tc_status status = store_value(request, key, value, err);
    if (tc_exhaustion_check(err) != TC_OK) {
        request->incomplete = true;
        status = TC_NO_MEMORY;
    }
    tc_exhaustion_restore(outer);
    return status;
}

tc_status tc_request_set(tc_request *request, const char *key, const char *value, tc_error *err) {
    locale_t callers = tc_locale_enter();
    /* Unchecked, since a path need not be UTF-8. */
    json_t *text = value ? json_string_nocheck(value) : json_null();
    tc_status status = text ? set_value(request, key, text, err) : tc_no_memory(err);
    json_decref(text);
    tc_locale_leave(callers);
    return status;
}

tc_status tc_request_set_json(tc_request *request, const char *object, tc_error *err) {
    locale_t callers = tc_locale_enter();
    json_t *values = NULL;
    tc_status status = tc_json_parse(&values, object, "the request", 1, err);
    if (status == TC_OK && !json_is_object(values)) {
        status = tc_bad_input(err, "the request must be a JSON object");
    }
    for (void *at = json_object_iter(values); at && status == TC_OK; at = json_object_iter_next(values, at)) {
        status = set_value(request, json_object_iter_key(at), json_object_iter_value(at), err);
    }
    json_decref(values);
    tc_locale_leave(callers);
    return status;
}

tc_status tc_request_add_argument(tc_request *request, const char *argument, tc_error *err) {
    json_t *list = request->program ? request->program : request->arguments;
    return json_array_append_new(list, json_string_nocheck(argument)) == 0 ? TC_OK : tc_no_memory(err);
}

void tc_request_begin_program(tc_request *request) {
    if (request->command->runs_program && !request->program) {
        request->program = json_array();
        request->incomplete |= !request->program;
    }
}
