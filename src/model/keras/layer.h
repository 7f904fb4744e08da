/* Keras's layers as operators. Layer lists and saved Keras models share all of this. */
#ifndef TC_MODEL_KERAS_LAYER_H
#define TC_MODEL_KERAS_LAYER_H

#include "model/reader.h"

enum { TC_MOST_LAYER_OUTPUTS = 32, TC_MOST_LAYER_CALLS = 100000 };

/* Keras puts channels last and the graph puts them first, so a tensor has both shapes. */
typedef struct tc_tensor {
    int op;
    tc_shape shape; /* as Keras shows it, without the batch axis */
    int front;      /* the axis of `shape` that comes first in the operator's own shape */
} tc_tensor;

/* How the job's order of axes turns into Keras's: the job's axis `from` moves to the end. */
typedef struct tc_input_order {
    bool decided, image;
    int from;
    bool sought;
} tc_input_order;

/* What the layers of one model share while it is read. */
typedef struct tc_network {
    tc_builder *builder;
    const tc_model_args *args;
    json_t *model;      /* the outermost layer */
    const json_t *head; /* the settings of the last layer with weights, if that is a Dense one */
    json_t *weights;    /* by layer, for one that is called again */
    double statistics;  /* moving means and variances */
    bool vocabulary_used;
    bool freezes_alone; /* as in Keras 3, where a frozen inner model or wrapper may hold layers that train */
    tc_input_order orders[TC_MAX_RANK + 1]; /* by the input's rank, once they are known */
    int calls, unrecorded_shapes;
    tc_arena arena;
} tc_network;

typedef struct tc_layer tc_layer;

typedef struct tc_layer_type {
    const char *name;
    void (*build)(tc_layer *layer);
    const char *const *keys; /* the settings that a layer list may give, beside the common ones */
    int axes;                /* of an image, volume or sequence that it slides over; else 0 */
    int variant;             /* tells apart the rows that share `build` */
    const char *alias;       /* another name that Keras has for it */
} tc_layer_type;

#define TC_KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

bool tc_is_among(const char *const *names, const char *name); /* either may be NULL */

/* Each table ends with a zeroed row. */
extern const tc_layer_type tc_core_layers[], tc_window_layers[], tc_sequence_layers[], tc_shape_layers[],
    tc_merge_layers[], tc_container_layers[];

/* One call of a layer. After a failure, the functions below do nothing and give harmless values. */
struct tc_layer {
    tc_network *network;
    const tc_layer_type *type;
    const char *name;     /* its path from the outermost model */
    int position;         /* from 1, of a layer that the user's list gave no name; else 0 */
    const char *identity; /* calls with the same one share weights; NULL in a layer list */
    json_t *spec, *config;
    json_t *call;              /* a functional model's record of this call, or NULL */
    const json_t *saved_input; /* the shapes that Keras 3 saved with the call, or NULL */
    const json_t *const *saved_outputs;
    const tc_tensor *inputs;
    int input_count;
    tc_tensor outputs[TC_MOST_LAYER_OUTPUTS]; /* the first starts as the first input */
    int output_count;
    int weights_used, depth;
    bool frozen, freezes_within;
};

/* ---- layer.c: from a description, {"type": ...} or {"class_name": ..., "config": ...}, to a call ---- */

const char *tc_layer_type_name(const json_t *spec);
const tc_layer_type *tc_layer_type_find(const json_t *spec);
json_t *tc_layer_config(json_t *spec);

/* Runs `spec` within `parent`. The caller has set the child's inputs, and may have set its `call`, its
 * `position` or a `name` to use in place of its own. */
void tc_layer_run(tc_layer *child, const tc_layer *parent, json_t *spec);
/* Fails if so many more layers would pass the limit. */
bool tc_layer_has_room(const tc_layer *layer, double calls);

void tc_layer_take_outputs(tc_layer *layer, const tc_layer *child);

bool tc_layer_ok(const tc_layer *layer);
void tc_layer_fail(const tc_layer *layer, const char *format, ...) TC_PRINTF(2, 3);

/* These last until the model is read. */
void *tc_layer_alloc(const tc_layer *layer, size_t count, size_t size);
const char *tc_layer_text(const tc_layer *layer, const char *format, ...) TC_PRINTF(2, 3);
const char *tc_layer_shape_text(const tc_layer *layer, const tc_shape *shape);

