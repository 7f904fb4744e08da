/* The kernels behind one recorded operator. */
#include "step/recorded.h"

#include <math.h>

/* As in update.c: a kernel over many tensors takes a few dozen at a launch, and the host looks at each. */
static const double TENSORS_A_LAUNCH = 48, LOOK = 0.25;

typedef struct {
    tc_step *step;
    const tc_scenario *scenario;
    const tc_recorded_run *run;
    const tc_recorded_event *event;
    const tc_recorded_operator *op;
    double times;
} source;

static tc_kernel *emit(const source *s, tc_kernel_kind kind, tc_call_kind call) {
    static const tc_time_part parts[] = {[TC_IN_FORWARD] = TC_TIME_COMPUTE,
                                         [TC_IN_RECOMPUTE] = TC_TIME_RECOMPUTE,
                                         [TC_IN_BACKWARD] = TC_TIME_COMPUTE,
                                         [TC_IN_OPTIMIZER] = TC_TIME_OPTIMIZER};
    tc_recorded_phase phase = s->event->phase;
    tc_kernel *kernel = tc_step_kernel(s->step);
    kernel->module = s->run->sites[s->event->site].line;
    kernel->name = s->op->name;
    kernel->runs = s->times;
    kernel->calls = 1;
    kernel->kind = (unsigned char)kind;
    kernel->pass = phase == TC_IN_RECOMPUTE || phase == TC_IN_BACKWARD ? TC_BACKWARD : TC_FORWARD;
    kernel->part = (unsigned char)parts[phase];
    kernel->call = (unsigned char)(s->op->in_python ? TC_CALL_PYTHON : call);
    return kernel;
}

static tc_kernel *emit_stream(const source *s, tc_access access, double bytes) {
    tc_kernel *kernel = emit(s, TC_KERNEL_STREAM, TC_CALL_OPERATOR);
    kernel->stream = (tc_streaming){.bytes = bytes, .launches = 1, .access = access};
    return kernel;
}

static tc_dtype dtype_of(const source *s, bool tf32) {
    static const tc_dtype dtypes[] = {
        [TC_OF_INTEGERS] = TC_IN_FP32, [TC_OF_FP64] = TC_IN_FP64, [TC_OF_FP32] = TC_IN_FP32,
        [TC_OF_FP16] = TC_IN_FP16,     [TC_OF_BF16] = TC_IN_BF16, [TC_OF_8_BITS] = TC_IN_FP8};
    const tc_device *device = s->scenario->device;
    tc_dtype dtype = dtypes[s->op->element];
    return dtype == TC_IN_FP32 && tf32 && device->tf32 > 0 ? TC_IN_TF32
           : dtype == TC_IN_FP8 && device->fp8 == 0        ? TC_IN_FP16
                                                           : dtype;
}

static void lower_matmul(const source *s) {
    enum { WORD_BYTES = 16 };
    const tc_recorded_operator *op = s->op;
    tc_matmul matmul = {op->matmul.count,
                        op->matmul.rows,
                        op->matmul.columns,
                        op->matmul.depth,
                        dtype_of(s, s->run->tf32_matmul),
                        .grouped = op->matmul.grouped,
                        .accumulates = op->matmul.accumulates};
    double word = WORD_BYTES / tc_dtype_bytes(matmul.dtype);
    /* A transposed left operand, as in a weight's gradient, has its rows along the other axis. */
    matmul.unaligned =
        !matmul.grouped && (fmod(matmul.columns, word) != 0 ||
                            fmod(op->matmul.transposed ? matmul.rows : matmul.depth, word) != 0);
    if (op->unpacked_bytes > 0) {
        emit_stream(s, TC_DEQUANTIZING, op->unpacked_bytes)->calls = 0;
    }
    emit(s, TC_KERNEL_MATMUL, TC_CALL_MATMUL)->matmul = matmul;
}

/* Of a layer's two matrices, the state's waits for each time step; its own gradient takes all at once. */
static void lower_recurrent(const source *s) {
    const tc_recorded_operator *op = s->op;
    double stepwise = op->matmul.count / (op->gradient ? 4 : 2);
    tc_matmul matmul = {1, op->matmul.rows, op->matmul.columns, op->matmul.depth,
                        dtype_of(s, s->run->tf32_conv)};
    tc_kernel *whole = emit(s, TC_KERNEL_MATMUL, TC_CALL_MATMUL);
    whole->matmul = matmul;
    whole->runs *= op->matmul.count - stepwise;
    tc_kernel *each = emit(s, TC_KERNEL_MATMUL, TC_CALL_MATMUL);
    each->matmul = matmul;
    each->matmul.rows /= op->matmul.steps;
    each->matmul.in_sequence = true;
    each->runs *= stepwise * op->matmul.steps;
    each->calls = 0;
}

