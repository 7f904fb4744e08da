#include "store/exchange.h"

#include "base/csv.h"
#include "base/pasted.h"

#include <string.h>

enum { TITLE_LINES = 40 };

static const char *const flattened[] = {"job", "measured"};

static json_t *flatten(const json_t *record) {
    json_t *row = json_copy((json_t *)record), *value;
    tc_text name = {0};
    const char *key;
    for (size_t i = 0; i < TC_COUNT_OF(flattened); i++) {
        json_object_del(row, flattened[i]);
        json_object_foreach(json_object_get(record, flattened[i]), key, value) {
            tc_text_clear(&name);
            tc_text_printf(&name, "%s.%s", flattened[i], key);
            json_object_set(row, tc_text_string(&name), value);
        }
    }
    tc_text_free(&name);
    return row;
}

static void write_cell(tc_text *out, const json_t *value, tc_text *scratch) {
    if (json_is_string(value)) {
        tc_csv_write_text(out, json_string_value(value));
    } else if (json_is_object(value) || json_is_array(value)) {
        tc_text_clear(scratch);
        tc_json_write(scratch, value, 0);
        tc_csv_write_text(out, tc_text_string(scratch));
    } else if (value && !json_is_null(value)) {
        tc_json_write(out, value, 0);
    }
}

void tc_records_write_csv(tc_text *out, const json_t *records) {
    json_t *columns = json_pack("{sn sn sn sn}", "id", "source", "job.model", "measured.step_s"), *value;
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_object_update_new(columns, flatten(json_array_get(records, i)));
    }
    tc_text scratch = {0};
    const char *key;
    for (size_t i = 0; i <= json_array_size(records); i++) {
        json_t *row = i > 0 ? flatten(json_array_get(records, i - 1)) : NULL;
        json_object_foreach(columns, key, value) {
            tc_text_puts(out, strcmp(key, "id") == 0 ? "" : ",");
            if (i > 0) {
                write_cell(out, json_object_get(row, key), &scratch);
            } else {
                tc_csv_write_text(out, key);
            }
        }
        tc_text_puts(out, "\n");
        json_decref(row);
    }
    out->failed |= !columns || scratch.failed;
    json_decref(columns);
    tc_text_free(&scratch);
}

static bool holds_text(const char *column) {
    static const char *const names[] = {"id",    "source", "kind",     "status",     "hardware",
                                        "group", "error",  "rechecks", "job.device", "job.framework_version"};
    for (size_t i = 0; i < TC_COUNT_OF(names); i++) {
        if (strcmp(column, names[i]) == 0) {
            return true;
        }
    }
    return false;
}

static tc_status read_cell(json_t **out, const tc_csv *csv, size_t row, int column, const char *name,
                           tc_error *err) {
    const char *cell = tc_csv_cell(csv, row, column);
    double number;
    if (*cell == '{' || (*cell == '[' && !holds_text(name))) {
        return tc_json_parse(out, cell, csv->name, csv->lines[row], err);
    }
    if (holds_text(name)) {
        *out = NULL;
    } else if (tc_same_name(cell, "true") || tc_same_name(cell, "false")) {
        *out = json_boolean(tc_same_name(cell, "true"));
    } else if (tc_starts_with(name, "measured.") &&
               (strpbrk(cell, "0123456789") == cell || tc_ends_with(name, "step_s") ||
                tc_ends_with(name, "_bytes"))) {
        TC_TRY(tc_csv_number(&number, csv, row, column, err));
        *out = tc_json_number(number);
    } else {
        *out = tc_parse_number(cell, &number) ? tc_json_number(number) : NULL;
    }
    bool guarded = cell[0] == '\'' && cell[1] && strchr("=+-@", cell[1]); /* by tc_csv_write_text */
    *out = *out ? *out : tc_json_string(cell + guarded);
    return TC_OK;
}

static tc_status fill_record(json_t *record, const tc_csv *csv, size_t row, tc_error *err) {
    for (int column = 0; column < (int)csv->column_count; column++) {
        char name[128] = "";
        for (size_t i = 0; csv->header[column][i] && i + 1 < sizeof name; i++) {
            char letter = csv->header[column][i];
            name[i] = letter == ' ' ? '_' : letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
        }
        json_t *value;
        if (!*name || !*tc_csv_cell(csv, row, column)) {
            continue;
        }
        TC_TRY(read_cell(&value, csv, row, column, name, err));
        size_t length = strcspn(name, ".");
        json_t *inner = name[length] ? json_object_getn(record, name, length) : NULL;
        json_object_set_new(json_is_object(inner) ? inner : record,
                            json_is_object(inner) ? name + length + 1 : name, value);
    }
    return TC_OK;
}

