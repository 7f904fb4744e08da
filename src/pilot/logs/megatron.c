/* Megatron-LM and its forks. Each line gives the mean of the steps since the one before.
 *
 *      iteration  20/ 1000 | consumed samples: 80 | elapsed time per iteration (ms): 1354.9 | ...
 *     [Rank 3] (after 20 iterations) memory (MB) | allocated: 23215.1 | max allocated: 26204.6 | ... */
#include "pilot/logs/format.h"

#include <string.h>

typedef struct {
    double first_step;
    bool paused; /* to validate or save, which its times leave out */
} state;

/* The figure after a label, if the line goes on past it. */
static double figure_after(const char *text, const char *label) {
    const char *at = strstr(text, label);
    at = at ? tc_skip_spaces(at + strlen(label)) : "";
    double value = tc_scan_number(&at);
    return *at ? value : NAN;
}

static void take_iteration(tc_reading *reading, tc_pattern *match) {
    state *megatron = reading->state;
    tc_observed *observed = reading->observed;
    const char *text = reading->line->text;
    double step = tc_group_number(match, 1);
    double step_s = tc_group_number(match, 4) / (tc_group_length(match, 3) == 2 ? 1000 : 1);
    if (step == observed->steps_seen || (reading->line->may_be_cut && !*tc_match_end(match))) {
        return;
    }
    if (step < observed->steps_seen && step <= megatron->first_step) {
        tc_observed_restart(observed);
        tc_reading_note_restart(reading);
    }
    double count = fmax(1, step - observed->steps_seen);
    if (isnan(observed->log_lines)) {
        megatron->first_step = step;
        observed->first_step_s = step_s;
        observed->log_lines = 0;
    } else if (observed->log_lines == 1 && observed->steps.count == 1) {
        /* Only now is it known how many steps the first line stood for. */
        double first = fmin(count, megatron->first_step);
        observed->steps.laps[0] = (tc_lap){first, first * observed->first_step_s};
    }
    tc_pace_add(&observed->steps, count, count * step_s);
    reading->name = "Megatron";
    reading->line->known = true;
    observed->on_one_clock = !megatron->paused;
    observed->log_lines++;
    observed->last_at_s = reading->line->at_s;
    observed->steps_seen = step;
    observed->steps_planned = tc_group_number(match, 2);
    double batch = figure_after(text, "global batch size:");
    observed->samples_per_step = isnan(batch) ? observed->samples_per_step : batch;
    tc_scores_add(&observed->scores, "lm loss", (tc_score){figure_after(text, "lm loss:"), NAN, step});
}

static void take_pause(tc_reading *reading, tc_pattern *match) {
    (void)match;
    ((state *)reading->state)->paused = true;
    reading->observed->on_one_clock = false;
    reading->observed->has_untimed_pauses = true;
}

static void take_validation(tc_reading *reading, tc_pattern *match) {
    take_pause(reading, match);
    tc_scores_add(&reading->observed->scores, "validation lm loss",
                  (tc_score){tc_group_number(match, 2), NAN, tc_group_number(match, 1)});
}

/* Ranks print over each other, so one line may hold several reports. */
static void take_memory(tc_reading *reading, tc_pattern *match) {
    const tc_log_line *line = reading->line;
    tc_observed *observed = reading->observed;
    reading->name = "Megatron";
    do {
        double *peak =
            *tc_group(match, 1) == 'a' ? &observed->peak_gpu_bytes : &observed->peak_gpu_reserved_bytes;
        *peak = fmax(*peak, round(tc_group_number(match, 2) * TC_MIB));
    } while (tc_pattern_find(match, line->text, line->length, (size_t)(tc_match_end(match) - line->text)));
}

static const tc_log_rule rules[] = {
    {"apse", "iteration +(\\d+)/ *(\\d+) *\\|.{0,400}?elapsed time per iteration \\((ms|s)\\): *(\\d[\\d.]*)",
     take_iteration},
    {"s va", "loss at iteration (\\d+).{0,400}?loss value: (\\S+) ", take_validation},
    {"g ch", "saving checkpoint at iteration", take_pause},
    {"(MB)", "\\| max (allocated|reserved|cached): (\\d+\\.\\d*)", take_memory},
    {""}};

const tc_log_format tc_log_megatron = {rules, sizeof(state)};
