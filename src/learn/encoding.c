#include "learn/encoding.h"

#include <math.h>
#include <stdio.h>

enum { MOST_LAYERS = 64 }; /* those beyond count only in the totals */

const char *const tc_encoding_names[] = {"ops", "structure", "units", "flops", NULL};

/* 0 for an operator that is no layer. */
static double units_of(const tc_op *op) {
    switch (op->kind) {
    case TC_OP_LINEAR:
        return (double)op->linear.outputs;
    case TC_OP_CONV:
        return (double)op->shape.dim[0];
    case TC_OP_RECURRENT:
        return (double)op->recurrent.units;
    default:
        return 0;
    }
}

static double activation_code(const tc_op *op) {
    static const char *const names[] = {"relu", "softsign", "sigmoid",  "exponential", "elu",
                                        "selu", "tanh",     "softplus", "softmax",     NULL};
    int index = tc_choice_index(names, op->kind == TC_OP_SOFTMAX ? "softmax" : op->detail ? op->detail : "");
    size_t code = index < 0 ? TC_COUNT_OF(names) : (size_t)index + 1;
    return (double)code;
}

static void set_layer(json_t *encoded, int layer, const char *what, double value) {
    char name[48];
    snprintf(name, sizeof name, "layer%d_%s", layer, what);
    if (layer >= 1 && layer <= MOST_LAYERS) {
        tc_json_set_number(encoded, name, value);
    }
}

static void encode_op(json_t *encoded, int *layer, const tc_op *op) {
    if (units_of(op) > 0) {
        set_layer(encoded, ++*layer, "units", units_of(op));
    }
    if (op->kind == TC_OP_CONV) {
        set_layer(encoded, *layer, "kernel", (double)op->window.kernel[0]);
        set_layer(encoded, *layer, "side", (double)tc_shape_last(&op->shape));
    } else if (op->kind == TC_OP_RECURRENT) {
        set_layer(encoded, *layer, "cell", 1 + op->recurrent.cell);
    } else if (op->kind == TC_OP_ACTIVATION || op->kind == TC_OP_SOFTMAX) {
        set_layer(encoded, *layer, "activation", activation_code(op));
    }
}

static void encode_structure(json_t *encoded, const tc_graph *graph) {
    int layer = 0;
    for (const tc_block *block = graph->blocks; block < graph->blocks + graph->block_count; block++) {
        for (int64_t repeat = 0; repeat < block->repeat && repeat < MOST_LAYERS; repeat++) {
            for (int i = 0; i < block->op_count; i++) {
                encode_op(encoded, &layer, &graph->ops[block->first_op + i]);
            }
        }
    }
}

static void encode_breakdown(json_t *encoded, const tc_scenario *scenario) {
    tc_time time;
    if (tc_forecast_time(&time, scenario, NULL) == TC_OK) {
        tc_json_set_number(encoded, "passes_us", 1e6 * (time.step_s - time.part_s[TC_TIME_OPTIMIZER]));
        tc_json_set_number(encoded, "update_us", 1e6 * time.part_s[TC_TIME_OPTIMIZER]);
    }
}

static void set_one_hot(json_t *encoded, const char *key, int choice) {
    char name[64];
    snprintf(name, sizeof name, "%s_%s", key, tc_job_choice(key, choice));
    tc_json_set_number(encoded, name, 1);
}

json_t *tc_encode(const tc_scenario *scenario, tc_encoding encoding) {
    const tc_graph *graph = scenario->mean_graph;
    const tc_job *job = &scenario->job;
    double units = 0, layers = 0;
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        units += units_of(op) * (double)graph->blocks[op->block].repeat;
        layers += (units_of(op) > 0) * (double)graph->blocks[op->block].repeat;
    }
    json_t *encoded = json_object();
    tc_json_set_number(encoded, "batch_size", (double)job->batch_size * (double)job->grad_accum);
    tc_json_set_number(encoded, "input_elements", tc_shape_elements(&graph->input));
    tc_json_set_number(encoded, "input_length", graph->input.rank > 0 ? (double)graph->input.dim[0] : 1);
    tc_json_set_number(encoded, "layers", layers);
    set_one_hot(encoded, "optimizer", (int)job->optimizer);
    set_one_hot(encoded, "loss", (int)job->loss);
    if (encoding == TC_ENCODING_STRUCTURE) {
        encode_structure(encoded, graph);
    } else if (encoding == TC_ENCODING_UNITS) {
        tc_json_set_number(encoded, "units", units);
    } else if (encoding == TC_ENCODING_FLOPS) {
        tc_json_set_number(encoded, "forward_flops", tc_graph_counts(graph).forward_flops);
    } else {
        encode_breakdown(encoded, scenario);
    }
    return encoded;
}

json_t *tc_columns_of(json_t *const *encoded, size_t count) {
    json_t *names = json_object(), *columns = json_object(), *unused;
    for (size_t i = 0; i < count; i++) {
        json_object_update_missing(names, encoded[i]);
    }
    const char *name;
    json_object_foreach(names, name, unused) {
        double least = INFINITY, most = -INFINITY;
        for (size_t i = 0; i < count; i++) {
            double figure = json_number_value(json_object_get(encoded[i], name));
            least = fmin(least, figure);
            most = fmax(most, figure);
        }
        if (most > least) {
            json_object_set_new(columns, name,
                                json_pack("[oo]", tc_json_number(least), tc_json_number(most)));
        }
    }
    json_decref(names);
    return columns;
}

void tc_scale(float *row, const json_t *columns, const json_t *encoded) {
    const char *name;
    json_t *range;
    json_object_foreach((json_t *)columns, name, range) {
        double least = log1p(json_number_value(json_array_get(range, 0)));
        double most = log1p(json_number_value(json_array_get(range, 1)));
        *row++ = (float)((log1p(json_number_value(json_object_get(encoded, name))) - least) / (most - least));
    }
}
