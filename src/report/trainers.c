#include "report/trainers.h"

#include "trainer/rows.h"

static void write_value(tc_text *out, const json_t *value) {
    if (json_is_string(value)) {
        tc_text_puts(out, json_string_value(value));
    } else {
        tc_json_write(out, value, 0);
    }
}

static void show_settings(tc_page *page, const char *heading, json_t *settings, const tc_field *fields) {
    const char *key;
    json_t *value;
    tc_text_printf(&page->text, json_object_size(settings) > 0 ? "\n%s\n" : "%.0s", heading);
    json_object_foreach(settings, key, value) {
        tc_text text = {0};
        write_value(&text, value);
        if (!json_is_false(value)) {
            tc_page_line(page, "  - ", "%s%s%s: %s", key, json_is_true(value) ? "" : " ",
                         json_is_true(value) ? "" : tc_text_string(&text),
                         tc_field_find(fields, key)->info.help);
        }
        tc_text_free(&text);
    }
}

static void show_one(tc_page *page, const json_t *trainer) {
    const char *version = tc_json_get_string(trainer, "version"),
               *about = tc_json_get_string(trainer, "about");
    const json_t *rows = json_object_get(trainer, "rows");
    tc_page_line(page, "", "%s%s%s: %s", tc_json_get_string(trainer, "name"), version ? " " : "",
                 version ? version : "", about ? about : "");
    show_settings(page, "Habits", json_object_get(trainer, "traits"), tc_trait_fields);
    show_settings(page, "Defaults", json_object_get(trainer, "defaults"), tc_job_fields);
    tc_text_puts(&page->text, "\nRead from\n");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *source = tc_json_get_string(json_array_get(rows, i), "source"),
                   *before = tc_json_get_string(json_array_get(rows, i), "before");
        if (source) {
            tc_page_line(page, "  - ", "%s%s%s%s", before ? "before " : "", before ? before : "",
                         before ? ": " : "", source);
        }
    }
}

void tc_show_trainers(tc_page *page, const json_t *trainers) {
    if (json_array_size(trainers) == 1) {
        show_one(page, json_array_get(trainers, 0));
        return;
    }
    tc_table table = {.align = "llll"};
    tc_table_heading(&table, "Trainer|Version|Like|What it is");
    for (size_t i = 0; i < json_array_size(trainers); i++) {
        static const char *const keys[] = {"name", "version", "like", "about"};
        for (size_t k = 0; k < TC_COUNT_OF(keys); k++) {
            tc_table_text(&table, tc_json_get_string(json_array_get(trainers, i), keys[k]));
        }
    }
    tc_page_table(page, &table);
    tc_page_line(page, "", "`traincast trainers NAME` lists one's habits and defaults.");
}
