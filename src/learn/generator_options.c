/* What each family draws from, and the flags that change it. */
#include "learn/generator.h"

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define BOUND(name, what, limit)                                                                             \
    {{"min_" name, "N", "the least " what}, TC_FIELD_COUNT, .most = (limit)}, {                              \
        {"max_" name, "N", "the most " what}, TC_FIELD_COUNT, .most = (limit)                                \
    }

const tc_field tc_generator_options[] = {
    {{"seed", "N", "the same seed gives the same jobs (default 0)"}, TC_FIELD_COUNT, .zero_allowed = true},
    {{"framework", "NAME", "what will run the jobs (default pytorch)",
      CHOICES("pytorch", "tensorflow", "keras")},
     TC_FIELD_CHOICE},
    {{"max_flops", "N", "the cap on one step's FLOPs, forward and backward (default 20G)"}, TC_FIELD_COUNT},
    {{"max_params", "N", "the cap on a model's parameters (default 50M)"}, TC_FIELD_COUNT},
    BOUND("layers", "dense, convolutional, recurrent or transformer layers", 1e4),
    BOUND("units", "units of a layer; a transformer's width", 1e6),
    BOUND("inputs", "features of an input (dense, rnn)", 1e7),
    BOUND("batch_size", "samples in a batch", 1e6),
    BOUND("side", "pixels along an image (cnn, classic)", 1e4),
    BOUND("filters", "filters of a convolution", 1e5),
    BOUND("kernel", "pixels along a convolution's kernel", 100),
    BOUND("stride", "stride of a convolution", 100),
    BOUND("dense_layers", "dense layers after the convolutions or recurrent layers", 1e4),
    BOUND("seq_len", "steps of a sequence (rnn, transformer)", 1e6),
    BOUND("heads", "attention heads", 256),
    BOUND("vocab_size", "tokens in a transformer's vocabulary", 1e7),
    {{"pool_share", "FRACTION", "the share of convolutions that pooling follows (default 0.5)"},
     TC_FIELD_NUMBER,
     .zero_allowed = true,
     .most = 1},
    {{"channels", "N,N", "an image's channels (default 1,3)"}, TC_FIELD_LIST},
    {{"paddings", "NAMES", "of valid and same"}, TC_FIELD_LIST},
    {{"cells", "NAMES", "of SimpleRNN, LSTM and GRU"}, TC_FIELD_LIST},
    {{"activations", "NAMES", "of relu, sigmoid, softmax, softplus, softsign, tanh, selu, elu, exponential"},
     TC_FIELD_LIST},
    {{"optimizers", "NAMES", "default: all that the framework has"}, TC_FIELD_LIST},
    {{"losses", "NAMES", "default: all that the framework has"}, TC_FIELD_LIST},
    {{"models", "NAMES", "classic: built-in networks; transformer: of gpt2, llama and bert"}, TC_FIELD_LIST},
    {{0}}};

/* A zeroed range does not apply to that family. */
static const struct {
    const char *name;
    tc_range of[TC_FAMILY_COUNT];
} bounds[TC_BOUND_COUNT] = {
    [TC_BOUND_LAYERS] = {"layers", {{1, 50}, {1, 50}, {1, 9}, {1, 6}}},
    [TC_BOUND_UNITS] = {"units", {{1, 1000}, {1, 1000}, {1, 256}, {32, 384}}},
    [TC_BOUND_INPUTS] = {"inputs", {[TC_DENSE] = {1, 1000}, [TC_RNN] = {1, 256}}},
    [TC_BOUND_BATCH] = {"batch_size", {{2, 256}, {2, 256}, {2, 256}, {2, 32}, {2, 32}}},
    [TC_BOUND_SIDE] = {"side", {[TC_CNN] = {20, 100}, [TC_CLASSIC] = {64, 64}}},
    [TC_BOUND_FILTERS] = {"filters", {[TC_CNN] = {1, 100}}},
    [TC_BOUND_KERNEL] = {"kernel", {[TC_CNN] = {1, 7}}},
    [TC_BOUND_STRIDE] = {"stride", {[TC_CNN] = {1, 3}}},
    [TC_BOUND_DENSE_LAYERS] = {"dense_layers", {[TC_CNN] = {1, 5}, [TC_RNN] = {1, 1}}},
    [TC_BOUND_SEQ_LEN] = {"seq_len", {[TC_RNN] = {2, 50}, [TC_TRANSFORMER] = {16, 256}}},
    [TC_BOUND_HEADS] = {"heads", {[TC_TRANSFORMER] = {1, 8}}},
    [TC_BOUND_VOCAB] = {"vocab_size", {[TC_TRANSFORMER] = {256, 8192}}},
};

