#include "learn/generating.h"

#include "model/models.h"
#include "base/units.h"
#include "job/job.h"

enum { FULL_DRAWS = 30, SHRINKING_DRAWS = 150 };

static tc_status is_affordable(bool *out, tc_session *session, const tc_generator *generator, json_t *object,
                               tc_error *err) {
    tc_job job;
    const tc_graph *graph;
    TC_TRY(tc_job_parse(&job, object, err));
    TC_TRY(tc_session_graph(&graph, session, job.model, &job.model_args, err));
    tc_counts counts = tc_graph_counts(graph);
    *out = 3 * counts.forward_flops * (double)job.batch_size <= generator->max_flops &&
           counts.params <= generator->max_params;
    return TC_OK;
}

tc_status tc_session_generate(json_t **out, tc_session *session, tc_generator *generator, tc_error *err) {
    double reach = 1;
    for (size_t draws = 0; draws < FULL_DRAWS + SHRINKING_DRAWS + generator->cell_count; draws++) {
        json_t *job = tc_generator_draw(generator, reach);
        bool affordable = false;
        tc_status status = job ? is_affordable(&affordable, session, generator, job, err) : tc_no_memory(err);
        if (affordable) {
            *out = job;
            return TC_OK;
        }
        json_decref(job);
        TC_TRY(status);
        reach *= draws < FULL_DRAWS ? 1 : 0.9;
    }
    return tc_bad_input(err,
                        "no %s model within these bounds stays under %s a step and %s parameters; raise "
                        "--max-flops or --max-params, or lower the bounds",
                        tc_family_names[generator->family], tc_format_flops(generator->max_flops).text,
                        tc_format_count(generator->max_params).text);
}
