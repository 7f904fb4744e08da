#include "api/options.h"

#include "api/jobs.h"
#include "api/shorthands.h"

#include <string.h>

enum { MOST_TABLES = 10 };

static const tc_field html_options[] = {
    {{"html", "FILE", "also write a self-contained page with charts"}, TC_FIELD_TEXT}, {{0}}};

/* What trainers and launchers call our keys. An alias holds for every command that has its key, and no option
 * of the alias's own name. */
static const struct {
    const char *key, *aliases[4];
} alias_rows[] = {
    {"device", {"gpu", "accelerator"}},
    {"devices", {"num_devices", "world_size", "num_processes"}},
    {"devices_per_node", {"gpus_per_node", "nproc_per_node"}},
    {"max_devices", {"max_gpus"}},
    {"gpus", {"num_gpus"}},
    {"nodes", {"num_nodes", "nnodes"}},
    {"batch_size", {"micro_batch_size", "per_device_train_batch_size", "batch"}},
    {"global_batch", {"global_batch_size"}},
    {"grad_accum", {"gradient_accumulation_steps", "accumulate_grad_batches"}},
    {"gradient_checkpointing", {"activation_checkpointing"}},
    {"seq_len", {"max_length", "max_seq_length", "seq_length", "sequence_length"}},
    {"steps", {"max_steps"}},
    {"epochs", {"num_train_epochs", "num_epochs"}},
    {"optimizer", {"optim"}},
    {"attention", {"attn_implementation"}},
    {"compile", {"torch_compile"}},
    {"liger", {"use_liger_kernel"}},
    {"lora_rank", {"lora_r"}},
    {"lora_targets", {"target_modules", "lora_target_modules"}},
    {"tensor_parallel", {"tp"}},
    {"pipeline_parallel", {"pp"}},
    {"context_parallel", {"cp"}},
    {"expert_parallel", {"ep"}},
    {"zero", {"zero_stage"}},
    {"from", {"config", "deepspeed"}},
};

static const tc_command *find_command(const char *name) {
    const tc_command *const *command = tc_commands;
    while (*command && strcmp((*command)->info.name, name) != 0) {
        command++;
    }
    return *command;
}

tc_status tc_command_find(const tc_command **out, const char *name, tc_error *err) {
    if ((*out = find_command(name))) {
        return TC_OK;
    }
    tc_nearest nearest = {.wanted = name};
    for (const tc_command *const *known = tc_commands; *known; known++) {
        tc_nearest_offer(&nearest, (*known)->info.name);
    }
    return tc_fail(err, TC_BAD_USAGE, "unknown command \"%s\"%s", name, tc_nearest_hint(&nearest).text);
}

/* Every table that the command takes keys from, the one that hides the others first. Returns their number. */
static size_t list_tables(const tc_field *tables[MOST_TABLES], const tc_command *command) {
    size_t count = 0;
    for (size_t i = 0; i < TC_COUNT_OF(command->options) && command->options[i]; i++) {
        tables[count++] = command->options[i];
    }
    if (command->view.html) {
        tables[count++] = html_options;
    }
    if (command->takes_jobs) {
        tables[count++] = tc_jobs_options;
    }
    if (command->takes_job) {
        tables[count++] = tc_job_options;
        tables[count++] = tc_job_fields;
        tables[count++] = tc_shorthand_fields;
    }
    return count;
}

static const tc_field *find_named(tc_option_kind *kind, const tc_command *command, const char *key) {
    const tc_field *tables[MOST_TABLES], *field = NULL;
    for (size_t i = 0, count = list_tables(tables, command); i < count && !field; i++) {
        field = tc_field_find(tables[i], key);
        *kind = tables[i] == tc_job_fields         ? TC_JOB_KEY
                : tables[i] == tc_shorthand_fields ? TC_SHORTHAND
                                                   : TC_OWN_OPTION;
    }
    return field;
}

static const char *alias_at(size_t row, size_t index) {
    return index < TC_COUNT_OF(alias_rows[row].aliases) ? alias_rows[row].aliases[index] : NULL;
}

static const tc_field *find_field(tc_option_kind *kind, const tc_command *command, const char *key) {
    const tc_field *field = find_named(kind, command, key);
    for (size_t row = 0; row < TC_COUNT_OF(alias_rows) && !field; row++) {
        for (size_t i = 0; alias_at(row, i) && !field; i++) {
            field =
                tc_same_key(alias_at(row, i), key) ? find_named(kind, command, alias_rows[row].key) : NULL;
        }
    }
    return field;
}

static tc_status refuse_key(const tc_command *command, const char *key, tc_error *err) {
    if (command->takes_job && tc_starts_with(key, "global_batch")) {
        return tc_fail(
            err, TC_BAD_USAGE,
            "%s has no option \"%s\", which is plan's; here it is batch_size x grad_accum x replicas",
            command->info.name, key);
    }
    const tc_field *tables[MOST_TABLES];
    tc_nearest nearest = {.wanted = key};
    for (size_t i = 0, count = list_tables(tables, command); i < count; i++) {
        tc_field_offer_names(&nearest, tables[i]);
    }
    for (size_t row = 0; row < TC_COUNT_OF(alias_rows); row++) {
        tc_option_kind kind;
        for (size_t i = 0; alias_at(row, i) && find_named(&kind, command, alias_rows[row].key); i++) {
            tc_nearest_offer(&nearest, alias_at(row, i));
        }
    }
    return tc_fail(err, TC_BAD_USAGE, "%s has no option \"%s\"%s", command->info.name, key,
                   tc_nearest_hint(&nearest).text);
}

tc_status tc_command_field(const tc_field **out, tc_option_kind *kind, const tc_command *command,
                           const char *key, tc_error *err) {
    return (*out = find_field(kind, command, key)) ? TC_OK : refuse_key(command, key, err);
}

const tc_command_info *tc_command_at(size_t index) {
    const tc_command *const *command = tc_commands;
    for (; *command && index > 0; index--) {
        command++;
    }
    return *command ? &(*command)->info : NULL;
}

const tc_option_info *tc_option_at(const char *command, size_t index) {
    const tc_command *found = find_command(command);
    const tc_field *tables[MOST_TABLES];
    for (size_t i = 0, count = found ? list_tables(tables, found) : 0; i < count; i++) {
        for (const tc_field *field = tables[i]; field->info.name; field++) {
            bool hidden = false;
            for (size_t before = 0; before < i; before++) {
                hidden = hidden || tc_field_find(tables[before], field->info.name);
            }
            if (!hidden && index-- == 0) {
                return &field->info;
            }
        }
    }
    return NULL;
}

const tc_option_info *tc_option_find(const char *command, const char *key) {
    const tc_command *found = find_command(command);
    tc_option_kind kind;
    const tc_field *field = found ? find_field(&kind, found, key) : NULL;
    return field ? &field->info : NULL;
}

const char *tc_option_alias(const tc_option_info *option, size_t index) {
    for (size_t row = 0; row < TC_COUNT_OF(alias_rows); row++) {
        if (strcmp(alias_rows[row].key, option->name) == 0) {
            return alias_at(row, index);
        }
    }
    return NULL;
}
