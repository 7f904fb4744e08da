/* Records in files: JSON Lines, a JSON array, or CSV. */
#ifndef TC_STORE_EXCHANGE_H
#define TC_STORE_EXCHANGE_H

#include "store/record.h"

/* Adds every record of the file, whose content tells its format. The first bad one is the error. */
tc_status tc_batch_read(tc_batch *batch, const char *path, tc_error *err);

/* A column for each key, with "job." or "measured." before those of the two objects. Other objects and
 * arrays stay JSON, so that importing the table gives the same records. */
void tc_records_write_csv(tc_text *out, const json_t *records);

#endif
