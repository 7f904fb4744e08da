/* torchvision's classifiers, built in as the traces that scripts/trace-torchvision wrote. */
#include "model/models.h"
#include "base/data.h"

#include <stdio.h>
#include <string.h>

#define FOLDER "torchvision/"
#define RESIZED_FOLDER "torchvision-resized/" /* for those that run other operators at other sizes */
#define ENDING ".json"

typedef struct {
    char text[96];
} data_name;

static data_name file_of(const char *folder, const char *name) {
    data_name file;
    snprintf(file.text, sizeof file.text, "%s%s" ENDING, folder, name);
    return file;
}

static bool claims(const char *name) {
    return !strchr(name, '/') && tc_data_exists(file_of(FOLDER, name).text);
}

static tc_status read_from(tc_graph **out, const char *folder, const char *name, const tc_model_args *args,
                           tc_error *err) {
    tc_model_file file = {.name = name};
    TC_TRY(tc_json_read_data(&file.json, file_of(folder, name).text, err));
    tc_status status = tc_model_read(out, &file, args, err);
    json_decref(file.json);
    return status;
}

static tc_status load(tc_graph **out, tc_session *session, const char *name, const tc_model_args *args,
                      tc_error *err) {
    (void)session;
    tc_status status = read_from(out, FOLDER, name, args, err);
    if (status == TC_BAD_INPUT && tc_data_exists(file_of(RESIZED_FOLDER, name).text)) {
        status = read_from(out, RESIZED_FOLDER, name, args, err);
    }
    if (status == TC_OK && args->input.rank == 0) {
        const int64_t *sizes = (*out)->input.dim;
        tc_note((*out)->notes, "input is %lldx%lldx%lld, the model's usual size.", (long long)sizes[0],
                (long long)sizes[1], (long long)sizes[2]);
    }
    if (status == TC_OK && args->classes == 0) {
        tc_note((*out)->notes, "classes is 1000, as for ImageNet.");
    }
    return status;
}

static void list(json_t *names) {
    for (const tc_data_file *file = tc_data_files; file->name; file++) {
        if (tc_starts_with(file->name, FOLDER)) {
            const char *name = file->name + strlen(FOLDER);
            json_array_append_new(names, json_stringn(name, strlen(name) - strlen(ENDING)));
        }
    }
}

const tc_source tc_source_torchvision = {claims, load, list};
