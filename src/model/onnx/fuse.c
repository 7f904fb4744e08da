/* Exporters spell out what frameworks run as one kernel. The last node of each such run becomes that operator
 * and reads the run's input, which leaves the rest unread. */
#include "model/onnx/onnx.h"

#include <string.h>

/* In a pattern, x is the input and ? is anything. Operands match in either order, inputs after those listed
 * are not looked at, and casts and arithmetic with a single number are looked through. */
#define CENTRED "Sub(x,ReduceMean(x))"

static const struct {
    const char *pattern, *becomes, *detail;
} idioms[] = {
    {"Mul(x,Erf(x))", "Gelu", "gelu"},
    {"Mul(x,Tanh(Add(x,Pow(x))))", "Gelu", "gelu"},
    {"Mul(x,Tanh(Add(x,Mul(x,Mul(x,x)))))", "Gelu", "gelu"},
    {"Mul(x,Tanh(Mul(x,Mul(x,x))))", "Gelu", "gelu"},
    {"Mul(x,Sigmoid(x))", "Swish", "silu"},
    {"Mul(x,Tanh(Softplus(x)))", "Mish", "mish"},
    {"Mul(x,HardSigmoid(x))", "HardSwish", "hard_swish"},
    {"Mul(x,Clip(x))", "HardSwish", "hard_swish"},
    {"Div(x,Abs(x))", "Softsign", "softsign"},
    {"Div(" CENTRED ",Sqrt(ReduceMean(Pow(" CENTRED "))))", "LayerNormalization"},
    {"Div(" CENTRED ",Sqrt(ReduceMean(Mul(" CENTRED "," CENTRED "))))", "LayerNormalization"},
    {"Mul(" CENTRED ",Sqrt(ReduceMean(Mul(" CENTRED "," CENTRED "))))", "LayerNormalization"},
    {"Mul(x,Sqrt(ReduceMean(Pow(x))))", "RMSNormalization"},
    {"Div(x,Sqrt(ReduceMean(Pow(x))))", "RMSNormalization"},
    {"Mul(x,Sqrt(ReduceMean(Mul(x,x))))", "RMSNormalization"},
    {"Div(x,Sqrt(ReduceMean(Mul(x,x))))", "RMSNormalization"},
    {"Reshape(InstanceNormalization(Reshape(x)))", "GroupNormalization"},
    {"Add(Mul(Concat(Neg(Slice(x)),Slice(x)),?),Mul(x,?))", "RotaryEmbedding"},
};

static bool is_number(const tc_onnx_value *value) {
    return value && !value->computed && tc_shape_elements(&value->shape) == 1;
}

static bool made_by_any(const tc_onnx_value *value, const char *const *types) {
    while (*types && !tc_onnx_made_by(value, *types)) {
        types++;
    }
    return *types != NULL;
}

#define MADE_BY(value, ...) made_by_any((value), (const char *const[]){__VA_ARGS__, NULL})

#define VIEWS "Reshape", "Transpose", "Squeeze", "Unsqueeze"

/* Runs that are looked through are short, and bounding them keeps the whole pass linear. */
enum { LONGEST_RUN = 12 };

static tc_onnx_value *before_numbers(tc_onnx_value *value) {
    for (int i = 0; i < LONGEST_RUN && value && value->maker; i++) {
        tc_onnx_value **inputs = value->maker->inputs;
        bool arithmetic = MADE_BY(value, "Mul", "Div", "Add", "Sub");
        if (MADE_BY(value, "Cast", "CastLike", "Identity", "Reciprocal") ||
            (arithmetic && is_number(inputs[1]))) {
            value = inputs[0];
        } else if (arithmetic && is_number(inputs[0])) {
            value = inputs[1];
        } else {
            break;
        }
    }
    return value;
}

static const char *match(const char *pattern, tc_onnx_value *value, tc_onnx_value **x);

/* Each returns the rest of the pattern, or NULL. */
static const char *match_node(const char *pattern, const tc_onnx_node *node, tc_onnx_value **x) {
    size_t length = strcspn(pattern, "(");
    if (!node || strncmp(node->type->name, pattern, length) != 0 || node->type->name[length] != '\0') {
        return NULL;
    }
    for (int first = 0; first < (node->input_count == 2 && node->type->operands > 1 ? 2 : 1); first++) {
        tc_onnx_value *bound = *x;
        const char *rest = match(pattern + length + 1, tc_onnx_input(node, first), &bound);
        rest = rest && *rest == ',' ? match(rest + 1, tc_onnx_input(node, !first), &bound) : rest;
        if (rest) {
            *x = bound;
            return rest + 1;
        }
    }
    return NULL;
}

static const char *match(const char *pattern, tc_onnx_value *value, tc_onnx_value **x) {
    value = before_numbers(value);
    if (!value || *pattern == '?') {
        return value ? pattern + 1 : NULL;
    }
    if (*pattern != 'x') {
        return match_node(pattern, value->maker, x);
    }
    *x = *x ? *x : value;
    return *x == value && value->computed ? pattern + 1 : NULL;
}

