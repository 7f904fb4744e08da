/* From PyTorch's operators and their tensors to the sizes that a kernel's cost follows. */
#include "model/recording/parts.h"

#include <math.h>
#include <string.h>

typedef struct {
    tc_recorded_operator *op;
    tc_operands inputs, outputs;
    const json_t *settings;
} call;

static const tc_recorded_tensor none = {.elements = 1};

static const tc_recorded_tensor *nth(tc_operands operands, int index) {
    return index < operands.count ? operands.items[index] : &none;
}

/* A negative axis counts from the end. 1 where there is no such axis. */
static double size_of(const tc_recorded_tensor *tensor, int axis) {
    axis += axis < 0 ? tensor->rank : 0;
    return axis >= 0 && axis < tensor->rank ? fmax(1, tensor->dim[axis]) : 1;
}

static double setting(const call *c, const char *key) {
    return fmin(fmax(1, tc_json_get_number(c->settings, key)), (double)TC_MAX_COUNT);
}

static double bytes_of(tc_operands operands) {
    double bytes = 0;
    for (int i = 0; i < operands.count; i++) {
        bytes += operands.items[i]->bytes;
    }
    return bytes;
}

static void set_matmul(tc_recorded_operator *op, double count, double rows, double columns, double depth) {
    op->matmul.count = count;
    op->matmul.rows = rows;
    op->matmul.columns = columns;
    op->matmul.depth = depth;
    op->flops = 2 * count * rows * columns * depth;
}

/* The operands are at `first` and after it; before them is what the product is added to. */
static bool size_product(const call *c, int first) {
    const tc_recorded_tensor *left = nth(c->inputs, first), *right = nth(c->inputs, first + 1);
    double depth = size_of(left, -1), rows = size_of(left, -2);
    c->op->element = left->element;
    c->op->matmul.transposed = tc_json_get_switch(c->settings, "transposed");
    c->op->matmul.accumulates = first > 0 && nth(c->inputs, 0)->rank > 1;
    set_matmul(c->op, left->elements / rows / depth, rows, right->rank > 1 ? size_of(right, -1) : 1, depth);
    return c->inputs.count > first + 1;
}

static bool size_matmul(const call *c) {
    return size_product(c, 0);
}

static bool size_added_matmul(const call *c) {
    return size_product(c, 1);
}

/* Experts share the rows, or in their weights' gradient the depth. */
static bool size_grouped_matmul(const call *c) {
    const tc_recorded_tensor *left = nth(c->inputs, 0), *right = nth(c->inputs, 1);
    if (left->rank > 2 || !size_product(c, 0)) {
        return size_product(c, 0);
    }
    double groups = size_of(right->rank > 2 ? right : nth(c->outputs, 0), 0);
    set_matmul(c->op, groups, size_of(left, 0) / (right->rank > 2 ? groups : 1), size_of(right, -1),
               size_of(left, 1) / (right->rank > 2 ? 1 : groups));
    c->op->matmul.grouped = true;
    return true;
}

/* bitsandbytes' int8 layers, whose weight is [outputs x inputs]. */
static bool size_int8_matmul(const call *c) {
    const tc_recorded_tensor *input = nth(c->inputs, 0);
    double depth = size_of(input, -1);
    set_matmul(c->op, 1, input->elements / depth, size_of(nth(c->outputs, 0), -1), depth);
    c->op->element = TC_OF_8_BITS;
    /* The sums are written as int32, and read again to be scaled. */
    c->op->scratch_bytes = 4 * nth(c->outputs, 0)->elements;
    c->op->unpacked_bytes = c->op->scratch_bytes + nth(c->outputs, 0)->bytes;
    return c->inputs.count > 1;
}

/* For more than a few rows, bitsandbytes dequantizes the whole weight and calls cuBLAS. */
static bool size_4bit_matmul(const call *c) {
    const tc_recorded_tensor *input = nth(c->inputs, 0);
    double depth = setting(c, "shapeB.1"), columns = setting(c, "shapeB.0");
    set_matmul(c->op, 1, input->elements / depth, columns, depth);
    c->op->scratch_bytes = columns * depth * input->bytes / fmax(1, input->elements);
    c->op->unpacked_bytes = c->op->scratch_bytes + nth(c->inputs, 1)->bytes;
    return c->inputs.count > 1;
}

