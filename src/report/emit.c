#include "report/emit.h"

#include "base/field.h"
#include "base/units.h"
#include "report/launch.h"
#include "report/plan.h"
#include "report/launchers.h"
#include "report/estimate.h"
#include "job/settings/rewrite.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* What the user's command must follow, with what a job means by leaving it out. */
static const char *const settings[][2] = {{"batch_size"},
                                          {"grad_accum", "1"},
                                          {"precision"},
                                          {"recompute", "none"},
                                          {"zero", "0"},
                                          {"shard_group"},
                                          {"tensor_parallel", "1"},
                                          {"pipeline_parallel", "1"},
                                          {"pipeline_interleave", "1"},
                                          {"context_parallel", "1"},
                                          {"expert_parallel", "1"},
                                          {"sequence_parallel", "false"},
                                          {"lora_rank"},
                                          {"weight_bits"},
                                          {"offload"}};

bool tc_launch_has(const tc_launch *launch, const char *key, const char *value) {
    const char *text = tc_json_get_string(launch->job, key);
    return text && strcmp(text, value) == 0;
}

static void add_setting(json_t *values, json_t *envs, const char *key, const json_t *value,
                        const char *otherwise) {
    tc_text text = {0}, name = {0};
    bool stated = value && !json_is_null(value);
    if (stated && !json_is_string(value)) {
        tc_json_write(&text, value, 0);
    } else if (stated || otherwise) {
        tc_text_puts(&text, stated ? json_string_value(value) : otherwise);
    }
    tc_text_puts(&name, "TRAINCAST_");
    for (const char *letter = key; *letter; letter++) {
        tc_text_repeat(&name, (char)toupper((unsigned char)*letter), 1);
    }
    if (text.length > 0) {
        tc_json_set_string(values, key, text.data);
    }
    if (stated) {
        tc_json_set_string(envs, tc_text_string(&name), text.data);
    }
    tc_text_free(&text);
    tc_text_free(&name);
}

/* Braces around anything but a setting's name stay as they are. */
static json_t *fill_word(const char *word, const json_t *values) {
    tc_text text = {0};
    while (*word) {
        size_t length = *word == '{' ? strcspn(word + 1, "}") : 0;
        const json_t *value =
            length > 0 && word[length + 1] ? json_object_getn(values, word + 1, length) : NULL;
        tc_text_append(&text, value ? json_string_value(value) : word, value ? json_string_length(value) : 1);
        word += value ? length + 2 : 1;
    }
    json_t *filled = text.failed ? NULL : json_string_nocheck(tc_text_string(&text));
    tc_text_free(&text);
    return filled;
}

/* The same settings for flags that take true or false. */
static void add_switches(json_t *values, const tc_launch *launch) {
    const struct {
        const char *name;
        bool on;
    } switches[] = {{"gradient_checkpointing", tc_launch_has(launch, "recompute", "full") ||
                                                   tc_launch_has(launch, "recompute", "selective")},
                    {"bf16", tc_launch_has(launch, "precision", "amp-bf16") ||
                                 tc_launch_has(launch, "precision", "bf16")},
                    {"fp16", tc_launch_has(launch, "precision", "amp-fp16") ||
                                 tc_launch_has(launch, "precision", "fp16")},
                    {"use_peft", tc_json_get_number(launch->job, "lora_rank") > 0},
                    {"load_in_4bit", tc_json_get_number(launch->job, "weight_bits") == 4}};
    for (size_t i = 0; i < TC_COUNT_OF(switches); i++) {
        tc_json_set_string(values, switches[i].name, switches[i].on ? "true" : "false");
    }
}

static json_t *fill_words(const json_t *program, const tc_launch *launch) {
    json_t *values = json_pack("{ss}", "deepspeed_config", TC_DEEPSPEED_CONFIG), *words = json_array();
    for (size_t i = 0; i < TC_COUNT_OF(settings); i++) {
        add_setting(values, launch->envs, settings[i][0], json_object_get(launch->job, settings[i][0]),
                    settings[i][1]);
    }
    json_t *interval = tc_json_number(
        ceil(fmin(tc_json_get_number(launch->plan, "checkpoint_interval_s"), tc_chain_checkpoint_s(launch))));
    add_switches(values, launch);
    add_setting(values, launch->envs, "global_batch", json_object_get(launch->result, "global_batch"), NULL);
    add_setting(values, launch->envs, "steps", json_object_get(launch->plan, "steps"), NULL);
    add_setting(values, launch->envs, "checkpoint_interval_s", interval, NULL);
    for (size_t i = 0; i < json_array_size(program); i++) {
        const char *word = json_string_value(json_array_get(program, i));
        /* Such a flag takes true or false, in the same word or the next. */
        const char *flag = i > 0 && *word == '{' ? json_string_value(json_array_get(program, i - 1)) : word;
        flag = flag != word && strchr(flag, '=') ? word : flag;
        json_t *own = json_copy(values);
        if (strstr(flag, "gradient_checkpointing") || strstr(flag, "gradient-checkpointing")) {
            json_object_set(own, "recompute", json_object_get(values, "gradient_checkpointing"));
        }
        json_array_append_new(words, fill_word(word, own));
        json_decref(own);
    }
    json_decref(interval);
    json_decref(values);
    return words;
}

