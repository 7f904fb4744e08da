#include "report/simulate.h"

#include "report/chart.h"
#include "report/estimate.h"

#include <math.h>

static const struct {
    const char *key, *name;
} parts[] = {{"spot_work_s", "work on spot"}, {"on_demand_work_s", "work on demand"},
             {"lost_work_s", "lost work"},    {"checkpointing_s", "checkpoints"},
             {"restarting_s", "starts"},      {"waiting_s", "waiting for machines"}};

/* Dollars if there is a price, else shares of what on-demand machines would cost. */
typedef struct {
    const json_t *spread;
    const char *name;
    tc_unit unit;
    tc_label (*format)(double);
    double on_demand;
} cost_view;

static cost_view view_cost(const json_t *result) {
    const json_t *usd = json_object_get(result, "cost_usd");
    return json_is_object(usd) ? (cost_view){usd, "Cost", TC_UNIT_USD, tc_format_usd,
                                             tc_json_get_number(result, "on_demand.cost_usd")}
                               : (cost_view){json_object_get(result, "cost_share"), "Relative cost",
                                             TC_UNIT_FRACTION, tc_format_percent, 1};
}

static tc_label duration_at(const json_t *result, const char *path) {
    return tc_format_duration(tc_json_get_number(result, path));
}

static void write_subject(tc_text *out, const json_t *result) {
    double machines = tc_json_get_number(result, "machines");
    const json_t *traces = json_object_get(result, "traces");
    tc_text_printf(out, "%s of work on %.0f machine%s", duration_at(result, "work_s").text, machines,
                   machines == 1 ? "" : "s");
    if (tc_json_get_string(result, "offer.instance")) {
        tc_text_printf(out, " (%s %s)", tc_json_get_string(result, "offer.cloud"),
                       tc_json_get_string(result, "offer.instance"));
    }
    tc_text_puts(out, tc_json_get_string(result, "trainer") ? " with " : "");
    tc_write_trainer(out, result);
    tc_text_printf(out, ", policy %s: %s runs over ", tc_json_get_string(result, "policy"),
                   tc_format_integer(tc_json_get_number(result, "runs")).text);
    if (json_array_size(traces) > 1) {
        tc_text_printf(out, "%zu traces.", json_array_size(traces));
    } else {
        tc_text_printf(out, "%s.", traces ? tc_json_get_string(traces, "0") : "revocation rates");
    }
}

/* The saving means little if it is against a larger machine or a dearer place. */
static void note_other_offer(json_t *sentences, const json_t *result) {
    static const char *const keys[] = {"cloud", "instance", "region"};
    const json_t *spot = json_object_get(result, "offer"),
                 *other = json_object_get(result, "on_demand_offer");
    tc_text name = {0};
    bool differs = false;
    for (size_t i = 0; json_is_object(spot) && i < TC_COUNT_OF(keys); i++) {
        const char *value = tc_json_get_string(other, keys[i]);
        if (value && !tc_same_name(value, "any")) {
            differs |= !json_equal(json_object_get(spot, keys[i]), json_object_get(other, keys[i]));
            tc_text_printf(&name, "%s ", value);
        }
    }
    if (differs) {
        tc_note(sentences, "On demand means %sat %s an hour; `traincast plan` may find a cheaper way.",
                tc_text_string(&name),
                tc_format_usd(tc_json_get_number(result, "usd_hour") * tc_json_get_number(result, "machines"))
                    .text);
    }
    tc_text_free(&name);
}

static void write_findings(json_t *sentences, const json_t *result) {
    double runs = tc_json_get_number(result, "runs"), missed = tc_json_get_number(result, "missed_deadlines");
    double saving = tc_json_get_number(result, "saving"),
           unfinished = tc_json_get_number(result, "unfinished");
    double interval_s = tc_json_get_number(result, "checkpoint_interval_s");
    double best_s = tc_json_get_number(result, "best_checkpoint_interval_s");
    if (unfinished > 0) {
        tc_note(sentences,
                "%s runs never finish: the machines are never there for long enough to save any work.",
                tc_format_integer(unfinished).text);
    } else {
        tc_note(sentences, "On average it costs %s %s than on demand, and meets %s revocations.",
                tc_format_percent(fabs(saving)).text, saving < 0 ? "more" : "less",
                tc_format_number(tc_json_get_number(result, "revocations")).text);
    }
    note_other_offer(sentences, result);
    if (missed > 0) {
        tc_note(sentences, "The deadline of %s is missed in %s of the runs (%s).",
                duration_at(result, "deadline_s").text, tc_format_integer(missed).text,
                tc_format_percent(missed / runs).text);
    } else if (!isnan(tc_json_get_number(result, "deadline_s"))) {
        tc_note(sentences, "Every run meets the deadline of %s.", duration_at(result, "deadline_s").text);
    }
    if (tc_json_get_number(result, "forecast_overrun_chance") >= 0.01) {
        tc_note(sentences, "The chance that the job is too slow for the deadline even on demand is %s.",
                tc_format_percent(tc_json_get_number(result, "forecast_overrun_chance")).text);
    }
    if (!isnan(best_s)) {
        tc_note(sentences, "The best checkpoint interval is %s%s.",
                best_s < tc_json_get_number(result, "work_s") ? tc_format_duration(best_s).text
                                                              : "the whole run",
                interval_s == best_s ? ", which these runs use" : "; try --checkpoint-interval best");
    }
}