static void become(tc_onnx *model, tc_onnx_node *node, const tc_onnx_operator *type, tc_op op,
                   tc_onnx_value *const inputs[], int count) {
    tc_onnx_value **copy = tc_onnx_alloc(model, (size_t)count, sizeof(tc_onnx_value *));
    if (copy) {
        node->inputs = memcpy(copy, inputs, (size_t)count * sizeof(tc_onnx_value *));
        node->input_count = count;
        node->type = type;
        node->op = op;
    }
}

static bool fuse_idiom(tc_onnx *model, tc_onnx_node *node) {
    for (size_t i = 0; i < TC_COUNT_OF(idioms); i++) {
        tc_onnx_value *x = NULL;
        if (match_node(idioms[i].pattern, node, &x) && x &&
            tc_shape_equal(&x->shape, &node->outputs->shape)) {
            const tc_onnx_operator *type = tc_onnx_find_operator(idioms[i].becomes);
            tc_op op = {.kind = type->kind, .detail = idioms[i].detail};
            op.norm = (tc_norm_kind)type->variant;
            become(model, node, type, op, &x, 1);
            return true;
        }
    }
    return false;
}

/* TensorFlow's layer norm is a batch norm between two reshapes, fed with each row's own statistics. */
static bool fuse_row_norm(tc_onnx *model, tc_onnx_node *node) {
    tc_onnx_value *x = NULL;
    if (!match_node("Reshape(BatchNormalization(Reshape(x)))", node, &x)) {
        return false;
    }
    const tc_onnx_value *mean = tc_onnx_input(before_numbers(node->inputs[0])->maker, 3);
    if (mean && mean->computed) {
        tc_op op = {.kind = TC_OP_NORM, .norm = TC_NORM_LAYER};
        become(model, node, tc_onnx_find_operator("LayerNormalization"), op, &x, 1);
    }
    return mean && mean->computed;
}

/* The place among the layer's inputs of a stored vector that `node` applies to its output, or -1. */
static int slot_for(const tc_onnx_node *node, const tc_onnx_node *layer, const tc_onnx_value *vector) {
    const tc_shape *out = &layer->outputs->shape;
    bool adds = tc_onnx_made_by(node->outputs, "Add");
    bool by_channel =
        layer->op.kind == TC_OP_CONV || (layer->op.kind == TC_OP_NORM && layer->op.norm == TC_NORM_GROUP);
    double width = (double)(by_channel ? out->dim[1] : tc_shape_last(out));
    if (vector->store_count == 0 || tc_shape_elements(&vector->shape) != width || tc_onnx_input(layer, 2)) {
        return -1;
    }
    if (layer->op.kind == TC_OP_NORM) {
        return adds ? 2 : tc_onnx_input(layer, 1) ? -1 : 1;
    }
    bool has_weight = layer->input_count == 2 && layer->inputs[1] && layer->inputs[1]->store_count > 0;
    return adds && has_weight && (by_channel || layer->op.kind == TC_OP_MATMUL) ? 2 : -1;
}

/* A bias, a norm's scale and shift, and the half that ends a GELU. */
static bool fuse_ending(tc_onnx *model, tc_onnx_node *node) {
    for (int i = 0; i < 2 && MADE_BY(node->outputs, "Add", "Mul"); i++) {
        tc_onnx_value *from = node->inputs[i], *other = node->inputs[!i];
        from = tc_onnx_made_by(from, "Cast") && from->readers == 1 ? from->maker->inputs[0] : from;
        const tc_onnx_node *layer = from->maker;
        if (!layer || !from->computed || from->readers != 1 ||
            !tc_shape_equal(&from->shape, &node->outputs->shape)) {
            continue;
        }
        bool ends_gelu = MADE_BY(from, "Gelu", "HardSwish") && is_number(other);
        int slot = slot_for(node, layer, other);
        if (slot > 0 || ends_gelu) {
            tc_onnx_value *inputs[] = {layer->inputs[0], slot == 1 ? other : tc_onnx_input(layer, 1), other};
            node->name = layer->name;
            node->bytes = layer->bytes;
            become(model, node, layer->type, layer->op, inputs, ends_gelu ? 1 : slot + 1);
            return true;
        }
    }
    return false;
}

typedef struct {
    tc_attention sizes;
    tc_onnx_value *bias;
    const tc_onnx_node *scores;
    int softmaxes, steps;
} attention_trail;

