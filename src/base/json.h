/* JSON as people and Python write it, over jansson. */
#ifndef TC_BASE_JSON_H
#define TC_BASE_JSON_H

#include "base/input.h"

#include <jansson.h>

/* Accepts comments, trailing commas, Python's True, False and None, and NaN and Infinity, which become
 * null. `name` and `first_line` place the text in messages. */
tc_status tc_json_parse(json_t **out, const char *text, const char *name, size_t first_line, tc_error *err);
tc_status tc_json_read(json_t **out, const char *path, tc_error *err);
tc_status tc_json_read_data(json_t **out, const char *name, tc_error *err); /* see base/data.h */

/* The next line that holds something, trimmed: past blank lines, comments, prompts and fences. */
tc_status tc_json_next_text(char **line, tc_lines *lines, tc_error *err);

/* The value on the next such line of a JSON Lines file; NULL at the end. After TC_BAD_INPUT with
 * *more set, only that line was bad and reading can go on. */
tc_status tc_json_next_line(json_t **out, bool *more, tc_lines *lines, tc_error *err);

/* The same for jobs, where null means "choose for me": NaN and Infinity become strings, which no key takes.
 */
tc_status tc_json_parse_job(json_t **out, const char *text, const char *name, size_t first_line,
                            tc_error *err);
tc_status tc_json_read_job(json_t **out, const char *path, tc_error *err);
tc_status tc_json_next_job(json_t **out, bool *more, tc_lines *lines, tc_error *err);

/* With `indent` 0, all on one line. Every number reads back the same. */
void tc_json_write(tc_text *out, const json_t *value, int indent);

/* NaN and infinity become null, and whole numbers integers. */
json_t *tc_json_number(double value);

/* NULL becomes null. Bytes that are not UTF-8 become '?'. */
json_t *tc_json_string(const char *text);

void tc_json_set_number(json_t *object, const char *key, double value);
void tc_json_set_string(json_t *object, const char *key, const char *text);

/* A path joins keys and indexes with dots: "plans.0.cost_usd". Missing gives NULL, NaN, NULL and false. */
json_t *tc_json_at(const json_t *value, const char *path);
double tc_json_get_number(const json_t *value, const char *path);
const char *tc_json_get_string(const json_t *value, const char *path);
bool tc_json_get_switch(const json_t *value, const char *path);

/* Appends a sentence to a list of assumptions or warnings, unless it is there. A NULL list costs nothing. */
void tc_note(json_t *notes, const char *format, ...) TC_PRINTF(2, 3);

#endif
