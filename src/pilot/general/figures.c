#include "pilot/general/figures.h"

#include "base/text.h"
#include "pilot/general/names.h"
#include "pilot/logs/times.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#define MONTH "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
#define WEEKDAY "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
#define FULL_DATE "\\d{4}[-/.]\\d\\d?[-/.]\\d\\d?|\\d\\d?[-/.]\\d\\d?[-/.]\\d{2,4}|\\d{8}"
#define NAMED_DATE WEEKDAY "(?:" MONTH "[ -] ?\\d\\d?(?:,? \\d{4})?|\\d\\d?[ /-]" MONTH "(?:[ /-]\\d{4})?)"
#define SHORT_DATE "(?<![a-z] )(?<![a-z]: )[0-3]\\d[-/][0-3]\\d|[IWEF]\\d{4}" /* the last is glog's */
#define SECONDS ":\\d\\d(?:\\.\\d+|,\\d{3}(?:\\d{3})?\\b(?!\\.))?"

const char tc_stamp_pattern[] =
    "\\G(?:(?:" FULL_DATE "|" NAMED_DATE ")[ T_,:-]{1,3}\\d\\d?:\\d\\d(?:" SECONDS ")?|(?:" SHORT_DATE
    ") \\d\\d:\\d\\d" SECONDS
    "|\\d\\d:\\d\\d:\\d\\d,\\d{3}\\b|\\d\\d?:\\d\\d:\\d\\d(?= ?[AP]M\\b))(?: ?[AP]M\\b)?";

static uint64_t mix(uint64_t hash, uint64_t value) {
    return (hash ^ value) * UINT64_C(0x100000001B3);
}

static bool is_word_part(const char *at) {
    return tc_is_letter(*at) || ((unsigned char)*at >= 0x80 && (unsigned char)*at < 0xC2) ||
           tc_is_word_byte(at);
}

static bool starts_no_number(const char *at) {
    return ((*at | 0x20) == 'n' || (*at | 0x20) == 'i') &&
           (strncasecmp(at, "nan", 3) == 0 || strncmp(at, "inf", 3) == 0) && !tc_is_letter(at[3]) &&
           at[3] != '_';
}

/* "it/s", "tokens per second" or, after a duration, "/step". */
static const char *skip_unit(const char *end, bool after_duration) {
    const char *at = end + (*end == ' '), *noun = at;
    while (!after_duration && tc_is_letter(*at)) {
        at++;
    }
    const char *under = *at == '/'                                 ? at + 1
                        : tc_starts_with(at, " per ")              ? at + strlen(" per ")
                        : at == noun && tc_starts_with(at, "per ") ? at + strlen("per ")
                                                                   : NULL;
    under = under ? under + (*under == ' ' && after_duration) : NULL;
    for (at = under; at && tc_is_letter(*at);) {
        at++;
    }
    if (at == under || *at == '_' || *tc_skip_spaces(at) == ':' || *tc_skip_spaces(at) == '=') {
        return end;
    }
    /* Between two figures, "it/s" belongs to the one that it touches; failing that, to the one before. */
    return after_duration || !isnan(tc_time_unit_s(under, (size_t)(at - under))) ? at : end;
}

/* In "loss 2.1 it/s 3.2" the unit names the next figure, since this one is called something else. */
static bool unit_names_next(const tc_figure *figure, const char *value_end, const char *unit_end) {
    if (*value_end != ' ' || unit_end == value_end || !tc_is_digit(unit_end[strspn(unit_end, " \t:=")])) {
        return false;
    }
    tc_figure bare = {figure->label, figure->start, figure->start, value_end, value_end};
    tc_meaning meaning = tc_meaning_of(&bare, "");
    bool wants_unit = meaning.times ? isnan(meaning.unit_s) : meaning.is_speed;
    return meaning.named && !wants_unit;
}

static bool scan_value(tc_figure *figure, const char *at) {
    figure->start = at;
    const char *end = at;
    tc_time_read time = tc_scan_duration(&end, NAN);
    if (!isnan(time.seconds)) {
        figure->form = end[-1] >= 'A' ? TC_FORM_DURATION : TC_FORM_CLOCK;
        figure->value = time.seconds, figure->resolution = time.resolution_s, figure->end = end;
        figure->unit_end = skip_unit(end, true);
        const char *number_end = at + strspn(at, "0123456789.,");
        bool cut_unit =
            figure->unit_end == end && ((*end == '/' && tc_is_letter(end[1])) || *tc_skip_spaces(end) == '=');
        if (!(*number_end == ' ' && cut_unit) && !unit_names_next(figure, number_end, figure->unit_end)) {
            return true;
        }
    }
    end = at;
    figure->form = TC_FORM_NUMBER;
    figure->value = tc_scan_grouped(&end, &figure->resolution);
    figure->end = end;
    figure->unit_end = skip_unit(end, false);
    figure->unit_end = unit_names_next(figure, end, figure->unit_end) ? end : figure->unit_end;
    figure->scaled = (*end | 0x20) == 'k' || *end == 'M';
    return end > at;
}

