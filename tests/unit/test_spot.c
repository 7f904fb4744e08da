/* The spot policies against arithmetic, each other, brute force and the closed form. */
#include "check.h"

#include "plan/simulation.h"

#include <stdlib.h>

#define HOUR 3600.0

enum { MOST_WINDOWS = 6 };

static tc_spot_result run_over(const tc_spot_job *job, tc_policy policy, double deadline_s,
                               tc_spot_window *windows, size_t count) {
    tc_spot_trace trace = {.length_s = 1e7, .windows = windows, .window_count = count};
    tc_supply supply = tc_supply_from_trace(&trace, 0);
    tc_spot_result outcome;
    if (policy != TC_POLICY_OPTIMAL) {
        return tc_spot_run(job, policy, deadline_s, &supply);
    }
    assert_ok(tc_spot_run_optimal(&outcome, job, deadline_s, 1.0 / 3, &supply, NULL));
    return outcome;
}

static double cost(const tc_spot_result *outcome) {
    return outcome->on_demand_s + outcome->spot_s / 3;
}

static double between(tc_random *random, double low, double high) {
    return low + (high - low) * tc_random_uniform(random);
}

static void draw_windows(tc_spot_window *windows, size_t count, tc_random *random) {
    double now_s = tc_random_uniform(random) < 0.3 ? 0 : between(random, 0, 300);
    for (size_t i = 0; i < count; i++) {
        windows[i] = (tc_spot_window){now_s, now_s + between(random, 5, 350)};
        now_s = windows[i].end_s + between(random, 1, 250);
    }
}

TEST(greedy_waits_until_two_starts_of_slack_are_left) {
    /* 90 on spot after a start of 10. Then 210 are left: it waits until 500 - 210 - 20, and ends at 490. */
    tc_spot_result run =
        run_over(&(tc_spot_job){300, 1, 10}, TC_POLICY_GREEDY, 500, &(tc_spot_window){0, 100}, 1);
    assert_near(run.part_s[TC_SPENT_SPOT_WORK], 90, 1e-12);
    assert_near(run.part_s[TC_SPENT_WAITING], 170, 1e-12);
    assert_near(run.total_s, 490, 1e-12);
    assert_near(run.on_demand_s, 220, 1e-12);
}

TEST(uniform_progress_leaves_on_demand_two_starts_ahead) {
    /* The target is t / 2. On demand from 0, it has t - 10, which is (t + 20) / 2 at t = 40. Spot does the
     * rest. */
    tc_spot_result run =
        run_over(&(tc_spot_job){300, 1, 10}, TC_POLICY_UNIFORM_PROGRESS, 600, &(tc_spot_window){5, 900}, 1);
    assert_near(run.on_demand_s, 40, 1e-12);
    assert_near(run.part_s[TC_SPENT_SPOT_WORK], 270, 1e-12);
    assert_near(run.total_s, 320, 1e-12);
}

TEST(a_revocation_loses_the_work_since_the_last_checkpoint) {
    /* A start of 10, two cycles of 40 + 5, and 20 lost. From 200: a start, 40 + 5, and the last 30. */
    tc_spot_window windows[] = {{0, 120}, {200, 900}};
    tc_spot_result run =
        run_over(&(tc_spot_job){150, 1, 10, 5, 40}, TC_POLICY_SPOT_ONLY, INFINITY, windows, 2);
    assert_near(run.part_s[TC_SPENT_LOST_WORK], 20, 1e-12);
    assert_near(run.part_s[TC_SPENT_CHECKPOINTS], 15, 1e-12);
    assert_near(run.total_s, 285, 1e-12);
    assert_near(run.spot_s, 205, 1e-12);
}

TEST(deadlines_are_met_and_time_adds_up_and_nothing_beats_the_optimum) {
    tc_random random = {1};
    for (int trial = 0; trial < 5000; trial++) {
        tc_spot_window windows[MOST_WINDOWS];
        draw_windows(windows, MOST_WINDOWS, &random);
        tc_spot_job job = {between(&random, 100, 1500), 1, trial % 7 ? between(&random, 0, 40) : 0,
                           trial % 2 ? between(&random, 0, 15) : 0, trial % 3 ? between(&random, 1, 300) : 0};
        double deadline_s = job.work_s + job.restart_s + (trial % 11 ? between(&random, 0, 900) : 0);
        tc_spot_result best = run_over(&job, TC_POLICY_OPTIMAL, deadline_s, windows, MOST_WINDOWS);
        const tc_policy policies[] = {TC_POLICY_GREEDY, TC_POLICY_UNIFORM_PROGRESS, TC_POLICY_OPTIMAL,
                                      TC_POLICY_ON_DEMAND};
        for (size_t i = 0; i < TC_COUNT_OF(policies); i++) {
            tc_spot_result run = run_over(&job, policies[i], deadline_s, windows, MOST_WINDOWS);
            double sum_s = 0;
            for (int part = 0; part < TC_SPENT_PART_COUNT; part++) {
                assert_true(run.part_s[part] >= -1e-9);
                sum_s += run.part_s[part];
            }
            assert_true(run.total_s <= deadline_s + 1e-6);
            assert_near(sum_s, run.total_s, 1e-9);
            assert_near(run.part_s[TC_SPENT_SPOT_WORK] + run.part_s[TC_SPENT_ON_DEMAND_WORK], job.work_s,
                        1e-9);
            assert_near(run.spot_s + run.on_demand_s + run.part_s[TC_SPENT_WAITING], run.total_s, 1e-9);
            /* The optimum keeps room for a checkpoint in its last window too, which can cost it one more
             * start. */
            assert_true(cost(&best) <=
                        cost(&run) + 1e-6 + (job.checkpoint_s > 0) * (job.restart_s + 2 * job.checkpoint_s));
        }
    }
}

