/* Each draw is its own statement: C leaves the order of a call's arguments open, and a seed must give the
 * same jobs under every compiler. */
#include "learn/generator.h"

#include "base/exhaustion.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tc_generator *generator;
    double reach;
} drawing;

static json_int_t draw(drawing *from, tc_bound bound) {
    tc_range range = from->generator->bounds[bound];
    int64_t high = range.low + (int64_t)((double)(range.high - range.low) * from->reach);
    return tc_random_between(&from->generator->random, range.low, high);
}

static size_t count_of(const tc_generator *generator, const char *list) {
    return json_array_size(json_object_get(generator->lists, list));
}

static const char *name_at(const tc_generator *generator, const char *list, size_t index) {
    return json_string_value(json_array_get(json_object_get(generator->lists, list), index));
}

static const char *pick(drawing *from, const char *list) {
    tc_generator *generator = from->generator;
    return name_at(generator, list, tc_random_bits(&generator->random) % count_of(generator, list));
}

static void add_dense_layers(json_t *layers, drawing *from, json_int_t count) {
    for (; count > 0; count--) {
        json_int_t units = draw(from, TC_BOUND_UNITS);
        json_array_append_new(layers, json_pack("{ss sI ss}", "type", "Dense", "units", units, "activation",
                                                pick(from, "activations")));
    }
}

static json_t *draw_dense(drawing *from) {
    json_t *layers = json_array();
    add_dense_layers(layers, from, draw(from, TC_BOUND_LAYERS));
    return json_pack("{s{so} s[I]}", "model", "layers", layers, "input", draw(from, TC_BOUND_INPUTS));
}

/* Returns the side of the output. */
static json_int_t add_convolution(json_t *layers, drawing *from, json_int_t side) {
    tc_generator *generator = from->generator;
    json_int_t filters = draw(from, TC_BOUND_FILTERS);
    json_int_t kernel = draw(from, TC_BOUND_KERNEL);
    json_int_t stride = draw(from, TC_BOUND_STRIDE);
    bool valid = strcmp(pick(from, "paddings"), "valid") == 0;
    if (valid && kernel > side) {
        valid = generator->bounds[TC_BOUND_KERNEL].low <= side;
        kernel = valid ? side : kernel;
    }
    json_array_append_new(layers,
                          json_pack("{ss sI sI sI ss ss}", "type", "Conv2D", "filters", filters,
                                    "kernel_size", kernel, "strides", stride, "padding",
                                    valid ? "valid" : "same", "activation", pick(from, "activations")));
    side = (side - (valid ? kernel : 1)) / stride + 1;
    if (tc_random_uniform(&generator->random) < generator->pool_share) {
        json_int_t pool = side > 1 ? 2 : 1;
        json_array_append_new(layers, json_pack("{ss sI}", "type", "MaxPooling2D", "pool_size", pool));
        side /= pool;
    }
    return side;
}

static json_t *draw_cnn(drawing *from) {
    json_t *layers = json_array();
    json_int_t channels = strtol(pick(from, "channels"), NULL, 10);
    json_int_t side = draw(from, TC_BOUND_SIDE);
    for (json_int_t left = draw(from, TC_BOUND_LAYERS), now = side; left > 0; left--) {
        now = add_convolution(layers, from, now);
    }
    json_array_append_new(layers, json_pack("{ss}", "type", "Flatten"));
    add_dense_layers(layers, from, draw(from, TC_BOUND_DENSE_LAYERS));
    return json_pack("{s{so} s[III]}", "model", "layers", layers, "input", channels, side, side);
}

static json_t *draw_rnn(drawing *from) {
    json_t *layers = json_array();
    const char *cell = pick(from, "cells");
    for (json_int_t left = draw(from, TC_BOUND_LAYERS); left > 0; left--) {
        json_array_append_new(layers, json_pack("{ss sI sb}", "type", cell, "units",
                                                draw(from, TC_BOUND_UNITS), "return_sequences", left > 1));
    }
    add_dense_layers(layers, from, draw(from, TC_BOUND_DENSE_LAYERS));
    json_int_t steps = draw(from, TC_BOUND_SEQ_LEN);
    return json_pack("{s{so} s[II]}", "model", "layers", layers, "input", steps, draw(from, TC_BOUND_INPUTS));
}