void tc_launch_write_summary(tc_text *out, const tc_launch *launch) {
    const json_t *plan = launch->plan;
    double elapsed_s = tc_json_get_number(plan, "elapsed_s"), usd = tc_json_get_number(plan, "cost_usd");
    tc_text machines = {0};
    tc_write_machines(&machines, plan);
    tc_write_comment(out, "Planned by traincast: %s, %s; %s.", tc_json_get_string(launch->result, "model"),
                     tc_text_string(&machines), tc_json_get_string(plan, "layout"));
    tc_write_comment(out, "Expect %s (80%% within %s)%s%s.", tc_format_duration(elapsed_s).text,
                     tc_format_duration_range(tc_json_get_number(plan, "elapsed_s_low"), elapsed_s,
                                              tc_json_get_number(plan, "elapsed_s_high"))
                         .text,
                     isnan(usd) ? "" : " and ", isnan(usd) ? "" : tc_format_usd(usd).text);
    tc_text_free(&machines);
    if (tc_launch_has(launch, "strategy", "parameter-averaging")) {
        tc_write_comment(
            out,
            "Each machine needs traincast and torch installed. CHECKPOINT_DIR must be a folder that all of "
            "them share. "
            "Neither it nor the machine at HEAD may be revoked; any other can be. Starting again resumes.");
    } else if (!launch->runs_config) {
        tc_write_comment(out, "That holds if the command follows the TRAINCAST_ variables below.");
    }
}

void tc_launch_write_exports(tc_text *out, const tc_launch *launch) {
    for (void *at = json_object_iter(launch->envs); at; at = json_object_iter_next(launch->envs, at)) {
        tc_text_printf(out, "export %s=", json_object_iter_key(at));
        tc_text_shell_word(out, json_string_value(json_object_iter_value(at)));
        tc_text_puts(out, "\n");
    }
}

static const char *first_word(const tc_launch *launch) {
    return json_string_value(json_array_get(launch->words, 0));
}

/* `env` lets the command start with variables of its own, as in A=1 python train.py. */
void tc_launch_write_plain(tc_text *out, const tc_launch *launch) {
    tc_text_puts(out, tc_ends_with(first_word(launch), ".py") ? " python"
                      : strchr(first_word(launch), '=')       ? " env"
                                                              : "");
    tc_write_words(out, launch->words, 0);
}

bool tc_launch_needs_launcher(const tc_launch *launch) {
    return !tc_launcher_in(launch->words) && !tc_launch_has(launch, "framework", "tensorflow") &&
           !tc_launch_has(launch, "framework", "keras") && !tc_launch_has(launch, "framework", "jax");
}

static void write_averaging(tc_text *out, const tc_launch *launch) {
    const json_t *job = launch->job;
    tc_text_printf(
        out,
        " env TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 TORCH_ELASTIC_SHUTDOWN_TIMEOUT=%d \\\n  torchrun "
        "--nnodes=1:%.0f --nproc-per-node=%.0f "
        "--max-restarts=100 \\\n"
        "  --rdzv-backend=c10d --rdzv-endpoint=\"$HEAD:29400\" --rdzv-id=%s \\\n  -m traincast.distributed",
        TC_WARNING_S, launch->nodes, launch->per_node, launch->name);
    tc_write_words(out, launch->words, 0);
    tc_text_printf(out,
                   " \\\n  --workers %.0f --batch-size %.0f --grad-accum %.0f --averaging-frequency %.0f "
                   "--optimizer-state %s --steps %.0f",
                   tc_json_get_number(launch->plan, "devices"), tc_json_get_number(job, "batch_size"),
                   fmax(1, tc_json_get_number(job, "grad_accum")),
                   tc_json_get_number(job, "averaging_frequency"),
                   tc_json_get_switch(job, "average_optimizer_state") ? "average" : "keep",
                   tc_json_get_number(launch->plan, "steps"));
    if (tc_json_get_string(job, "precision")) {
        tc_text_printf(out, " --precision %s", tc_json_get_string(job, "precision"));
    }
    tc_text_puts(out, " \\\n  --checkpoint-dir \"${CHECKPOINT_DIR:-checkpoints}\"");
}