/* Second by second, over every choice of idle, spot or on demand: the least cost at each progress and
 * machine. */
static double cheapest_by_seconds(int work, int restart, int deadline, const tc_spot_window *windows,
                                  size_t count) {
    enum { MOST = 80, KINDS = 3 };
    static double least[MOST][MOST][KINDS];
    const double price[KINDS] = {0, 1.0 / 3, 1};
    for (int now = deadline; now >= 0; now--) {
        double open = 0;
        for (size_t i = 0; i < count; i++) {
            open = windows[i].start_s <= now ? windows[i].end_s - now : open;
        }
        for (int done = 0; done <= work; done++) {
            for (int held = 0; held < KINDS; held++) {
                double best = done == work ? 0 : INFINITY;
                for (int next = 0; next < KINDS && done < work; next++) {
                    int length = 1 + (next != 0 && next != held ? restart : 0);
                    if (now + length <= deadline && (next != 1 || open >= length)) {
                        best =
                            fmin(best, price[next] * length + least[now + length][done + (next != 0)][next]);
                    }
                }
                least[now][done][held] = best;
            }
        }
    }
    return least[0][0][0];
}

TEST(the_optimum_equals_brute_force) {
    tc_random random = {2};
    for (int trial = 0; trial < 1500; trial++) {
        tc_spot_window windows[MOST_WINDOWS];
        for (int i = 0, now = -1; i < MOST_WINDOWS; i++) {
            windows[i].start_s = now += (int)tc_random_between(&random, 1, 10);
            windows[i].end_s = now += (int)tc_random_between(&random, 1, 14);
        }
        int work = (int)tc_random_between(&random, 5, 45), restart = (int)tc_random_between(&random, 0, 4);
        int deadline = work + restart + (int)tc_random_between(&random, 0, 30);
        tc_spot_result best =
            run_over(&(tc_spot_job){work, 1, restart}, TC_POLICY_OPTIMAL, deadline, windows, MOST_WINDOWS);
        assert_near(cost(&best), cheapest_by_seconds(work, restart, deadline, windows, MOST_WINDOWS), 1e-9);
    }
}

static tc_spot_result mean_outcome(const tc_simulation *simulation, int runs) {
    tc_spot_result mean = {0}, run;
    for (int i = 0; i < runs; i++) {
        assert_ok(tc_simulation_run(&run, simulation, (size_t)i, NULL));
        mean.total_s += run.total_s / runs;
        mean.spot_s += run.spot_s / runs;
        mean.revocations += run.revocations / runs;
    }
    return mean;
}

TEST(the_closed_form_equals_the_simulation) {
    tc_spot_zones zones = {
        {{.life = {0.7, {1800, 40000}}, .wait = {0.8, {900, 9000}}, .burst_exponent = 0.6},
         {.life = {0.2, {4000, 90000}}, .wait = {0.5, {300, 1200}}, .burst_exponent = 0.6}},
        2};
    const tc_spot_job jobs[] = {
        {48 * HOUR, 1, 300, 60, 2000}, {5 * HOUR, 16, 200, 30, 700}, {HOUR, 2, 100, 10, 2 * HOUR}};
    for (size_t i = 0; i < TC_COUNT_OF(jobs); i++) {
        tc_simulation simulation = {jobs[i], .policy = TC_POLICY_SPOT_ONLY, .deadline_s = INFINITY,
                                    .zones = &zones};
        tc_spot_result mean = mean_outcome(&simulation, 40000);
        tc_spot_outlook expected = tc_spot_expect(&jobs[i], &zones);
        assert_near(expected.elapsed_s, mean.total_s, 0.015);
        assert_near(expected.paid_s, mean.spot_s, 0.005);
        assert_near(expected.revocations, mean.revocations, 0.02);
    }
}

TEST(without_bursts_the_best_interval_is_dalys) {
    /* Daly (2006): sqrt(2 c M) - c, for a checkpoint c that is short beside the mean lifetime M. */
    tc_spot_zones zones = {
        {{.life = {1, {24 * HOUR, 24 * HOUR}}, .wait = {1, {60, 60}}, .burst_exponent = 1}}, 1};
    assert_near(tc_spot_best_interval(&(tc_spot_job){1000 * HOUR, 4, 120, 30}, &zones),
                sqrt(2 * 30 * 6 * HOUR) - 30, 0.03);
}

TEST(bursts_keep_each_workers_rate_of_loss) {
    double speed[17];
    for (int i = 0; i <= 16; i++) {
        speed[i] = i / 16.0;
    }
    tc_spot_zones zones = {{{.life = {0.5, {HOUR, 9 * HOUR}}, .wait = {1, {1, 1}}, .burst_exponent = 0.6}},
                           1};
    tc_simulation simulation = {{500 * HOUR, 16},
                                .policy = TC_POLICY_SPOT_ONLY,
                                .deadline_s = INFINITY,
                                .elastic = &(tc_elastic){speed},
                                .zones = &zones};
    assert_near(mean_outcome(&simulation, 100).revocations, 16 * 500 / 5.0, 0.02);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(greedy_waits_until_two_starts_of_slack_are_left),
        cmocka_unit_test(uniform_progress_leaves_on_demand_two_starts_ahead),
        cmocka_unit_test(a_revocation_loses_the_work_since_the_last_checkpoint),
        cmocka_unit_test(deadlines_are_met_and_time_adds_up_and_nothing_beats_the_optimum),
        cmocka_unit_test(the_optimum_equals_brute_force),
        cmocka_unit_test(the_closed_form_equals_the_simulation),
        cmocka_unit_test(without_bursts_the_best_interval_is_dalys),
        cmocka_unit_test(bursts_keep_each_workers_rate_of_loss)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
