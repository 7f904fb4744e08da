/* The time to ask for: set-up, the first epoch's extra, and the steady rate with a margin. */
#include "base/units.h"
#include "pilot/request.h"

#include <math.h>
#include <string.h>

#define BASE_MARGIN 0.08      /* for another node, a busier disk and checkpoints */
#define ONE_LAP_MARGIN 0.15   /* with one steady lap, there is no spread to go by */
#define NO_LAP_MARGIN 0.20    /* with none */
#define PART_EPOCH_MARGIN 0.3 /* the end of an epoch, with its validation, was never seen */
#define SETUP_MARGIN 0.25
#define UNSEEN_SETUP_S 60.0
#define SETUP_SHARE 0.1 /* of a pilot; more that its log does not account for may come with every epoch */
#define USUAL_SETUP_S                                                                                        \
    30.0 /* Python, a framework and CUDA take about this to start, however short the pilot */
#define LONG_SETUP_S 600.0 /* likewise, where one clock times all of the log */
#define MINUTE_S 60.0
#define MOST_JOBS 10000 /* Slurm's default MaxJobCount, for all users together */

/* In epochs or in steps throughout. */
typedef struct {
    bool in_epochs;
    const char *unit;
    double each_s, planned_s; /* the mean; and what the request goes by, before the margin */
    double margin, warm_up_s;
    tc_lap timed;
    double done;
    double validated_s; /* in all, outside the timed epochs */
    bool holds_setup;   /* nothing tells set-up from the epochs */
    bool on_one_clock;  /* nothing between the first and the last is left out */
    bool setup_assumed;
} rate;

static double whole_minutes(double seconds) {
    return MINUTE_S * fmax(1, ceil(seconds / MINUTE_S - 1e-9));
}

static void go_by_pace(rate *out, tc_slurm_request *request, const tc_pace *pace) {
    tc_steady steady = tc_pace_steady(pace);
    out->each_s = steady.each_s;
    out->planned_s = steady.settled ? steady.each_s : fmax(steady.each_s, steady.recent_s);
    out->warm_up_s = steady.warm_up_s;
    out->timed = tc_pace_sum(pace, 0, pace->count);
    /* Two standard errors of the mean, and what the log's rounding may hide. */
    double doubt = steady.laps > 1    ? BASE_MARGIN + 2 * steady.spread / sqrt((double)steady.laps)
                   : steady.laps == 1 ? ONE_LAP_MARGIN
                                      : NO_LAP_MARGIN;
    out->margin = doubt + pace->rounding_s / steady.each_s;
    if (steady.laps == 0) {
        bool only_last = out->in_epochs && out->done > out->timed.count;
        tc_note(request->reasoning, "Only the %s %s%s timed: %s each%s.", only_last ? "last" : "first",
                out->unit, out->timed.count > 1 ? "s were" : " was", tc_format_duration(steady.each_s).text,
                only_last ? "" : ", warm-up included");
        return;
    }
    tc_note(request->reasoning, "Steady rate: %s %s %s, the mean of %s after the first%s%s.",
            tc_format_duration(steady.each_s).text, out->in_epochs ? "an" : "a", out->unit,
            tc_format_integer(tc_pace_sum(pace, 1, pace->count).count).text,
            steady.laps > 1 ? "; it varies by " : "",
            steady.laps > 1 ? tc_format_percent(steady.spread).text : "");
    if (out->planned_s > out->each_s) {
        tc_note(request->reasoning, "It was still slowing down, so the later half's %s is used.",
                tc_format_duration(out->planned_s).text);
    }
}

static void add_validation(rate *epochs, tc_slurm_request *request, const tc_observed *observed) {
    double each_s = json_number_value(json_object_get(observed->details, "validation_s"));
    if (each_s > 0) {
        epochs->each_s += each_s;
        epochs->planned_s += each_s;
        epochs->validated_s = json_number_value(json_object_get(observed->details, "validation_total_s"));
        tc_note(request->reasoning,
                "Validation and other bars between epochs add %s to each, which makes %s.",
                tc_format_duration(each_s).text, tc_format_duration(epochs->planned_s).text);
    }
}

