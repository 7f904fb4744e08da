#include "job/settings/file.h"
#include "base/files.h"
#include "job/job.h"

#include <string.h>

/* torch.save writes a zip, or before PyTorch 1.6 a bare pickle. */
static bool is_pickle(const tc_bytes *bytes) {
    enum { PICKLE_PROTOCOL = 0x80 };
    return bytes->size > 2 && (memcmp(bytes->data, "PK", 2) == 0 || bytes->data[0] == PICKLE_PROTOCOL);
}

static tc_status read_json(json_t **out, const char *path, tc_error *err) {
    if (tc_ends_with(path, ".yaml") || tc_ends_with(path, ".yml")) {
        return tc_bad_input(err, "%s: YAML is not read; save the same settings as JSON", path);
    }
    tc_bytes bytes;
    TC_TRY(tc_bytes_open(&bytes, path, err));
    tc_text text = {0};
    tc_status status = is_pickle(&bytes) ? tc_bad_input(err,
                                                        "%s is a pickle, which is never loaded; save the "
                                                        "arguments as JSON, with args.to_json_string()",
                                                        path)
                                         : tc_input_clean(&text, bytes.data, bytes.size, path, err);
    if (status == TC_OK) {
        status = tc_json_parse_job(out, tc_text_string(&text), path, 1, err);
    }
    tc_text_free(&text);
    tc_bytes_close(&bytes);
    return status;
}

static const tc_settings_format *format_of(json_t *json) {
    /* A model's config and a trainer's state share a few keys with the arguments. */
    if (json_object_get(json, "log_history") ||
        (json_object_get(json, "model_type") && json_object_get(json, "vocab_size"))) {
        return NULL;
    }
    if (tc_settings_format_claims(&tc_peft_format, json)) {
        return &tc_peft_format;
    }
    if (tc_settings_format_claims(&tc_deepspeed_format, json) &&
        !json_object_get(json, "per_device_train_batch_size")) {
        return &tc_deepspeed_format;
    }
    return tc_settings_format_claims(&tc_trainer_format, json) ? &tc_trainer_format : NULL;
}

static tc_status add_file(tc_settings *settings, const char *path, tc_error *err) {
    json_t *json;
    TC_TRY(read_json(&json, path, err));
    const tc_settings_format *format = format_of(json);
    tc_status status = format ? tc_settings_add(settings, format, json, path, err)
                              : tc_bad_input(err,
                                             "%s is not a DeepSpeed config, Hugging Face training arguments "
                                             "or a peft config; a model goes in MODEL, and a job in --job",
                                             path);
    json_decref(json);
    return status;
}

tc_status tc_settings_read(tc_settings *out, const json_t *paths, tc_error *err) {
    *out = (tc_settings){0};
    for (size_t i = 0; i < json_array_size(paths); i++) {
        TC_TRY(add_file(out, json_string_value(json_array_get(paths, i)), err));
    }
    if (*out->missing_deepspeed.message && !out->has_deepspeed) {
        return tc_bad_input(err, "%s", out->missing_deepspeed.message);
    }
    return TC_OK;
}

tc_status tc_settings_add_adapter(tc_settings *settings, json_t *adapter, const char *name, tc_error *err) {
    return tc_settings_add(settings, &tc_peft_format, adapter, name, err);
}

void tc_settings_free(tc_settings *settings) {
    json_decref(settings->stated);
    json_decref(settings->implied);
    json_decref(settings->notes);
    json_decref(settings->names);
    *settings = (tc_settings){0};
}

static bool has(const json_t *job, const char *key) {
    const json_t *value = json_object_get(job, key);
    return value && !json_is_null(value);
}

static void offer(json_t *job, const char *key, json_t *value, tc_text *taken) {
    if (!has(job, key)) {
        json_object_set(job, key, value);
        tc_text_printf(taken, "%s%s %s", taken->length ? ", " : "", key,
                       json_is_string(value) ? json_string_value(value) : "");
        if (!json_is_string(value)) {
            tc_json_write(taken, value, 0);
        }
    }
}

static void offer_count(json_t *job, const char *key, int64_t count, tc_text *taken) {
    json_t *value = json_integer(count);
    offer(job, key, value, taken);
    json_decref(value);
}

/* The user's own length replaces the files', in whichever unit; epochs mean nothing without samples. */
static bool suits(const char *key, const json_t *job, const tc_job *given, const json_t *keys,
                  json_t *notes) {
    bool has_length = given->steps || given->tokens;
    if (strcmp(key, "steps") == 0) {
        return !has_length && given->epochs == 0 && !given->samples;
    }
    if (strcmp(key, "samples") == 0) {
        return !has_length;
    }
    if (strcmp(key, "epochs") == 0 && !has_length && !has(job, "samples") && !has(keys, "samples")) {
        tc_note(notes,
                "num_train_epochs is %g, but the run's length also needs samples, the size of the data set.",
                tc_json_get_number(keys, key));
        return false;
    }
    return strcmp(key, "epochs") != 0 || !has_length;
}

static void offer_all(json_t *job, const tc_job *given, json_t *keys, tc_text *taken, json_t *notes) {
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at)) {
        if (suits(json_object_iter_key(at), job, given, keys, notes)) {
            offer(job, json_object_iter_key(at), json_object_iter_value(at), taken);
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
static tc_status split_global_batch(json_t *object, const tc_job *given, int64_t total, tc_text *taken,
                                    json_t *notes, tc_error *err) {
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
        tc_note(notes, "%s follows from train_batch_size, %lld%s.", missing, (long long)total,
                job.devices || (job.batch_size && job.grad_accum)
                    ? ""
                    : ", on one replica; give devices if there are more");
    } else if (rest != 1 && (!missing || given->batch_size || given->grad_accum)) {
        tc_note(notes,
                "train_batch_size is %lld, but this job's batch_size, grad_accum and devices make %.0f; "
                "DeepSpeed would refuse that.",
                (long long)total, (double)total / rest);
    } else if (rest != 1) {
        return tc_bad_input(err,
                            "train_batch_size is %lld, which is no multiple of batch_size x grad_accum x "
                            "replicas, %.0f; change it or devices",
                            (long long)total, (double)total / rest);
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

static void note_taken(json_t *notes, const tc_settings *settings, const char *lead, tc_text *taken) {
    tc_text names = {0};
    for (size_t i = 0; i < json_array_size(settings->names); i++) {
        tc_text_printf(&names, "%s%s", i ? " and " : "",
                       json_string_value(json_array_get(settings->names, i)));
    }
    if (taken->length > 0) {
        tc_note(notes, "%s %s: %s.", lead, tc_text_string(&names), tc_text_string(taken));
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
    offer_all(job, &given, settings->stated, &stated, notes);
    tc_status status = settings->global_batch
                           ? split_global_batch(job, &given, settings->global_batch, &stated, notes, err)
                           : TC_OK;
    if (status == TC_OK && settings->shards_within_node) {
        status = shard_within_node(job, &stated, err);
    }
    offer_all(job, &given, settings->implied, &implied, notes);
    note_taken(notes, settings, "From", &stated);
    note_taken(notes, settings, "Implied by", &implied);
    if (notes) {
        json_array_extend(notes, settings->notes);
    }
    return status;
}
