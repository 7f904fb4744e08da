#include "api/config_calls.h"

#include "base/notes.h"
#include "job/settings/rewrite.h"

#include <math.h>
#include <string.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool is(const json_t *value, const char *text) {
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static double count_of(const json_t *value) {
    return fmax(1, json_number_value(value));
}

static void set_free(json_t *job, const json_t *given, const char *const *keys) {
    for (; *keys; keys++) {
        if (!json_object_get(given, *keys)) {
            json_object_del(job, *keys);
        }
    }
}

static double replicas_on(const json_t *devices, const json_t *job) {
    return fmax(1, count_of(devices) / count_of(json_object_get(job, "tensor_parallel")) /
                       count_of(json_object_get(job, "pipeline_parallel")) /
                       count_of(json_object_get(job, "context_parallel")));
}

/* A file that names no devices is read as on one, unless its batch cannot be shared among those that are
 * asked for. */
static void keep_global_batch(json_t *options, const json_t *job, const json_t *given,
                              const tc_settings *settings, const json_t *total, json_t *notes) {
    const json_t *whole = tc_settings_get(settings, "_replica_batch"),
                 *devices = tc_settings_get(settings, "devices");
    double each = whole ? count_of(whole)
                        : count_of(tc_settings_get(settings, "batch_size")) *
                              count_of(tc_settings_get(settings, "grad_accum"));
    double replicas = replicas_on(devices, job), asked = replicas_on(json_object_get(given, "devices"), job);
    replicas = !devices && fmod(each, asked) != 0 ? asked : replicas;
    double batch = total ? count_of(total) : each * replicas;
    tc_json_set_number(options, "global_batch", batch);
    if (total || devices) {
        tc_note_detail(notes, "global_batch is the file's, %.0f.", batch);
    } else {
        tc_note(
            notes,
            "global_batch is %.0f, the file's on %.0f GPU%s; if you train it on more, give --global-batch.",
            batch, replicas, replicas == 1 ? "" : "s");
    }
}

/* The keys that a rewritten file must agree on. Some count only as flags, since a data set moves them. */
static json_t *keys_to_write(const json_t *given) {
    json_t *keys = json_array();
    for (const char *const *key =
             WORDS("batch_size", "grad_accum", "zero", "sharding", "offload", "shard_group", "recompute",
                   "devices", "lora_rank", "weight_bits", "precision", "tensor_parallel", "pipeline_parallel",
                   "pipeline_interleave", "context_parallel", "expert_parallel");
         *key; key++) {
        tc_note(keys, "%s", *key);
    }
    for (const char *const *key =
             WORDS("seq_len", "steps", "epochs", "optimizer", "attention", "liger", "chunked_loss", "compile",
                   "packing", "lora_targets", "offload_activations", "completion_len", "generations");
         *key; key++) {
        if (json_object_get(given, *key)) {
            tc_note(keys, "%s", *key);
        }
    }
    return keys;
}

static void allow_offload(json_t *options) {
    json_t *allowed = json_object_get(options, "allow");
    allowed = allowed ? json_copy(allowed) : json_array();
    tc_note(allowed, "offload");
    json_object_set_new(options, "allow", allowed);
}

static void free_sharding(json_t *options, json_t *job, const json_t *given, bool keeps_stage) {
    const json_t *offload = json_object_get(job, "offload");
    if (offload && !is(offload, "none") && !json_object_get(given, "offload")) {
        allow_offload(options);
    }
    set_free(job, given,
             keeps_stage ? WORDS("offload", "shard_group") : WORDS("zero", "offload", "shard_group"));
}

bool tc_config_lacks_masters(const json_t *job, const json_t *given, const tc_settings *settings) {
    return settings->config && is(json_object_get(job, "precision"), "bf16") &&
           !is(tc_settings_get(settings, "precision"), "bf16") && !json_object_get(given, "precision") &&
           !json_object_get(job, "lora_rank");
}

