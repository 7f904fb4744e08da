#include "pilot/scores.h"

#include "base/scan.h"

#include <math.h>
#include <string.h>

tc_metric tc_metric_named(const char *name, size_t length) {
    tc_score none = {NAN, NAN, NAN};
    tc_metric metric = {"",  length < TC_METRIC_BYTES ? length : TC_METRIC_BYTES - 1, 0, none, none, none,
                        none};
    memcpy(metric.name, name, metric.length);
    return metric;
}

tc_metric *tc_scores_metric(tc_scores *scores, const char *name, size_t length) {
    for (size_t i = 0; i < scores->count; i++) {
        if (scores->metrics[i].length == length && memcmp(scores->metrics[i].name, name, length) == 0) {
            return &scores->metrics[i];
        }
    }
    if (scores->count == TC_MOST_METRICS || length >= TC_METRIC_BYTES) {
        return NULL;
    }
    tc_metric *metric = &scores->metrics[scores->count++];
    *metric = tc_metric_named(name, length);
    return metric;
}

void tc_metric_add(tc_metric *metric, tc_score score) {
    if (!metric || !isfinite(score.value)) {
        return;
    }
    metric->first = isnan(metric->first.value) ? score : metric->first;
    metric->lowest = score.value >= metric->lowest.value ? metric->lowest : score;
    metric->highest = score.value <= metric->highest.value ? metric->highest : score;
    metric->last = score;
}

void tc_scores_add(tc_scores *scores, const char *name, tc_score score) {
    tc_metric_add(tc_scores_metric(scores, name, strlen(name)), score);
}

static bool is_name_byte(char byte) {
    return tc_is_letter(byte) || tc_is_digit(byte) || byte == '_' || byte == '/' || byte == '@';
}

static bool is_quote(char byte) {
    return byte == '\'' || byte == '"';
}

void tc_scores_read(tc_scores *scores, const char *text, bool may_be_cut, double epoch, double step) {
    for (const char *mark = text; (mark = strpbrk(mark, ":=")); mark++) {
        const char *name_end = mark - (mark > text && is_quote(mark[-1])), *name = name_end;
        while (name > text && is_name_byte(name[-1])) {
            name--;
        }
        const char *start = tc_skip_spaces(mark + 1), *end = start += is_quote(*start);
        double value = tc_scan_number(&end);
        tc_metric *metric = name < name_end && tc_is_letter(*name) && !isnan(value)
                                ? tc_scores_metric(scores, name, (size_t)(name_end - name))
                                : NULL;
        size_t digits = (size_t)(end - start);
        bool at_end = may_be_cut && end[strspn(end, "eE+-")] == '\0';
        if (metric && !(at_end && (*end || digits < metric->digits))) {
            metric->digits = digits;
            tc_metric_add(metric, (tc_score){value, epoch, step});
        }
    }
}

void tc_scores_merge(tc_scores *into, const tc_scores *other) {
    for (size_t i = 0; i < other->count; i++) {
        const tc_metric *theirs = &other->metrics[i];
        tc_metric *ours = tc_scores_metric(into, theirs->name, theirs->length);
        if (ours && isnan(ours->first.value)) {
            *ours = *theirs;
        } else if (ours && !ours->chosen) {
            tc_score last = ours->last;
            tc_metric_add(ours, theirs->lowest);
            tc_metric_add(ours, theirs->highest);
            ours->last =
                theirs->last.epoch > last.epoch || theirs->last.step > last.step ? theirs->last : last;
        }
    }
}

static bool has_any(const char *name, const char *const *parts) {
    while (*parts && !strcasestr(name, *parts)) {
        parts++;
    }
    return *parts != NULL;
}

#define PARTS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool is_cost(const char *name) {
    return has_any(name,
                   PARTS("loss", "err", "cer", "wer", "ppl", "perplex", "mae", "mse", "mape", "entropy"));
}

static bool is_merit(const char *name) {
    return !is_cost(name) &&
           has_any(name, PARTS("acc", "f1", "auc", "iou", "_iu", "bleu", "rouge", "dice", "map", "precision",
                               "recall", "match", "top1", "top5", "reward"));
}

int tc_metric_rank(const char *name) {
    int kind = strstr(name, "mean_iu") ? 5
               : is_merit(name)        ? 3 + has_any(name, PARTS("acc", "f1", "top1"))
               : strcasestr(name, "loss") && !strcasestr(name, "scale")
                   ? 2
                   : is_cost(name) && !strcasestr(name, "scale");
    return kind > 0 && has_any(name, PARTS("val", "test", "dev")) ? 10 + kind : kind;
}

const tc_metric *tc_scores_judge(const tc_scores *scores, const char *wanted) {
    const tc_metric *best = NULL;
    int best_rank = 0;
    for (size_t i = 0; i < scores->count; i++) {
        const tc_metric *metric = &scores->metrics[i];
        int its_rank = wanted           ? tc_same_name(metric->name, wanted)
                       : metric->chosen ? 100
                                        : tc_metric_rank(metric->name);
        if (!isnan(metric->first.value) && its_rank > best_rank) {
            best = metric;
            best_rank = its_rank;
        }
    }
    return best;
}

static json_t *score_to_json(const tc_metric *metric, tc_score score) {
    json_t *object = json_object();
    tc_json_set_string(object, "metric", metric->name);
    tc_json_set_number(object, "value", score.value);
    if (!isnan(score.epoch)) {
        tc_json_set_number(object, "epoch", score.epoch);
    }
    if (!isnan(score.step)) {
        tc_json_set_number(object, "step", score.step);
    }
    return object;
}

void tc_metric_to_json(json_t *object, const tc_metric *metric) {
    /* Where the name does not tell, the way that training moved it is the good one. */
    bool falls = metric && (is_cost(metric->name) ||
                            (!is_merit(metric->name) && metric->last.value < metric->first.value));
    json_object_set_new(object, "best",
                        metric ? score_to_json(metric, falls ? metric->lowest : metric->highest)
                               : json_null());
    json_object_set_new(object, "last", metric ? score_to_json(metric, metric->last) : json_null());
}
