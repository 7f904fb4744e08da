#include "pilot/general/programs.h"

#include "base/data.h"

#include <string.h>

enum { FIRST_LINES = 200 };

static bool matches(tc_pattern *sign, const tc_window *window, int line) {
    return tc_pattern_find(sign, tc_window_text(window, line), window->lines[line].length, 0);
}

static tc_status shows(bool *out, const char *source, const tc_window *window, tc_error *err) {
    tc_pattern *sign;
    TC_TRY(tc_pattern_compile(&sign, source, err));
    for (int line = 0; !*out && line < FIRST_LINES && line < (int)window->count; line++) {
        *out = matches(sign, window, line);
    }
    for (const tc_line_kind *kind = window->kinds; !*out && kind < window->kinds + window->kind_count;
         kind++) {
        *out = matches(sign, window, kind->first) || matches(sign, window, kind->last);
    }
    tc_pattern_free(sign);
    return TC_OK;
}

tc_status tc_program_find(tc_program *out, const tc_window *window, tc_error *err) {
    *out = (tc_program){.patterns = "", .common = ""};
    TC_TRY(tc_data_read(&out->file, "log-formats.txt", err));
    tc_text_puts(&out->file, "\n\n");
    if (out->file.failed) {
        return tc_no_memory(err);
    }
    char *end = out->file.data + out->file.length;
    for (char *at = out->file.data; (at = memchr(at, '\n', (size_t)(end - at)));) {
        *at = '\0';
    }
    for (char *line = out->file.data; line < end; line += strlen(line) + 1) {
        const char *next = line + strlen(line) + 1;
        bool found = false;
        if (strcmp(line, "== any") == 0) {
            out->common = next;
        } else if (tc_starts_with(line, "== ") && !out->name && *next) {
            TC_TRY(shows(&found, next, window, err));
        }
        if (found) {
            out->name = line + strlen("== ");
            out->patterns = next + strlen(next) + 1;
        }
    }
    return TC_OK;
}
