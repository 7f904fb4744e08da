#include "bench/bench_report.h"

#include "base/files.h"
#include "base/stats.h"
#include "base/units.h"
#include "base/scan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_ITEMS = 1000 };

json_t *tc_bench_result(const char *name, const char *status) {
    static const char *const unknown[] = {"reason",
                                          "command",
                                          "wall_s",
                                          "wall_s_min",
                                          "wall_s_max",
                                          "cpu_s",
                                          "peak_memory_bytes",
                                          "gpu_memory_bytes",
                                          "cost_usd",
                                          "exit_status",
                                          "runs",
                                          "quality"};
    json_t *result = json_object();
    tc_json_set_string(result, "name", name);
    tc_json_set_string(result, "status", status);
    for (size_t i = 0; i < TC_COUNT_OF(unknown); i++) {
        json_object_set_new(result, unknown[i], json_null());
    }
    return result;
}

static json_t *run_json(const tc_watched *run) {
    json_t *object = json_object();
    tc_json_set_number(object, "wall_s", run->wall_s);
    tc_json_set_number(object, "user_s", run->user_s);
    tc_json_set_number(object, "system_s", run->system_s);
    tc_json_set_number(object, "peak_memory_bytes", run->peak_memory_bytes);
    tc_json_set_number(object, "gpu_memory_bytes", run->peak_gpu_bytes);
    tc_json_set_number(object, "exit_status", run->exit_status);
    return object;
}

tc_status tc_bench_summarize(json_t *result, const tc_watched *runs, size_t count, double usd_hour,
                             tc_error *err) {
    double *wall = calloc(2 * count, sizeof *wall), memory = NAN, gpu_memory = NAN;
    if (!wall) {
        return tc_no_memory(err);
    }
    double *cpu = wall + count;
    json_t *each = json_array();
    for (size_t i = 0; i < count; i++) {
        wall[i] = runs[i].wall_s;
        cpu[i] = runs[i].user_s + runs[i].system_s;
        memory = fmax(memory, runs[i].peak_memory_bytes);
        gpu_memory = fmax(gpu_memory, runs[i].peak_gpu_bytes);
        json_array_append_new(each, run_json(&runs[i]));
    }
    double wall_s = tc_median(wall, count);
    tc_json_set_number(result, "wall_s", wall_s);
    tc_json_set_number(result, "wall_s_min", wall[0]);
    tc_json_set_number(result, "wall_s_max", wall[count - 1]);
    tc_json_set_number(result, "cpu_s", tc_median(cpu, count));
    tc_json_set_number(result, "peak_memory_bytes", memory);
    tc_json_set_number(result, "gpu_memory_bytes", gpu_memory);
    tc_json_set_number(result, "cost_usd", wall_s / TC_HOUR_S * usd_hour);
    tc_json_set_number(result, "exit_status", runs[count - 1].exit_status);
    json_object_set_new(result, "runs", each);
    free(wall);
    return TC_OK;
}

/* ---- The old report, which has figures as numbers or as strings ---- */

