/* The script that measures another machine. It carries its jobs, and leaves their records in a file. */
#include "api/command.h"
#include "hardware/catalog.h"
#include "api/jobs.h"
#include "store/machine.h"
#include "learn/measuring.h"
#include "hardware/skypilot_names.h"
#include "report/launch.h"

#include <string.h>

enum { CORES = 4, MEMORY_GIB = 16, START_S = 600, JOB_S = 20, CALIBRATION_S = 600 };

#define RECORDS "traincast-records.jsonl"
#define NAME "traincast-measure"

/* One line of JSON cannot be the word that ends the here-document. */
static tc_status write_jobs(tc_text *script, size_t *count, const tc_call *call, json_t *common,
                            tc_error *err) {
    const char *path = tc_call_text(call, "jobs");
    tc_lines *lines = NULL;
    TC_TRY(path ? tc_lines_open(&lines, path, err) : TC_OK);
    json_t *job = path ? NULL : json_object();
    bool more;
    tc_status status = path ? tc_json_next_line(&job, &more, lines, err) : TC_OK;
    while (status == TC_OK && job) {
        tc_job checked;
        json_object_update_missing(job, common);
        json_object_del(job, "device");
        if ((status = tc_job_parse(&checked, job, err)) != TC_OK && lines) {
            tc_error_prefix(err, "%s:%zu", tc_lines_name(lines), tc_lines_number(lines));
        }
        tc_pin_model(job);
        tc_json_write(script, job, 0);
        tc_text_puts(script, "\n");
        ++*count;
        json_decref(job);
        job = NULL;
        status = status == TC_OK && lines ? tc_json_next_line(&job, &more, lines, err) : status;
    }
    tc_lines_close(lines);
    return status;
}

static void write_timing_flags(tc_text *script, const tc_call *call) {
    for (const tc_field *field = tc_timing_options; field->info.name; field++) {
        if (tc_call_option(call, field->info.name)) {
            tc_text_puts(script, " --");
            for (const char *letter = field->info.name; *letter; letter++) {
                tc_text_append(script, *letter == '_' ? "-" : letter, 1);
            }
            tc_text_printf(script, " %.15g", tc_call_number(call, field->info.name, 0));
        }
    }
}

static tc_status write_commands(tc_text *script, double *time_s, const tc_call *call, json_t *common,
                                tc_error *err) {
    const char *framework = tc_json_get_string(common, "framework");
    tc_text_puts(script, "set -eu\n");
    if (tc_call_option(call, "jobs") || json_object_get(common, "model")) {
        size_t count = 0;
        tc_text_puts(script, "traincast measure --jobs - --resume");
        write_timing_flags(script, call);
        tc_text_puts(script, " <<'JOBS' || failed=$?\n");
        TC_TRY(write_jobs(script, &count, call, common, err));
        tc_text_puts(script, "JOBS\n");
        *time_s = START_S + JOB_S * (double)count;
    } else {
        tc_text_printf(script, "traincast calibrate --framework %s", framework ? framework : "pytorch");
        write_timing_flags(script, call);
        tc_text_puts(script, " || failed=$?\n");
        *time_s = START_S + CALIBRATION_S;
    }
    tc_text_puts(script, "traincast db export --device local --output " RECORDS "\nexit \"${failed:-0}\"\n");
    return TC_OK;
}

static tc_status write_sky_task(tc_text *out, const char *script, const tc_device *device,
                                const json_t *common, tc_error *err) {
    const char *cloud = tc_json_get_string(common, "cloud"), *market = tc_json_get_string(common, "market");
    tc_text accelerator = {0};
    TC_TRY(device ? tc_skypilot_accelerator(&accelerator, device->name, cloud, NULL, err) : TC_OK);
    bool keras = strstr(script, "\"keras\"") || strstr(script, "\"tensorflow\"") ||
                 strstr(script, "--framework keras") || strstr(script, "--framework tensorflow");
    tc_write_comment(out, "Launch this from a checkout of traincast, which it installs:");
    tc_text_puts(out, "#   sky launch -c " NAME " THIS_FILE\n"
                      "#   rsync " NAME ":sky_workdir/" RECORDS " .\n"
                      "#   traincast db import " RECORDS " && traincast fit && sky down " NAME "\n");
    tc_write_sky_task(
        out,
        &(tc_sky_task){.name = NAME,
                       .cloud = cloud,
                       .region = tc_json_get_string(common, "region"),
                       .accelerator = accelerator.data,
                       .accelerators = device != NULL,
                       .cpus = CORES,
                       .spot = market && strcmp(market, "spot") == 0,
                       .workdir = true,
                       .setup = keras ? "scripts/setup\npip install . torch 'tensorflow[and-cuda]' keras\n"
                                      : "scripts/setup\npip install . torch\n",
                       .run = script});
    tc_text_free(&accelerator);
    return TC_OK;
}

static tc_status write_job(tc_text *out, tc_text *script, tc_call *call, json_t *common, tc_error *err) {
    json_t *named = json_object_get(common, "device");
    const tc_device *device = NULL;
    double time_s;
    if (named && !tc_is_local_name(json_string_value(named))) {
        TC_TRY(tc_session_device(&device, call->session, named, NULL, err));
    }
    TC_TRY(write_commands(script, &time_s, call, common, err));
    if (strcmp(tc_call_text(call, "emit"), "skypilot") == 0) {
        return write_sky_task(out, tc_text_string(script), device, common, err);
    }
    tc_write_sbatch(out, &(tc_sbatch){.name = NAME,
                                      .nodes = 1,
                                      .gpus_per_node = device != NULL,
                                      .cpus = CORES,
                                      .memory_bytes = MEMORY_GIB * TC_GIB,
                                      .time_s = time_s});
    if (device) {
        tc_write_comment(out, "Add the partition or constraint that gives a %s on your cluster.",
                         device->name);
    }
    tc_write_comment(out, "If the node has another home folder: traincast db import " RECORDS);
    tc_text_puts(out, tc_text_string(script));
    return TC_OK;
}

static void show_script(tc_page *page, const json_t *result) {
    tc_text_puts(&page->text, tc_json_get_string(result, "script"));
}

tc_status tc_emit_measuring_job(tc_call *call, tc_error *err) {
    static const tc_view view = {show_script};
    json_t *common;
    TC_TRY(tc_call_job(&common, call, NULL, err));
    tc_text job = {0}, script = {0};
    tc_status status = write_job(&job, &script, call, common, err);
    if (status == TC_OK) {
        json_t *result =
            job.failed || script.failed ? NULL : json_pack("{so}", "script", tc_json_string(job.data));
        status = tc_call_emit_as(call, result, &view, err);
    }
    json_decref(common);
    tc_text_free(&job);
    tc_text_free(&script);
    return status;
}
