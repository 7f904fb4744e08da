#include "api/command.h"
#include "bench/wordvec/evaluate.h"
#include "report/wordvec.h"

static tc_status run(tc_call *call, tc_error *err) {
    if (!tc_call_has_test_sets(call)) {
        return tc_fail(err, TC_BAD_USAGE, "name a test set with --analogies or --pairs");
    }
    json_t *scores;
    TC_TRY(tc_call_score_vectors(&scores, call, tc_call_argument(call, 0), err));
    return tc_call_emit(call, scores, err);
}

const tc_command tc_command_wordvec_eval = {
    .info = {"wordvec eval", "VECTORS", "score word2vec or GloVe vectors on analogies and word pairs",
             "traincast wordvec eval vectors.bin --analogies questions-words.txt --pairs wordsim353.tsv\n"},
    .least_arguments = 1,
    .most_arguments = 1,
    .options = {tc_wordvec_options},
    .view = {tc_wordvec_text},
    .run = run};
