/* sacct's tables, with any columns, lined up or separated. */
#include "pilot/logs/columns.h"
#include "pilot/logs/sacct_records.h"

#include <string.h>

/* In the order of the cells. The last are not read, but show that a line is sacct's header. */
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
    tc_sacct_records records;
    size_t header_line;
} state;

static bool is_record(const tc_columns *table) {
    const char *const *cells = table->cells;
    if (table->has[TC_SACCT_ID] || table->has[TC_SACCT_RAW_ID]) {
        const char *id = *cells[TC_SACCT_ID] ? cells[TC_SACCT_ID] : cells[TC_SACCT_RAW_ID];
        return tc_is_digit(*id) && strchr("_.+| ", id[strspn(id, "0123456789")]);
    }
    return !isnan(tc_sacct_elapsed_s(cells)) || tc_is_digit(*cells[TC_SACCT_MAX_RSS]) ||
           tc_is_digit(*cells[TC_SACCT_ASKED_MEMORY]) ||
           strspn(cells[TC_SACCT_STATE], "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") > 5;
}

/* Clocks and sizes with a unit show that they are whole; other cells at the end of a cut line do not. */
static void drop_cut_cell(tc_columns *table, const char *line, tc_row_fit fit) {
    int field = table->last_field;
    const char *cell = field < 0 ? "" : table->cells[field];
    if (!*cell || !tc_ends_with(line, cell) || field == TC_SACCT_STATE || field == TC_SACCT_COMMENT) {
        return;
    }
    const char *colon = strrchr(cell, ':');
    bool is_size = field == TC_SACCT_MAX_RSS || field == TC_SACCT_ASKED_MEMORY;
    bool is_clock = colon && strlen(colon) >= 3 && (colon != strchr(cell, ':') || strchr(colon, '.'));
    bool is_count = field == TC_SACCT_CPUS || field == TC_SACCT_NODES || field == TC_SACCT_TASKS ||
                    field == TC_SACCT_ASKED_CPUS;
    bool looks_whole = is_size ? tc_is_letter(cell[strlen(cell) - 1]) : is_clock || is_count;
    if (!looks_whole || (fit == TC_ROW_SHORT && !is_clock)) {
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
    if (line->may_be_cut && fit != TC_ROW_WHOLE && tc_is_digit(*line->text)) {
        tc_note(line->notes, "%s ends within a row: a step that used more memory may be missing.",
                line->file);
    }
    if (!is_record(&sacct->table)) {
        reading->following = line->text[0] == '#' || tc_starts_with(line->text, "sacct:");
    } else if (fit == TC_ROW_MISFIT && !line->may_be_cut) {
        tc_reading_fail(reading,
                        "this row does not line up with sacct's header; run sacct again with --parsable2");
    } else if (fit != TC_ROW_MISFIT) {
        if (line->may_be_cut) {
            drop_cut_cell(&sacct->table, line->text, fit);
        }
        tc_sacct_add(&sacct->records, reading, sacct->table.cells, sacct->table.has[TC_SACCT_LIMIT]);
    }
}

static void take_header(tc_reading *reading, tc_pattern *match) {
    (void)match;
    state *sacct = reading->state;
    const char *text = reading->line->text;
    /* The command that made the table, or a sentence with figures, may name the same columns. */
    if (sacct->header_line != reading->line->number && !strpbrk(text, "=$0123456789") &&
        !strstr(text, "sacct ") && tc_columns_set_header(&sacct->table, text, headings, 2)) {
        /* Ids and names alone are squeue's, or a script's own words. */
        reading->following =
            memchr(&sacct->table.has[TC_SACCT_STATE], true, TC_SACCT_MINOR - TC_SACCT_STATE) != NULL;
    }
    sacct->header_line = reading->line->number;
}

static void finish(tc_reading *reading) {
    state *sacct = reading->state;
    tc_sacct_finish(&sacct->records, reading);
    tc_columns_free(&sacct->table);
}

static const tc_log_rule rules[] = {{"JobI", "(?i)\\bJobID", take_header},
                                    {"xRSS", "(?i)\\bMaxRSS\\b", take_header},
                                    {"qMem", "(?i)\\bReqMem\\b", take_header},
                                    {"Elap", "\\bElapsed(?:Raw)?\\b(?!:)", take_header},
                                    {""}};

const tc_log_format tc_log_sacct = {rules, sizeof(state), .follow = follow, .finish = finish};
