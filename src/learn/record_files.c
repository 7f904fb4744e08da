#include "learn/record_files.h"

#include "hardware/catalog.h"
#include "plan/cluster_estimate.h"
#include "model/models.h"
#include "model/trust.h"
#include "estimate/scenario.h"
#include "base/files.h"
#include "job/workload.h"
#include "store/record.h"

#include <dirent.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PROGRESS_RECORDS = 200, MOST_SOURCES = 1000 };

const tc_field tc_refit_options[] = {
    {{"prior_width", "RATIO",
      "in a refit, let coefficients stray this many times as far from their priors (default 1)"},
     TC_FIELD_NUMBER,
     .most = 100},
    {{0}}};

/* A fit goes over every record many times, so it keeps all their graphs, each once. */
static tc_status own_graph(const tc_graph **out, tc_record_files *files, tc_session *session,
                           const tc_job *job, tc_error *err) {
    json_t *keys = tc_job_to_json(&(tc_job){.model = job->model, .model_args = job->model_args});
    tc_text key = {0};
    tc_json_write(&key, keys, 0);
    json_decref(keys);
    const json_t *known = json_object_get(files->graph_keys, tc_text_string(&key));
    size_t index = known ? (size_t)json_integer_value(known) : files->graph_count;
    tc_status status =
        !key.failed && tc_reserve(&files->graphs, &files->graph_capacity, index + 1, sizeof(tc_graph *))
            ? TC_OK
            : tc_no_memory(err);
    if (status == TC_OK && !known &&
        (status = tc_model_load(&files->graphs[index], session, job->model, &job->model_args, err)) ==
            TC_OK) {
        json_object_set_new_nocheck(files->graph_keys, key.data,
                                    json_integer((json_int_t)files->graph_count++));
    }
    tc_text_free(&key);
    *out = status == TC_OK ? files->graphs[index] : NULL;
    return status;
}

/* A cluster has a calibration of its own, so its forecast is made once. */
static tc_status forecast_cluster(tc_record *record, tc_session *session, json_t *job, tc_error *err) {
    tc_scenario scenario;
    tc_cluster_estimate estimate;
    TC_TRY(tc_session_job(&scenario, session, job, NULL, err));
    tc_status status = tc_cluster_estimate_open(&estimate, session, &scenario, NULL, err);
    if (status == TC_OK) {
        const tc_time *run = &estimate.time;
        double time = record->timed == TC_TIMED_STEP  ? run->step_s
                      : record->timed == TC_TIMED_RUN ? run->total_s
                                                      : estimate.rental.gpu_hours;
        record->fixed = (tc_outcome){.time = time,
                                     .time_low = time * run->step_s_low / run->step_s,
                                     .time_high = time * run->step_s_high / run->step_s};
        record->ran = false;
    }
    tc_cluster_estimate_close(&estimate);
    return status;
}

static tc_status attach_job(tc_record *record, tc_record_files *files, tc_call *call, json_t *job,
                            tc_error *err) {
    tc_scenario *scenario = &record->scenario;
    const tc_device *device;
    TC_TRY(tc_session_trainers(&scenario->trainers, call->session, job, err));
    TC_TRY(tc_job_parse(&scenario->job, job, err));
    if (tc_wants_cluster(&scenario->job)) {
        return forecast_cluster(record, call->session, job, err);
    }
    if (!scenario->job.device) {
        return tc_bad_input(err, "the job names no device");
    }
    tc_objective_size_model(&scenario->job, NULL);
    TC_TRY(own_graph(&scenario->graph, files, call->session, &scenario->job, err));
    if (scenario->graph->job_defaults) {
        TC_TRY(json_object_update_missing(job, scenario->graph->job_defaults) == 0 ? TC_OK
                                                                                   : tc_no_memory(err));
        TC_TRY(tc_job_parse(&scenario->job, job, err));
    }
    tc_job at_mean = scenario->job;
    at_mean.model_args = tc_mean_model_args(&scenario->job, scenario->graph);
    TC_TRY(own_graph(&scenario->mean_graph, files, call->session, &at_mean, err));
    TC_TRY(tc_session_device(&device, call->session, scenario->job.device, NULL, err));
    return tc_session_place(scenario, call->session, device, NULL, err);
}

static tc_status find_source(size_t *index, tc_record_files *files, const char *name, tc_error *err) {
    tc_records *records = &files->records;
    for (*index = 0; *index < records->source_count; ++*index) {
        if (strcmp(records->sources[*index].name, name) == 0) {
            return TC_OK;
        }
    }
    if (*index == MOST_SOURCES) {
        return tc_bad_input(
            err, "the records are over the limit of 1,000 sources; a source names a team, not a run");
    }
    if (!tc_reserve(&records->sources, &files->source_capacity, *index + 1, sizeof *records->sources)) {
        return tc_no_memory(err);
    }
    records->sources[records->source_count++] =
        (tc_record_source){.name = name, .time_weight = 1, .language = true};
    return TC_OK;
}