/* Each weight matrix meets every row once, and twice more going backward. */
static bool size_recurrent(const call *c) {
    const json_t *sizes = json_object_get(c->settings, "matrices");
    double weights = 0, matrices = floor((double)json_array_size(sizes) / 2);
    for (size_t i = 0; i + 1 < json_array_size(sizes); i += 2) {
        weights +=
            json_number_value(json_array_get(sizes, i)) * json_number_value(json_array_get(sizes, i + 1));
    }
    double gates = setting(c, "matrices.0");
    set_matmul(c->op, matrices * (1 + c->op->gradient), setting(c, "rows"), gates,
               weights / matrices / gates);
    c->op->matmul.steps = setting(c, "steps");
    return weights > 0 && weights <= (double)TC_MAX_COUNT;
}

/* A transposed convolution is the input gradient of an ordinary one from its output to its input. */
static bool size_convolution(const call *c) {
    tc_recorded_operator *op = c->op;
    const tc_recorded_tensor *input = nth(c->inputs, op->gradient),
                             *weight = nth(c->inputs, op->gradient + 1);
    const tc_recorded_tensor *output = op->gradient ? nth(c->inputs, 0) : nth(c->outputs, 0);
    op->conv.transposed = tc_json_get_switch(c->settings, "transposed");
    const tc_recorded_tensor *from = op->conv.transposed ? output : input,
                             *to = op->conv.transposed ? input : output;
    op->conv.groups = setting(c, "groups");
    op->conv.inputs = size_of(weight, 1);
    op->conv.outputs = size_of(weight, 0) / op->conv.groups;
    op->conv.taps = weight->elements / size_of(weight, 0) / size_of(weight, 1);
    op->conv.stride = setting(c, "stride.0") * setting(c, "stride.1") * setting(c, "stride.2");
    op->conv.input_pixels = from->elements / size_of(from, 1);
    op->conv.pixels = to->elements / size_of(to, 1);
    op->conv.channels_last = tc_json_get_switch(c->settings, "channels_last");
    op->conv.input_gradient = tc_json_get_switch(c->settings, "output_mask.0");
    op->conv.weight_gradient = tc_json_get_switch(c->settings, "output_mask.1");
    op->conv.bias = op->gradient ? tc_json_get_switch(c->settings, "output_mask.2") : c->inputs.count > 2;
    op->bytes = output->bytes;
    op->flops = 2 * op->conv.pixels * weight->elements *
                (op->gradient ? op->conv.input_gradient + op->conv.weight_gradient : 1);
    return weight->rank > 2;
}

/* Its tensors are [batch, heads, length, width]. The backward pass has two matmuls for each of the forward's.
 */
static bool size_attention(const call *c) {
    tc_recorded_operator *op = c->op;
    const tc_recorded_tensor *query = nth(c->inputs, op->gradient), *key = nth(c->inputs, op->gradient + 1),
                             *value = nth(c->inputs, op->gradient + 2);
    op->attention.heads = size_of(query, 0) * size_of(query, 1);
    op->attention.queries = size_of(query, 2);
    op->attention.keys = size_of(key, 2);
    op->attention.key_width = size_of(key, 3);
    op->attention.value_width = size_of(value, 3);
    op->attention.moved_elements = 2 * query->elements + key->elements + value->elements;
    op->attention.causal = tc_json_get_switch(c->settings, "is_causal");
    op->attention.flash = !strstr(op->name, "efficient");
    op->flops = 2 * op->attention.heads * op->attention.queries * op->attention.keys *
                (op->attention.key_width + op->attention.value_width) * (1 + op->gradient);
    if (op->gradient && op->attention.flash) {
        /* The queries' gradient is summed in fp32, and that of shared keys is first made for every head. */
        double sharing = size_of(query, 1) / size_of(key, 1);
        op->scratch_bytes = 4 * query->elements + (sharing > 1) * sharing * (key->bytes + value->bytes);
    }
    return value->rank == 4;
}

static bool size_batch_norm(const call *c) {
    const tc_recorded_tensor *input = nth(c->inputs, 0);
    c->op->channels =
        input->rank > 2 && !tc_json_get_switch(c->settings, "channels_last") ? size_of(input, 1) : 0;
    c->op->bytes = input->bytes;
    return true;
}

/* On CUDA, softmax's backward pass first multiplies the gradient by the output. */
static bool size_softmax_gradient(const call *c) {
    c->op->scratch_bytes = nth(c->inputs, 1)->bytes;
    c->op->bytes += 3 * c->op->scratch_bytes;
    return true;
}

