/* The Trainer's trainer_state.json, from a checkpoint or from the end of a run. */
#include "pilot/logs/document.h"
#include "pilot/logs/trainer.h"

#include <string.h>

/* A resumed run's closing loss is the sum over the steps that it took, over the steps of the whole run. So
 * the logged losses, added up from the end, reach it at the step where it resumed. */
static double steps_behind_loss(const json_t *history, double mean_loss, double steps) {
    double sum = 0, later_step = NAN, later_loss = NAN, last_step = NAN;
    for (size_t i = json_array_size(history); i-- > 0;) {
        const json_t *entry = json_array_get(history, i);
        double loss = tc_json_get_number(entry, "loss"), step = tc_json_get_number(entry, "step");
        if (isnan(loss)) {
            continue;
        }
        last_step = fmax(last_step, step);
        sum += isnan(later_loss) ? loss * (steps - step) : later_loss * (later_step - step);
        if (fabs(sum - mean_loss * steps) <= (last_step == steps ? 1e-3 : 1e-2) * sum && step < steps) {
            return steps - step;
        }
        later_step = step, later_loss = loss;
    }
    return NAN;
}

static void read_entry(tc_reading *reading, const json_t *state, json_t *entry) {
    tc_observed *observed = reading->observed;
    double step = tc_json_get_number(entry, "step"), epoch = tc_json_get_number(entry, "epoch");
    if (json_object_get(entry, "train_samples_per_second")) {
        tc_trainer_add_summary(observed, tc_json_get_number(entry, "train_runtime"),
                               tc_json_get_number(entry, "train_steps_per_second"),
                               tc_json_get_number(entry, "train_samples_per_second"));
        observed->stopped_early = step < observed->steps_planned;
        observed->steps_run = steps_behind_loss(json_object_get(state, "log_history"),
                                                tc_json_get_number(entry, "train_loss"), step);
        tc_trainer_notice_resume(observed, step);
        return;
    }
    const char *name;
    json_t *value;
    json_object_foreach(entry, name, value) {
        tc_metric *metric =
            json_is_number(value) ? tc_scores_metric(&observed->scores, name, strlen(name)) : NULL;
        tc_metric_add(metric, (tc_score){json_number_value(value), epoch, step});
        if (metric && tc_starts_with(name, "eval_") &&
            json_number_value(value) == tc_json_get_number(state, "best_metric")) {
            metric->chosen = true;
        }
    }
}

static void read_state(tc_reading *reading, const json_t *state) {
    tc_observed *observed = reading->observed;
    const json_t *history = json_object_get(state, "log_history");
    double epoch = tc_json_get_number(state, "epoch");
    reading->name = "Hugging Face Trainer state";
    observed->steps_seen = tc_json_get_number(state, "global_step");
    observed->steps_planned = tc_json_get_number(state, "max_steps");
    observed->epochs_planned = tc_json_get_number(state, "num_train_epochs");
    observed->epochs_seen = observed->epochs_done = tc_trainer_whole_epochs(epoch);
    observed->steps_per_epoch = epoch > 0 ? round(observed->steps_seen / epoch) : NAN;
    observed->batch_size = tc_json_get_number(state, "train_batch_size");
    observed->patience =
        tc_json_get_number(state, "stateful_callbacks.EarlyStoppingCallback.args.early_stopping_patience");
    if (isnan(observed->steps_seen)) {
        tc_reading_fail(reading, "global_step is not a number; use the file as the Trainer saved it");
    }
    for (size_t i = 0; i < json_array_size(history); i++) {
        read_entry(reading, state, json_array_get(history, i));
    }
    if (!isnan(observed->steps_run)) {
        tc_note(reading->line->notes, "%s shows a resumed run, which took only the last %.0f steps.",
                reading->line->file, observed->steps_run);
    }
}

static void start(tc_reading *reading) {
    reading->following = true;
}

static void follow(tc_reading *reading) {
    json_t *state = tc_document_follow(reading->state, reading, "\"log_history\"");
    if (state) {
        read_state(reading, state);
        json_decref(state);
    }
}

static void finish(tc_reading *reading) {
    tc_document_finish(reading->state, reading);
}

const tc_log_format tc_log_trainer_state = {NULL, sizeof(tc_document), start, follow, finish};
