#include "report/models.h"

#include <string.h>

static void add_shape_cell(tc_table *table, const json_t *shape) {
    tc_text text = {0};
    for (size_t i = 0; i < json_array_size(shape); i++) {
        tc_text_printf(&text, "%s%lld", i ? "x" : "",
                       (long long)json_integer_value(json_array_get(shape, i)));
    }
    tc_table_text(table, text.length ? tc_text_string(&text) : "scalar");
    tc_text_free(&text);
}

static void add_totals(tc_table *table, double params, double flops, double all_flops) {
    tc_table_text(table, params > 0 ? tc_format_integer(params).text : "");
    tc_table_text(table, flops > 0 ? tc_format_flops(flops).text : "");
    tc_table_text(table, flops > 0 ? tc_format_percent(flops / all_flops).text : "");
}

static void add_block_row(tc_table *table, const json_t *block) {
    long long repeat = (long long)tc_json_get_number(block, "repeat");
    if (repeat == 1) {
        tc_table_text(table, tc_json_get_string(block, "name"));
    } else {
        tc_table_cell(table, "%s x %lld%s", tc_json_get_string(block, "name"), repeat,
                      tc_json_get_switch(block, "shares_weights") ? ", sharing weights" : "");
    }
    tc_table_heading(table, "||||");
}

static void add_layer_row(tc_table *table, const json_t *layer, bool indented, double all_flops) {
    const char *detail = tc_json_get_string(layer, "detail"), *kind = tc_json_get_string(layer, "kind");
    bool detailed = detail && strcmp(detail, kind) != 0;
    tc_table_cell(table, "%s%s", indented ? "  " : "", tc_json_get_string(layer, "name"));
    tc_table_cell(table, "%s%s%s%s", kind, detailed ? ", " : "", detailed ? detail : "",
                  tc_json_get_switch(layer, "training_only") ? ", training only" : "");
    add_shape_cell(table, json_object_get(layer, "shape"));
    add_totals(table, tc_json_get_number(layer, "params"), tc_json_get_number(layer, "forward_flops"),
               all_flops);
}

static void show_layers(tc_page *page, const json_t *result) {
    const json_t *layers = json_object_get(result, "layers"), *blocks = json_object_get(result, "blocks");
    const json_t *shown_block = NULL;
    double unused = tc_json_get_number(result, "unused_params");
    bool repeats = false;
    tc_table table = {.align = "llrrrr"};
    tc_table_heading(&table, "Layer|Kind|Output|Parameters|FLOPs|Share");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const json_t *block = json_array_get(blocks, (size_t)tc_json_get_number(layer, "block"));
        bool grouped = tc_json_get_number(block, "repeat") > 1 || *tc_json_get_string(block, "name");
        if (strcmp(tc_json_get_string(layer, "kind"), "idle") == 0) {
            tc_table_text(&table, tc_json_get_string(layer, "name"));
            tc_table_heading(&table, "loaded, not run|");
            add_totals(&table, tc_json_get_number(layer, "params"), 0, 0);
            continue;
        }
        if (grouped && block != shown_block) {
            add_block_row(&table, shown_block = block);
        }
        repeats = repeats || tc_json_get_number(block, "repeat") > 1;
        add_layer_row(&table, layer, grouped, tc_json_get_number(result, "forward_flops"));
    }
    if (unused > 0) {
        tc_table_heading(&table, "(weights that no layer uses)||");
        add_totals(&table, unused, 0, 0);
    }
    tc_text_puts(&page->text, "\n");
    tc_page_table(page, &table);
    if (repeats) {
        tc_page_line(page, "", "A repeated layer's parameters and FLOPs are those of all its repeats.");
    }
}

static void show_count(tc_page *page, const char *lead, double count) {
    tc_label rounded = tc_format_count(count), exact = tc_format_integer(count);
    if (strcmp(rounded.text, exact.text) == 0) {
        tc_page_line(page, lead, "%s", exact.text);
    } else {
        tc_page_line(page, lead, "%s (%s)", rounded.text, exact.text);
    }
}

