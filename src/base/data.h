/* The files of the project's data/ folder, built into the library. */
#ifndef TC_BASE_DATA_H
#define TC_BASE_DATA_H

#include "base/text.h"

typedef struct tc_data_file {
    const char *name; /* below data/, such as "devices.csv" */
    const char *start, *end;
} tc_data_file;

/* Sorted by name, and ending with a NULL name. The build generates it. */
extern const tc_data_file tc_data_files[];

bool tc_data_exists(const char *name);

/* Appends the text of a data file. One of the same name in the folder TRAINCAST_DATA replaces ours. */
tc_status tc_data_read(tc_text *out, const char *name, tc_error *err);

#endif
