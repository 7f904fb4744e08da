#include "report/launch.h"

#include "base/utf8.h"
#include "hardware/skypilot_names.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* The code point at `text` if YAML cannot hold it as it is, or reads it as a line break; otherwise 0. */
static unsigned awkward_character(const char *text) {
    const unsigned char *at = (const unsigned char *)text;
    return at[0] < ' ' || at[0] == 0x7F                     ? at[0]
           : at[0] == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0 ? at[1]
           : tc_starts_with(text, "\xE2\x80\xA8")           ? 0x2028
           : tc_starts_with(text, "\xE2\x80\xA9")           ? 0x2029
                                                            : 0;
}

static size_t character_length(const char *text) {
    size_t length = tc_utf8_next(text, strnlen(text, 4));
    return length ? length : 1;
}

void tc_write_comment(tc_text *out, const char *format, ...) {
    enum { WIDTH = 100 };
    tc_text prose = {0};
    va_list args;
    va_start(args, format);
    tc_text_vprintf(&prose, format, args);
    va_end(args);
    size_t line_start = out->length;
    tc_text_puts(out, "# ");
    for (const char *at = tc_text_string(&prose); *at; at += character_length(at)) {
        if (*at == ' ' && out->length - line_start + strcspn(at + 1, " ") >= WIDTH) {
            line_start = out->length + 1;
            tc_text_puts(out, "\n# ");
        } else if (awkward_character(at)) {
            tc_text_puts(out, " ");
        } else {
            tc_text_append(out, at, character_length(at));
        }
    }
    tc_text_puts(out, "\n");
    out->failed |= prose.failed;
    tc_text_free(&prose);
}

void tc_write_words(tc_text *out, const json_t *words, size_t first) {
    for (size_t i = first; i < json_array_size(words); i++) {
        tc_text_puts(out, " ");
        tc_text_shell_word(out, json_string_value(json_array_get(words, i)));
    }
}

void tc_write_job_name(tc_text *out, const char *name) {
    enum { LONGEST = 40 };
    size_t length = 0;
    for (bool gap = false; *name && length < LONGEST; name++) {
        unsigned char letter = (unsigned char)*name;
        if (letter < 0x80 && (length > 0 ? isalnum(letter) : isalpha(letter))) {
            tc_text_printf(out, "%s%c", gap ? "-" : "", tolower(letter));
            length += 1 + gap;
            gap = false;
        } else {
            gap = length > 0;
        }
    }
    tc_text_puts(out, length > 0 ? "" : "train");
}

static void write_directive(tc_text *out, const char *option, double value, const char *unit) {
    if (value > 0) {
        tc_text_printf(out, "#SBATCH --%s%.0f%s\n", option, ceil(value), unit);
    }
}

void tc_write_sbatch(tc_text *out, const tc_sbatch *request) {
    tc_text_puts(out, "#!/bin/bash\n");
    if (request->name) {
        tc_text_puts(out, "#SBATCH --job-name=");
        tc_write_job_name(out, request->name);
        tc_text_puts(out, "\n");
    }
    write_directive(out, "nodes=", request->nodes, "");
    write_directive(out, "ntasks-per-node=", request->nodes > 0, "");
    if (request->gpus_per_node > 0) {
        tc_text_printf(out, "#SBATCH --gres=gpu:%s%s%.0f\n", request->gpu_type ? request->gpu_type : "",
                       request->gpu_type ? ":" : "", request->gpus_per_node);
    }
    write_directive(out, "cpus-per-task=", request->cpus, "");
    write_directive(out, "mem=", request->memory_bytes / (1 << 20), "M");
    if (request->time_s > 0) {
        double minutes = ceil(request->time_s / 60);
        tc_text_printf(out, "#SBATCH --time=%.0f-%02.0f:%02.0f:00\n", floor(minutes / 1440),
                       fmod(floor(minutes / 60), 24), fmod(minutes, 60));
    }
    write_directive(out, "signal=TERM@", request->warning_s, "");
    tc_text_puts(out, request->requeue ? "#SBATCH --requeue\n" : "");
}

