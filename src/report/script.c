#include "report/script.h"

#include <string.h>

static void show_lines(tc_page *page, const json_t *lines, const char *heading, const char *key,
                       tc_label (*format)(double)) {
    enum { MOST_CODE = 48, BRIEF_LINES = 3 };
    if (json_array_size(lines) == 0) {
        return;
    }
    tc_table table = {.align = "lrrl"};
    tc_table_cell(&table, "%s", heading);
    tc_table_heading(&table, "||");
    for (size_t i = 0; i < json_array_size(lines) && (page->verbose || i < BRIEF_LINES); i++) {
        const json_t *row = json_array_get(lines, i);
        const char *line = tc_json_get_string(row, "line"), *library = tc_json_get_string(row, "library");
        const char *code = tc_json_get_string(row, "code");
        int shown = (int)strnlen(code, MOST_CODE);
        while ((code[shown] & 0xC0) == 0x80) { /* within a character */
            shown--;
        }
        tc_table_cell(&table, "%s%s%s", line ? line : "", line && library ? " > " : "",
                      library ? library : "");
        tc_table_label(&table, format(tc_json_get_number(row, key)));
        tc_table_label(&table, tc_format_percent(tc_json_get_number(row, "share")));
        tc_table_cell(&table, "%.*s%s", shown, code, code[shown] ? "..." : "");
    }
    tc_text_puts(&page->text, "\n");
    tc_page_table(page, &table);
}

void tc_show_script_lines(tc_page *page, const json_t *result) {
    show_lines(page, tc_json_at(result, "recording.time_lines"), "Kernel time by line", "step_s",
               tc_format_duration);
    show_lines(page, tc_json_at(result, "recording.memory_lines"), "Peak memory by line", "bytes",
               tc_format_bytes);
}
