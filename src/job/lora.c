#include "job/lora.h"

#include <string.h>

static bool is_named(const tc_op *op, const char *target) {
    size_t length = strlen(op->name), tail = strlen(target);
    return tc_ends_with(op->name, target) && (length == tail || op->name[length - tail - 1] == '.');
}

static bool matches(const tc_op *op, const char *target) {
    /* transformers 5 renamed these in some families, and adapters still use the old names. */
    static const char *const renamed[][2] = {{"query", "q_proj"}, {"key", "k_proj"}, {"value", "v_proj"}};
    if (!target || strcmp(target, "all-linear") == 0) {
        return !op->linear.head && op->linear.experts == 0;
    }
    for (size_t i = 0; i < TC_COUNT_OF(renamed); i++) {
        if (*target == *renamed[i][0] && strcmp(target, renamed[i][0]) == 0 && is_named(op, renamed[i][1])) {
            return true;
        }
    }
    return is_named(op, target);
}

static const char *target_at(const tc_job *job, size_t index) {
    return json_string_value(json_array_get(job->lora_targets, index));
}

bool tc_lora_adapts(const tc_job *job, const tc_op *op) {
    if (job->lora_rank == 0 || op->kind != TC_OP_LINEAR) {
        return false;
    }
    bool found = matches(op, target_at(job, 0));
    for (size_t i = 1; !found && i < json_array_size(job->lora_targets); i++) {
        found = matches(op, target_at(job, i));
    }
    return found;
}

double tc_lora_params(const tc_job *job, const tc_op *op) {
    double copies = op->linear.experts > 0 ? (double)op->linear.experts : 1;
    return copies * (double)job->lora_rank * (double)(op->linear.inputs + op->linear.outputs);
}

static const char *last_part(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static tc_status check_target(const char *target, const tc_graph *graph, tc_error *err) {
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (op->kind == TC_OP_LINEAR && matches(op, target)) {
            return TC_OK;
        }
    }
    tc_nearest nearest = {.wanted = target ? target : ""};
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (op->kind == TC_OP_LINEAR) {
            tc_nearest_offer(&nearest, last_part(op->name));
        }
    }
    if (!nearest.best || !target) {
        return tc_bad_input(
            err, "lora_rank: %s has no linear layer to adapt but its head, if any; leave lora_rank out",
            graph->name);
    }
    return tc_bad_input(err,
                        "lora_targets: %s has no linear layer \"%s\"; the nearest is \"%s\" (`traincast "
                        "describe` lists them), or give all-linear",
                        graph->name, target, nearest.best);
}

tc_status tc_lora_check(const tc_job *job, const tc_graph *graph, tc_error *err) {
    if (job->lora_rank == 0) {
        return job->lora_targets ? tc_bad_input(err, "lora_targets needs lora_rank; add one, such as 16")
                                 : TC_OK;
    }
    for (size_t i = 0; i == 0 || i < json_array_size(job->lora_targets); i++) {
        TC_TRY(check_target(target_at(job, i), graph, err));
    }
    return TC_OK;
}

tc_status tc_trainable_params(double *out, const tc_graph *graph, const tc_job *job, tc_error *err) {
    TC_TRY(tc_lora_check(job, graph, err));
    *out = job->lora_rank == 0 ? tc_graph_counts(graph).trainable_params : 0;
    for (int i = 0; job->lora_rank > 0 && i < graph->op_count; i++) {
        const tc_op *op = &graph->ops[i];
        const tc_block *block = &graph->blocks[op->block];
        if (tc_lora_adapts(job, op)) {
            *out += tc_lora_params(job, op) * (block->shares_weights ? 1 : (double)block->repeat);
        }
    }
    return TC_OK;
}