static void add_evaluations(rate *steps, tc_slurm_request *request, const tc_observed *observed) {
    const tc_evaluations *seen = &observed->evaluations;
    double covered = seen->steps > 0 ? seen->steps : seen->last_step - fmax(0, observed->resumed_at_step);
    double each_s = covered > 0 ? seen->total_s / covered - seen->timed_s / steps->timed.count : 0;
    if (each_s > 0) {
        steps->each_s += each_s;
        steps->planned_s += each_s;
        steps->validated_s = seen->total_s - seen->timed_s;
        tc_note(request->reasoning,
                "Evaluation took %s in %s steps. If it goes on as often, a step comes to %s.",
                tc_format_duration(seen->total_s).text, tc_format_integer(covered).text,
                tc_format_duration(steps->planned_s).text);
    }
}

static bool has_rate(const tc_pace *pace) {
    return tc_pace_is_timed(pace) && tc_pace_steady(pace).each_s > 0;
}

static rate find_rate(tc_slurm_request *request, const tc_observed *observed, const tc_full_run *run) {
    rate epochs = {true, "epoch", NAN, .done = fmax(0, observed->epochs_done),
                   .on_one_clock = observed->on_one_clock};
    rate steps = {false, "step", NAN, .done = fmax(0, observed->steps_seen),
                  .on_one_clock = observed->on_one_clock || observed->total_s > 0};
    bool only_steps_serve = run->steps > 0 && isnan(observed->steps_per_epoch) && observed->step_s > 0;
    tc_lap part = observed->unfinished;
    if (has_rate(&observed->epochs) && !only_steps_serve) {
        go_by_pace(&epochs, request, &observed->epochs);
        add_validation(&epochs, request, observed);
        epochs.timed.seconds += part.seconds;
    } else if (has_rate(&observed->steps)) {
        go_by_pace(&steps, request, &observed->steps);
        add_evaluations(&steps, request, observed);
        if (part.count > 0 && !(run->steps <= observed->steps_per_epoch) &&
            observed->evaluations.total_s == 0) {
            steps.margin = fmax(steps.margin, PART_EPOCH_MARGIN);
            tc_note(request->reasoning,
                    "No epoch finished, so the margin allows for a validation that was never seen.");
        }
        return steps;
    } else if (part.seconds > 0 && observed->steps_per_epoch > 0) {
        epochs.planned_s = epochs.each_s = part.seconds / part.count * observed->steps_per_epoch;
        epochs.margin = PART_EPOCH_MARGIN;
        epochs.timed.seconds = part.seconds;
        tc_note(request->reasoning,
                "No epoch finished: its first %s of %s steps make one %s, without validation.",
                tc_format_integer(part.count).text, tc_format_integer(observed->steps_per_epoch).text,
                tc_format_duration(epochs.each_s).text);
    } else if (observed->step_s > 0) {
        steps.planned_s = steps.each_s = observed->step_s;
        steps.margin = ONE_LAP_MARGIN;
        steps.timed = (tc_lap){fmax(0, observed->total_s) / observed->step_s, fmax(0, observed->total_s)};
        tc_note(request->reasoning, "Mean rate: %s a step, warm-up and evaluation included.",
                tc_format_duration(steps.each_s).text);
        return steps;
    } else if (steps.done > fmax(0, observed->resumed_at_step) && observed->elapsed_s > 0 &&
               (run->steps > 0 ? isnan(observed->steps_per_epoch) : !(observed->epochs_seen > 0))) {
        steps.timed = (tc_lap){steps.done - fmax(0, observed->resumed_at_step), observed->elapsed_s};
        steps.planned_s = steps.each_s = steps.timed.seconds / steps.timed.count;
        steps.margin = ONE_LAP_MARGIN;
        steps.holds_setup = true;
        tc_note(request->reasoning,
                "The log has no times: the job's %s over its %s steps make %s each, set-up included.",
                tc_format_duration(observed->elapsed_s).text, tc_format_integer(steps.timed.count).text,
                tc_format_duration(steps.each_s).text);
        return steps;
    } else if (observed->epochs_seen > 0 && observed->elapsed_s > 0) {
        epochs.planned_s = epochs.each_s = observed->elapsed_s / observed->epochs_seen;
        epochs.margin = observed->epochs_seen > 1 ? ONE_LAP_MARGIN : NO_LAP_MARGIN;
        epochs.holds_setup = true;
        epochs.timed = (tc_lap){observed->epochs_seen, observed->elapsed_s};
        tc_note(request->reasoning,
                "The log has no times: the job's %s over its %.0f epochs make %s each, set-up included.",
                tc_format_duration(observed->elapsed_s).text, observed->epochs_seen,
                tc_format_duration(epochs.each_s).text);
    }
    return epochs;
}

