/* Binary files, whole-or-nothing writes, and the user's folders. */
#ifndef TC_BASE_FILES_H
#define TC_BASE_FILES_H

#include "base/text.h"

#include <sys/stat.h>

/* A file's bytes as they are. A regular file is mapped, so only the pages that are touched take memory. */
typedef struct tc_bytes {
    const unsigned char *data;
    size_t size;
    bool mapped;
} tc_bytes;

tc_status tc_bytes_open(tc_bytes *out, const char *path, tc_error *err);
void tc_bytes_close(tc_bytes *bytes);

/* The files that this thread has read since its request began, which no output may replace. */
void tc_inputs_add(const struct stat *file);
bool tc_inputs_include(const struct stat *file);
void tc_inputs_clear(void);

/* Replaces the file in one step: a failure leaves the old one as it was. This is for traincast's own files:
 * one that the user names goes through base/outputs.h. */
tc_status tc_file_write(const char *path, const void *bytes, size_t size, tc_error *err);

bool tc_file_exists(const char *path);
bool tc_is_folder(const char *path);

/* Creates the folders that lead to the file at `path`. */
tc_status tc_make_parents(const char *path, tc_error *err);

typedef enum { TC_HOME_DATA, TC_HOME_CACHE } tc_home;

/* Appends the path of `name` under TRAINCAST_HOME, else under the XDG folder. Creates nothing. */
tc_status tc_home_path(tc_text *out, tc_home home, const char *name, tc_error *err);

#endif
