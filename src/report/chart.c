/* Charts with two axes. Places are percentages, so a chart fills any width while its text keeps its size. */
#include "report/scale.h"

#include <math.h>
#include <string.h>

enum { DENSE_POINTS = 150 };

typedef struct {
    tc_scale x, y;
} frame;

static double across(const frame *f, double x) {
    return tc_scale_percent(&f->x, x);
}

static double down(const frame *f, double y) {
    return 100 - tc_scale_percent(&f->y, y);
}

static bool shows(const frame *f, const tc_point *point) {
    return tc_scale_shows(&f->x, point->x) && tc_scale_shows(&f->y, point->y);
}

static void draw_line(tc_text *out, const char *class, double x1, double y1, double x2, double y2) {
    tc_text_printf(out, "<line class=\"%s\" x1=\"%.2f%%\" y1=\"%.2f%%\" x2=\"%.2f%%\" y2=\"%.2f%%\"/>\n",
                   class, x1, y1, x2, y2);
}

/* Beside a place, on the side that has more room. */
static void draw_name(tc_text *out, const char *class, const char *name, double x, double y, int dy) {
    tc_text_printf(out,
                   "<text class=\"%s\" x=\"%.2f%%\" y=\"%.2f%%\" dx=\"%d\" dy=\"%d\" text-anchor=\"%s\">",
                   class, x, y, x > 50 ? -6 : 6, dy, x > 50 ? "end" : "start");
    tc_html_escape(out, name);
    tc_text_puts(out, "</text>\n");
}

static void cover_rules(frame *f, const tc_rule *rules, size_t count) {
    for (size_t i = 0; i < count; i++) {
        tc_scale_cover(rules[i].horizontal ? &f->y : &f->x, rules[i].at);
    }
}

static void draw_rules(tc_text *out, const frame *f, const tc_rule *rules, size_t count) {
    int upright = 0;
    for (size_t i = 0; i < count; i++) {
        const tc_rule *rule = &rules[i];
        if (!tc_scale_shows(rule->horizontal ? &f->y : &f->x, rule->at)) {
            continue;
        }
        tc_text_printf(out, "<g class=\"rule%s\">", rule->limit ? " limit" : "");
        if (rule->horizontal) {
            draw_line(out, "", 0, down(f, rule->at), 100, down(f, rule->at));
            draw_name(out, "", rule->label, 0, down(f, rule->at), -5);
        } else {
            draw_line(out, "", across(f, rule->at), 0, across(f, rule->at), 100);
            draw_name(out, "", rule->label, across(f, rule->at), 0, 12 + 15 * upright++);
        }
        tc_text_puts(out, "</g>\n");
    }
}

static void draw_axis_title(tc_text *out, const char *class, const tc_axis *axis) {
    if (axis->title) {
        tc_text_printf(out, "<div class=\"axis %s\">", class);
        tc_html_escape(out, axis->title);
        tc_text_printf(out, "%s</div>\n", axis->log ? " (log scale)" : "");
    }
}

static void open_frame(tc_text *out, const frame *f, const char *title) {
    draw_axis_title(out, "y", &f->y.axis);
    tc_text_puts(out, "<div class=\"plot\"><svg role=\"img\" aria-label=\"");
    tc_html_escape(out, title ? title : "Chart");
    tc_text_puts(out, "\">\n");
    for (size_t i = 0; i < f->y.tick_count; i++) {
        double y = down(f, f->y.ticks[i].value);
        draw_line(out, "grid", 0, y, 100, y);
        tc_text_printf(out,
                       "<text class=\"tick\" x=\"-6\" y=\"%.2f%%\" dy=\"4\" text-anchor=\"end\">%s</text>\n",
                       y, f->y.ticks[i].label.text);
    }
    for (size_t i = 0; i < f->x.tick_count; i++) {
        draw_line(out, "grid", across(f, f->x.ticks[i].value), 0, across(f, f->x.ticks[i].value), 100);
    }
    draw_line(out, "faint", 0, 100, 100, 100);
    tc_scale_label_x(out, &f->x, "100%", 24);
}

static void close_frame(tc_text *out, const frame *f) {
    tc_text_puts(out, "</svg></div>\n");
    draw_axis_title(out, "x", &f->x.axis);
    tc_text_puts(out, "</figure>\n");
}