static void write_quoted(tc_text *out, const char *text) {
    bool plain_json = strchr(text, '"') && !strchr(text, '\'');
    for (const char *at = text; *at; at++) {
        plain_json = plain_json && !awkward_character(at);
    }
    if (plain_json) {
        tc_text_printf(out, "'%s'", text);
        return;
    }
    tc_text_puts(out, "\"");
    for (; *text; text += character_length(text)) {
        if (awkward_character(text)) {
            tc_text_printf(out, "\\u%04X", awkward_character(text));
        } else {
            tc_text_puts(out, *text == '"' || *text == '\\' ? "\\" : "");
            tc_text_append(out, text, character_length(text));
        }
    }
    tc_text_puts(out, "\"");
}

static void write_key(tc_text *out, const char *key, const char *value) {
    if (value) {
        tc_text_printf(out, "%s: ", key);
        write_quoted(out, value);
        tc_text_puts(out, "\n");
    }
}

static void write_script(tc_text *out, const char *key, const char *script) {
    bool literal = script && *script != ' ';
    for (const char *at = script; literal && *at; at++) {
        literal = *at == '\n' || !awkward_character(at);
    }
    if (!literal) {
        write_key(out, key, script);
        return;
    }
    tc_text_printf(out, "%s: |\n", key);
    while (*script) {
        size_t length = strcspn(script, "\n");
        tc_text_printf(out, "  %.*s\n", (int)length, script);
        script += length + (script[length] == '\n');
    }
}

static void write_resources(tc_text *out, const tc_sky_task *task) {
    tc_text value = {0};
    tc_text_puts(out, "resources:\n");
    write_key(out, "  cloud", task->cloud);
    write_key(out, "  region",
              task->cloud && task->region && !tc_same_name(task->region, "any") ? task->region : NULL);
    /* SkyPilot knows RunPod's machines by other names than RunPod does; their accelerator is enough. */
    bool has_instance = task->cloud && task->instance && !tc_starts_with(task->instance, "secure-") &&
                        !tc_starts_with(task->instance, "tpu-");
    const tc_sky_cloud *cloud = tc_skypilot_cloud(task->cloud);
    if (has_instance) {
        tc_text_append(&value, task->instance, strcspn(task->instance, "+")); /* n1-standard-8+1xT4 */
        write_key(out, "  instance_type", tc_text_string(&value));
    }
    /* SkyPilot works the accelerator out from the instance, and refuses any name for it but its catalog's. */
    if (task->accelerator && !(has_instance && cloud && !cloud->names_known)) {
        tc_text_clear(&value);
        tc_text_printf(&value, "%s:%.0f", task->accelerator,
                       tc_starts_with(task->accelerator, "tpu-") ? 1 : fmax(1, task->accelerators));
        write_key(out, "  accelerators", tc_text_string(&value));
    }
    if (task->cpus > 0) {
        tc_text_printf(out, "  cpus: %.0f+\n", ceil(task->cpus));
    }
    tc_text_printf(out, "  use_spot: %s\n%s", task->spot ? "true" : "false",
                   task->fast_network && tc_skypilot_takes_tier(task->cloud, task->instance,
                                                                task->accelerator, task->accelerators)
                       ? "  network_tier: best\n"
                       : "");
    out->failed |= value.failed;
    tc_text_free(&value);
}

void tc_write_sky_task(tc_text *out, const tc_sky_task *task) {
    if (task->name) {
        tc_text_puts(out, "name: \"");
        tc_write_job_name(out, task->name);
        tc_text_puts(out, "\"\n");
    }
    write_resources(out, task);
    tc_text_printf(out, "num_nodes: %.0f\n%s", fmax(1, task->nodes), task->workdir ? "workdir: .\n" : "");
    json_t *envs = (json_t *)task->envs;
    tc_text_puts(out, json_object_size(envs) > 0 ? "envs:\n" : "");
    for (void *at = json_object_iter(envs); at; at = json_object_iter_next(envs, at)) {
        tc_text_puts(out, "  ");
        write_key(out, json_object_iter_key(at), json_string_value(json_object_iter_value(at)));
    }
    write_script(out, "setup", task->setup);
    write_script(out, "run", task->run);
}
