/* A key is declared once. Its row drives the flag, the JSON key, the checks and the help. */
#ifndef TC_BASE_FIELD_H
#define TC_BASE_FIELD_H

#include "base/json.h"

/* With the JSON that each is normalised to. */
typedef enum {
    TC_FIELD_SWITCH,   /* true or false */
    TC_FIELD_COUNT,    /* an integer */
    TC_FIELD_NUMBER,   /* a number */
    TC_FIELD_DURATION, /* seconds */
    TC_FIELD_TEXT,     /* a string */
    TC_FIELD_CHOICE,   /* a string, spelt as in info.choices */
    TC_FIELD_SHAPE,    /* an array of positive integers, from "3,224,224" or "3x224x224" */
    TC_FIELD_LIST,     /* an array of strings, from "a,b" */
    TC_FIELD_REPEATED, /* an array of strings, one for each time that the flag is given */
    TC_FIELD_JSON      /* an array or object, or else a string */
} tc_field_type;

/* A table of fields ends with a zeroed row. */
typedef struct tc_field {
    tc_option_info info;
    tc_field_type type;
    bool zero_allowed; /* otherwise numbers must be positive */
    double most;       /* 0 means TC_MAX_COUNT */
    size_t offset;     /* free for the table's owner */
} tc_field;

/* Dashes in `name` match underscores. */
bool tc_same_key(const char *key, const char *name);
const tc_field *tc_field_find(const tc_field *table, const char *name);
void tc_field_offer_names(tc_nearest *nearest, const tc_field *table);

/* Checks a value, or a string as typed in the shell, and gives a new reference to its normal form. */
tc_status tc_field_normalize(json_t **out, const tc_field *field, json_t *value, tc_error *err);

/* The position of `name` among the choices, or -1. */
int tc_choice_index(const char *const *choices, const char *name);

#endif
