/* The input layer, and the parsers of JSON, tables and quantities. */
#include "fuzz.h"

#include "base/csv.h"
#include "base/json.h"
#include "base/paths.h"
#include "base/units.h"
#include "base/utf8.h"
#include "hardware/device_counts.h"
#include "hardware/variants.h"
#include "store/outline.h"
#include "store/record.h"

#include <math.h>
#include <string.h>

static void read_quantities(const char *text) {
    double value;
    fuzz_require(!tc_parse_number(text, &value) || isfinite(value));
    fuzz_require(!tc_parse_count(text, &value) || (isfinite(value) && *tc_format_count(value).text));
    fuzz_require(!tc_parse_duration(text, &value) || (isfinite(value) && *tc_format_duration(value).text));
    fuzz_require(!tc_parse_date(text, &value) || isfinite(value));
    fuzz_require(*tc_format_time(tc_parse_time(text)).text);
}

/* jansson is the judge: we read all that it reads, to the same value, and it reads all that we write. */
static void read_json(const char *text) {
    json_t *theirs = json_loads(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL), *ours;
    tc_error err;
    tc_status status = tc_json_parse(&ours, text, "file", 1, &err);
    fuzz_require(status == TC_OK || (status == TC_BAD_INPUT && !ours));
    fuzz_require(!theirs || json_equal(ours, theirs));
    tc_text written = {0};
    if (ours) {
        tc_json_write(&written, ours, 0);
        json_error_t problem;
        json_t *again = json_loads(written.data, JSON_DECODE_ANY, &problem);
        fuzz_require(json_equal(ours, again) || json_error_code(&problem) == json_error_stack_overflow);
        json_decref(again);
    }
    tc_text_clear(&written);
    tc_record_outline(&written, text);
    tc_text_free(&written);
    json_decref(ours);
    json_decref(theirs);
}

static void read_table(const char *text) {
    static const char *const known[] = {"device", "usd_hour", NULL};
    tc_csv csv;
    if (tc_csv_parse(&csv, text, "file", known, NULL) != TC_OK) {
        return;
    }
    for (size_t cell = 0; cell < csv.row_count * csv.column_count && cell < 200; cell++) {
        double value;
        tc_error err;
        fuzz_require(tc_csv_number(&value, &csv, cell / csv.column_count, (int)(cell % csv.column_count),
                                   &err) != TC_OK ||
                     !isinf(value));
    }
    tc_csv_free(&csv);
}

static void read_names(const char *text) {
    static tc_device_table table;
    fuzz_require(table.count > 0 || tc_device_table_load(&table, NULL) == TC_OK);
    tc_counted_device counted;
    fuzz_require(!tc_device_count_in_name(&counted, text) || (counted.count > 0 && *counted.name));
    json_t *variant;
    tc_device_variant(&variant, &table, text, NULL, NULL);
    fuzz_require(!variant || tc_json_get_number(variant, "memory_gib") > 0);
    json_decref(variant);
    tc_text shortened = {0};
    tc_paths_shorten(&shortened, text, *text % 2);
    fuzz_require(shortened.length <= strlen(text) && tc_ends_with(text, tc_path_file_name(text)));
    tc_text_free(&shortened);
}

static void require_clean(const tc_text *text) {
    for (size_t at = 0, step; at < text->length; at += step) {
        unsigned char byte = (unsigned char)text->data[at];
        fuzz_require(byte >= ' ' || byte == '\n' || byte == '\t');
        step = tc_utf8_next(text->data + at, text->length - at);
        fuzz_require(step > 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *raw = fuzz_text(data, size);
    read_quantities(raw);
    read_names(raw);
    read_json(raw);
    tc_text text = {0};
    if (tc_input_clean(&text, data, size, "file", NULL) == TC_OK) {
        require_clean(&text);
        if (strcmp(tc_text_string(&text), raw) != 0) {
            read_json(tc_text_string(&text));
        }
        read_table(tc_text_string(&text));
    }
    tc_text_free(&text);
    return 0;
}
