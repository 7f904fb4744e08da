/* What the targets that read models share. */
#ifndef TC_TESTS_FUZZ_MODELS_H
#define TC_TESTS_FUZZ_MODELS_H

#include "fuzz.h"

#include "model/trace/format.h"

#include <math.h>
#include <string.h>

/* libFuzzer's own mutation, which a replay lacks and never calls. */
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

typedef struct {
    const char *flag;
    tc_model_args args; /* what the flag means */
} model_sizing;

static inline size_t pick(unsigned *seed, size_t count) {
    *seed = *seed * 1664525U + 1013904223U;
    return (*seed >> 8) % count;
}

/* Any graph has finite counts, and keeps them when it is saved as a trace and read again. */
static inline void check_graph(const tc_graph *graph) {
    tc_counts counts = tc_graph_counts(graph);
    fuzz_require(isfinite(counts.forward_flops) && counts.forward_flops >= 0);
    fuzz_require(counts.active_params <= counts.params && counts.params <= (double)TC_MAX_COUNT);
    tc_model_file saved = {.name = "trace", .json = tc_trace_from_graph(graph)};
    tc_graph *again;
    tc_error err;
    if (tc_model_read(&again, &saved, &(tc_model_args){0}, &err) != TC_OK) {
        fuzz_fail(err.message, __FILE__, __LINE__);
    }
    fuzz_require(tc_graph_counts(again).params == counts.params);
    fuzz_require(tc_graph_counts(again).forward_flops == counts.forward_flops);
    tc_graph_free(again);
    json_decref(saved.json);
}

/* Reads the bytes with each sizing in turn, until one suits, and then gives the model to a command. */
static inline void fuzz_model(const uint8_t *data, size_t size, const model_sizing *sizings, size_t count) {
    static const char *const settings[][2] = {{"--batch_size=2", "--precision=fp32"},
                                              {"--devices=2", "--zero=3"},
                                              {"--devices=2", "--tensor_parallel=2"},
                                              {"--devices=2", "--pipeline_parallel=2"},
                                              {"--lora_rank=2", "--recompute=full"}};
    tc_model_file file = {.name = "model", .bytes = data, .size = size};
    tc_json_parse(&file.json, fuzz_text(data, size), file.name, 1, NULL);
    tc_graph *graph = NULL;
    const model_sizing *sizing = NULL;
    tc_error err = {""};
    for (size_t i = 0; !graph && i < count && !strstr(err.message, "over the limit"); i++) {
        sizing = &sizings[(size + i) % count];
        tc_model_read(&graph, &file, &sizing->args, &err);
    }
    json_decref(file.json);
    enum { MOST_OPS = 5000 }; /* more take seconds under the sanitizers, and reach no other code */
    if (graph && graph->op_count <= MOST_OPS) {
        size_t choice = size % 13; /* a command takes far longer than reading, so most inputs get none */
        if (choice > TC_COUNT_OF(settings)) {
            check_graph(graph);
        } else if (choice == TC_COUNT_OF(settings)) {
            fuzz_run("describe", fuzz_file("model", data, size), sizing->flag);
        } else {
            fuzz_run("estimate", fuzz_file("model", data, size), "--device=T4", settings[choice][0],
                     settings[choice][1], sizing->flag);
        }
    }
    tc_graph_free(graph);
}

typedef struct {
    json_t *holder, *value;
    const char *key; /* NULL in an array */
    size_t index, seen;
} json_place;

/* Gives each value below `holder` the same chance. */
static inline void choose_place(json_place *place, json_t *holder, unsigned *seed) {
    const char *key;
    json_t *value;
    json_object_foreach(holder, key, value) {
        *place = pick(seed, ++place->seen) ? *place : (json_place){holder, value, key, 0, place->seen};
        choose_place(place, value, seed);
    }
    size_t index;
    json_array_foreach(holder, index, value) {
        *place = pick(seed, ++place->seen) ? *place : (json_place){holder, value, NULL, index, place->seen};
        choose_place(place, value, seed);
    }
}

static inline json_t *changed_value(const json_t *value, unsigned *seed) {
    static const char *const odd[] = {"null", "true", "false", "[]", "{}", "[1]", "[2, 3]", "0.5", "1e300"};
    static const json_int_t sizes[] = {
        0, 1, 2, 3, 4, 5, 7, 8, -1, -2, 100000, 1000000000, INT32_MAX, TC_MAX_COUNT, INT64_MAX, INT64_MIN};
    uint8_t text[64];
    size_t length = json_string_length(value);
    if (length > 0 && length < sizeof text && pick(seed, 4)) {
        length = LLVMFuzzerMutate(memcpy(text, json_string_value(value), length), length, sizeof text);
        return json_stringn((const char *)text, length);
    }
    return pick(seed, 4) ? json_integer(sizes[pick(seed, TC_COUNT_OF(sizes))])
                         : json_loads(odd[pick(seed, TC_COUNT_OF(odd))], JSON_DECODE_ANY, NULL);
}

/* Changed bytes seldom leave JSON, so most mutations change, move or remove a whole value. */
static inline size_t mutate_json(uint8_t *data, size_t size, size_t most, unsigned seed) {
    json_t *root = pick(&seed, 4) ? json_loadb((const char *)data, size, 0, NULL) : NULL;
    json_place to = {0}, from = {0};
    choose_place(&to, root, &seed);
    choose_place(&from, root, &seed);
    if (!to.holder) {
        json_decref(root);
        return LLVMFuzzerMutate(data, size, most);
    }
    enum { REMOVE, ADD, COPY, KINDS = 6 };
    size_t kind = pick(&seed, KINDS);
    json_t *value = kind == REMOVE ? NULL
                    : kind <= COPY ? json_deep_copy(from.value)
                                   : changed_value(to.value, &seed);
    if (!value) {
        (void)(to.key ? json_object_del(to.holder, to.key) : json_array_remove(to.holder, to.index));
    } else if (to.key) {
        json_object_set_new(to.holder, kind == ADD && from.key ? from.key : to.key, value);
    } else {
        (kind == ADD ? json_array_insert_new : json_array_set_new)(to.holder, to.index, value);
    }
    size_t written = json_dumpb(root, (char *)data, most, JSON_COMPACT);
    json_decref(root);
    return written > 0 && written <= most ? written : size;
}

#endif
