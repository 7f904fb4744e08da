#include "pilot/general/series.h"

#include "base/stats.h"
#include "pilot/logs/times.h"

#include <stdio.h>
#include <string.h>

static void begin_column(tc_column *column, size_t rows) {
    memset(column, 0, offsetof(tc_column, values));
    column->whole = true;
    column->resolution = INFINITY;
    for (size_t row = 0; row < rows; row++) {
        column->values[row] = NAN;
    }
}

static bool opens_bracket(const tc_figure *figure) {
    const char *at = tc_skip_spaces(figure->label);
    return *at == '(' && tc_skip_spaces(at + 1) == figure->start && *figure->unit_end == ')';
}

static tc_column *find_column(tc_line_series *series, const tc_figures *line, size_t index,
                              tc_column *before) {
    const tc_figure *figure = &line->at[index];
    for (size_t i = 0; i < series->count; i++) {
        tc_column *column = &series->columns[(index + i) % series->count];
        if (column->key == figure->key) {
            return column;
        }
    }
    if (series->count == TC_MOST_FIGURES) {
        return NULL;
    }
    tc_column *column = &series->columns[series->count++];
    begin_column(column, series->rows);
    const tc_figure *named = index + 1 < line->count && figure[1].is_total ? &figure[1] : figure;
    column->key = figure->key;
    column->form = figure->form;
    column->meaning = tc_meaning_of(figure, named->unit_end);
    column->is_total = figure->is_total;
    if (column->meaning.counts && !series->kind->header) {
        column->after_chore = tc_tells_of_chore(line->text, figure->start);
        column->after_preparing = tc_tells_of_preparing(figure->label, figure->start);
    }
    column->is_beside = before && !series->kind->header && opens_bracket(figure) && before->meaning.times;
    column->leads =
        !series->kind->header && (index == 0 || (before && before->leads && !column->meaning.named));
    if (before && (column->is_total || column->is_beside)) {
        *(column->is_total ? &before->total : &before->beside) = column;
    }
    /* "09:00:05" at a line's start, or under such a heading, is the time of day. */
    bool of_day = figure->form == TC_FORM_CLOCK && figure->start[2] == ':' && figure->start[5] == ':' &&
                  figure->value < 86400 &&
                  (column->meaning.times == TC_TIMES_SOMETHING ||
                   (column->meaning.times == TC_TIMES_ALL &&
                    memmem(figure->label, (size_t)(figure->label_end - figure->label), "stamp", 5)));
    column->may_be_of_day = of_day;
    column->in_ms = figure->form == TC_FORM_DURATION && memcmp(figure->end - 2, "ms", 2) == 0;
    column->is_wall_clock =
        figure->form == TC_FORM_STAMP || (of_day && (column->leads || figure->value > 6 * 3600));
    return column;
}

static void take_value(tc_column *column, size_t row, const tc_figure *figure, tc_wall_clock *clock) {
    tc_time_read read = {figure->value, figure->resolution};
    if (column->is_wall_clock) {
        char text[64];
        snprintf(text, sizeof text, "%.*s", (int)(figure->end - figure->start), figure->start);
        read = tc_wall_clock_read(clock, text);
    } else if ((figure->form == TC_FORM_NUMBER) != (column->form == TC_FORM_NUMBER) ||
               figure->form == TC_FORM_STAMP) {
        return;
    }
    column->values[row] = read.seconds;
    column->resolution = fmin(column->resolution, read.resolution_s);
    column->whole =
        column->whole && !figure->scaled && !(read.seconds > floor(read.seconds)) && !(read.seconds < 0);
}

static void describe(tc_line_series *series, tc_column *column) {
    column->first = column->last = column->most = NAN;
    for (size_t row = 0; row < series->rows; row++) {
        double value = column->values[row];
        if (isnan(value)) {
            continue;
        }
        if (value > column->last) {
            series->scratch[column->rises++] = value - column->last;
        }
        column->falls += value < column->last;
        column->first = column->present++ == 0 ? value : column->first;
        column->last = value;
        column->most = fmax(column->most, value);
    }
    if (!column->whole || column->rises == 0) {
        return;
    }
    tc_sort(series->scratch, column->rises);
    column->stride = series->scratch[column->rises / 2];
    for (size_t i = 0; i < column->rises; i++) {
        column->regularity += (series->scratch[i] == column->stride) / (double)column->rises;
    }
}

