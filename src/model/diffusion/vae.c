/* The encoders of VAEs. A decoder takes no part in training, but its weights are loaded with the rest. */
#include "model/diffusion/part.h"

/* Parameters, for the decoders. `taps` is a kernel's volume, and `norm` a norm's weights for each channel. */
typedef struct {
    double taps, norm;
} design;

static double conv_params(double from, double to, double taps) {
    return (from * taps + 1) * to;
}

static double resnet_params(design of, double from, double to) {
    return of.norm * (from + to) + conv_params(from, to, of.taps) + conv_params(to, to, of.taps) +
           (from != to ? conv_params(from, to, 1) : 0);
}

static double middle_params(design of, double width, bool attends) {
    return 2 * resnet_params(of, width, width) +
           attends * (of.norm * width + 4 * conv_params(width, width, 1));
}

static void declare_decoder(tc_part *part, double params) {
    tc_builder_weight(part->builder,
                      TC_SHAPE(params <= (double)TC_MAX_COUNT ? (int64_t)params : TC_MAX_COUNT + 1));
}

static int add_pixels(tc_part *part, int64_t channels, size_t levels) {
    const tc_shape *pixels = &part->input;
    long long step = 1LL << (levels - 1);
    if (pixels->dim[0] != channels) {
        return tc_builder_fail(part->builder,
                               "input is in pixels with its %lld channels first, such as %lld,512,512",
                               (long long)channels, (long long)channels);
    }
    if (pixels->dim[pixels->rank - 2] % step || tc_shape_last(pixels) % step) {
        return tc_builder_fail(part->builder, "input's height and width must be multiples of %lld", step);
    }
    return tc_add_input(part->builder, "pixels", *pixels, false);
}

/* The encoder gives a mean and a variance for each channel. */
static void add_sample(tc_part *part, int x, tc_shape latents) {
    tc_add_simple(part->builder, TC_OP_ELEMENTWISE, "sample", x, latents);
}

static int add_middle_attention(tc_part *part, int x) {
    tc_shape image = tc_part_shape(part, x);
    int y = tc_add_norm(part->builder, "group_norm", x, TC_NORM_GROUP, 2), qkv[3];
    y = tc_part_view(part, y, TC_SHAPE(tc_size_product(image.dim[1], image.dim[2]), image.dim[0]));
    for (int i = 0; i < 3; i++) {
        qkv[i] = tc_part_linear(part, TC_NAMED("to_%c", "qkv"[i]), y, image.dim[0]);
    }
    y = tc_part_linear(part, "to_out.0", tc_part_attend(part, "attention", qkv, 1), image.dim[0]);
    return tc_part_scale(part, "rescale", tc_part_sum(part, tc_part_view(part, y, image), x));
}

static double kl_decoder_params(tc_part *part, size_t levels, double latent, bool attends) {
    const design of = {9, 2};
    double width = (double)tc_part_size_at(part, "block_out_channels", levels - 1, 64);
    double params = tc_part_switch(part, "use_post_quant_conv", true) * conv_params(latent, latent, 1) +
                    conv_params(latent, width, of.taps) + middle_params(of, width, attends);
    for (size_t level = levels; level-- > 0;) {
        double to = (double)tc_part_size_at(part, "block_out_channels", level, 64);
        params += resnet_params(of, width, to) +
                  (double)tc_part_size(part, "layers_per_block", 1) * resnet_params(of, to, to) +
                  (level > 0) * conv_params(to, to, of.taps);
        width = to;
    }
    return params + of.norm * width +
           conv_params(width, (double)tc_part_size(part, "out_channels", 3), of.taps);
}