void tc_config_open_plan(json_t *options, json_t *job, bool *held_back, const json_t *given,
                         const tc_settings *settings, const json_t *total, bool may_add_masters,
                         json_t *notes) {
    const json_t *format = json_object_get(settings->config, "format");
    json_t *config = json_copy(settings->config), *keys = keys_to_write(given);
    if (!json_object_get(options, "global_batch")) {
        keep_global_batch(options, job, given, settings, total, notes);
    }
    bool by_dtype = tc_config_lacks_masters(job, given, settings);
    *held_back = by_dtype && !may_add_masters && !json_object_get(given, "zero");
    set_free(job, given,
             tc_json_get_switch(job, "optimizer_in_backward") ? WORDS("batch_size")
                                                              : WORDS("batch_size", "grad_accum"));
    if (!tc_json_get_switch(job, "offload_activations") && !json_object_get(job, "recompute_share")) {
        set_free(job, given, WORDS("recompute"));
    }
    if (!is(format, "torchtune") || json_object_get(job, "zero")) { /* its other recipes take one device */
        set_free(job, given, WORDS("devices", "devices_per_node"));
    }
    /* Without FSDP, these weights would lose their masters. DeepSpeed keeps them at stage 0 too. */
    bool masters_by_fsdp =
        is(tc_settings_get(settings, "_weights"), "bf16") && !settings->has_deepspeed &&
        tc_json_get_number(job, "zero") > 0 &&
        (!json_object_get(job, "precision") || is(json_object_get(job, "precision"), "amp-bf16")) &&
        !json_object_get(job, "lora_rank") && !tc_settings_get(settings, "_keeps_masters");
    if (*held_back) {
        tc_json_set_number(job, "zero", 0);
    } else if (!is(format, "torchtune") &&
               !is(format, "llama-factory-v1")) { /* where the recipe is the sharding */
        free_sharding(options, job, given, masters_by_fsdp);
    }
    if (by_dtype && may_add_masters) {
        tc_json_set_string(job, "precision", "amp-bf16");
        tc_note(notes, "No plan keeps the weights whole and in bf16, as the file does; these shard them, "
                       "with fp32 masters.");
    }
    if (is(format, "megatron")) {
        set_free(job, given,
                 WORDS("tensor_parallel", "pipeline_parallel", "pipeline_interleave", "sequence_parallel"));
        tc_note(keys, "sequence_parallel");
    } else {
        json_object_update_missing_new(job, json_pack("{sisisisi}", "tensor_parallel", 1, "pipeline_parallel",
                                                      1, "context_parallel", 1, "expert_parallel", 1));
    }
    json_object_set_new(config, "keys", keys);
    json_object_set_new(options, "config", config);
}

static bool shards(const json_t *remedy) {
    return tc_json_get_number(remedy, "change.zero") > 0;
}

bool tc_config_advises_sharding(const json_t *result) {
    const json_t *advice = json_object_get(result, "advice");
    bool found = false;
    for (size_t i = 0; i < json_array_size(advice); i++) {
        found = found || shards(json_array_get(advice, i));
    }
    return found;
}

void tc_config_take_sharded_advice(json_t *result, const json_t *with_masters) {
    const json_t *ours = json_object_get(result, "advice"), *theirs = json_object_get(with_masters, "advice");
    json_t *advice = json_array();
    for (size_t i = 0; i < json_array_size(theirs); i++) {
        if (shards(json_array_get(theirs, i))) {
            tc_json_set_string(tc_json_at(json_array_get(theirs, i), "change"), "precision", "amp-bf16");
            json_array_append(advice, json_array_get(theirs, i));
        }
    }
    for (size_t i = 0; i < json_array_size(ours); i++) {
        if (!shards(json_array_get(ours, i))) {
            json_array_append(advice, json_array_get(ours, i));
        }
    }
    json_object_set_new(result, "advice", advice);
}

void tc_config_word_advice(json_t *result, const tc_settings *settings) {
    const json_t *advice = json_object_get(result, "advice");
    for (size_t i = 0; settings->config && i < json_array_size(advice); i++) {
        json_t *remedy = json_array_get(advice, i);
        tc_text words = {0};
        tc_config_advise(&words, settings->config, json_object_get(result, "job"),
                         json_object_get(remedy, "change"));
        if (words.length > 0) {
            tc_json_set_string(remedy, "settings", tc_text_string(&words));
        }
        tc_text_free(&words);
    }
    const json_t *compared = json_object_get(result, "estimates");
    for (size_t i = 0; i < json_array_size(compared); i++) {
        tc_config_word_advice(json_array_get(compared, i), settings);
    }
}
