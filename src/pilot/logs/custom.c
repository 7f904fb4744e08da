/* The user's own patterns. */
#include "pilot/logs/groups.h"

typedef struct {
    tc_groups *groups;
} state;

static void start(tc_reading *reading) {
    state *own = reading->state;
    tc_log_line *line = reading->line;
    if (json_array_size(line->asked->patterns) == 0 || !(own->groups = tc_groups_new(reading))) {
        return;
    }
    own->groups->users_own = reading->following = true;
    for (size_t i = 0; i < json_array_size(line->asked->patterns); i++) {
        const char *source = json_string_value(json_array_get(line->asked->patterns, i));
        const tc_line_pattern *pattern = tc_groups_add(own->groups, reading, source);
        if (pattern && pattern->use_count == 0) {
            line->status = tc_bad_input(line->err,
                                        "the pattern \"%s\" names no group; write it like "
                                        "'epoch (?<epoch>\\d+) took (?<epoch_s>\\S+)'",
                                        source);
        }
    }
}

static void follow(tc_reading *reading) {
    tc_groups *groups = ((state *)reading->state)->groups;
    tc_groups_read(groups, reading, reading->line);
    reading->name = groups->matched ? "your pattern" : NULL;
    reading->line->known |= groups->progress.lines > 0 || !isnan(groups->progress.current.number);
}

static void finish(tc_reading *reading) {
    tc_scores *scores = &reading->observed->scores;
    tc_groups_finish(((state *)reading->state)->groups, reading);
    /* The user asked for these metrics, whatever they are called. */
    if (scores->count > 0 && !tc_scores_judge(scores, NULL)) {
        scores->metrics[0].chosen = true;
    }
}

const tc_log_format tc_log_custom = {NULL, sizeof(state), start, follow, finish};
