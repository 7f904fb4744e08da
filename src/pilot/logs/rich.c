/* The bars that kraken's ketos and Lightning draw with rich, and those of ketos 3:
 *
 *     stage 0/∞ ━━━━━━━━ 616/616 0:00:20 • 0:00:00 31.22it/s val_accuracy: 0.865 early_stopping: 0/10 0.86538
 *     Epoch 2/2 ━━━━━━━━ 10/10 0:00:01 • 0:00:00 8.1it/s v_num: 0.000 val_loss: 0.120
 *     stage 1/∞  [########]  6686/6686          Accuracy report (1) 0.5508 22914 10293
 *
 * In a file the columns wrap and the names are cut, so the words are sorted by their kind, not their place.
 */
#include "pilot/logs/format.h"

#include <stdio.h>
#include <string.h>

enum { MOST_WAITING = 16, MOST_WRAPPED_BYTES = 4096, STOPPER_DECIMALS = 5, DECIMALS = 3 };

#define WRAP_INDENT "        "

typedef struct {
    double epoch, done, total, at_s;
    bool pending, animated, cut, is_ketos, is_old;
    tc_text words; /* all that follows the counts */
} state;

typedef struct {
    char names[MOST_WAITING][TC_METRIC_BYTES];
    double values[MOST_WAITING];
    size_t name_count, value_count;
    double clocks[2], rate, waited, patience;
    size_t clock_count;
    bool elapsed_first;
} row;

