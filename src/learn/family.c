#include "learn/family.h"

#include <string.h>

const char *const tc_family_names[] = {"dense", "cnn", "rnn", "transformer", "classic", NULL};

static tc_family family_of_layers(const json_t *layers) {
    static const struct {
        const char *word;
        tc_family family;
    } signs[] = {{"Conv", TC_CNN}, {"RNN", TC_RNN},           {"LSTM", TC_RNN},
                 {"GRU", TC_RNN},  {"Bidirectional", TC_RNN}, {"Attention", TC_TRANSFORMER}};
    tc_family found = TC_DENSE;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const char *type = tc_json_get_string(layer, "type");
        tc_family own = family_of_layers(json_object_get(layer, "layers"));
        for (size_t j = 0; type && j < TC_COUNT_OF(signs); j++) {
            own = strcasestr(type, signs[j].word) ? signs[j].family : own;
        }
        found = own > found ? own : found;
    }
    return found;
}

tc_family tc_job_family(const json_t *job) {
    const json_t *model = json_object_get(job, "model"), *layers = json_object_get(model, "layers");
    return json_is_array(layers)   ? family_of_layers(layers)
           : json_is_object(model) ? TC_TRANSFORMER
                                   : TC_CLASSIC;
}

tc_family tc_graph_family(const tc_graph *graph) {
    tc_family found = TC_DENSE;
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        tc_family own = op->kind == TC_OP_ATTENTION   ? TC_TRANSFORMER
                        : op->kind == TC_OP_RECURRENT ? TC_RNN
                        : op->kind == TC_OP_CONV      ? TC_CNN
                                                      : TC_DENSE;
        found = own > found ? own : found;
    }
    return found;
}
