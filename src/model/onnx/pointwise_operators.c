/* Operators on each element, and reductions. */
#include "model/onnx/onnx.h"

#include <math.h>

enum {
    UNFOLDED,
    NEGATE,
    ABSOLUTE,
    FLOOR,
    CEIL,
    ROUND,
    ROOT,
    RECIPROCAL,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    MODULO,
    REMAINDER,
    POWER,
    MINIMUM,
    MAXIMUM,
    /* These give truth values. */
    LESS,
    LESS_EQUAL,
    GREATER,
    GREATER_EQUAL,
    EQUAL,
    AND,
    OR,
    XOR,
    NOT,
    UNFOLDED_TEST
};

static double apply(int function, double a, double b) {
    const double results[] = {[NEGATE] = -a,
                              [ABSOLUTE] = fabs(a),
                              [FLOOR] = floor(a),
                              [CEIL] = ceil(a),
                              [ROUND] = nearbyint(a),
                              [ROOT] = sqrt(a),
                              [RECIPROCAL] = 1 / a,
                              [ADD] = a + b,
                              [SUBTRACT] = a - b,
                              [MULTIPLY] = a * b,
                              [DIVIDE] = a / b,
                              [MODULO] = a - b * floor(a / b),
                              [REMAINDER] = fmod(a, b),
                              [POWER] = pow(a, b),
                              [MINIMUM] = fmin(a, b),
                              [MAXIMUM] = fmax(a, b),
                              [LESS] = (a < b),
                              [LESS_EQUAL] = a <= b,
                              [GREATER] = (a > b),
                              [GREATER_EQUAL] = a >= b,
                              [EQUAL] = a == b,
                              [AND] = a != 0 && b != 0,
                              [OR] = a != 0 || b != 0,
                              [XOR] = (a != 0) != (b != 0),
                              [NOT] = a == 0};
    return results[function];
}

/* Sizes that a model works out in fp32 must round as they do there. */
static double as_element(const tc_onnx_value *value, double number) {
    return value->integer ? trunc(number) : fabs(number) < 1e38 ? (float)number : number;
}

static void broadcast_inputs(tc_onnx *model, tc_onnx_node *node) {
    tc_shape *shape = &node->outputs->shape;
    for (int i = 1; i < node->input_count && i < node->type->operands; i++) {
        tc_shape before = *shape;
        /* Before opset 7, the second input could line up with any axis of the first. */
        if (!node->inputs[i] || (!tc_onnx_int(node, "broadcast", 0) &&
                                 !tc_shape_broadcast(shape, &before, &node->inputs[i]->shape))) {
            tc_onnx_fail(model, node, "it joins the shapes %s and %s, which do not match; check the input",
                         tc_onnx_shape_text(model, &before),
                         node->inputs[i] ? tc_onnx_shape_text(model, &node->inputs[i]->shape) : "none");
        }
    }
}

static void pointwise(tc_onnx *model, tc_onnx_node *node) {
    tc_onnx_value *out = node->outputs;
    int function = node->type->variant, count = node->type->operands == 1 ? 1 : node->input_count;
    function = function == MODULO && tc_onnx_int(node, "fmod", 0) ? REMAINDER : function;
    broadcast_inputs(model, node);
    out->integer |= function >= LESS;
    if (!tc_onnx_ok(model) || tc_onnx_int(node, "broadcast", 0)) {
        return;
    }
    /* Comparing a column of positions with a row of them makes a causal mask. */
    out->triangular = function >= LESS && function <= GREATER_EQUAL &&
                      !tc_shape_equal(&out->shape, &node->inputs[0]->shape) &&
                      tc_shape_last(&node->inputs[0]->shape) != tc_shape_last(&node->inputs[1]->shape) &&
                      tc_shape_elements(&node->inputs[0]->shape) > 1 &&
                      tc_shape_elements(&node->inputs[1]->shape) > 1;
    const double *left = function == UNFOLDED || function == UNFOLDED_TEST
                             ? NULL
                             : tc_onnx_broadcast(model, node->inputs[0], &out->shape);
    for (int i = count > 1; left && i < count; i++) {
        const double *right = tc_onnx_broadcast(model, node->inputs[i], &out->shape);
        double *data = right ? tc_onnx_new_data(model, out) : NULL;
        for (int j = 0; data && j < tc_shape_elements(&out->shape); j++) {
            data[j] = as_element(out, apply(function, left[j], right[j]));
        }
        left = out->data = data;
    }
}

