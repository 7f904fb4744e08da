#include "pilot/logs/groups.h"

#include "base/units.h"

#include <stdlib.h>
#include <string.h>

#define WATCH_RESOLUTION_S 0.005

/* A name that ends in an underscore takes a unit: step_s, step_ms, gpu_gib. */
static const char *const names[TC_MARK_FIGURES] = {
    "epoch",         "begun_epoch", "epochs",      "step",           "steps",      "batch",     "batches",
    "steps_done",    "work",        "pause_steps", "pause_last",     "steps_per_", "work_per_", "gpu_",
    "gpu_reserved_", "time",        "elapsed_",    "epoch_elapsed_", "epoch_",     "step_",     "avg_step_",
    "running_step_", "lap_",        "work_",       "pause_",         "eta_"};

/* Lines between those of progress that explain a gap: first a new job, then a pause within one. */
static const char event_words[] = "(?i)(\\bresum(?:ed|ing)\\b|\\brestor(?:ed|ing)\\b|\\brestart(?:ed|ing)\\b|"
                                  "\\brequeue|cancelled at )|val(?:id|u|\\b|_)|test|sav[ei]|checkpoint|ckpt";

static double unit_of(int figure, const char *word) {
    if (figure == TC_MARK_GPU || figure == TC_MARK_GPU_RESERVED) {
        return strcmp(word, "gib") == 0   ? TC_GIB
               : strcmp(word, "mib") == 0 ? TC_MIB
               : strcmp(word, "gb") == 0  ? 1e9
                                          : NAN;
    }
    return tc_time_unit_s(word, strlen(word));
}

static tc_group_use use_of(const char *name, int number) {
    for (int figure = 0; figure < TC_MARK_FIGURES; figure++) {
        size_t stem = strlen(names[figure]) - 1;
        bool takes_unit = names[figure][stem] == '_';
        bool bare = takes_unit && figure >= TC_MARK_ELAPSED && strlen(name) == stem;
        if (takes_unit ? bare && strncmp(name, names[figure], stem) == 0 : strcmp(name, names[figure]) == 0) {
            return (tc_group_use){number, figure, 1, name};
        }
        if (takes_unit && tc_starts_with(name, names[figure]) && unit_of(figure, name + stem + 1) > 0) {
            return (tc_group_use){number, figure, unit_of(figure, name + stem + 1), name};
        }
    }
    return (tc_group_use){number, -1, 1, name};
}

tc_groups *tc_groups_new(tc_reading *reading) {
    tc_log_line *line = reading->line;
    tc_groups *groups = calloc(1, sizeof *groups);
    tc_status status = groups && tc_progress_init(&groups->progress)
                           ? tc_pattern_compile(&groups->events, event_words, line->err)
                           : tc_no_memory(line->err);
    if (status != TC_OK) {
        line->status = status;
        tc_groups_free(groups);
        return NULL;
    }
    groups->gpu_bytes = groups->gpu_reserved_bytes = NAN;
    return groups;
}

void tc_groups_free(tc_groups *groups) {
    if (!groups) {
        return;
    }
    for (size_t i = 0; i < groups->count; i++) {
        tc_pattern_free(groups->patterns[i].compiled);
    }
    tc_pattern_free(groups->events);
    tc_progress_free(&groups->progress);
    free(groups);
}

tc_line_pattern *tc_groups_add(tc_groups *groups, tc_reading *reading, const char *source) {
    tc_log_line *line = reading->line;
    if (line->status == TC_OK) {
        line->status = groups->count < TC_MOST_PATTERNS
                           ? tc_pattern_compile(&groups->patterns[groups->count].compiled, source, line->err)
                           : tc_bad_input(line->err, "give at most %d patterns", TC_MOST_PATTERNS);
    }
    if (line->status != TC_OK) {
        return NULL;
    }
    tc_line_pattern *pattern = &groups->patterns[groups->count++];
    const char *name;
    for (int number; (name = tc_pattern_name(pattern->compiled, pattern->use_count, &number));) {
        if (pattern->use_count == TC_MOST_GROUPS) {
            line->status = tc_bad_input(line->err, "a pattern may name at most %d groups", TC_MOST_GROUPS);
            return NULL;
        }
        int figure = (pattern->uses[pattern->use_count++] = use_of(name, number)).figure;
        pattern->counts |= figure == TC_MARK_EPOCH || figure == TC_MARK_BEGUN_EPOCH ||
                           figure == TC_MARK_STEP || figure == TC_MARK_BATCH;
        pattern->timed |= figure == TC_MARK_STEP_RATE || figure == TC_MARK_WORK_RATE ||
                          (figure >= TC_MARK_TIME && figure < TC_MARK_PAUSE_S && figure != TC_MARK_EPOCH_S);
    }
    return pattern;
}

/* A comma is between thousands where it can be, and otherwise before decimals. */
static double read_number(const char *text) {
    const char *at = text;
    double resolution, value = tc_scan_grouped(&at, &resolution);
    if (*at == ',') {
        at = text;
        value = tc_scan_duration(&at, 1).seconds;
    }
    return !*at || tc_parse_count(text, &value) ? value : NAN;
}

