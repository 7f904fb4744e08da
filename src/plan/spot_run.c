/* The policies that decide as they go. Progress counts only once it is saved. */
#include "plan/spot_run.h"

typedef struct {
    const tc_spot_job *job;
    double deadline_s;     /* infinite for a policy that ignores it */
    double left_s;         /* of work */
    tc_spot_result so_far; /* its total_s is the clock */
} progress;

static void spend(progress *run, double *bill_s, tc_spent_part part, double seconds) {
    run->so_far.total_s += seconds;
    run->so_far.part_s[part] += seconds;
    if (bill_s) {
        *bill_s += seconds;
    }
    if (part == TC_SPENT_SPOT_WORK || part == TC_SPENT_ON_DEMAND_WORK) {
        run->left_s -= seconds;
    }
}

/* The slack beyond what a try at spot may waste (a start, and the work before a checkpoint) and the start of
 * the on-demand machines that then finish in time. */
static double spare_s(const progress *run) {
    const tc_spot_job *job = run->job;
    double at_risk_s = fmin(job->interval_s + job->checkpoint_s, run->left_s);
    return run->deadline_s - run->so_far.total_s - run->left_s - 2 * job->restart_s - at_risk_s;
}

static void run_on_demand(progress *run, double work_s) {
    double *bill_s = &run->so_far.on_demand_s;
    spend(run, bill_s, TC_SPENT_RESTARTS, run->job->restart_s);
    spend(run, bill_s, TC_SPENT_ON_DEMAND_WORK, fmin(work_s, run->left_s));
    spend(run, bill_s, TC_SPENT_CHECKPOINTS, run->left_s > 0 ? run->job->checkpoint_s : 0);
}

/* Uniform Progress stays on demand until it is two starts ahead of its target. */
static void catch_up(progress *run) {
    const tc_spot_job *job = run->job;
    double change_s = job->restart_s + job->checkpoint_s, pace = job->work_s / run->deadline_s;
    double lead_s =
        fmax(2 * change_s, 1e-4 * run->deadline_s); /* with free starts it would switch without end */
    double behind_s = (run->so_far.total_s + job->restart_s + lead_s) * pace - (job->work_s - run->left_s);
    run_on_demand(run, spare_s(run) > change_s ? behind_s / (1 - pace) : INFINITY);
}

static void work_until_warned(progress *run, double open_s) {
    double *bill_s = &run->so_far.spot_s;
    if (run->left_s <= open_s) {
        spend(run, bill_s, TC_SPENT_SPOT_WORK, run->left_s);
        return;
    }
    double saving_s = fmin(open_s, run->job->checkpoint_s);
    spend(run, bill_s, TC_SPENT_SPOT_WORK, open_s - saving_s);
    spend(run, bill_s, TC_SPENT_CHECKPOINTS, saving_s);
}

/* Checkpoints use up slack, so the job may have to leave after `allowed` intervals. Returns whether it did.
 */
static bool work_by_intervals(progress *run, double open_s, double allowed) {
    const tc_spot_job *job = run->job;
    double *bill_s = &run->so_far.spot_s, cycle_s = job->interval_s + job->checkpoint_s;
    double needed = fmax(0, ceil(run->left_s / job->interval_s - 1e-9) - 1);
    bool finishes = needed < allowed && run->left_s + needed * job->checkpoint_s <= open_s;
    double written = finishes ? needed : fmin(floor(open_s / cycle_s), fmin(needed, allowed));
    spend(run, bill_s, TC_SPENT_SPOT_WORK, finishes ? run->left_s : written * job->interval_s);
    spend(run, bill_s, TC_SPENT_CHECKPOINTS, written * job->checkpoint_s);
    if (!finishes && written < allowed) {
        spend(run, bill_s, TC_SPENT_LOST_WORK, open_s - written * cycle_s);
    }
    return written == allowed;
}

static void run_on_spot(progress *run, double end_s) {
    const tc_spot_job *job = run->job;
    double allowed = job->checkpoint_s > 0 ? floor(fmax(0, spare_s(run)) / job->checkpoint_s) + 1 : INFINITY;
    double open_s = end_s - run->so_far.total_s - job->restart_s;
    spend(run, &run->so_far.spot_s, TC_SPENT_RESTARTS, job->restart_s + fmin(0, open_s));
    if (job->interval_s == 0) {
        work_until_warned(run, fmax(0, open_s));
    } else if (work_by_intervals(run, fmax(0, open_s), allowed)) {
        return;
    }
    if (run->left_s > 0) {
        run->so_far.revocations++;
        run->so_far.total_s = end_s; /* exactly, or rounding could leave the window open */
    }
}

/* Waits for whichever comes first: spot machines, the last safe moment, or falling behind the target. */
static void wait_and_start(progress *run, tc_policy policy, tc_spot_window window) {
    const tc_spot_job *job = run->job;
    double now_s = run->so_far.total_s, last_s = now_s + spare_s(run), spot_s = fmax(now_s, window.start_s);
    double behind_s = policy == TC_POLICY_UNIFORM_PROGRESS
                          ? fmax(now_s, (1 - run->left_s / job->work_s) * run->deadline_s)
                          : INFINITY;
    double start_s = fmax(now_s, fmin(spot_s, fmin(last_s, behind_s)));
    spend(run, NULL, TC_SPENT_WAITING, start_s - now_s);
    if (isinf(start_s)) {
        return;
    }
    if (spot_s <= fmin(last_s, behind_s)) {
        run_on_spot(run, window.end_s);
    } else if (behind_s < last_s) {
        catch_up(run);
    } else {
        run_on_demand(run, INFINITY);
    }
}

tc_spot_result tc_spot_run(const tc_spot_job *job, tc_policy policy, double deadline_s, tc_supply *supply) {
    progress run = {job, policy == TC_POLICY_SPOT_ONLY ? INFINITY : deadline_s, job->work_s};
    if (policy == TC_POLICY_ON_DEMAND) {
        run_on_demand(&run, INFINITY);
    }
    double moved_at_s = 0;
    while (run.left_s > 0 && isfinite(run.so_far.total_s)) {
        double left_s = run.left_s;
        wait_and_start(&run, policy, tc_supply_window(supply, run.so_far.total_s));
        moved_at_s = run.left_s < left_s ? run.so_far.total_s : moved_at_s;
        if (policy == TC_POLICY_SPOT_ONLY && supply->trace &&
            run.so_far.total_s - moved_at_s > 2 * supply->trace->length_s) {
            run.so_far.total_s = INFINITY; /* no window of the trace is long enough */
        }
    }
    return run.so_far;
}
