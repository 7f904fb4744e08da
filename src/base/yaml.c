#include "base/yaml.h"

#include "base/units.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

/* MOST_WEIGHT bounds the tree with its aliases written out: each node weighs its text and NODE_WEIGHT. */
enum { MOST_BYTES = 4 << 20, MOST_DEPTH = 64, NODE_WEIGHT = 16, MOST_WEIGHT = 16 << 20 };

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *name;
    json_t *anchors; /* each is [value, weight, height] */
    size_t weight;
    int deepest;
    tc_yaml_mark last_end; /* of the last thing that takes room in the text */
    tc_yaml_place *place;
    tc_error *err;
} reader;

static bool is_one_of(const char *text, const char *const *words) {
    while (*words && strcasecmp(text, *words) != 0) {
        words++;
    }
    return *words;
}

json_t *tc_yaml_scalar(const char *text) {
    if (is_one_of(text, (const char *const[]){"", "~", "null", NULL})) {
        return json_null();
    }
    if (is_one_of(text, (const char *const[]){"true", "yes", "on", NULL})) {
        return json_true();
    }
    if (is_one_of(text, (const char *const[]){"false", "no", "off", NULL})) {
        return json_false();
    }
    double number;
    bool octal = text[0] == '0' && isdigit((unsigned char)text[1]);
    bool numeric = !octal && !text[strspn(text, "0123456789+-._eE")] && tc_parse_number(text, &number);
    return numeric ? tc_json_number(number) : tc_json_string(text);
}

static tc_yaml_mark mark_of(yaml_mark_t mark) {
    return (tc_yaml_mark){mark.line, mark.column};
}

static tc_status refuse(const reader *in, const char *why) {
    return tc_bad_input(in->err, "%s:%zu:%zu: %s", in->name, in->event.start_mark.line + 1,
                        in->event.start_mark.column + 1, why);
}

static tc_status advance(reader *in) {
    yaml_event_delete(&in->event);
    const yaml_parser_t *parser = &in->parser;
    if (yaml_parser_parse(&in->parser, &in->event)) {
        if (in->event.type != YAML_DOCUMENT_END_EVENT &&
            in->event.end_mark.index > in->event.start_mark.index) {
            in->last_end = mark_of(in->event.end_mark);
        }
        return TC_OK;
    }
    if (parser->error == YAML_MEMORY_ERROR) {
        return tc_no_memory(in->err);
    }
    if (parser->error == YAML_READER_ERROR) {
        return tc_bad_input(in->err, "%s: at byte %zu, %s", in->name, parser->problem_offset + 1,
                            parser->problem);
    }
    bool tab = strstr(parser->problem, "cannot start any token") || strstr(parser->problem, "tab char");
    return tc_bad_input(in->err, "%s:%zu:%zu: this is not YAML: %s%s%s; %s", in->name,
                        parser->problem_mark.line + 1, parser->problem_mark.column + 1, parser->problem,
                        parser->context ? " " : "", parser->context ? parser->context : "",
                        tab ? "indent with spaces, not tabs, and quote a value that starts with @, ` or %"
                            : "check the indentation, quotes and brackets here and in the line above");
}

static tc_status weigh(reader *in, size_t weight, int depth) {
    in->weight += weight;
    in->deepest = depth > in->deepest ? depth : in->deepest;
    return in->weight > MOST_WEIGHT
               ? refuse(in, "with its aliases written out, it is over the limit of 16 MiB")
           : depth > MOST_DEPTH ? refuse(in, "it is nested over the limit of 64 levels")
                                : TC_OK;
}

static tc_status read_node(json_t **out, reader *in, const char *wanted, int depth);

static tc_status read_sequence(json_t *array, reader *in, int depth) {
    TC_TRY(advance(in));
    while (in->event.type != YAML_SEQUENCE_END_EVENT) {
        json_t *item;
        TC_TRY(read_node(&item, in, NULL, depth + 1));
        if (json_array_append_new(array, item) != 0) {
            return tc_no_memory(in->err);
        }
        TC_TRY(advance(in));
    }
    return TC_OK;
}

