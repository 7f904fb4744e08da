/* A format is one row. Every line is offered to every format, since a job's output mixes several: a
 * trainer's bars, Slurm's messages, a report at the end. Each keeps its own findings. */
#ifndef TC_PILOT_LOGS_FORMAT_H
#define TC_PILOT_LOGS_FORMAT_H

#include "pilot/logs.h"
#include "pilot/pattern.h"
#include "base/scan.h"

#include <math.h>

/* What the formats of one file share. */
typedef struct tc_log_line {
    const char *file, *text;
    size_t number, length;
    bool may_be_cut;            /* it had no ending */
    double at_s;                /* when a watched program printed it; else NaN */
    double bar_step, bar_total; /* of the main progress bar, as last drawn */
    const tc_log_wishes *asked;
    json_t *notes;
    tc_status status;
    tc_error *err;
    bool bars_count_steps; /* a trainer has shown that its bar spans the whole run */
    bool noted_restart;
    bool taken; /* a format has read this line, so the general reader need not */
    bool known; /* nor any line of this file */
} tc_log_line;

/* One format's reading of one file. */
typedef struct tc_reading {
    tc_log_line *line;
    tc_observed *observed;
    void *state;      /* the format's own, zeroed */
    const char *name; /* of what it found, for people; NULL while it has found nothing */
    bool following;   /* it wants every line, for now */
    json_t *notes;    /* sentences that hold only if this reading is used; NULL to give them at once */
} tc_reading;

/* The pattern is tried only on lines that hold the cue, in either letter case. A log may have lost its line
 * ends, so a gap in a pattern needs a bound: .{0,200}, not .* */
typedef struct tc_log_rule {
    char cue[5]; /* four bytes */
    const char *pattern;
    void (*take)(tc_reading *reading, tc_pattern *match);
} tc_log_rule;

typedef struct tc_log_format {
    const tc_log_rule *rules; /* end with a zeroed one */
    size_t state_size;
    void (*start)(tc_reading *reading);
    void (*follow)(tc_reading *reading);    /* before any rule sees the line */
    void (*finish)(tc_reading *reading);    /* also frees what the state holds */
    bool last_resort;                       /* its times are used only if no other format has any */
    void (*take_rest)(tc_reading *reading); /* gets the lines that no format took */
} tc_log_format;

#define FORMAT(name) extern const tc_log_format tc_log_##name;
#include "pilot/logs/formats.def"
#undef FORMAT

/* Ends the reading of the file with a message that names the line. */
void tc_reading_fail(tc_reading *reading, const char *format, ...) TC_PRINTF(2, 3);

bool tc_job_is_meant(const tc_log_wishes *asked, const char *id);

/* Adds the epoch, and says so if another run has begun. */
void tc_reading_add_epoch(tc_reading *reading, tc_epoch epoch);
void tc_reading_note_restart(tc_reading *reading);
json_t *tc_reading_notes(const tc_reading *reading);

#endif
