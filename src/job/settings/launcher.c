/* Each trainer's own way to start its workers. */
#include "job/settings/rewrite.h"

#include "base/random.h"
#include "job/settings/file.h"

#include <string.h>

#define PORT "29400"

static const tc_settings_format *format_of(const json_t *config) {
    return tc_settings_format_named(tc_json_get_string(config, "format"));
}

bool tc_config_has_launcher(const json_t *config) {
    const tc_settings_format *format = format_of(config);
    const char *program = tc_json_get_string(config, "program");
    if (format == &tc_trl_format) {
        return program && tc_settings_among(program, "sft dpo kto grpo rloo reward distillation", ' ') &&
               strstr(tc_json_get_string(config, "text"), "model_name_or_path");
    }
    return format && format != &tc_trainer_format && (program || format != &tc_megatron_format);
}

/* TRL looks for --nproc_per_node as a word of its own, in this spelling. */
static void write_torchrun_flags(tc_text *out, double nodes, double per_node, const char *rank) {
    tc_text_printf(out, " --nnodes %.0f --nproc_per_node %.0f", nodes, per_node);
    if (nodes > 1 && rank) {
        tc_text_printf(out, " --node_rank \"%s\" --master_addr \"$HEAD\" --master_port " PORT, rank);
    } else if (nodes > 1) {
        tc_text_puts(out,
                     " --rdzv_backend c10d --rdzv_endpoint \"$HEAD:" PORT "\" --rdzv_id \"$SLURM_JOB_ID\"");
    }
}

static void write_llama_factory(tc_text *out, bool v1, double nodes, double per_node, const char *rank) {
    tc_text_printf(out, " env%s FORCE_TORCHRUN=1 NNODES=%.0f NPROC_PER_NODE=%.0f", v1 ? " USE_V1=1" : "",
                   nodes, per_node);
    if (nodes > 1) {
        tc_text_printf(out, " MASTER_ADDR=\"$HEAD\" MASTER_PORT=" PORT " %s=\"%s\"",
                       rank ? "NODE_RANK" : "RDZV_ID", rank ? rank : "$SLURM_JOB_ID");
    }
    tc_text_puts(out, " llamafactory-cli ");
}

/* Machines that share a folder each save the same text, so it is moved into place whole. */
static void write_saving(tc_text *out, const char *file, const char *text) {
    tc_text end = {0};
    tc_text_puts(&end, "END_OF_CONFIG");
    for (unsigned number = 0; strstr(text, tc_text_string(&end)) && !end.failed; number++) {
        tc_text_printf(&end, "_%u", number);
    }
    tc_text_printf(out, "draft=$(mktemp %s.XXXXXX)\ncat >\"$draft\" <<'%s'\n%s%s%s\nmv \"$draft\" %s\n", file,
                   tc_text_string(&end), text, tc_ends_with(text, "\n") ? "" : "\n", tc_text_string(&end),
                   file);
    tc_text_free(&end);
}

static void write_command(tc_text *out, const json_t *config, const json_t *job, const char *file,
                          double nodes, double per_node, const char *rank) {
    const tc_settings_format *format = format_of(config);
    const char *program = tc_json_get_string(config, "program");
    if (format == &tc_axolotl_format) {
        tc_text_printf(out, " axolotl train %s --launcher torchrun --", file);
        write_torchrun_flags(out, nodes, per_node, rank);
    } else if (format == &tc_trl_format) {
        tc_text_printf(out, " trl %s --config %s", program, file);
        write_torchrun_flags(out, nodes, per_node, rank);
    } else if (format == &tc_torchtune_format) {
        bool alone = strstr(program, "single_device");
        tc_text recipe = {0};
        tc_text_printf(&recipe, "%.*s%s",
                       alone ? (int)(strstr(program, "single_device") - program) : (int)strlen(program),
                       program,
                       !alone                 ? ""
                       : nodes * per_node > 1 ? "distributed"
                                              : strstr(program, "single_device"));
        tc_text_puts(out, " tune run");
        if (!alone || nodes * per_node > 1) {
            write_torchrun_flags(out, nodes, per_node, rank);
        }
        tc_text_puts(out, " ");
        tc_text_shell_word(out, tc_text_string(&recipe));
        tc_text_printf(out, " --config %s", file);
        tc_text_free(&recipe);
    } else {
        bool v1 = format == &tc_llama_factory_v1_format;
        const char *objective = tc_json_get_string(job, "objective");
        write_llama_factory(out, v1, nodes, per_node, rank);
        tc_text_printf(out, "%s %s",
                       !v1                                ? "train"
                       : !objective                       ? "sft"
                       : strcmp(objective, "reward") == 0 ? "rm"
                                                          : objective,
                       file);
    }
    tc_text_puts(out, "\n");
}

tc_status tc_config_launch(tc_text *setup, tc_text *command, const json_t *config, const json_t *job,
                           double nodes, double per_node, const char *rank, json_t *warnings, tc_error *err) {
    if (!tc_config_has_launcher(config)) {
        return tc_fail(err, TC_BAD_USAGE,
                       "these settings do not say which script trains; give its command after --");
    }
    tc_text text = {0};
    tc_status status = tc_config_write(&text, config, job, warnings, err);
    if (format_of(config) == &tc_megatron_format) {
        tc_text_puts(command, " torchrun");
        write_torchrun_flags(command, nodes, per_node, rank);
        tc_text_puts(command, " ");
        tc_text_shell_word(command, tc_json_get_string(config, "program"));
        tc_text_printf(command, " \\\n  %s", tc_text_string(&text));
    } else {
        /* Named by its text, so that it replaces neither the user's file nor another plan's. */
        char file[64];
        snprintf(file, sizeof file, "traincast-%08x.yaml",
                 (unsigned)tc_hash(TC_HASH_START, tc_text_string(&text), text.length));
        write_saving(setup, file, tc_text_string(&text));
        write_command(command, config, job, file, nodes, per_node, rank);
    }
    tc_text_free(&text);
    return status;
}
