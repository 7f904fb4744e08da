/* Files that a user asks for. None may replace an input of the same request or the store, by any link. */
#ifndef TC_BASE_OUTPUTS_H
#define TC_BASE_OUTPUTS_H

#include "base/call.h"

#define TC_STORE_NAME "store.sqlite"

/* `option` is the one that names the file, such as "html". If it was not given, these do nothing. Writing
 * checks by itself; check first where the work before it is long. */
tc_status tc_output_check(const tc_call *call, const char *option, tc_error *err);
tc_status tc_output_write(const tc_call *call, const char *option, const void *bytes, size_t size,
                          tc_error *err);

/* Before replacing or deleting a file of a kind that people also write, such as a script: fails unless the
 * file is absent, is empty, or has `mark` in its first 4 KiB. */
tc_status tc_output_check_ours(const char *path, const char *mark, tc_error *err);

#endif
