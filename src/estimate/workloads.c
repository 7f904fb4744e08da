#include "estimate/workloads.h"

#include "base/notes.h"
#include "base/surroundings.h"
#include "model/models.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct sized_graph {
    struct sized_graph *next;
    bool teacher;
    int64_t tokens, target_tokens;
    tc_graph *graph; /* NULL if it could not be made */
} sized_graph;

/* Its graphs are its own, since a plan asks for more of them than the session keeps. */
typedef struct workload {
    tc_workload shared; /* first, so that graph_at finds the rest */
    struct workload *next;
    json_t *key; /* with the model, the teacher and treat_as, which it keeps alive */
    tc_session *session;
    tc_model_args args;
    const tc_census *census;
    tc_lengths lengths;
    sized_graph *graphs;
} workload;

typedef struct {
    workload *first;
    unsigned long request_number;
} shelf;

static void free_workload(workload *self) {
    for (sized_graph *each = self->graphs, *next; each; each = next) {
        next = each->next;
        tc_graph_free(each->graph);
        free(each);
    }
    tc_lengths_free(&self->lengths);
    json_decref(self->shared.facts);
    json_decref(self->key);
    free(self);
}

static void empty_shelf(shelf *all) {
    while (all->first) {
        workload *next = all->first->next;
        free_workload(all->first);
        all->first = next;
    }
}

static tc_status open_shelf(void **out, tc_session *session, tc_error *err) {
    (void)session;
    return (*out = calloc(1, sizeof(shelf))) ? TC_OK : tc_no_memory(err);
}

static void close_shelf(void *all) {
    empty_shelf(all);
    free(all);
}

static tc_status find_graph(const tc_graph **out, workload *self, bool teacher, int64_t tokens,
                            int64_t target_tokens, tc_error *err) {
    for (sized_graph *each = self->graphs; each; each = each->next) {
        if (each->teacher == teacher && each->tokens == tokens && each->target_tokens == target_tokens) {
            *out = each->graph;
            return TC_OK;
        }
    }
    tc_model_args args = self->args;
    args.treat_as = teacher ? NULL : args.treat_as;
    if (tokens > 0 && args.input.rank > 0 && args.seq_len == 0) {
        args.input.dim[0] = tokens;
    } else if (tokens > 0) {
        args.seq_len = tokens;
    }
    args.decoder_seq_len = target_tokens > 0 ? target_tokens : args.decoder_seq_len;
    tc_graph *graph;
    TC_TRY(tc_model_load(&graph, self->session, json_object_get(self->key, teacher ? "teacher" : "model"),
                         &args, err));
    sized_graph *added = malloc(sizeof *added);
    if (!added) {
        tc_graph_free(graph);
        return tc_no_memory(err);
    }
    *added = (sized_graph){self->graphs, teacher, tokens, target_tokens, graph};
    self->graphs = added;
    *out = graph;
    return TC_OK;
}

static const tc_graph *graph_at(tc_workload *shared, bool teacher, int64_t tokens, int64_t target_tokens) {
    const tc_graph *graph = NULL;
    tc_error ignored;
    find_graph(&graph, (workload *)shared, teacher, tokens, target_tokens, &ignored);
    return graph;
}

/* The keys that a workload follows from. */
static json_t *key_of(const tc_job *job) {
    static const char *const kept[] = {
        "model",          "teacher",       "input",     "seq_len",       "decoder_seq_len",
        "images",         "audio_seconds", "classes",   "vocab_size",    "treat_as",
        "cached_latents", "dataset",       "tokenizer", "chat_template", "packing",
        "drop_long",      "split_long",    "objective", "prompt_len",    "completion_len"};
    json_t *all = tc_job_to_json(job), *key = json_object();
    for (size_t i = 0; i < TC_COUNT_OF(kept); i++) {
        json_object_set(key, kept[i], json_object_get(all, kept[i]));
    }
    json_decref(all);
    return key;
}

static bool has_input(const tc_graph *graph, const char *name) {
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (op->kind == TC_OP_INPUT && (name ? strcmp(op->name, name) == 0 : op->integer)) {
            return true;
        }
    }
    return false;
}