/* Of a pipeline, or of a multimodal model. */
static void show_parts(tc_page *page, const json_t *result) {
    static const char *const parts[][2] = {
        {"language_params", "language model"}, {"vision_params", "vision"}, {"audio_params", "audio"}};
    tc_text list = {0};
    const char *name;
    json_t *part;
    json_object_foreach(json_object_get(result, "parts"), name, part) {
        tc_text_printf(&list, ", %s %s", name, tc_format_count(tc_json_get_number(part, "params")).text);
    }
    for (size_t i = 0; i < TC_COUNT_OF(parts); i++) {
        double params = tc_json_get_number(result, parts[i][0]);
        if (params > 0) {
            tc_text_printf(&list, ", %s %s", parts[i][1], tc_format_count(params).text);
        }
    }
    if (list.length > 0) {
        tc_page_line(page, "Parts       ", "%s", tc_text_string(&list) + strlen(", "));
    }
    tc_text_free(&list);
}

static void show_parameters(tc_page *page, const json_t *result) {
    double params = tc_json_get_number(result, "params"),
           active = tc_json_get_number(result, "active_params");
    double trainable = tc_json_get_number(result, "trainable_params");
    show_count(page, "Parameters  ", params);
    show_parts(page, result);
    if (active != params) {
        tc_page_line(page, "Active      ", "%s for each token", tc_format_count(active).text);
    }
    if (trainable != params) {
        show_count(page, "Trainable   ", trainable);
    }
}

void tc_describe_text(tc_page *page, const json_t *result) {
    const char *family = tc_json_get_string(result, "family"), *head = tc_json_get_string(result, "head");
    const char *model = tc_json_get_string(result, "model");
    if (family && head) {
        tc_page_line(page, "Model       ", "%s (family: %s; head: %s)", model, family, head);
    } else {
        tc_page_line(page, "Model       ", "%s", model);
    }
    show_parameters(page, result);
    tc_text input = {0};
    tc_json_write(&input, json_object_get(result, "input"), 0);
    tc_page_line(page, "Forward     ", "%s for one sample of shape %s",
                 tc_format_flops(tc_json_get_number(result, "forward_flops")).text, tc_text_string(&input));
    tc_text_free(&input);
    show_layers(page, result);
    tc_page_list(page, "Operators that are charged as copies, since their cost is unknown",
                 json_object_get(result, "unknown_operators"));
    tc_page_list(page, "Assumptions", json_object_get(result, "assumptions"));
}

/* Down the columns, as ls does; one name a line into a pipe. */
static void show_names(tc_page *page, const json_t *names) {
    size_t count = json_array_size(names), width = 1;
    for (size_t i = 0; i < count; i++) {
        size_t padded = json_string_length(json_array_get(names, i)) + 2;
        width = padded > width ? padded : width;
    }
    size_t columns = (size_t)page->columns > width ? (size_t)page->columns / width : 1;
    size_t rows = (count + columns - 1) / columns;
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = row; i < count; i += rows) {
            tc_text_printf(&page->text, "%-*s", i + rows < count ? (int)width : 0,
                           json_string_value(json_array_get(names, i)));
        }
        tc_text_puts(&page->text, "\n");
    }
}

static void show_models(tc_page *page, const json_t *models) {
    tc_table table = {.align = "lll"};
    const char *name;
    json_t *model;
    tc_table_heading(&table, "Model|Family|On the Hugging Face hub");
    json_object_foreach((json_t *)models, name, model) {
        tc_table_text(&table, name);
        tc_table_text(&table, tc_json_get_string(model, "family"));
        tc_table_text(&table, tc_json_get_string(model, "hub_names.0"));
    }
    tc_page_table(page, &table);
}

void tc_models_text(tc_page *page, const json_t *result) {
    if (json_array_size(result) > 0) {
        show_names(page, result);
    } else if (json_object_size(result) > 0) {
        show_models(page, result);
    } else {
        tc_page_line(page, "",
                     "No built-in model has such a name; hf:ORG/NAME and timm:NAME reach many more.");
    }
}
