#include "pilot/general/writer.h"

#include "base/units.h"

#include <string.h>

enum { CHECKED_LINES = 300, CHECKED_OF_OTHERS = 4 };

#define ANY_NUMBER "[-+]?(?:[\\d.]+(?:[eE][-+]?\\d+)?|[nN]a[nN]|inf)"
#define UNIT_OF_TIME "(?:[dhms]|ms|us|\xC2\xB5s|msecs?|secs?|seconds?|mins?|minutes?|hrs?|hours?|days?)"

static const tc_pick *pick_of(const tc_picks *picks, uint64_t key) {
    for (size_t i = 0; i < picks->count; i++) {
        if (picks->at[i].key == key) {
            return &picks->at[i];
        }
    }
    return NULL;
}

static bool is_bar_glyph(const char *at) {
    return *at == '\xE2' || (*at && strchr("=#>.*-", *at) && at[1] && strchr("=#>.*- ", at[1]) && at[2] &&
                             strchr("=#>.*-", at[2]));
}

/* Text as itself, but for what varies: padding, the digits in a word, and a bar. */
static void write_text(tc_text *out, const char *at, const char *end) {
    while (at < end) {
        const char *start = at;
        if (*at == ' ' || *at == '\t') {
            at = tc_skip_spaces(at);
            tc_text_puts(out, tc_ends_with(tc_text_string(out), "\\s*") ? "" : "\\s*");
        } else if (tc_is_digit(*at)) {
            at += strspn(at, "0123456789");
            tc_text_puts(out, "\\d+");
        } else if (is_bar_glyph(at)) {
            while (at < end && !tc_is_letter(*at) && !tc_is_digit(*at)) {
                at++;
            }
            tc_text_puts(out, "\\W*?");
        } else {
            tc_text_puts(out, strchr("\\^$.|?*+()[]{}", *start) ? "\\" : "");
            /* So that the pattern can stand between a shell's single quotes. */
            tc_text_append(out, *start == '\'' ? "\\x27" : start, *start == '\'' ? strlen("\\x27") : 1);
            at++;
        }
    }
}

static void write_stamp(tc_text *out, const char *at, const char *end) {
    while (at < end) {
        size_t digits = strspn(at, "0123456789"), length = digits;
        while (digits == 0 && tc_is_letter(at[length])) {
            length++;
        }
        bool fraction = (*at == '.' || *at == ',') && at[-3] == ':';
        if (fraction) {
            tc_text_puts(out, *at == '.' ? "(?:\\.\\d+)?" : "(?:,\\d+)?");
            length = 1 + strspn(at + 1, "0123456789");
        } else if (length > 0) {
            tc_text_puts(out, digits ? "\\d+" : length == 1 && *at == 'T' ? "T" : "[A-Za-z]+");
        } else {
            length = *at == ' ' ? strspn(at, " ") : 1;
            tc_text_printf(out, *at == ' ' ? "%c+" : *at == '.' ? "\\%c" : "%c", *at);
        }
        at += length;
    }
}

