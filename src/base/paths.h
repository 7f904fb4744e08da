/* Takes the folders, which often name a person or a project, out of text that others will see. */
#ifndef TC_BASE_PATHS_H
#define TC_BASE_PATHS_H

#include "base/text.h"

/* Appends `text` with each path in it cut to its last part: Unix and Windows paths, `file:` addresses, and
 * those with spaces. A relative one such as a/b may be a hub's name or a unit, so it is cut only if it goes
 * deeper, ends in a file's extension, or `is_path` says so. */
void tc_paths_shorten(tc_text *out, const char *text, bool is_path);

/* Whether a word of `text` starts as only a path does: with /, ~, ./, a drive or the like. */
bool tc_paths_have_root(const char *text);

/* For a value that is one path or one name: its last part if that is a file's, and else all of it. */
const char *tc_path_file_name(const char *path);

#endif