/* ---- settings.c: a null setting is a missing one ---- */

enum { TC_REQUIRED = -1 };

/* Unchecked, and 0 for what is no number. Tools that pass JSON on may write 8 as 8.0. */
int64_t tc_whole(const json_t *value);

json_t *tc_setting(const tc_layer *layer, const char *key);

/* A setting, or else a keyword of the call, wherever Keras 2 or 3 saves those. */
json_t *tc_layer_argument(const tc_layer *layer, const char *key);

int64_t tc_setting_whole(const tc_layer *layer, const char *key, const json_t *value, int64_t least);
int64_t tc_setting_size(const tc_layer *layer, const char *key, int64_t fallback);
bool tc_setting_switch(const tc_layer *layer, const char *key, bool fallback);
double tc_setting_rate(const tc_layer *layer, const char *key, double fallback);

/* The position among the choices, of which the first is the default. */
int tc_setting_choice(const tc_layer *layer, const char *key, const char *const *choices);

/* One size for each of the type's axes, from a number or a list. */
void tc_setting_sizes(int64_t sizes[3], const tc_layer *layer, const char *key, int64_t fallback);

/* Keras counts the batch as axis 0. The results count from a sample's first axis; the second is a bit set. */
int tc_setting_axis(const tc_layer *layer, const char *key, const json_t *value, int rank);
unsigned tc_setting_axes(const tc_layer *layer, const char *key, const json_t *value, int rank);

/* The channels' axis, by data_format. Fails unless the input has them and the type's axes. */
int tc_setting_channel_axis(const tc_layer *layer);

/* ---- tensors.c ---- */

/* Fails unless the first input has this many axes. `wanted` names them. */
bool tc_layer_needs_rank(const tc_layer *layer, int least, int most, const char *wanted);

/* Gives the operator the layer's next weight. */
void tc_layer_weight(tc_layer *layer, tc_op *op, tc_shape shape);

/* Adds an operator with the result's shape. It reads `x` unless it has inputs, and its name is a suffix. */
tc_tensor tc_layer_emit(tc_layer *layer, tc_op op, tc_tensor x, tc_shape shape);

/* Both are free. */
tc_tensor tc_layer_arrange(tc_layer *layer, tc_tensor x, int front);
tc_tensor tc_layer_reshape(tc_layer *layer, tc_tensor x, tc_shape shape);

tc_tensor tc_layer_linear(tc_layer *layer, const char *part, tc_tensor x, int64_t outputs, tc_split split);
tc_tensor tc_layer_combine(tc_layer *layer, const char *how, tc_tensor x, tc_tensor y);
tc_tensor tc_layer_concatenate(tc_layer *layer, const tc_tensor *parts, int count, int axis);

/* The operators from `first` on were made for one step, and run for each of `steps`. */
void tc_layer_distribute(tc_layer *layer, int first, int64_t steps);

/* ---- activations.c ---- */

/* The function that a setting names: "linear" if it names none. */
const char *tc_setting_activation(const tc_layer *layer, const char *key);
tc_tensor tc_layer_activate(tc_layer *layer, tc_tensor x, const char *function);

/* ---- Layers that other files build or borrow from ---- */

void tc_build_functional(tc_layer *layer);
void tc_build_einsum_dense(tc_layer *layer);
void tc_build_operation(tc_layer *layer);
bool tc_is_operation(const json_t *spec);

/* Gives the first input the sizes from position `first` on, of which one may be -1. */
void tc_layer_reshape_to(tc_layer *layer, const char *key, const json_t *sizes, size_t first);

/* ---- network.c ---- */

/* A new reference to the sample's shape, wherever some version of Keras puts it in a first layer; or NULL. */
json_t *tc_network_declared_input(json_t *spec);

void tc_network_read(tc_builder *builder, json_t *model, const tc_model_args *args);

/* Adds an input of the outermost model, from what the job says and from the shape that its file declares:
 * `declared` is a list in Keras's order with nulls for open sizes, or NULL. */
tc_tensor tc_network_input(tc_layer *model, const char *name, const json_t *declared, bool takes_job_input);

#endif
