#include "base/field.h"

#include "base/memory.h"
#include "base/synonyms.h"
#include "base/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ITEMS = 10000 };

bool tc_same_key(const char *key, const char *typed) {
    while (*key && (*key == *typed || (*key == '_' && *typed == '-'))) {
        key++, typed++;
    }
    return *key == *typed;
}

const tc_field *tc_field_find(const tc_field *table, const char *name) {
    for (; table && table->info.name; table++) {
        if (tc_same_key(table->info.name, name)) {
            return table;
        }
    }
    return NULL;
}

void tc_field_offer_names(tc_nearest *nearest, const tc_field *table) {
    for (; table && table->info.name; table++) {
        tc_nearest_offer(nearest, table->info.name);
    }
}

int tc_choice_index(const char *const *choices, const char *name) {
    for (int i = 0; choices[i]; i++) {
        if (tc_same_name(choices[i], name)) {
            return i;
        }
    }
    return -1;
}

static tc_status refuse(const tc_field *field, const json_t *value, const char *wanted, tc_error *err) {
    tc_text shown = {0};
    tc_json_write(&shown, value, 0);
    tc_error_set(err, "%s must be %s, not %.80s", field->info.name, wanted, tc_text_string(&shown));
    tc_text_free(&shown);
    return TC_BAD_INPUT;
}

static tc_status to_switch(json_t **out, const tc_field *field, const json_t *value, tc_error *err) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    int index = json_is_string(value)    ? tc_choice_index(words, json_string_value(value))
                : json_is_boolean(value) ? json_is_true(value)
                                         : -1;
    *out = json_boolean(index % 2 == 1);
    return index < 0 ? refuse(field, value, "true or false", err) : TC_OK;
}

static tc_status check_range(const tc_field *field, double number, bool whole, tc_error *err) {
    const char *name = field->info.name;
    double least = field->zero_allowed ? 0 : 1, most = field->most > 0 ? field->most : (double)TC_MAX_COUNT;
    if (whole && number < least) {
        return tc_bad_input(err, "%s is %.15g; the nearest valid value is %.0f", name, number, least);
    }
    if (number < 0 || (number < 1e-12 && !field->zero_allowed)) {
        return tc_bad_input(err, "%s is %.15g; it must be %s", name, number,
                            field->zero_allowed ? "0 or more" : "above 0 (at least 1e-12)");
    }
    if (number > most) {
        return tc_bad_input(err, "%s is %.15g; the largest valid value is %.16g", name, number, most);
    }
    if (whole && number != floor(number)) {
        return tc_bad_input(err, "%s is %.15g, not a whole number; the nearest valid value is %.0f", name,
                            number, fmax(least, round(number)));
    }
    return TC_OK;
}

static tc_status to_number(json_t **out, const tc_field *field, json_t *value, tc_error *err) {
    bool duration = field->type == TC_FIELD_DURATION;
    bool whole = field->type == TC_FIELD_COUNT || field->type == TC_FIELD_SHAPE;
    const char *text = json_string_value(value);
    double number = json_number_value(value);
    if (!json_is_number(value) && !(text && (duration ? tc_parse_duration : tc_parse_count)(text, &number))) {
        return refuse(field, value,
                      duration ? "a duration such as 90m, 1.5h, 2d or 1-02:00:00"
                      : whole  ? "a whole number such as 32, 1_000, 2e12 or 1.28M"
                               : "a number with no commas or currency sign, such as 2.5 or 5K",
                      err);
    }
    if (whole && text && tc_may_group_thousands(text)) {
        return tc_bad_input(
            err, "%s is %s, where the point may mark decimals or thousands; write the number without it",
            field->info.name, text);
    }
    TC_TRY(check_range(field, number, whole, err));
    *out = json_is_integer(value) ? json_incref(value) : tc_json_number(number);
    return TC_OK;
}

static tc_status to_text(json_t **out, const tc_field *field, json_t *value, tc_error *err) {
    if (json_is_number(value)) {
        tc_text text = {0};
        tc_json_write(&text, value, 0);
        *out = text.failed ? NULL : json_string(tc_text_string(&text));
        tc_text_free(&text);
        return TC_OK;
    }
    if (json_string_length(value) == 0) {
        return refuse(field, value, "some text", err);
    }
    *out = json_incref(value);
    return TC_OK;
}

static tc_status to_choice(json_t **out, const tc_field *field, json_t *value, tc_error *err) {
    const char *const *choices = field->info.choices;
    const char *text = json_string_value(value);
    int index = text ? tc_choice_index(choices, text) : -1;
    if (index < 0) {
        tc_label number = tc_format_integer(json_number_value(value)); /* Lightning's precision=16 */
        index = tc_choice_index(choices, tc_synonym(field->info.name, text ? text : number.text));
    }
    if (index >= 0) {
        *out = text && strcmp(text, choices[index]) == 0 ? json_incref(value) : json_string(choices[index]);
        return TC_OK;
    }
    tc_nearest nearest = {.wanted = text ? text : ""};
    tc_text wanted = {0};
    for (size_t i = 0; choices[i]; i++) {
        tc_nearest_offer(&nearest, choices[i]);
        tc_text_printf(&wanted, "%s%s", i == 0 ? "one of " : ", ", choices[i]);
    }
    refuse(field, value, tc_text_string(&wanted), err);
    tc_text_free(&wanted);
    return text && err ? tc_bad_input(err, "%s%s", err->message, tc_nearest_hint(&nearest).text)
                       : TC_BAD_INPUT;
}