typedef struct {
    const char *text, *end;
    const char *next_colon; /* a timestamp has one soon after its start */
    tc_pattern *stamps;
} scanner;

static bool scan_stamp(tc_figure *figure, scanner *line, const char *at) {
    enum { LONGEST_DATE = 36 };
    if (line->next_colon && line->next_colon < at) {
        for (line->next_colon = at; (line->next_colon = strchr(line->next_colon + 1, ':'));) {
            if (tc_is_digit(line->next_colon[-1]) && tc_is_digit(line->next_colon[1])) {
                break;
            }
        }
    }
    if (!line->next_colon || line->next_colon - at > LONGEST_DATE ||
        !tc_pattern_find(line->stamps, line->text, (size_t)(line->end - line->text),
                         (size_t)(at - line->text))) {
        return false;
    }
    figure->form = TC_FORM_STAMP;
    figure->start = at;
    figure->end = figure->unit_end = tc_match_end(line->stamps);
    if (*figure->end == 'Z' ||
        (strchr("+-", *figure->end) && *figure->end && strspn(figure->end + 1, "0123456789:") >= 4)) {
        figure->unit_end += 1 + strspn(figure->end + 1, "0123456789:");
    }
    return true;
}

/* Digits belong to a word, as in top1 and rank0, unless it names a counter: step100. */
static const char *skip_word(const char *at, uint64_t *hash) {
    const char *word = at;
    for (; is_word_part(at) || *at == '_' || *at == '@' || tc_is_digit(*at); at++) {
        if (tc_is_digit(*at) && tc_is_letter(at[-1]) && tc_counter_word(word, (size_t)(at - word)) &&
            !tc_is_letter(at[strspn(at, "0123456789")])) {
            break;
        }
        *hash = tc_is_digit(*at) ? *hash : mix(*hash, (unsigned char)*at);
    }
    return at;
}

static bool follows_as_total(const tc_figure *figure) {
    const char *at = tc_skip_spaces(figure->label);
    at += *at == '/' ? 1 : tc_starts_with(at, "of") ? 2 : tc_starts_with(at, "out of") ? 6 : 0;
    return at > tc_skip_spaces(figure->label) && tc_skip_spaces(at) == figure->start;
}

/* Finds the next figure from *cursor on, and hashes the words before it. */
static bool next_figure(tc_figure *figure, scanner *line, const char **cursor, const char *end) {
    *figure = (tc_figure){.label = *cursor};
    for (const char *at = *cursor; at < end;) {
        bool digit = tc_is_digit(*at), word = !digit && (tc_is_word_byte(at) || *at == '_');
        bool number = digit || ((*at == '-' || *at == '.') && tc_is_digit(at[1]) &&
                                (at == line->text || strchr(" :=([,;\"'\t|", at[-1])));
        bool found = (digit || (*at >= 'A' && *at <= 'W')) && scan_stamp(figure, line, at);
        if (!found && word && starts_no_number(at)) {
            *figure = (tc_figure){figure->label, at, at, at + 3, at + 3, NAN, .key = figure->key};
            found = true;
        }
        if (found || (number && scan_value(figure, at))) {
            figure->label_end = figure->start;
            *cursor = figure->unit_end;
            return true;
        }
        at = word ? skip_word(at, &figure->key) : at + 1;
    }
    return false;
}

/* A figure without words is known by the one before it. */
static void settle_key(tc_figures *out, tc_figure *figure) {
    uint64_t before = out->count > 0 ? figure[-1].key : 0;
    figure->key = figure->key == 0 || figure->is_total ? mix(before, 1 + figure->is_total) : figure->key;
    for (size_t i = 0; i < out->count; i++) {
        figure->key += out->at[i].key == figure->key;
    }
}

