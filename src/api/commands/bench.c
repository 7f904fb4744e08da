#include "api/command.h"
#include "bench/bench.h"
#include "store/machine.h"
#include "bench/wordvec/evaluate.h"
#include "base/data.h"
#include "base/files.h"
#include "external/python.h"
#include "bench/bench_report.h"
#include "bench/suite.h"
#include "report/bench.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const tc_field options[] = {
    {{"repeats", "N", "measured runs of each command (1)"}, TC_FIELD_COUNT, .most = 1e5},
    {{"warmup", "N", "runs before those, not measured (0)"},
     TC_FIELD_COUNT,
     .zero_allowed = true,
     .most = 1e5},
    {{"time_limit", "DURATION", "end a run that takes longer"}, TC_FIELD_DURATION},
    {{"usd_hour", "USD", "this machine's price, for the cost of a run"},
     TC_FIELD_NUMBER,
     .zero_allowed = true},
    {{"report", "FILE", "save the report here, after each trainer"}, TC_FIELD_TEXT},
    {{"label", "TEXT", "this machine's name in comparisons"}, TC_FIELD_TEXT},
    {{"show_output", NULL, "pass the programs' output on to standard error"}, TC_FIELD_SWITCH},
    {{"ignore_failure", NULL, "exit with 0 even if a program fails"}, TC_FIELD_SWITCH},
    {{"set", "NAME=VALUE", "a parameter of the suite; may be repeated"}, TC_FIELD_REPEATED},
    {{"only", "NAMES", "run just these trainers of the suite"}, TC_FIELD_LIST},
    {{"folder", "FOLDER", "for a suite's outputs and report (default: a new one in traincast's home)"},
     TC_FIELD_TEXT},
    {{0}}};

typedef struct {
    tc_call *call;
    json_t *report, *trainers;
    tc_text folder, report_path; /* empty if there is none */
} plan;

static tc_label now_as(const char *format) {
    tc_label label = {""};
    struct tm parts;
    time_t now = time(NULL);
    strftime(label.text, sizeof label.text, format, gmtime_r(&now, &parts));
    return label;
}

static tc_status plan_program(plan *p, tc_error *err) {
    static const char *const for_suites[] = {"set", "only", "folder", "analogies", "pairs"};
    json_t *words = p->call->request->program;
    for (size_t i = 0; i < TC_COUNT_OF(for_suites); i++) {
        if (tc_call_option(p->call, for_suites[i])) {
            return tc_fail(err, TC_BAD_USAGE, "--%s is for suites, not for one command", for_suites[i]);
        }
    }
    tc_text name = {0};
    const char *program = tc_json_get_string(words, "0");
    bool found = tc_program_path(&name, program);
    tc_text_clear(&name);
    for (size_t i = 0; i < json_array_size(words); i++) {
        tc_text_puts(&name, i ? " " : "");
        tc_text_shell_word(&name, json_string_value(json_array_get(words, i)));
    }
    json_array_append_new(
        p->trainers, json_pack("{sosO}", "name", tc_json_string(tc_text_string(&name)), "command", words));
    tc_text_free(&name);
    return found ? TC_OK
                 : tc_bad_input(
                       err, "cannot run \"%s\": there is no such program; for a line of the shell, use sh -c",
                       program);
}

static tc_status read_suite(json_t **out, const char *source, tc_error *err) {
    tc_text built_in = {0};
    tc_text_printf(&built_in, "suites/%s.json", source);
    bool ours =
        tc_data_exists(tc_text_string(&built_in)) && (!tc_file_exists(source) || tc_is_folder(source));
    tc_status status = ours ? tc_json_read_data(out, built_in.data, err) : tc_json_read(out, source, err);
    tc_text_free(&built_in);
    if (status != TC_OK && !tc_file_exists(source)) {
        tc_error_set(
            err, "there is no suite file \"%s\"; the built-in one is wordvec, and a command goes after --",
            source);
    }
    return status;
}

static bool has_name(const json_t *items, const json_t *name) {
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (json_equal(json_is_object(item) ? json_object_get(item, "name") : item, name)) {
            return true;
        }
    }
    return false;
}

/* The suite's parameters, on top of the values that every suite has. */
static json_t *shared_values(const json_t *suite, const char *source) {
    const char *slash = strrchr(source, '/');
    json_t *values = json_object();
    tc_text package = {0};
    json_object_set_new(values, "python", json_string_nocheck(tc_python_interpreter()));
    json_object_set_new(values, "suite_folder",
                        slash ? json_stringn_nocheck(source, (size_t)(slash - source)) : json_string("."));
    if (tc_python_package(&package, NULL) == TC_OK) {
        json_object_set_new(values, "package", json_string_nocheck(tc_text_string(&package)));
    }
    tc_text_free(&package);
    json_object_update(values, tc_json_at(suite, "parameters"));
    return values;
}