static void write_value(tc_text *out, const tc_figure *figure, const tc_pick *pick, bool roomy) {
    bool is_time_of_day = pick && strcmp(pick->group, "time") == 0 && figure->form == TC_FORM_CLOCK;
    if (figure->form == TC_FORM_STAMP || is_time_of_day) {
        write_stamp(out, figure->start, figure->end);
    } else if (figure->form == TC_FORM_NUMBER) {
        bool counts = pick &&
                      (strstr(pick->group, "steps") ? !strstr(pick->group, "per")
                                                    : !strchr(pick->group, '_') || *pick->group == 'b') &&
                      strcmp(pick->group, "time") != 0;
        tc_text_puts(out, roomy ? (pick ? "\\d+(?:,\\d{3})*(?:\\.\\d+)?(?:e[-+]?\\d+)?"
                                        : "(?:\\d+,(?=\\d{3}))*" ANY_NUMBER)
                          : !pick && !(figure->value >= 0 &&
                                       !memchr(figure->start, 'e', (size_t)(figure->end - figure->start)))
                              ? ANY_NUMBER
                          : counts && figure->resolution == 1 ? "\\d+"
                                                              : "[\\d.]+");
    } else if (roomy) {
        tc_text_puts(out, "(?:\\d[\\d.,]* ?" UNIT_OF_TIME
                          "(?![a-z])(?:[ :,]*(?=\\d+(?::\\d\\d|[\\d.]* ?" UNIT_OF_TIME
                          "\\b|[hms]\\d)))?|\\d+(?::\\d\\d)+(?:\\.\\d+)?)+");
    } else if (figure->form == TC_FORM_CLOCK) {
        tc_text_puts(out, "(?:\\d+ days?, )?\\d+:[\\d:.]*\\d");
    } else if (figure->start + strspn(figure->start, "0123456789. ") + strlen("seconds") < figure->end ||
               strcspn(figure->start + strspn(figure->start, "0123456789. "), "0123456789") <
                   (size_t)(figure->end - figure->start) - strspn(figure->start, "0123456789. ")) {
        tc_text_puts(out, "(?:[\\d.]+ ?[a-z]+ ?)*[\\d.]+ ?[a-z]+");
    } else {
        tc_text_puts(out, "[\\d.]+ ?[a-z]+");
    }
}

static void write_figure(tc_text *out, const tc_figure *figure, const tc_pick *pick, bool roomy) {
    if (pick) {
        tc_text_printf(out, "(?<%s>", pick->group);
    }
    write_value(out, figure, pick, roomy);
    tc_text_puts(out, pick ? ")" : "");
    if (figure->form == TC_FORM_STAMP && figure->unit_end > figure->end) {
        tc_text_puts(out, "[-+Z][\\d:]*");
    } else {
        write_text(out, figure->end, figure->unit_end);
    }
}

static void write_label(tc_text *out, const char *from, const tc_figure *figure) {
    write_text(out, from, figure->start);
    bool padded =
        figure->form == TC_FORM_NUMBER && from < figure->start && strchr(":=[(/", figure->start[-1]);
    tc_text_puts(out, padded && !tc_ends_with(tc_text_string(out), "\\s*") ? "\\s*" : "");
}

/* Each picked figure goes by its name. One without a name goes by the figures before it, back to one with. */
static void write_loosely(tc_text *out, const tc_figures *line, const tc_picks *picks, bool roomy) {
    size_t written = 0;
    for (size_t i = 0; i < line->count; i++) {
        if (!pick_of(picks, line->at[i].key)) {
            continue;
        }
        size_t from = i;
        tc_meaning meaning;
        bool stands_alone;
        for (;; from--) {
            const tc_figure *figure = &line->at[from];
            meaning = tc_meaning_of(figure, "");
            stands_alone =
                figure->form == TC_FORM_STAMP || (figure->unit_end > figure->end && !meaning.named);
            if (meaning.named || stands_alone || from == written) {
                break;
            }
        }
        const tc_figure *first = &line->at[from];
        const char *start = stands_alone && !meaning.named ? first->start
                            : meaning.named                ? meaning.name
                                                           : first->label;
        start = first->form == TC_FORM_STAMP && from == 0 ? first->start : start;
        bool joins = start == first->label && (from > 0 || !meaning.named) && from == written;
        tc_text_puts(out, joins         ? (from == 0 && first->form != TC_FORM_STAMP ? "^\\s*" : "")
                          : written > 0 ? ".*?"
                                        : "");
        tc_text_puts(out,
                     !joins && (tc_is_letter(*start) || tc_is_digit(*start) || *start == '_') ? "\\b" : "");
        for (size_t j = from; j <= i; j++) {
            write_label(out, j == from ? start : line->at[j].label, &line->at[j]);
            write_figure(out, &line->at[j], pick_of(picks, line->at[j].key), roomy);
        }
        written = i + 1;
    }
}

