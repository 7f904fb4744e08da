#include "pilot/logs.h"

#include "base/files.h"
#include "base/memory.h"
#include "pilot/logs/events.h"
#include "pilot/logs/merge.h"
#include "pilot/logs/tfrecord.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const tc_log_format *const formats[] = {
#define FORMAT(name) &tc_log_##name,
#include "pilot/logs/formats.def"
#undef FORMAT
};

enum {
    FORMATS = TC_COUNT_OF(formats),
    CUE_BYTES = 4,
    MOST_RULES = 64, /* the bits of a set */
    SLOTS = 1 << 16,
    MOST_DEPTH = 6,
    MOST_FILES = 4096,
    MOST_PIECE = 1 << 20
};

typedef struct {
    const tc_log_rule *row;
    size_t format;
    tc_pattern *pattern; /* compiled when first needed */
} rule;

struct tc_logs {
    rule rules[MOST_RULES];
    size_t rule_count;
    /* Four bytes of a line hash to a slot, which picks the set of rules that have them as their cue. */
    uint8_t slots[SLOTS];
    uint64_t cued[MOST_RULES + 1];
    /* A cue holds three pairs of bytes, so only every third pair of a line need be looked up here first. */
    bool in_a_cue[SLOTS];

    tc_log_wishes asked;
    tc_log_line line;
    tc_reading readings[FORMATS];
    tc_text piece; /* the start of a line that is still arriving */
    tc_error error;

    tc_findings found;
};

static size_t slot_of(const char *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return ((word | 0x20202020U) * 2654435761U) >> 16;
}

static size_t pair_of(const char *bytes) {
    uint16_t pair;
    memcpy(&pair, bytes, sizeof pair);
    return pair | 0x2020U;
}

static void add_rule(tc_logs *logs, const tc_log_rule *row, size_t format) {
    for (size_t at = 0; at + 1 < CUE_BYTES; at++) {
        logs->in_a_cue[pair_of(row->cue + at)] = true;
    }
    uint8_t *slot = &logs->slots[slot_of(row->cue)];
    *slot = *slot ? *slot : (uint8_t)(logs->rule_count + 1);
    logs->cued[*slot] |= UINT64_C(1) << logs->rule_count;
    logs->rules[logs->rule_count++] = (rule){row, format};
}

tc_status tc_logs_new(tc_logs **out, tc_log_wishes asked, json_t *notes, tc_error *err) {
    tc_logs *logs = calloc(1, sizeof *logs);
    if (!logs || !(logs->found.sources = json_array())) {
        free(logs);
        return tc_no_memory(err);
    }
    logs->asked = asked;
    logs->line = (tc_log_line){.asked = &logs->asked, .notes = notes, .err = &logs->error};
    for (size_t i = 0; i < FORMATS; i++) {
        for (const tc_log_rule *row = formats[i]->rules; row && row->take; row++) {
            if (logs->rule_count == MOST_RULES) {
                tc_logs_free(logs);
                return tc_fail(err, TC_FAILED, "the log formats have more than %d rules", MOST_RULES);
            }
            if (strlen(row->cue) != CUE_BYTES) {
                tc_logs_free(logs);
                return tc_fail(err, TC_FAILED, "a log format's cue \"%s\" is not four bytes long", row->cue);
            }
            add_rule(logs, row, i);
        }
    }
    *out = logs;
    return TC_OK;
}

void tc_logs_free(tc_logs *logs) {
    if (!logs) {
        return;
    }
    for (size_t i = 0; i < logs->rule_count; i++) {
        tc_pattern_free(logs->rules[i].pattern);
    }
    for (size_t i = 0; i < logs->found.count; i++) {
        tc_observed_free(logs->found.items[i].observed);
    }
    free(logs->found.items);
    tc_text_free(&logs->piece);
    json_decref(logs->found.sources);
    free(logs);
}

void tc_reading_fail(tc_reading *reading, const char *format, ...) {
    tc_log_line *line = reading->line;
    if (line->status != TC_OK) {
        return;
    }
    tc_text message = {0};
    va_list args;
    va_start(args, format);
    tc_text_vprintf(&message, format, args);
    va_end(args);
    line->status = tc_bad_input(line->err, "%s:%zu: %s", line->file, line->number, tc_text_string(&message));
    tc_text_free(&message);
}

json_t *tc_reading_notes(const tc_reading *reading) {
    return reading->notes ? reading->notes : reading->line->notes;
}

void tc_reading_note_restart(tc_reading *reading) {
    if (!reading->line->noted_restart) {
        tc_note(tc_reading_notes(reading), "%s starts again from the beginning: only its last run is read.",
                reading->line->file);
    }
    reading->line->noted_restart = !reading->notes;
}

