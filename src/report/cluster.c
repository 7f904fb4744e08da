#include "report/cluster.h"

#include "base/memory.h"
#include "report/chart.h"
#include "report/estimate_page.h"
#include "report/estimate.h"

#include <math.h>
#include <stdio.h>

static double number(const json_t *result, const char *path) {
    return tc_json_get_number(result, path);
}

static void write_subject(tc_text *out, const json_t *result) {
    double count = number(result, "job.devices"), servers = number(result, "servers.count");
    double frequency = number(result, "job.averaging_frequency");
    tc_text_printf(out, "%s on %s worker%s", tc_json_get_string(result, "model"),
                   tc_format_integer(count).text, count == 1 ? "" : "s");
    if (servers > 0) {
        tc_text_printf(out, " and %.0f parameter server%s", servers, servers == 1 ? "" : "s");
    } else if (!tc_same_name(tc_json_get_string(result, "strategy"), "parameter-averaging")) {
        tc_text_puts(out, count > 1 ? " in step" : "");
    } else if (frequency == 1) {
        tc_text_puts(out, ", averaged after every step");
    } else {
        tc_text_printf(out, ", averaged every %.0f steps", frequency);
    }
}

static void write_servers(tc_text *out, const json_t *servers) {
    double ratio = number(servers, "cost_ratio_with_another"), best = number(servers, "best_count");
    tc_text_printf(out, "busy %s of the time. Another server %s: the run would be %s shorter",
                   tc_format_percent(number(servers, "load")).text,
                   tc_json_get_switch(servers, "another_pays") ? "would pay" : "would not pay",
                   tc_format_percent(1 - 1 / number(servers, "speedup_with_another")).text);
    if (!isnan(ratio)) {
        tc_text_printf(out, " and its machines cost %s %s", tc_format_percent(fabs(1 - ratio)).text,
                       ratio < 1 ? "less" : "more");
    }
    tc_text_printf(out, best == number(servers, "count") ? "." : ". The best number is %.0f.", best);
}

static tc_label worker_name(const json_t *worker) {
    const char *device = tc_json_get_string(worker, "device"), *region = tc_json_get_string(worker, "region");
    tc_label name;
    snprintf(name.text, sizeof name.text, "%.0f x %.24s%s%.24s", number(worker, "count"),
             device ? device : "worker", region ? " in " : "", region ? region : "");
    return name;
}

static const char *const phases[] = {"compute_s", "exchange_s", "waiting_s"};

static tc_table worker_table(const json_t *workers) {
    tc_table table = {.align = "lrlrrrr"};
    tc_table_heading(&table, "workers|step alone|from|compute|exchange|waiting|share of work");
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const json_t *worker = json_array_get(workers, i);
        tc_table_label(&table, worker_name(worker));
        tc_table_label(&table, tc_format_duration(number(worker, "step_s")));
        tc_table_text(&table, tc_json_get_string(worker, "basis"));
        for (size_t phase = 0; phase < TC_COUNT_OF(phases); phase++) {
            tc_table_label(&table, tc_format_duration(number(worker, phases[phase])));
        }
        tc_table_label(&table, tc_format_percent(number(worker, "share_of_work")));
    }
    return table;
}

static void show_cost(tc_page *page, const json_t *result) {
    const char *cloud = tc_json_get_string(result, "offer.cloud");
    tc_label hourly = tc_format_usd(number(result, "usd_hour"));
    if (!isnan(number(result, "cost_usd"))) {
        tc_page_line(page, "Cost     ", "%s at %s an hour%s%s: workers %s, servers %s, traffic %s",
                     tc_format_usd(number(result, "cost_usd")).text, hourly.text, cloud ? " on " : "",
                     cloud ? cloud : "", tc_format_usd(number(result, "cost.workers_usd")).text,
                     tc_format_usd(number(result, "cost.servers_usd")).text,
                     tc_format_usd(number(result, "cost.traffic_usd")).text);
    } else if (!isnan(number(result, "usd_hour"))) {
        tc_page_line(page, "Cost     ", "%s an hour; give --steps, --tokens or --samples for a total",
                     hourly.text);
    } else {
        tc_page_line(page, "Cost     ", "unknown; --usd-device-hour gives your own price");
    }
}

