#include "pilot/logs/merge.h"

#include <stdlib.h>
#include <string.h>

/* It keeps what it knows besides the progress. */
static void overrule(tc_reading *loser, tc_reading *winner, bool same_training) {
    tc_observed *lost = loser->observed;
    lost->steps_planned = same_training ? lost->steps_planned : NAN;
    lost->steps_per_epoch = same_training ? lost->steps_per_epoch : NAN;
    tc_scores_merge(&winner->observed->scores, &lost->scores);
    tc_observed_restart(lost);
    lost->evaluations = (tc_evaluations){0};
    json_object_clear(lost->details);
    tc_observed_merge(winner->observed, lost);
    loser->name = NULL;
}

/* A log may have both a bar and lines of its own. Whichever accounts for more time is the training. */
void tc_choose_last_resort(tc_reading *general, tc_reading *bars) {
    if (!general->name || !bars->name || !tc_observed_is_timed(bars->observed)) {
        return;
    }
    double lines_s = tc_observed_timed_s(general->observed), bars_s = tc_observed_timed_s(bars->observed);
    if (lines_s > 1.03 * bars_s) {
        overrule(bars, general, bars_s > lines_s / 3);
    } else {
        bars->observed->on_one_clock |= general->observed->on_one_clock && lines_s > 0.9 * bars_s;
        overrule(general, bars, false);
    }
}

static double timed_s(const tc_observed *observed) {
    return tc_pace_sum(&observed->steps, 0, observed->steps.count).seconds;
}

/* Within a format the furthest run leads, so that the order of the files does not matter. */
static int compare_findings(const void *left, const void *right) {
    const tc_finding *a = left, *b = right;
    double keys[][2] = {{(double)b->format, (double)a->format},
                        {a->observed->epochs_done, b->observed->epochs_done},
                        {a->observed->steps_seen, b->observed->steps_seen},
                        {timed_s(a->observed), timed_s(b->observed)},
                        {a->observed->elapsed_s, b->observed->elapsed_s}};
    for (size_t i = 0; i < TC_COUNT_OF(keys); i++) {
        double first = fmax(-1, keys[i][0]), second = fmax(-1, keys[i][1]);
        if (first != second) {
            return first > second ? -1 : 1;
        }
    }
    return 0;
}

static const char *file_of(const tc_findings *found, const tc_finding *one) {
    const char *file = tc_json_get_string(json_array_get(found->sources, one->source), "file");
    return file ? file : "";
}

/* Whether `one` times another run than the leading file of its format, and not an earlier job of that. */
static bool is_rival(const tc_findings *found, const tc_finding *one, const tc_finding *leader,
                     const tc_observed *into) {
    return leader && leader->format == one->format && tc_observed_is_timed(one->observed) &&
           one->observed->last_epoch + 1 != into->first_epoch &&
           !strstr(file_of(found, one), "validation/") && !strstr(file_of(found, leader), "validation/");
}

bool tc_findings_report_meant_job(const tc_findings *found, const tc_log_wishes *asked) {
    for (size_t i = 0; i < found->count; i++) {
        if (found->items[i].format <= TC_FORMAT_seff &&
            tc_job_is_meant(asked, found->items[i].observed->job_id)) {
            return true;
        }
    }
    return false;
}

bool tc_job_is_meant(const tc_log_wishes *asked, const char *id) {
    return json_object_getn(asked->job_ids, id, strspn(id, "0123456789_")) ||
           json_object_getn(asked->job_ids, id, strspn(id, "0123456789"));
}

void tc_findings_merge(tc_findings *found, const tc_log_wishes *asked, tc_observed *into, json_t *notes) {
    if (found->count > 0) {
        qsort(found->items, found->count, sizeof(tc_finding), compare_findings);
    }
    const tc_finding *leader = NULL;
    bool timed_by_trainer = false, any_meant = tc_findings_report_meant_job(found, asked);
    for (size_t i = 0; i < found->count; i++) {
        const tc_finding *one = &found->items[i];
        bool last_resort = one->last_resort;
        const char *id = one->observed->job_id;
        if (one->format <= TC_FORMAT_seff && *id && !tc_job_is_meant(asked, one->observed->job_id) &&
            any_meant) {
            tc_note(notes, "%s is of another job, %s, and is not used.", file_of(found, one), id);
            continue;
        }
        if (*into->job_id && *id && tc_number_at(into->job_id) != tc_number_at(id)) {
            bool unmeant = one->format <= TC_FORMAT_seff && !(tc_job_is_meant(asked, into->job_id) &&
                                                              tc_job_is_meant(asked, one->observed->job_id));
            if (unmeant) {
                tc_observed_add_other_job(into, id);
            }
            tc_note(notes, "The files are of different jobs, %s and %s: the larger figures are used.",
                    into->job_id, id);
        }
        if (last_resort && (timed_by_trainer || (leader && leader->format != one->format))) {
            into->peak_gpu_bytes = fmax(into->peak_gpu_bytes, one->observed->peak_gpu_bytes);
            into->epochs_planned =
                isnan(into->epochs_planned) ? one->observed->epochs_planned : into->epochs_planned;
            continue;
        }
        if (is_rival(found, one, leader, into)) {
            tc_note(notes, "Several files time the training: %s got furthest, and sets the rate.",
                    file_of(found, leader));
        }
        leader = !leader && tc_observed_is_timed(one->observed) ? one : leader;
        timed_by_trainer = timed_by_trainer || (!last_resort && tc_observed_is_timed(one->observed));
        tc_observed_merge(into, one->observed);
    }
}