/* Returns the number of points that can be shown. */
static size_t fit_frame(frame *f, const tc_chart *chart) {
    size_t shown = 0;
    *f = (frame){tc_scale_start(chart->x), tc_scale_start(chart->y)};
    for (size_t s = 0; s < chart->series_count; s++) {
        for (size_t i = 0; i < chart->series[s].count; i++) {
            const tc_point *point = &chart->series[s].points[i];
            if (!shows(f, point)) {
                continue;
            }
            shown++;
            tc_scale_cover(&f->x, point->x);
            tc_scale_cover(&f->y, point->y);
            if (point->x_high > point->x_low) {
                tc_scale_cover(&f->x, point->x_low);
                tc_scale_cover(&f->x, point->x_high);
            }
            if (point->y_high > point->y_low) {
                tc_scale_cover(&f->y, point->y_low);
                tc_scale_cover(&f->y, point->y_high);
            }
        }
    }
    cover_rules(f, chart->rules, chart->rule_count);
    if (chart->diagonal) {
        f->x.low = f->y.low = fmin(f->x.low, f->y.low);
        f->x.high = f->y.high = fmax(f->x.high, f->y.high);
    }
    tc_scale_finish(&f->x, 0.05);
    tc_scale_finish(&f->y, 0.05);
    return shown;
}

static void draw_path(tc_text *out, const frame *f, const tc_series *series) {
    /* A polyline takes no percentages, so it gets a stretched box of its own. */
    tc_text_puts(out, "<svg viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\"><polyline points=\"");
    for (size_t i = 0; i < series->count; i++) {
        if (shows(f, &series->points[i])) {
            tc_text_printf(out, "%.2f,%.2f ", across(f, series->points[i].x), down(f, series->points[i].y));
        }
    }
    tc_text_puts(out, "\"/></svg>\n");
}

static void draw_point(tc_text *out, const frame *f, const tc_series *series, const tc_point *point,
                       bool dense) {
    double x = across(f, point->x), y = down(f, point->y);
    if (point->x_high > point->x_low) {
        draw_line(out, "interval", across(f, point->x_low), y, across(f, point->x_high), y);
    }
    if (point->y_high > point->y_low) {
        draw_line(out, "interval", x, down(f, point->y_low), x, down(f, point->y_high));
    }
    if (series->mark != TC_LINE) {
        tc_text_printf(out, "<circle cx=\"%.2f%%\" cy=\"%.2f%%\" r=\"%s\"%s><title>", x, y,
                       dense           ? "2.5"
                       : series->faint ? "3"
                                       : "4.5",
                       dense ? " class=\"dense\"" : "");
        tc_html_escape(out, point->label);
        tc_text_puts(out, point->label ? ": " : "");
        tc_html_escape(out, tc_unit_format(f->x.axis.unit, point->x).text);
        tc_text_puts(out, ", ");
        tc_html_escape(out, tc_unit_format(f->y.axis.unit, point->y).text);
        tc_text_puts(out, "</title></circle>\n");
    }
}

/* In percent of a plot on a wide page, about 840 by 330 px, for text of 12 px. */
#define LETTER_WIDTH 0.86
#define LINE_HEIGHT 4.2

typedef struct {
    double left, right, middle;
} box;

enum { MOST_BOXES = 512 };

typedef struct {
    box taken[MOST_BOXES];
    size_t count, names;
} labelling;

static bool take(labelling *room, box wanted, bool anyway) {
    bool clear = wanted.left > -1 && wanted.right < 102 && wanted.middle < 99;
    for (const box *other = room->taken; clear && other < room->taken + room->count; other++) {
        clear = wanted.right < other->left || wanted.left > other->right ||
                fabs(wanted.middle - other->middle) > LINE_HEIGHT;
    }
    if ((clear || anyway) && room->count < MOST_BOXES) {
        room->taken[room->count++] = wanted;
        return true;
    }
    return false;
}

/* Beside its point, wherever it covers no dot and no other name. A narrow page shows only the first name. */
static void name_point(tc_text *out, labelling *room, double x, double y, const char *name, bool on_line) {
    static const double drops[] = {0, -LINE_HEIGHT, LINE_HEIGHT};
    double width = LETTER_WIDTH * (double)strlen(name);
    bool first = room->names == 0;
    for (size_t i = 0; i < (first ? 1 : 2 * TC_COUNT_OF(drops)); i++) {
        bool leftward = (x > 50) == (i % 2 == 0);
        double left = leftward ? x - 1 - width : x + 1, drop = first ? -LINE_HEIGHT : drops[i / 2];
        bool crossed =
            on_line && !first && !(leftward ? drop > 0 : drop < 0); /* lines here fall to the right */
        if (!crossed && take(room, (box){left, left + width, y + drop}, first)) {
            tc_text_printf(
                out,
                "<text class=\"name%s\" x=\"%.2f%%\" y=\"%.2f%%\" dx=\"%d\" dy=\"4\" text-anchor=\"%s\">",
                first ? "" : " roomy", x, y + drop, leftward ? -8 : 8, leftward ? "end" : "start");
            tc_html_escape(out, name);
            tc_text_puts(out, "</text>\n");
            room->names++;
            return;
        }
    }
}

