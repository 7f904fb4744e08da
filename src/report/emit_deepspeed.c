/* A plan as a DeepSpeed config and, around a command, the script that starts it. */
#include "report/emit.h"
#include "report/launch.h"

#include <math.h>
#include <string.h>

static json_t *zero_section(const tc_launch *launch) {
    json_t *zero =
        json_pack("{sosb}", "stage", tc_json_number(fmax(0, tc_json_get_number(launch->job, "zero"))),
                  "overlap_comm", true);
    bool parameters = tc_launch_has(launch, "offload", "parameters");
    if (parameters || tc_launch_has(launch, "offload", "optimizer")) {
        json_object_set_new(zero, "offload_optimizer",
                            json_pack("{sssb}", "device", "cpu", "pin_memory", true));
        /* DeepSpeed offloads only what ZeRO manages. */
        tc_json_set_number(zero, "stage", fmax(tc_json_get_number(zero, "stage"), parameters ? 3 : 1));
    }
    if (parameters || tc_launch_has(launch, "offload", "parameters-only")) {
        tc_json_set_number(zero, "stage", 3);
        json_object_set_new(zero, "offload_param", json_pack("{sssb}", "device", "cpu", "pin_memory", true));
    }
    /* DeepSpeed dropped MiCS in 0.19.7. ZeRO++'s secondary partition gathers within the group, in less
     * memory. */
    json_object_set(zero, "zero_hpz_partition_size", json_object_get(launch->job, "shard_group"));
    return zero;
}

static void write_config(tc_text *out, const tc_launch *launch) {
    const json_t *job = launch->job;
    json_t *config = json_object();
    json_object_set(config, "train_batch_size", json_object_get(launch->result, "global_batch"));
    json_object_set(config, "train_micro_batch_size_per_gpu", json_object_get(job, "batch_size"));
    json_object_set(config, "gradient_accumulation_steps", json_object_get(job, "grad_accum"));
    bool bf16 = tc_launch_has(launch, "precision", "amp-bf16") ||
                tc_launch_has(launch, "precision", "bf16") || tc_launch_has(launch, "precision", "fp8");
    bool fp16 = tc_launch_has(launch, "precision", "amp-fp16") || tc_launch_has(launch, "precision", "fp16");
    json_object_set_new(config, "bf16", json_pack("{sb}", "enabled", bf16));
    json_object_set_new(config, "fp16", json_pack("{sb}", "enabled", fp16));
    json_object_set_new(config, "zero_optimization", zero_section(launch));
    tc_json_write(out, config, 2);
    tc_text_puts(out, "\n");
    json_decref(config);
}

static bool names_config(const json_t *words) {
    for (size_t i = 0; i < json_array_size(words); i++) {
        if (strstr(json_string_value(json_array_get(words, i)), TC_DEEPSPEED_CONFIG)) {
            return true;
        }
    }
    return false;
}

tc_status tc_emit_deepspeed(tc_text *out, const tc_launch *launch, bool has_program, tc_error *err) {
    if (json_object_get(launch->plan, "workers") || tc_launch_has(launch, "framework", "tensorflow") ||
        tc_launch_has(launch, "framework", "keras")) {
        return tc_bad_input(err,
                            "DeepSpeed runs PyTorch on devices of one kind; use --emit sbatch or skypilot");
    }
    if (!has_program) {
        write_config(out, launch);
        return TC_OK;
    }
    if (!tc_launch_needs_launcher(launch)) {
        return tc_bad_input(
            err, "the script starts deepspeed itself; after --, give your own script without a launcher");
    }
    tc_text_puts(out, "#!/bin/bash\n");
    tc_launch_write_summary(out, launch);
    tc_write_comment(
        out,
        "The config covers the batch, precision and sharding; recomputation is the command's to switch on.%s",
        launch->nodes > 1 ? " HOSTFILE lists the machines, which must share this folder." : "");
    tc_text_puts(out, "set -eu\n");
    tc_launch_write_exports(out, launch);
    if (launch->nodes > 1) {
        /* The launcher passes on only what this file lists. The user's own lines in it stay. */
        tc_text_puts(out, "kept=$(grep -sv '^TRAINCAST_' .deepspeed_env || true)\n"
                          "printf '%s\\n' ${kept:+\"$kept\"}");
        for (void *at = json_object_iter(launch->envs); at; at = json_object_iter_next(launch->envs, at)) {
            tc_text_printf(out, " \\\n  \"%s=$%s\"", json_object_iter_key(at), json_object_iter_key(at));
        }
        tc_text_puts(out, " > .deepspeed_env\n");
    }
    tc_text_puts(out, "cat > " TC_DEEPSPEED_CONFIG " <<'CONFIG'\n");
    write_config(out, launch);
    tc_text_printf(out, "CONFIG\nexec deepspeed%s --num_nodes=%.0f --num_gpus=%.0f \\\n ",
                   launch->nodes > 1 ? " --hostfile=\"$HOSTFILE\"" : "", launch->nodes, launch->per_node);
    const char *program = tc_json_get_string(launch->words, "0");
    tc_text_puts(out, tc_ends_with(program, ".py") ? ""
                      : strchr(program, '=')       ? " --no_python --no_local_rank env"
                                                   : " --no_python --no_local_rank");
    tc_write_words(out, launch->words, 0);
    tc_text_puts(out, names_config(launch->words) ? "\n" : " --deepspeed " TC_DEEPSPEED_CONFIG "\n");
    return TC_OK;
}
