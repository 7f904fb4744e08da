/* What a job must be for `measure` to train it. */
#include "learn/measuring.h"

#include "hardware/catalog.h"
#include "store/machine.h"
#include "estimate/scenario.h"
#include "base/files.h"
#include "store/record.h"

#include <stdlib.h>
#include <string.h>

bool tc_job_runs_code(const json_t *job) {
    const char *model = tc_json_get_string(job, "model");
    return model && (strstr(model, ".py:") || tc_ends_with(model, ".py"));
}

static bool is_plain(const json_t *trainer) {
    return json_is_string(trainer) && tc_same_name(json_string_value(trainer), "plain");
}

void tc_job_state_plain_loop(json_t *job) {
    const char *framework = tc_json_get_string(job, "framework");
    if (!json_object_get(job, "trainer") && (!framework || tc_same_name(framework, "pytorch"))) {
        tc_json_set_string(job, "trainer", "plain");
    }
}

tc_label tc_job_key(const json_t *job) {
    json_t *copy = json_copy((json_t *)job);
    json_object_del(copy, "framework_version");
    json_object_del(copy, "device");
    if (is_plain(json_object_get(job, "trainer"))) {
        json_object_del(copy, "trainer");
    }
    const char *device = tc_json_get_string(job, "device");
    json_object_set_new(copy, "cpu", json_boolean(device && tc_same_name(device, "cpu")));
    tc_label key = tc_json_digest(copy);
    json_decref(copy);
    return key;
}

static tc_status refuse_what_cannot_run(const tc_job *job, tc_error *err) {
    bool keras = job->framework == TC_KERAS || job->framework == TC_TENSORFLOW;
    const struct {
        bool asked;
        const char *what;
    } beyond[] = {
        {job->devices > 1 || job->workers, "several devices"},
        {job->framework == TC_MEGATRON, "Megatron"},
        {job->lora_rank > 0 || job->weight_bits > 0, "LoRA or a quantized base"},
        {job->recompute > TC_NO_RECOMPUTE, "recomputation"},
        {job->offload > TC_NO_OFFLOAD, "offloading"},
        {job->fused_norm || job->fused_softmax || job->fused_loss || job->chunked_loss,
         "other packages' kernels"},
        {job->mean_seq_len > 0 && job->mean_seq_len != (double)job->model_args.seq_len, "mean_seq_len"},
        {keras && job->optimizer == TC_NO_OPTIMIZER, "Keras without an optimizer"},
        {job->optimizer == TC_ADAMW_8BIT, "adamw-8bit"},
        {!keras && job->optimizer == TC_FTRL, "ftrl in PyTorch, which lacks it"},
        {job->precision == TC_FP8, "fp8"},
        {job->half_weights, "half_weights"},
        {job->objective > 1 || job->teacher, "another objective than sft"},
        {job->frozen || job->unfrozen, "frozen modules"},
        {job->liger || job->cuda_graphs || job->ema, "Liger, CUDA graphs or a moving average"},
        {job->offload_activations || job->optimizer_in_backward || job->paged_optimizer, "savings of memory"},
        {job->fp8_weights || job->precision == TC_MXFP8 || job->precision == TC_NVFP4,
         "8-bit or 4-bit floats"},
        {job->framework == TC_JAX, "JAX"},
        {job->dataset != NULL, "a data set"},
    };
    for (size_t i = 0; i < TC_COUNT_OF(beyond); i++) {
        if (beyond[i].asked) {
            return tc_bad_input(err,
                                "measure cannot train with %s; leave that out, or time your own script with "
                                "`traincast pilot`",
                                beyond[i].what);
        }
    }
    return job->model ? TC_OK : tc_bad_input(err, "the job has no model");
}

