#include "api/shorthands.h"

#include "base/units.h"
#include "hardware/device_counts.h"
#include "job/job.h"

#include <string.h>

enum {
    USUAL_NODE = 8,      /* an HGX board, which the clouds' largest machines hold */
    USUAL_LORA_RANK = 16 /* TRL's ModelConfig and Unsloth */
};

#define GROUP "Shorthands"
#define SWITCH(name, help)                                                                                   \
    { {name, NULL, help, .group = GROUP}, TC_FIELD_SWITCH }

const tc_field tc_shorthand_fields[] = {
    {{"gpus", "N", "the total number of GPUs, their kind, or both: 8, H100, H100:8", .group = GROUP},
     TC_FIELD_TEXT},
    {{"nodes", "N", "nodes that share the devices; without a total, each has devices-per-node, or 8",
      .group = GROUP},
     TC_FIELD_COUNT,
     .most = TC_MAX_DEVICES},
    SWITCH("lora", "train LoRA adapters, of rank 16 unless one is given"),
    SWITCH("qlora", "the same, on a 4-bit base"),
    SWITCH("gradient_checkpointing", "recompute full"),
    SWITCH("fsdp", "zero 3, with PyTorch's FSDP2 unless sharding is given"),
    SWITCH("bf16", "precision amp-bf16"),
    SWITCH("fp16", "precision amp-fp16"),
    {{0}}};

/* A key of a shorthand's own name waits for tc_shorthands_before, and null removes a key. */
static const struct {
    const char *name, *when_true, *when_false;
} switches[] = {
    {"lora", "{\"lora\": true}", "{\"lora\": null}"},
    {"qlora", "{\"lora\": true, \"weight_bits\": 4}", "{}"},
    {"gradient_checkpointing", "{\"recompute\": \"full\"}", "{\"recompute\": \"none\"}"},
    {"fsdp", "{\"fsdp\": true, \"zero\": 3}", "{}"},
    {"bf16", "{\"precision\": \"amp-bf16\"}", "{}"},
    {"fp16", "{\"precision\": \"amp-fp16\"}", "{}"},
};

static tc_status set_key(json_t *job, const char *key, json_t *value, tc_error *err) {
    json_t *normal;
    TC_TRY(tc_field_normalize(&normal, tc_field_find(tc_job_fields, key), value, err));
    return json_object_set_new(job, key, normal) == 0 ? TC_OK : tc_no_memory(err);
}

tc_status tc_shorthand_set(json_t *job, const tc_field *shorthand, json_t *value, tc_error *err) {
    const char *name = shorthand->info.name;
    double count;
    if (strcmp(name, "gpus") == 0) {
        bool counts = tc_parse_count(json_string_value(value), &count);
        return set_key(job, counts ? "devices" : "device", value, err);
    }
    for (size_t i = 0; i < TC_COUNT_OF(switches); i++) {
        if (strcmp(name, switches[i].name) == 0) {
            json_t *keys =
                json_loads(json_is_true(value) ? switches[i].when_true : switches[i].when_false, 0, NULL);
            return json_object_update_new(job, keys) == 0 ? TC_OK : tc_no_memory(err);
        }
    }
    return json_object_set(job, name, value) == 0 ? TC_OK : tc_no_memory(err);
}

/* 0 if the job lacks the key. */
static tc_status stated_count(json_int_t *out, const json_t *job, const tc_field *table, const char *key,
                              tc_error *err) {
    json_t *value = json_object_get(job, key), *normal = NULL;
    TC_TRY(value && !json_is_null(value) ? tc_field_normalize(&normal, tc_field_find(table, key), value, err)
                                         : TC_OK);
    *out = json_integer_value(normal);
    json_decref(normal);
    return TC_OK;
}

static tc_status spell_out_device(json_t *job, tc_error *err) {
    const char *name = json_string_value(json_object_get(job, "device"));
    tc_counted_device counted;
    if (!name || !tc_device_count_in_name(&counted, name)) {
        return TC_OK;
    }
    json_int_t devices;
    TC_TRY(stated_count(&devices, job, tc_job_fields, "devices", err));
    if (devices && devices != counted.count) {
        return tc_bad_input(err, "%s means %lld devices, but devices is %lld; give one or the other", name,
                            (long long)counted.count, (long long)devices);
    }
    tc_json_set_number(job, "devices", (double)counted.count);
    tc_json_set_string(job, "device", counted.name);
    return TC_OK;
}

static tc_status spell_out_nodes(json_t *job, json_t *notes, tc_error *err) {
    json_int_t nodes, devices, each;
    if (!json_object_get(job, "nodes")) {
        return TC_OK;
    }
    TC_TRY(stated_count(&nodes, job, tc_shorthand_fields, "nodes", err));
    TC_TRY(stated_count(&devices, job, tc_job_fields, "devices", err));
    TC_TRY(stated_count(&each, job, tc_job_fields, "devices_per_node", err));
    json_object_del(job, "nodes");
    if (nodes == 0) {
        return TC_OK;
    }
    if (devices && (each ? devices != nodes * each : devices % nodes != 0)) {
        return tc_bad_input(
            err, "%lld devices in all do not fill %lld nodes; give the total, or only --gpus-per-node",
            (long long)devices, (long long)nodes);
    }
    if (!each) {
        each = devices ? devices / nodes : USUAL_NODE;
        if (nodes > 1 || !devices) {
            tc_note(notes, "The job has %lld devices in all, %lld on each node; --gpus-per-node sets that.",
                    (long long)(nodes * each), (long long)each);
        }
    }
    tc_json_set_number(job, "devices", (double)(nodes * each));
    tc_json_set_number(job, "devices_per_node", (double)each);
    return TC_OK;
}

/* Only true is taken out, so that any other value is refused as an unknown key. */
static void defer(json_t *job, const char *shorthand, json_t **later, const char *key, json_t *value) {
    json_t *given = json_object_get(job, shorthand);
    if (json_is_true(given)) {
        *later = *later ? *later : json_object();
        json_object_set(*later, key, value);
    }
    if (json_is_true(given) || json_is_null(given)) {
        json_object_del(job, shorthand);
    }
    json_decref(value);
}

tc_status tc_shorthands_before(json_t *job, json_t **later, json_t *notes, tc_error *err) {
    *later = NULL;
    TC_TRY(spell_out_device(job, err));
    TC_TRY(spell_out_nodes(job, notes, err));
    defer(job, "lora", later, "lora_rank", json_integer(USUAL_LORA_RANK));
    defer(job, "fsdp", later, "sharding", json_string("fsdp2"));
    return TC_OK;
}
