#include "learn/solver.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { N = TC_COEFFICIENT_COUNT, MOST_ROUNDS = 25, REWEIGHTINGS = 12, ROUNDS_BETWEEN_SURVEYS = 6 };
static const double LOSS_SCALE = 0.05;

struct tc_slopes {
    size_t *counts; /* of each row's coefficients */
    int (*columns)[N];
    float (*values)[N];
};

typedef struct {
    const tc_problem *problem;
    tc_calibration prior;
    double *errors, *trial_errors;
    double matrix[N][N];
} solver;

void tc_slopes_free(tc_slopes *slopes) {
    if (slopes) {
        free(slopes->counts);
        free(slopes->columns);
        free(slopes->values);
        free(slopes);
    }
}

/* As if the row were as far off as teams usually are. */
void tc_slopes_add_hold(double hold[N], const tc_slopes *slopes, size_t row, double weight) {
    static const double USUAL_ERROR = 0.1;
    for (size_t k = 0; k < slopes->counts[row]; k++) {
        int column = slopes->columns[row][k];
        hold[column] +=
            weight * pow(slopes->values[row][k] * tc_coefficients[column].spread / USUAL_ERROR, 2);
    }
}

static bool moves(const tc_problem *problem, int column) {
    return (tc_coefficients[column].group & problem->groups) && tc_coefficients[column].spread > 0;
}

static double distance_from_prior(const solver *s, const tc_calibration *at, int column) {
    return log(at->values[column] / s->prior.values[column]);
}

static double evaluate(const solver *s, const tc_calibration *at, double *errors) {
    const tc_problem *problem = s->problem;
    double cost = 0;
    for (size_t row = 0; row < problem->rows; row++) {
        errors[row] = problem->weights[row] > 0 ? problem->residual(at, row, problem->user) : 0;
        cost += problem->weights[row] * 2 * (hypot(1, errors[row] / LOSS_SCALE) - 1);
    }
    for (int j = 0; j < N; j++) {
        cost += moves(problem, j) ? pow(distance_from_prior(s, at, j) / tc_coefficients[j].spread, 2) : 0;
    }
    return cost;
}

/* A survey tries every coefficient on every row; between surveys, only those that mattered. */
static void find_slopes(tc_slopes *slopes, const solver *s, const tc_calibration *at, bool survey) {
    static const double nudge = 1e-4;
    const tc_problem *problem = s->problem;
    tc_calibration nudged = *at;
    for (size_t row = 0; row < problem->rows; row++) {
        size_t tried = problem->weights[row] == 0 ? 0 : survey ? N : slopes->counts[row], kept = 0;
        for (size_t k = 0; k < tried; k++) {
            int j = survey ? (int)k : slopes->columns[row][k];
            if (!moves(problem, j)) {
                continue;
            }
            nudged.values[j] *= exp(nudge);
            double slope = (problem->residual(&nudged, row, problem->user) - s->errors[row]) / nudge;
            nudged.values[j] = at->values[j];
            if (fabs(slope) > 1e-5) {
                slopes->columns[row][kept] = j;
                slopes->values[row][kept++] = (float)slope;
            }
        }
        slopes->counts[row] = kept;
    }
}

/* Solves matrix x = vector in place, by Cholesky's method on the lower triangle. */
static void solve_symmetric(double matrix[N][N], double vector[N], int size) {
    for (int i = 0; i < size; i++) {
        for (int j = 0; j <= i; j++) {
            double sum = matrix[i][j];
            for (int k = 0; k < j; k++) {
                sum -= matrix[i][k] * matrix[j][k];
            }
            matrix[i][j] = i == j ? sqrt(sum) : sum / matrix[j][j];
        }
        for (int k = 0; k < i; k++) {
            vector[i] -= matrix[i][k] * vector[k];
        }
        vector[i] /= matrix[i][i];
    }
    for (int i = size - 1; i >= 0; i--) {
        for (int k = i + 1; k < size; k++) {
            vector[i] -= matrix[k][i] * vector[k];
        }
        vector[i] /= matrix[i][i];
    }
}

/* Only the `coupled` unknowns have entries off the diagonal. They are few, so they are packed and solved
 * apart. */
static void solve_sparse(double x[N], double matrix[N][N], const double vector[N], const int *coupled,
                         int count) {
    double packed[N];
    for (int j = 0; j < N; j++) {
        x[j] = vector[j] / matrix[j][j];
    }
    for (int i = 0; i < count; i++) {
        packed[i] = vector[coupled[i]];
        for (int j = 0; j <= i; j++) {
            matrix[i][j] = matrix[coupled[i]][coupled[j]];
        }
    }
    solve_symmetric(matrix, packed, count);
    for (int i = 0; i < count; i++) {
        x[coupled[i]] = packed[i];
    }
}

