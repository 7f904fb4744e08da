/* Diffusion transformers: Stable Diffusion 3, FLUX.1, Qwen-Image and Wan. */
#include "model/diffusion/part.h"

enum { TIME_FREQUENCIES = 256, FEED_FORWARD_RATIO = 4 };

/* The names of the image's or the prompt's layers in a block that has both. */
typedef struct {
    const char *modulation, *qkv, *qk_norm, *out, *feed_forward;
} stream_names;

#define IMAGE_ATTENTION "attn.to_%c", "attn.norm_%c", "attn.to_out.0"
#define PROMPT_ATTENTION "attn.add_%c_proj", "attn.norm_added_%c", "attn.to_add_out"
static const stream_names mmdit_names[] = {{"norm1.linear", IMAGE_ATTENTION, "ff"},
                                           {"norm1_context.linear", PROMPT_ATTENTION, "ff_context"}};
static const stream_names qwen_names[] = {{"img_mod.1", IMAGE_ATTENTION, "img_mlp"},
                                          {"txt_mod.1", PROMPT_ATTENTION, "txt_mlp"}};

typedef struct {
    tc_part *part;
    int64_t heads, width;
    int streams[2]; /* the image's tokens, and the prompt's */
    int time;
    bool qk_norm, rotary;
} dit;

static dit start(tc_part *part, int64_t heads, int64_t head_width) {
    heads = tc_part_size(part, "num_attention_heads", heads);
    return (dit){part, heads, heads * tc_part_size(part, "attention_head_dim", head_width), .qk_norm = true,
                 .rotary = true};
}

/* Patches of the latents' last two axes. */
static int64_t count_patches(tc_part *part, int64_t patch) {
    const tc_shape *latents = &part->input;
    if (latents->rank != 3 && !(latents->rank == 4 && latents->dim[1] == 1)) {
        tc_builder_fail(part->builder, "input must be channels, height and width, such as 3,1024,1024");
        return 1;
    }
    int64_t height = latents->dim[latents->rank - 2], width = tc_shape_last(latents);
    if (height % patch || width % patch) {
        tc_builder_fail(part->builder,
                        "the latents are %lld by %lld, which patches of %lld do not tile; make input's "
                        "height and width multiples of %lld",
                        (long long)height, (long long)width, (long long)patch, 8 * (long long)patch);
    }
    return tc_size_product(height / patch, width / patch);
}

static int add_time(const dit *net, const char *name, int64_t features) {
    return tc_part_embedder(net->part, name,
                            tc_add_input(net->part->builder, name, TC_SHAPE(features), false), net->width,
                            "silu");
}

static int add_modulation(const dit *net, const char *name, int count) {
    return tc_part_linear(net->part, name, tc_add_activation(net->part->builder, "silu", net->time, "silu"),
                          count * net->width);
}

static int piece(const dit *net, int modulation) {
    return tc_part_view(net->part, modulation, TC_SHAPE(net->width));
}

/* norm(x) * (1 + scale) + shift */
static int add_modulated_norm(const dit *net, int x, int modulation) {
    tc_part *part = net->part;
    x = tc_add_norm(part->builder, "norm", x, TC_NORM_LAYER, 0);
    x = tc_part_product(part, x, tc_part_scale(part, "one_plus_scale", piece(net, modulation)));
    return tc_part_sum(part, x, piece(net, modulation));
}

static int add_gated(const dit *net, int x, int update, int modulation) {
    return tc_part_sum(net->part, x, tc_part_product(net->part, piece(net, modulation), update));
}

static int add_feed_forward(const dit *net, const char *name, int x, int modulation, int64_t inner) {
    int y = add_modulated_norm(net, x, modulation);
    y = tc_part_linear(net->part, TC_NAMED("%s.net.0.proj", name), y, inner);
    y = tc_add_activation(net->part->builder, TC_NAMED("%s.net.0.gelu", name), y, "gelu");
    return add_gated(net, x, tc_part_linear(net->part, TC_NAMED("%s.net.2", name), y, net->width),
                     modulation);
}

static tc_part_label with_letter(const char *pattern, int index) {
    tc_part_label name = {0};
    for (size_t from = 0, to = 0; pattern[from]; from++) {
        name.text[to++] = pattern[from] == '%' ? (from++, "qkv"[index]) : pattern[from];
    }
    return name;
}

