#include "check.h"

#include "base/random.h"
#include "learn/solver.h"

enum { ROWS = 200 };

typedef struct {
    double size[ROWS], measured[ROWS], weights[ROWS];
} sample;

static double residual(const tc_calibration *c, size_t row, void *user) {
    const sample *data = user;
    return log((c->kernel_us + c->launch_us * data->size[row]) / data->measured[row]);
}

/* 7 + 30 x, with every tenth row three times too slow. */
static sample make_sample(void) {
    sample data;
    tc_random random = {3};
    for (int i = 0; i < ROWS; i++) {
        data.size[i] = pow(10, 3 * tc_random_uniform(&random) - 2);
        data.measured[i] = (7 + 30 * data.size[i]) * (i % 10 == 0 ? 3 : 1);
        data.weights[i] = 1;
    }
    return data;
}

TEST(it_finds_known_coefficients_despite_outliers_and_leaves_the_rest) {
    sample data = make_sample();
    tc_calibration fitted, priors;
    tc_calibration_priors(&fitted);
    tc_calibration_priors(&priors);
    assert_ok(
        tc_solve(&fitted, NULL, &(tc_problem){ROWS, residual, &data, data.weights, TC_GROUP_TIME}, NULL));
    assert_near(fitted.kernel_us, 7, 0.02);
    assert_near(fitted.launch_us, 30, 0.02);
    assert_near(fitted.tensor_share, priors.tensor_share, 0);
}

TEST(rows_that_are_left_out_leave_no_trace) {
    sample data = make_sample();
    tc_problem problem = {ROWS, residual, &data, data.weights, TC_GROUP_TIME};
    tc_calibration again, afresh;
    tc_slopes *slopes;
    tc_calibration_priors(&again);
    tc_calibration_priors(&afresh);
    assert_ok(tc_solve(&again, &slopes, &problem, NULL));
    for (int i = 0; i < ROWS; i++) {
        data.weights[i] = i % 10 == 0;
    }
    assert_ok(tc_solve_again(&again, slopes, &problem, NULL));
    assert_ok(tc_solve(&afresh, NULL, &problem, NULL));
    assert_near(again.launch_us, 90, 0.03);
    assert_near(again.kernel_us, afresh.kernel_us, 0.02);
    tc_slopes_free(slopes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_finds_known_coefficients_despite_outliers_and_leaves_the_rest),
        cmocka_unit_test(rows_that_are_left_out_leave_no_trace)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
