/* Keras 2 and 3, with verbose=1 or 2:
 *
 *     Epoch 1/30
 *     1719/1719 [==============================] - 2s 1ms/step - loss: 0.7220 - val_loss: 0.4959
 *     12/12 ━━━━━━━━━━━━━━━━━━━━ 1s 76ms/step - loss: 0.4404
 *     12/12 - 1s - 80ms/step - loss: 2.1908
 *      - 5s - loss: 0.2 */
#include "pilot/logs/format.h"

#include <stdio.h>
#include <string.h>

enum { LONG_LINE = 160 };

typedef struct {
    double epoch, total;
    bool headed, closed, cut;
    tc_epoch finished; /* the last full drawing, if `metrics` is not empty */
    tc_text metrics;
} state;

typedef struct {
    double done, total;
    double seconds; /* elapsed on the last drawing of an epoch, and otherwise what is left */
    bool estimate, has_bar, counts_samples;
    double each_s, each_rounding_s;
    const char *rest;
} drawing;

/* Moves past "12/40 " and any bar. */
static const char *scan_counts(drawing *out, const char *text) {
    for (const char *slash = text; (slash = strchr(slash, '/')); slash++) {
        const char *start = slash, *at = slash + 1;
        while (start > text && tc_is_digit(start[-1])) {
            start--;
        }
        double total = tc_scan_number(&at);
        at += isnan(total) && tc_starts_with(at, "Unknown") ? strlen("Unknown") : 0;
        bool counted = start < slash && at > slash + 1 && *at == ' ';
        at = tc_skip_spaces(at);
        bool has_bar =
            (*at == '[' && at[1] && strchr("=>.", at[1])) || *at == '?' || (unsigned char)*at >= 0x80;
        /* "Epoch 2/10 - 50s" and "step 20/500 - 5s" are some other program's. */
        bool named = start - text > 1 && start[-1] == ' ' && tc_is_letter(start[-2]) && !has_bar;
        if (counted && !named && (has_bar || *at == '-' || isnan(total))) {
            out->done = tc_number_at(start);
            out->total = total;
            out->has_bar = has_bar;
            return has_bar ? at + strcspn(at, " ") : at;
        }
    }
    return text;
}

static void scan_rate(drawing *out, const char *unit_mark) {
    const char *start = strstr(out->rest, unit_mark), *at = start;
    while (at && at > out->rest && at[-1] != ' ') {
        at--;
    }
    double value = at ? tc_scan_number(&at) : NAN;
    if (!isnan(value)) {
        double unit = at == start ? 1 : *at == 'm' ? 1e-3 : 1e-6;
        out->each_s = value * unit;
        out->each_rounding_s = unit / 2;
    }
}

static bool scan_drawing(drawing *out, const char *text) {
    *out = (drawing){NAN, NAN, .each_s = NAN};
    const char *at = tc_skip_spaces(text);
    at = tc_skip_spaces(*at == '-' ? at : scan_counts(out, at));
    if (*at != '-' && isnan(out->done)) {
        return false;
    }
    at = tc_skip_spaces(at + (*at == '-'));
    out->estimate = tc_starts_with(at, "ETA: ");
    at += out->estimate ? strlen("ETA: ") : 0;
    if (isnan(out->seconds = tc_scan_clock(&at))) {
        out->seconds = tc_scan_number(&at);
        if (out->seconds != floor(out->seconds) || *at++ != 's' || *at != ' ') {
            return false;
        }
    } else if (out->estimate || out->has_bar) {
        out->estimate = true;
    } else {
        return false;
    }
    out->rest = at;
    scan_rate(out, "s/step");
    if (isnan(out->each_s)) {
        scan_rate(out, "s/sample");
        out->counts_samples = !isnan(out->each_s);
    }
    return strchr(at, ':') != NULL; /* predict() draws the same bar without metrics */
}

static void commit(tc_reading *reading) {
    state *keras = reading->state;
    if (keras->metrics.length > 0) {
        tc_reading_add_epoch(reading, keras->finished);
        tc_scores_read(&reading->observed->scores, keras->metrics.data, keras->cut, keras->epoch, NAN);
        tc_text_clear(&keras->metrics);
    }
}