static tc_status check_device(json_t *object, tc_session *session, tc_error *err) {
    const tc_machine *machine;
    json_t *asked = json_object_get(object, "device");
    TC_TRY(tc_session_machine(&machine, session, err));
    if (asked && !tc_is_local_name(json_string_value(asked))) {
        const tc_device *named, *local;
        TC_TRY(tc_session_device(&named, session, asked, NULL, err));
        TC_TRY(tc_session_local_device(&local, session, "local", NULL, err));
        if (named != local) {
            return tc_bad_input(err,
                                "this machine has no %s; leave the device out to measure its %s, or write a "
                                "job for another machine with --emit",
                                named->name, local->name);
        }
    }
    bool beside_gpu =
        machine->gpu_name && json_is_string(asked) && tc_same_name(json_string_value(asked), "cpu");
    tc_json_set_string(object, "device", beside_gpu ? "cpu" : "local");
    return TC_OK;
}

void tc_pin_model(json_t *object) {
    enum { MOST_INLINE_BYTES = 1 << 18 };
    const char *name = tc_json_get_string(object, "model");
    char *path = name && tc_file_exists(name) ? realpath(name, NULL) : NULL;
    tc_bytes bytes;
    json_t *content = NULL;
    if (path && tc_ends_with(path, ".json") && tc_bytes_open(&bytes, path, NULL) == TC_OK) {
        if (bytes.size > MOST_INLINE_BYTES || tc_json_read(&content, path, NULL) != TC_OK) {
            content = NULL;
        }
        tc_bytes_close(&bytes);
    }
    if (json_object_get(content, "layers") || json_object_get(content, "model_type")) {
        json_object_set(object, "model", content);
    } else if (path && json_is_string(json_object_get(object, "model"))) {
        json_object_set_new(object, "model", tc_json_string(path));
    }
    json_decref(content);
    free(path);
}

/* What `estimate` would choose. The user's own code is not run to find that out. */
static tc_status usual_keys(json_t **out, json_t *object, tc_session *session, tc_error *err) {
    if (tc_job_runs_code(object)) {
        *out = json_pack("{si ss ss ss ss}", "batch_size", 32, "precision", "fp32", "optimizer", "adamw",
                         "loss", "categorical_crossentropy", "framework", "pytorch");
        return TC_OK;
    }
    tc_scenario scenario;
    TC_TRY(tc_session_job(&scenario, session, object, NULL, err));
    TC_TRY(tc_session_device(&scenario.device, session, scenario.job.device, NULL, err));
    TC_TRY(tc_session_calibration(&scenario.calibration, session, err));
    TC_TRY(tc_scenario_resolve(&scenario, NULL, err));
    TC_TRY(refuse_what_cannot_run(&scenario.job, err));
    *out = tc_job_to_json(&scenario.job);
    return TC_OK;
}

tc_status tc_prepare_job(json_t *object, tc_session *session, json_t *notes, tc_error *err) {
    static const char *const keys[] = {"batch_size", "precision", "optimizer", "loss", "framework"};
    tc_job job;
    json_t *usual;
    TC_TRY(tc_job_parse(&job, object, err));
    TC_TRY(refuse_what_cannot_run(&job, err));
    if (job.trainer && !is_plain(job.trainer)) {
        return tc_bad_input(err,
                            "measure trains in a plain loop; time another trainer with `traincast pilot`");
    }
    tc_job_state_plain_loop(object);
    TC_TRY(check_device(object, session, err));
    TC_TRY(usual_keys(&usual, object, session, err));
    tc_pin_model(object);
    for (size_t i = 0; i < TC_COUNT_OF(keys); i++) {
        json_t *given = json_object_get(object, keys[i]), *value = json_object_get(usual, keys[i]);
        if (given && !json_is_null(given)) {
            continue;
        }
        json_object_set(object, keys[i], value);
        tc_note(notes, "%s %s", keys[i],
                json_is_string(value) ? json_string_value(value)
                                      : tc_format_integer(json_number_value(value)).text);
    }
    json_decref(usual);
    return usual ? TC_OK : tc_no_memory(err);
}
