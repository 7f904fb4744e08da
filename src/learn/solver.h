/* Robust least squares over coefficients, with a pull towards their priors.
 *
 * It minimises the sum of weight x 2 (sqrt(1 + (error / 0.05)^2) - 1) over the rows, plus the square of each
 * coefficient's log distance from its prior in units of its spread. Each row depends on a few dozen
 * coefficients, and cross-validation solves hundreds of such problems; sparse normal equations do that some
 * thirty times faster than MINPACK's dense QR. */
#ifndef TC_LEARN_SOLVER_H
#define TC_LEARN_SOLVER_H

#include "cost/calibration.h"

/* The log of forecast over measured. */
typedef double (*tc_residual)(const tc_calibration *calibration, size_t row, void *user);

typedef struct tc_problem {
    size_t rows;
    tc_residual residual;
    void *user;
    const double *weights;       /* how many independent measurements each row is worth; 0 leaves it out */
    unsigned groups;             /* the coefficients that may move: see tc_coefficient_group */
    const tc_calibration *prior; /* NULL for the priors of coefficients.def */
} tc_problem;

/* How each row's error follows each coefficient, at one calibration. */
typedef struct tc_slopes tc_slopes;

/* Starts from *calibration. If `slopes` is not NULL it receives those at the solution. */
tc_status tc_solve(tc_calibration *calibration, tc_slopes **slopes, const tc_problem *problem, tc_error *err);

/* The same problem with other weights, reusing its slopes: far quicker, and the errors stay exact. */
tc_status tc_solve_again(tc_calibration *calibration, const tc_slopes *slopes, const tc_problem *problem,
                         tc_error *err);

/* Adds to each coefficient's entry how firmly the row holds it, over how firmly its prior does. */
void tc_slopes_add_hold(double hold[TC_COEFFICIENT_COUNT], const tc_slopes *slopes, size_t row,
                        double weight);

void tc_slopes_free(tc_slopes *slopes);

#endif
