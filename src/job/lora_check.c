/* Refusals and notes for the keys that choose what is trained. */
#include "base/notes.h"
#include "job/lora.h"
#include "job/lora_rules.h"
#include "job/modules.h"

#include <string.h>

static tc_nearest nearest_linear(const tc_graph *graph, const char *item) {
    tc_nearest nearest = {.wanted = item};
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (op->kind == TC_OP_LINEAR) {
            tc_nearest_offer(&nearest, tc_last_part(op->name));
        }
    }
    return nearest;
}

static void note_unmatched(const json_t *list, const char *key, bool targets, const tc_graph *graph,
                           json_t *notes) {
    tc_text absent = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = tc_list_item(list, i);
        if (!tc_tower_named(item) && !tc_names_a_module(graph, item, targets)) {
            tc_text_printf(&absent, "%s%.80s", absent.length ? ", " : "", item);
        }
    }
    if (absent.length > 0) {
        tc_note(notes, "%s has nothing for these %s, which are left out: %.400s.", graph->name, key,
                tc_text_string(&absent));
    }
    tc_text_free(&absent);
}

void tc_lora_note(const tc_job *job, const tc_graph *graph, json_t *notes) {
    if (!notes) {
        return;
    }
    note_unmatched(job->lora_targets, "lora_targets", true, graph, notes);
    note_unmatched(job->modules_to_save, "modules_to_save", false, graph, notes);
    note_unmatched(job->frozen, "names in frozen", false, graph, notes);
    note_unmatched(job->unfrozen, "names in unfrozen", false, graph, notes);
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (op->kind == TC_OP_LINEAR && op->linear.experts > 0 && !job->lora_experts &&
            tc_tuning_of(job, graph, op).adapted > 0) {
            tc_note_default(notes, "lora_experts",
                            "Every expert gets adapters, as peft gives them for these targets; lora_experts "
                            "false leaves them out.");
        }
    }
}

static tc_status check_patterns(const json_t *list, const char *key, tc_error *err) {
    for (size_t i = 0; list && i < json_array_size(list); i++) {
        if (tc_is_pattern(tc_list_item(list, i))) {
            TC_TRY(tc_check_pattern(tc_list_item(list, i), key, err));
        }
    }
    return TC_OK;
}

static tc_status check_ranks(json_t *ranks, tc_error *err) {
    enum { MOST_RANK = 65536 };
    const char *key;
    json_t *rank;
    if (ranks && !json_is_object(ranks)) {
        return tc_bad_input(err, "lora_ranks must give modules' ranks, such as {\"q_proj\": 8}");
    }
    json_object_foreach(ranks, key, rank) {
        if (json_integer_value(rank) < 1 || json_integer_value(rank) > MOST_RANK) {
            return tc_bad_input(err, "lora_ranks: %.80s must be a whole number from 1 to %d", key, MOST_RANK);
        }
        TC_TRY(tc_is_pattern(key) ? tc_check_pattern(key, "lora_ranks", err) : TC_OK);
    }
    return TC_OK;
}

static tc_status check_keys(const tc_job *job, tc_error *err) {
    const char *needy = job->lora_targets      ? "lora_targets"
                        : job->lora_exclude    ? "lora_exclude"
                        : job->lora_layers     ? "lora_layers"
                        : job->lora_ranks      ? "lora_ranks"
                        : job->lora_experts    ? "lora_experts"
                        : job->modules_to_save ? "modules_to_save"
                        : job->dora            ? "dora"
                                               : NULL;
    if (needy && job->lora_rank == 0) {
        return tc_bad_input(err, "%s needs lora_rank; add one, such as 16", needy);
    }
    for (size_t i = 0; i < json_array_size(job->lora_layers); i++) {
        int64_t first, last;
        if (!tc_read_layer_range(&first, &last, tc_list_item(job->lora_layers, i))) {
            return tc_bad_input(err, "lora_layers: \"%.40s\" is not an index or a range, such as 3 or 0-7",
                                tc_list_item(job->lora_layers, i));
        }
    }
    TC_TRY(check_patterns(job->lora_targets, "lora_targets", err));
    TC_TRY(check_patterns(job->lora_exclude, "lora_exclude", err));
    TC_TRY(check_patterns(job->modules_to_save, "modules_to_save", err));
    TC_TRY(check_patterns(job->frozen, "frozen", err));
    TC_TRY(check_patterns(job->unfrozen, "unfrozen", err));
    return check_ranks(job->lora_ranks, err);
}

static tc_status refuse_idle(const tc_job *job, const tc_graph *graph, tc_error *err) {
    const char *target = job->lora_targets ? tc_list_item(job->lora_targets, 0) : TC_ALL_LINEAR;
    if (job->lora_rank == 0) {
        return tc_bad_input(err, "%s leaves nothing of %s to train; `traincast describe` lists its modules",
                            job->unfrozen ? "unfrozen"
                            : job->frozen ? "frozen"
                                          : "the choice of layers",
                            graph->name);
    }
    if (tc_names_a_module(graph, target, true)) {
        return tc_bad_input(
            err,
            "no module of %s is left for an adapter, once the chosen layers, lora_exclude and "
            "frozen are applied; `traincast describe` lists its modules",
            graph->name);
    }
    tc_nearest nearest = nearest_linear(graph, target);
    if (!nearest.best || strcmp(target, TC_ALL_LINEAR) == 0) {
        return tc_bad_input(
            err, "lora_rank: %s has no linear layer to adapt but its head, if any; leave lora_rank out",
            graph->name);
    }
    return tc_bad_input(
        err,
        "lora_targets: %s has no linear layer \"%.120s\"%s (`traincast describe` lists them), or "
        "give all-linear",
        graph->name, target, tc_nearest_hint(&nearest).text);
}

tc_status tc_lora_check(const tc_job *job, const tc_graph *graph, tc_error *err) {
    TC_TRY(check_keys(job, err));
    if (tc_trains_everything(job)) {
        return TC_OK;
    }
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        tc_tuning tuning = tc_tuning_of(job, graph, op);
        if ((job->lora_rank > 0 ? tuning.adapted : tuning.trained) > 0) {
            return TC_OK;
        }
    }
    return refuse_idle(job, graph, err);
}