/* The whole run's length in the rate's unit. */
static double find_length(tc_slurm_request *request, const tc_observed *observed, const tc_full_run *run,
                          const rate *pace) {
    double epochs = run->epochs, steps = run->steps;
    bool given = !isnan(epochs) || !isnan(steps);
    if (!given) {
        bool use_steps = observed->steps_planned > 0 && !(pace->in_epochs && observed->epochs_planned > 0);
        epochs = use_steps ? NAN : observed->epochs_planned;
        steps = use_steps ? observed->steps_planned : NAN;
    }
    if (!(epochs > 0) && !(steps > 0)) {
        tc_slurm_request_refuse(request, "the files do not say how long the whole run is; give --%ss N",
                                pace->unit);
        return NAN;
    }
    double length = pace->in_epochs ? (isnan(epochs) ? steps / observed->steps_per_epoch : epochs)
                                    : (isnan(steps) ? ceil(epochs * observed->steps_per_epoch) : steps);
    if (!isfinite(length)) {
        tc_slurm_request_refuse(
            request, "the files time %ss, and do not say how many steps make an epoch; give --%ss N",
            pace->unit, pace->unit);
    } else if (!given) {
        tc_note(request->notes, "The whole run is the %s %s that the log plans; --%s changes that.",
                tc_format_integer(fmax(epochs, steps)).text, isnan(epochs) ? "steps" : "epochs",
                isnan(epochs) ? "steps" : "epochs");
    }
    return length;
}

/* A log that times each epoch or step by itself may leave out what comes between them. */
static bool accounts_for(double unaccounted_s, const tc_observed *observed, const rate *pace, double ran) {
    double allowed_s =
        pace->on_one_clock ? fmax(LONG_SETUP_S, observed->elapsed_s / 2) : SETUP_SHARE * observed->elapsed_s;
    if (!observed->hides_validation && !observed->has_untimed_pauses && !(observed->last_at_s > 0)) {
        allowed_s = fmax(allowed_s, USUAL_SETUP_S);
    }
    /* A job that was stopped may have been within an epoch, or between two lines of its log. */
    if (tc_observed_was_killed(observed) && (!pace->in_epochs || observed->unfinished.count == 0)) {
        allowed_s += pace->each_s * (pace->in_epochs ? 1 : ran / fmax(1, (double)observed->steps.count));
    }
    return !(unaccounted_s > allowed_s);
}

/* The job's time that the log does not account for is set-up, as far as that is believable. The rest is taken
 * to recur, since asking for too little kills the job. */
static double find_setup(tc_slurm_request *request, const tc_observed *observed, rate *pace) {
    if (pace->holds_setup) {
        tc_note(request->notes,
                "Set-up is unknown, since the log has no times: it is spread over the "
                "%ss, and a minute more is allowed.",
                pace->unit);
        return NAN;
    }
    bool watched = observed->last_at_s > 0;
    bool cut_short =
        watched && (tc_observed_was_killed(observed) || isnan(observed->elapsed_s)) && pace->timed.count > 0;
    double setup_s = cut_short ? observed->last_at_s - (pace->timed.seconds -
                                                        (pace->in_epochs ? observed->unfinished.seconds : 0))
                               : observed->elapsed_s - pace->timed.seconds - pace->validated_s;
    if (isnan(setup_s) || setup_s < -0.1 * pace->timed.seconds) {
        tc_note(request->notes, "%s, so a minute is allowed for set-up.",
                isnan(setup_s) ? "No file gives the job's elapsed time"
                               : "The log spans more than the job did");
        return NAN;
    }
    /* A log may show only its last epochs, and a clock does not time the first. */
    double resumed = pace->in_epochs ? 0 : fmax(0, observed->resumed_at_step);
    double unseen = fmax(0, pace->done - resumed - pace->timed.count);
    unseen = setup_s >= 0.9 * unseen * pace->each_s ? unseen : 0;
    setup_s = fmax(0, setup_s - unseen * pace->each_s);
    double ran = pace->timed.count + unseen;
    /* Our own clock has seen the set-up, so only what came after the last epoch or step is in doubt. */
    double doubted_s = !watched                          ? setup_s
                       : pace->on_one_clock || cut_short ? 0
                                                         : observed->elapsed_s - observed->last_at_s;
    if (ran < 1 || accounts_for(doubted_s, observed, pace, ran)) {
        return setup_s;
    }
    double believed_s =
        watched ? fmax(0, setup_s - doubted_s) : fmin(UNSEEN_SETUP_S, SETUP_SHARE * observed->elapsed_s);
    double more_s = (setup_s - believed_s) / ran;
    pace->setup_assumed = !watched;
    pace->each_s += more_s;
    pace->planned_s += more_s;
    tc_note(
        request->reasoning,
        "The log does not account for %s of the job's %s. That may be validation or saving, so it is spread "
        "over the %ss, which makes %s each. Timestamps in the log, or `traincast pilot -- COMMAND`, would "
        "tell "
        "it from set-up.",
        tc_format_duration(setup_s).text, tc_format_duration(observed->elapsed_s).text, pace->unit,
        tc_format_duration(pace->each_s).text);
    return believed_s;
}