void tc_reading_add_epoch(tc_reading *reading, tc_epoch epoch) {
    if (tc_observed_add_epoch(reading->observed, epoch)) {
        tc_reading_note_restart(reading);
    }
}

bool tc_logs_begin(tc_logs *logs, const char *name) {
    tc_log_line *line = &logs->line;
    *line = (tc_log_line){name, "", .at_s = NAN, NAN, NAN, line->asked, line->notes, .err = line->err};
    for (size_t i = 0; i < FORMATS; i++) {
        tc_reading *reading = &logs->readings[i];
        *reading = (tc_reading){line, tc_observed_new(), calloc(1, formats[i]->state_size + 1)};
        if (!reading->observed || !reading->state) {
            line->status = tc_no_memory(line->err);
        } else if (formats[i]->start) {
            formats[i]->start(reading);
        }
    }
    return line->status == TC_OK;
}

static uint64_t find_cues(const tc_logs *logs, const char *text, size_t length) {
    uint64_t cued = 0;
    for (size_t from = 0; from + CUE_BYTES <= length; from += 3) {
        if (logs->in_a_cue[pair_of(text + from + 2)]) {
            for (size_t at = from; at < from + 3 && at + CUE_BYTES <= length; at++) {
                cued |= logs->cued[logs->slots[slot_of(text + at)]];
            }
        }
    }
    return cued;
}

static void take_line(tc_logs *logs) {
    tc_log_line *line = &logs->line;
    line->taken = line->known;
    for (size_t i = 0; i < FORMATS; i++) {
        if (logs->readings[i].following) {
            formats[i]->follow(&logs->readings[i]);
        }
    }
    for (uint64_t cued = find_cues(logs, line->text, line->length); cued && line->status == TC_OK;
         cued &= cued - 1) {
        rule *one = &logs->rules[__builtin_ctzll(cued)];
        if (!one->pattern) {
            line->status = tc_pattern_compile(&one->pattern, one->row->pattern, line->err);
        }
        if (one->pattern && tc_pattern_find(one->pattern, line->text, line->length, 0)) {
            one->row->take(&logs->readings[one->format], one->pattern);
        }
    }
    if (!line->taken && line->status == TC_OK) {
        tc_log_general.take_rest(&logs->readings[TC_FORMAT_general]);
    }
}

static char *skip_our_stamp(tc_log_line *line, char *text) {
    const char *at = text + 1;
    double at_s = *text == '[' && *at == '+' ? tc_scan_number(&at) : NAN;
    if (isnan(at_s) || !tc_starts_with(at, "s] ")) {
        return text;
    }
    line->at_s = at_s;
    return text + (at - text) + strlen("s] ");
}

static void take_lines(tc_logs *logs, tc_lines *lines) {
    tc_log_line *line = &logs->line;
    char *text;
    while (line->status == TC_OK && (line->status = tc_lines_next(lines, &text, line->err)) == TC_OK &&
           text) {
        line->number++;
        text = skip_our_stamp(line, text);
        /* Copied from less or vi, a carriage return is spelt out. */
        for (char *next; text; text = next ? next + strlen("^M") : NULL) {
            next = strstr(text, "^M");
            line->text = text;
            line->length = next ? (size_t)(next - text) : strlen(text);
            line->may_be_cut = !next && tc_lines_unfinished(lines);
            text[line->length] = '\0';
            if (*tc_skip_spaces(text)) {
                take_line(logs);
            }
        }
    }
    line->text = "";
    line->length = 0;
    tc_lines_close(lines);
}

static void take_piece(tc_logs *logs, size_t size) {
    tc_text *piece = &logs->piece;
    tc_log_line *line = &logs->line;
    tc_lines *lines;
    if (size == 0) {
        return;
    }
    if (line->status == TC_OK &&
        (line->status = tc_lines_from_memory(&lines, piece->data, size, line->file, line->err)) == TC_OK) {
        tc_lines_allow_stray_bytes(lines);
        take_lines(logs, lines);
    }
    piece->length -= size;
    memmove(piece->data, piece->data + size, piece->length + 1);
}

void tc_logs_feed(tc_logs *logs, const char *bytes, size_t size, double at_s) {
    tc_text *piece = &logs->piece;
    /* A bar is ended by the return that starts the next one, but belongs to the moment when it was drawn. */
    if (size > 0 && *bytes == '\r' && piece->length > 0) {
        tc_text_puts(piece, "\n");
        take_piece(logs, piece->length);
    }
    size_t before = piece->length;
    tc_text_append(piece, bytes, size);
    size_t whole = piece->length;
    while (whole > before && piece->data[whole - 1] != '\n' && piece->data[whole - 1] != '\r') {
        whole--;
    }
    logs->line.at_s = at_s;
    take_piece(logs, whole > before ? whole : piece->length > MOST_PIECE ? piece->length : 0);
}

