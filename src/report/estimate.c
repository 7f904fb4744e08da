#include "report/estimate.h"

#include "estimate/forecast_json.h"
#include "report/script.h"
#include "report/plan.h"
#include "report/step.h"
#include "report/workload.h"

#include <math.h>
#include <string.h>
#include <stdio.h>

#define NOTICEABLE 0.05 /* as a log ratio */
#define LIKELY 0.75     /* the least chance at which a job "should" fit */

static double number(const json_t *result, const char *path) {
    return tc_json_get_number(result, path);
}

void tc_write_flags(tc_text *out, const json_t *keys) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)keys, key, value) {
        tc_text_puts(out, out->length == 0 ? "" : " ");
        tc_text_puts(out, json_is_null(value) ? "no --" : "--");
        for (const char *letter = key; *letter; letter++) {
            tc_text_append(out, *letter == '_' ? "-" : letter, 1);
        }
        if (json_is_string(value)) {
            tc_text_printf(out, " %s", json_string_value(value));
        } else if (json_is_number(value)) {
            tc_text_printf(out, " %g", json_number_value(value));
        }
    }
}

void tc_write_basis(tc_text *out, const json_t *result) {
    double pilots = number(result, "pilots"), records = number(result, "fitted_records");
    if (pilots > 0) {
        tc_text_printf(out, "%.0f pilot%s", pilots, pilots > 1 ? "s" : "");
    }
    if (records > 0) {
        tc_text_printf(out, "%sa fit to %.0f record%s", pilots > 0 ? " and " : "", records,
                       records > 1 ? "s" : "");
    }
    tc_text_puts(out, out->length > 0 ? " of your own moved this forecast; --no-store leaves them out" : "");
}

void tc_show_basis(tc_page *page, const char *lead, const json_t *result) {
    tc_text basis = {0};
    tc_write_basis(&basis, result);
    if (basis.length > 0) {
        tc_page_line(page, lead, "%s", basis.data);
    }
    tc_text_free(&basis);
}

void tc_show_revocations(tc_page *page, const char *lead, const json_t *result) {
    double interval_s = number(result, "checkpoint_interval_s");
    if (!isnan(number(result, "revocations")) && !isnan(number(result, "elapsed_s"))) {
        tc_page_line(page, lead, "time and cost are means over %s revocations in %s of work%s%s",
                     tc_format_number(number(result, "revocations")).text,
                     tc_format_duration(number(result, "total_s")).text,
                     isnan(interval_s) ? "" : "; save every ",
                     isnan(interval_s) ? "" : tc_format_duration(interval_s).text);
    }
}

tc_run_time tc_run_time_of(const json_t *result) {
    return tc_same_name(tc_json_get_string(result, "job.market") ? tc_json_get_string(result, "job.market")
                                                                 : "",
                        "spot")
               ? (tc_run_time){number(result, "elapsed_s_low"), number(result, "elapsed_s"),
                               number(result, "elapsed_s_high")}
               : (tc_run_time){number(result, "total_s_low"), number(result, "total_s"),
                               number(result, "total_s_high")};
}

static void show_time(tc_page *page, const json_t *result) {
    double step_s = number(result, "step_s"), epoch_s = number(result, "epoch_s");
    tc_run_time run = tc_run_time_of(result);
    if (!isnan(run.seconds)) {
        tc_page_line(page, "Time    ", "%s (80%% within %s) for %s steps; set-up %s%s%s",
                     tc_format_duration(run.seconds).text,
                     tc_format_duration_range(run.low_s, run.seconds, run.high_s).text,
                     tc_format_integer(number(result, "steps")).text,
                     tc_format_duration(number(result, "setup_s")).text, isnan(epoch_s) ? "" : ", an epoch ",
                     isnan(epoch_s) ? "" : tc_format_duration(epoch_s).text);
    } else if (!isnan(number(result, "total_s"))) {
        tc_page_line(page, "Time    ",
                     "never ends on spot: the nodes do not last from one checkpoint to the next");
    }
    tc_show_time_terms(page, "        ", result);
    tc_show_revocations(page, "Spot    ", result);
    bool tokens = !isnan(number(result, "tokens_per_s"));
    tc_page_line(
        page, "Step    ", "%s (80%% within %s) at a global batch of %s; %s %s/s, MFU %s",
        tc_format_duration(step_s).text,
        tc_format_duration_range(number(result, "step_s_low"), step_s, number(result, "step_s_high")).text,
        tc_format_integer(number(result, "global_batch")).text,
        tc_format_number(number(result, tokens ? "tokens_per_s" : "samples_per_s")).text,
        tokens ? "tokens" : "samples", tc_format_percent(number(result, "mfu")).text);
}

