#include "base/notes.h"
#include "base/units.h"
#include "step/recorded.h"

#include <math.h>
#include <string.h>

/* The keys that say where and how long a script runs, and not what it does. */
static const char *const open_keys[] = {"model",        "device",     "devices",       "devices_per_node",
                                        "network_gbps", "link",       "power_limit_w", "host_speed",
                                        "batch_size",   "grad_accum", "steps",         "tokens",
                                        "samples",      "epochs",     "overhead_s",    "loader_samples_per_s",
                                        "market",       "cloud",      "region",        "usd_device_hour",
                                        "usd_kwh",      NULL};

static bool is_open(const char *key) {
    const char *const *open = open_keys;
    while (*open && strcmp(*open, key) != 0) {
        open++;
    }
    return *open;
}

tc_bracket tc_recording_bracket(const tc_recording *recording, double batch_size) {
    const tc_recorded_run *low = recording->runs, *last = low + recording->run_count - 1;
    while (low + 1 < last && low[1].batch_size <= batch_size) {
        low++;
    }
    const tc_recorded_run *high = low + (low < last);
    return (tc_bracket){
        low, high, low < high ? (batch_size - low->batch_size) / (high->batch_size - low->batch_size) : 0};
}

const tc_recorded_run *tc_recording_nearest(const tc_recording *recording, double batch_size) {
    tc_bracket around = tc_recording_bracket(recording, batch_size);
    return around.share < 0.5 ? around.low : around.high;
}

int64_t tc_recording_global_batch(const tc_recording *recording, const tc_job *job, json_t *notes) {
    const tc_recorded_run *run = recording->runs;
    double passes = job->grad_accum ? (double)job->grad_accum : run->grad_accum;
    double samples = (double)job->batch_size * passes * (job->devices ? (double)job->devices : run->devices);
    if (samples == 0 || samples > TC_MAX_BATCH) {
        return 0;
    }
    tc_note(notes,
            "The global batch is %.0f, as in the script. For more GPUs give a larger --global-batch, or "
            "{batch_size} in the command.",
            samples);
    return (int64_t)samples;
}

static tc_precision precision_of(const tc_recorded_run *run) {
    bool has_masters = run->gradient_bytes > 3 * run->trainable_params;
    switch (run->element) {
    case TC_OF_FP64:
        return TC_FP64;
    case TC_OF_FP16:
        return has_masters ? TC_AMP_FP16 : TC_FP16;
    case TC_OF_BF16:
        return has_masters ? TC_AMP_BF16 : TC_BF16;
    default:
        return run->tf32_matmul ? TC_TF32 : run->tf32_conv && run->convolves ? TC_TF32_CONV : TC_FP32;
    }
}

static json_t *decided_keys(const tc_recording *recording) {
    const tc_recorded_run *run = recording->runs;
    json_t *keys = json_pack("{ss ss ss ss ss si si si si si}", "trainer", "plain", "framework", "pytorch",
                             "precision", tc_job_choice("precision", (int)precision_of(run)), "recompute",
                             run->recomputes ? "full" : "none", "offload", "none", "tensor_parallel", 1,
                             "pipeline_parallel", 1, "pipeline_interleave", 1, "context_parallel", 1,
                             "expert_parallel", 1);
    if (*run->optimizer) {
        tc_json_set_string(keys, "optimizer", run->optimizer);
    }
    if (run->compiled) {
        json_object_set_new(keys, "compile", json_true());
    }
    if (run->sharded) {
        tc_json_set_number(keys, "zero", 3);
    }
    if (run->seq_len > 0) {
        tc_json_set_number(keys, "seq_len", run->seq_len);
    }
    if (run->mean_seq_len > 0 && run->mean_seq_len <= run->seq_len) {
        tc_json_set_number(keys, "mean_seq_len", run->mean_seq_len);
    }
    return keys;
}

static tc_status check_keys(json_t *object, const json_t *decided, const char *name, tc_error *err) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        const json_t *own = json_object_get(decided, key);
        bool is_off = json_is_false(value) || (json_is_number(value) && json_number_value(value) == 0);
        bool agrees = !own                  ? is_off
                      : json_is_number(own) ? json_number_value(own) == json_number_value(value)
                                            : json_equal(own, value);
        if (!agrees && !json_is_null(value) && !is_open(key)) {
            return tc_bad_input(err,
                                "%s cannot be changed here, as %s decides it; change the script or its "
                                "arguments, and record it again",
                                key, name);
        }
    }
    return TC_OK;
}