/* Every job of a chain sets up and warms up again, and only whole epochs or steps outlast it. */
static void split(tc_slurm_request *request, const rate *pace, double left, double fixed_s,
                  double max_time_s) {
    double each_s = pace->planned_s * (1 + pace->margin), limit_s = floor(max_time_s / MINUTE_S) * MINUTE_S;
    request->jobs = 1;
    request->per_job = left;
    if (whole_minutes(fixed_s + left * each_s) > limit_s) {
        double most = floor((limit_s - fixed_s) / each_s);
        if (most < 1) {
            tc_slurm_request_refuse(
                request, "set-up and one %s need %s, which is over --max-time%s", pace->unit,
                tc_format_duration(whole_minutes(fixed_s + each_s)).text,
                pace->in_epochs ? "; save checkpoints within an epoch, or use a longer queue" : "");
            return;
        }
        request->jobs = ceil(left / most);
        request->per_job = ceil(left / request->jobs);
    }
    request->time_s = whole_minutes(fixed_s + request->per_job * each_s);
    if (request->jobs > MOST_JOBS) {
        tc_slurm_request_refuse(request,
                                "the chain would be over the limit of 10,000 jobs; raise --max-time");
    }
}

static void explain(tc_slurm_request *request, const rate *pace, double left, double fixed_s) {
    if (!isnan(request->setup_s) && !pace->setup_assumed) {
        tc_note(request->reasoning, "Set-up took %s.", tc_format_duration(request->setup_s).text);
    }
    if (request->warm_up_s > 0.05 * pace->each_s) {
        tc_note(request->reasoning, "Warming up cost the first %s %s more.",
                pace->in_epochs ? "epoch" : "steps", tc_format_duration(request->warm_up_s).text);
    }
    if (request->jobs > 1) {
        tc_note(request->reasoning,
                "The %s %ss do not fit one job: %.0f jobs each resume from the last one's checkpoint.",
                tc_format_integer(ceil(left)).text, pace->unit, request->jobs);
    }
    tc_note(request->reasoning, "Time: %s %s%s with a margin of %s, and %s to start, rounded up to a minute.",
            request->per_job < 10 && request->per_job != floor(request->per_job)
                ? tc_format_number(request->per_job).text
                : tc_format_integer(request->per_job).text,
            pace->unit, request->per_job == 1 ? "" : "s", tc_format_percent(pace->margin).text,
            tc_format_duration(fixed_s).text);
}

