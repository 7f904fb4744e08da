/* sacct, with any columns in any layout. A job's own row gives its state, time and allocation; only its
 * steps' rows give memory. Of several jobs, the largest figures and the worst state are kept. */
#include "observe/logs/admin_comment.h"
#include "observe/logs/columns.h"
#include "observe/logs/format.h"

#include <stdio.h>
#include <string.h>

enum {
    ID,
    RAW_ID,
    NAME,
    STATE,
    ELAPSED,
    RAW_ELAPSED,
    START,
    END,
    LIMIT,
    RAW_LIMIT,
    CPUS,
    ASKED_CPUS,
    NODES,
    TASKS,
    ASKED_MEMORY,
    MAX_RSS,
    CPU_TIME,
    GIVEN,
    ASKED,
    GRES,
    USED_MOST,
    USED_TOTAL,
    COMMENT,
    MINOR
};

static const char *const headings[] = {"JobID",
                                       "JobIDRaw",
                                       "JobName",
                                       "State",
                                       "Elapsed",
                                       "ElapsedRaw",
                                       "Start",
                                       "End",
                                       "Timelimit",
                                       "TimelimitRaw",
                                       "AllocCPUS|NCPUS",
                                       "ReqCPUS",
                                       "NNodes|AllocNodes",
                                       "NTasks",
                                       "ReqMem",
                                       "MaxRSS",
                                       "TotalCPU",
                                       "AllocTRES",
                                       "ReqTRES",
                                       "AllocGRES|ReqGRES",
                                       "TRESUsageInMax",
                                       "TRESUsageInTot",
                                       "AdminComment",
                                       "ExitCode|Partition|Account|MaxVMSize|AveRSS|CPUTime|NodeList",
                                       NULL};

typedef struct {
    tc_columns table;
    size_t header_line, rows;
    double job_nodes;                 /* of the job whose steps are being read */
    double step_elapsed_s, step_cpus; /* for a listing without the jobs' own rows */
    bool tasks_assumed;
    char step_state[32];
} state;

static void keep_largest(double *fact, double value) {
    *fact = fmax(*fact, value);
}

/* What follows "mem=" in "cpu=2,mem=8G,gres/gpu=1". */
static const char *resource(const char *list, const char *name) {
    for (const char *at = list; at; at = strchr(at, ',')) {
        at += *at == ',';
        if (tc_starts_with(at, name)) {
            const char *value = at + strlen(name);
            return value[strcspn(value, ",+")] == '+' ? NULL : value;
        }
    }
    return NULL;
}

/* A cell that was too narrow ends in a plus. */
static const char *whole(const char *cell) {
    return tc_ends_with(cell, "+") ? NULL : cell;
}

static double count_in(const char *cell) {
    const char *at = whole(cell) ? cell : "";
    double count = tc_scan_number(&at);
    return count * (*at == 'K' ? 1024 : 1);
}

static double first_of(double a, double b) {
    return isnan(a) ? b : a;
}

static double elapsed_in(const char *const *cells) {
    double seconds = first_of(tc_clock_at(whole(cells[ELAPSED])), count_in(cells[RAW_ELAPSED]));
    return first_of(seconds, tc_moment_at(whole(cells[END])) - tc_moment_at(whole(cells[START])));
}

static const char *allocation_in(const char *const *cells) {
    return *cells[GIVEN] ? cells[GIVEN] : cells[ASKED];
}

static double cpus_in(const char *const *cells) {
    return first_of(count_in(cells[CPUS]), first_of(tc_number_at(resource(allocation_in(cells), "cpu=")),
                                                    count_in(cells[ASKED_CPUS])));
}

static double nodes_in(const char *const *cells) {
    return first_of(count_in(cells[NODES]), tc_number_at(resource(allocation_in(cells), "node=")));
}

/* Before Slurm 21.08, ReqMem ended in n for each node or c for each core. */
static double asked_bytes_in(const char *const *cells) {
    const char *cell = cells[ASKED_MEMORY];
    double bytes = tc_bytes_at(whole(cell), TC_MIB);
    bytes *= tc_ends_with(cell, "c")   ? cpus_in(cells)
             : tc_ends_with(cell, "n") ? fmax(1, nodes_in(cells))
                                       : 1;
    return bytes > 0 ? bytes : tc_bytes_at(resource(allocation_in(cells), "mem="), TC_MIB);
}

