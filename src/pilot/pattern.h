/* Regular expressions, over PCRE2, with limits on the work that one line may take. */
#ifndef TC_PILOT_PATTERN_H
#define TC_PILOT_PATTERN_H

#include "base/error.h"

typedef struct tc_pattern tc_pattern;

tc_status tc_pattern_compile(tc_pattern **out, const char *source, tc_error *err);
void tc_pattern_free(tc_pattern *pattern);

/* Looks from byte `from` on. The text must last for as long as the groups are used. */
bool tc_pattern_find(tc_pattern *pattern, const char *text, size_t length, size_t from);
bool tc_pattern_gave_up(const tc_pattern *pattern); /* the last search passed a limit */

/* Where a group of the last match starts, within the text, or NULL if it took no part. */
const char *tc_group(const tc_pattern *pattern, int group);
size_t tc_group_length(const tc_pattern *pattern, int group);
const char *tc_match_end(const tc_pattern *pattern);

double tc_group_number(const tc_pattern *pattern, int group); /* or NaN */
void tc_group_copy(char *out, size_t size, const tc_pattern *pattern, int group);

/* The name and number of each named group; NULL past the last. */
const char *tc_pattern_name(const tc_pattern *pattern, size_t index, int *group);

#endif
