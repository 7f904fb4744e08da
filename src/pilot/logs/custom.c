/* The user's own patterns. The names of their groups say what each figure is; any other name is a metric. */
#include "base/units.h"
#include "pilot/logs/format.h"

#include <string.h>

enum { EPOCH, EPOCHS, STEP, STEPS, EPOCH_S, STEP_S, STEP_MS, ELAPSED, TIME, NAMES, MOST_PATTERNS = 16 };

static const char *const names[NAMES] = {"epoch",  "epochs",  "step",    "steps", "epoch_s",
                                         "step_s", "step_ms", "elapsed", "time"};

typedef struct {
    tc_pattern *patterns[MOST_PATTERNS];
    size_t count;
    tc_epoch epoch; /* under way, since several lines may tell of it */
    double step, step_at_s, watched_at_s;
    tc_scores scores;
    bool steps_start_over;
} state;

static int name_index(const char *name) {
    int index = 0;
    while (index < NAMES && strcmp(names[index], name) != 0) {
        index++;
    }
    return index;
}

static void start(tc_reading *reading) {
    state *own = reading->state;
    tc_log_line *line = reading->line;
    own->epoch = (tc_epoch){NAN, 1, NAN, 0, NAN};
    own->step = own->step_at_s = NAN;
    for (size_t i = 0; i < json_array_size(line->patterns) && line->status == TC_OK; i++) {
        const char *source = json_string_value(json_array_get(line->patterns, i));
        int group;
        line->status = i < MOST_PATTERNS ? tc_pattern_compile(&own->patterns[i], source, line->err)
                                         : tc_bad_input(line->err, "give at most %d patterns", MOST_PATTERNS);
        own->count += line->status == TC_OK;
        if (line->status == TC_OK && !tc_pattern_name(own->patterns[i], 0, &group)) {
            line->status = tc_bad_input(line->err,
                                        "the pattern \"%s\" names no group; write it like "
                                        "'epoch (?<epoch>\\d+) took (?<epoch_s>\\S+)'",
                                        source);
        }
    }
    reading->following = own->count > 0;
}

static double read_group(tc_reading *reading, const tc_pattern *match, int group, const char *name) {
    char text[64];
    tc_group_copy(text, sizeof text, match, group);
    int index = name_index(name);
    double value = NAN;
    if (!*text) {
        return NAN;
    }
    if (index == TIME) {
        value = isnan(tc_moment_at(text)) ? tc_clock_at(text) : tc_moment_at(text);
    } else if (index == EPOCH_S || index == STEP_S || index == ELAPSED ? !tc_parse_duration(text, &value)
                                                                       : !tc_parse_count(text, &value)) {
        value = NAN;
    }
    if (index < NAMES && !(value >= 0) && !reading->line->may_be_cut) {
        tc_reading_fail(reading, "the group %s matched \"%s\", which is no %s; narrow the pattern%s", name,
                        text, index >= EPOCH_S ? "time" : "count",
                        index == TIME ? " to a date that starts with its year, or to the clock alone" : "");
    }
    return value;
}

static void commit_epoch(tc_reading *reading) {
    state *own = reading->state;
    if (!isnan(own->epoch.number)) {
        tc_reading_add_epoch(reading, own->epoch);
    }
}

static void take_epoch(tc_reading *reading, const double *figures, double at_s) {
    state *own = reading->state;
    double number = figures[EPOCH];
    if (isnan(number)) {
        number = isnan(own->epoch.seconds) ? fmax(1, own->epoch.number) : own->epoch.number + 1;
    }
    if (floor(number) != own->epoch.number) {
        commit_epoch(reading);
        own->epoch = (tc_epoch){floor(number), 1, NAN, 0, NAN};
    }
    own->epoch.seconds = isnan(figures[EPOCH_S]) ? own->epoch.seconds : figures[EPOCH_S];
    own->epoch.at_s = fmax(own->epoch.at_s, at_s);
    /* A clock that counts from the start times the first epoch too. */
    if (!(reading->observed->epochs_seen > 0) && isnan(figures[EPOCH_S]) && number <= 1 &&
        !isnan(figures[ELAPSED])) {
        own->epoch.seconds = figures[ELAPSED];
    }
}

