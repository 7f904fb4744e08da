#include "learn/fit_physics.h"

#include "base/stats.h"
#include "cost/cpu.h"
#include "cost/timeline.h"
#include "learn/solver.h"

#include <math.h>
#include <stdlib.h>

/* With more rows than this, a fold's solution is so near the whole set's that it can start from there. */
enum { FEW_ROWS = 250, LEAST_ROWS_FOR_COEFFICIENTS = 4 };

/* The solver takes a row to be good to 5%; ours are less so, as the model's own error counts too. */
static const double CPU_ROW_WEIGHT = 0.4, GPU_ROW_WEIGHT = 0.1;

/* The shipped forecast counts as this many records of the factor. */
static const double SHIPPED_WEIGHT = 0.2;

typedef struct {
    const tc_sample *samples;
    size_t count;
    tc_step *steps; /* lowered once, and costed under each calibration */
    size_t lowered;
    double *weights, *scratch;
    const tc_calibration *shipped;
    bool cpu;
    tc_fit fit;
} solving;

static tc_time forecast(const solving *s, size_t row, const tc_calibration *calibration) {
    const tc_fit *fit = &s->fit;
    tc_scenario scenario = s->samples[row].scenario;
    scenario.calibration = calibration;
    scenario.correction =
        (tc_correction){.log_factor = fit->log_factor, .setup_log_factor = fit->setup_log_factor};
    tc_time time;
    tc_cost_time(&time, NULL, &s->steps[row], &scenario);
    return time;
}

static double step_error(const tc_calibration *calibration, size_t row, void *user) {
    const solving *s = user;
    return log(forecast(s, row, calibration).step_s / s->samples[row].step_s);
}

static double setup_error(const tc_calibration *calibration, size_t row, void *user) {
    const solving *s = user;
    const tc_sample *sample = &s->samples[row];
    if (s->cpu) { /* the same figure, without working out a step first */
        const tc_scenario *scenario = &sample->scenario;
        return s->fit.setup_log_factor +
               log(tc_cpu_job_setup_s(calibration, &scenario->job, scenario->mean_graph) / sample->setup_s);
    }
    return log(forecast(s, row, calibration).setup_s / sample->setup_s);
}

/* Twice over, as the factor leaves communication alone. */
static void fit_factor(double *log_factor, solving *s, tc_residual error) {
    size_t known = 0;
    for (int round = 0; round < 2; round++) {
        known = 0;
        for (size_t i = 0; i < s->count; i++) {
            s->scratch[known] = s->weights[i] > 0 ? error(s->shipped, i, s) : NAN;
            known += isfinite(s->scratch[known]);
        }
        *log_factor -= known > 0 ? tc_median(s->scratch, known) : 0;
    }
    *log_factor *= (double)known / ((double)known + SHIPPED_WEIGHT);
}

/* Keeps the first `most` rows outside `fold`, and returns their number. */
static size_t choose_rows(solving *s, int fold, size_t most) {
    size_t chosen = 0;
    for (size_t i = 0; i < s->count; i++) {
        bool used = s->samples[i].fold != fold && chosen < most;
        s->weights[i] = !used ? 0 : s->cpu ? CPU_ROW_WEIGHT : GPU_ROW_WEIGHT;
        chosen += used;
    }
    return chosen;
}

static tc_problem step_problem(solving *s) {
    return (tc_problem){s->count, step_error, s, s->weights, s->fit.groups, s->shipped};
}

/* Only a CPU's set-up has coefficients of its own. They move no step's time, so the two solve apart. */
static tc_status solve_setup(solving *s, tc_error *err) {
    if (!s->cpu || s->fit.groups == 0) {
        return TC_OK;
    }
    enum { MOST_ROWS = 200 };
    size_t used = 0;
    for (size_t i = 0; i < s->count; i++) {
        s->scratch[i] = isnan(s->samples[i].setup_s) || used == MOST_ROWS ? 0 : s->weights[i];
        used += s->scratch[i] > 0;
    }
    tc_calibration prior = s->fit.calibration;
    tc_problem problem = {s->count, setup_error, s, s->scratch, s->fit.groups, &prior};
    return tc_solve(&s->fit.calibration, NULL, &problem, err);
}

static tc_status solve(solving *s, tc_slopes **slopes, size_t rows, tc_error *err) {
    s->fit.calibration = *s->shipped;
    s->fit.log_factor = s->fit.setup_log_factor = 0;
    fit_factor(&s->fit.log_factor, s, step_error);
    fit_factor(&s->fit.setup_log_factor, s, setup_error);
    if (s->fit.groups == 0 || rows < LEAST_ROWS_FOR_COEFFICIENTS) {
        return TC_OK;
    }
    tc_problem problem = step_problem(s);
    return tc_solve(&s->fit.calibration, slopes, &problem, err);
}