void tc_cluster_text(tc_page *page, const json_t *result) {
    double step_s = number(result, "step_s");
    tc_run_time run = tc_run_time_of(result);
    tc_text prose = {0};
    write_subject(&prose, result);
    tc_text_puts(&prose, tc_json_get_string(result, "trainer") ? ", with " : "");
    tc_write_trainer(&prose, result);
    tc_page_line(page, "", "%s", tc_text_string(&prose));
    tc_show_basis(page, "Basis    ", result);
    if (!isnan(run.seconds)) {
        tc_page_line(page, "Time     ", "%s (80%% within %s) for %s steps",
                     tc_format_duration(run.seconds).text,
                     tc_format_duration_range(run.low_s, run.seconds, run.high_s).text,
                     tc_format_integer(number(result, "steps")).text);
    }
    tc_show_revocations(page, "Spot     ", result);
    tc_page_line(
        page, "Step     ", "%s (80%% within %s) for %s samples; a worker sends %s an exchange",
        tc_format_duration(step_s).text,
        tc_format_duration_range(number(result, "step_s_low"), step_s, number(result, "step_s_high")).text,
        tc_format_integer(number(result, "global_batch")).text,
        tc_format_bytes(number(result, "exchange_bytes")).text);
    if (tc_json_get_string(result, "device")) {
        tc_page_line(page, "Memory   ", "%s: needs %s of the %s's %s",
                     tc_json_get_switch(result, "fits") ? "fits" : "does not fit",
                     tc_format_bytes(number(result, "memory_needed_bytes")).text,
                     tc_json_get_string(result, "device"),
                     tc_format_bytes(number(result, "memory_capacity_bytes")).text);
    }
    show_cost(page, result);
    if (number(result, "servers.count") > 0) {
        tc_text_clear(&prose);
        write_servers(&prose, json_object_get(result, "servers"));
        tc_page_line(page, "Servers  ", "%s", tc_text_string(&prose));
    }
    tc_text_free(&prose);
    tc_text_puts(&page->text, "\nEach worker's step, with all of them there\n");
    tc_table table = worker_table(json_object_get(result, "workers"));
    tc_page_table(page, &table);

    tc_page_assumptions(page, result);
}

static void draw_steps(tc_text *out, const json_t *workers) {
    static const char *const kinds[] = {"compute", "exchange", "waiting"};
    size_t count = json_array_size(workers), each = TC_COUNT_OF(phases);
    tc_arena arena = {0};
    const char **lanes = tc_arena_alloc(&arena, count, sizeof *lanes);
    tc_stretch *stretches = tc_arena_alloc(&arena, count * each, sizeof *stretches);
    if (lanes && stretches) {
        for (size_t i = 0; i < count; i++) {
            lanes[i] = tc_arena_copy(&arena, worker_name(json_array_get(workers, i)).text);
            double at_s = 0;
            for (size_t phase = 0; phase < each; phase++) {
                stretches[i * each + phase] =
                    (tc_stretch){i, phase, at_s, at_s + number(json_array_get(workers, i), phases[phase])};
                at_s = stretches[i * each + phase].end;
            }
        }
        tc_chart_timeline(out, &(tc_timeline){"Each worker's step, with all of them there", TC_UNIT_SECONDS,
                                              lanes, kinds, count, each, stretches, count * each});
    }
    out->failed |= !lanes || !stretches;
    tc_arena_free(&arena);
}

void tc_cluster_html(tc_text *out, const json_t *result) {
    const json_t *workers = json_object_get(result, "workers"),
                 *warnings = json_object_get(result, "warnings");
    tc_text prose = {0};
    write_subject(&prose, result);
    tc_html_begin(out, "%s", tc_text_string(&prose));
    tc_estimate_figures(out, result);
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        tc_html_warning(out, "%s", json_string_value(json_array_get(warnings, i)));
    }
    if (number(result, "servers.count") > 0) {
        tc_text_clear(&prose);
        write_servers(&prose, json_object_get(result, "servers"));
        tc_html_paragraph(out, "The servers are %s", tc_text_string(&prose));
    }
    tc_text_free(&prose);
    draw_steps(out, workers);
    tc_table table = worker_table(workers);
    tc_html_table(out, &table);
    tc_bar costs[] = {{"workers", number(result, "cost.workers_usd")},
                      {"servers", number(result, "cost.servers_usd")},
                      {"traffic", number(result, "cost.traffic_usd")}};
    tc_chart_bars(out,
                  &(tc_bars){"Where the money goes", TC_UNIT_USD, costs, TC_COUNT_OF(costs), .shares = true});
    tc_estimate_memory_chart(out, result);
    tc_html_assumptions(out, result);
    tc_html_end(out);
}
