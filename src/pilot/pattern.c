#include "pilot/pattern.h"

#include "base/scan.h"

#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MATCH_LIMIT = 1000000, HEAP_LIMIT_KIB = 16 << 10 };

struct tc_pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    const PCRE2_SIZE *offsets;
    const char *text;
    bool native;
    int result;
};

tc_status tc_pattern_compile(tc_pattern **out, const char *source, tc_error *err) {
    int code;
    PCRE2_SIZE at;
    pcre2_code *compiled = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED, 0, &code, &at, NULL);
    if (!compiled) {
        PCRE2_UCHAR message[160];
        pcre2_get_error_message(code, message, sizeof message);
        return tc_bad_input(err, "the pattern \"%s\" is wrong at character %zu: %s", source, (size_t)at,
                            (const char *)message);
    }
    tc_pattern *pattern = calloc(1, sizeof *pattern);
    if (!pattern) {
        pcre2_code_free(compiled);
        return tc_no_memory(err);
    }
    pattern->code = compiled;
    pattern->match = pcre2_match_data_create_from_pattern(compiled, NULL);
    pattern->limits = pcre2_match_context_create(NULL);
    if (!pattern->match || !pattern->limits) {
        tc_pattern_free(pattern);
        return tc_no_memory(err);
    }
    pcre2_set_match_limit(pattern->limits, MATCH_LIMIT);
    pcre2_set_heap_limit(pattern->limits, HEAP_LIMIT_KIB);
    pattern->native = pcre2_jit_compile(compiled, PCRE2_JIT_COMPLETE) == 0;
    pattern->offsets = pcre2_get_ovector_pointer(pattern->match);
    *out = pattern;
    return TC_OK;
}

void tc_pattern_free(tc_pattern *pattern) {
    if (pattern) {
        pcre2_code_free(pattern->code);
        pcre2_match_data_free(pattern->match);
        pcre2_match_context_free(pattern->limits);
        free(pattern);
    }
}

bool tc_pattern_find(tc_pattern *pattern, const char *text, size_t length, size_t from) {
    pattern->text = text;
    pattern->result = (pattern->native ? pcre2_jit_match : pcre2_match)(
        pattern->code, (PCRE2_SPTR)text, length, from, 0, pattern->match, pattern->limits);
    return pattern->result > 0;
}

bool tc_pattern_gave_up(const tc_pattern *pattern) {
    return pattern->result < PCRE2_ERROR_NOMATCH;
}

const char *tc_group(const tc_pattern *pattern, int group) {
    bool set = group < pattern->result && pattern->offsets[2 * group] != PCRE2_UNSET;
    return set ? pattern->text + pattern->offsets[2 * group] : NULL;
}

size_t tc_group_length(const tc_pattern *pattern, int group) {
    return tc_group(pattern, group) ? pattern->offsets[2 * group + 1] - pattern->offsets[2 * group] : 0;
}

const char *tc_match_end(const tc_pattern *pattern) {
    return pattern->text + pattern->offsets[1];
}

double tc_group_number(const tc_pattern *pattern, int group) {
    return tc_number_at(tc_group(pattern, group));
}

void tc_group_copy(char *out, size_t size, const tc_pattern *pattern, int group) {
    size_t length = tc_group_length(pattern, group);
    length = length < size ? length : size - 1;
    memcpy(out, length > 0 ? tc_group(pattern, group) : "", length);
    out[length] = '\0';
}

const char *tc_pattern_name(const tc_pattern *pattern, size_t index, int *group) {
    uint32_t count, entry_size;
    PCRE2_SPTR table;
    pcre2_pattern_info(pattern->code, PCRE2_INFO_NAMECOUNT, &count);
    if (index >= count) {
        return NULL;
    }
    pcre2_pattern_info(pattern->code, PCRE2_INFO_NAMEENTRYSIZE, &entry_size);
    pcre2_pattern_info(pattern->code, PCRE2_INFO_NAMETABLE, &table);
    PCRE2_SPTR entry = table + index * entry_size;
    *group = entry[0] << 8 | entry[1];
    return (const char *)entry + 2;
}
