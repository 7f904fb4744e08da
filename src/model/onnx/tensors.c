/* Stored tensors. Only those small enough to be shapes or settings have their values read. */
#include "model/onnx/onnx.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool tc_onnx_is_integer(int64_t element_type) {
    return (element_type >= ONNX_UINT8 && element_type <= ONNX_BOOL) || element_type == ONNX_UINT32 ||
           element_type == ONNX_UINT64 || element_type == ONNX_UINT4 || element_type == ONNX_INT4 ||
           element_type == ONNX_UINT2 || element_type == ONNX_INT2;
}

bool tc_onnx_shape_is_sound(const tc_shape *shape) {
    int64_t elements = 1;
    for (int i = 0; i < shape->rank; i++) {
        elements = tc_size_product(elements, shape->dim[i] == 0 ? 1 : shape->dim[i]);
    }
    return elements <= TC_MAX_COUNT;
}

int64_t tc_onnx_size(const tc_shape *shape, int from, int to) {
    int64_t size = 1;
    for (int i = from; i < to; i++) {
        size = tc_size_product(size, shape->dim[i]);
    }
    return size;
}

double tc_onnx_float(int64_t bits) {
    uint32_t low = (uint32_t)bits;
    float number;
    memcpy(&number, &low, sizeof number);
    return number;
}

static bool is_small(const tc_shape *shape) {
    return tc_onnx_shape_is_sound(shape) && tc_shape_elements(shape) <= TC_ONNX_MOST_KNOWN;
}

double *tc_onnx_new_data(tc_onnx *model, tc_onnx_value *value) {
    double *data = NULL;
    if (tc_onnx_ok(model) && is_small(&value->shape)) {
        data = tc_onnx_alloc(model, (size_t)tc_shape_elements(&value->shape) + 1, sizeof *data);
    }
    value->data = data;
    return data;
}

const double *tc_onnx_strided(tc_onnx *model, const tc_onnx_value *from, const tc_shape *shape,
                              const int64_t strides[], int64_t offset) {
    tc_onnx_value result = {.shape = *shape};
    double *data = from->data ? tc_onnx_new_data(model, &result) : NULL;
    for (int64_t i = 0, count = data ? tc_onnx_size(shape, 0, shape->rank) : 0; i < count; i++) {
        int64_t source = offset, rest = i;
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            source += rest % shape->dim[axis] * strides[axis];
            rest /= shape->dim[axis];
        }
        data[i] = from->data[source];
    }
    return data;
}

const double *tc_onnx_broadcast(tc_onnx *model, const tc_onnx_value *from, const tc_shape *shape) {
    int64_t strides[TC_MAX_RANK] = {0};
    const tc_shape *own = &from->shape;
    for (int i = 0; i < own->rank; i++) {
        strides[shape->rank - own->rank + i] = own->dim[i] == 1 ? 0 : tc_onnx_size(own, i + 1, own->rank);
    }
    return tc_onnx_strided(model, from, shape, strides, 0);
}

static const char *external_entry(tc_onnx *model, tc_wire tensor, const char *key) {
    for (tc_wire entry; tc_wire_next_of(&tensor, TENSOR_EXTERNAL, &entry);) {
        if (tc_wire_is(tc_wire_find(entry, ENTRY_KEY).bytes, key)) {
            return tc_onnx_text(model, tc_wire_find(entry, ENTRY_VALUE).bytes);
        }
    }
    return "";
}

/* Some tools move even shapes out of the model. As ONNX demands, the file must lie within the model's folder.
 */