static void add_qkv(int qkv[3], const dit *net, const stream_names *names, int x, int keys, int64_t normed) {
    for (int i = 0; i < 3; i++) {
        qkv[i] = tc_part_linear(net->part, with_letter(names->qkv, i).text, i > 0 ? keys : x, net->width);
        if (i < 2 && net->qk_norm) {
            qkv[i] =
                tc_part_norm(net->part, with_letter(names->qk_norm, i).text, qkv[i], TC_NORM_RMS, normed, 1);
        }
    }
}

static int add_attention(const dit *net, const char *name, int qkv[3], bool rotary) {
    for (int i = 0; rotary && i < 2; i++) {
        qkv[i] = tc_add_simple(net->part->builder, TC_OP_ROTARY, "rotary", qkv[i],
                               tc_part_shape(net->part, qkv[i]));
    }
    return tc_part_attend(net->part, name, qkv, net->heads);
}

/* Each stream has its own weights, and one attention joins them. With `ends_prompt`, only the image goes on.
 */
static void add_joint_blocks(dit *net, const stream_names names[2], int64_t first, int64_t repeat,
                             bool ends_prompt) {
    tc_part *part = net->part;
    int modulation[2], qkv[2][3];
    tc_builder_begin_block(part->builder, (tc_block){"transformer_blocks", .repeat = repeat, .layer = true,
                                                     .first_index = (int)first});
    for (int s = 0; s < 2; s++) {
        modulation[s] = add_modulation(net, names[s].modulation, s == 1 && ends_prompt ? 2 : 6);
        int x = add_modulated_norm(net, net->streams[s], modulation[s]);
        add_qkv(qkv[s], net, &names[s], x, x, net->width / net->heads);
    }
    for (int i = 0; i < 3; i++) {
        qkv[0][i] = tc_part_join(part, qkv[0][i], qkv[1][i], 0);
    }
    int attended = add_attention(net, "attn", qkv[0], net->rotary);
    for (int s = ends_prompt ? 0 : 1; s >= 0; s--) {
        int x = net->streams[s];
        int y = tc_add_simple(part->builder, TC_OP_SLICE, "attn.slice", attended, tc_part_shape(part, x));
        x = add_gated(net, x, tc_part_linear(part, names[s].out, y, net->width), modulation[s]);
        net->streams[s] =
            add_feed_forward(net, names[s].feed_forward, x, modulation[s], FEED_FORWARD_RATIO * net->width);
    }
    tc_builder_end_block(part->builder);
}

/* FLUX's later blocks, in which attention and the feed-forward layer run side by side on both streams. */
static void add_single_blocks(dit *net, int64_t repeat) {
    tc_part *part = net->part;
    tc_builder_begin_block(part->builder,
                           (tc_block){"single_transformer_blocks", .repeat = repeat, .layer = true});
    int x = tc_part_join(part, net->streams[1], net->streams[0], 0), qkv[3];
    int modulation = add_modulation(net, "norm.linear", 3), y = add_modulated_norm(net, x, modulation);
    int inner = tc_part_linear(part, "proj_mlp", y, FEED_FORWARD_RATIO * net->width);
    inner = tc_add_activation(part->builder, "act_mlp", inner, "gelu");
    add_qkv(qkv, net, mmdit_names, y, y, net->width / net->heads);
    y = tc_part_join(part, add_attention(net, "attn", qkv, true), inner, 1);
    x = add_gated(net, x, tc_part_linear(part, "proj_out", y, net->width), modulation);
    net->streams[0] =
        tc_add_simple(part->builder, TC_OP_SLICE, "slice", x, tc_part_shape(part, net->streams[0]));
    tc_builder_end_block(part->builder);
}

static void add_output(const dit *net, int modulation, int64_t features) {
    tc_part_linear(net->part, "proj_out", add_modulated_norm(net, net->streams[0], modulation), features);
}

static int add_prompt(const dit *net, const char *key, int64_t usual) {
    return tc_add_input(net->part->builder, "prompt",
                        TC_SHAPE(net->part->prompt, tc_part_size(net->part, key, usual)), false);
}

