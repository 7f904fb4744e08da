/* A whole model: its inputs, and what a job changes about it. */
#include "model/keras/layer.h"

#include <string.h>

/* The first layer that slides over all but one of the axes from `first` on tells what the input is. */
static tc_input_order find_order(json_t *spec, int rank, int first) {
    const tc_layer_type *type = tc_layer_type_find(spec);
    json_t *config = tc_layer_config(spec);
    const char *format = tc_json_get_string(config, "data_format");
    tc_input_order order = {.from = rank - 1};
    if (type && type->axes > 0 && first + type->axes + 1 == rank) {
        bool channels_first = format && tc_same_name(format, "channels_first"), image = type->axes > 1;
        return (tc_input_order){true, image, image != channels_first ? first : rank - 1};
    }
    order.decided =
        tc_is_among(TC_KEYS("Permute", "Transpose", "Reshape", "Embedding"), tc_layer_type_name(spec));
    if (type && strcmp(type->name, "TimeDistributed") == 0) {
        return find_order(json_object_get(config, "layer"), rank, first + 1);
    }
    const json_t *layers = json_is_array(config) ? config : json_object_get(config, "layers");
    for (size_t i = 0; !order.decided && i < json_array_size(layers); i++) {
        order = find_order(json_array_get(layers, i), rank, first);
    }
    return order;
}

/* A model may have thousands of inputs. */
static tc_input_order order_for(tc_network *network, int rank) {
    if (!network->orders[rank].sought) {
        network->orders[rank] = find_order(network->model, rank, 0);
        network->orders[rank].sought = true;
    }
    return network->orders[rank];
}

static tc_shape move_axis(tc_shape shape, int from, int to) {
    if (shape.rank > 0) {
        int64_t size = shape.dim[from];
        tc_shape_remove(&shape, from);
        tc_shape_insert(&shape, to, size);
    }
    return shape;
}

json_t *tc_network_declared_input(json_t *spec) {
    json_t *config = tc_layer_config(spec);
    json_t *batched[] = {json_object_get(config, "batch_shape"), json_object_get(config, "batch_input_shape"),
                         json_object_get(config, "build_input_shape"),
                         tc_json_at(spec, "build_config.input_shape")};
    for (size_t i = 0; i < TC_COUNT_OF(batched); i++) {
        if (json_is_array(batched[i])) {
            json_t *sample = json_copy(batched[i]);
            json_array_remove(sample, 0);
            return sample;
        }
    }
    bool dense = tc_is_among(TC_KEYS("Dense"), tc_layer_type_name(spec));
    for (const char *const *key = TC_KEYS("input_shape", "shape", dense ? "input_dim" : "input_length"); *key;
         key++) {
        json_t *found = json_object_get(config, *key);
        if (found && !json_is_null(found)) {
            return json_is_array(found) ? json_incref(found) : json_pack("[O]", found);
        }
    }
    return NULL;
}

/* Open sizes are 0. */
static tc_shape read_declared(const tc_layer *model, const json_t *declared) {
    tc_shape shape = {0};
    for (size_t i = 0; i < json_array_size(declared); i++) {
        const json_t *size = json_array_get(declared, i);
        if (!tc_shape_insert(&shape, shape.rank,
                             json_is_null(size) ? 0
                                                : tc_setting_whole(model, "the input's shape", size, 1))) {
            tc_layer_fail(model, "the input has over %d axes", TC_MAX_RANK);
        }
    }
    return shape;
}

static void check_given(const tc_layer *model, const tc_shape *given, const tc_shape *own,
                        tc_input_order order) {
    json_t *notes = model->network->builder->graph->notes;
    const char *text = tc_layer_shape_text(model, given), *own_text = tc_layer_shape_text(model, own);
    int channels = order.image ? order.from : own->rank - 1;
    bool differs = false;
    for (int i = 0; i < own->rank; i++) {
        differs = differs || (own->dim[i] > 0 && own->dim[i] != given->dim[i]);
    }
    bool other_channels =
        own->rank > 1 && own->dim[channels] > 0 && own->dim[channels] != given->dim[channels];
    /* A layer list may take other channels, unless the job has evidently put them last. */
    if (given->rank != own->rank ||
        (other_channels && (model->identity || tc_shape_last(given) == own->dim[channels]))) {
        tc_layer_fail(model, "input is %s, but the model takes %s%s", text, own_text,
                      order.image ? ": an image is channels, height, width in every framework" : "");
    } else if (differs && model->identity) {
        tc_note(notes, "The model was built for an input of %s; its layers are sized anew for %s.", own_text,
                text);
    }
}

static void check_closed(const tc_layer *model, const char *name, const tc_shape *shape) {
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dim[i] == 0) {
            tc_layer_fail(model, "the model leaves a size of \"%.80s\" open, in %s; give %s", name,
                          tc_layer_shape_text(model, shape),
                          i == 0 && shape->rank <= 2 ? "seq_len" : "input");
        }
    }
}