static tc_status read_bound(tc_generator *generator, tc_bound bound, const json_t *options, tc_error *err) {
    char low_key[32], high_key[32];
    snprintf(low_key, sizeof low_key, "min_%s", bounds[bound].name);
    snprintf(high_key, sizeof high_key, "max_%s", bounds[bound].name);
    int64_t low = json_integer_value(json_object_get(options, low_key)),
            high = json_integer_value(json_object_get(options, high_key));
    tc_range usual = bounds[bound].of[generator->family];
    if (usual.high == 0 && (low || high)) {
        return tc_fail(err, TC_BAD_USAGE, "%s does not apply to %s models", low ? low_key : high_key,
                       tc_family_names[generator->family]);
    }
    if (low && high && low > high) {
        return tc_bad_input(err, "%s (%lld) is above %s (%lld)", low_key, (long long)low, high_key,
                            (long long)high);
    }
    low = low ? low : high && high < usual.low ? high : usual.low;
    generator->bounds[bound] = (tc_range){low, high ? high : low > usual.high ? low : usual.high};
    return TC_OK;
}

/* The user's names, which must be among `usual` if it is `closed`; or else all of those. */
static tc_status read_list(tc_generator *generator, const json_t *options, const char *key,
                           const char *const *usual, bool closed, tc_error *err) {
    const json_t *given = json_object_get(options, key);
    json_t *names = json_array();
    if (json_object_set_new(generator->lists, key, names) != 0) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *name = json_string_value(json_array_get(given, i));
        int index = tc_choice_index(usual, name);
        if (index < 0 && closed) {
            tc_text known = {0};
            for (size_t j = 0; usual[j]; j++) {
                tc_text_printf(&known, "%s%s", j ? ", " : "", usual[j]);
            }
            tc_error_set(err, "%s: \"%s\" is not among those of %s models in %s: %s", key, name,
                         tc_family_names[generator->family], generator->framework, tc_text_string(&known));
            tc_text_free(&known);
            return TC_BAD_INPUT;
        }
        json_array_append_new(names, json_string(index < 0 ? name : usual[index]));
    }
    for (size_t i = 0; json_array_size(given) == 0 && usual[i]; i++) {
        json_array_append_new(names, json_string(usual[i]));
    }
    return TC_OK;
}

static tc_status read_lists(tc_generator *generator, const json_t *options, tc_error *err) {
    bool torch = strcmp(generator->framework, "pytorch") == 0, text = generator->family == TC_TRANSFORMER;
    const char *const *networks = CHOICES("resnet32-cifar", "resnet18", "resnet34", "resnet50",
                                          "mobilenet_v2", "squeezenet1_1", "densenet121", "efficientnet_b0");
    const struct {
        const char *key;
        const char *const *usual;
        bool closed;
    } lists[] = {
        {"channels", CHOICES("1", "3"), false},
        {"paddings", CHOICES("valid", "same"), true},
        {"cells", CHOICES("SimpleRNN", "LSTM", "GRU"), true},
        {"activations",
         CHOICES("relu", "sigmoid", "softmax", "softplus", "softsign", "tanh", "selu", "elu", "exponential"),
         true},
        {"optimizers",
         CHOICES("sgd", "momentum", "rmsprop", "adam", "adamw", "adafactor", "adadelta", "adagrad", "adamax",
                 "nadam", torch ? NULL : "ftrl"),
         true},
        {"losses",
         CHOICES("categorical_crossentropy", text ? NULL : "mse", "mae", "poisson", torch ? NULL : "mape",
                 "msle"),
         true},
        {"models", text ? CHOICES("gpt2", "llama", "bert") : networks, text},
    };
    for (size_t i = 0; i < TC_COUNT_OF(lists); i++) {
        TC_TRY(read_list(generator, options, lists[i].key, lists[i].usual, lists[i].closed, err));
    }
    const json_t *channels = json_object_get(generator->lists, "channels");
    for (size_t i = 0; i < json_array_size(channels); i++) {
        char *end;
        long count = strtol(json_string_value(json_array_get(channels, i)), &end, 10);
        if (*end || count < 1 || count > INT32_MAX) {
            return tc_bad_input(err, "channels must be whole numbers, such as 1,3");
        }
    }
    return TC_OK;
}

static double number_or(const json_t *options, const char *key, double fallback) {
    double number = tc_json_get_number(options, key);
    return isnan(number) ? fallback : number;
}

tc_status tc_generator_start(tc_generator *out, tc_family family, const json_t *options, tc_error *err) {
    const char *framework = tc_json_get_string(options, "framework");
    /* Mixed, or the streams of two seeds could overlap. */
    tc_random seeds = {(uint64_t)number_or(options, "seed", 0) * TC_FAMILY_COUNT + family};
    *out = (tc_generator){.family = family,
                          .framework = framework ? framework : "pytorch",
                          .lists = json_object(),
                          .pool_share = number_or(options, "pool_share", 0.5),
                          .max_flops = number_or(options, "max_flops", 20e9),
                          .max_params = number_or(options, "max_params", 50e6),
                          .random = {tc_random_bits(&seeds)}};
    tc_status status = read_lists(out, options, err);
    for (tc_bound bound = 0; bound < TC_BOUND_COUNT && status == TC_OK; bound++) {
        status = read_bound(out, bound, options, err);
    }
    if (status != TC_OK) {
        tc_generator_free(out);
    }
    return status;
}

void tc_generator_free(tc_generator *generator) {
    json_decref(generator->lists);
    free(generator->cells);
    *generator = (tc_generator){0};
}
