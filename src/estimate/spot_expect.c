/* Machines are in the short-lived or the long-lived phase of their mixture, and each phase has no memory. So
 * the phase at each checkpoint is a Markov chain of two states, whose sums are geometric series. */
#include "estimate/spot_expect.h"

typedef struct {
    double paid_s, revocations;
    double short_share; /* the chance that the machines then held are of the short-lived phase */
} tally;

/* Starts new machines until some last for `needed_s`. */
static tally start_afresh(const tc_mixture *life, double needed_s) {
    double shares[2] = {life->short_share, 1 - life->short_share}, lasts[2], paid_s = 0;
    for (int phase = 0; phase < 2; phase++) {
        lasts[phase] = shares[phase] * exp(-needed_s / life->mean_s[phase]);
        paid_s += life->mean_s[phase] * (shares[phase] - lasts[phase]);
    }
    double success = fmax(lasts[0] + lasts[1], 1e-100);
    return (tally){paid_s / success, 1 / success - 1, lasts[0] / success};
}

/* Adds `count` stretches that each must run unbroken for `length_s`. */
static void add_stretches(tally *sum, const tc_mixture *life, double restart_s, double length_s,
                          double count) {
    tally fresh = start_afresh(life, restart_s + length_s);
    double fails[2] = {-expm1(-length_s / life->mean_s[0]), -expm1(-length_s / life->mean_s[1])};
    /* Each stretch takes the short share a fraction `pull` of the way to `settled`. */
    double into_short = fails[1] * fresh.short_share, pull = into_short + fails[0] * (1 - fresh.short_share);
    double settled = pull > 0 ? into_short / pull : sum->short_share;
    double moved = -expm1(count * log1p(-fmin(pull, 1 - 1e-16))) * (sum->short_share - settled);
    double in_short = count * settled + (pull > 0 ? moved / pull : 0),
           visits[2] = {in_short, count - in_short};
    for (int phase = 0; phase < 2; phase++) {
        sum->paid_s += visits[phase] * fails[phase] * (life->mean_s[phase] + fresh.paid_s);
        sum->revocations += visits[phase] * fails[phase] * (1 + fresh.revocations);
    }
    sum->short_share -= moved;
}

static tally whole_run(const tc_spot_job *job, const tc_mixture *life) {
    double checkpoints = ceil(job->work_s / job->interval_s) - 1,
           cycle_s = job->interval_s + job->checkpoint_s;
    if (checkpoints < 1) {
        return start_afresh(life, job->restart_s + job->work_s);
    }
    tally sum = start_afresh(life, job->restart_s + cycle_s);
    add_stretches(&sum, life, job->restart_s, cycle_s, checkpoints - 1);
    add_stretches(&sum, life, job->restart_s, job->work_s - checkpoints * job->interval_s, 1);
    return sum;
}

static double mean_square(const tc_mixture *mixture) {
    return 2 * (mixture->short_share * pow(mixture->mean_s[0], 2) +
                (1 - mixture->short_share) * pow(mixture->mean_s[1], 2));
}

tc_spot_outlook tc_spot_expect(const tc_spot_job *job, const tc_spot_zones *zones) {
    tc_spot_outlook mean = {.interval_s = job->interval_s};
    double square = 0, paid_square = 0, weight = 1.0 / zones->count;
    for (const tc_spot_zone *zone = zones->zones; zone < zones->zones + zones->count; zone++) {
        tc_mixture life = tc_spot_group_life(zone, job->machines);
        tally run = whole_run(job, &life);
        double wait_s = tc_mixture_mean(&zone->wait), elapsed_s = run.paid_s + run.revocations * wait_s;
        /* Renewal theory: the count of revocations varies with the square of the lifetimes' variation. */
        double variation = mean_square(&life) / pow(tc_mixture_mean(&life), 2) - 1;
        double each_s = wait_s + job->restart_s + job->interval_s / 2;
        double variance =
            run.revocations * (mean_square(&zone->wait) - wait_s * wait_s + variation * each_s * each_s);
        double undisturbed_s =
            job->restart_s + job->work_s + (ceil(job->work_s / job->interval_s) - 1) * job->checkpoint_s;
        double lost_s = run.revocations > 1e-9 ? (run.paid_s - undisturbed_s) / run.revocations : 0;
        double paid_variance = run.revocations * variation * lost_s * lost_s;
        paid_square += weight * (paid_variance + run.paid_s * run.paid_s);
        mean.elapsed_s += weight * elapsed_s;
        mean.paid_s += weight * run.paid_s;
        mean.revocations += weight * run.revocations;
        square += weight * (variance + elapsed_s * elapsed_s);
    }
    if (!(mean.revocations < 1e12)) {
        return (tc_spot_outlook){INFINITY, INFINITY, INFINITY, INFINITY, 0, job->interval_s};
    }
    mean.spread = sqrt(fmax(0, log(square / (mean.elapsed_s * mean.elapsed_s))));
    mean.paid_spread = sqrt(fmax(0, log(paid_square / (mean.paid_s * mean.paid_s))));
    mean.median_s = mean.elapsed_s * exp(-mean.spread * mean.spread / 2);
    return mean;
}

double tc_spot_search_interval(const tc_spot_job *job, double (*cost)(double interval_s, const void *context),
                               const void *context) {
    /* Golden sections of log time, which leave the interval within 2% and its cost far closer. */
    enum { SECTIONS = 13 };
    const double keep = 0.6180339887498949;
    double high = log(job->work_s), low = fmin(0, high);
    double left = high - keep * (high - low), right = low + keep * (high - low);
    double at_left = cost(exp(left), context), at_right = cost(exp(right), context);
    for (int i = 0; i < SECTIONS; i++) {
        if (at_left <= at_right) {
            high = right;
            right = left;
            at_right = at_left;
            left = high - keep * (high - low);
            at_left = cost(exp(left), context);
        } else {
            low = left;
            left = right;
            at_left = at_right;
            right = low + keep * (high - low);
            at_right = cost(exp(right), context);
        }
    }
    return high == log(job->work_s) ? job->work_s : ceil(exp((low + high) / 2));
}

typedef struct {
    const tc_spot_job *job;
    tc_mixture lives[TC_MOST_SPOT_ZONES];
    size_t count;
} group_lives;

/* Paid time for each second of work that is kept, added over the zones. */
static double paid_per_work(double interval_s, const void *context) {
    const group_lives *group = context;
    double sum = 0;
    for (const tc_mixture *life = group->lives; life < group->lives + group->count; life++) {
        double shares[2] = {life->short_share, 1 - life->short_share}, checkpoints = 0;
        for (int phase = 0; phase < 2; phase++) {
            checkpoints += shares[phase] * exp(-group->job->restart_s / life->mean_s[phase]) /
                           expm1((interval_s + group->job->checkpoint_s) / life->mean_s[phase]);
        }
        sum += tc_mixture_mean(life) / (checkpoints * interval_s);
    }
    return sum;
}

double tc_spot_best_interval(const tc_spot_job *job, const tc_spot_zones *zones) {
    group_lives group = {.job = job, .count = zones->count};
    for (size_t i = 0; i < zones->count; i++) {
        group.lives[i] = tc_spot_group_life(&zones->zones[i], job->machines);
    }
    return tc_spot_search_interval(job, paid_per_work, &group);
}
