#include "learn/screening.h"

#include "base/stats.h"
#include "base/units.h"

#include <math.h>
#include <stdlib.h>

/* Times the shipped forecast. A slip of units is a factor of 60 or 1,000. A CPU's forecast is far rougher
 * than a GPU's, since it knows nothing of matrix units or of emulated 16-bit arithmetic. */
static const double GPU_MOST_RATIO = 30, CPU_MOST_RATIO = 300;
static const double SLOW_HOST_S = 0.1; /* what a loader or a logger may add to the smallest step */

/* An outlier is this many standard deviations from its family's median, and off by at least these factors. */
static const double OUTLIER_DEVIATIONS = 5, LEAST_FAMILY_RATIO = 3, LEAST_REPEAT_RATIO = 2;
static const double DEVIATION_OVER_MAD = 1.4826; /* of a normal distribution */

enum { LEAST_FOR_SPREAD = 5, LEAST_OF_EACH_KIND = 5 };

tc_status tc_sample_check(tc_sample *sample, tc_error *err) {
    tc_time shipped;
    TC_TRY(tc_forecast_time(&shipped, &sample->scenario, err));
    sample->shipped_s = shipped.step_s;
    const tc_device *device = sample->scenario.device;
    if (device->vendor != TC_VENDOR_CPU && sample->step_s < shipped.least_step_s) {
        return tc_bad_input(
            err, "its step of %s would run %s at %s of its peak; check the job's batch and precision",
            tc_format_duration(sample->step_s).text, device->name,
            tc_format_percent(shipped.least_step_s / sample->step_s).text);
    }
    double most = device->vendor == TC_VENDOR_CPU ? CPU_MOST_RATIO : GPU_MOST_RATIO;
    if (sample->step_s > most * shipped.step_s + SLOW_HOST_S || sample->step_s < shipped.step_s / most) {
        return tc_bad_input(
            err, "its step of %s cannot be right where %s is expected of %s; step_s is in seconds",
            tc_format_duration(sample->step_s).text, tc_format_duration(shipped.step_s).text, device->name);
    }
    return TC_OK;
}

static double residual(const tc_sample *sample) {
    return log(sample->step_s / sample->shipped_s);
}

static int by_job(const void *a, const void *b) {
    const tc_sample *left = a, *right = b;
    return left->key != right->key ? (left->key > right->key) - (left->key < right->key)
                                   : (left->step_s > right->step_s) - (left->step_s < right->step_s);
}

/* The median, where `tie` decides between the two middle values, so that one wrong value of two cannot move
 * it. */
static double middle(double *values, size_t count, double tie) {
    tc_sort(values, count);
    return count % 2 ? values[count / 2] : fmin(fmax(tie, values[count / 2 - 1]), values[count / 2]);
}

/* Of samples sorted by job: for each, the median residual of its job's repeats. */
static void job_medians(double *medians, double *scratch, const tc_sample *samples, size_t count) {
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first; end < count && samples[end].key == samples[first].key; end++) {
            scratch[end - first] = residual(&samples[end]);
        }
        double median = middle(scratch, end - first, 0);
        for (size_t i = first; i < end; i++) {
            medians[i] = median;
        }
    }
}

/* Each job counts once, however often it was repeated. Families are judged apart, since a machine may be
 * unusually slow at one. */
static void mark_outliers(tc_sample *samples, size_t count, tc_family family, const double *medians,
                          double *scratch) {
    size_t jobs = 0;
    for (size_t i = 0; i < count; i++) {
        if (samples[i].family == family && (i == 0 || samples[i].key != samples[i - 1].key)) {
            scratch[jobs++] = medians[i];
        }
    }
    double centre = jobs > 0 ? middle(scratch, jobs, 0) : 0;
    for (size_t i = 0; i < jobs; i++) {
        scratch[i] = fabs(scratch[i] - centre);
    }
    double deviation = jobs >= LEAST_FOR_SPREAD ? DEVIATION_OVER_MAD * tc_median(scratch, jobs) : 0;
    double limit = fmax(log(LEAST_FAMILY_RATIO), OUTLIER_DEVIATIONS * deviation);
    for (size_t i = 0; i < count; i++) {
        if (samples[i].family == family) {
            samples[i].outlier = fabs(medians[i] - centre) > limit ||
                                 fabs(residual(&samples[i]) - medians[i]) > log(LEAST_REPEAT_RATIO);
        }
    }
}

static int outliers_last(const void *a, const void *b) {
    const tc_sample *left = a, *right = b;
    return left->outlier != right->outlier ? left->outlier - right->outlier : by_job(a, b);
}

tc_status tc_samples_screen(size_t *kept, tc_sample *samples, size_t count, tc_error *err) {
    double *medians = calloc(2 * count, sizeof *medians);
    if (!medians) {
        return tc_no_memory(err);
    }
    qsort(samples, count, sizeof *samples, by_job);
    job_medians(medians, medians + count, samples, count);
    for (tc_family family = 0; family < TC_FAMILY_COUNT; family++) {
        mark_outliers(samples, count, family, medians, medians + count);
    }
    free(medians);
    qsort(samples, count, sizeof *samples, outliers_last);
    for (*kept = 0; *kept < count && !samples[*kept].outlier;) {
        ++*kept;
    }
    return TC_OK;
}

/* Appends the residuals of one family's busy or quiet samples, less `centre`. */
static size_t gather(double *out, const tc_sample *samples, size_t count, tc_family family, bool busy,
                     double centre) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        if (samples[i].family == family && samples[i].busy == busy) {
            out[found++] = residual(&samples[i]) - centre;
        }
    }
    return found;
}

tc_status tc_samples_discount_busy(double *slowdown, tc_sample *samples, size_t count, tc_error *err) {
    double *excess = calloc(2 * count, sizeof *excess);
    if (!excess) {
        return tc_no_memory(err);
    }
    double *quiet = excess + count;
    size_t compared = 0;
    for (tc_family family = 0; family < TC_FAMILY_COUNT; family++) {
        size_t found = gather(quiet, samples, count, family, false, 0);
        if (found >= LEAST_OF_EACH_KIND) {
            compared += gather(excess + compared, samples, count, family, true, tc_median(quiet, found));
        }
    }
    *slowdown = compared >= LEAST_OF_EACH_KIND ? fmax(1, exp(tc_median(excess, compared))) : NAN;
    free(excess);
    for (size_t i = 0; i < count && !isnan(*slowdown); i++) {
        samples[i].step_s /= samples[i].busy ? *slowdown : 1;
    }
    return TC_OK;
}
