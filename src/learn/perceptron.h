/* A multilayer perceptron with two hidden layers of softsign units. Training is seeded, so it repeats. */
#ifndef TC_LEARN_PERCEPTRON_H
#define TC_LEARN_PERCEPTRON_H

#include "base/json.h"

enum { TC_PERCEPTRON_OUTPUTS = 2, TC_CURVE_POINTS = 40, TC_TRAINING_STEPS = 2000 };

typedef struct tc_perceptron {
    size_t inputs, weight_count;
    float *weights;
} tc_perceptron;

typedef struct tc_examples {
    size_t count;
    const float *inputs;  /* row after row */
    const float *targets; /* likewise; NaN where unknown */
    const bool *left_out; /* not trained on; may be NULL */
} tc_examples;

/* The mean loss on the first output, at even stages of training. */
typedef struct tc_curves {
    double trained[TC_CURVE_POINTS], left_out[TC_CURVE_POINTS];
} tc_curves;

/* `curves` may be NULL. */
tc_status tc_perceptron_train(tc_perceptron *out, size_t inputs, const tc_examples *examples,
                              tc_curves *curves, tc_error *err);
void tc_perceptron_run(float outputs[TC_PERCEPTRON_OUTPUTS], const tc_perceptron *net, const float *row);
void tc_perceptron_free(tc_perceptron *net);

json_t *tc_perceptron_to_json(const tc_perceptron *net);
tc_status tc_perceptron_from_json(tc_perceptron *out, size_t inputs, const json_t *weights, tc_error *err);

#endif