static void where(tc_onnx *model, tc_onnx_node *node) {
    tc_onnx_value *out = node->outputs;
    broadcast_inputs(model, node);
    out->integer = node->inputs[1]->integer;
    const double *parts[3] = {0};
    for (int i = 0; i < 3 && tc_onnx_ok(model); i++) {
        parts[i] = tc_onnx_broadcast(model, node->inputs[i], &out->shape);
    }
    double *data = parts[0] && parts[1] && parts[2] ? tc_onnx_new_data(model, out) : NULL;
    for (int i = 0; data && i < tc_shape_elements(&out->shape); i++) {
        data[i] = parts[0][i] != 0 ? parts[1][i] : parts[2][i];
    }
}

static void cast(tc_onnx *model, tc_onnx_node *node) {
    tc_onnx_value *out = node->outputs;
    const tc_onnx_value *like = tc_onnx_input(node, 1);
    int64_t type = tc_onnx_int(node, "to", 0);
    out->integer = like ? like->integer : tc_onnx_is_integer(type);
    const double *from = node->inputs[0]->data;
    double *data = from ? tc_onnx_new_data(model, out) : NULL;
    for (int i = 0; data && i < tc_shape_elements(&out->shape); i++) {
        data[i] = type == ONNX_BOOL ? from[i] != 0 : out->integer ? trunc(from[i]) : from[i];
    }
}

static void clip(tc_onnx *model, tc_onnx_node *node) {
    const tc_onnx_value *x = node->inputs[0], *low = tc_onnx_input(node, 1), *high = tc_onnx_input(node, 2);
    bool known = x->data && node->attribute_count == 0 && (!low || low->data) && (!high || high->data);
    double *data = known ? tc_onnx_new_data(model, node->outputs) : NULL;
    for (int i = 0; data && i < tc_shape_elements(&x->shape); i++) {
        data[i] = fmin(fmax(x->data[i], low ? low->data[0] : -INFINITY), high ? high->data[0] : INFINITY);
    }
}

static void dropout(tc_onnx *model, tc_onnx_node *node) {
    const tc_onnx_value *ratio = tc_onnx_input(node, 1);
    tc_wire attribute = tc_onnx_attribute_body(node, "ratio"); /* before opset 12 */
    bool idle = attribute.at ? tc_onnx_float(tc_wire_find(attribute, ATTRIBUTE_FLOAT).value) == 0
                             : ratio && ratio->data && ratio->data[0] == 0;
    (void)model;
    node->op.kind = idle ? TC_OP_VIEW : TC_OP_DROPOUT;
}

static void triangle(tc_onnx *model, tc_onnx_node *node) {
    (void)model;
    node->outputs->triangular = true;
}

static void reduce_along(tc_onnx *model, tc_onnx_node *node, unsigned axes) {
    tc_onnx_value *out = node->outputs;
    const tc_onnx_value *x = node->inputs[0];
    for (int i = out->shape.rank - 1; i >= 0; i--) {
        if (axes >> i & 1) {
            out->shape.dim[i] = 1;
            if (!tc_onnx_int(node, "keepdims", 1)) {
                tc_shape_remove(&out->shape, i);
            }
        }
    }
    bool folds = node->type->variant != UNFOLDED && x->data && tc_shape_elements(&out->shape) == 1;
    double *data = folds ? tc_onnx_new_data(model, out) : NULL;
    if (data) {
        *data = node->type->variant == MULTIPLY;
    }
    for (int i = 0; data && i < tc_shape_elements(&x->shape); i++) {
        *data = i == 0 ? x->data[0] : apply(node->type->variant, *data, x->data[i]);
    }
}

