#include "step/layout.h"

typedef struct {
    int64_t heads;    /* the greatest common divisor of the query heads that are split; 0 if none are */
    int64_t kv_heads; /* the fewest key and value heads among them */
    int64_t experts, layers;
    bool splits, attends;
} structure;

static int64_t common_divisor(int64_t a, int64_t b) {
    return b == 0 ? a : common_divisor(b, a % b);
}

static structure study(const tc_graph *graph) {
    structure found = {0};
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        found.splits |= op->split != TC_SPLIT_NONE;
        found.attends |= op->kind == TC_OP_ATTENTION;
        if (op->kind == TC_OP_ATTENTION && op->divided) {
            found.heads = common_divisor(op->attention.heads, found.heads);
            found.kv_heads = common_divisor(op->attention.kv_heads, found.kv_heads);
        } else if (op->kind == TC_OP_DISPATCH) {
            found.experts = common_divisor(op->experts, found.experts);
        }
    }
    for (int i = 0; i < graph->block_count; i++) {
        found.layers += graph->blocks[i].layer ? graph->blocks[i].repeat : 0;
    }
    return found;
}

static tc_status refuse(const char *key, int64_t value, const char *reason, int64_t count, long long nearest,
                        tc_error *err) {
    return tc_bad_input(err, "%s is %lld, which %s (%lld); the nearest that can run is %lld", key,
                        (long long)value, reason, (long long)count, nearest);
}

static tc_status check_tensor(const tc_job *job, const structure *model, tc_error *err) {
    int64_t degree = job->tensor_parallel;
    if (degree <= 1) {
        return TC_OK;
    }
    if (!model->splits) {
        return tc_bad_input(err,
                            "tensor_parallel is %lld, but this model has no layers that it can split; "
                            "the nearest that can run is 1",
                            (long long)degree);
    }
    int64_t both = common_divisor(model->heads, job->devices);
    if (model->heads % degree != 0) {
        return refuse("tensor_parallel", degree, "does not divide the attention heads", model->heads,
                      tc_nearest_divisor(both, degree), err);
    }
    /* With more ranks than key heads, each is copied to several. */
    if (model->kv_heads > 0 && model->kv_heads % degree != 0 && degree % model->kv_heads != 0) {
        both = common_divisor(model->kv_heads, both);
        return refuse("tensor_parallel", degree, "does not divide the key and value heads", model->kv_heads,
                      tc_nearest_divisor(both, degree), err);
    }
    return TC_OK;
}

static tc_status check_pipeline(const tc_job *job, const structure *model, tc_error *err) {
    int64_t stages = job->pipeline_parallel, chunks = job->pipeline_interleave;
    if (stages > 1 && stages > model->layers) {
        int64_t others = job->tensor_parallel * job->context_parallel;
        int64_t free_devices = job->devices % others == 0 ? job->devices / others : job->devices;
        int64_t most = model->layers > 1 ? model->layers : 1;
        while (free_devices % most != 0) {
            most--;
        }
        return refuse("pipeline_parallel", stages, "is more than the model's layers", model->layers, most,
                      err);
    }
    if (chunks > 1 && stages == 1) {
        return tc_bad_input(err,
                            "pipeline_interleave is %lld, which needs pipeline_parallel above 1; the "
                            "nearest that can run is 1",
                            (long long)chunks);
    }
    /* The embedding and the head may each take a layer's place. */
    if (chunks > 1 && stages * chunks > model->layers + 2) {
        return refuse("pipeline_interleave", chunks, "makes more stages than the model has layers",
                      model->layers, model->layers / stages, err);
    }
    return TC_OK;
}

static tc_status check_devices(const tc_job *job, tc_error *err) {
    const struct {
        const char *key;
        int64_t degree;
    } degrees[] = {{"tensor_parallel", job->tensor_parallel},
                   {"context_parallel", job->context_parallel},
                   {"pipeline_parallel", job->pipeline_parallel}};
    double product =
        (double)job->tensor_parallel * (double)job->context_parallel * (double)job->pipeline_parallel;
    int64_t left = job->devices;
    for (size_t i = 0; i < TC_COUNT_OF(degrees); i++) {
        if (left % degrees[i].degree != 0) {
            int64_t replicas = (int64_t)((double)job->devices / product + 0.5);
            return tc_bad_input(
                err,
                "devices is %lld, which tensor_parallel x context_parallel x pipeline_parallel "
                "(%.0f) does not divide; the nearest that can run is %s %lld, or devices %.0f",
                (long long)job->devices, product, degrees[i].key,
                (long long)tc_nearest_divisor(left, degrees[i].degree),
                product * (replicas > 1 ? replicas : 1));
        }
        left /= degrees[i].degree;
    }
    return TC_OK;
}

static tc_status check_replicas(const tc_job *job, const structure *model, tc_error *err) {
    int64_t replicas = job->devices / (job->tensor_parallel * job->pipeline_parallel * job->context_parallel);
    int64_t degree = job->expert_parallel,
            both = common_divisor(model->experts, job->devices / job->pipeline_parallel);
    if (degree > 1 && model->experts == 0) {
        return tc_bad_input(err,
                            "expert_parallel is %lld, but this model has no experts; the nearest that can "
                            "run is 1",
                            (long long)degree);
    }
    if (both % degree != 0) {
        bool experts = model->experts % degree != 0;
        return refuse("expert_parallel", degree,
                      experts ? "does not divide the experts" : "does not divide a stage's devices",
                      experts ? model->experts : job->devices / job->pipeline_parallel,
                      tc_nearest_divisor(both, degree), err);
    }
    if (job->shard_group > 0 && job->zero == 0) {
        return tc_bad_input(err, "shard_group needs zero 1, 2 or 3; hybrid FSDP is zero 3");
    }
    if (job->shard_group > 0 && replicas % job->shard_group != 0) {
        return refuse("shard_group", job->shard_group, "does not divide the replicas", replicas,
                      tc_nearest_divisor(replicas, job->shard_group), err);
    }
    return TC_OK;
}

tc_status tc_layout_check(const tc_job *job, const tc_graph *graph, tc_error *err) {
    bool plain = job->tensor_parallel == 1 && job->pipeline_parallel == 1 && job->context_parallel == 1 &&
                 job->expert_parallel == 1;
    structure model = plain ? (structure){0} : study(graph);
    TC_TRY(check_tensor(job, &model, err));
    TC_TRY(check_pipeline(job, &model, err));
    if (job->context_parallel > 1 &&
        (!model.attends || graph->tokens % job->context_parallel != 0 || graph->tokens == 0)) {
        int64_t both = model.attends && graph->tokens > 0 ? common_divisor(graph->tokens, job->devices) : 1;
        return refuse("context_parallel", job->context_parallel,
                      "does not divide the tokens that attention takes", model.attends ? graph->tokens : 0,
                      tc_nearest_divisor(both, job->context_parallel), err);
    }
    TC_TRY(check_devices(job, err));
    return check_replicas(job, &model, err);
}
