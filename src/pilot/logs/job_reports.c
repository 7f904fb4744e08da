/* The reports of seff and of Princeton's jobstats. In both, GB and MB are powers of 1,024. */
#include "pilot/logs/format.h"

#include <stdio.h>
#include <string.h>

typedef enum { COUNT, CLOCK, BYTES } kind;

typedef struct {
    const char *label;
    kind kind;
    size_t offset;
} field;

#define AT(member) offsetof(tc_observed, member)

typedef struct {
    double utilization_sum, utilization_count;
} state;

static void keep_largest(double *fact, double value) {
    *fact = fmax(*fact, value);
}

/* A last line without its ending is whole if it ends in a unit or a bracket, or with a whole clock. */
static bool is_cut_figure(const tc_log_line *line, kind its_kind) {
    return line->may_be_cut && its_kind != CLOCK &&
           (tc_is_digit(line->text[line->length - 1]) || line->text[line->length - 1] == '.');
}

static double read_figure(const char *text, kind its_kind) {
    bool has_hours = strchr(text, ':') != strrchr(text, ':');
    return its_kind == COUNT   ? tc_number_at(text)
           : its_kind == BYTES ? tc_bytes_at(text, NAN)
           : has_hours         ? tc_clock_at(text)
                               : NAN;
}

/* Splits "LABEL: VALUE", and stores the value if the label is in the table. */
static const char *read_field(char label[64], tc_reading *reading, const field *fields) {
    const char *text = tc_skip_spaces(reading->line->text), *colon = strchr(text, ':');
    if (!colon) {
        *label = '\0';
        return "";
    }
    snprintf(label, 64, "%.*s", (int)(colon - text), text);
    const char *value = tc_skip_spaces(colon + 1);
    for (; fields->label; fields++) {
        if (tc_same_name(label, fields->label) && !is_cut_figure(reading->line, fields->kind)) {
            keep_largest((double *)((char *)reading->observed + fields->offset),
                         read_figure(value, fields->kind));
        }
    }
    if (tc_same_name(label, "State")) {
        tc_observed_set_state(reading->observed, value);
    }
    return value;
}

static void take_job_id(tc_reading *reading, tc_pattern *match) {
    tc_group_copy(reading->observed->job_id, sizeof reading->observed->job_id, match, 1);
    reading->observed->jobs = fmax(0, reading->observed->jobs) + 1;
    reading->following = true;
}

static const char *after(const char *text, const char *mark) {
    const char *at = strstr(text, mark);
    return at ? at + strlen(mark) : NULL;
}

static void follow_seff(tc_reading *reading) {
    static const field fields[] = {{"Nodes", COUNT, AT(nodes)},
                                   {"Cores", COUNT, AT(cpus)},
                                   {"Tasks", COUNT, AT(tasks)},
                                   {"CPU Utilized", CLOCK, AT(cpu_s)},
                                   {"Job Wall-clock time", CLOCK, AT(elapsed_s)},
                                   {"Memory Utilized", BYTES, AT(peak_host_bytes)},
                                   {"GPU Utilized", COUNT, AT(gpu_utilization_percent)},
                                   {"GPU VRAM Utilized", BYTES, AT(peak_gpu_bytes)},
                                   {0}};
    tc_observed *observed = reading->observed;
    char label[64];
    const char *value = read_field(label, reading, fields);
    if (tc_same_name(label, "Cores per node")) {
        keep_largest(&observed->cpus, tc_number_at(value) * fmax(1, observed->nodes));
    } else if (tc_same_name(label, "Memory Efficiency")) {
        keep_largest(&observed->requested_bytes, tc_bytes_at(after(value, " of "), NAN));
    } else if (tc_same_name(label, "GPUs reserved")) {
        keep_largest(&observed->gpus, fmax(tc_number_at(after(value, "(x")), tc_number_at(value)));
        snprintf(observed->gpu_name, sizeof observed->gpu_name, "%.*s",
                 tc_is_letter(*value) ? (int)strcspn(value, " ") : 0, value);
    } else if (tc_same_name(label, "CPU Utilized") || tc_same_name(label, "User/Group")) {
        reading->name = "seff";
    }
    reading->following = *label != '\0';
}

/* Slurm takes no sample of a job that is still running, or that ends at once. */
static void finish_seff(tc_reading *reading) {
    if (reading->observed->peak_host_bytes == 0) {
        reading->observed->peak_host_bytes = NAN;
    }
}

