#include "report/scale.h"

#include <math.h>
#include <stdio.h>

/* Beyond these a range could overflow, and no label would fit. */
#define LARGEST 1e30
#define SMALLEST 1e-30

typedef struct {
    double size;
    const char *prefix, *suffix;
} tick_unit;

/* The unit in which a value reads best. */
static tick_unit unit_at(tc_unit unit, double value) {
    static const struct {
        tc_unit unit;
        double from;
        tick_unit reads;
    } rows[] = {{TC_UNIT_SECONDS, 4 * TC_DAY_S, {TC_DAY_S, "", " d"}},
                {TC_UNIT_SECONDS, 2 * TC_HOUR_S, {TC_HOUR_S, "", " h"}},
                {TC_UNIT_SECONDS, 240, {60, "", " min"}},
                {TC_UNIT_SECONDS, 1, {1, "", " s"}},
                {TC_UNIT_SECONDS, 1e-3, {1e-3, "", " ms"}},
                {TC_UNIT_SECONDS, 0, {1e-6, "", " µs"}},
                {TC_UNIT_BYTES, 1000 * 0x1p20, {TC_GIB, "", " GiB"}},
                {TC_UNIT_BYTES, 1000 * 1024, {0x1p20, "", " MiB"}},
                {TC_UNIT_BYTES, 0, {1024, "", " KiB"}},
                {TC_UNIT_USD, 1e6, {1e6, "$", "M"}},
                {TC_UNIT_USD, 1e4, {1e3, "$", "K"}},
                {TC_UNIT_USD, 0, {1, "$", ""}},
                {TC_UNIT_FRACTION, 0, {0.01, "", "%"}},
                {TC_UNIT_NUMBER, 1e12, {1e12, "", "T"}},
                {TC_UNIT_NUMBER, 1e9, {1e9, "", "B"}},
                {TC_UNIT_NUMBER, 1e6, {1e6, "", "M"}},
                {TC_UNIT_NUMBER, 1e4, {1e3, "", "K"}}};
    for (size_t i = 0; i < TC_COUNT_OF(rows); i++) {
        if (rows[i].unit == unit && fabs(value) >= 0.999 * rows[i].from) {
            return rows[i].reads;
        }
    }
    return (tick_unit){1, "", ""};
}

static void add_tick(tc_scale *scale, double value, tick_unit unit) {
    if (value >= scale->low && value <= scale->high && scale->tick_count < TC_MOST_TICKS) {
        tc_tick *tick = &scale->ticks[scale->tick_count++];
        tick->value = value;
        snprintf(tick->label.text, sizeof tick->label.text, "%s%.6g%s", unit.prefix, value / unit.size,
                 value == 0 ? "" : unit.suffix);
    }
}

static void add_even_ticks(tc_scale *scale) {
    tick_unit unit = unit_at(scale->axis.unit, fmax(fabs(scale->low), fabs(scale->high)));
    double least = (scale->high - scale->low) / unit.size / 7, power = pow(10, floor(log10(least)));
    double step = unit.size * power *
                  (least <= power       ? 1
                   : least <= 2 * power ? 2
                   : least <= 5 * power ? 5
                                        : 10);
    step = scale->axis.whole ? fmax(1, step) : step;
    for (int i = 0; i < TC_MOST_TICKS; i++) {
        add_tick(scale, (floor(scale->low / step) + i) * step, unit);
    }
}

/* The first round value from `from` on: a power of ten, or with `fine` also twice or five times one. */
static double next_round(double from, bool fine) {
    double power = pow(10, floor(log10(from)));
    return from <= power               ? power
           : fine && from <= 2 * power ? 2 * power
           : fine && from <= 5 * power ? 5 * power
                                       : 10 * power;
}

/* Between ten seconds and ten days, what is round follows the clock. */
static double next_round_time(double from, bool fine, tick_unit *unit) {
    static const tick_unit units[] = {
        {1, "", " s"}, {60, "", " min"}, {TC_HOUR_S, "", " h"}, {TC_DAY_S, "", " d"}};
    static const struct {
        int count, unit;
        bool coarse;
    } marks[] = {{20, 0}, {1, 1, true}, {2, 1},  {5, 1},       {10, 1, true}, {30, 1}, {1, 2, true},
                 {2, 2},  {4, 2, true}, {12, 2}, {1, 3, true}, {2, 3},        {5, 3}};
    if (from <= 10) {
        *unit = unit_at(TC_UNIT_SECONDS, next_round(from, fine));
        return next_round(from, fine);
    }
    for (size_t i = 0; i < TC_COUNT_OF(marks); i++) {
        *unit = units[marks[i].unit];
        if (marks[i].count * unit->size >= from && (fine || marks[i].coarse)) {
            return marks[i].count * unit->size;
        }
    }
    return TC_DAY_S * next_round(from / TC_DAY_S, fine);
}