static void add_spread(tc_table *table, const char *name, const json_t *spread, double on_demand,
                       tc_label (*format)(double)) {
    static const char *const keys[] = {"p10", "p50", "p90", "mean"};
    tc_table_text(table, name);
    for (size_t i = 0; i < TC_COUNT_OF(keys); i++) {
        tc_table_label(table, format(tc_json_get_number(spread, keys[i])));
    }
    tc_table_label(table, format(on_demand));
}

static tc_table spread_table(const json_t *result) {
    tc_table table = {.align = "lrrrrr"};
    cost_view cost = view_cost(result);
    tc_table_heading(&table, "Percentile|10th|50th|90th|Mean|On demand");
    add_spread(&table, "Time", json_object_get(result, "total_s"),
               tc_json_get_number(result, "on_demand.total_s"), tc_format_duration);
    add_spread(&table, cost.name, cost.spread, cost.on_demand, cost.format);
    return table;
}

void tc_simulate_text(tc_page *page, const json_t *result) {
    tc_text subject = {0};
    write_subject(&subject, result);
    tc_page_line(page, "", "%s", tc_text_string(&subject));
    tc_text_free(&subject);
    tc_show_basis(page, "", result);
    tc_text_puts(&page->text, "\n");
    tc_table table = spread_table(result);
    tc_page_table(page, &table);
    tc_text_puts(&page->text, "\n");

    json_t *findings = json_array();
    write_findings(findings, result);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        tc_page_line(page, "", "%s", json_string_value(json_array_get(findings, i)));
    }
    json_decref(findings);

    double total_s = tc_json_get_number(result, "total_s.mean");
    if (!isnan(total_s)) {
        tc_text_puts(&page->text, "\nWhere the time goes, on average\n");
        table = (tc_table){.align = "lrr"};
        for (size_t i = 0; i < TC_COUNT_OF(parts); i++) {
            double part_s = tc_json_get_number(result, parts[i].key);
            if (part_s > 0) {
                tc_table_text(&table, parts[i].name);
                tc_table_label(&table, tc_format_duration(part_s));
                tc_table_label(&table, tc_format_percent(part_s / total_s));
            }
        }
        tc_page_table(page, &table);
    }
    tc_page_assumptions(page, result);
}

static void draw_spread(tc_text *out, const char *title, const json_t *spread, tc_unit unit, tc_rule limit) {
    double counts[64];
    const json_t *list = tc_json_at(spread, "histogram.counts");
    size_t bins = json_array_size(list) < TC_COUNT_OF(counts) ? json_array_size(list) : TC_COUNT_OF(counts);
    for (size_t i = 0; i < bins; i++) {
        counts[i] = json_number_value(json_array_get(list, i));
    }
    tc_rule rules[] = {{"median", tc_json_get_number(spread, "p50")}, limit};
    tc_chart_histogram(out, &(tc_histogram){title,
                                            {.unit = unit},
                                            tc_json_get_number(spread, "histogram.low"),
                                            tc_json_get_number(spread, "histogram.high"),
                                            counts,
                                            bins,
                                            rules,
                                            TC_COUNT_OF(rules)});
}

static tc_figure median_figure(const char *name, const json_t *spread, tc_label (*format)(double)) {
    return (tc_figure){name, format(tc_json_get_number(spread, "p50")),
                       tc_figure_range(format(tc_json_get_number(spread, "p10")),
                                       format(tc_json_get_number(spread, "p90")))};
}

void tc_simulate_html(tc_text *out, const json_t *result) {
    cost_view cost = view_cost(result);
    const json_t *time = json_object_get(result, "total_s");
    double deadline_s = tc_json_get_number(result, "deadline_s");
    double met = 1 - tc_json_get_number(result, "missed_deadlines") / tc_json_get_number(result, "runs");
    tc_text subject = {0};
    write_subject(&subject, result);
    tc_html_begin(out, "A run on spot machines");
    tc_html_paragraph(out, "%s", tc_text_string(&subject));
    tc_text_free(&subject);
    tc_figure figures[] = {
        median_figure("Time", time, tc_format_duration),
        median_figure(cost.name, cost.spread, cost.format),
        {"Mean saving", tc_format_percent(tc_json_get_number(result, "saving")), {"against on demand"}},
        {"Runs on time", tc_format_percent(isnan(deadline_s) ? NAN : floor(100 * met) / 100)}};
    tc_html_figures(out, figures, TC_COUNT_OF(figures));
    tc_html_paragraph(out, "Ranges run from the 10th to the 90th percentile.");

    json_t *findings = json_array();
    write_findings(findings, result);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        tc_html_paragraph(out, "%s", json_string_value(json_array_get(findings, i)));
    }
    json_decref(findings);

    draw_spread(out, "Time of the fastest 99% of runs", time, TC_UNIT_SECONDS,
                (tc_rule){"deadline", deadline_s, .limit = true});
    draw_spread(out, "Cost of the cheapest 99% of runs", cost.spread, cost.unit,
                (tc_rule){"on demand", cost.on_demand, .limit = true});
    tc_bar bars[TC_COUNT_OF(parts)];
    for (size_t i = 0; i < TC_COUNT_OF(parts); i++) {
        bars[i] = (tc_bar){parts[i].name, tc_json_get_number(result, parts[i].key)};
    }
    tc_chart_bars(out, &(tc_bars){"Where the time goes, on average", TC_UNIT_SECONDS, bars, TC_COUNT_OF(bars),
                                  .shares = true});
    tc_html_heading(out, "The spread of outcomes");
    tc_table table = spread_table(result);
    tc_html_table(out, &table);
    tc_html_assumptions(out, result);
    tc_html_end(out);
}