static double old_number(const json_t *value) {
    double number;
    if (json_is_string(value)) {
        return tc_parse_number(json_string_value(value), &number) ? number : NAN;
    }
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static json_t *old_entry(const json_t *old, const char *key, const char *trainer) {
    return json_object_get(json_object_get(old, key), trainer);
}

static json_t *old_quality(const json_t *percents, const json_t *rhos) {
    json_t *sections = json_array(), *pairs = json_object();
    double total = NAN;
    for (size_t i = 0; i < json_array_size(percents); i++) {
        const char *name = tc_json_get_string(json_array_get(percents, i), "0");
        double accuracy = old_number(tc_json_at(json_array_get(percents, i), "1")) / 100;
        if (name && strcmp(name, "total") == 0) {
            total = accuracy;
        } else if (name) {
            json_array_append_new(sections,
                                  json_pack("{ssso}", "name", name, "accuracy", tc_json_number(accuracy)));
        }
    }
    for (size_t i = 0; i < json_array_size(rhos); i++) {
        const char *name = tc_json_get_string(json_array_get(rhos, i), "0");
        double rho = old_number(tc_json_at(json_array_get(rhos, i), "1"));
        if (name) {
            json_object_set_new(pairs, name, json_pack("{so}", "spearman", tc_json_number(rho)));
        }
    }
    return json_pack("{s{soso}so}", "analogies", "accuracy", tc_json_number(total), "sections", sections,
                     "pairs", pairs);
}

static json_t *old_parameters(json_t *old) {
    json_t *parameters = json_deep_copy(json_object_get(old, "trainingparams"));
    if (json_object_get(parameters, "fname")) {
        json_object_set(parameters, "corpus", json_object_get(parameters, "fname"));
    }
    json_object_del(parameters, "fname");
    json_object_del(parameters, "platform");
    json_object_del(parameters, "frameworks");
    return parameters;
}

static json_t *from_old(json_t *old) {
    json_t *results = json_array(), *seconds;
    const char *name;
    json_object_foreach(json_object_get(old, "time"), name, seconds) {
        json_t *result = tc_bench_result(name, "ok"), *command = old_entry(old, "command", name);
        if (json_is_string(command)) {
            json_object_set_new(result, "command", json_pack("[ssO]", "sh", "-c", command));
        }
        tc_json_set_number(result, "wall_s", old_number(seconds));
        tc_json_set_number(result, "peak_memory_bytes",
                           round(old_number(old_entry(old, "memory", name)) * TC_MIB));
        json_object_set_new(result, "quality",
                            old_quality(old_entry(old, "qa", name), old_entry(old, "wordpairs", name)));
        json_array_append_new(results, result);
    }
    return json_pack("{sisO?s{sO?}so?sbso}", "version", TC_BENCH_VERSION, "label",
                     json_object_get(old, "platform"), "system", "summary",
                     json_object_get(old, "systeminfo"), "parameters", old_parameters(old), "converted", true,
                     "results", results);
}

/* ---- Files ---- */

static bool is_ours(const json_t *report) {
    const json_t *results = json_object_get(report, "results");
    bool ours = tc_json_get_number(report, "version") == TC_BENCH_VERSION && json_is_array(results);
    for (size_t i = 0; ours && i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        ours = tc_json_get_string(result, "name") && tc_json_get_string(result, "status");
    }
    return ours;
}

tc_status tc_bench_check_size(const json_t *trainers, const json_t *parameters, tc_error *err) {
    bool too_many = json_array_size(trainers) > MOST_ITEMS;
    return too_many || json_object_size(parameters) > MOST_ITEMS
               ? tc_bad_input(err, "it is over the limit of 1,000 %s; split it",
                              too_many ? "trainers" : "parameters")
               : TC_OK;
}

tc_status tc_bench_read(json_t **out, const char *path, tc_error *err) {
    json_t *file;
    TC_TRY(tc_json_read(&file, path, err));
    bool newer = tc_json_get_number(file, "version") > TC_BENCH_VERSION;
    bool old =
        json_object_size(json_object_get(file, "time")) && json_is_object(json_object_get(file, "memory"));
    *out = is_ours(file) ? json_incref(file) : old && !newer ? from_old(file) : NULL;
    json_decref(file);
    if (newer) {
        return tc_bad_input(err, "%s is a report of a newer version; upgrade traincast to read it", path);
    }
    if (!*out) {
        return tc_bad_input(err, "%s is not a report of `traincast bench`", path);
    }
    tc_status status = tc_bench_check_size(tc_json_at(*out, "results"), tc_json_at(*out, "parameters"), err);
    if (status != TC_OK) {
        tc_error_prefix(err, "%s", path);
        json_decref(*out);
    }
    return status;
}

static bool is_replaceable(const char *path) {
    struct stat about;
    if (stat(path, &about) != 0 || about.st_size == 0) {
        return true;
    }
    json_t *file = NULL;
    bool ours = tc_json_read(&file, path, NULL) == TC_OK && is_ours(file);
    json_decref(file);
    return ours;
}

tc_status tc_bench_write(const json_t *report, const char *path, tc_error *err) {
    if (!is_replaceable(path)) {
        return tc_bad_input(err, "%s exists and is not a report of this version; choose another --report",
                            path);
    }
    TC_TRY(tc_make_parents(path, err));
    tc_text text = {0};
    tc_json_write(&text, report, 2);
    tc_text_puts(&text, "\n");
    tc_status status = text.failed ? tc_no_memory(err) : tc_file_write(path, text.data, text.length, err);
    tc_text_free(&text);
    return status;
}