static tc_status plan_trainer(plan *p, const json_t *trainer, size_t index, json_t *values, tc_error *err) {
    const char *name = tc_json_get_string(trainer, "name");
    tc_text output = {0};
    tc_text_printf(&output, "%s/%zu-%.*s", p->folder.data, index + 1, (int)strcspn(name, "/"), name);
    json_object_set_new(values, "output", json_string_nocheck(tc_text_string(&output)));
    tc_text_free(&output);
    json_t *expanded;
    tc_status status = tc_suite_expand(&expanded, trainer, values, err);
    if (status != TC_OK) {
        tc_error_prefix(err, "%s", name);
        return status;
    }
    return json_array_append_new(p->trainers, expanded) == 0 ? TC_OK : tc_no_memory(err);
}

static tc_status plan_trainers(plan *p, const json_t *suite, const char *source, tc_error *err) {
    const json_t *trainers = tc_json_at(suite, "trainers"), *only = tc_call_option(p->call, "only");
    for (size_t i = 0; i < json_array_size(only); i++) {
        if (!has_name(trainers, json_array_get(only, i))) {
            return tc_bad_input(err, "no trainer is named \"%s\"",
                                json_string_value(json_array_get(only, i)));
        }
    }
    json_t *values = shared_values(suite, source);
    tc_status status = TC_OK;
    for (size_t i = 0; status == TC_OK && i < json_array_size(trainers); i++) {
        const json_t *trainer = json_array_get(trainers, i);
        if (!only || has_name(only, json_object_get(trainer, "name"))) {
            status = plan_trainer(p, trainer, i, values, err);
        }
    }
    json_decref(values);
    return status;
}

static tc_status choose_folder(plan *p, tc_error *err) {
    if (tc_call_text(p->call, "folder")) {
        tc_text_puts(&p->folder, tc_call_text(p->call, "folder"));
    } else {
        TC_TRY(tc_home_path(&p->folder, TC_HOME_DATA, "bench", err));
        tc_text_printf(&p->folder, "/%s-%ld", now_as("%Y%m%d-%H%M%S").text, (long)getpid());
    }
    return p->folder.length && !p->folder.failed ? TC_OK : tc_bad_input(err, "--folder needs a path");
}

static tc_status plan_suite(plan *p, const char *source, tc_error *err) {
    json_t *suite;
    TC_TRY(tc_call_check_test_sets(p->call, err));
    TC_TRY(choose_folder(p, err));
    TC_TRY(read_suite(&suite, source, err));
    tc_status status = tc_suite_prepare(suite, tc_call_option(p->call, "set"), err);
    if (status == TC_OK) {
        status = plan_trainers(p, suite, source, err);
    }
    tc_json_set_string(p->report, "suite", source);
    json_object_set(p->report, "parameters", tc_json_at(suite, "parameters"));
    json_decref(suite);
    if (status != TC_OK) {
        tc_error_prefix(err, "%s", source);
        return status;
    }
    tc_json_set_string(p->report, "folder", p->folder.data);
    tc_text_printf(&p->report_path, "%s/report.json", p->folder.data);
    return tc_make_parents(tc_text_string(&p->report_path), err);
}

static tc_status save(const plan *p, tc_error *err) {
    return p->report_path.length ? tc_bench_write(p->report, p->report_path.data, err) : TC_OK;
}

static tc_status make_plan(plan *p, tc_error *err) {
    const char *suite = tc_call_argument(p->call, 0);
    if (!suite == !json_array_size(p->call->request->program)) {
        return tc_fail(err, TC_BAD_USAGE, "give either a suite, or a command after --");
    }
    const tc_machine *machine;
    TC_TRY(tc_session_machine(&machine, p->call->session, err));
    tc_json_set_number(p->report, "version", TC_BENCH_VERSION);
    tc_json_set_string(p->report, "label", tc_call_text(p->call, "label"));
    tc_json_set_string(p->report, "started", now_as("%Y-%m-%dT%H:%M:%SZ").text);
    json_object_set(p->report, "system", machine->description);
    tc_json_set_number(p->report, "usd_hour", tc_call_number(p->call, "usd_hour", NAN));
    tc_json_set_number(p->report, "warmup", tc_call_number(p->call, "warmup", 0));
    TC_TRY(suite ? plan_suite(p, suite, err) : plan_program(p, err));
    if (tc_call_text(p->call, "report")) {
        tc_text_clear(&p->report_path);
        tc_text_puts(&p->report_path, tc_call_text(p->call, "report"));
    }
    tc_json_set_string(p->report, "report_file", p->report_path.length ? p->report_path.data : NULL);
    json_object_set_new(p->report, "results", json_array());
    return save(p, err); /* a report that cannot be written is known before the work */
}

