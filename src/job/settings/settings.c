/* From what the files say to a job's keys. */
#include "job/settings/settings.h"

#include "base/notes.h"
#include "job/job.h"

#include <math.h>
#include <string.h>

void tc_settings_free(tc_settings *settings) {
    json_decref(settings->stated);
    json_decref(settings->implied);
    json_decref(settings->notes);
    json_decref(settings->names);
    json_decref(settings->refusals);
    json_decref(settings->config);
    *settings = (tc_settings){0};
}

json_t *tc_settings_get(const tc_settings *settings, const char *key) {
    json_t *value = json_object_get(settings->stated, key);
    return value ? value : json_object_get(settings->implied, key);
}

static const char *fact(const tc_settings *settings, const char *key) {
    const char *text = json_string_value(tc_settings_get(settings, key));
    return text ? text : "";
}

/* A section's name stands for all that is in it. */
static bool is_ignored(const char *key, const json_t *ignored) {
    for (size_t i = 0; i < json_array_size(ignored); i++) {
        const char *name = json_string_value(json_array_get(ignored, i));
        if (strcmp(name, "all") == 0 || strcmp(name, key) == 0 ||
            (tc_starts_with(key, name) && key[strlen(name)] == '.')) {
            return true;
        }
    }
    return false;
}

tc_status tc_settings_check(tc_settings *settings, const json_t *ignored, tc_error *err) {
    enum { MOST_EXPLAINED = 2 };
    if (*settings->missing_deepspeed.message && !settings->has_deepspeed &&
        !is_ignored("deepspeed", ignored)) {
        return tc_bad_input(err, "%s", settings->missing_deepspeed.message);
    }
    if (is_ignored("dataset", ignored)) {
        json_object_del(settings->stated, "_datasets");
    }
    tc_text reasons = {0}, keys = {0};
    for (size_t i = 0, count = 0; i < json_array_size(settings->refusals); i++) {
        const json_t *refusal = json_array_get(settings->refusals, i);
        const char *key = tc_json_get_string(refusal, "key"), *file = tc_json_get_string(refusal, "file");
        const char *setting = tc_json_get_string(refusal, "setting");
        if (is_ignored(key, ignored)) {
            tc_note(settings->notes, "This forecast is without %s of %s.", setting, file);
            continue;
        }
        if (count++ < MOST_EXPLAINED) {
            tc_text_printf(&reasons, "%s%s%s is not modelled (%s); ", reasons.length ? "" : file,
                           reasons.length ? "" : ": ", setting, tc_json_get_string(refusal, "reason"));
        }
        tc_text_printf(&keys, "%s%s", keys.length ? "," : "", key);
    }
    tc_status status = keys.length == 0 ? TC_OK
                                        : tc_bad_input(err, "%sto go on without, add --ignore %s",
                                                       tc_text_string(&reasons), tc_text_string(&keys));
    tc_text_free(&reasons);
    tc_text_free(&keys);
    return status;
}

static bool has(const json_t *job, const char *key) {
    const json_t *value = json_object_get(job, key);
    return value && !json_is_null(value);
}

static void offer(json_t *job, const char *key, json_t *value, tc_text *taken) {
    enum { LONGEST_SHOWN = 100 };
    if (value && !has(job, key)) {
        json_object_set(job, key, value);
        tc_text shown = {0};
        if (json_is_string(value)) {
            tc_text_puts(&shown, json_string_value(value));
        } else {
            tc_json_write(&shown, value, 0);
        }
        bool brief = shown.length <= LONGEST_SHOWN && !strchr(tc_text_string(&shown), '\n');
        tc_text_printf(taken, "%s%s%s%s", taken->length ? ", " : "", key, brief ? " " : "",
                       brief ? tc_text_string(&shown) : "");
        tc_text_free(&shown);
    }
}

static void offer_count(json_t *job, const char *key, int64_t count, tc_text *taken) {
    json_t *value = json_integer(count);
    offer(job, key, value, taken);
    json_decref(value);
}

/* The user's own length replaces the files', in whichever unit; epochs mean nothing without samples. */
static bool suits(const char *key, const json_t *job, const tc_job *given, const tc_settings *settings) {
    bool has_length = has(job, "steps") || has(job, "tokens");
    if (strcmp(key, "steps") == 0 || strcmp(key, "tokens") == 0) {
        return !has_length && given->epochs == 0 && !given->samples;
    }
    if (strcmp(key, "epochs") == 0) {
        return !has_length &&
               (has(job, "samples") || has(job, "dataset") || tc_settings_get(settings, "samples"));
    }
    return *key != '_' && (strcmp(key, "samples") != 0 || !has_length) &&
           (strcmp(key, "devices") != 0 || !given->workers);
}

