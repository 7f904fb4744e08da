/* ONNX, read in place: the bytes of the weights are skipped, wherever they are kept. */
#include "model/onnx/onnx.h"

#include <stdlib.h>
#include <sys/mman.h>

/* The format has no signature, but every writer starts with the version, and then another of a model's
 * fields. */
static bool sniff(const tc_model_file *file) {
    enum { VERSION_TAG = MODEL_VERSION << 3, MOST_VERSION = 64 };
    if (file->json || file->size < 3 || file->bytes[0] != VERSION_TAG || file->bytes[1] > MOST_VERSION) {
        return false;
    }
    int field = file->bytes[2] >> 3, type = file->bytes[2] & 7;
    bool saved_model = file->path && tc_ends_with(file->path, "saved_model.pb");
    return field > MODEL_VERSION && field <= MODEL_OPSET &&
           (type == TC_WIRE_BYTES || type == TC_WIRE_VARINT) && !saved_model;
}

static void forget(tc_onnx *model) {
    json_decref(model->symbols);
    json_decref(model->function_positions);
    free(model->nodes);
    free(model->values);
    tc_arena_free(&model->arena);
}

static void walk_with_batch(tc_onnx *model, tc_builder *builder, const tc_model_file *file,
                            const tc_model_args *args, int64_t batch) {
    *model = (tc_onnx){builder,        file,
                       args,           {file->bytes, file->size, &model->damaged},
                       .batch = batch, .symbols = json_object()};
    /* The opsets come last, so a file that lacks them was cut off between two fields. */
    bool whole = tc_wire_count(model->bytes, MODEL_OPSET) > 0 || file->bytes[1] < 3;
    tc_wire graph = tc_wire_find(model->bytes, MODEL_GRAPH).bytes;
    model->damaged |= !whole || !graph.at;
    model->from_pytorch = tc_wire_is(tc_wire_find(model->bytes, MODEL_PRODUCER).bytes, "pytorch");
    tc_onnx_walk(model, graph);
}

/* An open batch gets a prime size, which shows in any shape that holds it. Many exports name the axis but
 * work only with one sample, so that is tried next. */
static void walk(tc_onnx *model, tc_builder *builder, const tc_model_file *file, const tc_model_args *args) {
    enum { TELLTALE_BATCH = 10007 };
    walk_with_batch(model, builder, file, args, TELLTALE_BATCH);
    if (builder->status == TC_BAD_INPUT && model->batch_is_open && !model->over_limit) {
        forget(model);
        builder->status = TC_OK;
        json_array_clear(builder->graph->notes);
        walk_with_batch(model, builder, file, args, 1);
    }
}

static tc_op *find_head(const tc_graph *graph) {
    tc_op *op = &graph->ops[graph->op_count - 1];
    while (op->kind == TC_OP_VIEW || op->kind == TC_OP_SOFTMAX || op->kind == TC_OP_ACTIVATION) {
        op = &graph->ops[op->inputs[0]];
    }
    return op->kind == TC_OP_LINEAR ? op : NULL;
}

static int64_t steps_of(const tc_graph *graph) {
    const tc_op *first = &graph->ops[1];
    bool channels_first = first->kind == TC_OP_CONV && first->window.axes == 1;
    return !tc_graph_takes_sequence(graph) ? 0
           : channels_first                ? tc_shape_last(&graph->input)
                                           : graph->input.dim[0];
}

static void check_job(tc_onnx *model) {
    tc_graph *graph = model->builder->graph;
    const tc_model_args *args = model->args;
    tc_op *head = find_head(graph);
    if (head) {
        head->linear.head = true;
    }
    graph->tokens = model->open_length > 0 ? model->open_length
                    : graph->tokens > 0    ? graph->tokens
                                           : steps_of(graph);
    if (args->seq_len > 0 && args->seq_len != graph->tokens) {
        tc_onnx_fail(model, NULL,
                     "seq_len cannot be changed, as the model was exported for samples of %s; leave it out, "
                     "or export the model with an open axis",
                     tc_onnx_shape_text(model, &graph->input));
    } else if (args->vocab_size > 0 ||
               (args->classes > 0 &&
                args->classes != tc_shape_last(&graph->ops[graph->op_count - 1].shape))) {
        tc_onnx_fail(model, NULL,
                     "%s cannot be changed in an ONNX model, whose weights have their sizes; leave it out",
                     args->vocab_size > 0 ? "vocab_size" : "classes");
    }
}

/* What exporting for inference does to a model, as far as it shows. */
static void note_losses(const tc_graph *graph) {
    bool biased_convolutions = false, norms = false, dropout = false, attends = false;
    int table = -1;
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        biased_convolutions |= op->kind == TC_OP_CONV && op->weight_count > 1;
        norms |= op->kind == TC_OP_NORM;
        dropout |= op->kind == TC_OP_DROPOUT;
        attends |= op->kind == TC_OP_ATTENTION;
        if (op->kind == TC_OP_EMBEDDING && op->weight_count > 0 && table < 0) {
            table = op->weights[0];
        }
    }
    if (biased_convolutions && !norms) {
        tc_note(graph->notes, "The file has no batch norm. If the model trains with it, the exporter folded "
                              "it into the convolutions, and "
                              "time and memory are too low: export the model in training mode.");
    }
    if (attends && !dropout) {
        tc_note(graph->notes,
                "The file has no dropout, which exporting for inference removes; none is counted.");
    }
    const tc_op *head = find_head(graph);
    if (head && table >= 0 && head->weights[0] != table &&
        graph->weights[head->weights[0]].elements == graph->weights[table].elements) {
        tc_note(graph->notes,
                "The head and the embedding are stored apart and both counted. Exporters copy a tied head; "
                "if this is one, "
                "the model has %lld fewer parameters.",
                (long long)graph->weights[table].elements);
    }
}

static void read_model(tc_builder *builder, const tc_model_file *file, const tc_model_args *args) {
    tc_onnx model;
    if (file->mapped) {
        madvise((void *)file->bytes, file->size, MADV_RANDOM); /* reading ahead would fetch weights */
    }
    walk(&model, builder, file, args);
    if (model.damaged) {
        tc_builder_fail(
            builder,
            "this ONNX file is cut off or damaged (it has %zu bytes); copy, download or export it again",
            file->size);
    }
    if (tc_onnx_ok(&model)) {
        tc_onnx_fuse(&model);
        tc_onnx_emit(&model);
    }
    if (tc_onnx_ok(&model) && builder->graph->op_count > 1) {
        check_job(&model);
        note_losses(builder->graph);
        if (tc_wire_is(tc_wire_find(model.bytes, MODEL_PRODUCER).bytes, "tf2onnx")) {
            tc_note(builder->graph->notes,
                    "tf2onnx removes biases that are still zero; the Keras model itself gives exact counts.");
        }
    }
    forget(&model);
}

const tc_reader tc_reader_onnx = {"an ONNX model", sniff, read_model};
