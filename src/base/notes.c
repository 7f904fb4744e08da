#include "base/notes.h"

#include <string.h>

/* A coded note is the pair [sentence, "code:key"]. */
enum { SENTENCE, TAG };

static const char *const code_names[] = {[TC_NOTE_CAUTION] = "caution",
                                         [TC_NOTE_DEFAULT] = "default",
                                         [TC_NOTE_DETAIL] = "detail",
                                         [TC_NOTE_LEARNED] = "learned"};

static json_t *sentence_of(const json_t *note) {
    return json_is_array(note) ? json_array_get(note, SENTENCE) : (json_t *)note;
}

static tc_note_code code_of_tag(const json_t *tag) {
    for (size_t i = 0; json_is_string(tag) && i < TC_COUNT_OF(code_names); i++) {
        if (tc_starts_with(json_string_value(tag), code_names[i])) {
            return (tc_note_code)i;
        }
    }
    return TC_NOTE_CAUTION;
}

const char *tc_note_text(const json_t *note) {
    const char *text = json_string_value(sentence_of(note));
    return text ? text : "";
}

const char *tc_note_key(const json_t *note) {
    const char *tag = json_string_value(json_array_get(note, TAG)), *colon = tag ? strchr(tag, ':') : NULL;
    return colon ? colon + 1 : NULL;
}

tc_note_code tc_note_code_of(const json_t *note) {
    return code_of_tag(json_array_get(note, TAG));
}

tc_note_code tc_assumption_code(const json_t *result, size_t index) {
    return code_of_tag(json_array_get(json_object_get(result, "assumption_codes"), index));
}

static bool holds(const json_t *notes, const char *sentence) {
    for (size_t i = 0; i < json_array_size(notes); i++) {
        if (strcmp(tc_note_text(json_array_get(notes, i)), sentence) == 0) {
            return true;
        }
    }
    return false;
}

void tc_note_as(json_t *notes, tc_note_code code, const char *key, const char *format, ...) {
    if (!notes) {
        return;
    }
    tc_text text = {0};
    va_list args;
    va_start(args, format);
    tc_text_vprintf(&text, format, args);
    va_end(args);
    if (!holds(notes, tc_text_string(&text))) {
        json_t *note = json_array();
        json_array_append_new(note, tc_json_string(tc_text_string(&text)));
        text.length = 0;
        tc_text_puts(&text, code_names[code]);
        tc_text_puts(&text, key ? ":" : "");
        tc_text_puts(&text, key ? key : "");
        json_array_append_new(note, json_string_nocheck(tc_text_string(&text)));
        json_array_append_new(notes, note);
    }
    tc_text_free(&text);
}

void tc_notes_merge(json_t *notes, const json_t *more) {
    for (size_t i = 0; notes && i < json_array_size(more); i++) {
        if (!holds(notes, tc_note_text(json_array_get(more, i)))) {
            json_array_append(notes, json_array_get(more, i));
        }
    }
}

void tc_notes_put(json_t *result, const json_t *notes) {
    json_t *sentences = json_array(), *tags = json_array();
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        json_t *tag = json_array_get(note, TAG);
        json_array_append(sentences, sentence_of(note));
        json_array_append_new(tags,
                              tag ? json_incref(tag) : json_string_nocheck(code_names[TC_NOTE_CAUTION]));
    }
    json_object_set_new_nocheck(result, "assumptions", sentences);
    json_object_set_new_nocheck(result, "assumption_codes", tags);
}

void tc_notes_settle(json_t *result) {
    const json_t *notes = json_object_get(result, "assumptions");
    for (size_t i = 0; i < json_array_size(notes); i++) {
        if (json_is_array(json_array_get(notes, i))) {
            tc_notes_put(result, notes);
            return;
        }
    }
}
