#include "api/jobs.h"
#include "base/notes.h"
#include "store/machine.h"
#include "learn/measuring.h"
#include "store/opened.h"
#include "report/records_view.h"

#include <string.h>

static const tc_field options[] = {
    {{"resume", NULL, "skip the jobs that the store already has for this hardware"}, TC_FIELD_SWITCH},
    {{"emit", "FORMAT", "measure nothing here, but write the job that does it on another machine",
      (const char *const[]){"sbatch", "skypilot", NULL}},
     TC_FIELD_CHOICE},
    {{0}}};

typedef struct {
    tc_call *call;
    json_t *records; /* to be */
    json_t *timed;   /* for --resume: how many records each job's key has */
    json_t *notes;
    size_t skipped, failed, refused;
    tc_error first_refusal;
} batch;

static tc_status count_timed(json_t *record, void *timed, tc_error *err) {
    tc_label key = tc_job_key(json_object_get(record, "job"));
    json_int_t count = json_integer_value(json_object_get(timed, key.text));
    return json_object_set_new(timed, key.text, json_integer(count + 1)) == 0 ? TC_OK : tc_no_memory(err);
}

static tc_status find_timed(batch *jobs, tc_error *err) {
    const tc_machine *machine;
    tc_store *store;
    TC_TRY(tc_session_machine(&machine, jobs->call->session, err));
    TC_TRY(tc_session_store(&store, jobs->call->session, err));
    tc_query query = {.kind = TC_KIND_MEASURE, .hardware = machine->hardware.text};
    return tc_store_each(store, &query, count_timed, jobs->timed, err);
}

static tc_status add_job(batch *jobs, json_t *job, tc_error *err) {
    TC_TRY(tc_prepare_job(job, jobs->call->session, jobs->notes, err));
    json_t *timed = json_object_get(jobs->timed, tc_job_key(job).text);
    if (json_integer_value(timed) > 0) {
        json_integer_set(timed,
                         json_integer_value(timed) - 1); /* a job that is listed twice is timed twice */
        jobs->skipped++;
        return TC_OK;
    }
    return json_array_append_new(jobs->records, json_pack("{sO}", "job", job)) == 0 ? TC_OK
                                                                                    : tc_no_memory(err);
}

static tc_status add_lines(batch *jobs, tc_lines *lines, json_t *common, tc_error *err) {
    for (bool warned = false;;) {
        json_t *job;
        bool more;
        tc_status status = tc_json_next_line(&job, &more, lines, err);
        if (!more) {
            return status;
        }
        const char *own = tc_json_get_string(job, "framework"),
                   *asked = tc_json_get_string(common, "framework");
        if (own && asked && !tc_same_name(own, asked) && !warned) {
            tc_session_warn(jobs->call->session,
                            "jobs that name %s run in it, not in %s; give --framework to `generate`", own,
                            asked);
            warned = true;
        }
        if (status == TC_OK) {
            status = tc_call_check_code(jobs->call, job, err);
            status =
                status != TC_OK ? status
                : json_object_update_missing(job, common) == 0
                    ? add_job(jobs, job, err)
                    : tc_bad_input(err, "each line must be one JSON object, as `traincast generate` writes");
            if (status != TC_OK) {
                tc_error_prefix(err, "%s:%zu", tc_lines_name(lines), tc_lines_number(lines));
            }
        }
        if (status != TC_OK) {
            json_array_append_new(jobs->records, json_pack("{so}", "error", tc_json_string(err->message)));
        }
        json_decref(job);
    }
}

static tc_status add_jobs(batch *jobs, json_t *common, tc_error *err) {
    const char *path = tc_call_text(jobs->call, "jobs");
    if (!path) {
        return json_object_get(common, "model")
                   ? add_job(jobs, common, err)
                   : tc_fail(err, TC_BAD_USAGE,
                             "measure needs a MODEL or --jobs FILE; `traincast generate` writes one");
    }
    tc_lines *lines;
    TC_TRY(tc_lines_open(&lines, path, err));
    jobs->call->series = true;
    tc_status status = add_lines(jobs, lines, common, err);
    tc_lines_close(lines);
    return status;
}