static json_t *draw_transformer(drawing *from) {
    const char *family = pick(from, "models");
    json_int_t layers = draw(from, TC_BOUND_LAYERS);
    json_int_t heads = draw(from, TC_BOUND_HEADS);
    json_int_t width = draw(from, TC_BOUND_UNITS);
    json_int_t vocabulary = draw(from, TC_BOUND_VOCAB);
    json_int_t length = draw(from, TC_BOUND_SEQ_LEN);
    json_int_t grain = 2 * heads; /* rotary positions need heads of an even width */
    width -= width % grain;
    width += width < from->generator->bounds[TC_BOUND_UNITS].low ? grain : 0;
    json_t *config = strcmp(family, "gpt2") == 0
                         ? json_pack("{ss sI sI sI sI sI}", "model_type", family, "n_layer", layers, "n_head",
                                     heads, "n_embd", width, "n_positions", length, "vocab_size", vocabulary)
                         : json_pack("{ss sI sI sI sI sI sI}", "model_type", family, "num_hidden_layers",
                                     layers, "num_attention_heads", heads, "hidden_size", width,
                                     "intermediate_size", (strcmp(family, "llama") == 0 ? 3 : 4) * width,
                                     "max_position_embeddings", length, "vocab_size", vocabulary);
    return json_pack("{so sI}", "model", config, "seq_len", length);
}

static size_t count_batch_sizes(tc_range batch) {
    size_t count = 0;
    while (batch.low << count <= batch.high) {
        count++;
    }
    return count;
}

static bool shuffle_grid(tc_generator *generator) {
    generator->cell_count = count_of(generator, "models") * count_of(generator, "optimizers") *
                            count_of(generator, "losses") *
                            count_batch_sizes(generator->bounds[TC_BOUND_BATCH]);
    generator->cells = tc_calloc(generator->cell_count + 1, sizeof *generator->cells);
    for (size_t i = 0; generator->cells && i < generator->cell_count; i++) {
        size_t other = tc_random_bits(&generator->random) % (i + 1);
        generator->cells[i] = generator->cells[other];
        generator->cells[other] = i;
    }
    return generator->cells && generator->cell_count > 0;
}

static const char *take_axis(const tc_generator *generator, const char *list, size_t *cell) {
    size_t count = count_of(generator, list), index = *cell % count;
    *cell /= count;
    return name_at(generator, list, index);
}

/* Batch sizes double from the least. No cell comes twice until all have come. */
static json_t *draw_classic(drawing *from) {
    tc_generator *generator = from->generator;
    if (!generator->cells && !shuffle_grid(generator)) {
        return NULL;
    }
    size_t cell = generator->cells[generator->next_cell++ % generator->cell_count];
    const char *model = take_axis(generator, "models", &cell);
    const char *optimizer = take_axis(generator, "optimizers", &cell);
    const char *loss = take_axis(generator, "losses", &cell);
    json_int_t side = draw(from, TC_BOUND_SIDE), batch = generator->bounds[TC_BOUND_BATCH].low << cell;
    return json_pack("{ss s[iII] sI ss ss ss}", "model", model, "input", 3, side, side, "batch_size", batch,
                     "optimizer", optimizer, "loss", loss, "framework", generator->framework);
}

json_t *tc_generator_draw(tc_generator *generator, double reach) {
    static json_t *(*const models[])(drawing *) = {[TC_DENSE] = draw_dense,
                                                   [TC_CNN] = draw_cnn,
                                                   [TC_RNN] = draw_rnn,
                                                   [TC_TRANSFORMER] = draw_transformer};
    drawing from = {generator, reach};
    if (generator->family == TC_CLASSIC) {
        return draw_classic(&from);
    }
    json_t *job = models[generator->family](&from);
    json_object_set_new(job, "batch_size", json_integer(draw(&from, TC_BOUND_BATCH)));
    tc_json_set_string(job, "optimizer", pick(&from, "optimizers"));
    tc_json_set_string(job, "loss", pick(&from, "losses"));
    tc_json_set_string(job, "framework", generator->framework);
    return job;
}