static void take_heading(tc_reading *reading, tc_pattern *match) {
    state *keras = reading->state;
    double epoch = tc_group_number(match, 1);
    if (keras->headed && epoch == keras->epoch && !keras->closed) {
        return; /* another worker's copy */
    }
    if (keras->headed) {
        commit(reading);
    }
    tc_text_clear(&keras->metrics);
    *keras = (state){epoch, NAN, .headed = true, .metrics = keras->metrics};
    if (!reading->line->may_be_cut || isnan(reading->observed->epochs_planned)) {
        reading->observed->epochs_planned = tc_group_number(match, 2);
    }
    reading->following = true;
}

/* Both figures are rounded. The time of a step is finer where there are few, but leaves out the first step
 * in some versions, and then falls short of the seconds; in others it spreads validation over too few. */
static tc_epoch time_epoch(const drawing *drawn) {
    double product = drawn->done * drawn->each_s, rounding = drawn->done * drawn->each_rounding_s;
    bool finer = rounding < 0.5 && fabs(product - drawn->seconds) <= 0.5 + rounding;
    return (tc_epoch){.seconds = finer ? product : drawn->seconds, finer ? rounding : 0.5};
}

/* Copied from a notebook, an epoch's drawings may stand on one line. Their counts are all equally wide. */
static const char *last_drawing(const char *text) {
    drawing first = {NAN, NAN};
    scan_counts(&first, text);
    char mark[32];
    int width =
        first.has_bar && first.total > 0 ? snprintf(mark, sizeof mark, "/%.15g ", first.total) - 2 : 0;
    const char *last = text;
    for (const char *at = text; width > 0 && (at = strstr(at, mark)); at++) {
        last = at - text >= width ? at - width : text;
    }
    return last;
}

static void follow(tc_reading *reading) {
    state *keras = reading->state;
    const tc_log_line *line = reading->line;
    drawing drawn;
    if (keras->closed ||
        !scan_drawing(&drawn, line->length > LONG_LINE ? last_drawing(line->text) : line->text)) {
        return;
    }
    bool finished = keras->metrics.length > 0;
    /* Another length, or a new start, is evaluate() or a callback. */
    if ((keras->total > 0 && drawn.total != keras->total) || (finished && drawn.done < drawn.total)) {
        keras->closed = finished;
        return;
    }
    reading->name = "Keras";
    reading->line->known = true;
    keras->total = drawn.total;
    reading->observed->steps_per_epoch = drawn.counts_samples ? NAN : drawn.total;
    /* Keras 3 draws the full bar once before validating, with no time left. */
    bool early = drawn.has_bar && drawn.seconds == 0 &&
                 drawn.done * (drawn.each_s - drawn.each_rounding_s) > 0.6 && !strstr(drawn.rest, " val_");
    if (drawn.done < drawn.total || drawn.estimate || (isnan(drawn.total) && !isnan(drawn.done)) || early) {
        double each_s = isnan(drawn.each_s) ? drawn.seconds / (drawn.total - drawn.done) : drawn.each_s;
        if (isfinite(each_s) && each_s > 0) {
            reading->observed->unfinished = (tc_lap){drawn.done, drawn.done * each_s};
        }
        return;
    }
    keras->finished = time_epoch(&drawn);
    keras->finished.number = keras->epoch;
    keras->finished.base = 1;
    keras->finished.at_s = reading->line->at_s;
    keras->cut = reading->line->may_be_cut;
    keras->closed = !drawn.has_bar || strstr(drawn.rest, " val_");
    tc_text_clear(&keras->metrics);
    tc_text_puts(&keras->metrics, drawn.rest);
}

/* A run of one epoch has no heading. */
static void take_headless_bar(tc_reading *reading, tc_pattern *match) {
    (void)match;
    state *keras = reading->state;
    if (!reading->following) {
        keras->epoch = 1;
        reading->following = true;
        follow(reading);
    }
}

static void finish(tc_reading *reading) {
    state *keras = reading->state;
    commit(reading);
    reading->observed->epochs_seen = fmax(0, reading->observed->epochs_seen);
    reading->observed->on_one_clock =
        reading->observed->epochs_seen > 1 && !isnan(reading->observed->last_at_s);
    tc_text_free(&keras->metrics);
}

static const tc_log_rule rules[] = {{"Epoc", "\\bEpoch (\\d+)/(\\d+)(?![\\d:])", take_heading},
                                    {"s/st", "s/step", take_headless_bar},
                                    {"ETA:", "\\] - ETA: ", take_headless_bar},
                                    {""}};

const tc_log_format tc_log_keras = {rules, sizeof(state), .follow = follow, .finish = finish};
