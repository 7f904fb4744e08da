#include "base/paths.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define BEFORE_WORD " \t\n\"'`=(:,;[<>"
#define AFTER_WORD " \t\n\"'`=():,;[]<>"

enum { MOST_SPACES = 3, LONGEST_PATH = 4096 };

static bool is_separator(char byte) {
    return byte == '/' || byte == '\\';
}

/* The length of what marks the start of a path: /, ~, ./, ../, C:\, \\ or file:. */
static size_t root_length(const char *at) {
    if (strncasecmp(at, "file:", strlen("file:")) == 0 && is_separator(at[5])) {
        size_t length = 5 + strspn(at + 5, "/");
        return length + (isalpha((unsigned char)at[length]) && at[length + 1] == ':' ? 2 : 0);
    }
    if (isalpha((unsigned char)at[0]) && at[1] == ':' && is_separator(at[2])) {
        return 2;
    }
    size_t dots = at[0] != '.' ? 0 : at[1] != '.' ? 1 : 2;
    return at[0] == '~' ? 1 : is_separator(at[dots]) && at[dots + 1] && at[dots + 1] != ' ' ? dots + 1 : 0;
}

static size_t count_separators(const char *word, size_t length) {
    size_t count = 0;
    for (size_t i = 0; i < length; i++) {
        count += is_separator(word[i]);
    }
    return count;
}

static bool ends_in_extension(const char *word, size_t length) {
    size_t start = length;
    while (start > 0 && isalnum((unsigned char)word[start - 1])) {
        start--;
    }
    return start > 0 && start < length && word[start - 1] == '.' && isalpha((unsigned char)word[start]);
}

/* A path goes on past a space if one of the next few words holds a separator and starts no path of its own.
 */
static const char *path_end(const char *at) {
    const char *end = at + strcspn(at, AFTER_WORD), *next = end;
    for (int spaces = 0; *next == ' ' && spaces < MOST_SPACES && !root_length(next + 1) &&
                         !ends_in_extension(at, (size_t)(end - at));
         spaces++) {
        size_t length = strcspn(++next, AFTER_WORD);
        if (count_separators(next, length) > 0) {
            end = next + length;
            spaces = -1;
        }
        next += length;
    }
    return end;
}

/* Where the path that starts at `at` ends, or NULL. In quotes, or alone in the text, it may hold anything. */
static const char *find_path(const char *text, const char *at, bool is_path) {
    size_t root = root_length(at);
    if (root && at > text && strchr("\"'`", at[-1])) {
        const char *closing = memchr(at, at[-1], strnlen(at, LONGEST_PATH));
        return closing ? closing : path_end(at + root);
    }
    if (root) {
        bool alone = at == text && !strpbrk(at + root, ":,") && !strstr(at, " /") && !strstr(at, " \\");
        return alone ? at + strlen(at) : path_end(at + root);
    }
    size_t length = strcspn(at, AFTER_WORD), depth = count_separators(at, length);
    if (depth == 0) {
        return NULL;
    }
    const char *end = path_end(at);
    bool has_letter = false;
    for (size_t i = 0; i < length; i++) {
        has_letter |= isalpha((unsigned char)at[i]) != 0;
    }
    return has_letter && (is_path || depth > 1 || ends_in_extension(at, (size_t)(end - at))) ? end : NULL;
}

/* A web address, or a model's name with its source before it. */
static size_t address_length(const char *at) {
    static const char *const starts[] = {"http://", "https://", "hf:", "timm:"};
    for (size_t i = 0; i < TC_COUNT_OF(starts); i++) {
        if (tc_starts_with(at, starts[i])) {
            return strcspn(at, " \t\n\"'");
        }
    }
    return 0;
}

static bool starts_word(const char *text, const char *at) {
    return (at == text || strchr(BEFORE_WORD, at[-1])) && !strchr(BEFORE_WORD, *at);
}

bool tc_paths_have_root(const char *text) {
    for (const char *at = text; *at; at++) {
        if (starts_word(text, at) && root_length(at)) {
            return true;
        }
    }
    return false;
}

void tc_paths_shorten(tc_text *out, const char *text, bool is_path) {
    for (const char *at = text; *at;) {
        bool starts = starts_word(text, at);
        size_t address = starts ? address_length(at) : 0;
        const char *end = starts && !address ? find_path(text, at, is_path) : NULL, *last = end;
        if (!end) {
            end = at + (address ? address : 1);
            last = at;
        } else {
            while (last > at && is_separator(last[-1])) {
                last--;
            }
            while (last > at && !is_separator(last[-1])) {
                last--;
            }
        }
        tc_text_append(out, last, (size_t)(end - last));
        at = end;
    }
}

const char *tc_path_file_name(const char *path) {
    const char *last = path + strlen(path);
    while (last > path && !is_separator(last[-1])) {
        last--;
    }
    return !address_length(path) && ends_in_extension(last, strcspn(last, ":")) ? last : path;
}