void tc_write_swing(tc_text *out, const json_t *swing, const json_t *result) {
    double ratio = number(swing, "time_ratio"), bytes = number(swing, "memory_needed_bytes");
    tc_text flags = {0};
    tc_write_flags(&flags, json_object_get(swing, "change"));
    tc_text_printf(out, "if %s (%s), ", tc_json_get_string(swing, "if"), tc_text_string(&flags));
    tc_text_free(&flags);
    bool fits = tc_json_get_switch(swing, "fits");
    if (fits != tc_json_get_switch(result, "fits")) {
        tc_text_printf(out, "it %s %s", fits ? "fits in" : "does not fit: it needs",
                       tc_format_bytes(bytes).text);
        return;
    }
    bool slower = fabs(log(ratio)) > NOTICEABLE,
         larger = fabs(log(bytes / number(result, "memory_needed_bytes"))) > NOTICEABLE;
    if (slower) {
        tc_text_printf(out, "a step takes %s", tc_format_duration(ratio * number(result, "step_s")).text);
    }
    if (larger) {
        tc_text_printf(out, "%sit needs %s", slower ? " and " : "", tc_format_bytes(bytes).text);
    }
}

static void show_swings(tc_page *page, const json_t *result) {
    const json_t *swings = json_object_get(result, "sensitivity");
    for (size_t i = 0, shown = 0; i < json_array_size(swings); i++) {
        const json_t *swing = json_array_get(swings, i);
        if (!tc_json_get_switch(swing, "flips_verdict")) {
            tc_text text = {0};
            tc_write_swing(&text, swing, result);
            tc_text_puts(&page->text, shown++ == 0 ? "\nWhat could change it most\n" : "");
            tc_page_line(page, "  - ", "%s", tc_text_string(&text));
            tc_text_free(&text);
        }
    }
}

void tc_write_remedy(tc_text *out, const json_t *remedy) {
    if (tc_json_get_string(remedy, "settings")) {
        tc_text_puts(out, tc_json_get_string(remedy, "settings"));
    } else {
        tc_write_flags(out, json_object_get(remedy, "change"));
    }
}

tc_label tc_format_fit_chance(const json_t *result) {
    double chance = number(result, "fit_chance");
    tc_label label = {""};
    if (chance >= 0.01 && chance <= 0.99) {
        snprintf(label.text, sizeof label.text, " (%.8s likely to fit)", tc_format_chance(chance).text);
    }
    return label;
}

static void show_fit(tc_page *page, const json_t *result) {
    bool fits = tc_json_get_switch(result, "fits"), tight = tc_json_get_switch(result, "tight");
    bool likely = number(result, "fit_chance") >= LIKELY;
    double most = number(result, "max_batch_size");
    tc_page_line(page, "Memory  ", "%s: needs %s of %s%s; %s%s",
                 fits ? (!tight   ? "fits"
                         : likely ? "tight, but should fit"
                                  : "tight, but may fit")
                      : (tight ? "tight, and may not fit" : "does not fit"),
                 tc_format_bytes(number(result, "memory_needed_bytes")).text,
                 tc_format_bytes(number(result, "memory_capacity_bytes")).text,
                 tc_format_fit_chance(result).text,
                 most > 0 ? "the largest batch is " : "no batch fits as it is set up",
                 most > 0 ? tc_format_integer(most).text : "");
    const json_t *advice = json_object_get(result, "advice"),
                 *swings = json_object_get(result, "sensitivity");
    for (size_t i = 0; i < json_array_size(swings); i++) {
        const json_t *swing = json_array_get(swings, i);
        if (tc_json_get_switch(swing, "flips_verdict")) {
            tc_text text = {0};
            tc_write_swing(&text, swing, result);
            tc_page_line(page, "        ", "but %s", tc_text_string(&text));
            tc_text_free(&text);
        }
    }
    for (size_t i = 0; i < json_array_size(advice); i++) {
        const json_t *remedy = json_array_get(advice, i);
        tc_text flags = {0};
        tc_write_remedy(&flags, remedy);
        tc_page_line(page, "        ", "%s %s (%s%s)",
                     i > 0   ? "or with"
                     : tight ? "safe with"
                             : "fits with",
                     tc_text_string(&flags), tc_format_bytes(number(remedy, "memory_bytes")).text,
                     tc_json_get_switch(remedy, "changes_training") ? "; this changes what is learnt" : "");
        tc_text_free(&flags);
    }
    if (number(result, "offloaded_bytes") > 0) {
        tc_page_line(page, "        ", "and %s of the host's memory for each device",
                     tc_format_bytes(number(result, "offloaded_bytes")).text);
    }
}