/* One reweighting of the linearised problem, which improves `change`: the step in log coefficients. */
static void improve_step(double change[N], solver *s, const tc_slopes *slopes, const tc_calibration *at,
                         double damping) {
    const tc_problem *problem = s->problem;
    double pull[N] = {0};
    memset(s->matrix, 0, sizeof s->matrix);
    for (size_t row = 0; row < problem->rows; row++) {
        const int *columns = slopes->columns[row];
        const float *values = slopes->values[row];
        size_t count = problem->weights[row] > 0 ? slopes->counts[row] : 0;
        double expected = s->errors[row];
        for (size_t k = 0; k < count; k++) {
            expected += values[k] * change[columns[k]];
        }
        double weight = problem->weights[row] / (LOSS_SCALE * hypot(LOSS_SCALE, expected));
        for (size_t k = 0; k < count; k++) {
            double *line = s->matrix[columns[k]], scaled = weight * values[k];
            pull[columns[k]] -= scaled * s->errors[row];
            for (size_t other = 0; other <= k; other++) {
                line[columns[other]] += scaled * values[other];
            }
        }
    }
    int coupled[N], coupled_count = 0;
    for (int j = 0; j < N; j++) {
        if (s->matrix[j][j] != 0) {
            coupled[coupled_count++] = j;
        }
        double firmness = moves(problem, j) ? 1 / pow(tc_coefficients[j].spread, 2) : 1;
        s->matrix[j][j] += firmness + damping;
        pull[j] -= moves(problem, j) ? firmness * distance_from_prior(s, at, j) : 0;
    }
    solve_sparse(change, s->matrix, pull, coupled, coupled_count);
}

/* Levenberg and Marquardt's rule: damp the step until the true cost falls. Returns the fall. */
static double take_step(tc_calibration *at, double *cost, double *damping, solver *s,
                        const tc_slopes *slopes) {
    enum { MOST_TRIES = 6 };
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        double change[N] = {0};
        for (int i = 0; i < REWEIGHTINGS; i++) {
            improve_step(change, s, slopes, at, *damping);
        }
        tc_calibration trial = *at;
        for (int j = 0; j < N; j++) {
            trial.values[j] *= exp(change[j]);
        }
        double fall = *cost - evaluate(s, &trial, s->trial_errors);
        if (fall > 0) {
            memcpy(s->errors, s->trial_errors, s->problem->rows * sizeof *s->errors);
            *at = trial;
            *cost -= fall;
            *damping /= 4;
            return fall;
        }
        *damping = 5 * fmax(*damping, 1);
    }
    return 0;
}

/* `fresh` is recomputed each round; without it, `slopes` serve throughout. */
static tc_status descend(tc_calibration *at, tc_slopes *fresh, const tc_slopes *slopes,
                         const tc_problem *problem, tc_error *err) {
    solver *s = calloc(1, sizeof *s);
    double *errors = calloc(2 * problem->rows + 1, sizeof *errors);
    if (!s || !errors) {
        free(s);
        free(errors);
        return tc_no_memory(err);
    }
    s->problem = problem;
    s->errors = errors;
    s->trial_errors = errors + problem->rows;
    if (problem->prior) {
        s->prior = *problem->prior;
    } else {
        tc_calibration_priors(&s->prior);
    }
    double cost = evaluate(s, at, s->errors), damping = fresh ? 10 : 0.1, fall = INFINITY;
    for (int round = 0; round < MOST_ROUNDS && isfinite(cost) && fall > 3e-4 * cost; round++) {
        if (fresh) {
            find_slopes(fresh, s, at, round % ROUNDS_BETWEEN_SURVEYS == 0);
        }
        fall = take_step(at, &cost, &damping, s, slopes);
    }
    free(s);
    free(errors);
    return isfinite(cost)
               ? TC_OK
               : tc_fail(err, TC_FAILED, "a record has no finite forecast, so nothing can be fitted");
}

tc_status tc_solve(tc_calibration *calibration, tc_slopes **slopes, const tc_problem *problem,
                   tc_error *err) {
    tc_slopes *found = calloc(1, sizeof *found);
    bool ready = found && (found->counts = calloc(problem->rows + 1, sizeof *found->counts)) &&
                 (found->columns = calloc(problem->rows + 1, sizeof *found->columns)) &&
                 (found->values = calloc(problem->rows + 1, sizeof *found->values));
    tc_status status = ready ? descend(calibration, found, found, problem, err) : tc_no_memory(err);
    if (status == TC_OK && slopes) {
        *slopes = found;
    } else {
        tc_slopes_free(found);
    }
    return status;
}

tc_status tc_solve_again(tc_calibration *calibration, const tc_slopes *slopes, const tc_problem *problem,
                         tc_error *err) {
    return descend(calibration, NULL, slopes, problem, err);
}