static void offer_all(json_t *job, const tc_job *given, const tc_settings *settings, json_t *keys,
                      tc_text *taken) {
    const char *key;
    json_t *value;
    json_object_foreach(keys, key, value) {
        if (suits(key, job, given, settings)) {
            offer(job, key, value, taken);
        }
    }
}

static double at_least_one(int64_t count) {
    return count > 0 ? (double)count : 1;
}

static double devices_a_replica(const tc_job *job) {
    return at_least_one(job->tensor_parallel) * at_least_one(job->pipeline_parallel) *
           at_least_one(job->context_parallel);
}

/* DeepSpeed's rule: the total is batch_size x grad_accum x replicas, and the one that is missing follows. */
static tc_status split_global_batch(json_t *object, const tc_job *given, int64_t total, const char *name,
                                    tc_text *taken, json_t *notes, tc_error *err) {
    tc_job job;
    TC_TRY(tc_job_parse(&job, object, err));
    double degree = devices_a_replica(&job), replicas = job.devices ? (double)job.devices / degree : 1;
    double rest = (double)total / (at_least_one(job.batch_size) * at_least_one(job.grad_accum) * replicas);
    const char *missing = !job.batch_size                ? "batch_size"
                          : !job.grad_accum              ? "grad_accum"
                          : !job.devices && !job.workers ? "devices"
                                                         : NULL;
    double value = job.batch_size && job.grad_accum ? rest * degree : rest;
    if (missing && rest >= 1 && value <= (double)TC_MAX_COUNT && rest == (double)(int64_t)rest) {
        offer_count(object, missing, (int64_t)value, taken);
        tc_note_as(notes, job.devices ? TC_NOTE_DETAIL : TC_NOTE_CAUTION, NULL, "%s follows from %s, %lld%s.",
                   missing, name, (long long)total,
                   job.devices || (job.batch_size && job.grad_accum)
                       ? ""
                       : ", on one replica; give devices if there are more");
    } else if (rest != 1 && (!missing || given->batch_size || given->grad_accum)) {
        tc_note(notes,
                "%s is %lld, but this job's batch_size, grad_accum and devices make %.0f; "
                "%s would refuse that.",
                name, (long long)total, (double)total / rest,
                strcmp(name, "train_batch_size") == 0 ? "DeepSpeed" : "the trainer");
    } else if (rest != 1) {
        return tc_bad_input(err,
                            "%s is %lld, which is no multiple of batch_size x grad_accum x "
                            "replicas, %.0f; change it or devices",
                            name, (long long)total, (double)total / rest);
    }
    if (degree > 1) {
        offer_count(object, "devices", (int64_t)fmin(degree, TC_MAX_DEVICES), taken);
    }
    return TC_OK;
}

/* FSDP's hybrid sharding keeps one copy on each machine. */
static tc_status shard_within_node(json_t *object, tc_text *taken, tc_error *err) {
    enum { LARGEST_ONE_NODE = 16, USUAL_NODE = 8 };
    tc_job job;
    TC_TRY(tc_job_parse(&job, object, err));
    bool one_node = job.devices <= LARGEST_ONE_NODE && job.network_gbps == 0;
    int64_t node = job.devices_per_node ? job.devices_per_node : one_node ? job.devices : USUAL_NODE;
    if (job.devices > node && (double)node >= devices_a_replica(&job)) {
        offer_count(object, "shard_group", (int64_t)((double)node / devices_a_replica(&job)), taken);
    }
    return TC_OK;
}

static double count_of(const json_t *job, const char *key) {
    return fmax(1, json_number_value(json_object_get(job, key)));
}

/* Offers `key` as what the files give for `whole`, in `parts`. */
static void offer_quotient(json_t *job, const char *key, const json_t *whole, double parts, tc_text *taken) {
    if (json_number_value(whole) >= parts) {
        offer_count(job, key, (int64_t)fmin(json_number_value(whole) / parts, (double)TC_MAX_COUNT), taken);
    }
}

