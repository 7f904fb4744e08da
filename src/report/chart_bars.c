/* Charts of named rows: a grid of name, picture and value. */
#include "report/scale.h"

#include <math.h>

static void open_row(tc_text *out, const char *name) {
    tc_text_puts(out, "<span>");
    tc_html_escape(out, name);
    tc_text_puts(out, "</span><svg aria-hidden=\"true\">");
}

static void close_row(tc_text *out, const char *value, double share) {
    tc_text_puts(out, "</svg><span class=\"r\">");
    tc_html_escape(out, value);
    if (isfinite(share)) {
        tc_text_printf(out, " (%s)", tc_format_percent(share).text);
    }
    tc_text_puts(out, "</span>\n");
}

static void draw_block(tc_text *out, const tc_scale *scale, size_t colour, double from, double to) {
    double left = tc_scale_percent(scale, from);
    tc_text_printf(out, "<rect class=\"%s\" x=\"%.3f%%\" width=\"%.3f%%\" height=\"100%%\"/>",
                   tc_chart_colour(colour), left, fmax(tc_scale_percent(scale, to) - left, 0));
}

static void draw_bar(tc_text *out, const tc_scale *scale, const tc_bars *bars, const tc_bar *bar) {
    if (tc_scale_shows(scale, bar->value)) {
        draw_block(out, scale, 0, fmin(0, bar->value), fmax(0, bar->value));
    }
    if (bar->high > bar->low) {
        tc_text_printf(out, "<line x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"50%%\" y2=\"50%%\" stroke-width=\"2\"/>",
                       tc_scale_percent(scale, bar->low), tc_scale_percent(scale, bar->high));
    }
    if (bars->limit > 0) {
        double at = tc_scale_percent(scale, bars->limit);
        tc_text_printf(out,
                       "<g class=\"rule limit\"><line x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"-3\" y2=\"21\"/></g>",
                       at, at);
    }
}

void tc_chart_bars(tc_text *out, const tc_bars *bars) {
    tc_scale scale = tc_scale_start((tc_axis){.unit = bars->unit, .from_zero = true});
    double total = 0;
    size_t known = 0;
    for (size_t i = 0; i < bars->count; i++) {
        const tc_bar *bar = &bars->bars[i];
        tc_scale_cover(&scale, fmax(bar->value, bar->high));
        tc_scale_cover(&scale, fmin(bar->value, bar->low));
        total += isfinite(bar->value) ? bar->value : 0;
        known += isfinite(bar->value) != 0;
    }
    if (known == 0) {
        return;
    }
    tc_scale_cover(&scale, bars->limit);
    tc_scale_finish(&scale, 0);
    tc_chart_caption(out, bars->title);
    if (bars->limit > 0 && bars->limit_label) {
        tc_text_puts(out, "<ul class=\"legend\">");
        tc_chart_legend_entry(out, "rule limit", bars->limit_label);
        tc_text_puts(out, "</ul>\n");
    }
    tc_text_puts(out, "<div class=\"bars\">\n");
    for (size_t i = 0; i < bars->count; i++) {
        const tc_bar *bar = &bars->bars[i];
        if (!bars->shares || bar->value > 0.0005 * total) {
            open_row(out, bar->name);
            draw_bar(out, &scale, bars, bar);
            close_row(out, tc_unit_format(bars->unit, bar->value).text,
                      bars->shares ? bar->value / total : NAN);
        }
    }
    tc_text_puts(out, "</div>\n</figure>\n");
}

void tc_chart_timeline(tc_text *out, const tc_timeline *timeline) {
    if (timeline->stretch_count == 0) {
        return;
    }
    const tc_stretch *first = timeline->stretches, *end = first + timeline->stretch_count;
    tc_scale scale = tc_scale_start((tc_axis){.unit = timeline->unit});
    for (const tc_stretch *stretch = first; stretch < end; stretch++) {
        tc_scale_cover(&scale, stretch->start);
        tc_scale_cover(&scale, stretch->end);
    }
    tc_scale_finish(&scale, 0);
    tc_chart_caption(out, timeline->title);
    tc_text_puts(out, "<ul class=\"legend\">");
    for (size_t kind = 0; kind < timeline->kind_count; kind++) {
        tc_chart_legend_entry(out, tc_chart_colour(kind), timeline->kinds[kind]);
    }
    tc_text_puts(out, "</ul>\n<div class=\"bars\">\n");
    for (size_t lane = 0; lane < timeline->lane_count; lane++) {
        open_row(out, timeline->lanes[lane]);
        for (const tc_stretch *stretch = first; stretch < end; stretch++) {
            if (stretch->lane == lane && stretch->end > stretch->start) {
                draw_block(out, &scale, stretch->kind, stretch->start, stretch->end);
            }
        }
        close_row(out, NULL, NAN);
    }
    open_row(out, NULL);
    tc_scale_label_x(out, &scale, "-4", 38);
    close_row(out, NULL, NAN);
    tc_text_puts(out, "</div>\n</figure>\n");
}