/* Without a rate, only a job that ran to its end can be asked for again. */
static void repeat_job(tc_slurm_request *request, const tc_observed *observed, const tc_full_run *run) {
    if (strcmp(observed->state, "PENDING") == 0) {
        tc_slurm_request_refuse(request, "the job is still waiting to start; ask again when it has run");
    } else if (isnan(observed->elapsed_s)) {
        tc_slurm_request_refuse(request, "the files hold no times; add %s",
                                observed->epochs_seen > 0 || observed->steps_seen > 0
                                    ? "the scheduler's report, or --job-id"
                                    : "the training log, or the scheduler's report with Elapsed");
    } else if (strcmp(observed->state, "OUT_OF_MEMORY") == 0) {
        tc_slurm_request_refuse(request, "the job was killed for memory, so its time and memory are only "
                                         "lower bounds; run the pilot again with twice the memory");
    } else if (*observed->state && strcmp(observed->state, "COMPLETED") != 0) {
        tc_slurm_request_refuse(request,
                                "the job's state is %s, so its %s is only a lower bound on the time that it "
                                "needs; add its training log, which tells how far it got",
                                observed->state, tc_format_duration(observed->elapsed_s).text);
    } else if (!isnan(run->epochs) || !isnan(run->steps) || run->resume) {
        tc_slurm_request_refuse(request,
                                "the files do not say how many epochs or steps the job ran; add its training "
                                "log, or leave out the length to ask for the same job again");
    } else {
        request->jobs = 1;
        request->margin = ONE_LAP_MARGIN;
        request->expected_s = observed->elapsed_s;
        request->time_s = whole_minutes(observed->elapsed_s * (1 + request->margin));
        tc_note(request->reasoning, "Time: the same job again, %s with a margin of %s.",
                tc_format_duration(observed->elapsed_s).text, tc_format_percent(request->margin).text);
        if (request->time_s > run->max_time_s) {
            tc_slurm_request_refuse(
                request,
                "the job needs %s, which is over --max-time; add its training log, to split "
                "it at its epochs or steps",
                tc_format_duration(request->time_s).text);
        }
    }
}

/* What only the user can settle. */
static bool must_ask(tc_slurm_request *request, const tc_observed *observed) {
    const json_t *others = json_object_get(observed->details, "other_jobs");
    if (others) {
        tc_slurm_request_refuse(
            request, "the files tell of several jobs, such as %s and %s; name the pilot's with --job-id",
            observed->job_id, json_string_value(json_array_get(others, 0)));
    } else if (json_object_get(observed->details, "readings") && !tc_observed_is_timed(observed)) {
        tc_slurm_request_refuse(
            request, "the log can be read in two ways that disagree; give the right one as --pattern");
    } else if (observed->hides_validation && isnan(observed->elapsed_s)) {
        tc_slurm_request_refuse(request,
                                "Lightning's rich bar leaves validation out of an epoch's time; add the "
                                "scheduler's report or --job-id, or run `traincast pilot -- COMMAND`");
    }
    return *request->reason;
}

void tc_slurm_request_time(tc_slurm_request *request, const tc_observed *observed, const tc_full_run *run) {
    if (must_ask(request, observed)) {
        return;
    }
    rate pace = find_rate(request, observed, run);
    if (isnan(pace.each_s)) {
        repeat_job(request, observed, run);
        return;
    }
    if (observed->has_untimed_pauses && isnan(observed->elapsed_s) && pace.margin < NO_LAP_MARGIN) {
        pace.margin = NO_LAP_MARGIN;
        tc_note(request->reasoning,
                "The log tells of evaluation or saving but does not time it, so the margin is wider. "
                "The scheduler's report would show what it took.");
    }
    double length = find_length(request, observed, run, &pace);
    request->start = run->resume ? pace.done : 0;
    double left = length - request->start;
    if (left <= 0) {
        tc_slurm_request_refuse(
            request, "the pilot has already run %s %ss, so nothing is left; give the whole run's length",
            tc_format_integer(pace.done).text, pace.unit);
    }
    if (*request->reason) {
        return;
    }
    request->in_epochs = pace.in_epochs;
    request->epochs = pace.in_epochs ? left : left / observed->steps_per_epoch;
    request->steps = pace.in_epochs ? round(left * observed->steps_per_epoch) : left;
    request->setup_s = find_setup(request, observed, &pace);
    request->warm_up_s = pace.warm_up_s;
    request->each_s = pace.each_s;
    request->margin = pace.margin;
    double fixed_s = (isnan(request->setup_s) ? UNSEEN_SETUP_S : request->setup_s * (1 + SETUP_MARGIN)) +
                     pace.warm_up_s * (1 + SETUP_MARGIN);
    split(request, &pace, left, fixed_s, run->max_time_s);
    request->expected_s = request->jobs * (fmax(0, request->setup_s) + pace.warm_up_s) + left * pace.each_s;
    if (run->resume) {
        tc_note(request->reasoning, "The pilot's %s %ss are done, of %s.", tc_format_integer(pace.done).text,
                pace.unit, tc_format_integer(ceil(length)).text);
    }
    explain(request, &pace, left, fixed_s);
}
