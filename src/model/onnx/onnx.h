/* An ONNX model on its way to a graph, in three passes:
 *   walk.c  works out each node's shapes for a whole batch, and the values of small tensors such as shapes;
 *   fuse.c  turns the last node of a spelt-out layer norm, GELU or attention into that one operator;
 *   emit.c  adds what the outputs still depend on, with one sample's shapes.
 * After a failure, functions do nothing and give harmless values. */
#ifndef TC_MODEL_ONNX_ONNX_H
#define TC_MODEL_ONNX_ONNX_H

#include "base/protobuf.h"
#include "model/onnx/schema.h"
#include "model/reader.h"

enum { TC_ONNX_MOST_KNOWN = 64, TC_ONNX_MOST_STORES = 4 };

/* A tensor of real numbers that the file holds. Whether it is a parameter depends on what reads it. */
typedef struct tc_onnx_store {
    const char *name;
    int64_t elements;
    int id;
    int rank;         /* its axes longer than 1 */
    bool initializer; /* and not a Constant node's */
} tc_onnx_store;

typedef struct tc_onnx_node tc_onnx_node;

typedef struct tc_onnx_value {
    const char *name;
    tc_shape shape;      /* with the batch. Sizes may be 0, and the others multiply to at most 2^53 */
    const double *data;  /* NULL unless it is small and known before the model runs */
    tc_onnx_node *maker; /* NULL for inputs and initializers */
    tc_onnx_store stores[TC_ONNX_MOST_STORES]; /* those that it is made of, unless it is computed */
    int store_count;
    bool integer;
    bool computed;   /* an operator of the graph makes it: it is neither a constant nor a rearranged weight */
    bool signal;     /* real numbers that come from data or weights, unlike a mask or a position */
    bool triangular; /* it has a causal mask in it */
    bool live;
    int readers, op;
} tc_onnx_value;

typedef struct tc_onnx tc_onnx;

typedef struct tc_onnx_operator {
    const char *name;
    void (*infer)(tc_onnx *model, tc_onnx_node *node); /* the first output starts as the first input's like */
    tc_op_kind kind;
    int needs;          /* inputs that must be there */
    int operands;       /* the leading inputs that hold data and not settings; TC_ONNX_ALL for all */
    int variant;        /* tells apart the rows that share `infer` */
    const char *detail; /* our name for it */
} tc_onnx_operator;

enum { TC_ONNX_ALL = 1 << 30 };

typedef struct tc_onnx_attribute {
    tc_wire name, body;
} tc_onnx_attribute;

struct tc_onnx_node {
    const tc_onnx_operator *type;
    const char *name, *type_name;
    tc_wire bytes;
    tc_onnx_value **inputs; /* NULL where an optional one is left out */
    tc_onnx_value *outputs;
    tc_onnx_attribute *attributes;
    int input_count, output_count, attribute_count;
    tc_op op; /* its kind and attributes, as far as they are known */
};

struct tc_onnx {
    tc_builder *builder;
    const tc_model_file *file;
    const tc_model_args *args;
    tc_wire bytes;
    bool damaged;
    bool over_limit; /* so another batch size would fail too */
    bool from_pytorch;
    int64_t batch;       /* the batch size that shapes are worked out with */
    bool batch_is_open;  /* so `batch` is our own choice */
    int64_t open_length; /* the size given to the first input's only open axis; else 0 */
    json_t *symbols;     /* sizes by name */
    tc_wire *functions;
    json_t *function_positions; /* by domain, name and overload */
    tc_onnx_node **nodes;
    tc_onnx_value **values, **inputs, **outputs;
    size_t node_count, node_capacity, value_count, value_capacity, input_count, output_count;
    size_t allocated;
    int store_count, steps;
    tc_arena arena;
};

/* ---- nodes.c ---- */

bool tc_onnx_ok(const tc_onnx *model);
void tc_onnx_fail(tc_onnx *model, const tc_onnx_node *node, const char *format, ...) TC_PRINTF(3, 4);

/* These last until the model is read. */
void *tc_onnx_alloc(tc_onnx *model, size_t count, size_t size);
char *tc_onnx_text(tc_onnx *model, tc_wire bytes);
const char *tc_onnx_shape_text(tc_onnx *model, const tc_shape *shape);

tc_onnx_value *tc_onnx_input(const tc_onnx_node *node, int index); /* or NULL */
bool tc_onnx_made_by(const tc_onnx_value *value, const char *type);