static void add_kl(tc_part *part) {
    tc_builder *builder = part->builder;
    size_t levels = tc_part_levels(part, "block_out_channels", 1);
    for (size_t i = 0; i < 2 * levels; i++) {
        const char *key = i < levels ? "down_block_types" : "up_block_types";
        const char *type =
            tc_json_get_string(part->config, TC_NAMED("%s.%zu", key, i < levels ? i : i - levels));
        if (type && !tc_same_name(type, i < levels ? "DownEncoderBlock2D" : "UpDecoderBlock2D")) {
            builder->needs_trace = true;
            tc_builder_fail(builder, "the built-in AutoencoderKL has no such %s", key);
        }
    }
    if (part->input.rank != 3) {
        tc_builder_fail(builder, "input must be channels, height and width, such as 3,512,512");
    }
    if (builder->status != TC_OK) {
        return;
    }
    int64_t latent = tc_part_size(part, "latent_channels", 4),
            width = tc_part_size(part, "block_out_channels", 64);
    bool attends = tc_part_switch(part, "mid_block_add_attention", true);
    int x = add_pixels(part, tc_part_size(part, "in_channels", 3), levels);
    x = tc_part_conv2d(part, "conv_in", x, width, 3, 1);
    for (size_t level = 0; level < levels; level++) {
        width = tc_part_size_at(part, "block_out_channels", level, 64);
        for (int64_t i = 0; builder->status == TC_OK && i < tc_part_size(part, "layers_per_block", 1); i++) {
            x = tc_part_resnet(part, x, TC_NO_OP, width);
        }
        if (level + 1 < levels) {
            x = tc_add_simple(builder, TC_OP_COPY, "pad", x, tc_part_shape(part, x));
            x = tc_part_conv2d(part, "downsample", x, width, 3, 2);
        }
    }
    x = tc_part_resnet(part, x, TC_NO_OP, width);
    x = tc_part_resnet(part, attends ? add_middle_attention(part, x) : x, TC_NO_OP, width);
    x = tc_add_activation(builder, "conv_act", tc_add_norm(builder, "conv_norm_out", x, TC_NORM_GROUP, 2),
                          "silu");
    x = tc_part_conv2d(part, "conv_out", x, 2 * latent, 3, 1);
    if (tc_part_switch(part, "use_quant_conv", true)) {
        x = tc_part_conv2d(part, "quant_conv", x, 2 * latent, 1, 1);
    }
    tc_shape latents = tc_part_shape(part, x);
    latents.dim[0] = latent;
    add_sample(part, x, latents);
    declare_decoder(part, kl_decoder_params(part, levels, (double)latent, attends));
}

/* ---- Wan's causal VAE, which encodes the first frame alone and then four at a time ---- */

enum { CHUNK_FRAMES = 4 };

static int64_t wan_width(tc_part *part, size_t level) {
    static const int64_t usual[TC_MOST_LEVELS] = {1, 2, 4, 4};
    return tc_part_size(part, "base_dim", 96) * tc_part_size_at(part, "dim_mult", level, usual[level]);
}

static bool halves_time(const tc_part *part, size_t level) {
    const json_t *flags = json_object_get(part->config, "temperal_downsample");
    return flags ? json_is_true(json_array_get(flags, level)) : level > 0;
}

static int add_causal_conv(tc_part *part, const char *name, int x, int64_t channels, int64_t kernel) {
    tc_shape shape = tc_part_shape(part, x), padded = shape;
    for (int i = 1; i < 4; i++) {
        padded.dim[i] += kernel - 1;
    }
    shape.dim[0] = channels;
    x = tc_add_simple(part->builder, TC_OP_COPY, "pad", x, padded);
    return tc_part_conv(part, name, x, shape, (tc_window){3, {kernel, kernel, kernel}, {1, 1, 1}});
}

static int add_wan_norm(tc_part *part, int x) {
    return tc_part_norm(part, "norm", x, TC_NORM_RMS, tc_part_shape(part, x).dim[0], 1);
}

static int add_normed_causal_conv(tc_part *part, const char *name, int x, int64_t channels) {
    x = tc_add_activation(part->builder, "nonlinearity", add_wan_norm(part, x), "silu");
    return add_causal_conv(part, name, x, channels, 3);
}

static int add_wan_resnet(tc_part *part, int x, int64_t channels) {
    bool widens = tc_part_shape(part, x).dim[0] != channels;
    int shortcut = widens ? add_causal_conv(part, "conv_shortcut", x, channels, 1) : x;
    x = add_normed_causal_conv(part, "conv1", x, channels);
    return tc_part_sum(part, add_normed_causal_conv(part, "conv2", x, channels), shortcut);
}

/* By now a chunk is one frame. */
static int add_wan_attention(tc_part *part, int x) {
    tc_shape video = tc_part_shape(part, x);
    int y = tc_part_conv2d(part, "to_qkv", add_wan_norm(part, x), 3 * video.dim[0], 1, 1);
    y = tc_part_view(part, y, TC_SHAPE(tc_size_product(video.dim[2], video.dim[3]), video.dim[0]));
    y = tc_part_view(part, tc_part_attend(part, "attention", (int[]){y, y, y}, 1), video);
    return tc_part_sum(part, tc_part_conv2d(part, "proj", y, video.dim[0], 1, 1), x);
}