/* Without these, a launcher on each node would train alone. torchrun reads any of its flags from PET_NAME. */
static void write_rendezvous(tc_text *out, const tc_launch *launch, const char *rank) {
    tc_text_printf(
        out,
        " env NNODES=%.0f PET_NNODES=%.0f NPROC_PER_NODE=%.0f PET_NPROC_PER_NODE=%.0f \\\n"
        "  MASTER_ADDR=\"$HEAD\" PET_MASTER_ADDR=\"$HEAD\" MASTER_PORT=29400 PET_MASTER_PORT=29400 \\\n ",
        launch->nodes, launch->nodes, launch->per_node, launch->per_node);
    if (rank) {
        tc_text_printf(out, " NODE_RANK=\"%s\" PET_NODE_RANK=\"%s\"", rank, rank);
    } else {
        tc_text_puts(out, " sh -c 'NODE_RANK=$SLURM_NODEID PET_NODE_RANK=$SLURM_NODEID exec \"$@\"' sh");
    }
}

static tc_status write_config_command(tc_text *out, const char *before, const tc_launch *launch,
                                      const char *rank, tc_error *err) {
    tc_text command = {0};
    tc_status status = tc_config_launch(out, &command, launch->options->config, launch->job, launch->nodes,
                                        launch->per_node, rank, launch->warnings, err);
    tc_text_printf(out, "%s%s\n", before, tc_text_string(&command));
    out->failed |= command.failed;
    tc_text_free(&command);
    return status;
}

tc_status tc_launch_write_command(tc_text *out, const char *before, const tc_launch *launch, const char *rank,
                                  bool torchrun, tc_error *err) {
    if (launch->runs_config) {
        return write_config_command(out, before, launch, rank, err);
    }
    const tc_launcher_program *own = launch->nodes > 1 ? tc_launcher_in(launch->words) : NULL;
    if (own && !own->joins && !tc_words_name_nodes(launch->words)) {
        return tc_bad_input(
            err,
            "%s starts its own workers, and as typed would train alone on each of the %.0f nodes; "
            "give the trainer's config or script in its place, or keep to one node with --max-devices",
            own->name, launch->nodes);
    }
    tc_text_puts(out, before);
    if (tc_launch_has(launch, "strategy", "parameter-averaging")) {
        write_averaging(out, launch);
    } else if (!torchrun || !tc_launch_needs_launcher(launch)) {
        if (own) {
            write_rendezvous(out, launch, rank);
        }
        tc_launch_write_plain(out, launch);
    } else {
        tc_text_printf(out, " torchrun --nnodes=%.0f --nproc-per-node=%.0f", launch->nodes, launch->per_node);
        if (launch->nodes == 1) {
            tc_text_puts(out, " --standalone");
        } else if (rank) {
            tc_text_printf(out, " --node-rank=\"%s\" --master-addr=\"$HEAD\" --master-port=29400", rank);
        } else {
            tc_text_puts(out,
                         " --rdzv-backend=c10d --rdzv-endpoint=\"$HEAD:29400\" --rdzv-id=\"$SLURM_JOB_ID\"");
        }
        /* Without the dashes, torchrun refuses a flag of the command's that abbreviates two of its own:
         * --log. */
        tc_text_puts(out, tc_ends_with(first_word(launch), ".py") ? " \\\n  --"
                          : strchr(first_word(launch), '=')       ? " \\\n  --no-python -- env"
                                                                  : " \\\n  --no-python --");
        tc_write_words(out, launch->words, 0);
    }
    tc_text_puts(out, "\n");
    return TC_OK;
}

bool tc_launch_has_several(const tc_launch *launch) {
    return launch->nodes * launch->per_node > 1;
}

static tc_status emit_torchrun(tc_text *out, const tc_launch *launch, tc_error *err) {
    const tc_launcher_program *own = tc_launcher_in(launch->words);
    if (!tc_launch_needs_launcher(launch) && !(own && own->trains)) {
        return tc_bad_input(err, "torchrun starts a PyTorch script, not TensorFlow or another launcher; give "
                                 "the script itself, or --emit sbatch or skypilot");
    }
    bool averages = tc_launch_has(launch, "strategy", "parameter-averaging");
    tc_text_puts(out, "#!/bin/bash\n");
    tc_launch_write_summary(out, launch);
    if (launch->nodes > 1) {
        tc_write_comment(out,
                         "Run this on each of the %.0f machines, with HEAD set to the first one's address%s.",
                         launch->nodes, averages ? "" : " and NODE_RANK to its own number, from 0");
    }
    tc_text_puts(out, "set -eu\n");
    tc_text_puts(out, launch->nodes == 1 && averages ? "HEAD=localhost\n" : "");
    tc_launch_write_exports(out, launch);
    return tc_launch_write_command(out, "exec", launch, "$NODE_RANK", true, err);
}

