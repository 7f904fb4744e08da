/* The file of `accelerate config`, which says how a job is launched. */
#include "job/settings/file.h"

#include <string.h>

static bool offloads(tc_settings_file *file, const char *path) {
    tc_settings_word device = tc_settings_peek_word(file, path);
    tc_settings_take(file, strcmp(device.text, "nvme") == 0 ? "" : path); /* which is named, being slower */
    return tc_settings_among(device.text, "cpu nvme", ' ');
}

static void read_deepspeed(tc_settings_file *file) {
    enum { DEFAULT_STAGE = 2 };
    if (tc_settings_peek(file, "deepspeed_config.deepspeed_config_file")) {
        tc_settings_link_deepspeed(file, "deepspeed_config.deepspeed_config_file");
        return;
    }
    bool says = tc_settings_copy(file, "zero", "deepspeed_config.zero_stage");
    int stage = says ? (int)json_integer_value(tc_settings_given(file, "zero")) : DEFAULT_STAGE;
    bool optimizer = offloads(file, "deepspeed_config.offload_optimizer_device");
    bool parameters = offloads(file, "deepspeed_config.offload_param_device");
    file->deepspeed = tc_deepspeed_config(NULL, stage, optimizer, parameters);
    tc_text_puts(&file->deepspeed_name, file->name);
}

static void read_config(tc_settings_file *file) {
    tc_settings_word type = tc_settings_peek_word(file, "distributed_type");
    bool fsdp = strcmp(type.text, "fsdp") == 0;
    tc_settings_read_fsdp(file, json_boolean(fsdp), "fsdp1");
    if (strcmp(type.text, "deepspeed") == 0) {
        read_deepspeed(file);
    }
    if (tc_settings_take_number(file, "parallelism_config.parallelism_config_dp_shard_size") > 1) {
        tc_settings_copy(file, "shard_group", "parallelism_config.parallelism_config_dp_shard_size");
    }
}

const tc_settings_format tc_accelerate_format = {"accelerate", "distributed_type compute_environment",
                                                 read_config};

/* The configs that TRL ships, by what they set. */
static json_t *trl_preset(const char *name) {
    if (tc_settings_among(name, "zero1 zero2 zero3", ' ')) {
        return json_pack("{sssis{si}}", "distributed_type", "DEEPSPEED", "num_processes", 8,
                         "deepspeed_config", "zero_stage", name[4] - '0');
    }
    if (tc_settings_among(name, "fsdp1 fsdp2", ' ')) {
        return json_pack("{sssis{si}}", "distributed_type", "FSDP", "num_processes", 8, "fsdp_config",
                         "fsdp_version", name[4] - '0');
    }
    bool single = strcmp(name, "single_gpu") == 0;
    return single || strcmp(name, "multi_gpu") == 0 ? json_pack("{si}", "num_processes", single ? 1 : 8)
                                                    : NULL;
}

void tc_settings_link_accelerate(tc_settings_file *file, const char *path) {
    const char *given = json_string_value(tc_settings_take(file, path));
    if (!given || file->status != TC_OK) {
        return;
    }
    tc_text found = {0}, text = {0};
    json_t *preset = trl_preset(given);
    if (preset) {
        file->status = tc_settings_add(file->settings, &tc_accelerate_format,
                                       &(tc_settings_file){.name = given, .json = preset}, file->err);
    } else if (!tc_settings_find_path(&found, file, given)) {
        tc_settings_fail(file, "%s names %.200s, which is neither a file nor one of TRL's own configs", path,
                         given);
    } else if ((file->status = tc_settings_read_text(&text, tc_text_string(&found), file->err)) == TC_OK) {
        file->status = tc_settings_add_text(file->settings, &tc_accelerate_format, tc_text_string(&text),
                                            tc_text_string(&found), NULL, file->err);
    }
    json_decref(preset);
    tc_text_free(&found);
    tc_text_free(&text);
}
