#include "job/modules.h"

#include <stdio.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* Where most of transformers' classes keep everything but their head. */
static const char root[] = "model.";

static const char *stem(const tc_block *block) {
    return block->path ? block->path : block->layer ? block->name : "";
}

static int stem_length(const tc_block *block) {
    return (int)strcspn(stem(block), " ");
}

static bool same_stack(const tc_block *a, const tc_block *b) {
    return a->layer && b->layer && stem_length(a) == stem_length(b) &&
           strncmp(stem(a), stem(b), (size_t)stem_length(a)) == 0;
}

int64_t tc_layer_index(const tc_graph *graph, const tc_block *block, int64_t repeat) {
    if (block->path) {
        return block->indexes ? block->indexes[repeat] : block->first_index + repeat;
    }
    for (const tc_block *other = graph->blocks; other < block; other++) {
        repeat += same_stack(other, block) ? other->repeat : 0;
    }
    return repeat;
}

int64_t tc_stack_depth(const tc_graph *graph, const tc_block *block) {
    int64_t depth = 0;
    for (const tc_block *other = graph->blocks; other < graph->blocks + graph->block_count; other++) {
        depth += same_stack(other, block) ? other->repeat : 0;
    }
    return depth;
}

void tc_module_path_of(tc_module_path *out, const tc_graph *graph, const tc_block *block, int64_t repeat,
                       const char *name) {
    if (block->layer) {
        snprintf(out->text, sizeof out->text, "%.*s.%lld.%s", stem_length(block), stem(block),
                 (long long)tc_layer_index(graph, block, repeat), name);
    } else if (*stem(block)) {
        snprintf(out->text, sizeof out->text, "%s.%s", stem(block), name);
    } else {
        snprintf(out->text, sizeof out->text, "%s", name);
    }
}

bool tc_is_pattern(const char *item) {
    return strpbrk(item, "*+?[](){}|^$\\") != NULL;
}

/* The limit is far above what a sane pattern needs for a module's path. */
static pcre2_code *compile(const char *item, tc_match how, int *error) {
    static const char *const starts[] = {
        [TC_MATCH_MODULE] = "^", [TC_MATCH_END] = "(?:^|\\.)", [TC_MATCH_WITHIN] = ""};
    tc_text source = {0};
    PCRE2_SIZE at;
    tc_text_printf(&source, "(*LIMIT_MATCH=20000)%s(?:%s)%s", starts[how], item,
                   how == TC_MATCH_WITHIN ? "" : "$");
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)tc_text_string(&source), source.length, 0, error, &at, NULL);
    tc_text_free(&source);
    return code;
}

tc_status tc_check_pattern(const char *item, const char *key, tc_error *err) {
    int error;
    pcre2_code *code = compile(item, TC_MATCH_MODULE, &error);
    if (code) {
        pcre2_code_free(code);
        return TC_OK;
    }
    PCRE2_UCHAR message[160];
    pcre2_get_error_message(error, message, sizeof message);
    return tc_bad_input(err, "%s: \"%.120s\" is neither a module's name nor a regular expression (%s)", key,
                        item, (const char *)message);
}

static bool pattern_matches(const char *path, const char *item, tc_match how) {
    char rooted[TC_MODULE_PATH_SIZE + sizeof root + sizeof ".weight"];
    path += tc_starts_with(path, root) ? strlen(root) : 0;
    snprintf(rooted, sizeof rooted, "%s%s%s", root, path, how == TC_MATCH_WITHIN ? ".weight" : "");
    int error;
    pcre2_code *code = compile(item, how, &error);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    bool found = false;
    for (size_t from = 0; code && match && !found && from <= strlen(root); from += strlen(root)) {
        found = pcre2_match(code, (PCRE2_SPTR)rooted + from, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL) >= 0;
    }
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    return found;
}

bool tc_module_matches(const char *path, const char *item, tc_match how) {
    if (tc_is_pattern(item)) {
        return pattern_matches(path, item, how);
    }
    item += tc_starts_with(item, root) && !tc_starts_with(path, root) ? strlen(root) : 0;
    size_t length = strlen(item);
    length -= tc_ends_with(item, ".weight") ? strlen(".weight") : tc_ends_with(item, ".");
    for (const char *part = path; part; part = strchr(part, '.'), part = part ? part + 1 : NULL) {
        if (strncmp(part, item, length) == 0 &&
            (part[length] == '\0' || (how == TC_MATCH_WITHIN && part[length] == '.'))) {
            return true;
        }
    }
    return false;
}
