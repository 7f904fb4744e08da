#include "model/trace/sizing.h"

#include "model/trace/format.h"

static int64_t integer_at(const json_t *trace, const char *path) {
    return json_integer_value(tc_json_at(trace, path));
}

static bool has_input(const json_t *trace, const tc_shape *input) {
    json_t *wanted = tc_shape_to_json(input);
    bool same = json_equal(wanted, json_object_get(trace, "input"));
    json_decref(wanted);
    return same;
}

static int64_t classes_of(const json_t *trace) {
    const json_t *blocks = json_object_get(trace, "blocks");
    const json_t *ops = json_object_get(json_array_get(blocks, json_array_size(blocks) - 1), "ops");
    const json_t *shape = json_object_get(json_array_get(ops, json_array_size(ops) - 1), "shape");
    int64_t stated = integer_at(trace, "classes");
    size_t axis = json_array_size(shape) - 1;
    while (axis > 0 && json_integer_value(json_array_get(shape, axis)) == 1) { /* a global pool's */
        axis--;
    }
    return stated ? stated : json_integer_value(json_array_get(shape, axis));
}

/* The first of the job's keys that the trace cannot honour, or NULL. */
static const char *mismatch(const json_t *trace, const tc_model_args *args) {
    bool fixed = !json_object_get(trace, "formulas");
    int64_t vocab_size = integer_at(trace, "vocab_size"), tokens = integer_at(trace, "tokens");
    return fixed && args->input.rank && !has_input(trace, &args->input)   ? "input"
           : fixed && args->classes && args->classes != classes_of(trace) ? "classes"
           : args->seq_len && args->seq_len != tokens                     ? "seq_len"
           : args->vocab_size && args->vocab_size != (vocab_size ? vocab_size
                                                      : tokens   ? classes_of(trace)
                                                                 : 0)
               ? "vocab_size"
               : NULL;
}

const json_t *tc_trace_choose(tc_builder *builder, const json_t *trace, const tc_model_args *args) {
    const json_t *variants = json_object_get(trace, "variants"), *candidate = trace;
    for (size_t i = 0; mismatch(candidate, args) && i < json_array_size(variants); i++) {
        candidate = json_array_get(variants, i);
    }
    const char *key = mismatch(candidate, args);
    if (key && json_object_get(candidate, "formulas")) {
        tc_builder_fail(builder, "an image model has no %s; it takes input and classes", key);
    } else if (key) {
        tc_text input = {0};
        tc_json_write(&input, json_object_get(trace, "input"), 0);
        tc_builder_fail(builder,
                        "a trace's sizes are fixed, and this one (input %s) was made with another %s; leave "
                        "that key out, or trace the model again with it",
                        tc_text_string(&input), key);
        tc_text_free(&input);
    }
    return key ? NULL : candidate;
}

static void check_image(tc_builder *builder, const json_t *trace, const tc_shape *image) {
    int64_t step = integer_at(trace, "requires.multiple_of"), least = integer_at(trace, "requires.at_least");
    long long height = image->dim[1], width = image->dim[2];
    if (image->rank != 3) {
        tc_builder_fail(builder, "input must be channels, height and width, such as 3,224,224");
    } else if ((width == 1 || width == 3) && image->dim[0] > 4 && height > 4) {
        tc_builder_fail(builder, "input takes the channels first; did you mean %lld,%lld,%lld?", width,
                        (long long)image->dim[0], height);
    } else if (height < least || width < least) {
        tc_builder_fail(builder, "input is %lld by %lld, but this model trains on at least %lld each way",
                        height, width, (long long)least);
    } else if (step > 1 && (height % step || width % step)) {
        long long below = (height % step ? height : width) / step * step;
        tc_builder_fail(builder, "input's height and width must be multiples of %lld, such as %lld or %lld",
                        (long long)step, below, below + step);
    } else if (tc_json_get_switch(trace, "requires.square") && height != width) {
        tc_builder_fail(builder, "input must be square for this model, such as %lld,%lld,%lld",
                        (long long)image->dim[0], height, height);
    }
}

json_t *tc_trace_resize(tc_builder *builder, const json_t *trace, const tc_model_args *args) {
    tc_shape usual =
        TC_SHAPE(integer_at(trace, "input.0"), integer_at(trace, "input.1"), integer_at(trace, "input.2"));
    const tc_shape *image = args->input.rank ? &args->input : &usual;
    check_image(builder, trace, image);
    builder->graph->input = *image;
    if (image->dim[0] != usual.dim[0]) {
        tc_note(builder->graph->notes, "the first convolution is changed to take %lld channels, not %lld",
                (long long)image->dim[0], (long long)usual.dim[0]);
    }
    json_t *names = json_pack("{s:I, s:I, s:I, s:I}", "channels", (json_int_t)image->dim[0], "height",
                              (json_int_t)image->dim[1], "width", (json_int_t)image->dim[2], "classes",
                              (json_int_t)(args->classes ? args->classes : classes_of(trace)));
    const char *name;
    json_t *formula;
    json_object_foreach(json_object_get(trace, "formulas"), name, formula) {
        int64_t value = 0;
        if (!json_is_string(formula) || !tc_trace_evaluate(&value, json_string_value(formula), names)) {
            tc_builder_fail(builder, "formulas.%s is malformed, or too large for this input", name);
        }
        json_object_set_new(names, name, json_integer(value));
    }
    return names;
}
