/* Any log that no other format takes. Its first lines are kept until they show their layout; that becomes a
 * set of patterns, which read those lines and all the rest. */
#include "pilot/general/programs.h"
#include "pilot/general/survey.h"
#include "pilot/logs/groups.h"

#include <stdio.h>
#include <string.h>

enum { LONGEST_LINE = 8192 };

#define LEAST_WATCHED_S 1.0 /* lines that all come within this were not printed by a training */

typedef struct {
    tc_window window;
    tc_groups *groups; /* NULL until the layout is known */
    tc_survey survey;
    char name[64];
} state;

/* Gives whether any of them counts the progress. */
static bool add_rows(tc_groups *groups, tc_reading *reading, const char *rows, json_t *shown) {
    bool counts = false;
    for (const char *row = rows; *row; row += strlen(row) + 1) {
        const tc_line_pattern *pattern = *row == '#' ? NULL : tc_groups_add(groups, reading, row);
        counts = counts || (pattern && pattern->counts);
        if (pattern && pattern->counts) {
            json_array_append_new(shown, tc_json_string(row));
        }
    }
    return counts;
}

static void add_survey(state *general, tc_reading *reading) {
    const tc_survey *survey = &general->survey;
    for (size_t i = 0; i < json_array_size(survey->patterns); i++) {
        tc_groups_add(general->groups, reading, json_string_value(json_array_get(survey->patterns, i)));
    }
}

static void add_metrics(state *general, tc_reading *reading) {
    const char *name;
    json_t *source;
    json_object_foreach(general->survey.metrics, name, source) {
        tc_line_pattern *pattern = tc_groups_add(general->groups, reading, json_string_value(source));
        if (pattern) {
            snprintf(pattern->metric, sizeof pattern->metric, "%s", name);
        }
    }
}

static void replay(state *general, tc_reading *reading) {
    const tc_window *window = &general->window;
    tc_log_line line = *reading->line;
    for (int i = 0; i < (int)window->count; i++) {
        const tc_kept_line *kept = &window->lines[i];
        line.text = tc_window_text(window, i);
        line.length = kept->length, line.number = kept->number;
        line.at_s = kept->at_s, line.may_be_cut = kept->may_be_cut;
        tc_groups_read(general->groups, reading, &line);
    }
}

/* A known program's own rows of progress go before what the survey found. */
static void adopt(state *general, tc_reading *reading, const tc_program *program) {
    tc_survey *survey = &general->survey;
    const tc_window *window = &general->window;
    json_t *rows = json_array();
    if (!(general->groups = tc_groups_new(reading))) {
        json_decref(rows);
        return;
    }
    if (add_rows(general->groups, reading, program->patterns, rows)) {
        json_array_clear(survey->readings);

        json_array_clear(survey->patterns);
        json_array_extend(survey->patterns, rows);
        general->groups->trust_watch =
            window->lines[window->count - 1].at_s - window->lines[0].at_s > LEAST_WATCHED_S;
    } else {
        add_survey(general, reading);
        general->groups->trust_watch = survey->by_watch;
    }
    add_rows(general->groups, reading, json_array_size(survey->patterns) > 0 ? program->common : "", NULL);
    add_metrics(general, reading);
    if (program->name) {
        json_array_clear(survey->assumed);
    }
    snprintf(general->name, sizeof general->name, "%s", program->name ? program->name : "an unknown layout");
    replay(general, reading);
    json_decref(rows);
}

/* A window that shows no timed progress may be a long preamble, so the next one gets its turn. */
static void study(state *general, tc_reading *reading, bool last) {
    tc_log_line *line = reading->line;
    tc_survey *survey = &general->survey;
    tc_program program = {0};
    tc_survey_free(survey);
    tc_status status = tc_window_sort(&general->window, line->err);
    status =
        status == TC_OK ? tc_survey_window(survey, &general->window, line->asked->metric, line->err) : status;
    status = status == TC_OK ? tc_program_find(&program, &general->window, line->err) : status;
    bool found = survey->timed || json_array_size(survey->readings) > 0 || program.name ||
                 (last && json_array_size(survey->patterns) > 0);
    line->status = status;
    if (status == TC_OK && found) {
        adopt(general, reading, &program);
    }
    tc_text_free(&program.file);
    tc_window_clear(&general->window);
}

static void take_rest(tc_reading *reading) {
    state *general = reading->state;
    tc_log_line *line = reading->line;
    if (line->length > LONGEST_LINE) {
        return;
    }
    if (general->groups) {
        tc_groups_read(general->groups, reading, line);
    } else if (!tc_window_keep(&general->window, line)) {
        line->status = tc_no_memory(line->err);
    } else if (tc_window_is_full(&general->window)) {
        study(general, reading, false);
    }
}

static void finish(tc_reading *reading) {
    state *general = reading->state;
    tc_log_line *line = reading->line;
    tc_observed *observed = reading->observed;
    const tc_survey *survey = &general->survey;
    if (general->window.count > 0 && !line->known && line->status == TC_OK) {
        study(general, reading, true);
    }
    if (general->groups && !line->known && json_array_size(survey->readings) > 0) {
        reading->name = "an unknown layout, with two readings";
        tc_observed_set_detail(observed, "readings", json_incref(survey->readings));
    } else if (general->groups && !line->known && general->groups->matched) {
        reading->name = general->name;
        reading->notes = json_incref(survey->assumed);
        tc_groups_finish(general->groups, reading);
        general->groups = NULL;
        if (json_array_size(survey->patterns) > 0) {
            tc_observed_set_detail(observed, "patterns", json_incref(survey->patterns));
        }
    }
    tc_groups_free(general->groups);
    tc_survey_free(&general->survey);
    tc_window_free(&general->window);
}

const tc_log_format tc_log_general = {NULL, sizeof(state), .finish = finish, .last_resort = true,
                                      .take_rest = take_rest};