static void read_gpus(tc_observed *observed, const char *const *cells) {
    const char *allocation = allocation_in(cells), *typed = resource(allocation, "gres/gpu:");
    const char *old = tc_starts_with(cells[GRES], "gpu:") ? strrchr(cells[GRES], ':') + 1 : NULL;
    double gpus = first_of(tc_number_at(resource(allocation, "gres/gpu=")), tc_number_at(old));
    if (typed && strchr(typed, '=')) {
        snprintf(observed->gpu_name, sizeof observed->gpu_name, "%.*s", (int)strcspn(typed, "="), typed);
        gpus = first_of(gpus, tc_number_at(strchr(typed, '=') + 1));
    }
    /* A cluster that does not account for GPUs lists none, so their absence says nothing. */
    keep_largest(&observed->gpus, gpus);
}

static void read_job(tc_reading *reading, const char *const *cells, const char *id) {
    state *sacct = reading->state;
    tc_observed *observed = reading->observed;
    observed->jobs = fmax(0, observed->jobs) + 1;
    if (observed->jobs == 1) {
        snprintf(observed->job_id, sizeof observed->job_id, "%.*s",
                 whole(id) ? (int)strspn(id, "0123456789_") : 0, id);
    }
    sacct->job_nodes = nodes_in(cells);
    tc_observed_set_state(observed, cells[STATE]);
    keep_largest(&observed->elapsed_s, elapsed_in(cells));
    keep_largest(&observed->time_limit_s,
                 first_of(tc_clock_at(whole(cells[LIMIT])), 60 * count_in(cells[RAW_LIMIT])));
    keep_largest(&observed->cpu_s, tc_clock_at(whole(cells[CPU_TIME])));
    keep_largest(&observed->cpus, cpus_in(cells));
    keep_largest(&observed->nodes, sacct->job_nodes);
    keep_largest(&observed->requested_bytes, asked_bytes_in(cells));
    read_gpus(observed, cells);
    if (!tc_admin_comment_read(observed, cells[COMMENT]) && tc_starts_with(cells[COMMENT], "JS1:H")) {
        tc_note(reading->line->notes,
                "The AdminComment in %s is cut short; sacct --parsable2 prints all of it.",
                reading->line->file);
    }
}

/* MaxRSS is that of a step's largest task. */
static void read_usage(tc_reading *reading, const char *const *cells, bool is_launcher) {
    state *sacct = reading->state;
    tc_observed *observed = reading->observed;
    double largest =
        first_of(tc_bytes_at(whole(cells[MAX_RSS]), 1), tc_bytes_at(resource(cells[USED_MOST], "mem="), 1));
    double tasks = fmax(1, count_in(cells[TASKS]));
    double nodes = is_launcher ? 1 : fmax(1, first_of(nodes_in(cells), sacct->job_nodes));
    double total = tc_bytes_at(resource(cells[USED_TOTAL], "mem="), 1);
    keep_largest(&observed->tasks, is_launcher ? NAN : count_in(cells[TASKS]));
    keep_largest(&observed->peak_gpu_bytes, tc_bytes_at(resource(cells[USED_MOST], "gres/gpumem="), 1));
    keep_largest(&observed->gpu_utilization_percent,
                 tc_number_at(resource(cells[USED_MOST], "gres/gpuutil=")));
    if (!(fmax(largest, total) > 0)) {
        return;
    }
    if (!is_launcher && !*cells[TASKS] && isnan(total) && largest >= fmax(0, observed->max_rss_bytes)) {
        sacct->tasks_assumed = true;
    }
    total = first_of(total, largest * fmax(tasks, nodes));
    keep_largest(&observed->max_rss_bytes, largest);
    keep_largest(&observed->peak_host_bytes_per_node, fmin(total, largest * ceil(tasks / nodes)));
    /* The batch step runs on the first node alone. */
    if (!(is_launcher && sacct->job_nodes > 1)) {
        keep_largest(&observed->peak_host_bytes, total);
    }
}

static void read_step(tc_reading *reading, const char *const *cells) {
    state *sacct = reading->state;
    keep_largest(&sacct->step_elapsed_s, elapsed_in(cells));
    keep_largest(&sacct->step_cpus, cpus_in(cells));
    if (tc_starts_with(cells[STATE], "OUT_OF")) {
        tc_observed_set_state(reading->observed, cells[STATE]);
    } else if (!*sacct->step_state) {
        snprintf(sacct->step_state, sizeof sacct->step_state, "%s", cells[STATE]);
    }
}

