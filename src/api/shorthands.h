/* Options that stand for job keys, such as --qlora and --nodes. No answer's job holds one. */
#ifndef TC_API_SHORTHANDS_H
#define TC_API_SHORTHANDS_H

#include "base/field.h"

extern const tc_field tc_shorthand_fields[];

/* Puts in a request's job what a shorthand's value, in normal form, stands for. */
tc_status tc_shorthand_set(json_t *job, const tc_field *shorthand, json_t *value, tc_error *err);

/* Spells out what depends on the job's other keys: `nodes`, `lora`, and a device's name that holds a count.
 * *later is NULL, or a new object of keys that hold only if the job's settings files do not give them. */
tc_status tc_shorthands_before(json_t *job, json_t **later, json_t *notes, tc_error *err);

#endif