static bool is_causal(const tc_graph *graph) {
    for (const tc_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (op->kind == TC_OP_SHORT_CONV || (op->kind == TC_OP_ATTENTION && op->attention.causal)) {
            return true;
        }
    }
    return false;
}

static tc_census_want want_of(const tc_job *job, const tc_graph *graph) {
    bool decodes = has_input(graph, "decoder_input_ids");
    if (graph->tokens == 0 || !has_input(graph, decodes ? "input_ids" : NULL) ||
        json_object_get(graph->facts, "parts")) {
        return TC_WANT_COUNT;
    }
    return tc_job_generates(job)          ? TC_WANT_PROMPT
           : tc_sample_sequences(job) > 1 ? TC_WANT_PAIR
           : job->objective == TC_KTO     ? TC_WANT_UNPAIRED
           : decodes                      ? TC_WANT_SOURCE_TARGET
                                          : TC_WANT_SEQUENCE;
}

static json_t *describe(const workload *self) {
    const tc_lengths *lengths = self->shared.lengths;
    json_t *facts = json_copy(self->census->facts);
    json_object_del(facts, "notes");
    tc_json_set_number(facts, "samples", self->census->samples);
    if (lengths) {
        json_object_update_new(facts, tc_census_to_json(self->census));
        tc_json_set_number(facts, "sequences", lengths->sequences);
        tc_json_set_number(facts, "tokens", round(lengths->tokens));
        tc_json_set_number(facts, "cut_share", lengths->cut_share);
        tc_json_set_number(facts, "dropped_share", lengths->dropped_share);
        tc_json_set_number(facts, "lost_token_share", lengths->lost_share);
    }
    return facts;
}

static int64_t limit_of(const tc_job *job) {
    return tc_job_generates(job) ? job->prompt_len : job->model_args.seq_len;
}

static tc_status read_lengths(workload *self, const tc_job *job, const tc_graph *graph, tc_error *err) {
    const tc_surroundings *around = tc_session_surroundings(self->session);
    if (!around->take_census) {
        return tc_bad_input(err, "no data set can be read here; give samples and mean_seq_len instead");
    }
    tc_census_want want = want_of(job, graph);
    if (want == TC_WANT_SOURCE_TARGET && (job->packing || job->split_long)) {
        return tc_bad_input(err, "an encoder-decoder's samples cannot be packed or split");
    }
    /* A causal model's text ends with a token that says so; a classifier's does not. */
    const char *head = tc_json_get_string(graph->facts, "head");
    bool classifies = head && strcmp(head, "classification") == 0 && job->objective != TC_REWARD;
    bool ends_text = want != TC_WANT_SOURCE_TARGET && is_causal(graph) && !classifies;
    TC_TRY(around->take_census(&self->census, self->session, job, (int)want, ends_text, err));
    if (want != TC_WANT_COUNT) {
        int64_t limit = job->packing && limit_of(job) == 0 ? graph->tokens : limit_of(job);
        TC_TRY(tc_lengths_make(&self->lengths, self->census, job, limit, err));
        self->shared.lengths = &self->lengths;
    }
    self->shared.facts = describe(self);
    return TC_OK;
}

static tc_status find_workload(workload **out, tc_session *session, const tc_job *job, const tc_graph *graph,
                               tc_error *err) {
    static const tc_service service = {open_shelf, close_shelf};
    shelf *all;
    TC_TRY(tc_session_service(&all, session, &service, err));
    if (all->request_number != tc_session_request_number(session)) {
        empty_shelf(all);
        all->request_number = tc_session_request_number(session);
    }
    json_t *key = key_of(job);
    for (*out = all->first; *out; *out = (*out)->next) {
        if (json_equal((*out)->key, key)) {
            json_decref(key);
            return TC_OK;
        }
    }
    workload *self = key ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        json_decref(key);
        return tc_no_memory(err);
    }
    *self = (workload){{.graph_at = graph_at}, all->first, key, session, job->model_args};
    self->args.treat_as = tc_json_get_string(key, "treat_as");
    tc_status status = job->dataset ? read_lengths(self, job, graph, err) : TC_OK;
    if (status != TC_OK) {
        free_workload(self);
        tc_error_prefix(err, "dataset");
        return status;
    }
    *out = all->first = self;
    return TC_OK;
}

