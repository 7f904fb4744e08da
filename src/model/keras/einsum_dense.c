/* EinsumDense: a linear layer whose axes are named by an equation such as "abc,cd->abd" or "...x,xy->...y".
 */
#include "model/keras/layer.h"

#include <stdio.h>
#include <string.h>

/* Sizes by letter. The axes that "..." stands for get digits. */
typedef struct {
    char input[32], kernel[32], output[32];
    int64_t size[128];
} equation;

static bool spell_out(char letters[32], int axes) {
    char *dots = strstr(letters, "...");
    if (dots && axes >= 0) {
        memmove(dots + axes, dots + 3, strlen(dots + 3) + 1);
        memcpy(dots, "0123456789", (size_t)axes);
    }
    return !strchr(letters, '.');
}

static bool parse(equation *out, const char *text, const tc_shape *input) {
    if (!text ||
        sscanf(text, "%15[a-zA-Z.],%8[a-zA-Z]->%15[a-zA-Z.]", out->input, out->kernel, out->output) != 3) {
        return false;
    }
    int unnamed = input->rank + 1 - ((int)strlen(out->input) - 3);
    if (!spell_out(out->input, unnamed) || !spell_out(out->output, unnamed) ||
        strlen(out->input) != (size_t)input->rank + 1 || strlen(out->output) > TC_MAX_RANK + 1) {
        return false;
    }
    for (int i = 0; i < input->rank; i++) {
        out->size[(unsigned char)out->input[i + 1]] = input->dim[i];
    }
    return out->output[0] == out->input[0];
}

/* output_shape lists the named axes of the output, after the batch. */
static void read_output_sizes(equation *self, const tc_layer *layer) {
    const json_t *sizes = tc_setting(layer, "output_shape");
    size_t position = 0;
    for (const char *letter = self->output + 1; *letter; letter++) {
        const json_t *size = json_is_array(sizes) ? json_array_get(sizes, position) : sizes;
        position += *letter > '9';
        if (self->size[(unsigned char)*letter] == 0) {
            self->size[(unsigned char)*letter] = tc_setting_whole(layer, "output_shape", size, 1);
        }
    }
}

/* The product of the sizes of those `letters` that are not among `except`. */
static int64_t size_of(const equation *self, const char *letters, const char *except) {
    int64_t size = 1;
    for (; *letters; letters++) {
        size = strchr(except, *letters) ? size : tc_size_product(size, self->size[*letters & 127]);
    }
    return size;
}

void tc_build_einsum_dense(tc_layer *layer) {
    equation self = {0};
    tc_tensor x = tc_layer_arrange(layer, layer->inputs[0], 0);
    if (!parse(&self, tc_json_get_string(layer->config, "equation"), &x.shape)) {
        tc_layer_fail(layer,
                      "equation must be like \"abc,cd->abd\", with the batch first, and suit the shape %s",
                      tc_layer_shape_text(layer, &x.shape));
        return;
    }
    read_output_sizes(&self, layer);
    tc_shape shape = {0};
    for (const char *letter = self.output + 1; *letter; letter++) {
        tc_shape_insert(&shape, shape.rank, self.size[(unsigned char)*letter]);
    }
    tc_op op = {.kind = TC_OP_LINEAR};
    op.linear =
        (tc_linear){size_of(&self, self.kernel, self.output), size_of(&self, self.kernel, self.input)};
    tc_layer_weight(layer, &op, TC_SHAPE(size_of(&self, self.kernel, "")));
    const char *bias_axes = tc_json_get_string(layer->config, "bias_axes");
    if (bias_axes) {
        tc_layer_weight(layer, &op, TC_SHAPE(size_of(&self, bias_axes, "")));
    }
    x = tc_layer_emit(layer, op, x, shape);
    layer->outputs[0] = tc_layer_activate(layer, x, tc_setting_activation(layer, "activation"));
}
