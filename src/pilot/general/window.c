#include "pilot/general/window.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { FULL_BYTES = 2 << 20, FULL_LINES = 1 << 15, SLOTS = 4 * TC_MOST_KINDS };

bool tc_window_keep(tc_window *window, const tc_log_line *line) {
    if (!tc_reserve(&window->lines, &window->capacity, window->count + 1, sizeof *window->lines)) {
        return false;
    }
    window->lines[window->count++] =
        (tc_kept_line){window->text.length, line->length, line->number, line->at_s, line->may_be_cut, -1, -1};
    tc_text_append(&window->text, line->text, line->length + 1);
    return !window->text.failed;
}

bool tc_window_is_full(const tc_window *window) {
    return window->text.length >= FULL_BYTES || window->count >= FULL_LINES;
}

const char *tc_window_text(const tc_window *window, int line) {
    return window->text.data + window->lines[line].offset;
}

/* A preamble may have hundreds of lines of its own kinds, so those seen once make way. */
static tc_line_kind *make_room(tc_window *window, size_t *oldest) {
    if (window->kind_count < TC_MOST_KINDS) {
        return &window->kinds[window->kind_count++];
    }
    for (size_t tries = 0; tries < TC_MOST_KINDS; tries++) {
        tc_line_kind *kind = &window->kinds[(*oldest)++ % TC_MOST_KINDS];
        if (kind->count == 1) {
            window->lines[kind->first].kind = -1;
            return kind;
        }
    }
    return NULL;
}

static tc_line_kind *find_kind(tc_window *window, uint16_t *slot, uint64_t key) {
    if (*slot < window->kind_count && window->kinds[*slot].key == key) {
        return &window->kinds[*slot];
    }
    for (*slot = 0; *slot < window->kind_count; ++*slot) {
        if (window->kinds[*slot].key == key) {
            return &window->kinds[*slot];
        }
    }
    return NULL;
}

tc_status tc_window_sort(tc_window *window, tc_error *err) {
    TC_TRY(window->stamps ? TC_OK : tc_pattern_compile(&window->stamps, tc_stamp_pattern, err));
    uint16_t slots[SLOTS] = {0};
    const char *header = NULL;
    char separator = 0;
    size_t oldest = 0;
    tc_figures figures;
    for (int i = 0; i < (int)window->count; i++) {
        const char *text = tc_window_text(window, i);
        bool is_row = header && tc_figures_of_row(&figures, text, header, separator, window->stamps);
        if (!is_row) {
            tc_figures_of_line(&figures, text, window->stamps);
        }
        /* A heading may hold a number, as "mAP 0.5" does. */
        char its_separator = !is_row && figures.count < 8 ? tc_header_separator(text) : 0;
        if (its_separator && !(header && strcmp(header, text) == 0) &&
            (figures.count == 0 || its_separator != ' ')) {
            tc_figures next;
            bool follows = false;
            for (int j = i + 1; !follows && j < i + 4 && j < (int)window->count; j++) {
                follows =
                    tc_figures_of_row(&next, tc_window_text(window, j), text, its_separator, window->stamps);
            }
            header = follows ? text : header;
            separator = follows ? its_separator : separator;
        }
        if (figures.count == 0 || text == header) {
            continue;
        }
        tc_line_kind *kind = find_kind(window, &slots[(figures.kind >> 20) % SLOTS], figures.kind);
        if (kind) {
            window->lines[kind->last].next = i;
        } else if ((kind = make_room(window, &oldest))) {
            *kind =
                (tc_line_kind){figures.kind, i, i, 0, figures.is_chore, is_row ? header : NULL, separator};
        } else {
            continue;
        }
        kind->last = i;
        kind->count++;
        window->lines[i].kind = (int)(kind - window->kinds);
    }
    return TC_OK;
}

void tc_window_figures(tc_figures *out, const tc_window *window, int line) {
    const tc_line_kind *kind = &window->kinds[window->lines[line].kind];
    if (kind->header) {
        tc_figures_of_row(out, tc_window_text(window, line), kind->header, kind->separator, window->stamps);
    } else {
        tc_figures_of_line(out, tc_window_text(window, line), window->stamps);
    }
}

void tc_window_clear(tc_window *window) {
    tc_text_clear(&window->text);
    window->count = window->kind_count = 0;
}

void tc_window_free(tc_window *window) {
    tc_text_free(&window->text);
    free(window->lines);
    tc_pattern_free(window->stamps);
    *window = (tc_window){0};
}
