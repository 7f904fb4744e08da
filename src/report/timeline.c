#include "report/timeline.h"

#include "base/memory.h"
#include "plan/rounds.h"
#include "report/chart.h"

#include <math.h>
#include <stdio.h>

enum { ROUNDS_DRAWN = 12 };

static const char *const phase_names[TC_PHASE_COUNT] = {"data", "compute", "update", "waiting", "exchange"};

static tc_table worker_table(const json_t *summary) {
    tc_table table = {.align = "llrrrrrrr"};
    tc_table_heading(&table, "Worker|Device|Steps|A step|Data|Compute|Update|Waiting|Exchange");
    const json_t *workers = tc_json_at(summary, "workers");
    for (size_t rank = 0; rank < json_array_size(workers); rank++) {
        const json_t *worker = json_array_get(workers, rank);
        double total_s = 0;
        tc_table_cell(&table, "%zu%s", rank, tc_json_get_switch(worker, "straggler") ? " (slow)" : "");
        tc_table_text(&table, tc_json_get_string(worker, "device"));
        tc_table_label(&table, tc_format_integer(tc_json_get_number(worker, "steps")));
        tc_table_label(&table, tc_format_duration(tc_json_get_number(worker, "step_s")));
        for (int phase = 0; phase < TC_PHASE_COUNT; phase++) {
            total_s += tc_json_get_number(worker, tc_phase_keys[phase]);
        }
        for (int phase = 0; phase < TC_PHASE_COUNT; phase++) {
            tc_table_label(&table,
                           tc_format_percent(tc_json_get_number(worker, tc_phase_keys[phase]) / total_s));
        }
    }
    return table;
}

static tc_table frequency_table(const json_t *summary) {
    tc_table table = {.align = "rrrrl"};
    tc_table_heading(&table, "Frequency|A step|A round|In exchange|Note");
    const json_t *rows = tc_json_at(summary, "frequencies");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        double frequency = tc_json_get_number(row, "frequency");
        bool ran = frequency == tc_json_get_number(summary, "job.averaging_frequency");
        bool best = frequency == tc_json_get_number(summary, "recommended_frequency");
        tc_table_label(&table, tc_format_integer(frequency));
        tc_table_label(&table, tc_format_duration(tc_json_get_number(row, "step_s")));
        tc_table_label(&table, tc_format_duration(tc_json_get_number(row, "round_s")));
        tc_table_label(&table, tc_format_percent(tc_json_get_number(row, "exchange_share")));
        tc_table_cell(&table, "%s%s%s", ran ? "this run" : "", ran && best ? ", " : "",
                      best ? "recommended" : "");
    }
    return table;
}

void tc_timeline_text(tc_page *page, const json_t *summary) {
    tc_page_line(page, "", "%s rounds. An exchange of %s takes %s.",
                 tc_format_integer(tc_json_get_number(summary, "rounds")).text,
                 tc_format_bytes(tc_json_get_number(summary, "exchange_bytes")).text,
                 tc_format_duration(tc_json_get_number(summary, "exchange_s")).text);
    tc_table tables[] = {worker_table(summary), frequency_table(summary)};
    for (size_t i = 0; i < TC_COUNT_OF(tables); i++) {
        tc_text_puts(&page->text, "\n");
        tc_page_table(page, &tables[i]);
    }
    tc_page_list(page, "Advice", tc_json_at(summary, "advice"));
}

/* Lays each worker's phases end to end from `start`, and returns when the last worker is done. Machines'
 * clocks differ, so rounds are aligned on the exchange that all leave together. */
static double lay_round(tc_stretch **next, const json_t *rows, double start) {
    double end = start;
    for (size_t rank = 0; rank < json_array_size(rows); rank++) {
        double at = start;
        for (size_t phase = 0; phase < TC_PHASE_COUNT; phase++) {
            double seconds = tc_json_get_number(json_array_get(rows, rank), tc_phase_keys[phase]);
            *(*next)++ = (tc_stretch){rank, phase, at, at + seconds};
            at += seconds;
        }
        end = fmax(end, at);
    }
    return end;
}

static void draw(tc_text *out, const json_t *summary, tc_arena *arena) {
    const json_t *workers = tc_json_at(summary, "workers"), *rounds = tc_json_at(summary, "timeline");
    size_t count = json_array_size(workers), kept = json_array_size(rounds);
    size_t first = kept > ROUNDS_DRAWN ? kept - ROUNDS_DRAWN : 0;
    tc_stretch *stretches = tc_arena_alloc(arena, count * TC_PHASE_COUNT * ROUNDS_DRAWN, sizeof *stretches);
    tc_label *names = tc_arena_alloc(arena, count, sizeof *names);
    const char **lanes = tc_arena_alloc(arena, count, sizeof *lanes);
    if (!stretches || !names || !lanes) {
        out->failed = true;
        return;
    }
    for (size_t rank = 0; rank < count; rank++) {
        bool slow = tc_json_get_switch(json_array_get(workers, rank), "straggler");
        snprintf(names[rank].text, sizeof names->text, "worker %zu%s", rank, slow ? " (slow)" : "");
        lanes[rank] = names[rank].text;
    }
    tc_timeline chart = {"The last rounds, with each round's steps summed",
                         TC_UNIT_SECONDS,
                         lanes,
                         phase_names,
                         count,
                         TC_PHASE_COUNT,
                         stretches};
    tc_stretch *next = stretches;
    double at = 0;
    for (size_t i = first; i < kept; i++) {
        at = lay_round(&next, tc_json_at(json_array_get(rounds, i), "workers"), at);
    }
    chart.stretch_count = (size_t)(next - stretches);
    tc_chart_timeline(out, &chart);

    next = stretches;
    lay_round(&next, workers, 0);
    chart.title = "All rounds, summed";
    chart.stretch_count = (size_t)(next - stretches);
    tc_chart_timeline(out, &chart);
}

void tc_timeline_html(tc_text *out, const json_t *summary) {
    tc_html_begin(out, "Parameter averaging: where the time went");
    tc_figure figures[] = {
        {"A step",
         tc_format_duration(tc_json_get_number(summary, "step_s")),
         {"with its share of an exchange"}},
        {"An exchange", tc_format_duration(tc_json_get_number(summary, "exchange_s")),
         tc_format_bytes(tc_json_get_number(summary, "exchange_bytes"))},
        {"Rounds", tc_format_integer(tc_json_get_number(summary, "rounds"))},
        {"Recommended frequency", tc_format_integer(tc_json_get_number(summary, "recommended_frequency"))}};
    tc_html_figures(out, figures, TC_COUNT_OF(figures));
    tc_arena arena = {0};
    draw(out, summary, &arena);
    tc_arena_free(&arena);
    tc_table workers = worker_table(summary), frequencies = frequency_table(summary);
    tc_html_heading(out, "Workers");
    tc_html_table(out, &workers);
    tc_html_heading(out, "Other frequencies");
    tc_html_table(out, &frequencies);
    tc_html_list(out, "Advice", tc_json_at(summary, "advice"));
    tc_html_end(out);
}
