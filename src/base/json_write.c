/* jansson's own writer prints 0.1 as 0.10000000000000001, and takes longer than a forecast. */
#include "base/json.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Writes digits / 10^decimals. */
static void write_decimal(tc_text *out, bool negative, uint64_t digits, int decimals) {
    char buffer[48], *end = buffer + sizeof buffer, *at = end;
    for (; decimals > 1 && digits % 10 == 0; decimals--) {
        digits /= 10;
    }
    for (int place = 0; digits > 0 || place <= decimals; place++, digits /= 10) {
        if (place == decimals && decimals > 0) {
            *--at = '.';
        }
        *--at = (char)('0' + digits % 10);
    }
    if (negative) {
        *--at = '-';
    }
    tc_text_append(out, at, (size_t)(end - at));
}

static void write_real(tc_text *out, double value) {
    static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                  1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    double size = fabs(value);
    int decimals = size == 0 ? 1 : 14 - (int)floor(log10(size));
    /* Both the digits and the power are exact doubles, so this division rounds as strtod does. */
    for (int last = decimals + 1; decimals >= 1 && decimals <= last && decimals <= 22; decimals++) {
        double digits = round(size * tens[decimals]);
        if (digits < 0x1p53 && digits / tens[decimals] == size) {
            write_decimal(out, value < 0, (uint64_t)digits, decimals);
            return;
        }
    }
    char buffer[32];
    snprintf(buffer, sizeof buffer, "%.17g", value);
    tc_text_puts(out, buffer);
    if (!strpbrk(buffer, ".e")) {
        tc_text_puts(out, ".0");
    }
}

static void write_string(tc_text *out, const char *text, size_t length) {
    tc_text_append(out, "\"", 1);
    size_t start = 0;
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte >= ' ' && byte != '"' && byte != '\\') {
            continue;
        }
        tc_text_append(out, text + start, i - start);
        start = i + 1;
        if (byte >= ' ' || byte == '\n') {
            tc_text_printf(out, "\\%c", byte == '\n' ? 'n' : byte);
        } else {
            tc_text_printf(out, "\\u%04x", byte);
        }
    }
    tc_text_append(out, text + start, length - start);
    tc_text_append(out, "\"", 1);
}

static void begin_item(tc_text *out, size_t index, int indent, int depth) {
    tc_text_append(out, ", ", index == 0 ? 0 : indent > 0 ? 1 : 2);
    if (indent > 0) {
        tc_text_append(out, "\n", 1);
        tc_text_repeat(out, ' ', (size_t)indent * (size_t)depth);
    }
}

static void write_value(tc_text *out, const json_t *value, int indent, int depth);

static void write_container(tc_text *out, const json_t *value, int indent, int depth) {
    bool is_object = json_is_object(value);
    tc_text_append(out, is_object ? "{" : "[", 1);
    size_t count = 0;
    for (void *at = json_object_iter((json_t *)value); at; at = json_object_iter_next((json_t *)value, at)) {
        begin_item(out, count++, indent, depth + 1);
        write_string(out, json_object_iter_key(at), json_object_iter_key_len(at));
        tc_text_append(out, ": ", 2);
        write_value(out, json_object_iter_value(at), indent, depth + 1);
    }
    for (; count < json_array_size(value); count++) {
        begin_item(out, count, indent, depth + 1);
        write_value(out, json_array_get(value, count), indent, depth + 1);
    }
    if (count > 0) {
        begin_item(out, 0, indent, depth);
    }
    tc_text_append(out, is_object ? "}" : "]", 1);
}

static void write_value(tc_text *out, const json_t *value, int indent, int depth) {
    if (json_is_object(value) || json_is_array(value)) {
        write_container(out, value, indent, depth);
    } else if (json_is_string(value)) {
        write_string(out, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        json_int_t number = json_integer_value(value);
        write_decimal(out, number < 0, number < 0 ? 0 - (uint64_t)number : (uint64_t)number, 0);
    } else if (json_is_real(value)) {
        write_real(out, json_real_value(value));
    } else {
        tc_text_puts(out, json_is_true(value) ? "true" : json_is_false(value) ? "false" : "null");
    }
}

void tc_json_write(tc_text *out, const json_t *value, int indent) {
    write_value(out, value, indent, 0);
}
