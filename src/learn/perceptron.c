#include "learn/perceptron.h"

#include "base/random.h"

#include <stdlib.h>
#include <string.h>

enum { WIDTH = 32, BATCH = 32, OUTPUTS = TC_PERCEPTRON_OUTPUTS };
static const float HUBER_BEND = 0.1F, TOP_RATE = 0.01F;

/* Weights lie in rows of WIDTH. A layer has a row for each input, then one of biases. */
typedef float weight_row[WIDTH];

typedef struct {
    float first[WIDTH], second[WIDTH], outputs[WIDTH];
} activations;

static size_t count_rows(size_t inputs) {
    return inputs + 1 + 2 * (WIDTH + 1);
}

static void add_scaled(float *restrict sum, const float *restrict row, float scale) {
    for (int j = 0; j < WIDTH; j++) {
        sum[j] += scale * row[j];
    }
}

static void run_layer(float *restrict out, const float *weights, const float *in, size_t inputs,
                      bool squash) {
    memcpy(out, weights + inputs * WIDTH, sizeof(weight_row));
    for (size_t i = 0; i < inputs; i++) {
        if (in[i] != 0) { /* most of a padded row is zero */
            add_scaled(out, weights + i * WIDTH, in[i]);
        }
    }
    for (int j = 0; squash && j < WIDTH; j++) {
        out[j] /= 1 + fabsf(out[j]);
    }
}

static size_t layer_start(const tc_perceptron *net, int layer) {
    return layer == 0 ? 0 : (net->inputs + 1 + (size_t)(layer - 1) * (WIDTH + 1)) * WIDTH;
}

static void forward(activations *at, const tc_perceptron *net, const float *row) {
    run_layer(at->first, net->weights, row, net->inputs, true);
    run_layer(at->second, net->weights + layer_start(net, 1), at->first, WIDTH, true);
    run_layer(at->outputs, net->weights + layer_start(net, 2), at->second, WIDTH, false);
}

void tc_perceptron_run(float outputs[OUTPUTS], const tc_perceptron *net, const float *row) {
    activations at;
    forward(&at, net, row);
    memcpy(outputs, at.outputs, OUTPUTS * sizeof *outputs);
}

static void add_gradient(float *gradient, const float *in, size_t inputs, const float *slope) {
    for (size_t i = 0; i < inputs; i++) {
        if (in[i] != 0) {
            add_scaled(gradient + i * WIDTH, slope, in[i]);
        }
    }
    add_scaled(gradient + inputs * WIDTH, slope, 1);
}

/* From the slope at the first `outputs` of a layer's sums, to that at the sums of the hidden layer below. */
static void pass_back(float *below, const float *weights, const float *hidden, const float *slope,
                      int outputs) {
    for (int i = 0; i < WIDTH; i++) {
        float sum = 0, room = 1 - fabsf(hidden[i]);
        for (int j = 0; j < outputs; j++) {
            sum += weights[i * WIDTH + j] * slope[j];
        }
        below[i] = sum * room * room;
    }
}

static void backward(float *gradient, const tc_perceptron *net, const float *row, const float *targets) {
    activations at, slope = {0};
    forward(&at, net, row);
    for (int j = 0; j < OUTPUTS; j++) {
        float miss = isnan(targets[j]) ? 0 : at.outputs[j] - targets[j];
        slope.outputs[j] = fmaxf(-1, fminf(1, miss / HUBER_BEND)) / BATCH;
    }
    pass_back(slope.second, net->weights + layer_start(net, 2), at.second, slope.outputs, OUTPUTS);
    pass_back(slope.first, net->weights + layer_start(net, 1), at.first, slope.second, WIDTH);
    add_gradient(gradient + layer_start(net, 2), at.second, WIDTH, slope.outputs);
    add_gradient(gradient + layer_start(net, 1), at.first, WIDTH, slope.second);
    add_gradient(gradient, row, net->inputs, slope.first);
}

/* Adam (Kingma and Ba, 2015) on one row, with a penalty on the squared weights. */
static void update_row(float *restrict weights, float *restrict gradient, float *restrict mean,
                       float *restrict square, float rate, float penalty) {
    const float floor = 1e-12F; /* keeps the moments of unused weights from going subnormal */
    for (int j = 0; j < WIDTH; j++) {
        float slope = gradient[j] + penalty * weights[j] + floor;
        mean[j] += 0.1F * (slope - mean[j]);
        square[j] += 0.01F * (slope * slope - square[j]);
        weights[j] -= rate * mean[j] / (sqrtf(square[j]) + 1e-4F);
        gradient[j] = 0;
    }
}

