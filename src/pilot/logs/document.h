/* Gathers a JSON object that starts at the beginning of a line. */
#ifndef TC_PILOT_LOGS_DOCUMENT_H
#define TC_PILOT_LOGS_DOCUMENT_H

#include "pilot/logs/format.h"

typedef struct tc_document {
    tc_text text;
    size_t first_line;
    long depth;
    bool marked;
} tc_document;

/* Takes the current line. Gives the object, as a new reference, once it has closed, if its text holds `mark`.
 * A marked one that is damaged fails the reading. */
json_t *tc_document_follow(tc_document *document, tc_reading *reading, const char *mark);
void tc_document_finish(tc_document *document, tc_reading *reading);

#endif