/* The series on top choose first. A point that stands in two series is named once. */
static void name_points(tc_text *out, const frame *f, const tc_chart *chart) {
    labelling room = {0};
    for (int naming = 0; naming < 2; naming++) {
        const tc_point *named = NULL;
        for (const tc_series *series = chart->series + chart->series_count; series-- > chart->series;) {
            tc_text_puts(out, naming && series->faint ? "<g class=\"faint\">\n" : "");
            for (const tc_point *point = series->points; point && point < series->points + series->count;
                 point++) {
                double x = across(f, point->x), y = down(f, point->y);
                if (!shows(f, point) || (named && named->x == point->x && named->y == point->y)) {
                    continue;
                }
                if (!naming) {
                    take(&room, (box){x - 0.5, x + 0.5, y}, true);
                } else if (series->labelled && point->label) {
                    name_point(out, &room, x, y, point->label, series->mark != TC_DOTS);
                    named = named ? named : point;
                }
            }
            tc_text_puts(out, naming && series->faint ? "</g>\n" : "");
        }
    }
}

/* Faint series take no colour from the rest. */
static const char *series_colour(const tc_chart *chart, size_t index) {
    size_t earlier = 0;
    for (size_t i = 0; i < index; i++) {
        earlier += !chart->series[i].faint;
    }
    return chart->series[index].faint ? "faint" : tc_chart_colour(earlier);
}

void tc_chart_plot(tc_text *out, const tc_chart *chart) {
    frame f;
    if (fit_frame(&f, chart) == 0) {
        return;
    }
    size_t bold_points = 0;
    tc_chart_caption(out, chart->title);
    tc_text_puts(out, "<ul class=\"legend\">");
    for (size_t s = 0; s < chart->series_count; s++) {
        bold_points += chart->series[s].faint ? 0 : chart->series[s].count;
        if (chart->series[s].name && chart->series[s].count > 0) {
            tc_chart_legend_entry(out, series_colour(chart, s), chart->series[s].name);
        }
    }
    tc_text_puts(out, "</ul>\n");
    open_frame(out, &f, chart->title);
    if (chart->diagonal) {
        double low = fmax(f.x.low, f.y.low), high = fmin(f.x.high, f.y.high);
        draw_line(out, "diagonal", across(&f, low), down(&f, low), across(&f, high), down(&f, high));
    }
    for (size_t s = 0; s < chart->series_count; s++) {
        const tc_series *series = &chart->series[s];
        tc_text_printf(out, "<g class=\"%s\">\n", series_colour(chart, s));
        if (series->mark != TC_DOTS) {
            draw_path(out, &f, series);
        }
        for (size_t i = 0; i < series->count; i++) {
            if (shows(&f, &series->points[i])) {
                draw_point(out, &f, series, &series->points[i],
                           (series->faint ? series->count : bold_points) > DENSE_POINTS);
            }
        }
        tc_text_puts(out, "</g>\n");
    }
    name_points(out, &f, chart);
    draw_rules(out, &f, chart->rules, chart->rule_count);
    close_frame(out, &f);
}

void tc_chart_histogram(tc_text *out, const tc_histogram *histogram) {
    frame f = {tc_scale_start(histogram->x),
               tc_scale_start((tc_axis){"Share", TC_UNIT_FRACTION, .from_zero = true})};
    double total = 0;
    for (size_t i = 0; i < histogram->bin_count; i++) {
        total += histogram->counts[i];
    }
    if (!(total > 0) || !tc_scale_shows(&f.x, histogram->low) || !tc_scale_shows(&f.x, histogram->high)) {
        return;
    }
    for (size_t i = 0; i < histogram->bin_count; i++) {
        tc_scale_cover(&f.y, histogram->counts[i] / total);
    }
    tc_scale_cover(&f.x, histogram->low);
    tc_scale_cover(&f.x, histogram->high);
    cover_rules(&f, histogram->rules, histogram->rule_count);
    tc_scale_finish(&f.x, 0.04);
    tc_scale_finish(&f.y, 0.2);
    tc_chart_caption(out, histogram->title);
    open_frame(out, &f, histogram->title);
    double width = (histogram->high - histogram->low) / histogram->bin_count;
    for (size_t i = 0; i < histogram->bin_count; i++) {
        double share = histogram->counts[i] / total, from = histogram->low + i * width;
        double left = across(&f, from), top = fmin(down(&f, share), 99.5);
        if (share > 0) {
            tc_text_printf(
                out,
                "<rect class=\"c0\" x=\"%.2f%%\" y=\"%.2f%%\" width=\"%.2f%%\" height=\"%.2f%%\"><title>",
                left, top, fmax(0.92 * (across(&f, from + width) - left), 0.5), 100 - top);
            tc_html_escape(out, tc_unit_format(f.x.axis.unit, from + width / 2).text);
            tc_text_printf(out, ": %s</title></rect>\n", tc_format_percent(share).text);
        }
    }
    draw_rules(out, &f, histogram->rules, histogram->rule_count);
    close_frame(out, &f);
}