static int add_wan_chunk(tc_part *part, int pixels, int64_t frames, size_t levels) {
    tc_shape shape = part->input;
    shape.dim[1] = frames;
    int64_t width = tc_part_size(part, "base_dim", 96);
    int x = add_causal_conv(part, "conv_in", tc_part_view(part, pixels, shape), width, 3);
    for (size_t level = 0; level < levels; level++) {
        width = wan_width(part, level);
        for (int64_t i = 0; part->builder->status == TC_OK && i < tc_part_size(part, "num_res_blocks", 2);
             i++) {
            x = add_wan_resnet(part, x, width);
        }
        if (level + 1 < levels) {
            x = tc_add_simple(part->builder, TC_OP_COPY, "pad", x, tc_part_shape(part, x));
            x = tc_part_conv2d(part, "resample", x, width, 3, 2);
        }
        if (level + 1 < levels && halves_time(part, level) && frames == 1) { /* the first frame skips it */
            tc_part_weight(part, TC_SHAPE(width, width, 3));
            tc_part_weight(part, TC_SHAPE(width));
        } else if (level + 1 < levels && halves_time(part, level)) {
            shape = tc_part_shape(part, x);
            shape.dim[1] /= 2;
            x = tc_part_conv(part, "time_conv", x, shape, (tc_window){3, {3, 1, 1}, {2, 1, 1}});
        }
    }
    x = add_wan_resnet(part, add_wan_attention(part, add_wan_resnet(part, x, width)), width);
    return add_normed_causal_conv(part, "conv_out", x, 2 * tc_part_size(part, "z_dim", 16));
}

static double wan_decoder_params(tc_part *part, size_t levels, double latent) {
    const design of = {27, 1};
    double width = (double)wan_width(part, levels - 1);
    double params =
        conv_params(latent, latent, 1) + conv_params(latent, width, of.taps) + middle_params(of, width, true);
    for (size_t level = levels; level-- > 0;) {
        int64_t channels = wan_width(part, level), halved = channels / 2;
        double to = (double)channels;
        params += resnet_params(of, width, to) +
                  (double)tc_part_size(part, "num_res_blocks", 2) * resnet_params(of, to, to);
        width = level > 0 ? (double)halved : to;
        if (level > 0) {
            params += conv_params(to, width, 9) + halves_time(part, level - 1) * conv_params(to, 2 * to, 3);
        }
    }
    return params + of.norm * width + conv_params(width, 3, of.taps);
}

static void add_wan_vae(tc_part *part) {
    tc_builder *builder = part->builder;
    size_t levels = tc_part_levels(part, "dim_mult", 4), halvings = 0;
    for (size_t level = 0; level + 1 < levels; level++) {
        halvings += halves_time(part, level);
    }
    if (part->input.rank == 3) {
        tc_shape_insert(&part->input, 1, 1);
    }
    long long later = part->input.dim[1] - 1, chunks = later / CHUNK_FRAMES;
    if (builder->status == TC_OK && (1 << halvings) != CHUNK_FRAMES) {
        builder->needs_trace = true;
        tc_builder_fail(builder, "the built-in VAE has no such temperal_downsample");
    } else if (later % CHUNK_FRAMES != 0) {
        tc_builder_fail(builder,
                        "input's frames must be one more than a multiple of %d, such as %lld or %lld",
                        CHUNK_FRAMES, chunks * CHUNK_FRAMES + 1, (chunks + 1) * CHUNK_FRAMES + 1);
    }
    if (builder->status != TC_OK) {
        return;
    }
    int64_t latent = tc_part_size(part, "z_dim", 16);
    int pixels = add_pixels(part, 3, levels);
    declare_decoder(part, wan_decoder_params(part, levels, (double)latent));
    int first_weight = builder->graph->weight_count, x = add_wan_chunk(part, pixels, 1, levels);
    if (chunks > 0) {
        part->next_weight = first_weight;
        tc_builder_begin_block(builder, (tc_block){"chunks", .repeat = chunks, .shares_weights = true});
        int rest = add_wan_chunk(part, pixels, CHUNK_FRAMES, levels);
        tc_builder_end_block(builder);
        part->next_weight = 0;
        tc_shape all = tc_part_shape(part, rest);
        all.dim[1] = chunks;
        x = tc_part_join(part, x, tc_part_view(part, rest, all), 1);
    }
    tc_shape latents = tc_part_shape(part, x);
    latents.dim[0] = latent;
    add_sample(part, add_causal_conv(part, "quant_conv", x, 2 * latent, 1), latents);
}

#define WAN_KEYS "base_dim z_dim dim_mult num_res_blocks temperal_downsample dropout latents_mean latents_std"

const tc_part_class tc_part_vae = {
    "AutoencoderKL", add_kl,
    "in_channels out_channels down_block_types up_block_types block_out_channels layers_per_block "
    "latent_channels norm_num_groups sample_size scaling_factor shift_factor latents_mean latents_std "
    "force_upcast use_quant_conv use_post_quant_conv mid_block_add_attention",
    "act_fn=\"silu\""};
const tc_part_class tc_part_wan_vae = {"AutoencoderKLWan", add_wan_vae,
                                       WAN_KEYS " scale_factor_temporal scale_factor_spatial",
                                       "in_channels=3 out_channels=3"};
const tc_part_class tc_part_qwen_vae = {"AutoencoderKLQwenImage", add_wan_vae, WAN_KEYS, "input_channels=3"};