static void follow_jobstats(tc_reading *reading) {
    static const field fields[] = {{"Nodes", COUNT, AT(nodes)},
                                   {"CPU Cores", COUNT, AT(cpus)},
                                   {"CPU Memory", BYTES, AT(requested_bytes)},
                                   {"GPUs", COUNT, AT(gpus)},
                                   {"Run Time", CLOCK, AT(elapsed_s)},
                                   {"Time Limit", CLOCK, AT(time_limit_s)},
                                   {0}};
    char label[64];
    read_field(label, reading, fields);
    if (tc_same_name(label, "Run Time") || tc_same_name(label, "CPU Cores")) {
        reading->name = "jobstats";
    }
    reading->following = *label != '\0';
}

static void take_cpu_memory(tc_reading *reading, tc_pattern *match) {
    tc_observed *observed = reading->observed;
    double used = tc_bytes_at(tc_group(match, 2), NAN);
    reading->name = "jobstats";
    if (tc_group(match, 1)) {
        keep_largest(&observed->peak_host_bytes, used);
    } else {
        keep_largest(&observed->peak_host_bytes_per_node, used);
        keep_largest(&observed->peak_host_bytes_per_core, tc_bytes_at(tc_group(match, 3), NAN));
    }
}

static void take_cpu_time(tc_reading *reading, tc_pattern *match) {
    keep_largest(&reading->observed->cpu_s, tc_clock_at(tc_group(match, 1)));
}

static void take_gpu(tc_reading *reading, tc_pattern *match) {
    state *report = reading->state;
    if (tc_group(match, 1)) {
        report->utilization_sum += tc_group_number(match, 1);
        report->utilization_count++;
    }
    keep_largest(&reading->observed->peak_gpu_bytes, tc_bytes_at(tc_group(match, 2), NAN));
    keep_largest(&reading->observed->total_gpu_bytes, tc_bytes_at(tc_group(match, 3), NAN));
}

static void take_gpu_gauge(tc_reading *reading, tc_pattern *match) {
    reading->observed->gpu_utilization_percent = tc_group_number(match, 1);
}

static void finish_jobstats(tc_reading *reading) {
    const state *report = reading->state;
    tc_observed *observed = reading->observed;
    if (isnan(observed->gpu_utilization_percent) && report->utilization_count > 0) {
        observed->gpu_utilization_percent = report->utilization_sum / report->utilization_count;
    }
    if (isnan(observed->peak_host_bytes) && !(observed->nodes > 1)) {
        observed->peak_host_bytes = observed->peak_host_bytes_per_node;
    }
}

#define JOB_ID                                                                                               \
    { "b ID", "^\\s*Job ID:\\s*(\\d[\\d_+]*)", take_job_id }
#define SIZE "(\\d[\\d.]* ?[KMGTP]?i?B)"

/* For an excerpt without the report's first line. */
static void join_seff(tc_reading *reading, tc_pattern *match) {
    (void)match;
    follow_seff(reading);
}

static void join_jobstats(tc_reading *reading, tc_pattern *match) {
    (void)match;
    follow_jobstats(reading);
}

static const tc_log_rule seff_rules[] = {JOB_ID, {"ized", "^\\s*CPU Utilized: ", join_seff}, {""}};

static const tc_log_rule jobstats_rules[] = {
    JOB_ID,
    {"n Ti", "^\\s*Run Time: +[\\d-]+:\\d\\d:\\d\\d", join_jobstats},
    {"r co", "(?:(Total used/allocated)|\\S): +" SIZE "/\\S+ +\\(" SIZE "/\\S+ per core", take_cpu_memory},
    {"ienc", "(?:Total used/runtime|^\\s*\\S+): +([\\d:-]+)/[\\d:-]+,? \\(?efficiency=", take_cpu_time},
    {"(GPU", "\\(GPU [^)]+\\): +(?:([\\d.]+)%|" SIZE "/" SIZE ")", take_gpu},
    {"GPU ", "^\\s*GPU utilization +\\[[| ]*(\\d+)%\\]", take_gpu_gauge},
    {""}};

const tc_log_format tc_log_seff = {seff_rules, .follow = follow_seff, .finish = finish_seff};
const tc_log_format tc_log_jobstats = {jobstats_rules, sizeof(state), .follow = follow_jobstats,
                                       .finish = finish_jobstats};
