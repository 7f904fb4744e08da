#include "base/pasted.h"

#include <fnmatch.h>
#include <string.h>

enum { LONGEST_PROMPT = 200, LINES_BEFORE_FENCE = 10 };

static bool is_fence(const char *line) {
    line += strspn(line, " ");
    return tc_starts_with(line, "```") || tc_starts_with(line, "~~~\n") || strcmp(line, "~~~") == 0;
}

static bool is_prompt(const char *line) {
    /* "$ 2.50" is a price, so a command must start with a letter or a path. */
    static const char *const patterns[] = {
        "[$%>] ",      "[$%>] [a-zA-Z./~]*", "❯ *",       "➜ *",         ">>> *",
        "In [[]*]: *", "Out[[]*]: ",         "PS *> *",   "[A-Z]:\\*>*", "*sh-[0-9].[0-9][$#] *",
        "*@*:*[$#] *", "[[]*@*][$#] *",      "*@* [$%] *"};
    char start[LONGEST_PROMPT + 2];
    if (*line == '(' && line[strcspn(line, ",;)\n")] == ')') { /* "(base) " */
        line += strcspn(line, ")") + 1;
    }
    line += strspn(line, " ");
    /* Only the part before any separator counts, so that no row of a table is taken for a prompt. */
    size_t length = strcspn(line, ",;|\t\"\n");
    bool whole = line[length] == '\0' || line[length] == '\n';
    length = length < LONGEST_PROMPT ? length : LONGEST_PROMPT;
    memcpy(start, line, length);
    memcpy(start + length, whole ? " " : "|", 2);
    start[length + 1 - (whole && length > 0 && start[length - 1] == ' ')] = '\0';
    for (size_t i = 0; i < TC_COUNT_OF(patterns); i++) {
        if (fnmatch(patterns[i], start, FNM_NOESCAPE) == 0) {
            return true;
        }
    }
    return false;
}

bool tc_is_pasted_line(const char *line) {
    return *line != '{' && (is_fence(line) || is_prompt(line));
}

static char *next_line(char *line) {
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

static bool is_droppable(const char *line) {
    const char *first = line + strspn(line, " \t");
    return *first == '\n' || *first == '\0' || tc_is_pasted_line(line);
}

/* Narrows the content to a block that is the only one, under a few lines of prose. */
static void find_block(char **start, char **end) {
    char *open = *start;
    for (int line = 0; !is_fence(open); line++, open = next_line(open)) {
        if (line == LINES_BEFORE_FENCE) {
            return;
        }
    }
    char *inside = next_line(open), *close = inside;
    while (*close && !is_fence(close)) {
        close = next_line(close);
    }
    bool names_language = open[strspn(open, " `~")] > ' ';
    if (*close ? !strstr(next_line(close), "```") : names_language) {
        *start = inside;
        *end = close;
    }
}

void tc_drop_pasted(tc_text *text, size_t from) {
    if (text->length == from) {
        return;
    }
    char *first = text->data + from, *start = first, *end = text->data + text->length;
    find_block(&start, &end);
    while (start < end && is_droppable(start)) {
        start = next_line(start);
    }
    for (char *last = end; last > start;) {
        last--;
        while (last > start && last[-1] != '\n') {
            last--;
        }
        if (!is_droppable(last)) {
            break;
        }
        end = tc_is_pasted_line(last) ? last : end;
    }
    char *out = first;
    for (const char *at = first; at < start; at++) {
        if (*at == '\n') {
            *out++ = '\n';
        }
    }
    memmove(out, start, (size_t)(end - start));
    text->length = (size_t)(out - text->data) + (size_t)(end - start);
    text->data[text->length] = '\0';
}