static tc_status derive_sizes(json_t *job, const tc_job *given, const tc_settings *settings, tc_text *taken,
                              json_t *notes, tc_error *err) {
    const json_t *nodes = tc_settings_get(settings, "_nodes");
    if (json_number_value(nodes) > 1 && !given->devices) {
        offer_quotient(job, "devices_per_node", json_object_get(job, "devices"), json_number_value(nodes),
                       taken);
    }
    offer_quotient(job, "grad_accum", tc_settings_get(settings, "_replica_batch"),
                   count_of(job, "batch_size"), taken);
    double total = json_number_value(tc_settings_get(settings, "_total_batch"));
    if (total >= 1) {
        TC_TRY(split_global_batch(job, given, (int64_t)fmin(total, (double)TC_MAX_COUNT),
                                  fact(settings, "_total_batch_key"), taken, notes, err));
    }
    return tc_settings_get(settings, "_hybrid") ? shard_within_node(job, taken, err) : TC_OK;
}

/* Weights that are loaded in 16 bits get no fp32 copy, unless they are sharded or the adapters are the copy.
 */
static void derive_precision(json_t *job, const tc_job *given, const tc_settings *settings, tc_text *taken,
                             json_t *notes) {
    const char *weights = fact(settings, "_weights"), *precision = fact(settings, "precision");
    bool wide = strcmp(weights, "fp32") == 0,
         freezes = has(job, "lora_rank") || tc_settings_get(settings, "_keeps_masters");
    bool shards = tc_json_get_number(job, "zero") > 0 || settings->has_deepspeed;
    bool autocasts = strcmp(precision, "fp32") != 0 && strcmp(precision, "tf32") != 0;
    bool as_loaded = !autocasts || (!freezes && !shards && strcmp(weights, "bf16") == 0 &&
                                    (!*precision || strcmp(precision, "amp-bf16") == 0));
    if (*weights && !wide && as_loaded && !given->precision) {
        json_object_del(job, "precision");
        offer(job, "precision", tc_settings_get(settings, "_weights"), taken);
    }
    bool script_decides =
        !wide && has(job, "weight_bits") && strcmp(fact(settings, "trainer"), "transformers") == 0;
    bool mixed = tc_starts_with(precision, "amp") || !*precision;
    if (*weights && freezes && mixed && !script_decides && !given->half_weights && !has(job, "upcast_base") &&
        (!given->precision || given->precision == TC_AMP_BF16 || given->precision == TC_AMP_FP16)) {
        offer(job, "upcast_base", json_boolean(wide && !settings->has_deepspeed), taken);
        if (wide && !settings->has_deepspeed && !json_object_get(settings->stated, "_weights")) {
            tc_note(notes, "Without a dtype, TRL loads the model in fp32; `dtype: bfloat16` halves that.");
        }
    }
}

static void derive_objective(json_t *job, const tc_job *given, const tc_settings *settings, tc_text *taken,
                             json_t *notes) {
    if (strcmp(fact(settings, "_anchored"), "true") == 0) {
        json_t *model = json_string("model");
        offer(job, "reference", model, taken);
        json_decref(model);
    }
    offer_quotient(job, "steps_per_generation", tc_settings_get(settings, "_generation_batch"),
                   count_of(job, "batch_size") * count_of(job, "devices"), taken);
    const char *objective = tc_json_get_string(job, "objective");
    if (objective && strcmp(objective, "sft") != 0 && strcmp(objective, "distill") != 0 && !given->packing) {
        json_object_del(job, "packing"); /* which trainers pass over for these */
    }
    if (*fact(settings, "_guessed_objective") && !given->objective) {
        tc_note(notes,
                "The file does not say which of TRL's trainers it is for, and is taken to be for %s; "
                "--objective says otherwise.",
                fact(settings, "_guessed_objective"));
    }
}

static json_t *with_options(json_t *set, json_t *options) {
    json_t *entry = json_is_string(set) ? json_pack("{sO}", "path", set) : json_copy(set);
    json_object_update_missing(entry, options);
    return entry;
}

/* Trainers hold a count of samples out of all their data sets together. */
static void share_holdout(json_t *entries) {
    double count = tc_json_get_number(entries, "0.holdout"), sets = (double)json_array_size(entries);
    for (size_t i = 0; count >= 1 && i < json_array_size(entries); i++) {
        tc_json_set_number(json_array_get(entries, i), "holdout",
                           floor(count * (double)(i + 1) / sets) - floor(count * (double)i / sets));
    }
}