static void read_row(tc_reading *reading) {
    state *sacct = reading->state;
    const tc_columns *table = &sacct->table;
    const char *const *cells = table->cells;
    const char *id = *cells[ID] ? cells[ID] : cells[RAW_ID], *step = strchr(id, '.');
    bool is_launcher = step ? !tc_is_digit(step[1])
                            : strcmp(cells[NAME], "batch") == 0 || strcmp(cells[NAME], "extern") == 0;
    /* Without a whole id, a step shows by what its row has and lacks. */
    bool looks_like_step =
        is_launcher || (table->has[LIMIT] ? !*cells[LIMIT] : sacct->rows > 0 && *cells[MAX_RSS]);
    if (step || ((!*id || !whole(id)) && looks_like_step)) {
        read_step(reading, cells);
    } else {
        read_job(reading, cells, id);
    }
    read_usage(reading, cells, is_launcher);
    sacct->rows++;
    reading->name = "sacct";
}

static bool is_record(const tc_columns *table) {
    const char *const *cells = table->cells;
    if (table->has[ID] || table->has[RAW_ID]) {
        const char *id = *cells[ID] ? cells[ID] : cells[RAW_ID];
        return tc_is_digit(*id) && strchr("_.+| ", id[strspn(id, "0123456789")]);
    }
    return !isnan(elapsed_in(cells)) || tc_is_digit(*cells[MAX_RSS]) || tc_is_digit(*cells[ASKED_MEMORY]) ||
           strspn(cells[STATE], "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") > 5;
}

/* Clocks and sizes with a unit show that they are whole; other cells at the end of a cut line do not. */
static void drop_cut_cell(tc_columns *table, const char *line) {
    int field = table->last_field;
    const char *cell = field < 0 ? "" : table->cells[field];
    if (!*cell || !tc_ends_with(line, cell) || field == STATE || field == COMMENT) {
        return;
    }
    const char *colon = strrchr(cell, ':');
    bool is_size = field == MAX_RSS || field == ASKED_MEMORY;
    bool is_clock = colon && strlen(colon) >= 3 && (colon != strchr(cell, ':') || strchr(colon, '.'));
    bool is_count = field == CPUS || field == NODES || field == TASKS || field == ASKED_CPUS;
    if (!(is_size ? tc_is_letter(cell[strlen(cell) - 1]) : is_clock || is_count)) {
        table->cells[field] = "";
    }
}

static void follow(tc_reading *reading) {
    state *sacct = reading->state;
    const tc_log_line *line = reading->line;
    tc_row_fit fit = tc_columns_split(&sacct->table, line->text);
    if (fit == TC_ROW_FILLER) {
        return;
    }
    if (!is_record(&sacct->table)) {
        reading->following = line->text[0] == '#' || tc_starts_with(line->text, "sacct:");
    } else if (fit == TC_ROW_MISFIT && !line->may_be_cut) {
        tc_reading_fail(reading,
                        "this row does not line up with sacct's header; run sacct again with --parsable2");
    } else if (fit != TC_ROW_MISFIT) {
        if (line->may_be_cut) {
            drop_cut_cell(&sacct->table, line->text);
        }
        read_row(reading);
    }
}

static void take_header(tc_reading *reading, tc_pattern *match) {
    (void)match;
    state *sacct = reading->state;
    const char *text = reading->line->text;
    /* The command that made the table, pasted above it, names the same columns. */
    if (sacct->header_line != reading->line->number && !strpbrk(text, "=$") && !strstr(text, "sacct ") &&
        tc_columns_set_header(&sacct->table, text, headings, 2)) {
        reading->following = true;
    }
    sacct->header_line = reading->line->number;
}

static void start(tc_reading *reading) {
    state *sacct = reading->state;
    sacct->job_nodes = sacct->step_elapsed_s = sacct->step_cpus = NAN;
}

static void finish(tc_reading *reading) {
    state *sacct = reading->state;
    tc_observed *observed = reading->observed;
    if (isnan(observed->jobs)) {
        observed->elapsed_s = sacct->step_elapsed_s;
        observed->cpus = sacct->step_cpus;
        tc_observed_set_state(observed, sacct->step_state);
    }
    if (sacct->tasks_assumed && observed->cpus != 1) {
        tc_note(reading->line->notes, "%s gives no NTasks, so each step is taken as one task a node.",
                reading->line->file);
    }
    if (observed->jobs > 1) {
        tc_note(reading->line->notes, "%s lists %.0f jobs: the largest figures are used.",
                reading->line->file, observed->jobs);
    }
    tc_columns_free(&sacct->table);
}

static const tc_log_rule rules[] = {{"JobI", "(?i)\\bJobID", take_header},
                                    {"xRSS", "(?i)\\bMaxRSS\\b", take_header},
                                    {"qMem", "(?i)\\bReqMem\\b", take_header},
                                    {"Elap", "\\bElapsed(?:Raw)?\\b(?!:)", take_header},
                                    {""}};

const tc_log_format tc_log_sacct = {rules, sizeof(state), start, follow, finish};
