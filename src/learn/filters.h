/* The options with which `db` commands choose records. */
#ifndef TC_LEARN_FILTERS_H
#define TC_LEARN_FILTERS_H

#include "base/call.h"
#include "store/store.h"

extern const tc_field tc_filter_options[];

/* A visitor's own failure ends the walk. */
tc_status tc_call_each_record(tc_call *call, tc_record_visitor visit, void *user, tc_error *err);

#endif
