/* tensor2tensor's hparams.json for its Transformer, which is put together from the same parts. */
#include "model/hf/model.h"

#include <string.h>

#define ATTENTION(path)                                                                                      \
    {                                                                                                        \
        path, "layer_norm", .query = path ".q", .key = path ".k", .value = path ".v",                        \
                            .output = path ".output_transform"                                               \
    }

static const tc_hf_names names = {.tokens = "symbol_modality",
                                  .token_types = "target_space_embedding",
                                  .positions = "positional_embedding",
                                  .layers = "encoder",
                                  .decoder_layers = "decoder",
                                  .final_norm = "layer_norm",
                                  .attention = ATTENTION("self_attention"),
                                  .cross = ATTENTION("encdec_attention"),
                                  .ffn = {"layer_norm", .up = "ffn.conv1", .down = "ffn.conv2"},
                                  .head = "softmax"};

static const tc_hf_family family = {
    "tensor2tensor",
    TC_HF_TEXT_PAIR,
    &names,
    {ENTRIES({WIDTH, 512, "hidden_size"}, {LAYERS, 6, "num_encoder_layers num_hidden_layers"},
             {DECODER_LAYERS, 6, "num_decoder_layers num_hidden_layers"}, {HEADS, 8, "num_heads"},
             {FFN_WIDTH, 2048, "filter_size"}, {POSITIONS, 256, "max_length"},
             {HEAD_WIDTH, 0, "attention_key_channels"}, {VALUE_WIDTH, 0, "attention_value_channels"},
             {TIED, true, "shared_embedding_and_softmax_weights"},
             {EMBEDDING_DROPOUT, true, "layer_prepostprocess_dropout"},
             {RESIDUAL_DROPOUT, true, "layer_prepostprocess_dropout"},
             {ATTENTION_DROPOUT, true, "attention_dropout"}, {FFN_DROPOUT, true, "relu_dropout"},
             {ACTIVATION, RELU}, {FFN_BIAS, true}, {NORM_SHIFT, true}, {EAGER_ONLY, true})}};

/* Each text setting with the values that are modelled, the default first. */
static const char *const choices[][3] = {{"ffn_layer", "dense_relu_dense", "conv_hidden_relu"},
                                         {"self_attention_type", "dot_product"},
                                         {"norm_type", "layer"},
                                         {"pos", "timing", "emb"},
                                         {"layer_preprocess_sequence", "n", "none"},
                                         {"layer_postprocess_sequence", "da", "dan"}};

static bool sniff(const tc_model_file *file) {
    return json_object_get(file->json, "filter_size") && json_object_get(file->json, "hidden_size") &&
           !json_object_get(file->json, "model_type") && !json_object_get(file->json, "num_attention_heads");
}

static bool says(const json_t *hparams, const char *key, const char *value) {
    const char *text = tc_json_get_string(hparams, key);
    return text && value && strcmp(text, value) == 0;
}

static void check_choices(tc_builder *builder, const json_t *hparams) {
    for (size_t i = 0; i < TC_COUNT_OF(choices); i++) {
        const char *key = choices[i][0], *text = tc_json_get_string(hparams, key);
        if (text && !says(hparams, key, choices[i][1]) && !says(hparams, key, choices[i][2])) {
            tc_builder_fail(builder, "%s is \"%.60s\", which is not modelled; the Transformer's is \"%s\"",
                            key, text, choices[i][1]);
        }
    }
    if (says(hparams, "layer_preprocess_sequence", "none") !=
        says(hparams, "layer_postprocess_sequence", "dan")) {
        tc_builder_fail(
            builder,
            "layer_preprocess_sequence and layer_postprocess_sequence must be n and da, or none and dan");
    }
}

/* A size of 0 or null means "as another key says", and the keys for experts are there even when nothing uses
 * them. */
static json_t *without_unset_keys(json_t *hparams) {
    static const char *const sizes[] = {"num_encoder_layers", "num_decoder_layers", "attention_key_channels",
                                        "attention_value_channels", "max_length"};
    json_t *config = json_copy(hparams);
    for (size_t i = 0; i < TC_COUNT_OF(sizes); i++) {
        if (tc_json_get_number(config, sizes[i]) == 0 || json_is_null(json_object_get(config, sizes[i]))) {
            json_object_del(config, sizes[i]);
        }
    }
    json_object_del(config, "moe_num_experts");
    return config;
}

