/* What lora_check.c asks of the rules in lora.c. */
#ifndef TC_JOB_LORA_RULES_H
#define TC_JOB_LORA_RULES_H

#include "job/job.h"

#define TC_ALL_LINEAR "all-linear"

const char *tc_list_item(const json_t *list, size_t index);
const char *tc_tower_named(const char *item);
bool tc_read_layer_range(int64_t *first, int64_t *last, const char *item);
bool tc_trains_everything(const tc_job *job);
bool tc_names_a_module(const tc_graph *graph, const char *item, bool target);

#endif
