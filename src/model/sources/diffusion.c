/* The built-in diffusion pipelines: a file of data/diffusion each. */
#include "model/diffusion/part.h"
#include "model/models.h"
#include "base/data.h"

#include <string.h>

static const char folder[] = "diffusion/", ending[] = ".json";

/* Empty for a file that is no pipeline. */
static tc_part_label name_of(const tc_data_file *file) {
    if (!tc_starts_with(file->name, folder)) {
        return (tc_part_label){0};
    }
    const char *name = file->name + strlen(folder);
    return tc_part_format("%.*s", (int)(strlen(name) - strlen(ending)), name);
}

static const tc_data_file *find(const char *name) {
    for (const tc_data_file *file = tc_data_files; file->name; file++) {
        if (tc_starts_with(file->name, folder) && tc_same_name(name_of(file).text, name)) {
            return file;
        }
    }
    return NULL;
}

static bool claims(const char *name) {
    return !strchr(name, '/') && find(name);
}

static tc_status load(tc_graph **out, tc_session *session, const char *name, const tc_model_args *args,
                      tc_error *err) {
    tc_model_file file = {.name = name, .session = session};
    TC_TRY(tc_json_read_data(&file.json, find(name)->name, err));
    tc_status status = tc_model_read(out, &file, args, err);
    json_decref(file.json);
    return status;
}

static void list(json_t *names) {
    for (const tc_data_file *file = tc_data_files; file->name; file++) {
        if (tc_starts_with(file->name, folder)) {
            json_array_append_new(names, json_string(name_of(file).text));
        }
    }
}

const tc_source tc_source_diffusion = {claims, load, list};