static void initialise(tc_perceptron *net, const tc_examples *examples, const size_t *rows, size_t count,
                       tc_random *random) {
    for (size_t i = 0; i < layer_start(net, 2); i++) {
        net->weights[i] = (float)(0.2 * tc_random_normal(random));
    }
    float *biases = net->weights + net->weight_count - WIDTH;
    for (int j = 0; j < OUTPUTS; j++) {
        for (size_t i = 0, known = 0; i < count; i++) {
            float target = examples->targets[rows[i] * OUTPUTS + j];
            biases[j] += isnan(target) ? 0 : (target - biases[j]) / (float)++known;
        }
    }
}

static void record_losses(tc_curves *curves, int point, const tc_perceptron *net,
                          const tc_examples *examples) {
    double sums[2] = {0}, counts[2] = {0};
    for (size_t i = 0; i < examples->count; i++) {
        float outputs[OUTPUTS];
        bool left_out = examples->left_out && examples->left_out[i];
        tc_perceptron_run(outputs, net, examples->inputs + i * net->inputs);
        sums[left_out] += fabsf(outputs[0] - examples->targets[i * OUTPUTS]);
        counts[left_out]++;
    }
    curves->trained[point] = sums[0] / counts[0];
    curves->left_out[point] = sums[1] / counts[1];
}

static void descend(tc_perceptron *net, float *work, const tc_examples *examples, const size_t *rows,
                    size_t count, tc_curves *curves) {
    enum { STEPS_A_POINT = TC_TRAINING_STEPS / TC_CURVE_POINTS };
    size_t size = net->weight_count;
    float penalty = 2.0F / (float)count; /* a prior counts for less as examples grow */
    tc_random random = {1};
    initialise(net, examples, rows, count, &random);
    for (int step = 0; step < TC_TRAINING_STEPS; step++) {
        for (int i = 0; i < BATCH; i++) {
            size_t row = rows[tc_random_bits(&random) % count];
            backward(work, net, examples->inputs + row * net->inputs, examples->targets + row * OUTPUTS);
        }
        float rate = TOP_RATE * (1 - (float)step / TC_TRAINING_STEPS);
        for (size_t at = 0; at < size; at += WIDTH) {
            update_row(net->weights + at, work + at, work + size + at, work + 2 * size + at, rate,
                       at + WIDTH < size ? penalty : 0);
        }
        if (curves && (step + 1) % STEPS_A_POINT == 0) {
            record_losses(curves, step / STEPS_A_POINT, net, examples);
        }
    }
}

static bool allocate(tc_perceptron *net, size_t inputs) {
    *net =
        (tc_perceptron){inputs, count_rows(inputs) * WIDTH, calloc(count_rows(inputs), sizeof(weight_row))};
    return net->weights != NULL;
}

tc_status tc_perceptron_train(tc_perceptron *out, size_t inputs, const tc_examples *examples,
                              tc_curves *curves, tc_error *err) {
    float *work = calloc(3 * count_rows(inputs), sizeof(weight_row)); /* the gradient and its two moments */
    size_t *rows = calloc(examples->count + 1, sizeof *rows), count = 0;
    bool ready = work && rows && allocate(out, inputs);
    for (size_t i = 0; ready && i < examples->count; i++) {
        rows[count] = i;
        count += !(examples->left_out && examples->left_out[i]);
    }
    if (count > 0) {
        descend(out, work, examples, rows, count, curves);
    }
    free(work);
    free(rows);
    return ready ? TC_OK : tc_no_memory(err);
}

void tc_perceptron_free(tc_perceptron *net) {
    free(net->weights);
    *net = (tc_perceptron){0};
}

json_t *tc_perceptron_to_json(const tc_perceptron *net) {
    json_t *weights = json_array();
    for (size_t i = 0; i < net->weight_count; i++) {
        json_array_append_new(weights, tc_json_number(round(1e5 * net->weights[i]) / 1e5));
    }
    return weights;
}

tc_status tc_perceptron_from_json(tc_perceptron *out, size_t inputs, const json_t *weights, tc_error *err) {
    if (json_array_size(weights) != count_rows(inputs) * WIDTH) {
        return tc_bad_input(err, "the weights do not match the columns");
    }
    if (!allocate(out, inputs)) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; i < out->weight_count; i++) {
        out->weights[i] = (float)json_number_value(json_array_get(weights, i));
    }
    return TC_OK;
}
