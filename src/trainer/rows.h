/* Rows of trainers, in a form that is quick to apply. */
#ifndef TC_TRAINER_ROWS_H
#define TC_TRAINER_ROWS_H

#include "trainer/trainer.h"

/* A later version than any. */
#define TC_TODAY 1000000

/* One member of a tc_job or of tc_traits. */
typedef struct tc_trainer_setting {
    const tc_field *field;
    size_t size;
    union {
        bool on;
        unsigned choice;
        int64_t count;
        double number;
    } value;
} tc_trainer_setting;

typedef struct tc_trainer_settings {
    tc_trainer_setting *items; /* in a condition, the values that a key may have follow each other */
    size_t count;
} tc_trainer_settings;

typedef struct tc_trainer_row {
    json_t *json;
    int before, before_framework; /* it holds for earlier versions; 0 if it sets no such limit */
    tc_trainer_settings when, unless, traits, defaults;
    struct tc_trainer_row *next;
} tc_trainer_row;

/* Its first row names it; later ones amend that for some versions or jobs. */
typedef struct tc_trainer {
    json_t *key; /* what a job's `trainer` holds: the name, or a user's whole row */
    const char *name;
    const struct tc_trainer *like;
    int like_version;       /* 1 more than that version; 0 for whichever was current */
    tc_framework framework; /* 0 if it runs on any */
    tc_trainer_row *rows;
    struct tc_trainer *next;
} tc_trainer;

struct tc_trainers {
    tc_trainer *first; /* the root, which every other is like and no job can name */
    json_t *kept;
    tc_arena arena;
};

extern const tc_field tc_trait_fields[];

/* 100 x major + minor; -1 if the text is no version. */
int tc_parse_version(const char *text);

/* NULL if there is none. */
const tc_trainer *tc_trainer_find(const tc_trainers *trainers, const json_t *key);

/* The same for a name as people type it. */
tc_status tc_trainer_named(const tc_trainer **out, const tc_trainers *trainers, const char *name,
                           tc_error *err);

#endif