static tc_status merge(json_t *object, json_t *value, const reader *in) {
    for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1); i++) {
        json_t *source = json_is_array(value) ? json_array_get(value, i) : value;
        if (!json_is_object(source)) {
            return refuse(in, "<< takes a mapping, or a list of them");
        }
        json_object_update_missing(object, source);
    }
    return TC_OK;
}

static const char *anchor_of(const yaml_event_t *event) {
    return (const char *)(event->type == YAML_SCALAR_EVENT           ? event->data.scalar.anchor
                          : event->type == YAML_SEQUENCE_START_EVENT ? event->data.sequence_start.anchor
                          : event->type == YAML_MAPPING_START_EVENT  ? event->data.mapping_start.anchor
                                                                     : NULL);
}

static bool starts_block_mapping(const yaml_event_t *event) {
    return event->type == YAML_MAPPING_START_EVENT &&
           event->data.mapping_start.style == YAML_BLOCK_MAPPING_STYLE;
}

static void start_place(tc_yaml_place *place, const yaml_event_t *value) {
    place->value = mark_of(value->start_mark);
    place->is_block = starts_block_mapping(value) || value->start_mark.index == value->end_mark.index ||
                      (value->type == YAML_SEQUENCE_START_EVENT &&
                       value->data.sequence_start.style == YAML_BLOCK_SEQUENCE_STYLE);
    place->child_column = starts_block_mapping(value) ? value->end_mark.column : 0;
    snprintf(place->anchor, sizeof place->anchor, "%s", anchor_of(value) ? anchor_of(value) : "");
}

/* `wanted` is what is left of the path that is looked for, if it leads through this mapping. */
static tc_status read_member(json_t *object, const char *key, reader *in, const char *wanted, int depth) {
    size_t length = strlen(key);
    bool leads = wanted && strncmp(wanted, key, length) == 0, is_wanted = leads && !wanted[length];
    if (is_wanted) {
        in->place->found = true;
        in->place->key = mark_of(in->event.start_mark);
        in->place->key_end = mark_of(in->event.end_mark);
    }
    TC_TRY(weigh(in, length, depth));
    TC_TRY(advance(in));
    if (is_wanted) {
        start_place(in->place, &in->event);
        in->last_end = mark_of(in->event.end_mark);
    }
    json_t *value;
    TC_TRY(read_node(&value, in, leads && wanted[length] == '.' ? wanted + length + 1 : NULL, depth + 1));
    if (is_wanted) {
        in->place->value_end = in->last_end;
    }
    tc_status status = strcmp(key, "<<") == 0                     ? merge(object, value, in)
                       : json_object_set(object, key, value) == 0 ? TC_OK
                                                                  : tc_no_memory(in->err);
    json_decref(value);
    return status;
}

static tc_status read_mapping(json_t *object, reader *in, const char *wanted, int depth) {
    wanted = starts_block_mapping(&in->event) ? wanted : NULL;
    TC_TRY(advance(in));
    while (in->event.type != YAML_MAPPING_END_EVENT) {
        if (in->event.type != YAML_SCALAR_EVENT) {
            return refuse(in, "a key must be plain text; put a value such as {{ name }} in quotes");
        }
        json_t *key = tc_json_string((const char *)in->event.data.scalar.value);
        tc_status status =
            key ? read_member(object, json_string_value(key), in, wanted, depth) : tc_no_memory(in->err);
        json_decref(key);
        TC_TRY(status);
        TC_TRY(advance(in));
    }
    return TC_OK;
}

static tc_status read_alias(json_t **out, reader *in, int depth) {
    const json_t *entry = json_object_get(in->anchors, (const char *)in->event.data.alias.anchor);
    if (!entry) {
        return refuse(in, "this alias has no anchor above it; put a value that starts with * in quotes");
    }
    TC_TRY(weigh(in, (size_t)json_integer_value(json_array_get(entry, 1)),
                 depth + (int)json_integer_value(json_array_get(entry, 2))));
    *out = json_incref(json_array_get(entry, 0));
    return TC_OK;
}

