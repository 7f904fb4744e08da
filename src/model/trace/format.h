/* The trace format, which docs/models.md describes: a graph as JSON. */
#ifndef TC_MODEL_TRACE_FORMAT_H
#define TC_MODEL_TRACE_FORMAT_H

#include "model/reader.h"

#define TC_TRACE_KEY "traincast_trace"
enum { TC_TRACE_VERSION = 1 };

typedef enum {
    TC_TRACE_SWITCH, /* bool */
    TC_TRACE_SIZE,   /* int64_t */
    TC_TRACE_INT,
    TC_TRACE_CHOICE, /* an enum */
    TC_TRACE_AXES    /* int64_t[3], of which window.axes are used */
} tc_trace_type;

/* One of an operator's keys. Reading and writing both follow these rows, which end with a NULL key. */
typedef struct tc_trace_field {
    const char *key;
    unsigned kinds; /* a bit for each tc_op_kind that has it */
    tc_trace_type type;
    size_t offset;   /* in tc_op */
    int64_t omitted; /* its value when it is left out */
    const char *const *choices;
} tc_trace_field;

extern const tc_trace_field tc_trace_fields[];

extern const tc_reader tc_reader_trace;

/* A new document, or NULL. */
json_t *tc_trace_from_graph(const tc_graph *graph);

/* Works out a size such as "(h1+1)/2*64", whose names are keys of `names`. Division rounds down. False if it
 * is malformed or overflows. */
bool tc_trace_evaluate(int64_t *out, const char *formula, const json_t *names);

#endif