static void reduce(tc_onnx *model, tc_onnx_node *node) {
    tc_onnx_list axes = tc_onnx_ints(model, node, "axes", 1);
    unsigned all = tc_onnx_int(node, "noop_with_empty_axes", 0) ? 0 : ~0U;
    reduce_along(model, node,
                 axes.count > 0 ? tc_onnx_axes(model, node, &axes, node->outputs->shape.rank) : all);
}

static void arg_reduce(tc_onnx *model, tc_onnx_node *node) {
    node->outputs->integer = true;
    reduce_along(model, node,
                 1U << tc_onnx_axis(model, node, tc_onnx_int(node, "axis", 0), node->outputs->shape.rank));
}

#define JOIN(name, detail, function)                                                                         \
    { name, pointwise, TC_OP_ELEMENTWISE, 2, 2, function, detail }
#define JOIN_ALL(name, detail, function)                                                                     \
    { name, pointwise, TC_OP_ELEMENTWISE, 1, TC_ONNX_ALL, function, detail }
#define FUNCTION(name, detail, function)                                                                     \
    { name, pointwise, TC_OP_ACTIVATION, 1, 1, function, detail }
#define ACTIVATION(name, detail)                                                                             \
    { name, NULL, TC_OP_ACTIVATION, 1, 1, 0, detail }
#define REDUCTION(name, detail, function)                                                                    \
    { name, reduce, TC_OP_REDUCE, 1, 1, function, detail }