static bool read_external(tc_onnx *model, unsigned char *out, size_t size, tc_wire tensor) {
    const char *location = external_entry(model, tensor, "location"), *own = model->file->path;
    if (!own || !*location || *location == '/' || strstr(location, "../")) {
        return false;
    }
    tc_text path = {0};
    tc_text_printf(&path, "%.*s%s", strrchr(own, '/') ? (int)(strrchr(own, '/') + 1 - own) : 0, own,
                   location);
    int file = open(tc_text_string(&path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    tc_text_free(&path);
    off_t offset = strtoll(external_entry(model, tensor, "offset"), NULL, 10);
    bool read_all = file >= 0 && pread(file, out, size, offset) == (ssize_t)size;
    if (file >= 0) {
        close(file);
    }
    return read_all;
}

static double from_bits(int64_t bits, int64_t type) {
    double number;
    memcpy(&number, &bits, sizeof number);
    return type == ONNX_DOUBLE  ? number
           : type == ONNX_FLOAT ? tc_onnx_float(bits)
           : type == ONNX_INT32 ? (int32_t)bits
                                : (double)bits;
}

static void read_data(tc_onnx *model, tc_onnx_value *out, tc_wire tensor, int64_t type) {
    enum { MOST_REALS = 2 * TC_MAX_RANK }; /* enough for Resize's scales; more would be weights */
    static const struct {
        size_t width;
        int field;
        tc_wire_type wire;
    } types[] = {[ONNX_FLOAT] = {4, TENSOR_FLOATS, TC_WIRE_FIXED32},
                 [ONNX_INT32] = {4, TENSOR_INT32S},
                 [ONNX_INT64] = {8, TENSOR_INT64S},
                 [ONNX_BOOL] = {1, TENSOR_INT32S},
                 [ONNX_DOUBLE] = {8, TENSOR_DOUBLES, TC_WIRE_FIXED64}};
    size_t count = (size_t)tc_shape_elements(&out->shape);
    size_t width = (uint64_t)type < TC_COUNT_OF(types) ? types[type].width : 0;
    if (width == 0 || count > (out->integer ? TC_ONNX_MOST_KNOWN : MOST_REALS)) {
        return;
    }
    int64_t bits[TC_ONNX_MOST_KNOWN] = {0};
    unsigned char external[sizeof bits];
    tc_wire raw = tc_wire_find(tensor, TENSOR_RAW).bytes;
    if (!raw.at && read_external(model, external, count * width, tensor)) {
        raw = (tc_wire){external, count * width};
    }
    if (raw.at
            ? raw.size != count * width
            : tc_wire_numbers(bits, count, tensor, (uint64_t)types[type].field, types[type].wire) != count) {
        return;
    }
    for (size_t i = 0; raw.at && i < raw.size; i++) {
        bits[i / width] |= (int64_t)((uint64_t)raw.at[i] << (8 * (i % width)));
    }
    double *data = tc_onnx_new_data(model, out);
    for (size_t i = 0; data && i < count; i++) {
        data[i] = from_bits(bits[i], type);
    }
}

void tc_onnx_give_store(tc_onnx *model, tc_onnx_value *value, bool initializer) {
    int64_t elements = tc_onnx_size(&value->shape, 0, value->shape.rank);
    int rank = 0;
    for (int i = 0; i < value->shape.rank; i++) {
        rank += value->shape.dim[i] > 1;
    }
    value->stores[0] = (tc_onnx_store){value->name, elements, model->store_count++, rank, initializer};
    value->store_count = !value->integer && elements > 0;
}

void tc_onnx_read_tensor(tc_onnx *model, tc_onnx_value *out, tc_wire tensor, bool initializer) {
    int64_t type = tc_wire_find(tensor, TENSOR_TYPE).value;
    out->shape.rank = (int)tc_wire_numbers(out->shape.dim, TC_MAX_RANK, tensor, TENSOR_DIMS, TC_WIRE_VARINT);
    if (out->shape.rank > TC_MAX_RANK || !tc_onnx_shape_is_sound(&out->shape)) {
        tc_onnx_fail(model, NULL, "tensor \"%.80s\" has a negative size, over 2^53 elements or over %d axes",
                     out->name, TC_MAX_RANK);
        out->shape.rank = 0;
        return;
    }
    out->integer = tc_onnx_is_integer(type);
    tc_onnx_give_store(model, out, initializer);
    read_data(model, out, tensor, type);
}
