#include "report/html.h"

#include "base/data.h"

#include <stdio.h>
#include <string.h>

void tc_html_escape(tc_text *out, const char *text) {
    for (const char *at = text ? text : ""; *at; at++) {
        bool control = (unsigned char)*at < ' ' && *at != '\n' && *at != '\t';
        if (strchr("<>&\"'", *at)) {
            tc_text_printf(out, "&#%d;", *at);
        } else {
            tc_text_append(out, control ? " " : at, 1);
        }
    }
}

static void element(tc_text *out, const char *tag, const char *attributes, const char *text) {
    tc_text_printf(out, "<%s%s>", tag, attributes);
    tc_html_escape(out, text);
    tc_text_printf(out, "</%s>\n", tag);
}

static TC_PRINTF(4, 0) void formatted_element(tc_text *out, const char *tag, const char *attributes,
                                              const char *format, va_list args) {
    tc_text text = {0};
    tc_text_vprintf(&text, format, args);
    element(out, tag, attributes, tc_text_string(&text));
    out->failed |= text.failed;
    tc_text_free(&text);
}

static void inline_file(tc_text *out, const char *tag, const char *name) {
    tc_text_printf(out, "<%s>\n", tag);
    if (tc_data_read(out, name, NULL) != TC_OK) {
        out->failed = true;
    }
    tc_text_printf(out, "</%s>\n", tag);
}

void tc_html_begin(tc_text *out, const char *title_format, ...) {
    va_list args, again;
    va_start(args, title_format);
    va_copy(again, args);
    tc_text_puts(out, "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n");
    formatted_element(out, "title", "", title_format, args);
    inline_file(out, "style", "report/page.css");
    tc_text_puts(out, "</head>\n<body>\n<main>\n");
    formatted_element(out, "h1", "", title_format, again);
    va_end(again);
    va_end(args);
}

void tc_html_end(tc_text *out) {
    tc_text_printf(out, "<footer>Made by traincast %s</footer>\n</main>\n", tc_version());
    inline_file(out, "script", "report/sort.js");
    tc_text_puts(out, "</body>\n</html>\n");
}

void tc_html_heading(tc_text *out, const char *format, ...) {
    va_list args;
    va_start(args, format);
    formatted_element(out, "h2", "", format, args);
    va_end(args);
}

void tc_html_paragraph(tc_text *out, const char *format, ...) {
    va_list args;
    va_start(args, format);
    formatted_element(out, "p", "", format, args);
    va_end(args);
}

void tc_html_warning(tc_text *out, const char *format, ...) {
    va_list args;
    va_start(args, format);
    formatted_element(out, "p", " class=\"warning\"", format, args);
    va_end(args);
}

void tc_html_code(tc_text *out, const char *text) {
    element(out, "pre", "", text);
}

void tc_html_list(tc_text *out, const char *heading, const json_t *sentences) {
    if (json_array_size(sentences) == 0) {
        return;
    }
    if (heading) {
        element(out, "h2", "", heading);
    }
    tc_text_puts(out, "<ul class=\"notes\">\n");
    for (size_t i = 0; i < json_array_size(sentences); i++) {
        element(out, "li", "", json_string_value(json_array_get(sentences, i)));
    }
    tc_text_puts(out, "</ul>\n");
}

void tc_html_fold(tc_text *out, const char *summary) {
    tc_text_puts(out, "<details>\n");
    element(out, "summary", "", summary);
}

void tc_html_end_fold(tc_text *out) {
    tc_text_puts(out, "</details>\n");
}

void tc_html_assumptions(tc_text *out, const json_t *result) {
    const json_t *all = json_object_get(result, "assumptions");
    json_t *pressing = json_array(), *routine = json_array();
    for (size_t i = 0; i < json_array_size(all); i++) {
        json_array_append(tc_assumption_is_pressing(result, i) ? pressing : routine, json_array_get(all, i));
    }
    tc_html_list(out, "Assumptions", pressing);
    if (json_array_size(routine) > 0) {
        tc_html_fold(out, "Routine assumptions");
        tc_html_list(out, NULL, routine);
        tc_html_end_fold(out);
    }
    json_decref(pressing);
    json_decref(routine);
}

tc_label tc_figure_range(tc_label low, tc_label high) {
    tc_label range = {"-"};
    if (strcmp(low.text, "-") != 0 && strcmp(high.text, "-") != 0) {
        snprintf(range.text, sizeof range.text, "%.28s to %.28s", low.text, high.text);
    }
    return range;
}

void tc_html_figures(tc_text *out, const tc_figure *figures, size_t count) {
    tc_text_puts(out, "<dl class=\"figures\">\n");
    for (const tc_figure *figure = figures; figure < figures + count; figure++) {
        if (strcmp(figure->value.text, "-") == 0) {
            continue;
        }
        tc_text_puts(out, "<div>\n");
        element(out, "dt", "", figure->name);
        element(out, "dd", "", figure->value.text);
        if (figure->detail.text[0] && strcmp(figure->detail.text, "-") != 0) {
            element(out, "dd", " class=\"detail\"", figure->detail.text);
        }
        tc_text_puts(out, "</div>\n");
    }
    tc_text_puts(out, "</dl>\n");
}

void tc_html_table(tc_text *out, tc_table *table) {
    size_t columns = strlen(table->align), index = 0;
    const char *first = tc_text_string(&table->cells), *end = first + table->cells.length;
    tc_text_puts(out, "<div class=\"scroll\" tabindex=\"0\"><table>\n<thead>\n");
    for (const char *cell = first; cell < end; cell += strlen(cell) + 1, index++) {
        size_t column = index % columns;
        bool heading = index < columns;
        tc_text_printf(out, "%s<%s%s>%s", column == 0 ? "<tr>" : "", heading ? "th" : "td",
                       table->align[column] == 'r' ? " class=\"r\"" : "", heading ? "<button>" : "");
        tc_html_escape(out, cell);
        tc_text_printf(out, "%s%s%s", heading ? "</button></th>" : "</td>",
                       column + 1 == columns ? "</tr>\n" : "",
                       index + 1 == columns ? "</thead>\n<tbody>\n" : "");
    }
    tc_text_puts(out, "</tbody>\n</table></div>\n");
    out->failed |= table->cells.failed;
    tc_text_free(&table->cells);
}