static double read_figure(tc_groups *groups, tc_mark *mark, const tc_group_use *use, const char *text) {
    if (use->figure < TC_MARK_TIME) {
        bool is_rate = use->figure == TC_MARK_STEP_RATE || use->figure == TC_MARK_WORK_RATE;
        return read_number(text) * (is_rate ? 1 / use->unit : use->unit);
    }
    const char *at = text;
    tc_time_read read = use->figure == TC_MARK_TIME ? tc_wall_clock_read(&groups->clock, text)
                                                    : tc_scan_duration(&at, use->unit);
    if (use->figure <= TC_MARK_EPOCH_ELAPSED) {
        mark->resolution_s = read.resolution_s;
    } else if (use->figure >= TC_MARK_STEP_S && use->figure <= TC_MARK_LAP_S) {
        mark->rounding_s = fmax(0, read.resolution_s / 2);
    }
    return use->figure == TC_MARK_TIME || !*tc_skip_spaces(at) || tc_parse_duration(text, &read.seconds)
               ? read.seconds
               : NAN;
}

/* False if the line's end may have cut a figure short. */
static bool read_mark(tc_mark *mark, tc_groups *groups, tc_reading *reading, const tc_log_line *line) {
    const tc_line_pattern *pattern = &groups->patterns[mark->pattern];
    for (const tc_group_use *use = pattern->uses; use < pattern->uses + pattern->use_count; use++) {
        char text[64];
        tc_group_copy(text, sizeof text, pattern->compiled, use->number);
        if (use->figure < 0 || !*text) {
            continue;
        }
        size_t length = tc_group_length(pattern->compiled, use->number);
        if (line->may_be_cut && !groups->users_own && !tc_group(pattern->compiled, use->number)[length] &&
            !tc_ends_with(text, "s")) {
            return false;
        }
        double value = read_figure(groups, mark, use, text);
        mark->figure[use->figure] = value >= 0 ? value : NAN;
        if (!(value >= 0) && groups->users_own && !line->may_be_cut) {
            tc_reading_fail(reading, "the group %s matched \"%s\", which is no %s; narrow the pattern",
                            use->name, text, use->figure >= TC_MARK_TIME ? "time" : "count");
        }
    }
    return true;
}

static void read_metrics(tc_groups *groups, const tc_line_pattern *pattern, const tc_mark *mark) {
    const tc_progress *progress = &groups->progress;
    double epoch = fmax(progress->epoch, progress->current.number);
    double step = progress->within_epochs ? NAN : progress->step;
    for (const tc_group_use *use = pattern->uses; use < pattern->uses + pattern->use_count; use++) {
        char text[64];
        if (use->figure < 0 && tc_group(pattern->compiled, use->number)) {
            tc_group_copy(text, sizeof text, pattern->compiled, use->number);
            tc_scores_add(&groups->scores, *pattern->metric ? pattern->metric : use->name,
                          (tc_score){read_number(text), epoch, step});
        }
    }
    groups->gpu_bytes = fmax(groups->gpu_bytes, round(mark->figure[TC_MARK_GPU]));
    groups->gpu_reserved_bytes = fmax(groups->gpu_reserved_bytes, round(mark->figure[TC_MARK_GPU_RESERVED]));
}

static void take_match(tc_groups *groups, tc_reading *reading, const tc_log_line *line, size_t index) {
    const tc_line_pattern *pattern = &groups->patterns[index];
    tc_mark mark = {.watched_s = line->at_s, .pattern = index};
    for (int i = 0; i < TC_MARK_FIGURES; i++) {
        mark.figure[i] = NAN;
    }
    if (!read_mark(&mark, groups, reading, line)) {
        return;
    }
    if (!isnan(line->at_s) && (groups->trust_watch || !pattern->timed)) {
        mark.figure[TC_MARK_ELAPSED] = NAN;
        mark.figure[TC_MARK_TIME] = line->at_s;
        mark.resolution_s = WATCH_RESOLUTION_S;
    }
    if (!*pattern->metric) {
        tc_progress_add(&groups->progress, &mark);
    }
    if (!line->may_be_cut || groups->users_own || *tc_match_end(pattern->compiled)) {
        read_metrics(groups, pattern, &mark);
    }
}

void tc_groups_read(tc_groups *groups, tc_reading *reading, const tc_log_line *line) {
    bool counted = false;
    for (size_t i = 0; i < groups->count; i++) {
        tc_line_pattern *pattern = &groups->patterns[i];
        if (counted && pattern->counts && !groups->users_own) {
            continue;
        }
        if (tc_pattern_find(pattern->compiled, line->text, line->length, 0)) {
            groups->matched = true;
            counted = counted || pattern->counts;
            take_match(groups, reading, line, i);
        } else if (groups->users_own && tc_pattern_gave_up(pattern->compiled)) {
            tc_reading_fail(reading,
                            "pattern %zu takes too many tries on this line; avoid repeats within repeats",
                            i + 1);
        }
    }
    if (!counted && tc_pattern_find(groups->events, line->text, line->length, 0)) {
        *(tc_group(groups->events, 1) ? &groups->progress.saw_restart : &groups->progress.saw_chore) = true;
    }
}

void tc_groups_finish(tc_groups *groups, tc_reading *reading) {
    tc_observed *observed = reading->observed;
    if (groups && groups->matched) {
        tc_progress_finish(&groups->progress, observed, tc_reading_notes(reading));
        observed->scores = groups->scores;
        observed->peak_gpu_reserved_bytes = groups->gpu_reserved_bytes;
        observed->peak_gpu_bytes = isnan(groups->gpu_bytes) ? groups->gpu_reserved_bytes : groups->gpu_bytes;
        if (groups->progress.restarted) {
            tc_reading_note_restart(reading);
        }
    }
    tc_groups_free(groups);
}
