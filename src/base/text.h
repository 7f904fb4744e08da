/* A growing string, and comparisons of names. */
#ifndef TC_BASE_TEXT_H
#define TC_BASE_TEXT_H

#include "base/error.h"

#include <stdarg.h>

/* A zeroed text is empty. After an allocation fails, appends do nothing: check `failed` once, at the end. */
typedef struct tc_text {
    char *data;
    size_t length, capacity;
    bool failed;
} tc_text;

void tc_text_append(tc_text *text, const char *bytes, size_t length);
void tc_text_puts(tc_text *text, const char *string);
void tc_text_repeat(tc_text *text, char byte, size_t count);
void tc_text_printf(tc_text *text, const char *format, ...) TC_PRINTF(2, 3);
void tc_text_vprintf(tc_text *text, const char *format, va_list args) TC_PRINTF(2, 0);

/* Appends `word` so that a POSIX shell reads it as one word and expands nothing in it. */
void tc_text_shell_word(tc_text *text, const char *word);

/* Never NULL. */
const char *tc_text_string(const tc_text *text);
void tc_text_clear(tc_text *text);
void tc_text_free(tc_text *text);

bool tc_starts_with(const char *text, const char *prefix);
bool tc_ends_with(const char *text, const char *suffix);

/* What follows the last dot of a dotted name, or all of it. */
const char *tc_last_part(const char *name);

/* Cuts the spaces from both ends, in place. */
char *tc_trim(char *text);

/* Equal but for letter case, spaces, dashes and underscores. */
bool tc_same_name(const char *a, const char *b);

/* Finds the candidate that is fewest edits from a mistyped name: start with {.wanted = name}. */
typedef struct tc_nearest {
    const char *wanted;
    const char *best; /* borrowed; NULL until a candidate is offered */
    size_t distance;
} tc_nearest;

void tc_nearest_offer(tc_nearest *nearest, const char *candidate);

/* The nearest candidate if the name is likely a typo or the start of it, and else NULL. Names that differ in
 * their digits are different things, such as two sizes of a model. */
const char *tc_nearest_likely(const tc_nearest *nearest);

/* "; the nearest is NAME" for such a candidate, and else "". */
typedef struct tc_hint {
    char text[128];
} tc_hint;

tc_hint tc_nearest_hint(const tc_nearest *nearest);

#endif