/* The file gives the channels of all heads together. */
static int64_t head_width(tc_builder *builder, const tc_hf_spec *spec, const char *key) {
    int64_t channels =
        json_object_get(spec->config, key) ? (int64_t)tc_json_get_number(spec->config, key) : spec->of[WIDTH];
    if (channels % spec->of[HEADS] != 0) {
        tc_builder_fail(builder, "num_heads is %lld, which does not divide %s, %lld",
                        (long long)spec->of[HEADS], key, (long long)channels);
    }
    return channels / spec->of[HEADS];
}

static void add_transformer(tc_hf_model *model) {
    enum { TARGET_SPACES = 32 };
    tc_builder *builder = model->builder;
    const tc_hf_spec *spec = &model->spec;
    tc_hf_spec encoder = *spec, decoder = tc_hf_spec_decoder(spec);
    encoder.of[TOKEN_TYPES] =
        json_is_false(json_object_get(spec->config, "use_target_space_embedding")) ? 0 : TARGET_SPACES;
    int x = tc_hf_add_tokens(builder, spec, tc_hf_add_ids(model, spec, "inputs"), &model->table);
    int encoded =
        tc_hf_add_stack(builder, &encoder, names.layers, tc_hf_add_positions(builder, &encoder, x), TC_NO_OP);
    if (!spec->of[TIED] && !tc_json_get_switch(spec->config, "shared_embedding")) {
        model->table = -1;
    }
    x = tc_hf_add_tokens(builder, spec, tc_hf_add_ids(model, spec, "targets"), &model->table);
    x = tc_hf_add_stack(builder, &decoder, names.decoder_layers, tc_hf_add_positions(builder, &decoder, x),
                        encoded);
    tc_hf_add_vocabulary_head(builder, spec, x, model->table);
}

static void state_job(tc_graph *graph, const json_t *hparams) {
    double size = tc_json_get_number(hparams, "batch_size");
    bool in_tokens = !tc_json_get_switch(hparams, "use_fixed_batch_size");
    const char *optimizer = tc_json_get_string(hparams, "optimizer");
    graph->job_defaults = json_pack("{ss}", "framework", "tensorflow");
    if (size >= 1 && size <= TC_HF_MOST_SIZE) {
        int64_t samples = in_tokens ? (int64_t)size / graph->tokens : (int64_t)size;
        json_object_set_new(graph->job_defaults, "batch_size", json_integer(samples > 0 ? samples : 1));
        if (in_tokens) {
            tc_note(graph->notes, "The file's batch_size counts tokens: %.0f of them, in samples of seq_len.",
                    size);
        }
    }
    static const char *const optimizers[] = {"adam",     "adamw",   "adafactor", "adagrad",
                                             "momentum", "rmsprop", "sgd"};
    for (size_t i = 0; optimizer && i < TC_COUNT_OF(optimizers); i++) {
        if (tc_same_name(optimizer, optimizers[i])) {
            tc_json_set_string(graph->job_defaults, "optimizer", optimizers[i]);
        }
    }
    tc_text keys = {0};
    tc_json_write(&keys, graph->job_defaults, 0);
    tc_note(graph->notes, "Unless the job says otherwise, the file gives %s.", tc_text_string(&keys));
    tc_text_free(&keys);
    tc_note(graph->notes, "The encoder and the decoder each take seq_len tokens.");
}

static void read_hparams(tc_builder *builder, const tc_model_file *file, const tc_model_args *args) {
    tc_hf_model model = {builder, args, .table = -1};
    int64_t *of = model.spec.of;
    json_t *config = without_unset_keys(file->json);
    check_choices(builder, config);
    if (!args->vocab_size) {
        tc_builder_fail(
            builder,
            "tensor2tensor's hparams hold no vocabulary; give vocab_size, such as --vocab-size 32768");
    }
    if (args->classes || args->input.rank > 1) {
        tc_builder_fail(builder, "this Transformer maps tokens to tokens, so it takes seq_len, and no %s",
                        args->classes ? "classes" : "such input");
    }
    if (tc_hf_spec_read(&model.spec, builder, &family, config, "")) {
        of[VOCABULARY] = args->vocab_size;
        of[HEAD_WIDTH] = head_width(builder, &model.spec, "attention_key_channels");
        of[VALUE_WIDTH] = head_width(builder, &model.spec, "attention_value_channels");
        of[PRE_NORM] = !says(config, "layer_preprocess_sequence", "none");
        of[LEARNED_POSITIONS] = says(config, "pos", "emb");
        add_transformer(&model);
    }
    if (builder->status == TC_OK) {
        state_job(builder->graph, config);
    }
    json_decref(config);
}

const tc_reader tc_reader_tensor2tensor = {"tensor2tensor's hparams.json", sniff, read_hparams};