tc_wire tc_onnx_attribute_body(const tc_onnx_node *node, const char *name);
int64_t tc_onnx_int(const tc_onnx_node *node, const char *name, int64_t fallback);
bool tc_onnx_string_is(const tc_onnx_node *node, const char *name, const char *text);

typedef struct tc_onnx_list {
    int count; /* -1 if it is not given */
    int64_t item[TC_ONNX_MOST_KNOWN];
} tc_onnx_list;

/* From the attribute, or else from the input that later opsets made of it (-1 for none). */
tc_onnx_list tc_onnx_ints(tc_onnx *model, const tc_onnx_node *node, const char *name, int input);

/* Fails unless the input's values are known before the model runs. */
const double *tc_onnx_known(tc_onnx *model, const tc_onnx_node *node, int input);

int64_t tc_onnx_whole(double number); /* truncated and clamped */
int tc_onnx_axis(tc_onnx *model, const tc_onnx_node *node, int64_t axis, int rank);
unsigned tc_onnx_axes(tc_onnx *model, const tc_onnx_node *node, const tc_onnx_list *axes, int rank);

/* ---- tensors.c ---- */

bool tc_onnx_is_integer(int64_t element_type);
bool tc_onnx_shape_is_sound(const tc_shape *shape);
int64_t tc_onnx_size(const tc_shape *shape, int from, int to); /* of the axes from `from` up to `to` */
double tc_onnx_float(int64_t bits);

void tc_onnx_read_tensor(tc_onnx *model, tc_onnx_value *out, tc_wire tensor, bool initializer);
void tc_onnx_give_store(tc_onnx *model, tc_onnx_value *value, bool initializer);

/* Gives the value room for its data if it is small enough; else NULL. */
double *tc_onnx_new_data(tc_onnx *model, tc_onnx_value *value);

/* Reads `from` at `offset` plus each coordinate of `shape` times its stride. NULL if that is not known. */
const double *tc_onnx_strided(tc_onnx *model, const tc_onnx_value *from, const tc_shape *shape,
                              const int64_t strides[], int64_t offset);
const double *tc_onnx_broadcast(tc_onnx *model, const tc_onnx_value *from, const tc_shape *shape);

/* ---- inputs.c ---- */

/* The model's inputs, sized by the job. `infos` are the graph's inputs that are not initializers. */
void tc_onnx_read_inputs(tc_onnx *model, const tc_wire *infos, size_t count, const tc_wire *nodes,
                         size_t node_count);

/* Gives the value the shape and type that a ValueInfo declares. False if a size is not known. */
bool tc_onnx_apply_info(const tc_onnx *model, tc_onnx_value *value, tc_wire info);

/* ---- functions.c ---- */

void tc_onnx_index_functions(tc_onnx *model);

/* The model's own function that a node calls. Its `at` is NULL if there is none. */
tc_wire tc_onnx_function_of(tc_onnx *model, tc_wire node);

/* ---- pytorch.c ---- */

/* The path of the module that a node came from, or else the node's own name. */
const char *tc_onnx_node_name(tc_onnx *model, const tc_onnx_node *node);

/* Appends a text that is the same for all uses of one parameter. */
void tc_onnx_weight_key(tc_text *key, tc_onnx *model, const tc_onnx_node *node, const tc_onnx_store *store);

/* Whether exporting for inference folded a batch norm into the node's weights. */
bool tc_onnx_holds_batch_norm(tc_onnx *model, const tc_onnx_node *node);

/* Whether the layer had a bias that the exporter removed because it was all zeros. */
bool tc_onnx_lost_bias(tc_onnx *model, const tc_onnx_node *node);

/* The length of "encoder.layer.3" in "encoder.layer.3.query"; 0 if no part of the path is a number. */
size_t tc_onnx_layer_name_length(const char *name);

/* ---- The operators. Each table ends with a zeroed row. ---- */

extern const tc_onnx_operator tc_onnx_pointwise[], tc_onnx_reshaping[], tc_onnx_indexing[], tc_onnx_layers[];

/* ---- The passes ---- */

void tc_onnx_walk(tc_onnx *model, tc_wire graph);
void tc_onnx_infer(tc_onnx *model, tc_onnx_node *node);
const tc_onnx_operator *tc_onnx_find_operator(const char *name);
void tc_onnx_fuse(tc_onnx *model);
void tc_onnx_emit(tc_onnx *model);

#endif