const tc_onnx_operator tc_onnx_pointwise[] = {
    JOIN("Add", "add", ADD),
    JOIN("Sub", "subtract", SUBTRACT),
    JOIN("Mul", "multiply", MULTIPLY),
    JOIN("Div", "divide", DIVIDE),
    JOIN("Mod", "modulo", MODULO),
    JOIN("Pow", "power", POWER),
    JOIN("Less", "compare", LESS),
    JOIN("LessOrEqual", "compare", LESS_EQUAL),
    JOIN("Greater", "compare", GREATER),
    JOIN("GreaterOrEqual", "compare", GREATER_EQUAL),
    JOIN("Equal", "compare", EQUAL),
    JOIN("And", "and", AND),
    JOIN("Or", "or", OR),
    JOIN("Xor", "xor", XOR),
    JOIN("BitwiseAnd", "and", UNFOLDED),
    JOIN("BitwiseOr", "or", UNFOLDED),
    JOIN("BitwiseXor", "xor", UNFOLDED),
    JOIN("BitShift", "shift", UNFOLDED),
    JOIN_ALL("Sum", "add", ADD),
    JOIN_ALL("Mean", "add", UNFOLDED),
    JOIN_ALL("Min", "minimum", MINIMUM),
    JOIN_ALL("Max", "maximum", MAXIMUM),
    JOIN_ALL("Neg", "negate", NEGATE),
    FUNCTION("Abs", "abs", ABSOLUTE),
    FUNCTION("Floor", "floor", FLOOR),
    FUNCTION("Ceil", "ceil", CEIL),
    FUNCTION("Round", "round", ROUND),
    FUNCTION("Sqrt", "sqrt", ROOT),
    FUNCTION("Reciprocal", "reciprocal", RECIPROCAL),
    FUNCTION("Not", "not", NOT),
    FUNCTION("IsNaN", "isnan", UNFOLDED_TEST),
    FUNCTION("IsInf", "isinf", UNFOLDED_TEST),
    ACTIVATION("Relu", "relu"),
    ACTIVATION("LeakyRelu", "leaky_relu"),
    ACTIVATION("ThresholdedRelu", "thresholded_relu"),
    ACTIVATION("Elu", "elu"),
    ACTIVATION("Selu", "selu"),
    ACTIVATION("Celu", "celu"),
    ACTIVATION("Gelu", "gelu"),
    ACTIVATION("Sigmoid", "sigmoid"),
    ACTIVATION("HardSigmoid", "hard_sigmoid"),
    ACTIVATION("Mish", "mish"),
    ACTIVATION("Softplus", "softplus"),
    ACTIVATION("Softsign", "softsign"),
    ACTIVATION("Shrink", "shrink"),
    ACTIVATION("Tanh", "tanh"),
    ACTIVATION("Erf", "erf"),
    ACTIVATION("Exp", "exp"),
    ACTIVATION("Log", "log"),
    ACTIVATION("Expm1", "expm1"),
    ACTIVATION("Log1p", "log1p"),
    ACTIVATION("BitwiseNot", "not"),
    ACTIVATION("Sign", "sign"),
    ACTIVATION("Sin", "sin"),
    ACTIVATION("Cos", "cos"),
    ACTIVATION("Tan", "tan"),
    ACTIVATION("Asin", "asin"),
    ACTIVATION("Acos", "acos"),
    ACTIVATION("Atan", "atan"),
    ACTIVATION("Sinh", "sinh"),
    ACTIVATION("Cosh", "cosh"),
    ACTIVATION("Asinh", "asinh"),
    ACTIVATION("Acosh", "acosh"),
    ACTIVATION("Atanh", "atanh"),
    ACTIVATION("HardSwish", "hard_swish"),
    ACTIVATION("Swish", "silu"),
    ACTIVATION("QuickGelu", "quick_gelu"),
    {"PRelu", NULL, TC_OP_ACTIVATION, 1, 2, .detail = "prelu"},
    {"FastGelu", NULL, TC_OP_ACTIVATION, 1, 2, .detail = "gelu"},
    {"BiasGelu", NULL, TC_OP_ACTIVATION, 1, 2, .detail = "gelu"},
    {"Clip", clip, TC_OP_ACTIVATION, 1, 1, .detail = "clip"},
    {"Where", where, TC_OP_ELEMENTWISE, 3, 3, .detail = "where"},
    {"Cast", cast, TC_OP_VIEW, 1, 1, .detail = "cast"},
    {"CastLike", cast, TC_OP_VIEW, 2, 1, .detail = "cast"},
    {"Dropout", dropout, TC_OP_DROPOUT, 1, 1},
    {"Softmax", NULL, TC_OP_SOFTMAX, 1, 1},
    {"LogSoftmax", NULL, TC_OP_SOFTMAX, 1, 1, .detail = "log_softmax"},
    {"Hardmax", NULL, TC_OP_SOFTMAX, 1, 1, .detail = "hardmax"},
    {"Trilu", triangle, TC_OP_COPY, 1, 1, .detail = "triangle"},
    {"CumSum", NULL, TC_OP_COPY, 1, 1, .detail = "cumsum"},
    {"RandomNormalLike", NULL, TC_OP_CONSTANT, 1, 0},
    {"RandomUniformLike", NULL, TC_OP_CONSTANT, 1, 0},
    {"Bernoulli", NULL, TC_OP_CONSTANT, 1, 0},
    {"ArgMax", arg_reduce, TC_OP_REDUCE, 1, 1, .detail = "argmax"},
    {"ArgMin", arg_reduce, TC_OP_REDUCE, 1, 1, .detail = "argmin"},
    REDUCTION("ReduceSum", "sum", ADD),
    REDUCTION("ReduceProd", "prod", MULTIPLY),
    REDUCTION("ReduceMax", "max", MAXIMUM),
    REDUCTION("ReduceMin", "min", MINIMUM),
    REDUCTION("ReduceMean", "mean", UNFOLDED),
    REDUCTION("ReduceL1", "l1", UNFOLDED),
    REDUCTION("ReduceL2", "l2", UNFOLDED),
    REDUCTION("ReduceSumSquare", "sum_square", UNFOLDED),
    REDUCTION("ReduceLogSum", "log_sum", UNFOLDED),
    REDUCTION("ReduceLogSumExp", "log_sum_exp", UNFOLDED),
    {0}};