static tc_status leave_out(tc_sample *samples, solving *s, int fold, const tc_fit *whole,
                           const tc_slopes *slopes, tc_error *err) {
    size_t rows = choose_rows(s, fold, SIZE_MAX);
    if (rows == s->count) {
        return TC_OK;
    }
    s->fit = *whole;
    tc_problem problem = step_problem(s);
    TC_TRY(slopes && rows > FEW_ROWS ? tc_solve_again(&s->fit.calibration, slopes, &problem, err)
                                     : solve(s, NULL, rows, err));
    TC_TRY(solve_setup(s, err));
    for (size_t i = 0; i < s->count; i++) {
        if (samples[i].fold == fold) {
            tc_time time = forecast(s, i, &s->fit.calibration);
            samples[i].left_out_s = rows > 0 ? time.step_s : NAN;
            samples[i].left_out_setup_s = rows > 0 ? time.setup_s : NAN;
        }
    }
    return TC_OK;
}

static void finish(solving *s) {
    for (size_t i = 0; i < s->lowered; i++) {
        tc_step_free(&s->steps[i]);
    }
    free(s->steps);
    free(s->weights);
}

static tc_status start(solving *out, const tc_sample *samples, size_t count, tc_error *err) {
    double *space = calloc(2 * count, sizeof *space);
    *out = (solving){.samples = samples,
                     .count = count,
                     .steps = calloc(count, sizeof(tc_step)),
                     .weights = space,
                     .scratch = space ? space + count : NULL,
                     .shipped = samples[0].scenario.calibration,
                     .cpu = samples[0].scenario.device->vendor == TC_VENDOR_CPU};
    tc_status status = space && out->steps ? TC_OK : tc_no_memory(err);
    while (status == TC_OK && out->lowered < count) {
        status =
            tc_step_lower(&out->steps[out->lowered], &samples[out->lowered].scenario, TC_WANTS_KERNELS, err);
        out->lowered += status == TC_OK;
    }
    if (status != TC_OK) {
        finish(out);
    }
    return status;
}

tc_status tc_fit_physics(tc_fit *fit, tc_sample *samples, size_t count, bool move_coefficients,
                         tc_error *err) {
    solving s;
    TC_TRY(start(&s, samples, count, err));
    s.fit.groups = !move_coefficients ? 0 : s.cpu ? TC_GROUP_CPU : TC_GROUP_TIME;
    tc_slopes *slopes = NULL;
    tc_status status = solve(&s, &slopes, choose_rows(&s, -1, SIZE_MAX), err);
    tc_fit before_setup = s.fit;
    status = status == TC_OK ? solve_setup(&s, err) : status;
    fit->calibration = s.fit.calibration;
    fit->groups = s.fit.groups;
    fit->log_factor = s.fit.log_factor;
    fit->setup_log_factor = s.fit.setup_log_factor;
    for (int fold = 0; fold < TC_FOLDS && status == TC_OK; fold++) {
        status = leave_out(samples, &s, fold, &before_setup, slopes, err);
    }
    tc_slopes_free(slopes);
    finish(&s);
    return status;
}

static void add_point(tc_progress *progress, solving *s, size_t rows) {
    double sums[2] = {0}, counts[2] = {0};
    for (size_t i = 0; i < s->count; i++) {
        bool left_out = s->samples[i].fold == 0;
        if (left_out || s->weights[i] > 0) {
            sums[left_out] += fabs(step_error(&s->fit.calibration, i, s));
            counts[left_out]++;
        }
    }
    progress->at[progress->count] = (double)rows;
    progress->losses.trained[progress->count] = sums[0] / counts[0];
    progress->losses.left_out[progress->count++] = sums[1] / counts[1];
}

tc_status tc_trace_physics(tc_progress *progress, const tc_fit *fit, const tc_sample *samples, size_t count,
                           tc_error *err) {
    solving s;
    TC_TRY(start(&s, samples, count, err));
    s.fit.groups = fit->groups;
    tc_status status = TC_OK;
    for (size_t most = 0, all = choose_rows(&s, 0, SIZE_MAX); status == TC_OK;
         most = most > 0 ? 2 * most : 2) {
        size_t rows = choose_rows(&s, 0, most);
        status = solve(&s, NULL, rows, err);
        add_point(progress, &s, rows);
        if (most >= all || progress->count == TC_CURVE_POINTS) {
            break;
        }
    }
    finish(&s);
    return status;
}
