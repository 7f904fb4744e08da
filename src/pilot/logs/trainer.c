/* What Hugging Face's Trainer prints, with numbers bare (version 4) or quoted (5). tqdm.c reads its bar.
 *
 *     {'eval_loss': '4.302', 'eval_runtime': '0.1571', 'epoch': '3'} */
#include "pilot/logs/trainer.h"

#include "pilot/logs/bar.h"

#include <string.h>

#define EPOCH_ROUNDING 0.005 /* version 4 prints two decimals */

typedef struct {
    tc_text entry; /* waits for the bar that is redrawn after it, which tells its step */
    double epoch, step;
    bool cut, ended;
    double evaluated_step, evaluated_s, last_evaluated_s; /* the latest; in all; at that step */
} state;

void tc_trainer_add_summary(tc_observed *observed, double runtime_s, double steps_per_s,
                            double samples_per_s) {
    observed->total_s = runtime_s;
    observed->claimed_step_s = steps_per_s > 0 ? 1 / steps_per_s : NAN;
    /* Both rates have three decimals, so slow steps leave their ratio in doubt. */
    double samples = samples_per_s / steps_per_s, batch = fmax(1, observed->batch_size);
    if (isnan(observed->samples_per_step) && samples * 0.0005 / steps_per_s < batch / 2) {
        observed->samples_per_step = batch * round(samples / batch);
    }
}

void tc_trainer_notice_resume(tc_observed *observed, double step) {
    double counted = observed->total_s / observed->claimed_step_s;
    double rounding = 0.0005 * observed->total_s + 0.001 * counted;
    if (counted + rounding + 0.5 < step && isnan(observed->resumed_at_step)) {
        observed->steps_run = round(counted);
        observed->resumed_at_step = rounding < 0.5 ? step - observed->steps_run : NAN;
    }
}

double tc_trainer_whole_epochs(double epoch) {
    return floor(epoch + 0.015); /* accumulation leaves some runs ending at 2.99 */
}

static double value_of(const char *entry, const char *key) {
    const char *at = strstr(entry, key);
    return at ? tc_number_at(at + strlen(key) + strspn(at + strlen(key), "'\": ")) : NAN;
}

/* Each evaluation set prints its own entry. One before or after the training does not recur. */
static void count_evaluation(state *trainer, double step) {
    const char *entry = tc_text_string(&trainer->entry), *key = strstr(entry, "_runtime");
    double runtime_s = key && strstr(entry, "eval_") ? value_of(key, "_runtime") : NAN;
    if (runtime_s > 0 && step > 0 && !trainer->ended) {
        trainer->last_evaluated_s =
            runtime_s + (step == trainer->evaluated_step ? trainer->last_evaluated_s : 0);
        trainer->evaluated_s += runtime_s;
        trainer->evaluated_step = step;
    }
}

static void commit(tc_reading *reading, double step) {
    state *trainer = reading->state;
    if (reading->following) {
        trainer->step = step;
        count_evaluation(trainer, step);
        tc_scores_read(&reading->observed->scores, tc_text_string(&trainer->entry), trainer->cut,
                       trainer->epoch, step);
        tc_text_clear(&trainer->entry);
    }
    reading->following = false;
}

static void follow(tc_reading *reading) {
    const char *at = reading->line->text;
    tc_drawn_bar bar;
    if (tc_bar_scan(&bar, &at)) {
        commit(reading, bar.total == reading->line->bar_total ? bar.done : reading->line->bar_step);
    }
}

static void take_entry(tc_reading *reading, tc_pattern *match) {
    state *trainer = reading->state;
    const char *entry = tc_group(match, 1);
    /* The Trainer's epoch is a float or a string. A bare 0 is some other program's first. */
    const char *epoch = tc_group(match, 2);
    bool is_whole = !strchr("'\"", epoch[-1]) && strspn(epoch, "0123456789") == tc_group_length(match, 2);
    if (strstr(reading->line->text, "\"log_history\"") || (is_whole && entry[1] == '"')) {
        return;
    }
    commit(reading, reading->line->bar_step);
    reading->name = "Hugging Face Trainer";
    reading->line->bars_count_steps = true;
    trainer->epoch = tc_group_number(match, 2);
    reading->following = true;
    if (strstr(entry, "train_steps_per_second") || strstr(entry, "train_samples_per_second")) {
        tc_trainer_add_summary(reading->observed, value_of(entry, "train_runtime"),
                               value_of(entry, "train_steps_per_second"),
                               value_of(entry, "train_samples_per_second"));
        trainer->ended = true;
    } else {
        tc_text_puts(&trainer->entry, entry);
        trainer->cut = reading->line->may_be_cut;
    }
}