/* The whole line, as far as the first word after the last picked figure. */
static void write_strictly(tc_text *out, const tc_figures *line, const tc_picks *picks, bool roomy) {
    size_t last = line->count - 1;
    while (!pick_of(picks, line->at[last].key)) {
        last--;
    }
    tc_text_puts(out, "^\\s*");
    for (size_t i = 0; i <= last; i++) {
        write_label(out, line->at[i].label, &line->at[i]);
        write_figure(out, &line->at[i], pick_of(picks, line->at[i].key), roomy);
    }
    if (last + 1 < line->count) {
        write_text(out, line->at[last + 1].label, line->at[last + 1].start);
    } else {
        tc_text_puts(out, "(?!.*\\d)");
    }
}

static tc_label separator_of(const tc_line_kind *kind) {
    return kind->separator == '\t'  ? (tc_label){"\\t"}
           : kind->separator == '|' ? (tc_label){"\\|"}
                                    : (tc_label){{kind->separator}};
}

/* Passes over so many cells. A roomy pattern allows for quotes and padding. */
static void write_cells(tc_text *out, const tc_line_kind *kind, uint64_t count, bool roomy) {
    tc_label mark = separator_of(kind);
    if (count > 0 && kind->separator == ' ') {
        tc_text_printf(out, "(?:\\S+\\s+){%d}", (int)count);
    } else if (count > 0 && roomy) {
        tc_text_printf(out, "(?:(?: *\"[^\"]*\")?[^%s\"]*%s){%d}", mark.text, mark.text, (int)count);
    } else if (count > 0) {
        tc_text_printf(out, "(?:[^%s]*%s){%d}", mark.text, mark.text, (int)count);
    }
}

static void write_cell(tc_text *out, const tc_line_kind *kind, const char *group, const char *first,
                       bool roomy) {
    tc_label mark = separator_of(kind);
    if (kind->separator == ' ') {
        tc_text_printf(out, "(?<%s>%s\\S*+)\\s*", group, first);
    } else if (roomy) {
        tc_text_printf(out, " *\"?(?<%s>(?<=\")%s[^\"]*|%s[^%s]*?)\"? *(?:%s|$)", group, first, first,
                       mark.text, mark.text);
    } else {
        tc_text_printf(out, "(?<%s>%s[^%s ]*+)(?:%s|$)", group, first, mark.text, mark.text);
    }
}

static void write_row(tc_text *out, const tc_line_kind *kind, const tc_figures *row, const tc_picks *picks,
                      bool roomy) {
    uint64_t column = 0;
    tc_text_puts(out, kind->separator == ' ' ? "^\\s*" : "^");
    for (const tc_figure *figure = row->at; figure < row->at + row->count; figure++) {
        const tc_pick *pick = pick_of(picks, figure->key);
        if (pick) {
            write_cells(out, kind, figure->key - column, roomy);
            if (figure->unit_end > figure->end && figure->form != TC_FORM_STAMP) {
                tc_text_puts(out, roomy ? " *\"?" : "");
                write_figure(out, figure, pick, false);
                tc_text_printf(out, kind->separator == ' ' ? "\\s*" : "\"? *%s?", separator_of(kind).text);
            } else {
                write_cell(out, kind, pick->group,
                           tc_is_digit(*figure->start) ? "\\d" : "(?:[A-Z]\\w+,? +)+\\d", roomy);
            }
            column = figure->key + 1;
        }
    }
}

void tc_write_metric_pattern(tc_text *out, const tc_line_kind *kind, const tc_column *column) {
    if (kind->header) {
        tc_text_puts(out, kind->separator == ' ' ? "^\\s*" : "^");
        write_cells(out, kind, column->key, true);
        write_cell(out, kind, "value", "-?\\d", true);
        return;
    }
    tc_text_puts(out, "(?<![\\w/])(?<!val )(?<!test )(?<!valid )");
    write_text(out, column->meaning.name, column->meaning.name_end);
    tc_text_puts(out, "[\\s:=\"']+(?<value>-?[\\d.]*\\d(?:[eE][-+]?\\d+)?)");
}

static size_t count_picked(const tc_figures *line, const tc_picks *picks) {
    size_t count = 0;
    for (size_t i = 0; i < line->count; i++) {
        count += pick_of(picks, line->at[i].key) && !isnan(line->at[i].value);
    }
    return count;
}

