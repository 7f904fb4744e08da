#include "bench/wordvec/scores.h"

#include "base/memory.h"
#include "bench/wordvec/search.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    double questions, answered, correct;
} section;

typedef struct {
    section *sections;
    tc_analogy *known; /* the questions whose four words all have vectors */
    size_t section_count, section_capacity, known_count, known_capacity;
    size_t bad_lines, first_bad_line;
    tc_arena names;
} test_set;

static bool open_section(test_set *set, const char *name) {
    name = tc_arena_copy(&set->names, name);
    if (!name ||
        !tc_reserve(&set->sections, &set->section_capacity, set->section_count + 1, sizeof(section))) {
        return false;
    }
    set->sections[set->section_count++] = (section){name};
    return true;
}

/* False without memory. */
static bool take_question(test_set *set, const tc_scoring *scoring, char *line, size_t number) {
    size_t rows[4], count = 0;
    bool known = true;
    for (char *rest, *word = strtok_r(line, " \t", &rest); word;
         word = strtok_r(NULL, " \t", &rest), count++) {
        if (count < 4) {
            rows[count] = tc_vectors_find(scoring->vectors, word);
            known = known && rows[count] != TC_NO_WORD;
        }
    }
    if (count != 4) {
        set->first_bad_line = set->bad_lines++ ? set->first_bad_line : number;
        return true;
    }
    if ((set->section_count == 0 && !open_section(set, "(no section)")) ||
        !tc_reserve(&set->known, &set->known_capacity, set->known_count + 1, sizeof *set->known)) {
        return false;
    }
    size_t last = set->section_count - 1;
    set->sections[last].questions++;
    set->sections[last].answered += known || scoring->unknown_is_wrong;
    if (known) {
        set->known[set->known_count++] = (tc_analogy){{rows[0], rows[1], rows[2]}, TC_NO_WORD, rows[3], last};
    }
    return true;
}

static tc_status read_set(test_set *set, const tc_scoring *scoring, tc_lines *lines, tc_error *err) {
    for (char *line;;) {
        TC_TRY(tc_lines_next(lines, &line, err));
        if (!line) {
            return TC_OK;
        }
        line = tc_trim(line);
        if (*line == ':'
                ? !open_section(set, line + strspn(line, ": \t"))
                : *line && *line != '#' && !take_question(set, scoring, line, tc_lines_number(lines))) {
            return tc_no_memory(err);
        }
    }
}

static json_t *tally(const section *counts) {
    json_t *object = json_object();
    if (counts->name) {
        tc_json_set_string(object, "name", counts->name);
    }
    tc_json_set_number(object, "correct", counts->correct);
    tc_json_set_number(object, "answered", counts->answered);
    tc_json_set_number(object, "questions", counts->questions);
    tc_json_set_number(object, "accuracy", counts->correct / counts->answered);
    return object;
}

static tc_status mark(json_t **out, test_set *set, const char *path, tc_error *err) {
    section total = {0};
    for (size_t i = 0; i < set->known_count; i++) {
        set->sections[set->known[i].section].correct += set->known[i].answer == set->known[i].expected;
    }
    json_t *sections = json_array();
    for (size_t i = 0; i < set->section_count; i++) {
        total.questions += set->sections[i].questions;
        total.answered += set->sections[i].answered;
        total.correct += set->sections[i].correct;
        json_array_append_new(sections, tally(&set->sections[i]));
    }
    if (total.questions == 0) {
        json_decref(sections);
        return tc_bad_input(err, "%s holds no analogies: expected lines such as 'Athens Greece Oslo Norway'",
                            path);
    }
    *out = tally(&total);
    json_object_set_new(*out, "sections", sections);
    return TC_OK;
}

tc_status tc_score_analogies(json_t **out, const tc_scoring *scoring, const char *path, tc_error *err) {
    tc_lines *lines;
    test_set set = {0};
    TC_TRY(tc_lines_open(&lines, path, err));
    tc_status status = read_set(&set, scoring, lines, err);
    tc_lines_close(lines);
    if (status == TC_OK) {
        status = tc_answer_analogies(set.known, set.known_count, scoring->vectors, err);
    }
    if (status == TC_OK) {
        status = mark(out, &set, path, err);
    }
    if (status == TC_OK && set.bad_lines) {
        tc_note(scoring->warnings, "%s:%zu: left out lines that are not four words (%zu in all)", path,
                set.first_bad_line, set.bad_lines);
    }
    free(set.sections);
    free(set.known);
    tc_arena_free(&set.names);
    return status;
}