static tc_status emit_for(tc_text *out, const char *tool, const tc_launch *launch, bool has_program,
                          tc_error *err) {
    bool averages = tc_launch_has(launch, "strategy", "parameter-averaging");
    if (tc_launch_has(launch, "strategy", "parameter-server")) {
        return tc_emit_parameter_servers(out, tool, launch, err);
    }
    if (averages && (!strchr(first_word(launch), ':') || strcmp(tool, "deepspeed") == 0)) {
        return tc_bad_input(err, "parameter averaging runs traincast's trainer under torchrun, sbatch or "
                                 "skypilot; after --, give it your task as FILE.py:FUNCTION");
    }
    const char *precision = tc_json_get_string(launch->job, "precision");
    if (averages && precision &&
        tc_choice_index((const char *const[]){"fp16", "bf16", "fp8", "fp64", NULL}, precision) >= 0) {
        return tc_bad_input(
            err, "traincast's trainer does not run %s; give --precision amp-bf16, amp-fp16, tf32 or fp32",
            precision);
    }
    if (strcmp(tool, "deepspeed") == 0) {
        return tc_emit_deepspeed(out, launch, has_program, err);
    }
    if (strcmp(tool, "sbatch") == 0) {
        return tc_emit_sbatch(out, launch, err);
    }
    return (strcmp(tool, "torchrun") == 0 ? emit_torchrun : tc_emit_skypilot)(out, launch, err);
}

/* An estimate in the shape of a plan, on the user's own cluster. */
static json_t *as_plan(const json_t *estimate) {
    static const char *const same[][2] = {
        {"elapsed_s", "total_s"}, {"elapsed_s_low", "total_s_low"}, {"elapsed_s_high", "total_s_high"}};
    json_t *plan = json_copy((json_t *)estimate);
    double devices = tc_json_get_number(estimate, "job.devices");
    for (size_t i = 0; i < TC_COUNT_OF(same); i++) {
        json_object_set(plan, same[i][0], json_object_get(estimate, same[i][1]));
    }
    if (json_is_object(json_object_get(estimate, "offer"))) {
        json_object_del(plan, "offer");
        json_object_del(plan, "cost_usd");
    }
    tc_json_set_number(plan, "devices", devices);
    tc_json_set_number(plan, "nodes", ceil(devices / tc_json_get_number(estimate, "job.devices_per_node")));
    json_object_set_new(plan, "layout", json_sprintf("batch %s", tc_format_batch(estimate).text));
    return plan;
}

tc_status tc_emit(tc_text *out, const tc_emit_options *options, const json_t *result, const json_t *chosen,
                  json_t *warnings, tc_error *err) {
    const char *tool = options->tool;
    const json_t *program = options->program;
    if (strcmp(tool, "config") == 0) {
        return tc_config_write(out, options->config, json_object_get(chosen, "job"), warnings, err);
    }
    json_t *plan = chosen ? json_incref((json_t *)chosen) : as_plan(result);
    tc_text name = {0};
    tc_write_job_name(&name, tc_json_get_string(result, "model"));
    tc_launch launch = {result,
                        plan,
                        json_object_get(plan, "job"),
                        .envs = json_object(),
                        .warnings = warnings,
                        .options = options,
                        .name = tc_text_string(&name),
                        .nodes = tc_json_get_number(plan, "nodes")};
    launch.per_node = ceil(tc_json_get_number(plan, "devices") / launch.nodes);
    bool has_program = json_array_size(program) > 0;
    launch.runs_config = !has_program && options->config && tc_config_has_launcher(options->config);
    const char *stand_in =
        tc_launch_has(&launch, "strategy", "parameter-averaging") ? "train.py:task" : "train.py";
    json_t *command = has_program ? json_copy((json_t *)program) : json_pack("[s]", stand_in);
    json_t *words = fill_words(command, &launch);
    launch.words = words;
    if (!has_program && !launch.runs_config && strcmp(tool, "deepspeed") != 0) {
        tc_note(warnings, "no command follows --, so %s stands in for yours", stand_in);
    }
    tc_status status =
        json_array_size(words) > 0 ? emit_for(out, tool, &launch, has_program, err) : tc_no_memory(err);
    json_decref(plan);
    json_decref(command);
    json_decref(words);
    json_decref(launch.envs);
    tc_text_free(&name);
    return status == TC_OK && out->failed ? tc_no_memory(err) : status;
}