void tc_write_offer(tc_text *out, const json_t *result) {
    static const char *const keys[] = {"offer.cloud", "offer.instance", "offer.region"};
    for (size_t i = 0; i < TC_COUNT_OF(keys); i++) {
        const char *word = tc_json_get_string(result, keys[i]);
        if (word && *word && strcmp(word, "any") != 0) {
            tc_text_printf(out, "%s%s", out->length > 0 ? " " : "", word);
        }
    }
    tc_text_puts(out, out->length > 0 || isnan(number(result, "usd_hour")) ? "" : "your price");
}

void tc_write_as_rented(tc_text *out, const json_t *rented) {
    tc_text offer = {0};
    tc_write_offer(&offer, rented);
    tc_text_printf(out, "On %.0f x %s, joined at %g Gb/s, ", number(rented, "offer.nodes"),
                   tc_text_string(&offer), number(rented, "network_gbps"));
    if (isnan(number(rented, "cost_usd"))) {
        tc_text_printf(out, "a step takes %s, at %s an hour.",
                       tc_format_duration(number(rented, "step_s")).text,
                       tc_format_usd(number(rented, "usd_hour")).text);
    } else {
        tc_text_printf(out, "it takes %s and costs %s.", tc_format_duration(number(rented, "elapsed_s")).text,
                       tc_format_usd(number(rented, "cost_usd")).text);
    }
    tc_text_free(&offer);
}

static void show_cost(tc_page *page, const json_t *result) {
    tc_text offer = {0};
    tc_write_offer(&offer, result);
    tc_label hourly = tc_format_usd(number(result, "usd_hour"));
    if (!isnan(number(result, "cost_usd"))) {
        tc_page_line(page, "Cost    ", "%s%s (%s to %s) at %s an hour: %s",
                     tc_json_get_switch(result, "cost_is_lower_bound") ? "at least " : "",
                     tc_format_usd(number(result, "cost_usd")).text,
                     tc_format_usd(number(result, "cost_usd_low")).text,
                     tc_format_usd(number(result, "cost_usd_high")).text, hourly.text,
                     tc_text_string(&offer));
    } else if (!isnan(number(result, "usd_hour"))) {
        tc_page_line(page, "Cost    ", "%s an hour: %s; give --steps, --tokens or --samples for a total",
                     hourly.text, tc_text_string(&offer));
    } else if (json_is_object(json_object_get(result, "as_rented"))) {
        tc_text_clear(&offer);
        tc_write_as_rented(&offer, json_object_get(result, "as_rented"));
        double wanted = number(result, "job.devices_per_node");
        if (number(result, "as_rented.devices_per_node") < wanted) {
            tc_page_line(page, "Cost    ", "no offer has %.0f of these GPUs in one machine. %s", wanted,
                         tc_text_string(&offer));
        } else {
            tc_page_line(page, "Cost    ", "no offer has such nodes. %s", tc_text_string(&offer));
        }
    } else {
        tc_page_line(page, "Cost    ", "unknown; --usd-device-hour gives your own price");
    }
    tc_text_free(&offer);
    if (!isnan(number(result, "gpu_hours"))) {
        double kwh = number(result, "energy_kwh");
        tc_page_line(page, "Uses    ", "%s GPU-hours, %s kWh",
                     tc_format_number(number(result, "gpu_hours")).text,
                     isnan(kwh) ? "unknown" : tc_format_number(kwh).text);
    }
}

void tc_needed_parts(double *parts, const json_t *result) {
    for (size_t i = 0; i < TC_MEMORY_PART_COUNT; i++) {
        parts[i] = number(tc_json_at(result, "breakdown.memory"), tc_memory_part_names[i].key);
    }
    parts[TC_MEMORY_ALLOCATOR] -= number(result, "memory_bytes") - number(result, "memory_needed_bytes");
}

