#include "report/workload.h"

#include <math.h>

static double number(const json_t *result, const char *path) {
    return tc_json_get_number(result, path);
}

void tc_show_time_terms(tc_page *page, const char *lead, const json_t *result) {
    double evaluating = number(result, "evaluation_s"), saving = number(result, "saving_s");
    double length = number(result, "job.seq_len");
    bool measured = !isnan(number(result, "job.mean_seq_len"));
    if (isnan(number(result, "total_s"))) {
        return;
    }
    bool known = tc_json_at(result, "dataset") || tc_json_at(result, "recording") ||
                 tc_json_at(result, "job.tokens") ||
                 (tc_json_get_switch(result, "job.packing") && tc_json_at(result, "job.steps"));
    if (tc_json_at(result, "job.completion_len")) {
        tc_page_line(
            page, lead, "%sgeneration is unmeasured",
            measured && !tc_json_at(result, "dataset") ? "" : "every completion is taken to be full, and ");
    } else if (!measured && !known && !isnan(number(result, "tokens_per_s"))) {
        tc_page_line(page, lead,
                     "every sample is taken to be full%s%s%s; --dataset FILE gives their real lengths",
                     isnan(length) ? "" : ", at ", isnan(length) ? "" : tc_format_integer(length).text,
                     isnan(length) ? "" : " tokens");
    }
    if (evaluating > 0 || saving > 0) {
        tc_page_line(page, lead, "with %s%s%s%s%s", evaluating > 0 ? tc_format_duration(evaluating).text : "",
                     evaluating > 0 ? " of evaluation" : "", evaluating > 0 && saving > 0 ? " and " : "",
                     saving > 0 ? tc_format_duration(saving).text : "", saving > 0 ? " of saving" : "");
    }
}

static void write_losses(tc_text *out, const json_t *result) {
    const json_t *data = json_object_get(result, "dataset");
    double cut = number(data, "cut_share"), dropped = number(data, "dropped_share");
    if (cut > 0) {
        tc_text_printf(out, "; %s are cut off", tc_format_percent(cut).text);
    }
    if (dropped > 0) {
        tc_text_printf(out, "%s%s are dropped", cut > 0 ? " and " : "; ", tc_format_percent(dropped).text);
    }
    if (cut + dropped > 0) {
        tc_text_printf(out, ", losing %s of the tokens",
                       tc_format_percent(number(data, "lost_token_share")).text);
    } else {
        tc_text_puts(out, "; none is cut off");
    }
}

void tc_show_dataset(tc_page *page, const char *lead, const json_t *result) {
    const json_t *data = json_object_get(result, "dataset");
    if (!data) {
        return;
    }
    tc_text text = {0};
    tc_text_printf(&text, "%s samples", tc_format_integer(number(data, "samples")).text);
    if (json_object_get(data, "histogram")) {
        tc_text_printf(&text, " of %.0f %stokens on average, the longest %s", number(data, "mean_len"),
                       tc_json_at(result, "job.completion_len") ? "prompt " : "",
                       tc_format_integer(number(data, "longest_len")).text);
        write_losses(&text, result);
        if (tc_json_get_switch(result, "job.packing")) {
            tc_text_printf(&text, "; packed into %s sequences",
                           tc_format_integer(number(data, "sequences")).text);
        }
        if (number(data, "padding_share") >= 0.005) {
            tc_text_printf(&text, "; padding is %s of a batch",
                           tc_format_percent(number(data, "padding_share")).text);
        }
    }
    tc_page_line(page, lead, "%s", tc_text_string(&text));
    tc_text_free(&text);
}

void tc_show_lengths(tc_page *page, const json_t *result) {
    static const char full_bar[] = "##############################";
    const json_t *data = json_object_get(result, "dataset"), *bins = json_object_get(data, "histogram");
    if (!bins) {
        return;
    }
    double most = 1;
    for (size_t i = 0; i < json_array_size(bins); i++) {
        most = fmax(most, number(json_array_get(bins, i), "samples"));
    }
    const char *tokenizer = tc_json_get_string(data, "tokenizer");
    bool sampled = number(data, "counted_rows") < number(data, "rows");
    tc_text_puts(&page->text, "\n");
    tc_page_line(page, "", "Samples by length (%s%s%s%s%s%s)", tc_json_get_string(data, "layout"),
                 tokenizer ? "; tokenizer " : "", tokenizer ? tokenizer : "", sampled ? "; from " : "",
                 sampled ? tc_format_integer(number(data, "counted_rows")).text : "",
                 sampled ? " rows and the largest" : "");
    tc_table table = {.align = "lrl"};
    for (size_t i = 0; i < json_array_size(bins); i++) {
        double samples = number(json_array_get(bins, i), "samples");
        tc_table_cell(&table, "up to %s", tc_format_integer(number(json_array_get(bins, i), "up_to")).text);
        tc_table_label(&table, tc_format_integer(samples));
        tc_table_cell(&table, "%.*s", (int)ceil((double)(sizeof full_bar - 1) * samples / most), full_bar);
    }
    tc_page_table(page, &table);
}