/* "Total optimization steps = 1,200", where logging is at the level of info. */
static void take_setting(tc_reading *reading, tc_pattern *match) {
    tc_observed *observed = reading->observed;
    double value = 0;
    for (const char *at = tc_group(match, 1); tc_is_digit(*at) || *at == ','; at++) {
        value = *at == ',' ? value : value * 10 + (*at - '0');
    }
    const char *name = tc_group(match, 0);
    *(tc_starts_with(name, "Num Epochs")           ? &observed->epochs_planned
      : tc_starts_with(name, "Instantaneous")      ? &observed->batch_size
      : tc_starts_with(name, "Total train")        ? &observed->samples_per_step
      : tc_starts_with(name, "Total optimization") ? &observed->steps_planned
                                                   : &observed->resumed_at_step) = value;
    reading->name = "Hugging Face Trainer";
    reading->line->bars_count_steps = true;
}

/* Standard output may be buffered, and then reaches the file long after the bar that it belongs to. */
static void place_by_epoch(tc_score *score, double steps_per_epoch) {
    double step = score->epoch * steps_per_epoch;
    if (!(fabs(score->step - step) <= 2 * EPOCH_ROUNDING * steps_per_epoch + 0.5)) {
        score->step = round(step);
    }
}

/* The closing rate is the planned steps over the run's time, to three decimals. */
static double count_without_bar(tc_observed *observed) {
    observed->steps_seen = observed->steps_planned;
    if (isnan(observed->steps_seen) && observed->total_s < 1000) {
        observed->steps_seen = round(observed->total_s / observed->claimed_step_s);
    } else if (isnan(observed->steps_seen)) {
        observed->step_s = observed->claimed_step_s;
    }
    return observed->steps_seen;
}

static void finish(tc_reading *reading) {
    state *trainer = reading->state;
    tc_observed *observed = reading->observed;
    commit(reading, reading->line->bar_step);
    tc_text_free(&trainer->entry);
    if (trainer->evaluated_s > 0) {
        /* The bar's clock shows an evaluation only once another step follows it. */
        bool followed = reading->line->bar_step > trainer->evaluated_step;
        observed->evaluations =
            (tc_evaluations){trainer->evaluated_step, trainer->evaluated_s,
                             trainer->evaluated_s - (followed ? 0 : trainer->last_evaluated_s)};
    }
    if (!(trainer->epoch > 0)) {
        return;
    }
    observed->epochs_seen = observed->epochs_done = tc_trainer_whole_epochs(trainer->epoch);
    if (trainer->ended && isnan(trainer->step)) {
        trainer->step = count_without_bar(observed);
    }
    tc_trainer_notice_resume(observed, trainer->step);
    if (trainer->epoch >= 50 * EPOCH_ROUNDING) {
        observed->steps_per_epoch = round(trainer->step / trainer->epoch);
    }
    for (size_t i = 0; trainer->ended && observed->steps_per_epoch > 0 && i < observed->scores.count; i++) {
        place_by_epoch(&observed->scores.metrics[i].lowest, observed->steps_per_epoch);
        place_by_epoch(&observed->scores.metrics[i].highest, observed->steps_per_epoch);
    }
    if (trainer->ended && reading->line->bar_total > 0) {
        observed->stopped_early = trainer->step < reading->line->bar_total;
    }
}

#define ENTRY(quote)                                                                                         \
    "(\\{" quote "(?:loss|eval_\\w+|train_\\w+)" quote ": ).*" quote "epoch" quote ": " quote                \
    "?([\\d.e-]+)" quote "?[,}]"

static const tc_log_rule rules[] = {
    {"och'", ENTRY("'"), take_entry},
    {"och\"", ENTRY("\""), take_entry},
    {"hs =", "Num Epochs = (\\d[\\d,]*)", take_setting},
    {"ce =", "Instantaneous batch size per device = (\\d[\\d,]*)", take_setting},
    {"n) =", "Total train batch size \\(w\\. parallel.{0,80}\\) = (\\d[\\d,]*)", take_setting},
    {"ps =", "Total optimization steps = (\\d[\\d,]*)", take_setting},
    {"l st", "(?:Continuing|Resuming) training from .{0,200}global step (\\d+)", take_setting},
    {""}};

const tc_log_format tc_log_trainer = {rules, sizeof(state), .follow = follow, .finish = finish};
