#include "report/wordvec.h"

#include <math.h>
#include <stdio.h>

tc_label tc_format_accuracy(double fraction) {
    tc_label label = {"-"};
    if (!isnan(fraction)) {
        snprintf(label.text, sizeof label.text, "%.2f%%", 100 * fraction);
    }
    return label;
}

tc_label tc_format_correlation(double value) {
    tc_label label = {"-"};
    if (!isnan(value)) {
        snprintf(label.text, sizeof label.text, "%.3f", value);
    }
    return label;
}

static void analogy_row(tc_table *table, const char *name, const json_t *counts) {
    static const char *const keys[] = {"questions", "answered", "correct"};
    tc_table_text(table, name);
    for (size_t i = 0; i < TC_COUNT_OF(keys); i++) {
        tc_table_label(table, tc_format_integer(tc_json_get_number(counts, keys[i])));
    }
    tc_table_label(table, tc_format_accuracy(tc_json_get_number(counts, "accuracy")));
}

static void show_analogies(tc_page *page, const json_t *analogies) {
    tc_table table = {.align = "lrrrr"};
    tc_table_heading(&table, "Analogies|Questions|Answered|Correct|Accuracy");
    const json_t *sections = tc_json_at(analogies, "sections");
    for (size_t i = 0; i < json_array_size(sections); i++) {
        analogy_row(&table, tc_json_get_string(json_array_get(sections, i), "name"),
                    json_array_get(sections, i));
    }
    analogy_row(&table, "total", analogies);
    tc_text_puts(&page->text, "\n");
    tc_page_table(page, &table);
}

static void show_pairs(tc_page *page, json_t *files) {
    tc_table table = {.align = "lrrrr"};
    tc_table_heading(&table, "Word pairs|Pairs|Unknown|Spearman|Pearson");
    const char *name;
    json_t *scores;
    json_object_foreach(files, name, scores) {
        tc_table_text(&table, name);
        tc_table_label(&table, tc_format_integer(tc_json_get_number(scores, "pairs")));
        tc_table_label(&table, tc_format_percent(tc_json_get_number(scores, "oov_percent") / 100));
        tc_table_label(&table, tc_format_correlation(tc_json_get_number(scores, "spearman")));
        tc_table_label(&table, tc_format_correlation(tc_json_get_number(scores, "pearson")));
    }
    tc_text_puts(&page->text, "\n");
    tc_page_table(page, &table);
}

void tc_wordvec_text(tc_page *page, const json_t *scores) {
    tc_page_line(page, "", "%s words of %s dimensions, from a %s file.",
                 tc_format_integer(tc_json_get_number(scores, "words")).text,
                 tc_format_integer(tc_json_get_number(scores, "size")).text,
                 tc_json_get_string(scores, "format"));
    if (json_is_object(tc_json_at(scores, "analogies"))) {
        show_analogies(page, tc_json_at(scores, "analogies"));
    }
    if (json_object_size(tc_json_at(scores, "pairs"))) {
        show_pairs(page, tc_json_at(scores, "pairs"));
    }
}