static void lower_convolution(const source *s) {
    const tc_recorded_operator *op = s->op;
    bool transposed = op->conv.transposed;
    const struct {
        bool runs;
        tc_conv_result result;
    } kernels[] = {{!op->gradient, transposed ? TC_CONV_INPUT_GRADIENT : TC_CONV_OUTPUT},
                   {op->conv.input_gradient, transposed ? TC_CONV_OUTPUT : TC_CONV_INPUT_GRADIENT},
                   {op->conv.weight_gradient, TC_CONV_WEIGHT_GRADIENT}};
    for (size_t i = 0; i < TC_COUNT_OF(kernels); i++) {
        if (kernels[i].runs) {
            emit(s, TC_KERNEL_CONVOLUTION, TC_CALL_CONVOLUTION)->convolution =
                (tc_convolution){op->conv.groups,
                                 op->conv.inputs,
                                 op->conv.outputs,
                                 op->conv.taps,
                                 op->conv.stride,
                                 op->conv.input_pixels,
                                 op->conv.pixels,
                                 dtype_of(s, s->run->tf32_conv),
                                 kernels[i].result,
                                 op->conv.channels_last,
                                 false};
        }
    }
    if (op->conv.bias) { /* cuDNN leaves it to a kernel of its own */
        emit_stream(s, TC_STRIDED, (op->gradient ? 1 : 2) * op->bytes);
    }
}

/* The stand-in chose as an A100 does. An older GPU has only the memory-efficient kernel, and a newer cuDNN's.
 */
static void lower_attention(const source *s) {
    const tc_recorded_operator *op = s->op;
    int newest = s->scenario->device->design.flash;
    bool is_half = op->element == TC_OF_FP16 || op->element == TC_OF_BF16;
    int version = newest < 2 || !is_half                       ? 1
                  : newest >= 3 && s->run->has_cudnn_attention ? 3
                  : op->attention.flash                        ? 2
                                                               : 1;
    double keys = op->attention.keys, visible = fmin(op->attention.queries, keys) / 2;
    emit(s, TC_KERNEL_ATTENTION, TC_CALL_MATMUL)->attention =
        (tc_fused_attention){op->attention.heads,
                             op->attention.queries,
                             keys,
                             op->attention.causal ? visible : keys,
                             op->attention.key_width,
                             op->attention.value_width,
                             op->attention.moved_elements,
                             dtype_of(s, s->run->tf32_matmul),
                             (unsigned char)version,
                             op->gradient};
}

/* DDP's buckets are not here: recorded.c sends them beside the backward pass. FSDP's run beside the layers.
 */
static void lower_collective(const source *s, tc_transfer transfer) {
    const tc_recorded_operator *op = s->op;
    const tc_recorded_run *run = s->run;
    double ranks = run->divided ? op->group.ranks : (double)s->scenario->job.devices;
    if (ranks <= 1 || op->bytes <= 0) {
        return;
    }
    bool is_shard = run->sharded && transfer != TC_ALL_TO_ALL && s->event->phase != TC_IN_OPTIMIZER &&
                    tc_is_among_replicas(run, op);
    double pieces = is_shard ? fmax(1, s->times) : 1;
    tc_kernel *kernel = emit(s, TC_KERNEL_COLLECTIVE, TC_CALL_COLLECTIVE);
    kernel->collective = (tc_collective){op->bytes * pieces, ranks,
                                         op->group.stride,   pieces,
                                         transfer,           is_shard ? TC_BESIDE_LAYERS : TC_BESIDE_NOTHING};
    kernel->runs /= pieces;
    kernel->calls = (float)pieces;
    kernel->call = is_shard && transfer == TC_ALL_GATHER ? TC_CALL_HOOK : TC_CALL_COLLECTIVE;
    kernel->part = transfer == TC_ALL_TO_ALL       ? TC_TIME_EXPERT_PARALLEL
                   : tc_is_among_replicas(run, op) ? TC_TIME_DATA_PARALLEL
                                                   : TC_TIME_TENSOR_PARALLEL;
}

