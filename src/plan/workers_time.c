/* How long a cluster's run takes, with its interval. */
#include "plan/workers.h"
#include "cost/interval.h"

#include <math.h>

double tc_workers_step_s(tc_cluster_run *run, const tc_workers *workers, const tc_cluster *cluster) {
    if (isnan(workers->steps)) {
        tc_cluster_pace pace;
        tc_cluster_steady_pace(&pace, cluster, NULL);
        *run = (tc_cluster_run){.seconds = NAN};
        return workers->batches_per_step / pace.batches_per_s;
    }
    tc_cluster_follow(run, cluster, workers->steps * workers->batches_per_step);
    return run->seconds / workers->steps;
}

/* The step with the workers, and then the exchange, at one end of their own intervals; as a log ratio. */
static double interval_end(const tc_workers *workers, double step_s, double deviations) {
    tc_cluster_run run;
    tc_cluster changed = workers->cluster;
    changed.exchange_scale = exp(deviations * workers->exchange_spread);
    double by_exchange = log(tc_workers_step_s(&run, workers, &changed) / step_s);
    changed.exchange_scale = 1;
    for (size_t i = 0; i < changed.group_count; i++) {
        changed.groups[i].step_s *= exp(deviations * workers->kinds[i].spread);
    }
    double by_workers = log(tc_workers_step_s(&run, workers, &changed) / step_s);
    return copysign(hypot(hypot(by_exchange, by_workers), deviations * changed.calibration->spread),
                    deviations);
}

void tc_workers_time(tc_time *time, tc_cluster_run *run, const tc_workers *workers) {
    double step_s = tc_workers_step_s(run, workers, &workers->cluster);
    double low = interval_end(workers, step_s, -TC_NORMAL_P90),
           high = interval_end(workers, step_s, TC_NORMAL_P90);
    /* Workers that are all alike and always there are just `devices`, and share their interval too. */
    const tc_time *together = &workers->together;
    if (workers->cluster.group_count == 1 && fabs(together->step_s / step_s - 1) < 1e-9) {
        low = log(together->step_s_low / step_s);
        high = log(together->step_s_high / step_s);
    }
    double setup_s = fmax(workers->alone.setup_s, together->setup_s);
    *time = (tc_time){.step_s = step_s,
                      .step_s_low = step_s * exp(low),
                      .step_s_high = step_s * exp(high),
                      .spread = (high - low) / (2 * TC_NORMAL_P90),
                      .setup_s = setup_s,
                      .global_batch = workers->alone.global_batch * workers->batches_per_step,
                      .steps = workers->steps,
                      .total_s = run->seconds + setup_s + workers->job.overhead_s,
                      .model_flops = NAN};
}
