#include "bench/wordvec/evaluate.h"

#include "bench/wordvec/scores.h"

#include <string.h>

enum { GENSIM_VOCABULARY = 300000 };

const tc_field tc_wordvec_options[] = {
    {{"analogies", "FILE", "lines of four words, in sections that open with ': name'"}, TC_FIELD_TEXT},
    {{"pairs", "FILE...", "lines of two words and a score"}, TC_FIELD_REPEATED},
    {{"restrict_vocab", "N", "use only this many of the first words (300,000)"}, TC_FIELD_COUNT},
    {{"case_sensitive", NULL, "tell capitals from small letters"}, TC_FIELD_SWITCH},
    {{"unknown_is_wrong", NULL, "count items with unknown words as wrong, instead of leaving them out"},
     TC_FIELD_SWITCH},
    {{0}}};

bool tc_call_has_test_sets(const tc_call *call) {
    return tc_call_option(call, "analogies") || tc_call_option(call, "pairs");
}

static tc_status score(json_t *result, const tc_call *call, const tc_vectors *vectors, json_t *warnings,
                       tc_error *err) {
    tc_scoring scoring = {vectors, tc_call_switch(call, "unknown_is_wrong"), warnings};
    json_t *scores = json_null(), *pairs = json_object(), *files = tc_call_option(call, "pairs");
    json_object_set_new(result, "pairs", pairs);
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *path = json_string_value(json_array_get(files, i)), *slash = strrchr(path, '/');
        json_t *pair_scores;
        TC_TRY(tc_score_pairs(&pair_scores, &scoring, path, err));
        json_t *name = tc_json_string(slash && !json_object_get(pairs, slash + 1) ? slash + 1 : path);
        json_object_set_new(pairs, json_string_value(name), pair_scores);
        json_decref(name);
    }
    if (tc_call_text(call, "analogies")) {
        TC_TRY(tc_score_analogies(&scores, &scoring, tc_call_text(call, "analogies"), err));
    }
    json_object_set_new(result, "analogies", scores);
    return TC_OK;
}

tc_status tc_call_check_test_sets(const tc_call *call, tc_error *err) {
    json_t *ignored = json_object();
    tc_status status = ignored ? score(ignored, call, &(tc_vectors){0}, NULL, err) : tc_no_memory(err);
    json_decref(ignored);
    return status;
}

tc_status tc_call_score_vectors(json_t **out, const tc_call *call, const char *path, tc_error *err) {
    tc_vectors vectors = {0};
    json_t *warnings = json_array(), *result = NULL;
    size_t most = (size_t)tc_call_number(call, "restrict_vocab", GENSIM_VOCABULARY);
    tc_session_progress(call->session, "reading %s", path);
    tc_status status =
        tc_vectors_read(&vectors, path, most, tc_call_switch(call, "case_sensitive"), warnings, err);
    if (status == TC_OK) {
        tc_session_progress(call->session, "scoring %zu words", vectors.count);
        result = json_pack("{sssIsI}", "format", vectors.format, "words", (json_int_t)vectors.count, "size",
                           (json_int_t)vectors.size);
        status = result ? score(result, call, &vectors, warnings, err) : tc_no_memory(err);
    }
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        tc_session_warn(call->session, "%s", json_string_value(json_array_get(warnings, i)));
    }
    tc_vectors_free(&vectors);
    json_decref(warnings);
    if (status != TC_OK) {
        json_decref(result);
        return status;
    }
    *out = result;
    return TC_OK;
}
