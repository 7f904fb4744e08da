/* What the core may ask of the world around it. The core itself opens no database, process or connection;
 * src/api/surroundings.c supplies these, and a member that is NULL is simply not there. */
#ifndef TC_BASE_SURROUNDINGS_H
#define TC_BASE_SURROUNDINGS_H

#include "base/json.h"
#include "base/session.h"

struct tc_census;
struct tc_device;
struct tc_graph;
struct tc_job;
struct tc_model_args;
struct tc_scenario;
struct tc_source;
struct tc_workers;

typedef struct tc_surroundings {
    const struct tc_source *const *sources; /* of models, such as a hub; ends with NULL */
    tc_status (*read_folder)(struct tc_graph **out, tc_session *session, const char *folder,
                             const struct tc_model_args *args, tc_error *err);
    tc_status (*local_device)(const struct tc_device **out, tc_session *session, const char *name,
                              json_t *notes, tc_error *err);

    /* The lengths of a data set's samples. */
    tc_status (*take_census)(const struct tc_census **out, tc_session *session, const struct tc_job *job,
                             int want, bool ends_text, tc_error *err);

    /* One member of a zip file. */
    tc_status (*read_archive)(tc_text *out, const void *bytes, size_t size, const char *member, size_t most,
                              tc_error *err);

    /* What the user's own measurements say. */
    tc_status (*correct)(struct tc_scenario *scenario, tc_session *session, json_t *notes, tc_error *err);
    tc_status (*recall_workers)(struct tc_workers *workers, tc_session *session, const struct tc_job *stated,
                                json_t *notes, tc_error *err);
} tc_surroundings;

/* The surroundings must outlive the session. */
tc_status tc_session_open(tc_session **out, const tc_surroundings *surroundings, tc_error *err);
const tc_surroundings *tc_session_surroundings(const tc_session *session);

#endif
