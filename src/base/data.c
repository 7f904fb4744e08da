#include "base/data.h"

#include "base/files.h"
#include "base/input.h"

#include <stdlib.h>
#include <string.h>

static const tc_data_file *built_in(const char *name) {
    for (const tc_data_file *file = tc_data_files; file->name; file++) {
        if (strcmp(file->name, name) == 0) {
            return file;
        }
    }
    return NULL;
}

static bool find_replacement(tc_text *path, const char *name) {
    const char *folder = getenv("TRAINCAST_DATA");
    if (!folder || !*folder) {
        return false;
    }
    tc_text_printf(path, "%s/%s", folder, name);
    return tc_file_exists(tc_text_string(path));
}

bool tc_data_exists(const char *name) {
    tc_text path = {0};
    bool exists = built_in(name) || find_replacement(&path, name);
    tc_text_free(&path);
    return exists;
}

tc_status tc_data_read(tc_text *out, const char *name, tc_error *err) {
    tc_text path = {0};
    const tc_data_file *file = built_in(name);
    tc_status status;
    if (find_replacement(&path, name)) {
        status = tc_input_read(out, tc_text_string(&path), err);
    } else if (file) {
        tc_text_append(out, file->start, (size_t)(file->end - file->start));
        status = out->failed || path.failed ? tc_no_memory(err) : TC_OK;
    } else {
        status = tc_fail(err, TC_FAILED, "data/%s is not built into this library", name);
    }
    tc_text_free(&path);
    return status;
}