static tc_status report(json_t *record, size_t index, void *user, tc_error *err) {
    (void)index;
    batch *jobs = user;
    const char *error = tc_json_get_string(record, "error");
    if (error && json_object_get(record, "job")) {
        jobs->failed++;
    } else if (error && jobs->refused++ == 0) {
        tc_error_set(&jobs->first_refusal, "%s", error);
    }
    return jobs->refused > 0 && !jobs->call->series ? TC_OK
                                                    : tc_call_emit(jobs->call, json_incref(record), err);
}

static void warn_of_defaults(tc_session *session, const json_t *notes) {
    tc_text chosen = {0};
    for (size_t i = 0; i < json_array_size(notes); i++) {
        tc_text_printf(&chosen, "%s%s", i ? ", " : "", tc_note_text(json_array_get(notes, i)));
    }
    if (chosen.length > 0) {
        tc_session_warn(session, "jobs that do not say otherwise run with %s", chosen.data);
    }
    tc_text_free(&chosen);
}

static tc_status measure(batch *jobs, json_t *common, tc_error *err) {
    tc_session *session = jobs->call->session;
    TC_TRY(tc_call_switch(jobs->call, "resume") ? find_timed(jobs, err) : TC_OK);
    TC_TRY(add_jobs(jobs, common, err));
    size_t count = json_array_size(jobs->records);
    warn_of_defaults(session, jobs->notes);
    if (jobs->skipped > 0) {
        tc_session_warn(session, "skipping %zu of %zu jobs, which are in the store", jobs->skipped,
                        jobs->skipped + count);
    }
    tc_measuring measuring = {
        .timer = {session}, .options = jobs->call->request->options, .done = report, .user = jobs};
    tc_status status = tc_measure(&measuring, jobs->records, err);
    tc_measuring_end(&measuring);
    TC_TRY(status);
    if (jobs->failed > 0) {
        tc_session_warn(session,
                        "%zu of %zu jobs crashed, hung or ran out of memory, and are recorded as such",
                        jobs->failed, count);
    }
    if (jobs->refused > 0 && !jobs->call->series) {
        return tc_bad_input(err, "%s", jobs->first_refusal.message);
    }
    return jobs->refused == 0 ? TC_OK
                              : tc_bad_input(err, "%zu of %zu jobs could not be tried; the first: %s",
                                             jobs->refused, count, jobs->first_refusal.message);
}

static tc_status run(tc_call *call, tc_error *err) {
    if (tc_call_option(call, "emit")) {
        return tc_emit_measuring_job(call, err);
    }
    batch jobs = {.call = call, .records = json_array(), .timed = json_object(), .notes = json_array()};
    json_t *common = NULL;
    tc_status status = jobs.records && jobs.timed && jobs.notes ? tc_call_job(&common, call, jobs.notes, err)
                                                                : tc_no_memory(err);
    if (status == TC_OK) {
        status = measure(&jobs, common, err);
    }
    json_decref(common);
    json_decref(jobs.records);
    json_decref(jobs.timed);
    json_decref(jobs.notes);
    return status;
}

const tc_command tc_command_measure = {
    .info = {"measure", "[MODEL]", "train jobs on this machine, time them and keep the records",
             "traincast generate dense --count 200 | traincast measure --jobs - --resume\n"
             "traincast measure resnet32-cifar --batch-size 64 --framework keras\n"
             "traincast measure --jobs jobs.jsonl --device A100 --emit sbatch > measure.sbatch\n"},
    .most_arguments = 1,
    .options = {options, tc_timing_options},
    .takes_job = true,
    .takes_jobs = true,
    .view = {tc_show_record},
    .run = run};
