/* CLIP's text tower alone, as pipelines hold it. The defaults are those of transformers' CLIPTextConfig. */
#include "model/diffusion/part.h"

void tc_clip_text_read(tc_builder *builder, const json_t *config, int64_t tokens) {
    tc_part *part = &(tc_part){builder, config};
    int64_t width = tc_part_size(part, "hidden_size", 512);
    int ids = tc_add_input(builder, "input_ids", TC_SHAPE(tokens), true), qkv[3];
    int x = tc_add_embedding(builder, "token_embedding", ids, tc_part_size(part, "vocab_size", 49408), width,
                             TC_SPLIT_NONE);
    x = tc_part_sum(part, x,
                    tc_add_embedding(builder, "position_embedding", ids,
                                     tc_part_size(part, "max_position_embeddings", 77), width,
                                     TC_SPLIT_NONE));
    tc_builder_begin_block(builder,
                           (tc_block){"layers", .repeat = tc_part_size(part, "num_hidden_layers", 12)});
    int y = tc_add_norm(builder, "layer_norm1", x, TC_NORM_LAYER, 2);
    for (int i = 0; i < 3; i++) {
        qkv[i] = tc_part_linear(part, TC_NAMED("self_attn.%c_proj", "qkv"[i]), y, width);
    }
    if ((y = tc_part_attend(part, "self_attn", qkv, tc_part_size(part, "num_attention_heads", 8))) !=
        TC_NO_OP) {
        builder->graph->ops[y].attention.causal = true;
    }
    x = tc_part_sum(part, x, tc_part_linear(part, "self_attn.out_proj", y, width));
    y = tc_add_norm(builder, "layer_norm2", x, TC_NORM_LAYER, 2);
    y = tc_part_linear(part, "mlp.fc1", y, tc_part_size(part, "intermediate_size", 2048));
    y = tc_add_activation(builder, "mlp.activation_fn", y, "gelu");
    x = tc_part_sum(part, x, tc_part_linear(part, "mlp.fc2", y, width));
    tc_builder_end_block(builder);
    x = tc_add_norm(builder, "final_layer_norm", x, TC_NORM_LAYER, 2);
    const char *class_name = tc_json_get_string(config, "architectures.0");
    if (class_name && tc_ends_with(class_name, "WithProjection")) {
        x = tc_add_simple(builder, TC_OP_SLICE, "pooled", x, TC_SHAPE(width));
        tc_add_linear(builder, "text_projection", x, tc_part_size(part, "projection_dim", 512), false,
                      TC_SPLIT_NONE);
    }
}
