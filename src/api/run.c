/* Runs a request, and gives out its results. */
#include "api/command.h"
#include "api/locale.h"
#include "base/exhaustion.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/notes.h"
#include "base/utf8.h"
#include "base/outputs.h"
#include "api/result_paths.h"

#include <math.h>
#include <stdlib.h>

struct tc_result {
    json_t *value;
    const tc_view *view; /* NULL for a series */
    tc_result **items;   /* of a series, each with its own view */
    size_t item_count, item_capacity;
    tc_page rendered;
};

static tc_status write_html(tc_call *call, tc_result *result, tc_error *err) {
    if (!tc_call_option(call, "html") || !result->view->html) {
        return TC_OK;
    }
    const char *page = tc_result_html(result);
    return page ? tc_output_write(call, "html", page, result->rendered.text.length, err) : tc_no_memory(err);
}

tc_status tc_call_emit_as(tc_call *call, json_t *result, const tc_view *view, tc_error *err) {
    tc_notes_settle(result);
    if (!result || tc_exhaustion_check(err) != TC_OK) {
        json_decref(result);
        return tc_no_memory(err);
    }
    tc_result shown = {.value = result, .view = view, .rendered.verbose = tc_call_switch(call, "verbose")};
    if (view->html && tc_output_check(call, "html", err) != TC_OK) {
        json_decref(result);
        return TC_BAD_INPUT;
    }
    tc_session_end_progress(call->session);
    bool delivered = call->handler(&shown, call->user);
    tc_status status = write_html(call, &shown, err); /* even if the reader has left, as `head` does */
    if (status == TC_OK && !delivered) {
        status = tc_fail(err, TC_FAILED, "the result could not be delivered");
    }
    tc_text_free(&shown.rendered.text);
    json_decref(result);
    return status;
}

tc_status tc_call_emit(tc_call *call, json_t *result, tc_error *err) {
    return tc_call_emit_as(call, result, &call->request->command->view, err);
}

static tc_status check_arguments(const tc_call *call, tc_error *err) {
    const tc_command *command = call->request->command;
    size_t count = tc_call_argument_count(call);
    if (count < (size_t)command->least_arguments) {
        return tc_fail(err, TC_BAD_USAGE, "%s needs %s", command->info.name, command->info.arguments);
    }
    if (command->most_arguments != TC_ANY_NUMBER && count > (size_t)command->most_arguments) {
        for (size_t i = 0; command->runs_program && !call->request->program && i < count; i++) {
            if (tc_ends_with(tc_call_argument(call, i), ".py")) {
                return tc_fail(err, TC_BAD_USAGE,
                               "%s takes a script's command last, after --, as in `-- python %s`",
                               command->info.name, tc_call_argument(call, i));
            }
        }
        return tc_fail(err, TC_BAD_USAGE, "%s does not expect the argument \"%s\"", command->info.name,
                       tc_call_argument(call, (size_t)command->most_arguments));
    }
    if (tc_call_option(call, "html") && tc_call_option(call, "jobs")) {
        return tc_fail(err, TC_BAD_USAGE, "--html draws one result; give --job instead of --jobs");
    }
    return TC_OK;
}

static tc_status run(tc_call *call, tc_error *err) {
    tc_error unwanted;
    err = err ? err : &unwanted; /* commands copy messages into their results */
    TC_TRY(check_arguments(call, err));
    if (call->request->incomplete) {
        return tc_no_memory(err);
    }
    bool outer = tc_exhaustion_reset();
    locale_t callers = tc_locale_enter();
    tc_session_begin_request(call->session);
    tc_status status = call->request->command->run(call, err);
    tc_session_end_progress(call->session);
    if (tc_exhaustion_check(err) != TC_OK) {
        tc_session_forget_all(call->session); /* what it cached may lack parts */
        status = TC_NO_MEMORY;
    }
    tc_exhaustion_restore(outer);
    tc_locale_leave(callers);
    return status;
}

tc_status tc_run_each(tc_session *session, const tc_request *request, tc_result_handler handler, void *user,
                      tc_error *err) {
    return run(&(tc_call){.session = session, .request = request, .handler = handler, .user = user}, err);
}

static bool gather(tc_result *result, void *user) {
    tc_result *series = user, *item = calloc(1, sizeof *item);
    if (!item ||
        !tc_reserve(&series->items, &series->item_capacity, series->item_count + 1, sizeof(tc_result *))) {
        free(item);
        tc_exhaustion_note();
        return false;
    }
    *item = (tc_result){.value = json_incref(result->value),
                        .view = result->view,
                        .rendered.verbose = result->rendered.verbose};
    series->items[series->item_count++] = item;
    return json_array_append(series->value, result->value) == 0;
}

tc_status tc_run(tc_result **out, tc_session *session, const tc_request *request, tc_error *err) {
    *out = NULL;
    tc_result *series = calloc(1, sizeof *series);
    if (!series || !(series->value = json_array())) {
        free(series);
        return tc_no_memory(err);
    }
    tc_call call = {.session = session, .request = request, .handler = gather, .user = series};
    tc_status status = run(&call, err);
    if (series->item_count == 1 && !call.series) {
        *out = series->items[--series->item_count];
    } else if (series->item_count > 0 || status == TC_OK) {
        *out = series;
        return status;
    }
    tc_result_free(series);
    return status;
}

void tc_result_free(tc_result *result) {
    if (!result) {
        return;
    }
    for (size_t i = 0; i < result->item_count; i++) {
        tc_result_free(result->items[i]);
    }
    free(result->items);
    json_decref(result->value);
    tc_text_free(&result->rendered.text);
    free(result);
}

const json_t *tc_result_value(const tc_result *result) {
    return result->value;
}

double tc_result_number(const tc_result *result, const char *path) {
    const json_t *value = tc_json_at(result->value, path);
    return json_is_boolean(value)  ? json_is_true(value)
           : json_is_number(value) ? json_number_value(value)
                                   : NAN;
}

const char *tc_result_string(const tc_result *result, const char *path) {
    return tc_json_get_string(result->value, path);
}

static void write_json(tc_page *page, const tc_result *result) {
    tc_json_write(&page->text, result->value, 0);
}

static void write_text(tc_page *page, const tc_result *result) {
    for (size_t i = 0; i < result->item_count; i++) {
        page->verbose = result->items[i]->rendered.verbose;
        write_text(page, result->items[i]);
    }
    if (result->view && result->view->text) {
        result->view->text(page, result->value);
    } else if (result->view) {
        write_json(page, result);
        tc_text_puts(&page->text, "\n");
    }
}

static void write_page(tc_page *page, const tc_result *result) {
    result->view->html(&page->text, result->value);
}

static const char *render(tc_result *result, void (*write)(tc_page *, const tc_result *), int columns) {
    tc_text *text = &result->rendered.text;
    tc_text_free(text);
    result->rendered.columns = columns;
    bool outer = tc_exhaustion_reset();
    locale_t callers = tc_locale_enter();
    write(&result->rendered, result);
    tc_locale_leave(callers);
    text->failed |= tc_exhaustion_check(NULL) != TC_OK;
    tc_exhaustion_restore(outer || text->failed);
    tc_utf8_repair(text->data, text->length);
    return text->failed ? NULL : tc_text_string(text);
}

const char *tc_result_json(tc_result *result) {
    return render(result, write_json, 0);
}

const char *tc_result_text(tc_result *result, int columns) {
    return render(result, write_text, columns);
}

const char *tc_result_html(tc_result *result) {
    return result->view && result->view->html ? render(result, write_page, 0) : NULL;
}