static void show_parts(tc_page *page, const double *parts, const tc_part_name *names, size_t count,
                       double whole, tc_label (*format)(double)) {
    tc_table table = {.align = "lrr"};
    for (size_t i = 0; i < count; i++) {
        if (parts[i] >= 0.0005 * whole) {
            tc_table_text(&table, names[i].label);
            tc_table_label(&table, format(parts[i]));
            tc_table_label(&table, tc_format_percent(parts[i] / whole));
        }
    }
    tc_page_table(page, &table);
}

static void show_breakdown(tc_page *page, const json_t *result) {
    double seconds[TC_TIME_PART_COUNT], bytes[TC_MEMORY_PART_COUNT],
        needed = number(result, "memory_needed_bytes");
    for (size_t i = 0; i < TC_TIME_PART_COUNT; i++) {
        seconds[i] = number(tc_json_at(result, "breakdown.time"), tc_time_part_names[i].key);
    }
    tc_text_puts(&page->text, "\nWhere a step goes\n");
    show_parts(page, seconds, tc_time_part_names, TC_TIME_PART_COUNT, number(result, "step_s"),
               tc_format_duration);
    tc_text_printf(&page->text, "\nWhere the %s of memory go\n", tc_format_bytes(needed).text);
    tc_needed_parts(bytes, result);
    show_parts(page, bytes, tc_memory_part_names, TC_MEMORY_PART_COUNT, needed, tc_format_bytes);
    if (page->verbose) {
        tc_page_line(
            page, "  ",
            "With room to spare, the allocator keeps more: expect %s allocated, %s reserved, and %s in "
            "nvidia-smi.",
            tc_format_bytes(number(result, "memory_allocated_bytes")).text,
            tc_format_bytes(number(result, "memory_reserved_bytes")).text,
            tc_format_bytes(number(result, "memory_bytes")).text);
    }
}

void tc_write_trainer(tc_text *out, const json_t *result) {
    const char *trainer = tc_json_get_string(result, "trainer"),
               *version = tc_json_get_string(result, "trainer_version");
    if (json_object_get(result, "recording")) {
        tc_text_puts(out, "its recorded step");
    } else if (trainer) {
        tc_text_printf(out, "%s%s%s", strcmp(trainer, "plain") == 0 ? "a plain loop" : trainer,
                       version ? " " : "", version ? version : "");
    }
    const char *library = tc_json_get_string(result, "job.sharding");
    if (trainer && library && number(result, "job.zero") > 0) {
        tc_text_printf(out, " and %s", library);
    }
}

void tc_write_setup(tc_text *out, const json_t *result) {
    double devices = number(result, "job.devices"),
           nodes = ceil(devices / number(result, "job.devices_per_node"));
    tc_text_printf(out, "%s on %s x %s", tc_json_get_string(result, "model"), tc_format_integer(devices).text,
                   tc_json_get_string(result, "device"));
    if (nodes > 1) {
        tc_text_printf(out, " in %.0f nodes at %g Gb/s", nodes, number(result, "job.network_gbps"));
    }
    tc_text_puts(out, tc_json_get_string(result, "trainer") ? ", with " : "");
    tc_write_trainer(out, result);
    tc_text_printf(out, " in %s", tc_json_get_string(result, "job.precision"));
}

void tc_show_estimate(tc_page *page, const json_t *result) {
    if (tc_json_get_string(result, "script")) {
        tc_text_puts(&page->text, tc_json_get_string(result, "script"));
        return;
    }
    tc_text title = {0};
    tc_write_setup(&title, result);
    tc_page_line(page, "", "%s", tc_text_string(&title));
    tc_text_free(&title);
    tc_show_basis(page, "Basis   ", result);
    if (tc_json_get_switch(result, "fits")) {
        show_time(page, result);
        show_fit(page, result);
    } else { /* the time of a job that cannot run matters less */
        show_fit(page, result);
        show_time(page, result);
    }
    show_cost(page, result);
    tc_show_dataset(page, "Data    ", result);
    show_swings(page, result);
    tc_show_lengths(page, result);
    show_breakdown(page, result);
    tc_show_script_lines(page, result);
    tc_show_step(page, result);
    tc_page_assumptions(page, result);
}