/* The items of "a,b" or of "[a, b]". A trailing separator is Python's, as in "(784,)". */
static json_t *split(const char *text, const char *separators) {
    json_t *items = json_array();
    for (text += strspn(text, " (["); *text && items && json_array_size(items) <= MOST_ITEMS;) {
        size_t length = strcspn(text, separators), kept = length;
        size_t skipped = strspn(text, " \"'");
        while (kept > skipped && strchr(" \"')]", text[kept - 1])) {
            kept--;
        }
        if (kept > skipped || text[length]) {
            json_array_append_new(items, json_stringn_nocheck(text + skipped, kept - skipped));
        }
        text += length + (text[length] != '\0');
    }
    return items;
}

/* "1,024" is one size with a thousands mark, not the shape 1 x 24. */
static bool has_thousands_mark(const char *shape) {
    const char *zero = shape ? strstr(shape, ",0") : NULL;
    return zero && zero[2] >= '0' && zero[2] <= '9';
}

/* A regular expression, as peft takes for its modules, is one item whatever commas and brackets it holds. */
static bool is_pattern(const tc_field *field, const char *text) {
    const char *closing = strpbrk(text, ")]");
    bool is_list = *text == '[' && strchr("\"'", text[1]); /* of patterns, perhaps */
    return field->type == TC_FIELD_LIST && !is_list &&
           (strpbrk(text, "|*\\^$+?") || (closing && closing[1] > ' '));
}

static tc_status to_array(json_t **out, const tc_field *field, json_t *value, tc_error *err) {
    bool shape = field->type == TC_FIELD_SHAPE;
    json_t *items = json_is_array(value) ? json_incref(value)
                    : json_is_string(value) && field->type != TC_FIELD_REPEATED &&
                            !is_pattern(field, json_string_value(value))
                        ? split(json_string_value(value), shape ? ",xX" : ",")
                        : json_pack("[O]", value);
    json_t *normal = json_array();
    tc_status status = items && normal ? TC_OK : tc_no_memory(err);
    if (status == TC_OK && json_array_size(items) > MOST_ITEMS) {
        status = tc_bad_input(err, "%s is over the limit of 10,000 items", field->info.name);
    } else if (status == TC_OK && shape && has_thousands_mark(json_string_value(value))) {
        status = refuse(field, value, "a shape with commas only between its axes, such as 3,1024", err);
    } else if (status == TC_OK && json_array_size(items) == 0) {
        status =
            refuse(field, value, shape ? "a shape such as 3,224,224" : "a list with something in it", err);
    }
    for (size_t i = 0; status == TC_OK && i < json_array_size(items); i++) {
        json_t *item = NULL;
        status = (shape ? to_number : to_text)(&item, field, json_array_get(items, i), err);
        if (status == TC_OK && json_array_append_new(normal, item) != 0) {
            status = tc_no_memory(err);
        }
    }
    json_decref(items);
    if (status != TC_OK) {
        json_decref(normal);
        return status;
    }
    *out = normal;
    return TC_OK;
}

static tc_status to_json(json_t **out, const tc_field *field, json_t *value, tc_error *err) {
    const char *text = json_string_value(value);
    if (text && (*text == '{' || *text == '[')) {
        return tc_json_parse(out, text, field->info.name, 1, err);
    }
    if (json_string_length(value) == 0 && !json_is_object(value) && !json_is_array(value)) {
        return refuse(field, value, "a name, a list or an object", err);
    }
    *out = json_incref(value);
    return TC_OK;
}

tc_status tc_field_normalize(json_t **out, const tc_field *field, json_t *value, tc_error *err) {
    *out = NULL;
    switch (field->type) {
    case TC_FIELD_SWITCH:
        TC_TRY(to_switch(out, field, value, err));
        break;
    case TC_FIELD_COUNT:
    case TC_FIELD_NUMBER:
    case TC_FIELD_DURATION:
        TC_TRY(to_number(out, field, value, err));
        break;
    case TC_FIELD_TEXT:
        TC_TRY(to_text(out, field, value, err));
        break;
    case TC_FIELD_CHOICE:
        TC_TRY(to_choice(out, field, value, err));
        break;
    case TC_FIELD_SHAPE:
    case TC_FIELD_LIST:
    case TC_FIELD_REPEATED:
        TC_TRY(to_array(out, field, value, err));
        break;
    case TC_FIELD_JSON:
        TC_TRY(to_json(out, field, value, err));
        break;
    }
    return *out ? TC_OK : tc_no_memory(err);
}