static void offer_dataset(json_t *job, const tc_settings *settings, tc_text *taken) {
    json_t *options = tc_settings_get(settings, "_dataset_options"), *own = json_object_get(job, "dataset");
    const json_t *sets = tc_settings_get(settings, "_datasets");
    if (json_is_string(own) && options) {
        json_object_set_new(job, "dataset", with_options(own, options));
    } else if (sets && !tc_settings_get(settings, "_missing_dataset")) {
        json_t *entries = json_array();
        for (size_t i = 0; i < json_array_size(sets); i++) {
            json_array_append_new(entries, with_options(json_array_get(sets, i), options));
        }
        share_holdout(entries);
        offer(job, "dataset", json_array_size(entries) == 1 ? json_array_get(entries, 0) : entries, taken);
        json_decref(entries);
    }
    if (has(job, "dataset")) {
        offer(job, "tokenizer", tc_settings_get(settings, "_tokenizer"), taken);
    }
}

static void note_lacking_data(const json_t *job, const tc_settings *settings, json_t *notes) {
    const char *missing = fact(settings, "_missing_dataset");
    const json_t *epochs = tc_settings_get(settings, "epochs");
    if (*missing && !has(job, "dataset") && !has(job, "mean_seq_len")) {
        tc_note(notes,
                "The data set %.200s is not on this machine; give a copy as --dataset, or --samples and "
                "--mean-seq-len.",
                missing);
    }
    if (epochs && !has(job, "epochs") && !has(job, "steps") && !has(job, "tokens")) {
        tc_note(notes, "The run is %g epoch%s, so its length also needs samples, the size of the data set.",
                json_number_value(epochs), json_number_value(epochs) == 1 ? "" : "s");
    }
}

/* What only matters if the model is the file's. */
static tc_status check_model(json_t *job, const tc_settings *settings, tc_text *taken, tc_error *err) {
    const char *file = json_string_value(json_array_get(settings->names, 0)), *name = fact(settings, "model");
    const char *slash = strrchr(name, '/'), *last = slash ? slash + 1 : name;
    if (tc_settings_get(settings, "_unknown_builder")) {
        return tc_bad_input(
            err, "%s: %.200s is of no family that is known here; give its config.json or hub name as MODEL",
            file, fact(settings, "_unknown_builder"));
    }
    if (tc_settings_get(settings, "_needs_vocabulary") && !has(job, "vocab_size")) {
        return tc_bad_input(err, "%s: only the tokenizer's files tell the vocabulary; add --vocab-size",
                            file);
    }
    if (strcasestr(last, "gptq") || strcasestr(last, "-awq") || strcasestr(last, "aqlm")) {
        return tc_bad_input(
            err,
            "%s: %.200s is a GPTQ, AWQ or AQLM base, which is not modelled; the nearest is the "
            "unquantized model as MODEL, with --from and --weight-bits 4",
            file, name);
    }
    if (strcasestr(last, "bnb") && tc_settings_get(settings, "lora_rank") &&
        !tc_settings_get(settings, "weight_bits")) {
        offer_count(job, "weight_bits", strcasestr(last, "8bit") ? 8 : 4, taken);
    }
    return TC_OK;
}

static void note_taken(json_t *notes, const tc_settings *settings, const char *lead, tc_text *taken) {
    tc_text names = {0};
    for (size_t i = 0; i < json_array_size(settings->names); i++) {
        tc_text_printf(&names, "%s%s", i ? " and " : "",
                       json_string_value(json_array_get(settings->names, i)));
    }
    if (taken->length > 0) {
        tc_note_detail(notes, "%s %s: %s.", lead, tc_text_string(&names), tc_text_string(taken));
    }
    tc_text_free(&names);
    tc_text_free(taken);
}

tc_status tc_settings_apply(json_t *job, const tc_settings *settings, json_t *notes, tc_error *err) {
    if (!settings->stated) {
        return TC_OK;
    }
    tc_job given;
    TC_TRY(tc_job_parse(&given, job, err));
    tc_text stated = {0}, implied = {0};
    tc_status status = given.model ? TC_OK : check_model(job, settings, &implied, err);
    if (status == TC_OK) {
        offer_dataset(job, settings, &stated);
        offer_all(job, &given, settings, settings->stated, &stated);
        status = derive_sizes(job, &given, settings, &stated, notes, err);
    }
    if (status == TC_OK) {
        offer_all(job, &given, settings, settings->implied, &implied);
        derive_precision(job, &given, settings, &implied, notes);
        derive_objective(job, &given, settings, &implied, notes);
        note_lacking_data(job, settings, notes);
    }
    note_taken(notes, settings, "From", &stated);
    note_taken(notes, settings, "Implied by", &implied);
    tc_notes_merge(notes, settings->notes);
    return status;
}
