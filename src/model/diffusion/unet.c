/* UNet2DConditionModel: Stable Diffusion 1, 2 and XL. */
#include "model/diffusion/part.h"

#include <string.h>

enum { MOST_RESNETS = 8 }; /* in one level */

typedef struct {
    tc_part *part;
    int time, prompt;
    size_t levels;
    int skips[1 + TC_MOST_LEVELS * (MOST_RESNETS + 1)];
    int skip_count;
} unet;

static int64_t channels_at(const unet *net, size_t level) {
    static const int64_t usual[TC_MOST_LEVELS] = {320, 640, 1280, 1280};
    return tc_part_size_at(net->part, "block_out_channels", level, usual[level]);
}

static int64_t resnets_at(const unet *net, size_t level) {
    int64_t count = tc_part_size_at(net->part, "layers_per_block", level, 2);
    if (count > MOST_RESNETS) {
        tc_builder_fail(net->part->builder, "layers_per_block is over the limit of %d", MOST_RESNETS);
        return 0;
    }
    return count;
}

/* `way` is "Down" or "Up". */
static bool attends(const unet *net, const char *key, const char *way, size_t index, bool usual) {
    const json_t *types = json_object_get(net->part->config, key);
    const char *type = json_string_value(json_array_get(types, index));
    bool cross = type && strcmp(type, TC_NAMED("CrossAttn%sBlock2D", way)) == 0;
    if (types && !cross && !(type && strcmp(type, TC_NAMED("%sBlock2D", way)) == 0)) {
        net->part->builder->needs_trace = true;
        tc_builder_fail(net->part->builder, "the built-in UNet has no such %s", key);
    }
    return types ? cross : usual;
}

static int add_attention(tc_part *part, int number, int x, int prompt, int64_t heads) {
    tc_builder *builder = part->builder;
    int64_t width = tc_part_shape(part, x).dim[1];
    int y = tc_add_norm(builder, TC_NAMED("norm%d", number), x, TC_NORM_LAYER, 2), qkv[3];
    for (int i = 0; i < 3; i++) {
        qkv[i] = tc_add_linear(builder, TC_NAMED("attn%d.to_%c", number, "qkv"[i]),
                               i > 0 && prompt != TC_NO_OP ? prompt : y, width, false, TC_SPLIT_NONE);
    }
    y = tc_part_attend(part, TC_NAMED("attn%d", number), qkv, heads);
    y = tc_part_linear(part, TC_NAMED("attn%d.to_out.0", number), y, width);
    return tc_part_sum(part, tc_part_scale(part, "rescale", y), x);
}

static int add_geglu(tc_part *part, int x) {
    tc_shape inner = tc_part_shape(part, x);
    int64_t width = inner.dim[1];
    inner.dim[1] = 4 * width;
    int y = tc_add_norm(part->builder, "norm3", x, TC_NORM_LAYER, 2);
    y = tc_part_linear(part, "ff.net.0.proj", y, 2 * inner.dim[1]);
    int gate = tc_add_activation(part->builder, "ff.net.0.gelu", tc_part_view(part, y, inner), "gelu");
    y = tc_part_product(part, tc_part_view(part, y, inner), gate);
    return tc_part_sum(part, tc_part_linear(part, "ff.net.2", y, width), x);
}

/* Transformer2DModel. For historical reasons attention_head_dim is the number of heads. */
static int add_transformer(const unet *net, const char *name, int x, size_t level) {
    tc_part *part = net->part;
    tc_builder *builder = part->builder;
    tc_shape image = tc_part_shape(part, x);
    int64_t width = image.dim[0], heads = tc_part_size_at(part, "attention_head_dim", level, 8);
    tc_shape tokens = TC_SHAPE(tc_size_product(image.dim[1], image.dim[2]), width);
    bool linear = tc_part_switch(part, "use_linear_projection", false);
    if (width % heads != 0) {
        return tc_builder_fail(builder, "attention_head_dim must divide block_out_channels");
    }
    tc_builder_begin_block(builder, (tc_block){name, .repeat = 1});
    int y = tc_add_norm(builder, "norm", x, TC_NORM_GROUP, 2);
    y = linear ? tc_part_linear(part, "proj_in", tc_part_view(part, y, tokens), width)
               : tc_part_view(part, tc_part_conv2d(part, "proj_in", y, width, 1, 1), tokens);
    tc_builder_begin_block(
        builder,
        (tc_block){TC_NAMED("%s.transformer_blocks", name),
                   .repeat = tc_part_size_at(part, "transformer_layers_per_block", level, 1), .layer = true});
    y = add_attention(part, 1, y, TC_NO_OP, heads);
    y = add_geglu(part, add_attention(part, 2, y, net->prompt, heads));
    tc_builder_begin_block(builder, (tc_block){name, .repeat = 1});
    y = linear ? tc_part_linear(part, "proj_out", y, width) : y;
    y = tc_add_simple(builder, TC_OP_COPY, "contiguous", y, image);
    y = tc_part_sum(part, linear ? y : tc_part_conv2d(part, "proj_out", y, width, 1, 1), x);
    tc_builder_end_block(builder);
    return y;
}

static int add_resnet(const unet *net, const char *path, int index, int x, size_t level) {
    tc_builder_begin_block(net->part->builder, (tc_block){TC_NAMED("%s.%d", path, index), .repeat = 1,
                                                          .layer = true, .path = path, .first_index = index});
    x = tc_part_resnet(net->part, x, net->time, channels_at(net, level));
    tc_builder_end_block(net->part->builder);
    return x;
}