static void take_counts(tc_job *job, const workload *self, json_t *notes) {
    double samples = self->shared.lengths ? self->lengths.sequences : round(self->census->samples);
    if (job->samples > 0 && (double)job->samples != samples) {
        tc_note(notes, "samples is %lld as given, though the data set makes %.0f.", (long long)job->samples,
                samples);
    } else if (job->tokens == 0) {
        job->samples = (int64_t)samples;
    }
    job->eval_samples = job->eval_samples > 0
                            ? job->eval_samples
                            : (int64_t)(self->census->evaluated * samples / self->census->samples + 0.5);
    tc_notes_merge(notes, json_object_get(self->census->facts, "notes"));
}

/* The job keeps the longest sample's length, and the graph has that of its padded batch. */
static tc_status take_lengths(tc_scenario *scenario, workload *self, tc_error *err) {
    tc_job *job = &scenario->job;
    bool keeps_limit = job->packing || (job->pad_to_seq_len && limit_of(job) > 0);
    int64_t longest = !keeps_limit        ? self->lengths.longest
                      : limit_of(job) > 0 ? limit_of(job)
                                          : scenario->graph->tokens;
    int64_t completion = tc_job_generates(job) ? job->completion_len : 0;
    job->prompt_len = completion > 0 ? longest : 0;
    job->model_args.seq_len = longest + completion;
    if (self->lengths.targets && !(job->pad_to_seq_len && job->model_args.decoder_seq_len > 0)) {
        job->model_args.decoder_seq_len = self->lengths.longest_target;
    }
    job->mean_seq_len = 0;
    self->args.seq_len = job->model_args.seq_len;
    int64_t padded = tc_padded_length(job, longest) + tc_padded_length(job, completion);
    tc_status status =
        find_graph(&scenario->graph, self, false, padded, job->model_args.decoder_seq_len, err);
    if (status != TC_OK) {
        tc_error_prefix(err, "dataset: its longest sample has %lld tokens", (long long)longest);
    }
    return status;
}

tc_status tc_session_workload(tc_scenario *scenario, tc_session *session, json_t *notes, tc_error *err) {
    tc_job *job = &scenario->job;
    if (job->objective > TC_SFT && job->objective != TC_DISTILL && scenario->graph->tokens == 0) {
        return tc_bad_input(err, "objective %s is for language models, and %s takes no tokens",
                            tc_job_choice("objective", (int)job->objective), scenario->graph->name);
    }
    TC_TRY(tc_objective_complete(job, notes, err));
    if (!job->dataset && !job->teacher) {
        return TC_OK;
    }
    workload *self;
    TC_TRY(find_workload(&self, session, job, scenario->graph, err));
    job->workload = &self->shared;
    if (self->census) {
        take_counts(job, self, notes);
    }
    if (self->shared.lengths) {
        TC_TRY(take_lengths(scenario, self, err));
    }
    tc_status status = !job->teacher ? TC_OK
                                     : find_graph(&scenario->teacher, self, true, scenario->graph->tokens,
                                                  job->model_args.decoder_seq_len, err);
    if (status != TC_OK) {
        tc_error_prefix(err, "teacher");
    }
    return status;
}

void tc_put_dataset(json_t *result, const tc_job *job) {
    if (!job->workload || !job->workload->facts) {
        return;
    }
    json_t *facts = json_copy(job->workload->facts);
    const tc_lengths *lengths = job->workload->lengths;
    if (lengths) {
        double padded = job->mean_seq_len - (double)(tc_job_generates(job) ? job->completion_len : 0);
        tc_json_set_number(facts, "padded_len", padded);
        tc_json_set_number(
            facts, "padding_share",
            fmax(0, 1 - lengths->tokens / (lengths->sequences * tc_sample_sequences(job) * padded)));
    }
    json_object_set_new(result, "dataset", facts);
}