/* The scale's gradient is a second kernel, which reads the input and its gradient again. */
static bool size_norm_gradient(const call *c) {
    c->op->bytes += (c->outputs.count > 1) * 2 * nth(c->inputs, 0)->bytes;
    return true;
}

/* It reads only what it writes, and the indexes. */
static bool size_gather(const call *c) {
    c->op->bytes = 2 * bytes_of(c->outputs) + bytes_of(c->inputs) - nth(c->inputs, 0)->bytes;
    return c->inputs.count > 0;
}

/* It touches only the rows that it adds to. Without the underscore it is autograd's, and in place all the
 * same. */
static bool size_scatter(const call *c) {
    c->op->bytes = 3 * (bytes_of(c->inputs) - nth(c->inputs, 0)->bytes);
    return c->inputs.count > 0;
}

/* The gradients count as written, but only a loss scaler's are. */
static bool size_fused_update(const call *c) {
    c->op->bytes -= bytes_of(c->outputs) / fmax(1, floor(c->outputs.count / c->op->tensors));
    return true;
}

/* An output reads its window; an input's gradient reads every window that covers it. */
static bool size_pool(const call *c) {
    const tc_recorded_tensor *first = nth(c->inputs, 0), *output = nth(c->outputs, 0);
    double stride =
        fmax(first->elements, output->elements) / fmax(1, fmin(first->elements, output->elements));
    double window =
        fmax(stride, setting(c, "kernel_size.0") * setting(c, "kernel_size.1") * setting(c, "kernel_size.2"));
    c->op->taps = c->op->gradient ? window / stride : window;
    c->op->bytes =
        fmax(0, c->op->bytes - c->op->gradient * nth(c->inputs, 1)->bytes); /* read for its shape alone */
    return true;
}

static bool size_written(const call *c) {
    c->op->bytes = bytes_of(c->outputs);
    return true;
}

static bool size_copy(const call *c) {
    c->op->bytes = fmax(0, c->op->bytes - bytes_of(c->outputs)); /* the target is among the inputs */
    return true;
}

/* Each nonzero reads one row of the dense operand, and adds to one of the result. */
static bool size_sparse_matmul(const call *c) {
    const tc_recorded_tensor *output = nth(c->outputs, 0);
    c->op->bytes += 2 * setting(c, "nonzeros") * output->bytes / size_of(output, 0);
    return true;
}

static bool size_collective(const call *c) {
    c->op->bytes = fmax(bytes_of(c->inputs), bytes_of(c->outputs));
    c->op->group.ranks = setting(c, "ranks");
    c->op->group.stride = setting(c, "rank_stride");
    return true;
}

static bool size_host_copy(const call *c) {
    c->op->non_blocking = tc_json_get_switch(c->settings, "non_blocking");
    return size_written(c);
}

typedef struct {
    const char *names; /* each between spaces; one that ends in * is a prefix */
    tc_runs runs;
    bool (*size)(const call *c);
} rule;