static bool takes_the_figures(tc_pattern *pattern, const tc_figures *line, const tc_picks *picks,
                              bool is_row) {
    if (!tc_pattern_find(pattern, line->text, strlen(line->text), 0)) {
        return false;
    }
    for (const tc_figure *figure = line->at; figure < line->at + line->count; figure++) {
        const tc_pick *pick = pick_of(picks, figure->key);
        const char *name;
        int group;
        for (size_t i = 0; pick && (name = tc_pattern_name(pattern, i, &group)); i++) {
            const char *start = tc_group(pattern, group);
            if (strcmp(name, pick->group) == 0 &&
                (start != figure->start ||
                 (!is_row && start + tc_group_length(pattern, group) != figure->end))) {
                return false;
            }
        }
    }
    return true;
}

typedef enum { WRONG, TAKES_OTHERS_TOO, RIGHT } verdict;

/* Lines are checked throughout the window, since numbers gain digits and commas as a run goes on. */
static verdict check(const char *source, const tc_window *window, const tc_line_kind *kind,
                     const tc_picks *picks) {
    tc_pattern *pattern;
    if (tc_pattern_compile(&pattern, source, NULL) != TC_OK) {
        return WRONG;
    }
    tc_figures line;
    size_t tried = 0, missed = 0, misread = 0, seen = 0, others = 0;
    for (int at = kind->first; at >= 0; at = window->lines[at].next) {
        if (seen++ % (kind->count / CHECKED_LINES + 1) != 0 || window->lines[at].may_be_cut) {
            continue;
        }
        tc_window_figures(&line, window, at);
        bool whole = count_picked(&line, picks) == picks->count;
        bool right = whole && takes_the_figures(pattern, &line, picks, kind->header);
        tried += whole;
        missed += whole && !right;
        misread += whole && !right && tc_pattern_find(pattern, line.text, strlen(line.text), 0);
    }
    for (const tc_line_kind *other = window->kinds; other < window->kinds + window->kind_count; other++) {
        int at = other == kind ? -1 : other->first;
        for (int i = 0; at >= 0 && i < CHECKED_OF_OTHERS; i++, at = window->lines[at].next) {
            others += tc_pattern_find(pattern, tc_window_text(window, at), window->lines[at].length, 0);
        }
    }
    tc_pattern_free(pattern);
    return 20 * missed > tried || 100 * misread > tried ? WRONG : others > 0 ? TAKES_OTHERS_TOO : RIGHT;
}

/* The last line that has all the figures, since the first is often unlike the rest. */
static bool find_sample(tc_figures *out, const tc_window *window, const tc_line_kind *kind,
                        const tc_picks *picks) {
    int found = -1;
    size_t seen = 0;
    for (int at = kind->first; at >= 0 && (found < 0 || seen < 8); at = window->lines[at].next, seen++) {
        tc_window_figures(out, window, at);
        found = count_picked(out, picks) == picks->count && (found < 0 || !window->lines[at].may_be_cut)
                    ? at
                    : found;
    }
    if (found >= 0) {
        tc_window_figures(out, window, found);
    }
    return found >= 0;
}

bool tc_write_pattern(tc_text *out, const tc_window *window, const tc_line_kind *kind,
                      const tc_picks *picks) {
    tc_figures sample;
    tc_text_clear(out);
    if (picks->count == 0 || !find_sample(&sample, window, kind, picks)) {
        return false;
    }
    tc_text tried = {0};
    verdict best = WRONG;
    /* A log longer than the window may yet come to numbers of another form. */
    for (int way = tc_window_is_full(window); way < 4 && best != RIGHT;
         way += 1 + tc_window_is_full(window)) {
        tc_text_clear(&tried);
        if (kind->header) {
            write_row(&tried, kind, &sample, picks, way % 2);
        } else {
            (way < 2 ? write_loosely : write_strictly)(&tried, &sample, picks, way % 2);
        }
        verdict its = check(tc_text_string(&tried), window, kind, picks);
        if (its > best) {
            best = its;
            tc_text_clear(out);
            tc_text_puts(out, tc_text_string(&tried));
        }
    }
    tc_text_free(&tried);
    return best != WRONG;
}