static tc_status read_value(json_t **out, reader *in, const char *wanted, int depth) {
    const yaml_event_t *event = &in->event;
    bool scalar = event->type == YAML_SCALAR_EVENT, mapping = event->type == YAML_MAPPING_START_EVENT;
    const char *tag = (const char *)(scalar    ? event->data.scalar.tag
                                     : mapping ? event->data.mapping_start.tag
                                               : event->data.sequence_start.tag);
    if (tag && (!tc_starts_with(tag, "tag:yaml.org,2002:") || strstr(tag, "python"))) {
        return refuse(in,
                      "a tag that builds an object or includes a file is not read; write the value itself");
    }
    TC_TRY(weigh(in, NODE_WEIGHT + (scalar ? event->data.scalar.length : 0), depth));
    if (scalar) {
        const char *text = (const char *)event->data.scalar.value;
        bool is_text =
            tag ? strcmp(tag, YAML_STR_TAG) == 0 : event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
        *out = is_text ? tc_json_string(text) : tc_yaml_scalar(text);
    } else {
        *out = mapping ? json_object() : json_array();
    }
    return !*out     ? tc_no_memory(in->err)
           : scalar  ? TC_OK
           : mapping ? read_mapping(*out, in, wanted, depth)
                     : read_sequence(*out, in, depth);
}

/* Starts at a node's first event, and ends at its last. */
static tc_status read_node(json_t **out, reader *in, const char *wanted, int depth) {
    *out = NULL;
    if (in->event.type == YAML_ALIAS_EVENT) {
        return read_alias(out, in, depth);
    }
    json_t *anchor = json_string(anchor_of(&in->event));
    size_t weight = in->weight;
    int deepest = in->deepest;
    in->deepest = depth;
    tc_status status = read_value(out, in, wanted, depth);
    if (status != TC_OK) {
        json_decref(*out);
        *out = NULL;
    } else if (anchor) {
        json_object_set_new(in->anchors, json_string_value(anchor),
                            json_pack("[OIi]", *out, (json_int_t)(in->weight - weight), in->deepest - depth));
    }
    in->deepest = deepest > in->deepest ? deepest : in->deepest;
    json_decref(anchor);
    return status;
}

static tc_status read_stream(json_t **out, reader *in) {
    TC_TRY(advance(in));
    TC_TRY(advance(in));
    while (in->event.type == YAML_DOCUMENT_START_EVENT) {
        json_t *value;
        TC_TRY(advance(in));
        if (!json_is_null(*out) && in->event.type != YAML_SCALAR_EVENT) {
            return refuse(in, "a second document starts here; keep one in a file");
        }
        TC_TRY(read_node(&value, in, in->place ? in->place->path : NULL, 0));
        if (json_is_null(*out)) {
            *out = value;
        } else {
            json_decref(value);
        }
        TC_TRY(advance(in));
        TC_TRY(advance(in));
    }
    return TC_OK;
}

tc_status tc_yaml_parse(json_t **out, const char *text, const char *name, tc_yaml_place *place,
                        tc_error *err) {
    size_t length = strlen(text);
    if (length > MOST_BYTES) {
        return tc_bad_input(err, "%s is over the limit of 4 MiB for YAML", name);
    }
    reader in = {.name = name, .anchors = json_object(), .place = place, .err = err};
    if (!in.anchors || !yaml_parser_initialize(&in.parser)) {
        json_decref(in.anchors);
        return tc_no_memory(err);
    }
    yaml_parser_set_input_string(&in.parser, (const unsigned char *)text, length);
    json_t *value = json_null();
    tc_status status = read_stream(&value, &in);
    *out = status == TC_OK ? json_incref(value) : NULL;
    json_decref(value);
    json_decref(in.anchors);
    yaml_event_delete(&in.event);
    yaml_parser_delete(&in.parser);
    return status;
}