/* A count of tokens may be as large, but grows far faster. */
static void notice_unix_time(tc_column *column) {
    double unit_s = tc_unix_unit_s(column->first);
    tc_times_what times = column->meaning.times;
    bool may_be =
        times == TC_TIMES_ALL || times == TC_TIMES_SOMETHING || column->meaning.counts == TC_COUNTS_UNNAMED;
    if (column->form == TC_FORM_NUMBER && may_be && unit_s > 0 && column->most < 1.01 * column->first) {
        column->is_wall_clock = true;
        column->meaning.counts = TC_COUNTS_NOTHING;
        column->meaning.unit_s = unit_s;
    }
}

/* "[  15.023]" at a line's start is seconds, as the kernel prints them. A share of an epoch would rise
 * evenly. */
static void notice_bare_seconds(tc_line_series *series, tc_column *column) {
    double least = INFINITY, most = 0;
    for (size_t row = 1; column->leads && row < series->rows; row++) {
        double gain = column->values[row] - column->values[row - 1];
        least = gain > 0 ? fmin(least, gain) : least;
        most = fmax(most, gain);
    }
    if (column->leads && !column->meaning.named && !column->meaning.times && !column->whole &&
        !column->is_wall_clock && column->falls == 0 && column->rises > 3 &&
        most - least > 3 * column->resolution) {
        column->meaning.times = TC_TIMES_ALL;
    }
}

void tc_series_load(tc_line_series *out, const tc_window *window, const tc_line_kind *kind) {
    tc_wall_clock clocks[TC_MOST_FIGURES] = {0};
    tc_figures line;
    out->kind = kind;

    out->count = 0;
    out->rows = kind->count < TC_MOST_ROWS ? kind->count : TC_MOST_ROWS;
    out->watch = &out->columns[TC_MOST_FIGURES];
    begin_column(out->watch, out->rows);
    int at = kind->first;
    for (size_t row = 0; row < out->rows; row++, at = window->lines[at].next) {
        tc_window_figures(&line, window, at);
        tc_column *column = NULL;
        line.count -=
            window->lines[at].may_be_cut && line.count > 0 && !*line.at[line.count - 1].end && row > 1;
        for (size_t i = 0; i < line.count; i++) {
            if ((column = find_column(out, &line, i, column))) {
                take_value(column, row, &line.at[i], &clocks[column - out->columns]);
            }
        }
        out->watch->values[row] = window->lines[at].at_s;
    }
    for (tc_column *column = out->columns; column < out->columns + out->count; column++) {
        describe(out, column);
        notice_unix_time(column);
        notice_bare_seconds(out, column);
    }
    out->watch = isnan(out->watch->values[0]) ? NULL : out->watch;
}

double tc_column_median(tc_line_series *series, const tc_column *column) {
    size_t count = 0;
    for (size_t row = 0; row < series->rows; row++) {
        series->scratch[count] = column->values[row];
        count += !isnan(column->values[row]);
    }
    return tc_median(series->scratch, count);
}

tc_gain tc_column_gain(tc_line_series *series, const tc_column *column, const tc_column *counter) {
    tc_gain gain = {0};
    double count = NAN, value = NAN;
    for (size_t row = 0; row < series->rows; row++) {
        double units = counter->values[row] - count, gained = column->values[row] - value;
        if (isnan(counter->values[row]) || isnan(column->values[row]) || units == 0) {
            continue;
        }
        if (units > 0) {
            series->scratch[gain.stretches++] = gained / units;
            gain.rises += gained > 0;
            gain.falls += gained < 0;
            gain.sum += fmax(0, gained);
            gain.units += units;
        }
        count = counter->values[row];
        value = column->values[row];
    }
    gain.median = tc_median(series->scratch, gain.stretches);
    return gain;
}

size_t tc_column_turns(const tc_line_series *series, const tc_column *counter, const tc_column *other,
                       bool rising) {
    size_t turns = 0;
    double count = NAN, value = NAN;
    for (size_t row = 0; row < series->rows; row++) {
        if (!isnan(counter->values[row]) && !isnan(other->values[row])) {
            turns += other->values[row] > value &&
                     (rising ? counter->values[row] > count : counter->values[row] < count);
            count = counter->values[row];
            value = other->values[row];
        }
    }
    return turns;
}
