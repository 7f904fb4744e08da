/* Notes that say what kind of thing they are, so that no logic has to match their English. They share one
 * list with the plain sentences of tc_note, which count as cautions. */
#ifndef TC_BASE_NOTES_H
#define TC_BASE_NOTES_H

#include "base/json.h"

typedef enum {
    TC_NOTE_CAUTION, /* the answer may be wrong, or something was not used: always shown */
    TC_NOTE_DEFAULT, /* a key was left out, and this value was taken: shown where it matters */
    TC_NOTE_DETAIL,  /* how a figure was reached: shown on request */
    TC_NOTE_LEARNED, /* what the user's own measurements changed */
} tc_note_code;

/* `key` is the job key that the note is about, or NULL. Like tc_note, it adds no sentence twice, and a NULL
 * list costs nothing. */
void tc_note_as(json_t *notes, tc_note_code code, const char *key, const char *format, ...) TC_PRINTF(4, 5);

#define tc_note_default(notes, key, ...) tc_note_as((notes), TC_NOTE_DEFAULT, (key), __VA_ARGS__)
#define tc_note_detail(notes, ...) tc_note_as((notes), TC_NOTE_DETAIL, NULL, __VA_ARGS__)

/* Of one item of a list, plain or coded. */
const char *tc_note_text(const json_t *note);
const char *tc_note_key(const json_t *note);
tc_note_code tc_note_code_of(const json_t *note);

/* Appends the notes of `more` that `notes` lacks. */
void tc_notes_merge(json_t *notes, const json_t *more);

/* Gives a result its `assumptions`, which are the sentences, and its `assumption_codes`, one for each:
 * "caution", "detail", "learned" or "default", with ":KEY" where there is one. */
void tc_notes_put(json_t *result, const json_t *notes);

/* Does that if a command has put coded notes in its result's `assumptions`. tc_call_emit calls it. */
void tc_notes_settle(json_t *result);

/* The code of a result's assumption, for a view. */
tc_note_code tc_assumption_code(const json_t *result, size_t index);

#endif