/* A copy that does not block is taken to be from pinned memory. */
static void lower_host_copy(const source *s) {
    tc_kernel *kernel = emit(s, TC_KERNEL_COLLECTIVE, TC_CALL_OPERATOR);
    kernel->collective = (tc_collective){s->op->bytes, .pieces = 1,
                                         .transfer = s->op->non_blocking ? TC_PINNED_COPY : TC_PAGEABLE_COPY};
    kernel->part = TC_TIME_HOST;
}

static void lower_traffic(const source *s, tc_access access) {
    const tc_recorded_operator *op = s->op;
    const tc_recorded_run *run = s->run;
    if (s->event->phase != TC_IN_OPTIMIZER) {
        tc_kernel *kernel = emit_stream(s, access, op->bytes);
        bool by_rows = access == TC_BY_ROWS && op->width > 1 && !s->event->compiled;
        kernel->stream.rows = by_rows ? op->elements / op->width * (1 + op->gradient) : 0;
        return;
    }
    double shard = run->sharded ? run->devices / (double)s->scenario->job.devices : 1;
    tc_kernel *kernel = emit_stream(s, TC_AS_STATE, op->bytes * shard);
    if (op->tensors > 1) {
        kernel->stream.launches = ceil(op->tensors / TENSORS_A_LAUNCH);
        kernel->call = TC_CALL_TENSOR;
        kernel->calls = (float)(1 + LOOK * op->tensors);
    }
}

void tc_lower_recorded_event(tc_step *step, const tc_scenario *scenario, const tc_recorded_run *run,
                             const tc_recorded_event *event, double times) {
    static const tc_access accesses[] = {
        [TC_RUNS_POINTWISE] = TC_CONTIGUOUSLY, [TC_RUNS_BROADCAST] = TC_SPELT_OUT,
        [TC_RUNS_COPY] = TC_STRIDED,           [TC_RUNS_GATHER] = TC_STRIDED,
        [TC_RUNS_ROW_NORM] = TC_BY_ROWS,       [TC_RUNS_SOFTMAX] = TC_AS_SCORES,
        [TC_RUNS_LOG_SOFTMAX] = TC_AS_LOGITS,  [TC_RUNS_DEQUANTIZE] = TC_DEQUANTIZING};
    static const tc_transfer transfers[] = {[TC_RUNS_ALL_REDUCE] = TC_ALL_REDUCE,
                                            [TC_RUNS_ALL_GATHER] = TC_ALL_GATHER,
                                            [TC_RUNS_REDUCE_SCATTER] = TC_REDUCE_SCATTER,
                                            [TC_RUNS_ALL_TO_ALL] = TC_ALL_TO_ALL};
    const tc_recorded_operator *op = event->op;
    const source s = {step, scenario, run, event, op, times};
    switch (op->runs) {
    case TC_RUNS_BATCH_NORM:
        emit(&s, TC_KERNEL_BATCH_NORM, TC_CALL_BATCH_NORM)->batch_norm =
            (tc_batch_norm){op->elements, op->bytes / fmax(1, op->elements), op->gradient ? 5 : 3,
                            event->compiled ? 0 : op->channels};
        break;
    case TC_RUNS_POOL:
        emit(&s, TC_KERNEL_POOL, TC_CALL_OPERATOR)->pool = (tc_pooling){op->bytes, op->written, op->taps};
        break;
    case TC_RUNS_MATMUL:
        lower_matmul(&s);
        break;
    case TC_RUNS_RECURRENT:
        lower_recurrent(&s);
        break;
    case TC_RUNS_CONVOLUTION:
        lower_convolution(&s);
        break;
    case TC_RUNS_ATTENTION:
        lower_attention(&s);
        break;
    case TC_RUNS_ALL_REDUCE:
    case TC_RUNS_ALL_GATHER:
    case TC_RUNS_REDUCE_SCATTER:
    case TC_RUNS_ALL_TO_ALL:
        lower_collective(&s, transfers[op->runs]);
        break;
    case TC_RUNS_HOST_COPY:
        lower_host_copy(&s);
        break;
    case TC_RUNS_WAIT:
        emit(&s, TC_KERNEL_NONE, TC_CALL_OPERATOR)->calls = 2; /* the GPU idles until the next launch too */
        break;
    default:
        lower_traffic(&s, accesses[op->runs]);
    }
}
