/* YAML into the same tree as JSON, over libyaml; and changes to its text that leave the rest as it is. */
#ifndef TC_BASE_YAML_H
#define TC_BASE_YAML_H

#include "base/json.h"

/* Where a key of a block mapping stands. Lines and columns count characters, from 0. */
typedef struct tc_yaml_mark {
    size_t line, column;
} tc_yaml_mark;

typedef struct tc_yaml_place {
    const char *path; /* the key that is looked for: "model.lora_rank" */
    bool found;
    bool is_block; /* its value is a block collection, or empty */
    tc_yaml_mark key, key_end, value, value_end;
    size_t child_column; /* of the keys of a block mapping; 0 for any other value */
    char anchor[64];
} tc_yaml_place;

/* Reads one document, with the scalars of YAML 1.1 (`no` is false), aliases and `<<`. An empty one is null.
 * `place` may be NULL. */
tc_status tc_yaml_parse(json_t **out, const char *text, const char *name, tc_yaml_place *place,
                        tc_error *err);

/* What a plain scalar stands for. */
json_t *tc_yaml_scalar(const char *text);

/* Appends a value on one line, or the members of an object as a block. */
void tc_yaml_write_flow(tc_text *out, const json_t *value);
void tc_yaml_write_block(tc_text *out, const json_t *object, size_t indent);

/* Gives the dotted `path` of a mapping's text a value, or with NULL, comments the key out. */
tc_status tc_yaml_set(tc_text *text, const char *path, json_t *value, const char *name, tc_error *err);

/* The same in a tree. The objects along the path are copied, since aliases share them. */
void tc_tree_set(json_t *object, const char *path, json_t *value);

#endif