static void take_step(tc_reading *reading, const double *figures, double at_s) {
    state *own = reading->state;
    tc_observed *observed = reading->observed;
    double step = isnan(figures[STEP]) ? fmax(0, own->step) + 1 : figures[STEP];
    double count = isnan(own->step) ? 1 : step - own->step;
    double each_s = isnan(figures[STEP_S]) ? figures[STEP_MS] / 1000 : figures[STEP_S];
    double seconds = isnan(each_s) ? at_s - own->step_at_s : count * each_s;
    own->steps_start_over = own->steps_start_over || count < 0;
    if (count < 0) {
        observed->steps_per_epoch = own->step;
    }
    if (count != 0) {
        tc_pace_add(&observed->steps, count, seconds);
        own->step_at_s = at_s;
    }
    own->step = observed->steps_seen = step;
}

static void take_match(tc_reading *reading, const tc_pattern *match) {
    state *own = reading->state;
    tc_observed *observed = reading->observed;
    double figures[NAMES];
    for (int i = 0; i < NAMES; i++) {
        figures[i] = NAN;
    }
    const char *name;
    int group;
    for (size_t i = 0; (name = tc_pattern_name(match, i, &group)); i++) {
        if (name_index(name) < NAMES) {
            figures[name_index(name)] = read_group(reading, match, group, name);
        }
    }
    double at_s = !isnan(figures[ELAPSED]) ? figures[ELAPSED]
                  : !isnan(figures[TIME])  ? figures[TIME]
                                           : reading->line->at_s;
    if (!isnan(figures[EPOCH]) || !isnan(figures[EPOCH_S])) {
        take_epoch(reading, figures, at_s);
    }
    if (!isnan(figures[STEP]) || !isnan(figures[STEP_S]) || !isnan(figures[STEP_MS])) {
        take_step(reading, figures, at_s);
    }
    observed->epochs_planned = fmax(observed->epochs_planned, figures[EPOCHS]);
    observed->steps_planned = fmax(observed->steps_planned, figures[STEPS]);
    own->watched_at_s = reading->line->at_s;
    for (size_t i = 0; (name = tc_pattern_name(match, i, &group)); i++) {
        tc_metric *metric =
            name_index(name) == NAMES ? tc_scores_metric(&own->scores, name, strlen(name)) : NULL;
        tc_metric_add(metric, (tc_score){metric ? read_group(reading, match, group, name) : NAN,
                                         own->epoch.number, own->step});
    }
}

static void follow(tc_reading *reading) {
    state *own = reading->state;
    const tc_log_line *line = reading->line;
    for (size_t i = 0; i < own->count; i++) {
        if (tc_pattern_find(own->patterns[i], line->text, line->length, 0)) {
            reading->name = "your pattern";
            take_match(reading, own->patterns[i]);
        } else if (tc_pattern_gave_up(own->patterns[i])) {
            tc_reading_fail(reading,
                            "pattern %zu takes too many tries on this line; avoid repeats within repeats",
                            i + 1);
        }
    }
}

/* Where steps count within an epoch, the last epoch may be unfinished, and `steps` is an epoch's length. */
static void settle_steps(tc_reading *reading) {
    state *own = reading->state;
    tc_observed *observed = reading->observed;
    bool within = own->steps_start_over && !isnan(own->epoch.number);
    if (within && !isnan(observed->steps_planned)) {
        observed->steps_per_epoch = observed->steps_planned;
    }
    if (isnan(own->step) || (within && own->step >= 0.95 * observed->steps_per_epoch) ||
        !isnan(own->epoch.seconds)) {
        commit_epoch(reading);
    }
    if (within) {
        observed->steps_planned = observed->steps_seen = NAN;
    }
}

static void finish(tc_reading *reading) {
    state *own = reading->state;
    tc_observed *observed = reading->observed;
    settle_steps(reading);
    observed->last_at_s = own->watched_at_s;
    observed->scores = own->scores;
    /* The user asked for these metrics, whatever they are called. */
    if (observed->scores.count > 0 && !tc_scores_judge(&observed->scores, NULL)) {
        observed->scores.metrics[0].chosen = true;
    }
    for (size_t i = 0; i < own->count; i++) {
        tc_pattern_free(own->patterns[i]);
    }
}

const tc_log_format tc_log_custom = {NULL, sizeof(state), start, follow, finish};
