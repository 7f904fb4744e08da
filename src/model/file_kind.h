/* Files that people take for models. They are told by a few bytes, and nothing in them is loaded. */
#ifndef TC_MODEL_FILE_KIND_H
#define TC_MODEL_FILE_KIND_H

#include "model/reader.h"

/* What the file is and what to give instead, or NULL. */
const char *tc_file_kind_advice(const tc_model_file *file);

/* Whether this is a zip file whose index has the text in a member's name. */
bool tc_zip_lists(const tc_model_file *file, const char *name);

#endif