static void add_log_ticks(tc_scale *scale) {
    double decades = log10(scale->high / scale->low), least_ratio = pow(10, decades / 11);
    bool fine = decades < 3;
    for (double from = scale->low; from <= scale->high && scale->tick_count < TC_MOST_TICKS;) {
        tick_unit unit = unit_at(scale->axis.unit, from);
        double value = unit.size * next_round(from / unit.size, fine);
        if (scale->axis.unit == TC_UNIT_SECONDS) {
            value = next_round_time(from, fine, &unit);
        } else if (unit_at(scale->axis.unit, value).size > unit.size) {
            unit = unit_at(scale->axis.unit, value);
            value = unit.size * next_round(from / unit.size, fine);
        }
        add_tick(scale, value, unit);
        from = value * least_ratio;
    }
}

tc_scale tc_scale_start(tc_axis axis) {
    tc_scale scale = {.axis = axis, .low = INFINITY, .high = -INFINITY};
    if (axis.from_zero) {
        tc_scale_cover(&scale, 0);
    }
    return scale;
}

bool tc_scale_shows(const tc_scale *scale, double value) {
    return fabs(value) < LARGEST && (!scale->axis.log || value > SMALLEST);
}

void tc_scale_cover(tc_scale *scale, double value) {
    if (tc_scale_shows(scale, value)) {
        scale->low = fmin(scale->low, value);
        scale->high = fmax(scale->high, value);
    }
}

void tc_scale_finish(tc_scale *scale, double margin) {
    if (scale->low > scale->high) {
        scale->low = scale->high = 1;
    }
    if (scale->high - scale->low <= 1e-3 * fabs(scale->high) + SMALLEST) {
        double room = fabs(scale->high) > SMALLEST ? 0.1 * fabs(scale->high) : 1;
        scale->low -= scale->low == 0 ? 0 : scale->axis.log ? 0.1 * scale->low : room;
        scale->high += room;
    }
    double ratio = scale->high / scale->low, room = margin * (scale->high - scale->low);
    if (scale->axis.log) {
        scale->low /= pow(ratio, margin);
        scale->high *= pow(ratio, margin);
    } else {
        scale->low = scale->low >= 0 ? fmax(0, scale->low - room) : scale->low - room;
        scale->high += room;
    }
    if (scale->axis.log && ratio > 8) {
        add_log_ticks(scale);
    } else {
        add_even_ticks(scale);
    }
}

double tc_scale_percent(const tc_scale *scale, double value) {
    value = fmin(fmax(value, scale->low), scale->high);
    return scale->axis.log ? 100 * log(value / scale->low) / log(scale->high / scale->low)
                           : 100 * (value - scale->low) / (scale->high - scale->low);
}

void tc_scale_label_x(tc_text *out, const tc_scale *scale, const char *y, double apart) {
    double shown_at = -INFINITY;
    for (const tc_tick *tick = scale->ticks; tick < scale->ticks + scale->tick_count; tick++) {
        double at = tc_scale_percent(scale, tick->value);
        bool crowded = at - shown_at < apart;
        shown_at = crowded ? shown_at : at;
        tc_text_printf(
            out, "<text class=\"tick%s\" x=\"%.2f%%\" y=\"%s\" dy=\"16\" text-anchor=\"middle\">%s</text>\n",
            crowded ? " wide" : "", at, y, tick->label.text);
    }
}

tc_label tc_unit_format(tc_unit unit, double value) {
    static tc_label (*const formats[])(double) = {[TC_UNIT_NUMBER] = tc_format_count,
                                                  [TC_UNIT_SECONDS] = tc_format_duration,
                                                  [TC_UNIT_BYTES] = tc_format_bytes,
                                                  [TC_UNIT_USD] = tc_format_usd,
                                                  [TC_UNIT_FRACTION] = tc_format_percent};
    return formats[unit](value);
}

void tc_chart_caption(tc_text *out, const char *title) {
    tc_text_puts(out, "<figure>\n");
    if (title) {
        tc_text_puts(out, "<figcaption>");
        tc_html_escape(out, title);
        tc_text_puts(out, "</figcaption>\n");
    }
}

void tc_chart_legend_entry(tc_text *out, const char *colour, const char *name) {
    tc_text_printf(out, "<li><i class=\"%s\"></i>", colour);
    tc_html_escape(out, name);
    tc_text_puts(out, "</li>");
}

const char *tc_chart_colour(size_t index) {
    static const char *const classes[TC_COLOUR_COUNT] = {"c0", "c1", "c2", "c3", "c4", "c5", "c6", "c7"};
    return classes[index % TC_COLOUR_COUNT];
}