static tc_status check_batch(const json_t *object, const tc_recording *recording, tc_error *err) {
    const tc_recorded_run *last = &recording->runs[recording->run_count - 1];
    double batch_size = tc_json_get_number(object, "batch_size");
    if (recording->run_count == 1 && batch_size > 0 && batch_size != last->batch_size) {
        return tc_bad_input(err,
                            "batch_size is %.0f, and %s was recorded at %.0f; record it again with "
                            "{batch_size} in place of the size in its arguments",
                            batch_size, recording->name, last->batch_size);
    }
    return TC_OK;
}

static void fill_length(json_t *object, const tc_recorded_run *run, json_t *notes) {
    if (tc_json_get_number(object, "steps") > 0 || tc_json_get_number(object, "tokens") > 0 ||
        tc_json_get_number(object, "samples") > 0) {
        return;
    }
    bool has_epochs = tc_json_get_number(object, "epochs") > 0;
    if (run->steps > 0 && !(has_epochs && run->samples > 0)) {
        tc_json_set_number(object, "steps", run->steps);
        tc_note_default(notes, "samples", "The run is %s steps, from %s.", tc_format_integer(run->steps).text,
                        run->length_source);
    } else if (run->samples > 0) {
        tc_json_set_number(object, "samples", run->samples);
        tc_note_default(notes, "samples", "An epoch is %s samples, from the data loader.",
                        tc_format_integer(run->samples).text);
        if (!has_epochs && run->epochs > 0) {
            tc_json_set_number(object, "epochs", run->epochs);
            tc_note_default(notes, "epochs", "epochs is %g, from %s.", run->epochs, run->length_source);
        }
    }
}

tc_status tc_recording_fill_job(json_t *object, const tc_recording *recording, json_t *notes, tc_error *err) {
    TC_TRY(check_batch(object, recording, err));
    json_t *decided = decided_keys(recording);
    tc_status status = decided ? check_keys(object, decided, recording->name, err) : tc_no_memory(err);
    if (status == TC_OK && json_object_update(object, decided) != 0) {
        status = tc_no_memory(err);
    }
    json_decref(decided);
    TC_TRY(status);
    if (recording->run_count == 1) {
        tc_json_set_number(object, "batch_size", recording->runs->batch_size);
    }
    fill_length(object, recording->runs, notes);
    return TC_OK;
}

static void note_changes(const tc_scenario *scenario, const tc_recorded_run *run, json_t *notes) {
    const tc_job *job = &scenario->job;
    if ((double)job->grad_accum != run->grad_accum) {
        tc_note(notes, "grad_accum is %lld, but the script ran with %.0f: it must be told to accumulate so.",
                (long long)job->grad_accum, run->grad_accum);
    }
    if (job->devices > 1 && !run->reduces) {
        tc_note(notes, "The script exchanged no gradients, so DDP's all-reduce and buckets are added: it "
                       "must use DDP to run so.");
    }
    if (run->sharded && (double)job->devices != run->devices) {
        tc_note(notes, "FSDP was recorded on %.0f GPUs, and its shards are scaled to %lld.", run->devices,
                (long long)job->devices);
    }
    if (job->batch_size && (double)job->batch_size != run->batch_size) {
        tc_note_detail(notes, "A batch of %lld is scaled from the recorded sizes.",
                       (long long)job->batch_size);
    }
}

tc_status tc_recording_complete(tc_scenario *scenario, json_t *notes, tc_error *err) {
    tc_job *job = &scenario->job;
    const tc_recorded_run *run = tc_recording_nearest(scenario->recording, (double)job->batch_size);
    const char *name = scenario->recording->name;
    if (scenario->device->vendor == TC_VENDOR_CPU || scenario->device->design.tile > 0) {
        return tc_bad_input(err, "%s was recorded as it runs on a GPU, which the %s is not; choose a GPU",
                            name, scenario->device->name);
    }
    job->grad_accum = job->grad_accum ? job->grad_accum : (int64_t)run->grad_accum;
    job->devices = job->devices ? job->devices : (int64_t)run->devices;
    if (!job->devices_per_node && (double)job->devices == run->devices) {
        job->devices_per_node = (int64_t)run->devices_per_node;
    }
    if (run->divided && (double)job->devices != run->devices) {
        return tc_bad_input(
            err,
            "devices is %lld, but %s divides its %.0f GPUs into groups; record it again with --devices %lld",
            (long long)job->devices, name, run->devices, (long long)job->devices);
    }
    note_changes(scenario, run, notes);
    return TC_OK;
}

tc_payload tc_recorded_payload(const tc_scenario *scenario) {
    const tc_recorded_run *run = scenario->recording->runs;
    return (tc_payload){run->gradient_bytes, run->gradient_bytes,
                        run->memory.most[TC_FOR_OPTIMIZER] * (run->sharded ? run->devices : 1),
                        run->trainable_tensors};
}