static int add_way_down(unet *net, int x) {
    net->skips[net->skip_count++] = x;
    for (size_t level = 0; level < net->levels; level++) {
        bool last = level + 1 == net->levels;
        for (int i = 0; i < resnets_at(net, level); i++) {
            x = add_resnet(net, TC_NAMED("down_blocks.%zu.resnets", level), i, x, level);
            if (attends(net, "down_block_types", "Down", level, !last)) {
                x = add_transformer(net, TC_NAMED("down_blocks.%zu.attentions.%d", level, i), x, level);
            }
            net->skips[net->skip_count++] = x;
        }
        if (!last) {
            x = tc_part_conv2d(net->part, TC_NAMED("down_blocks.%zu.downsamplers.0.conv", level), x,
                               channels_at(net, level), 3, 2);
            net->skips[net->skip_count++] = x;
        }
    }
    return x;
}

static int add_way_up(unet *net, int x) {
    tc_part *part = net->part;
    for (size_t index = 0; index < net->levels; index++) {
        size_t level = net->levels - 1 - index;
        for (int i = 0; i <= resnets_at(net, level); i++) {
            x = tc_part_join(part, x, net->skips[--net->skip_count], 0);
            x = add_resnet(net, TC_NAMED("up_blocks.%zu.resnets", index), i, x, level);
            if (attends(net, "up_block_types", "Up", index, index > 0)) {
                x = add_transformer(net, TC_NAMED("up_blocks.%zu.attentions.%d", index, i), x, level);
            }
        }
        if (level > 0) {
            tc_shape larger = tc_part_shape(part, net->skips[net->skip_count - 1]);
            larger.dim[0] = channels_at(net, level);
            x = tc_add_simple(part->builder, TC_OP_COPY, "upsample", x, larger);
            x = tc_part_conv2d(part, TC_NAMED("up_blocks.%zu.upsamplers.0.conv", index), x, larger.dim[0], 3,
                               1);
        }
    }
    return x;
}

static void add_unet(tc_part *part) {
    tc_builder *builder = part->builder;
    unet net = {part, .levels = tc_part_levels(part, "block_out_channels", 4)};
    const char *addition = tc_json_get_string(part->config, "addition_embed_type");
    if ((addition && strcmp(addition, "text_time") != 0) ||
        json_is_array(json_object_get(part->config, "cross_attention_dim")) ||
        json_is_array(tc_json_at(part->config, "transformer_layers_per_block.0"))) {
        builder->needs_trace = true;
        tc_builder_fail(builder, "the built-in UNet has no such conditioning");
    } else if (part->input.rank != 3) {
        tc_builder_fail(builder, "input must be channels, height and width, such as 3,512,512");
    }
    if (builder->status != TC_OK || net.levels == 0) {
        return;
    }
    int64_t width = channels_at(&net, 0);
    part->input.dim[0] = tc_part_size(part, "in_channels", 4);
    int x = tc_add_input(builder, "latents", part->input, false);
    net.prompt = tc_add_input(builder, "prompt",
                              TC_SHAPE(part->prompt, tc_part_size(part, "cross_attention_dim", 1280)), false);
    net.time = tc_add_input(builder, "timestep", TC_SHAPE(width), false);
    net.time = tc_part_embedder(part, "time_embedding", net.time, 4 * width, "silu");
    if (addition) { /* XL's pooled prompt, image size and crop */
        int added =
            tc_add_input(builder, "text_time",
                         TC_SHAPE(tc_part_size(part, "projection_class_embeddings_input_dim", 0)), false);
        net.time =
            tc_part_sum(part, net.time, tc_part_embedder(part, "add_embedding", added, 4 * width, "silu"));
    }
    x = add_way_down(&net, tc_part_conv2d(part, "conv_in", x, width, 3, 1));
    x = add_resnet(&net, "mid_block.resnets", 0, x, net.levels - 1);
    x = add_transformer(&net, "mid_block.attentions.0", x, net.levels - 1);
    x = add_way_up(&net, add_resnet(&net, "mid_block.resnets", 1, x, net.levels - 1));
    x = tc_add_norm(builder, "conv_norm_out", x, TC_NORM_GROUP, 2);
    x = tc_add_activation(builder, "conv_act", x, "silu");
    tc_part_conv2d(part, "conv_out", x, tc_part_size(part, "out_channels", 4), 3, 1);
}

const tc_part_class tc_part_unet = {
    "UNet2DConditionModel", add_unet,
    "sample_size in_channels out_channels down_block_types up_block_types block_out_channels "
    "layers_per_block "
    "cross_attention_dim transformer_layers_per_block attention_head_dim use_linear_projection "
    "addition_embed_type addition_time_embed_dim addition_embed_type_num_heads "
    "projection_class_embeddings_input_dim flip_sin_to_cos freq_shift mid_block_scale_factor norm_eps "
    "resnet_out_scale_factor upcast_attention",
    "act_fn=\"silu\" mid_block_type=\"UNetMidBlock2DCrossAttn\" downsample_padding=1 norm_num_groups=32 "
    "resnet_time_scale_shift=\"default\" time_embedding_type=\"positional\" conv_in_kernel=3 "
    "conv_out_kernel=3 attention_type=\"default\"",
    77};