static bool has_name(const row *read, const char *name) {
    for (size_t i = 0; i < read->name_count; i++) {
        if (strcmp(read->names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

static void add_name(row *read, const char *word, size_t length, bool shortened) {
    static const char *const known[] = {"val_accuracy", "val_word_accuracy", "val_mean_acc", "val_mean_iu",
                                        "val_freq_iu",  "val_loss",          "train_loss"};
    if (read->name_count == MOST_WAITING || strncmp(word, "early_stopping", length) == 0) {
        return;
    }
    const char *whole = NULL;
    for (size_t i = 0; shortened && !whole && i < TC_COUNT_OF(known); i++) {
        whole = strncmp(known[i], word, length) == 0 && !has_name(read, known[i]) ? known[i] : NULL;
    }
    snprintf(read->names[read->name_count++], TC_METRIC_BYTES, "%.*s",
             whole ? TC_METRIC_BYTES - 1 : (int)length, whole ? whole : word);
}

static void take_figure(row *read, const char *word, const char *end, const state *rich) {
    const char *at = word, *point = memchr(word, '.', (size_t)(end - word));
    double value = tc_scan_clock(&at);
    if (!isnan(value)) {
        read->clocks[read->clock_count++ > 0] = value;
        return;
    }
    value = tc_scan_number(&at);
    long decimals = point ? end - point - 1 : 0;
    if (*at == '/' && tc_is_digit(at[1])) {
        bool whole = !(rich->cut && *end == '\0');
        read->waited = value;
        read->patience = whole ? tc_number_at(at + 1) : NAN;
    } else if (tc_starts_with(at, "it/s")) {
        read->rate = value;
    } else if (at == end && read->value_count < read->name_count &&
               !(decimals == STOPPER_DECIMALS && !isnan(read->waited)) &&
               !(rich->cut && *end == '\0' && decimals < DECIMALS)) {
        read->values[read->value_count++] = value;
    }
}

static void read_row(row *read, const state *rich) {
    static const char dots[] = "\xE2\x80\xA6", bullet[] = "\xE2\x80\xA2";
    read->name_count = read->value_count = read->clock_count = 0;
    read->clocks[0] = read->clocks[1] = read->rate = read->waited = read->patience = NAN;
    read->elapsed_first = strstr(tc_text_string(&rich->words), bullet) != NULL;
    for (const char *word = tc_text_string(&rich->words); *(word = tc_skip_spaces(word));) {
        const char *end = word + strcspn(word, " \t");
        bool shortened = end - word > 3 && memcmp(end - 3, dots, 3) == 0;
        if (tc_is_letter(*word) && (shortened || end[-1] == ':')) {
            add_name(read, word, (size_t)(end - word) - (shortened ? 3 : 1), shortened);
        } else if (tc_starts_with(word, "nan") && read->value_count < read->name_count) {
            read->values[read->value_count++] = NAN;
        } else {
            take_figure(read, word, end, rich);
        }
        word = end;
    }
}

static void commit(tc_reading *reading) {
    state *rich = reading->state;
    tc_observed *observed = reading->observed;
    if (!rich->pending) {
        return;
    }
    rich->pending = false;
    row read;
    read_row(&read, rich);
    bool full = rich->done >= rich->total;
    /* ketos 4 put the time that is left first. */
    double seconds = full ? fmax(read.clocks[0], read.clocks[1]) : read.clocks[!read.elapsed_first];
    seconds = rich->is_old  ? NAN
              : seconds > 0 ? seconds
                            : fmax(seconds, read.rate > 0 ? rich->done / read.rate : NAN);
    /* Lightning's rate is that of the whole epoch, so it tells the fraction that the clock drops. */
    bool finer =
        !rich->is_ketos && floor(rich->done / read.rate) == seconds && seconds * 0.005 / read.rate < 0.5;
    seconds = finer ? rich->done / read.rate : seconds;
    if (!full) {
        observed->unfinished = seconds > 0 ? (tc_lap){rich->done, seconds} : observed->unfinished;
        return;
    }
    tc_reading_add_epoch(reading, (tc_epoch){rich->epoch, rich->is_old, seconds,
                                             finer ? seconds * 0.005 / read.rate : 1, rich->at_s});
    for (size_t i = 0; i < read.value_count; i++) {
        tc_scores_add(&observed->scores, read.names[i], (tc_score){read.values[i], rich->epoch, NAN});
    }
    if (read.patience > 0) {
        observed->patience = read.patience;
        observed->stopped_early = read.waited >= read.patience;
    }
}

static void take_bar(tc_reading *reading, tc_pattern *match) {
    state *rich = reading->state;
    double epoch = tc_group_number(match, 2), done = tc_group_number(match, 5),
           total = tc_group_number(match, 6);
    bool cut = reading->line->may_be_cut;
    /* A terminal redraws the finished epochs above the one under way. */
    if ((rich->animated && epoch < rich->epoch && done >= total) ||
        (cut && !*tc_match_end(match) && done != total) ||
        (cut && rich->pending && epoch == rich->epoch && rich->done >= total &&
         !strstr(tc_match_end(match), "it/s"))) {
        return;
    }
    if (!rich->pending && rich->is_old && epoch == rich->epoch && done == rich->done) {
        return; /* a copy of the line that was just read */
    }
    const char *rest = tc_skip_spaces(tc_match_end(match));
    if (tc_group_length(match, 4) == 0 && isnan(tc_clock_at(rest)) && !rich->pending) {
        return; /* a script's own "Epoch 1/9  10/500" */
    }
    if (*tc_group(match, 1) == 'E' &&
        (*tc_group(match, 4) == '[' || (isnan(tc_clock_at(rest)) && *rest && !rich->pending))) {
        return;
    }
    reading->line->known = true;
    if (epoch != rich->epoch || done < rich->done) {
        commit(reading);
    }
    rich->is_ketos = *tc_group(match, 1) == 's';
    rich->is_old = *tc_group(match, 4) == '[';
    rich->animated = rich->animated || done < total;
    rich->epoch = epoch, rich->done = done, rich->total = total;
    rich->at_s = reading->line->at_s;
    rich->cut = cut;
    rich->pending = reading->following = true;
    tc_text_clear(&rich->words);
    tc_text_puts(&rich->words, tc_match_end(match));
    reading->name = rich->is_ketos ? "ketos" : "Lightning";
    reading->observed->steps_per_epoch = total;
    double last = tc_group_number(match, 3); /* Lightning shows the last epoch's number, from 0 */
    reading->observed->epochs_planned = last >= 0 ? last + !rich->is_ketos : NAN;
}

static void follow(tc_reading *reading) {
    state *rich = reading->state;
    /* A rank's label or a time stamp may come before the indent. */
    const char *start = reading->line->text, *text = *start == '\t' ? start : strstr(start, WRAP_INDENT);
    reading->following = text && start + strspn(start, "0123456789:-.,/[]TZ \t") >= text &&
                         rich->words.length < MOST_WRAPPED_BYTES;
    if (reading->following) {
        tc_text_puts(&rich->words, text);
        rich->cut = reading->line->may_be_cut;
    }
}

static void take_report(tc_reading *reading, tc_pattern *match) {
    double epoch = tc_group_number(match, 1);
    commit(reading);
    reading->name = "ketos";
    tc_scores_add(&reading->observed->scores, "accuracy", (tc_score){tc_group_number(match, 2), epoch, NAN});
    tc_scores_read(&reading->observed->scores, tc_match_end(match), reading->line->may_be_cut, epoch, NAN);
}

static void finish(tc_reading *reading) {
    const state *rich = reading->state;
    commit(reading);
    /* Lightning's clock stops when the bar is full, which is before it validates. */
    const tc_metric *judged = tc_scores_judge(&reading->observed->scores, NULL);
    reading->observed->on_one_clock = reading->observed->epochs_seen > 1 && !isnan(rich->at_s);
    reading->observed->hides_validation =
        !rich->is_ketos && judged && strstr(judged->name, "val") && !reading->observed->on_one_clock;
    reading->observed->epochs_seen = fmax(0, reading->observed->epochs_seen);
    tc_text_free(&((state *)reading->state)->words);
}

#define AFTER_WORD                                                                                           \
    " (\\d+)(?:/(\\S+))? +(\\[[-# ]*\\]|[\\x80-\\xff?][\\x80-\\xff? ]*+|(?<=  )) *(\\d+)/(\\d+)(?!\\S)"

static const tc_log_rule rules[] = {{"stag", "(stage)" AFTER_WORD, take_bar},
                                    {"Epoc", "(Epoch)" AFTER_WORD, take_bar},
                                    {"y re", "Accuracy report \\((\\d+)\\) (-?\\d\\.\\d{4,})?", take_report},
                                    {""}};

const tc_log_format tc_log_rich = {rules, sizeof(state), .follow = follow, .finish = finish};