static bool keep_finding(tc_logs *logs, tc_observed *observed, size_t format) {
    if (!tc_reserve(&logs->found.items, &logs->found.capacity, logs->found.count + 1, sizeof(tc_finding))) {
        return false;
    }
    logs->found.items[logs->found.count++] =
        (tc_finding){observed, format, json_array_size(logs->found.sources),
                     format < FORMATS && formats[format]->last_resort};
    return true;
}

static void add_source(tc_logs *logs, const char *name, json_t *found, bool empty) {
    json_array_append_new(logs->found.sources, json_pack("{sososb}", "file", tc_json_string(name), "formats",
                                                         found, "empty", empty));
}

tc_status tc_logs_end(tc_logs *logs, tc_error *err) {
    take_piece(logs, logs->piece.length);
    for (size_t i = 0; i < FORMATS; i++) {
        tc_reading *reading = &logs->readings[i];
        if (reading->observed && reading->state && formats[i]->finish) {
            formats[i]->finish(reading);
        }
    }
    tc_choose_last_resort(&logs->readings[TC_FORMAT_general], &logs->readings[TC_FORMAT_tqdm]);
    json_t *found = json_array();
    bool timed = false;
    for (size_t i = 0; i < FORMATS; i++) {
        tc_reading *reading = &logs->readings[i];
        bool useful = reading->name && !(timed && formats[i]->last_resort);
        if (useful && keep_finding(logs, reading->observed, i)) {
            timed = timed || tc_observed_is_timed(reading->observed);
            json_array_append_new(found, tc_json_string(reading->name));
            json_array_extend(logs->line.notes, reading->notes);
        } else {
            tc_observed_free(reading->observed);
        }
        json_decref(reading->notes);
        free(reading->state);
    }
    add_source(logs, logs->line.file, found, logs->line.number == 0);
    return logs->line.status == TC_OK ? TC_OK : tc_fail(err, logs->line.status, "%s", logs->error.message);
}

static tc_status check_room(const tc_logs *logs, const char *path, tc_error *err) {
    return json_array_size(logs->found.sources) < MOST_FILES
               ? TC_OK
               : tc_bad_input(err, "%s is over the limit of 4,096 files; name those of one run", path);
}

static tc_status read_events(tc_logs *logs, const char *path, tc_error *err) {
    TC_TRY(check_room(logs, path, err));
    tc_observed *observed = tc_observed_new();
    if (!observed || !keep_finding(logs, observed, FORMATS)) {
        tc_observed_free(observed);
        return tc_no_memory(err);
    }
    add_source(logs, path, json_pack("[s]", "TensorBoard events"), false);
    return tc_events_read(observed, path, logs->line.notes, err);
}

/* A link such as "latest" would count its run twice, or lead in a circle. */
static bool is_real_folder(const char *path) {
    struct stat facts;
    return lstat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static tc_status read_folder(tc_logs *logs, const char *folder, int depth, tc_error *err) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    tc_status status = TC_OK;
    for (int i = 0; i < count; i++) {
        tc_text joined = {0};
        tc_text_printf(&joined, "%s/%s", folder, entries[i]->d_name);
        const char *path = tc_text_string(&joined);
        if (status == TC_OK && entries[i]->d_name[0] != '.' && depth < MOST_DEPTH) {
            status = is_real_folder(path)        ? read_folder(logs, path, depth + 1, err)
                     : tc_is_tfrecord_file(path) ? read_events(logs, path, err)
                                                 : TC_OK;
        }
        tc_text_free(&joined);
        free(entries[i]);
    }
    free(entries);
    return status;
}

tc_status tc_logs_read_path(tc_logs *logs, const char *path, tc_error *err) {
    if (tc_is_folder(path)) {
        size_t before = logs->found.count;
        TC_TRY(read_folder(logs, path, 0, err));
        return logs->found.count > before
                   ? TC_OK
                   : tc_bad_input(err, "%s: this folder holds no TensorBoard event file; name a log in it",
                                  path);
    }
    if (tc_is_tfrecord_file(path)) {
        return read_events(logs, path, err);
    }
    tc_lines *lines;
    TC_TRY(check_room(logs, path, err));
    TC_TRY(tc_lines_open(&lines, path, err));
    tc_lines_allow_stray_bytes(lines);
    tc_logs_begin(logs, strcmp(path, "-") == 0 ? "standard input" : path);
    take_lines(logs, lines);
    return tc_logs_end(logs, err);
}

json_t *tc_logs_sources(const tc_logs *logs) {
    return logs->found.sources;
}

bool tc_logs_report_meant_job(const tc_logs *logs) {
    return tc_findings_report_meant_job(&logs->found, &logs->asked);
}

void tc_logs_merge(tc_logs *logs, tc_observed *into) {
    tc_findings_merge(&logs->found, &logs->asked, into, logs->line.notes);
}