tc_tensor tc_network_input(tc_layer *model, const char *name, const json_t *declared, bool takes_job_input) {
    enum { MOST_COLOURS = 4 };
    const tc_model_args *args = model->network->args;
    tc_builder *builder = model->network->builder;
    const json_t *listed = model->identity ? NULL : tc_setting(model, "input");
    tc_shape own = read_declared(model, listed ? listed : declared);
    bool given = takes_job_input && args->input.rank > 0, known = json_is_array(listed ? listed : declared);
    if (!known && !given && args->seq_len == 0) {
        tc_layer_fail(model,
                      "the model does not say what it takes; give input, such as 784 (features), 3,32,32 "
                      "(an image) or 50,16 (steps, features), or seq_len for token ids");
    }
    own = known ? own : given ? args->input : TC_SHAPE(0);
    tc_input_order order = order_for(model->network, own.rank);
    if (known && !listed) {
        if (!order.decided && own.rank == 3 && own.dim[2] <= MOST_COLOURS) {
            order = (tc_input_order){true, true, 0};
        }
        own = move_axis(own, own.rank - 1, order.from);
    }
    if (given) {
        check_given(model, &args->input, &own, order);
    }
    tc_shape shape = given && tc_layer_ok(model) ? args->input : own;
    if (args->seq_len > 0 && !(order.image && order.from == 0) && (takes_job_input || shape.dim[0] == 0)) {
        shape.dim[0] = args->seq_len;
    }
    check_closed(model, name, &shape);
    if (order.image && !known && shape.dim[order.from] > MOST_COLOURS &&
        tc_shape_last(&shape) <= MOST_COLOURS) {
        tc_note(builder->graph->notes,
                "input has its channels first, so this image has %lld channels and is %lld wide.",
                (long long)shape.dim[order.from], (long long)tc_shape_last(&shape));
    }
    if (builder->graph->op_count == 0) {
        builder->graph->input = shape;
    }
    tc_shape keras = move_axis(shape, order.from, shape.rank - 1);
    bool as_given = order.from == 0 && shape.rank > 0;
    return (tc_tensor){tc_add_input(builder, name, as_given ? shape : keras, false), keras,
                       as_given ? shape.rank - 1 : 0};
}

/* The settings of the last Dense layer, if only weightless layers follow it. */
static const json_t *find_head(json_t *spec) {
    json_t *config = tc_layer_config(spec);
    const json_t *layers = json_is_array(config) ? config : json_object_get(config, "layers");
    if (tc_is_among(TC_KEYS("TimeDistributed"), tc_layer_type_name(spec))) {
        return find_head(json_object_get(config, "layer"));
    }
    size_t last = json_array_size(layers);
    if (json_is_array(tc_json_at(config, "output_layers.1"))) {
        return NULL;
    }
    while (last > 0 && tc_is_among(TC_KEYS("Activation", "Softmax", "Dropout", "Flatten", "Identity"),
                                   tc_layer_type_name(json_array_get(layers, last - 1)))) {
        last--;
    }
    if (last > 0) {
        const json_t *repeat = json_object_get(config, "repeat");
        return json_is_string(repeat) || tc_whole(repeat) > 1 ? NULL
                                                              : find_head(json_array_get(layers, last - 1));
    }
    return tc_is_among(TC_KEYS("Dense"), tc_layer_type_name(spec)) ? config : NULL;
}

static void finish(const tc_network *network) {
    tc_builder *builder = network->builder;
    tc_graph *graph = builder->graph;
    const tc_model_args *args = network->args;
    graph->tokens = tc_graph_takes_sequence(graph) ? graph->input.dim[0] : 0;
    if (args->seq_len > 0 && graph->tokens == 0) {
        tc_builder_fail(builder, "seq_len does not apply, as the model takes no sequence; give input");
    } else if (args->classes > 0 && !network->head) {
        tc_builder_fail(builder, "classes cannot be changed, as the model does not end in one Dense layer");
    } else if (args->vocab_size > 0 && !network->vocabulary_used) {
        tc_builder_fail(builder, "vocab_size does not apply, as no Embedding layer leaves out input_dim");
    }
    if (network->statistics > 0) {
        graph->facts = json_pack("{so}", "moving_statistics", tc_json_number(network->statistics));
        tc_note(
            graph->notes,
            "%.0f moving statistics of the norms are not counted as parameters; Keras's own total has them.",
            network->statistics);
    }
}

/* The version is not saved with every config, but only Keras 3 has these keys. */
static bool is_from_keras_3(const json_t *model) {
    return tc_json_at(model, "config.layers.0.config.batch_shape") ||
           tc_json_at(model, "config.dtype.class_name");
}

void tc_network_read(tc_builder *builder, json_t *model, const tc_model_args *args) {
    tc_network network = {builder, args, model, find_head(model), json_object()};
    tc_layer outside = {.network = &network, .name = ""}, whole = {0};
    tc_builder_allocated(builder, network.weights != NULL);
    network.freezes_alone = is_from_keras_3(model);
    tc_layer_run(&whole, &outside, model);
    if (builder->status == TC_OK) {
        finish(&network);
    }
    json_decref(network.weights);
    tc_arena_free(&network.arena);
}
