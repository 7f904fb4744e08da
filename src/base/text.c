#include "base/text.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool make_room(tc_text *text, size_t more) {
    if (!text->failed && text->length + more >= text->capacity &&
        !tc_reserve(&text->data, &text->capacity, text->length + more + 1, 1)) {
        text->failed = true;
    }
    return !text->failed;
}

void tc_text_append(tc_text *text, const char *bytes, size_t length) {
    if (length > 0 && make_room(text, length)) {
        memcpy(text->data + text->length, bytes, length);
        text->length += length;
        text->data[text->length] = '\0';
    }
}

void tc_text_puts(tc_text *text, const char *string) {
    tc_text_append(text, string, strlen(string));
}

void tc_text_repeat(tc_text *text, char byte, size_t count) {
    if (make_room(text, count)) {
        memset(text->data + text->length, byte, count);
        text->length += count;
        text->data[text->length] = '\0';
    }
}

void tc_text_vprintf(tc_text *text, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    char small[512];
    int length = vsnprintf(small, sizeof small, format, args);
    if (length < 0) {
        text->failed = true;
    } else if ((size_t)length < sizeof small) {
        tc_text_append(text, small, (size_t)length);
    } else if (make_room(text, (size_t)length)) {
        vsnprintf(text->data + text->length, (size_t)length + 1, format, again);
        text->length += (size_t)length;
    }
    va_end(again);
}

void tc_text_printf(tc_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    tc_text_vprintf(text, format, args);
    va_end(args);
}

void tc_text_shell_word(tc_text *text, const char *word) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%";
    if (!word) { /* one that could not be allocated */
        text->failed = true;
        return;
    }
    if (*word && word[strspn(word, plain)] == '\0') {
        tc_text_puts(text, word);
        return;
    }
    tc_text_puts(text, "'");
    for (; *word; word++) {
        tc_text_append(text, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    }
    tc_text_puts(text, "'");
}

const char *tc_text_string(const tc_text *text) {
    return text->data ? text->data : "";
}

void tc_text_clear(tc_text *text) {
    text->length = 0;
    if (text->data) {
        text->data[0] = '\0';
    }
}

void tc_text_free(tc_text *text) {
    free(text->data);
    *text = (tc_text){0};
}

/* Stops at the first difference, since either may be the rest of a long document. */
bool tc_starts_with(const char *text, const char *prefix) {
    while (*prefix && *text == *prefix) {
        text++, prefix++;
    }
    return *prefix == '\0';
}

const char *tc_last_part(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

bool tc_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

char *tc_trim(char *text) {
    while (isspace((unsigned char)*text)) {
        text++;
    }
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1])) {
        text[--length] = '\0';
    }
    return text;
}

static bool is_separator(char byte) {
    return byte == ' ' || byte == '-' || byte == '_';
}

static const char *skip_separators(const char *name) {
    while (is_separator(*name)) {
        name++;
    }
    return name;
}

static int lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool tc_same_name(const char *a, const char *b) {
    for (;; a++, b++) {
        a = skip_separators(a);
        b = skip_separators(b);
        if (lower(*a) != lower(*b) || *a == '\0') {
            return *a == *b;
        }
    }
}

enum { EDIT = 3, LETTERS_AN_EDIT = 4, MOST_EDITS = 2 };

static bool same_letter(char a, char b) {
    return lower(a) == lower(b) || (is_separator(a) && is_separator(b));
}

/* The edits between the first characters, where a swap of neighbours is one. Adding to the end of `typed`
 * costs a third of any other edit, since people shorten names more often than they garble them. */
static size_t edit_distance(const char *typed, const char *name) {
    enum { LONGEST = 64 };
    size_t rows = strnlen(typed, LONGEST), columns = strnlen(name, LONGEST);
    unsigned short cost[LONGEST + 1][LONGEST + 1];
    for (size_t j = 0; j <= columns; j++) {
        cost[0][j] = (unsigned short)(EDIT * j);
    }
    for (size_t i = 1; i <= rows; i++) {
        cost[i][0] = (unsigned short)(EDIT * i);
        for (size_t j = 1; j <= columns; j++) {
            int best = cost[i - 1][j - 1] + (same_letter(typed[i - 1], name[j - 1]) ? 0 : EDIT);
            int deleted = cost[i - 1][j] + EDIT, inserted = cost[i][j - 1] + (i == rows ? 1 : EDIT);
            bool swap = i > 1 && j > 1 && typed[i - 1] == name[j - 2] && typed[i - 2] == name[j - 1];
            int swapped = swap ? cost[i - 2][j - 2] + EDIT : best;
            best = deleted < best ? deleted : best;
            best = inserted < best ? inserted : best;
            cost[i][j] = (unsigned short)(swapped < best ? swapped : best);
        }
    }
    return cost[rows][columns];
}

static bool same_digits(const char *a, const char *b) {
    static const char digits[] = "0123456789";
    for (;; a++, b++) {
        a += strcspn(a, digits);
        b += strcspn(b, digits);
        if (*a != *b || *a == '\0') {
            return *a == *b;
        }
    }
}

void tc_nearest_offer(tc_nearest *nearest, const char *candidate) {
    size_t distance = edit_distance(nearest->wanted, candidate);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

const char *tc_nearest_likely(const tc_nearest *nearest) {
    size_t edits = strlen(nearest->wanted) / LETTERS_AN_EDIT;
    edits = edits < 1 ? 1 : edits > MOST_EDITS ? MOST_EDITS : edits;
    bool likely =
        nearest->best && nearest->distance <= EDIT * edits && same_digits(nearest->wanted, nearest->best);
    return likely ? nearest->best : NULL;
}

tc_hint tc_nearest_hint(const tc_nearest *nearest) {
    tc_hint hint = {""};
    if (tc_nearest_likely(nearest)) {
        snprintf(hint.text, sizeof hint.text, "; the nearest is %s", nearest->best);
    }
    return hint;
}