/* Follows the weights of a sum back through the softmax and the masks, to a product of two tensors. */
static bool find_scores(attention_trail *trail, tc_onnx_value *value) {
    value = before_numbers(value);
    if (!value || !value->maker || !value->signal || ++trail->steps > 2 * LONGEST_RUN) {
        return false;
    }
    const tc_onnx_node *node = value->maker;
    if (MADE_BY(value, "MatMul")) {
        trail->scores = node;
        return trail->softmaxes == 1 && node->inputs[0]->computed && node->inputs[1]->computed &&
               value->shape.rank > 2;
    }
    bool joins = MADE_BY(value, "Add", "Sub", "Mul", "Max", "Where");
    if (!joins && !MADE_BY(value, "Softmax", "Dropout", "Tanh", VIEWS)) {
        return false;
    }
    trail->softmaxes += node->op.kind == TC_OP_SOFTMAX;
    trail->sizes.dropout |= node->op.kind == TC_OP_DROPOUT;
    for (int i = 0; i < (joins ? node->input_count : 1); i++) {
        if (find_scores(trail, node->inputs[i])) {
            for (int j = 0; joins && j < node->input_count; j++) {
                trail->sizes.causal |= node->inputs[j]->triangular;
                bool bias = j != i && node->inputs[j]->signal && tc_onnx_made_by(value, "Add");
                trail->bias = bias && !trail->bias ? node->inputs[j] : trail->bias;
            }
            return true;
        }
    }
    return false;
}

/* Attention kernels take their inputs in any layout, and share keys among heads without copying them. */
static tc_onnx_value *before_views(tc_onnx_value *value) {
    value = before_numbers(value);
    for (int i = 0; i < LONGEST_RUN && MADE_BY(value, "Expand", VIEWS); i++) {
        value = before_numbers(value->maker->inputs[0]);
    }
    return value;
}

static bool fuse_attention(tc_onnx *model, tc_onnx_node *node) {
    attention_trail trail = {0};
    if (!tc_onnx_made_by(node->outputs, "MatMul") || !node->inputs[1]->computed ||
        !find_scores(&trail, node->inputs[0])) {
        return false;
    }
    const tc_shape *scores = &trail.scores->outputs->shape;
    tc_onnx_value *keys = trail.scores->inputs[1];
    tc_onnx_value *inputs[] = {before_views(trail.scores->inputs[0]), before_views(keys),
                               before_views(node->inputs[1]), trail.bias};
    tc_attention *sizes = &trail.sizes;
    int64_t all_heads = tc_onnx_size(scores, 0, scores->rank - 2) / model->batch;
    sizes->heads = scores->rank > 3 ? scores->dim[scores->rank - 3] : all_heads;
    if (all_heads < 1 || all_heads % sizes->heads != 0 || !inputs[1]->computed) {
        return false;
    }
    int64_t sharing = (int64_t)(tc_shape_elements(&keys->shape) / tc_shape_elements(&inputs[1]->shape));
    sizes->groups = all_heads / sizes->heads;
    sizes->kv_heads = sharing > 1 && sizes->heads % sharing == 0 ? sizes->heads / sharing : sizes->heads;
    sizes->queries = scores->dim[scores->rank - 2];
    sizes->keys = tc_shape_last(scores);
    sizes->key_width = trail.scores->op.matmul_depth;
    sizes->value_width = tc_shape_last(&node->outputs->shape);
    sizes->eager_only = trail.bias != NULL;
    become(model, node, tc_onnx_find_operator("Attention"),
           (tc_op){.kind = TC_OP_ATTENTION, .attention = *sizes}, inputs, trail.bias ? 4 : 3);
    return true;
}

/* Merging axes that were transposed moves the elements, unless the kernel before wrote them that way. So does
 * nn.MultiheadAttention, to part its packed queries, keys and values. */
static void find_copy(tc_onnx *model, tc_onnx_node *node) {
    enum { PACKED_RANK = 5 };
    const tc_onnx_value *from = tc_onnx_input(node, 0);
    if (!tc_onnx_made_by(from, "Transpose") || node->outputs->shape.rank >= from->shape.rank) {
        return;
    }
    const tc_onnx_node *source = before_views(from->maker->inputs[0])->maker;
    tc_op_kind kind = source ? source->op.kind : TC_OP_INPUT;
    bool batch_stays = tc_onnx_ints(model, from->maker, "perm", -1).item[0] == 0;
    bool written_so = kind == TC_OP_RECURRENT || (kind == TC_OP_ATTENTION && batch_stays);
    bool unpacks = MADE_BY(node->outputs, "Squeeze") && from->shape.rank == PACKED_RANK && !batch_stays;
    if (unpacks || (MADE_BY(node->outputs, "Reshape", "Flatten") && !written_so)) {
        node->op = (tc_op){.kind = TC_OP_COPY, .detail = "transpose"};
    }
}

void tc_onnx_fuse(tc_onnx *model) {
    for (size_t i = 0; i < model->output_count; i++) {
        model->outputs[i]->readers++;
    }
    for (size_t i = 0; i < model->node_count; i++) {
        const tc_onnx_node *node = model->nodes[i];
        for (int j = 0; j < node->input_count && j < node->type->operands; j++) {
            if (node->inputs[j]) {
                node->inputs[j]->readers++;
            }
        }
    }
    for (size_t i = 0; tc_onnx_ok(model) && i < model->node_count; i++) {
        tc_onnx_node *node = model->nodes[i];
        if (node->outputs->computed && !fuse_idiom(model, node) && !fuse_row_norm(model, node) &&
            !fuse_ending(model, node) && !fuse_attention(model, node)) {
            find_copy(model, node);
        }
    }
}
