/* What a trainer's config changes in a call: what a plan may choose, and the words of the advice. */
#ifndef TC_API_CONFIG_CALLS_H
#define TC_API_CONFIG_CALLS_H

#include "base/call.h"
#include "job/settings/settings.h"

/* Whether the job trains in bf16 only because the file loads its weights so. Sharded, they would get fp32
 * masters. */
bool tc_config_lacks_masters(const json_t *job, const json_t *given, const tc_settings *settings);

/* For such a job, the remedies that shard must come from an estimate of it with masters. */
bool tc_config_advises_sharding(const json_t *result);
void tc_config_take_sharded_advice(json_t *result, const json_t *with_masters);

/* Takes out of `job` what a plan chooses, unless it is in `given`, the keys that the user gave. `options`
 * gets the file's global_batch, and `config` for job/settings/rewrite.h. `total` is the whole batch if the
 * files state one, or NULL. Unless `may_add_masters`, weights that are trained in bf16 stay unsharded, since
 * the trainer would keep their shards in fp32: *held_back tells that this was so. */
void tc_config_open_plan(json_t *options, json_t *job, bool *held_back, const json_t *given,
                         const tc_settings *settings, const json_t *total, bool may_add_masters,
                         json_t *notes);

/* Gives each remedy of a result's `advice` its `settings`. */
void tc_config_word_advice(json_t *result, const tc_settings *settings);

#endif