static bool has_status(const json_t *result, const char *status) {
    return strcmp(tc_json_get_string(result, "status"), status) == 0;
}

/* NaN if there is no such file. */
static double modified_at(const char *path) {
    struct stat about;
    return path && stat(path, &about) == 0 ? (double)about.st_mtime : NAN;
}

static void score(const plan *p, json_t *result, const char *vectors) {
    json_t *quality;
    tc_error cause;
    tc_session_progress(p->call->session, "%s: scoring its vectors", tc_json_get_string(result, "name"));
    if (tc_call_score_vectors(&quality, p->call, vectors, &cause) == TC_OK) {
        json_object_set_new(result, "quality", quality);
    } else {
        tc_json_set_string(result, "status", "failed");
        tc_json_set_string(result, "reason", cause.message);
    }
}

static tc_status run_trainers(const plan *p, tc_error *err) {
    for (size_t i = 0; i < json_array_size(p->trainers); i++) {
        const json_t *trainer = json_array_get(p->trainers, i);
        const char *vectors = tc_json_get_string(trainer, "vectors");
        double earlier = modified_at(vectors);
        json_t *result;
        TC_TRY(tc_bench_trainer(&result, p->call, trainer, err));
        if (json_array_append_new(tc_json_at(p->report, "results"), result) != 0) {
            return tc_no_memory(err);
        }
        TC_TRY(save(p, err));
        if (has_status(result, "interrupted")) {
            return tc_fail(err, TC_FAILED, "interrupted; the report has what was finished");
        }
        if (vectors && has_status(result, "ok") && tc_call_has_test_sets(p->call)) {
            if (modified_at(vectors) == earlier) {
                tc_session_warn(p->call->session,
                                "%s is no newer than before the run: it may be an earlier run's", vectors);
            }
            score(p, result, vectors);
            TC_TRY(save(p, err));
        }
        if (!has_status(result, "ok") && !has_status(result, "skipped")) {
            tc_session_warn(p->call->session, "%s: %s", tc_json_get_string(result, "name"),
                            tc_json_get_string(result, "reason"));
        }
    }
    return TC_OK;
}

/* A script that goes on after `bench` must not take a crash for a fast run. */
static tc_status report_failures(const plan *p, tc_error *err) {
    const json_t *results = tc_json_at(p->report, "results");
    size_t failed = 0;
    for (size_t i = 0; i < json_array_size(results); i++) {
        failed += has_status(json_array_get(results, i), "failed");
    }
    return failed == 0 || tc_call_switch(p->call, "ignore_failure")
               ? TC_OK
               : tc_fail(err, TC_FAILED, "%zu of %zu failed; with --ignore-failure that is no error", failed,
                         json_array_size(results));
}

static tc_status run(tc_call *call, tc_error *err) {
    plan p = {call, json_object(), json_array()};
    tc_status status = p.report && p.trainers ? make_plan(&p, err) : tc_no_memory(err);
    if (status == TC_OK) {
        status = run_trainers(&p, err);
        tc_status shown = tc_call_emit(call, json_incref(p.report), status == TC_OK ? err : NULL);
        status = status == TC_OK ? shown : status;
        status = status == TC_OK ? report_failures(&p, err) : status;
    }
    json_decref(p.report);
    json_decref(p.trainers);
    tc_text_free(&p.folder);
    tc_text_free(&p.report_path);
    return status;
}

const tc_command tc_command_bench = {
    .info =
        {"bench", "SUITE | -- COMMAND...",
         "measure the time, memory and cost of a command or a suite of trainers",
         "traincast bench --repeats 3 --usd-hour 0.53 -- python train.py\n"
         "traincast bench wordvec --set corpus=text8 --analogies questions-words.txt --report laptop.json\n"
         "traincast bench compare laptop.json server.json --html both.html\n"},
    .most_arguments = 1,
    .options = {options, tc_wordvec_options},
    .runs_program = true,
    .view = {tc_bench_text, tc_bench_html},
    .run = run};
