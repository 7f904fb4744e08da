/* From a job's `model` to its graph. */
#ifndef TC_MODEL_MODELS_H
#define TC_MODEL_MODELS_H

#include "base/session.h"
#include "model/reader.h"

#define TC_HUB_PREFIX "hf:"
#define TC_ADAPTER_FILE "adapter_config.json"

/* Where a name that is not a plain file leads: the built-in models, a hub, a tracer. The file
 * src/model/sources/NAME.c defines tc_source_NAME, and the build lists it in tc_sources. */
typedef struct tc_source {
    bool (*claims)(const char *name); /* no two sources claim one name */
    tc_status (*load)(tc_graph **out, tc_session *session, const char *name, const tc_model_args *args,
                      tc_error *err);
    void (*list)(json_t *names); /* appends its built-in names; NULL if it has none */
    /* Builds a config that no row covers with its own library; NULL if it cannot. On entry `err` says what
     * the rows lack. The caller puts the file's name before the message. */
    tc_status (*trace_config)(tc_graph **out, const tc_model_file *file, const tc_model_args *args,
                              tc_error *err);
} tc_source;

extern const tc_source *const tc_sources[]; /* ends with NULL */

enum { TC_GRAPHS_KEPT = 64 };

/* The session owns the graph, and keeps it until the request ends or TC_GRAPHS_KEPT others have been asked
 * for since. */
tc_status tc_session_graph(const tc_graph **out, tc_session *session, json_t *model,
                           const tc_model_args *args, tc_error *err);

/* The same without the cache: the graph is the caller's. */
tc_status tc_model_load(tc_graph **out, tc_session *session, json_t *model, const tc_model_args *args,
                        tc_error *err);

/* Sets `out` to the built-in model that a hub's ORG/NAME is, or is a tuned or quantized copy of. False if
 * there is none. */
bool tc_builtin_of_hub_name(tc_text *out, const char *hub_name);

/* A new array. */
json_t *tc_builtin_model_names(void);

#endif