static tc_status add_record(tc_record_files *files, tc_call *call, json_t *line, const tc_lines *lines,
                            tc_error *err) {
    tc_records *records = &files->records;
    tc_record record = {0};
    TC_TRY(tc_record_check_version(line, err));
    TC_TRY(tc_record_parse(&record, line, err));
    tc_record_state_tags(line);
    if (!tc_json_get_string(line, "source")) {
        tc_json_set_string(line, "source", tc_lines_name(lines));
    }
    const char *source = tc_json_get_string(line, "source");
    if (!source || !tc_reserve(&records->rows, &files->row_capacity, records->count + 1, sizeof record)) {
        return tc_no_memory(err);
    }
    TC_TRY(find_source(&record.source, files, source, err));
    tc_status status = attach_job(&record, files, call, json_object_get(line, "job"), err);
    if (status == TC_OK) {
        records->rows[records->count++] = record;
    } else if (status != TC_NO_MEMORY && records->sources[record.source].skipped++ == 0) {
        tc_session_warn(call->session,
                        "%s:%zu: skipped, as is any other record of %s that cannot be forecast: %s",
                        tc_lines_name(lines), tc_lines_number(lines), source, err->message);
    }
    return status == TC_NO_MEMORY ? status : TC_OK;
}

static tc_status load_file(tc_record_files *files, tc_call *call, const char *path, tc_error *err) {
    tc_lines *lines;
    TC_TRY(tc_lines_open(&lines, path, err));
    json_t *line;
    bool more;
    tc_status status;
    while ((status = tc_json_next_line(&line, &more, lines, err)) == TC_OK && line) {
        if (json_array_size(files->lines) % PROGRESS_RECORDS == 0) {
            tc_session_progress(call->session, "reading record %zu, in %s", json_array_size(files->lines) + 1,
                                path);
        }
        status = json_array_append_new(files->lines, line) == 0 ? add_record(files, call, line, lines, err)
                                                                : tc_no_memory(err);
        if (status != TC_OK) {
            tc_error_prefix(err, "%s:%zu", tc_lines_name(lines), tc_lines_number(lines));
            break;
        }
    }
    tc_lines_close(lines);
    return status;
}

static int is_record_file(const struct dirent *entry) {
    return tc_ends_with(entry->d_name, ".jsonl");
}

static tc_status load_folder(tc_record_files *files, tc_call *call, const char *folder, tc_error *err) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_record_file, alphasort);
    tc_status status =
        count > 0 ? TC_OK : tc_bad_input(err, "%s: no .jsonl file can be read here; name the files", folder);
    for (int i = 0; i < count; i++) {
        tc_text path = {0};
        tc_text_printf(&path, "%s/%s", folder, entries[i]->d_name);
        status = status == TC_OK ? load_file(files, call, tc_text_string(&path), err) : status;
        tc_text_free(&path);
        free(entries[i]);
    }
    free(entries);
    return status;
}

tc_status tc_record_files_load(tc_record_files *out, tc_call *call, tc_error *err) {
    *out = (tc_record_files){.records.prior_width = tc_call_number(call, "prior_width", 1),
                             .lines = json_array(),
                             .graph_keys = json_object()};
    TC_TRY(tc_session_set_trust(call->session, TC_TRUST_NO_CODE, err));
    for (size_t i = 0; i < tc_call_argument_count(call); i++) {
        const char *path = tc_call_argument(call, i);
        TC_TRY((tc_is_folder(path) ? load_folder : load_file)(out, call, path, err));
    }
    if (out->records.count == 0) {
        return tc_bad_input(err, "%s: %s", tc_call_argument(call, 0),
                            out->records.source_count > 0
                                ? "every record was skipped; the warning says why"
                                : "there are no records; each line needs \"job\" and \"measured\"");
    }
    out->outcomes = calloc(out->records.count, sizeof *out->outcomes);
    return out->outcomes ? tc_describe_sources(&out->records, err) : tc_no_memory(err);
}

void tc_record_files_free(tc_record_files *files) {
    for (size_t i = 0; i < files->graph_count; i++) {
        tc_graph_free(files->graphs[i]);
    }
    free(files->graphs);
    free(files->outcomes);
    free(files->records.rows);
    free(files->records.sources);
    json_decref(files->lines);
    json_decref(files->graph_keys);
}