static tc_status read_csv(tc_batch *batch, const char *text, const char *name, tc_error *err) {
    static const char *const known[] = {"id", "source", "job.model", "measured.step_s", NULL};
    tc_csv csv;
    int column;
    TC_TRY(tc_csv_parse(&csv, text, name, known, err));
    tc_status status = tc_csv_require(&column, &csv, "job.model", err);
    for (size_t row = 0; row < csv.row_count && status == TC_OK; row++) {
        json_t *record = json_pack("{s{} s{}}", "job", "measured");
        status = fill_record(record, &csv, row, err);
        if (status == TC_OK && (status = tc_batch_add(batch, record, err)) != TC_OK) {
            tc_error_prefix(err, "%s:%zu", name, csv.lines[row]);
        }
        json_decref(record);
    }
    tc_csv_free(&csv);
    return status;
}

static tc_status read_json(tc_batch *batch, const char *text, const char *name, tc_error *err) {
    json_t *value;
    TC_TRY(tc_json_parse(&value, text, name, 1, err));
    value = json_is_array(value) ? value : json_pack("[o]", value);
    tc_status status = TC_OK;
    for (size_t i = 0; i < json_array_size(value) && status == TC_OK; i++) {
        if ((status = tc_batch_add(batch, json_array_get(value, i), err)) != TC_OK) {
            tc_error_prefix(err, "%s: record %zu", name, i + 1);
        }
    }
    json_decref(value);
    return status;
}

/* For the formats that cannot be read a line at a time. `line` is the first that holds anything. */
static tc_status read_whole(tc_batch *batch, tc_lines *lines, char *line, tc_error *err) {
    tc_text text = {0};
    tc_text_repeat(&text, '\n', tc_lines_number(lines) - 1);
    bool is_json = *line == '[' || *line == '{', has_records = false, has_columns = false;
    size_t first = tc_lines_number(lines);
    const char *name = tc_lines_name(lines);
    tc_status status = TC_OK;
    for (; line && status == TC_OK; status = tc_lines_next(lines, &line, err)) {
        has_records |= *line == '{';
        has_columns |= strcasestr(line, "job.model") != NULL;
        if (!is_json && !has_columns && tc_lines_number(lines) > first + TITLE_LINES) {
            break;
        }
        tc_text_puts(&text, line);
        tc_text_append(&text, "\n", !tc_lines_unfinished(lines));
        if (text.length > TC_MAX_TEXT_BYTES) {
            status = tc_bad_input(
                err,
                "%s: the file is over the limit of %zu MiB; give the records as JSON Lines, which have none",
                name, TC_MAX_TEXT_BYTES >> 20);
            break;
        }
    }
    tc_drop_pasted(&text, 0);
    if (status == TC_OK && text.failed) {
        status = tc_no_memory(err);
    } else if (status == TC_OK && !is_json && (has_records || !has_columns)) {
        status =
            tc_bad_input(err, "%s:%zu: this line is neither a record in JSON nor a CSV header with job.model",
                         name, first);
    } else if (status == TC_OK) {
        status = (is_json ? read_json : read_csv)(batch, text.data, name, err);
    }
    tc_text_free(&text);
    return status;
}

static tc_status read_lines(tc_batch *batch, tc_lines *lines, tc_error *err) {
    for (bool first = true;;) {
        char *line;
        TC_TRY(tc_json_next_text(&line, lines, err));
        if (!line) {
            return TC_OK;
        }
        if (first && (*line != '{' || line[1] == '\0')) {
            return read_whole(batch, lines, line, err);
        }
        first = false;
        TC_TRY(tc_batch_add_line(batch, line, tc_lines_name(lines), tc_lines_number(lines), err));
    }
}

tc_status tc_batch_read(tc_batch *batch, const char *path, tc_error *err) {
    tc_lines *lines;
    TC_TRY(tc_lines_open(&lines, path, err));
    tc_status status = read_lines(batch, lines, err);
    tc_lines_close(lines);
    return status;
}