void tc_figures_of_line(tc_figures *out, const char *text, tc_pattern *stamps) {
    scanner line = {text, text + strlen(text), strchr(text, ':'), stamps};
    out->text = text;
    out->count = 0;
    uint64_t words = 0, to_counter = 0, totals = 0;
    size_t counted = 0;
    tc_figure *figure = out->at;
    for (const char *at = text; out->count < TC_MOST_FIGURES && next_figure(figure, &line, &at, line.end);
         figure++) {
        words = figure->key ? mix(words, figure->key) : words;
        figure->is_total = out->count > 0 && figure[-1].resolution == 1 &&
                           figure[-1].form == TC_FORM_NUMBER && figure->form == TC_FORM_NUMBER &&
                           follows_as_total(figure);
        totals += figure->is_total;
        settle_key(out, figure);
        out->count++;
        if (figure->form == TC_FORM_NUMBER && tc_label_ends_in_counter(figure->label, figure->start)) {
            to_counter = words;
            counted = out->count;
        }
        counted += counted + 1 == out->count && figure->is_total;
    }
    words = out->count < TC_MOST_FIGURES ? mix(words, figure->key) : words;
    out->is_chore = out->count > 0 && tc_tells_of_chore(text, line.end);
    /* What follows the counters may differ from line to line, as when some add a validation loss. */
    out->kind = mix(mix(to_counter ? mix(to_counter, counted < out->count) : words, totals), out->is_chore);
}

static const char *cell_end(const char *at, char separator) {
    const char *close = *at == '"' ? strchr(at + 1, '"') : NULL;
    at = close ? close : at;
    return at + strcspn(at, separator == ' ' ? " \t" : (const char[]){separator, '\0'});
}

static const char *skip_padding(const char *at, char separator) {
    return at + strspn(at, separator == '\t' ? " " : " \t");
}

char tc_header_separator(const char *text) {
    for (const char *separator = "\t;|, "; *separator; separator++) {
        size_t cells = 0;
        bool names = strchr(text, *separator) != NULL, telling = false;
        for (const char *at = skip_padding(text, *separator); names && *at;) {
            const char *end = cell_end(at, *separator), *first = at + (*at == '"');
            names = !tc_is_digit(*first) && *first != '[' && !memchr(at, '=', (size_t)(end - at));
            telling = telling || (names && tc_heading_counts(at, end));
            cells++;
            at = skip_padding(end + (*end != '\0'), *separator);
        }
        if (names && telling && cells > 1) {
            return *separator;
        }
    }
    return 0;
}

bool tc_figures_of_row(tc_figures *out, const char *text, const char *header, char separator,
                       tc_pattern *stamps) {
    out->text = text;
    out->count = 0;
    out->is_chore = false;
    out->kind = mix(0, (uintptr_t)header);
    size_t wordy = 0;
    const char *at = skip_padding(text, separator), *heading = skip_padding(header, separator);
    for (uint64_t column = 0; *at && out->count < TC_MOST_FIGURES; column++) {
        if (!*heading) {
            return false;
        }
        const char *end = cell_end(at, separator), *heading_end = cell_end(heading, separator);
        const char *start = skip_padding(at + (*at == '"'), separator), *cursor = start;
        scanner cell = {text, end, memchr(at, ':', (size_t)(end - at)), stamps};
        tc_figure *figure = &out->at[out->count];
        bool found = start < end && next_figure(figure, &cell, &cursor, end) && figure->start == start;
        if (found && figure->form != TC_FORM_STAMP && (figure->end > end || *figure->end == ',')) {
            /* The cell's own edges decide what a comma is. */
            char copy[32] = "";
            const char *in_copy = memcpy(copy, start, (size_t)fmin(sizeof copy - 1, (double)(end - start)));
            tc_time_read read = tc_scan_duration(&in_copy, 1);
            figure->value = read.seconds, figure->resolution = read.resolution_s;
            figure->end = figure->unit_end = start + (in_copy - copy);
            figure->form = in_copy > copy && in_copy[-1] >= 'A' ? TC_FORM_DURATION
                           : memchr(copy, ':', sizeof copy)     ? TC_FORM_CLOCK
                                                                : TC_FORM_NUMBER;
        }
        if (found) {
            figure->label = heading, figure->label_end = heading_end, figure->key = column;
            out->count++;
        }
        wordy += !found && start < end && *start != '"';
        out->is_chore = out->is_chore || (!found && end - start <= 12 && tc_is_chore_word(start));
        at = skip_padding(end + (*end != '\0'), separator);
        heading = skip_padding(heading_end + (*heading_end != '\0'), separator);
    }
    out->kind += out->is_chore;
    return out->count > 1 && wordy < out->count && (separator != ' ' || wordy <= 1);
}
