#include "pilot/logs/document.h"

#include <string.h>

enum { MOST_BYTES = 64 << 20, MOST_UNMARKED_BYTES = 1 << 16 };

static long depth_change(const char *text) {
    long change = 0;
    for (bool quoted = false; *text; text++) {
        if (*text == '\\' && text[1]) {
            text++;
        } else if (*text == '"') {
            quoted = !quoted;
        } else if (!quoted) {
            change += (*text == '{') - (*text == '}');
        }
    }
    return change;
}

json_t *tc_document_follow(tc_document *document, tc_reading *reading, const char *mark) {
    tc_log_line *line = reading->line;
    if (document->text.length == 0) {
        const char *start = tc_skip_spaces(line->text);
        if (*start != '{' || (*tc_skip_spaces(start + 1) != '\0' && !strstr(start, mark))) {
            return NULL;
        }
        document->first_line = line->number;
    }
    tc_text_puts(&document->text, line->text);
    tc_text_puts(&document->text, "\n");
    document->marked = document->marked || strstr(line->text, mark);
    line->known = line->known || document->marked;
    document->depth += depth_change(line->text);
    if (document->text.failed) {
        line->status = tc_no_memory(line->err);
    } else if (document->marked && document->text.length > MOST_BYTES) {
        tc_reading_fail(reading,
                        "the JSON is over the limit of %d MiB; give the training log, or sacct's table",
                        MOST_BYTES >> 20);
    } else if (document->depth > 0 && (document->marked || document->text.length < MOST_UNMARKED_BYTES)) {
        return NULL;
    }
    json_t *object = NULL;
    if (document->marked && line->status == TC_OK) {
        line->status = tc_json_parse(&object, tc_text_string(&document->text), line->file,
                                     document->first_line, line->err);
    }
    tc_text_free(&document->text);
    *document = (tc_document){0};
    return line->status == TC_OK ? object : NULL;
}

void tc_document_finish(tc_document *document, tc_reading *reading) {
    if (document->marked) {
        tc_reading_fail(reading, "the JSON is cut off; copy the file again");
    }
    tc_text_free(&document->text);
}