static void add_sd3(tc_part *part) {
    dit net = start(part, 18, 64);
    int64_t patch = tc_part_size(part, "patch_size", 2), tokens = count_patches(part, patch);
    int64_t layers = tc_part_size(part, "num_layers", 18);
    net.rotary = false;
    net.qk_norm = tc_json_get_string(part->config, "qk_norm") != NULL;
    part->input.dim[0] = tc_part_size(part, "in_channels", 16);
    int x = tc_add_input(part->builder, "latents", part->input, false);
    int prompt = add_prompt(&net, "joint_attention_dim", 4096);
    x = tc_part_conv2d(part, "pos_embed.proj", x, net.width, patch, patch);
    net.streams[0] = tc_part_scale(part, "pos_embed", tc_part_view(part, x, TC_SHAPE(tokens, net.width)));
    net.time = add_time(&net, "time_text_embed.timestep_embedder", TIME_FREQUENCIES);
    net.time = tc_part_sum(
        part, net.time,
        add_time(&net, "time_text_embed.text_embedder", tc_part_size(part, "pooled_projection_dim", 2048)));
    net.streams[1] =
        tc_part_linear(part, "context_embedder", prompt, tc_part_size(part, "caption_projection_dim", 1152));
    if (layers > 1) {
        add_joint_blocks(&net, mmdit_names, 0, layers - 1, false);
    }
    add_joint_blocks(&net, mmdit_names, layers - 1, 1, true);
    add_output(&net, add_modulation(&net, "norm_out.linear", 2),
               patch * patch * tc_part_size(part, "out_channels", 16));
}

/* The pipelines of FLUX and Qwen-Image pack 2 by 2 latents into a token. */
static int add_packed_latents(tc_part *part) {
    return tc_add_input(part->builder, "latents",
                        TC_SHAPE(count_patches(part, 2), tc_part_size(part, "in_channels", 64)), false);
}

static void add_flux(tc_part *part) {
    dit net = start(part, 24, 128);
    int x = add_packed_latents(part), prompt = add_prompt(&net, "joint_attention_dim", 4096);
    net.streams[0] = tc_part_linear(part, "x_embedder", x, net.width);
    net.time = add_time(&net, "time_text_embed.timestep_embedder", TIME_FREQUENCIES);
    if (tc_part_switch(part, "guidance_embeds", false)) {
        net.time = tc_part_sum(part, net.time,
                               add_time(&net, "time_text_embed.guidance_embedder", TIME_FREQUENCIES));
    }
    net.time = tc_part_sum(
        part, net.time,
        add_time(&net, "time_text_embed.text_embedder", tc_part_size(part, "pooled_projection_dim", 768)));
    net.streams[1] = tc_part_linear(part, "context_embedder", prompt, net.width);
    add_joint_blocks(&net, mmdit_names, 0, tc_part_size(part, "num_layers", 19), false);
    add_single_blocks(&net, tc_part_size(part, "num_single_layers", 38));
    add_output(&net, add_modulation(&net, "norm_out.linear", 2),
               tc_part_size(part, "out_channels", tc_part_size(part, "in_channels", 64)));
}

static void add_qwen_image(tc_part *part) {
    dit net = start(part, 24, 128);
    int x = add_packed_latents(part), prompt = add_prompt(&net, "joint_attention_dim", 3584);
    net.streams[0] = tc_part_linear(part, "img_in", x, net.width);
    prompt = tc_add_norm(part->builder, "txt_norm", prompt, TC_NORM_RMS, 1);
    net.streams[1] = tc_part_linear(part, "txt_in", prompt, net.width);
    net.time = add_time(&net, "time_text_embed.timestep_embedder", TIME_FREQUENCIES);
    add_joint_blocks(&net, qwen_names, 0, tc_part_size(part, "num_layers", 60), false);
    add_output(&net, add_modulation(&net, "norm_out.linear", 2), 4 * tc_part_size(part, "out_channels", 16));
}

/* Wan's blocks add a table of their own to one modulation that all share. */
static int add_table(const dit *net, int shared, int count) {
    tc_shape shape = TC_SHAPE(count * net->width);
    return tc_builder_add(net->part->builder, &(tc_op){.kind = TC_OP_ELEMENTWISE,
                                                       .name = "scale_shift_table",
                                                       .shape = shape,
                                                       .inputs = &shared,
                                                       .input_count = 1,
                                                       .weights = {tc_part_weight(net->part, shape)},
                                                       .weight_count = 1});
}

