#include "report/page.h"

#include "base/utf8.h"
#include "base/notes.h"

#include <string.h>

/* A name from a user's file must not move the cursor or break a row. */
static void blank_controls(tc_text *text, size_t from) {
    for (size_t i = from; i < text->length; i++) {
        if ((unsigned char)text->data[i] < ' ' || text->data[i] == 0x7F) {
            text->data[i] = ' ';
        }
    }
}

void tc_page_line(tc_page *page, const char *lead, const char *format, ...) {
    tc_text prose = {0};
    va_list args;
    va_start(args, format);
    tc_text_vprintf(&prose, format, args);
    va_end(args);
    blank_controls(&prose, 0);
    size_t indent = tc_utf8_width(lead, strlen(lead)), column = indent;
    tc_text_puts(&page->text, lead);
    for (const char *at = tc_text_string(&prose); *at;) {
        size_t gap = strspn(at, " "), length = strcspn(at + gap, " ");
        size_t width = tc_utf8_width(at + gap, length);
        if (page->columns > 0 && column > indent && column + gap + width > (size_t)page->columns) {
            tc_text_puts(&page->text, "\n");
            tc_text_repeat(&page->text, ' ', column = indent);
            at += gap;
            gap = 0;
        }
        tc_text_append(&page->text, at, gap + length);
        column += gap + width;
        at += gap + length;
    }
    tc_text_puts(&page->text, "\n");
    page->text.failed |= prose.failed;
    tc_text_free(&prose);
}

void tc_page_list(tc_page *page, const char *heading, const json_t *sentences) {
    if (json_array_size(sentences) > 0) {
        tc_text_puts(&page->text, "\n");
        tc_page_line(page, "", "%s", heading);
    }
    for (size_t i = 0; i < json_array_size(sentences); i++) {
        tc_page_line(page, "  - ", "%s", json_string_value(json_array_get(sentences, i)));
    }
}

bool tc_assumption_is_pressing(const json_t *result, size_t index) {
    static const char *const work[] = {"default:seq_len", "default:input",   "default:batch_size",
                                       "default:epochs",  "default:samples", "default:global_batch"};
    const char *code = json_string_value(json_array_get(json_object_get(result, "assumption_codes"), index));
    for (size_t i = 0; code && i < TC_COUNT_OF(work); i++) {
        if (strcmp(code, work[i]) == 0) {
            return true;
        }
    }
    return tc_assumption_code(result, index) == TC_NOTE_CAUTION ||
           tc_assumption_code(result, index) == TC_NOTE_LEARNED;
}

void tc_page_assumptions(tc_page *page, const json_t *result) {
    const json_t *all = json_object_get(result, "assumptions");
    json_t *shown = json_array();
    for (size_t i = 0; i < json_array_size(all); i++) {
        if (page->verbose || tc_assumption_is_pressing(result, i)) {
            json_array_append(shown, json_array_get(all, i));
        }
    }
    size_t folded = json_array_size(all) - json_array_size(shown);
    if (folded > 0) {
        json_array_append_new(shown, json_sprintf(folded == json_array_size(all)
                                                      ? "%zu routine ones; --verbose shows them."
                                                      : "--verbose shows %zu more.",
                                                  folded));
    }
    tc_page_list(page, "Assumptions", shown);
    json_decref(shown);
}

void tc_table_cell(tc_table *table, const char *format, ...) {
    size_t start = table->cells.length;
    va_list args;
    va_start(args, format);
    tc_text_vprintf(&table->cells, format, args);
    va_end(args);
    blank_controls(&table->cells, start);
    tc_text_repeat(&table->cells, '\0', 1);
}

void tc_table_label(tc_table *table, tc_label label) {
    tc_table_text(table, label.text);
}

void tc_table_text(tc_table *table, const char *text) {
    tc_table_cell(table, "%s", text ? text : "-");
}

void tc_table_heading(tc_table *table, const char *headings) {
    do {
        size_t length = strcspn(headings, "|");
        tc_table_cell(table, "%.*s", (int)length, headings);
        headings += length;
    } while (*headings++);
}