static const rule rules[] = {
    {" mm bmm mv dot vdot _int_mm _scaled_mm ", TC_RUNS_MATMUL, size_matmul},
    {" addmm addmm_ baddbmm baddbmm_ addbmm addmv addmv_ _addmm_activation ", TC_RUNS_MATMUL,
     size_added_matmul},
    {" _grouped_mm transformers::grouped_mm_fallback ", TC_RUNS_MATMUL, size_grouped_matmul},
    {" bitsandbytes::gemm_4bit bitsandbytes::gemv_4bit ", TC_RUNS_MATMUL, size_4bit_matmul},
    {" bitsandbytes::int8_mixed_scaled_mm bitsandbytes::int8_scaled_mm bitsandbytes::int8_linear_matmul ",
     TC_RUNS_MATMUL, size_int8_matmul},
    {" rnn rnn_backward ", TC_RUNS_RECURRENT, size_recurrent},
    {" convolution convolution_backward ", TC_RUNS_CONVOLUTION, size_convolution},
    {" _scaled_dot_product_* ", TC_RUNS_ATTENTION, size_attention},
    {" native_batch_norm* _native_batch_norm* _batch_norm_* ", TC_RUNS_BATCH_NORM, size_batch_norm},
    {" native_layer_norm_backward _fused_rms_norm_backward native_group_norm_backward ", TC_RUNS_ROW_NORM,
     size_norm_gradient},
    {" native_layer_norm _fused_rms_norm native_group_norm ", TC_RUNS_ROW_NORM},
    {" _softmax_backward_data ", TC_RUNS_SOFTMAX, size_softmax_gradient},
    {" _softmax _safe_softmax ", TC_RUNS_SOFTMAX},
    {" _log_softmax _log_softmax_backward_data ", TC_RUNS_LOG_SOFTMAX},
    {" _fused_adam* _fused_sgd* ", TC_RUNS_POINTWISE, size_fused_update},
    {" max_pool* avg_pool* adaptive_max_pool* _adaptive_avg_pool* ", TC_RUNS_POOL, size_pool},
    {" embedding index index_select gather take nll_loss_forward nll_loss2d_forward _embedding_bag* ",
     TC_RUNS_GATHER, size_gather},
    {" index_put* _index_put_impl_ index_add* index_copy* scatter* ", TC_RUNS_GATHER, size_scatter},
    {" sparse_mm ", TC_RUNS_GATHER, size_sparse_matmul},
    {" fill_ zero_ normal_ uniform_ bernoulli_ nll_loss_backward nll_loss2d_backward ", TC_RUNS_POINTWISE,
     size_written},
    {" copy_ _foreach_copy_ ", TC_RUNS_POINTWISE, size_copy},
    {" fsdp::* ", TC_RUNS_POINTWISE, size_copy},
    {" clone cat stack sum mean amax amin max min argmax var* std* linalg_vector_norm cumsum flip roll "
     "repeat "
     "constant_pad_nd reflection_pad* upsample_* slice_backward select_backward embedding_dense_backward "
     "sort topk ",
     TC_RUNS_COPY},
    {" bitsandbytes::dequantize* bitsandbytes::int8_vectorwise* bitsandbytes::quantize* ",
     TC_RUNS_DEQUANTIZE},
    {" bitsandbytes::optimizer* ", TC_RUNS_POINTWISE},
    {" all_reduce ", TC_RUNS_ALL_REDUCE, size_collective},
    {" all_gather broadcast gather_ranks ", TC_RUNS_ALL_GATHER, size_collective},
    {" reduce_scatter reduce scatter_ranks ", TC_RUNS_REDUCE_SCATTER, size_collective},
    {" all_to_all ", TC_RUNS_ALL_TO_ALL, size_collective},
    {" upload download ", TC_RUNS_HOST_COPY, size_host_copy},
    {" wait ", TC_RUNS_WAIT},
};

/* PyTorch's own operators that do much more arithmetic than their traffic shows. */
static const char heavy[] =
    " linalg_* _linalg_* _fft_* _cdist* _pdist* _ctc_loss* _trilinear cholesky* "
    "triangular_solve grid_sampler* _flash_attention* _efficient_attention* conv_tbc ";

static bool is_among(const char *name, const char *names) {
    for (const char *word = names + 1; *word; word += strcspn(word, " ") + 1) {
        size_t length = strcspn(word, " *");
        if (*word == *name && strncmp(word, name, length) == 0 && (word[length] == '*' || !name[length])) {
            return true;
        }
    }
    return false;
}

static const rule *rule_for(const char *name, const json_t *settings) {
    bool among_ranks = json_object_get(settings, "ranks") != NULL;
    for (const rule *row = rules; row < rules + TC_COUNT_OF(rules); row++) {
        if ((row->size == size_collective) == among_ranks && is_among(name, row->names)) {
            return row;
        }
    }
    return NULL;
}

bool tc_size_operator(tc_recorded_operator *op, tc_operands inputs, tc_operands outputs,
                      const json_t *settings) {
    const rule *row = rule_for(op->name, settings);
    op->runs = row ? row->runs : TC_RUNS_POINTWISE;
    op->in_python = strstr(op->name, "::") != NULL;
    op->unknown = !row && (op->in_python || is_among(op->name, heavy));
    op->gradient = strstr(op->name, "_backward") != NULL;
    op->element = nth(inputs.count ? inputs : outputs, 0)->element;
    op->bytes = bytes_of(inputs) + bytes_of(outputs);
    op->written = nth(outputs, 0)->elements;
    op->elements = fmax(nth(inputs, 0)->elements, op->written);
    op->width = size_of(nth(inputs, 0), -1);
    op->tensors = setting(&(call){.settings = settings}, "tensors");
    if (!row && tc_json_get_switch(settings, "strided")) { /* PyTorch cannot vectorise it */
        op->runs = TC_RUNS_BROADCAST;
    }
    return !row || !row->size || row->size(&(call){op, inputs, outputs, settings});
}