static void add_wan_blocks(dit *net, int shared) {
    static const stream_names own = {NULL, "attn1.to_%c", "attn1.norm_%c"},
                              cross = {NULL, "attn2.to_%c", "attn2.norm_%c"};
    tc_part *part = net->part;
    tc_builder_begin_block(
        part->builder, (tc_block){"blocks", .repeat = tc_part_size(part, "num_layers", 40), .layer = true});
    int modulation = add_table(net, shared, 6), x = net->streams[0], qkv[3];
    int y = add_modulated_norm(net, x, modulation);
    add_qkv(qkv, net, &own, y, y, net->width);
    y = tc_part_linear(part, "attn1.to_out.0", add_attention(net, "attn1", qkv, true), net->width);
    y = x = add_gated(net, x, y, modulation);
    if (tc_part_switch(part, "cross_attn_norm", true)) {
        y = tc_add_norm(part->builder, "norm2", x, TC_NORM_LAYER, 2);
    }
    add_qkv(qkv, net, &cross, y, net->streams[1], net->width);
    y = tc_part_linear(part, "attn2.to_out.0", add_attention(net, "attn2", qkv, false), net->width);
    net->streams[0] = add_feed_forward(net, "ffn", tc_part_sum(part, x, y), modulation,
                                       tc_part_size(part, "ffn_dim", 13824));
    tc_builder_end_block(part->builder);
}

static void add_wan(tc_part *part) {
    dit net = start(part, 40, 128);
    tc_shape *latents = &part->input, patches = TC_SHAPE(net.width, 1, 1, 1);
    tc_window window = {.axes = 3};
    int64_t tokens = 1, volume = 1;
    if (latents->rank == 3) {
        tc_shape_insert(latents, 1, 1);
    }
    for (int i = 0; i < 3; i++) {
        window.kernel[i] = window.stride[i] = tc_part_size_at(part, "patch_size", (size_t)i, i > 0 ? 2 : 1);
        if (latents->dim[i + 1] % window.kernel[i] != 0) {
            tc_builder_fail(part->builder,
                            "patches do not tile the latents; make input's height and width multiples of 32");
        }
        patches.dim[i + 1] = latents->dim[i + 1] / window.kernel[i];
        tokens = tc_size_product(tokens, patches.dim[i + 1]);
        volume *= window.kernel[i];
    }
    latents->dim[0] = tc_part_size(part, "in_channels", 16);
    int x = tc_add_input(part->builder, "latents", *latents, false),
        prompt = add_prompt(&net, "text_dim", 4096);
    x = tc_part_conv(part, "patch_embedding", x, patches, window);
    net.streams[0] = tc_add_simple(part->builder, TC_OP_COPY, "contiguous", x, TC_SHAPE(tokens, net.width));
    net.time =
        add_time(&net, "condition_embedder.time_embedder", tc_part_size(part, "freq_dim", TIME_FREQUENCIES));
    int shared = add_modulation(&net, "condition_embedder.time_proj", 6);
    net.streams[1] = tc_part_embedder(part, "condition_embedder.text_embedder", prompt, net.width, "gelu");
    add_wan_blocks(&net, shared);
    add_output(&net, add_table(&net, net.time, 2),
               tc_size_product(volume, tc_part_size(part, "out_channels", 16)));
}

#define DIT_KEYS "in_channels out_channels num_layers attention_head_dim num_attention_heads "

/* The usual sizes are the defaults of each pipeline's __call__. SD3 joins CLIP's 77 tokens and T5's 256. */
const tc_part_class tc_part_sd3 = {"SD3Transformer2DModel", add_sd3,
                                   DIT_KEYS
                                   "sample_size patch_size joint_attention_dim caption_projection_dim "
                                   "pooled_projection_dim pos_embed_max_size",
                                   "qk_norm=null qk_norm=\"rms_norm\"", 77 + 256};
const tc_part_class tc_part_flux = {
    "FluxTransformer2DModel",
    add_flux,
    DIT_KEYS "num_single_layers joint_attention_dim pooled_projection_dim guidance_embeds axes_dims_rope",
    "patch_size=1",
    512,
    {3, {3, 1024, 1024}}};
const tc_part_class tc_part_qwen_image = {"QwenImageTransformer2DModel",
                                          add_qwen_image,
                                          DIT_KEYS "joint_attention_dim axes_dims_rope pooled_projection_dim",
                                          "patch_size=2",
                                          512,
                                          {3, {3, 1024, 1024}}};
const tc_part_class tc_part_wan = {
    "WanTransformer3DModel",
    add_wan,
    DIT_KEYS "patch_size text_dim freq_dim ffn_dim cross_attn_norm qk_norm eps rope_max_seq_len",
    "",
    512,
    {4, {3, 81, 480, 832}}};
