/* tqdm's bars, as Lightning, the Trainer and people's own loops draw them. A log holds many bars, told apart
 * by label and length. The one that ran longest is the training, unless its label says otherwise. */
#include "pilot/logs/bar_gaps.h"
#include "pilot/logs/bar_track.h"
#include "pilot/logs/format.h"

#include <string.h>
#include <strings.h>

enum { MOST_BARS = TC_MOST_BARS, KEY_BYTES = 64 };

typedef struct {
    char key[KEY_BYTES]; /* the label's words, without its figures */
    bool used, is_chore;
    tc_bar_track track;
} known_bar;

typedef struct {
    known_bar bars[MOST_BARS];
    tc_bar_gaps gaps[MOST_BARS];
    const known_bar *last_drawn;
    size_t latest;
    double heading; /* the epoch that the last "Epoch 3/10" line announced */
    double planned, longest_s;
    bool lightning;
    tc_pattern *chores;
} state;

static const char chore_words[] =
    "\\b(val(id\\w*)?|eval\\w*|test\\w*|dev|sanity|predict\\w*|infer\\w*|(up|down)?load(ing)?|writing|saving|"
    "map|"
    "filter\\w*|tokeni\\w+|generating|fetching|extracting|resolving|scanning|caching|preprocess\\w*|"
    "finding best)\\b(?! (loss|acc))";

typedef struct {
    char key[KEY_BYTES];
    double epoch, planned;
    bool names_epochs;
} label;

static void scan_epoch(label *out, const char *at) {
    out->names_epochs = true;
    at += strspn(at, "s :=[(#");
    if (tc_is_digit(*at)) {
        out->epoch = tc_scan_number(&at);
        at = tc_skip_spaces(at);
        out->planned = *at == '/' ? tc_number_at(at + 1) : NAN;
    }
}

static void scan_label(label *out, const tc_drawn_bar *bar) {
    char text[256];
    size_t length = bar->label_length < sizeof text ? bar->label_length : sizeof text - 1, kept = 0;
    memcpy(text, bar->label + bar->label_length - length, length);
    text[length] = '\0';
    *out = (label){"", NAN, NAN};
    for (const char *at = text; *at;) {
        size_t letters = 0;
        while (tc_is_letter(at[letters]) || at[letters] == '_') {
            letters++;
        }
        if (letters >= 5 && letters <= 6 && !out->names_epochs && strncasecmp(at, "epoch", 5) == 0) {
            scan_epoch(out, at + 5);
        }
        /* Single letters are exponents, and what is left of codes that move the cursor. */
        for (size_t i = 0; letters > 1 && i <= letters && kept + 1 < KEY_BYTES; i++) {
            out->key[kept++] = i < letters ? (char)(at[i] == '_' ? '_' : at[i] | 0x20) : ' ';
        }
        at += letters > 0 ? letters : 1;
    }
}

static bool same_total(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

/* A label may gain words, such as "loss", once there is something to show. */
static bool is_same_bar(const known_bar *known, const label *named, const tc_drawn_bar *bar) {
    if (!known->used || !same_total(known->track.total, bar->total)) {
        return false;
    }
    return strcmp(known->key, named->key) == 0 ||
           (strstr(named->key, "loss") && tc_starts_with(named->key, known->key) && !known->is_chore &&
            !strstr(named->key + strlen(known->key), "val"));
}

/* Which bar to forget when there are too many. A chore matters only if it comes again. */
static double worth(const state *tqdm, const known_bar *known) {
    const tc_bar_gaps *gaps = &tqdm->gaps[known - tqdm->bars];
    return known->is_chore && gaps->passes > 1 ? gaps->spent_s : tc_bar_track_seconds(&known->track);
}

static known_bar *find_bar(tc_reading *reading, const label *named, const tc_drawn_bar *bar) {
    state *tqdm = reading->state;
    known_bar *least = &tqdm->bars[tqdm->latest];
    for (size_t i = 0; i < MOST_BARS; i++) {
        known_bar *known = &tqdm->bars[(tqdm->latest + i) % MOST_BARS];
        if (is_same_bar(known, named, bar)) {
            tqdm->latest = (size_t)(known - tqdm->bars);
            return known;
        }
        if (!known->used || (least->used && worth(tqdm, known) < worth(tqdm, least))) {
            least = known;
        }
    }
    if (!tqdm->chores && reading->line->status == TC_OK) {
        reading->line->status = tc_pattern_compile(&tqdm->chores, chore_words, reading->line->err);
    }
    tc_bar_track_free(&least->track);
    tc_bar_gaps_reset(tqdm->gaps, (size_t)(least - tqdm->bars));
    *least = (known_bar){
        .used = true,
        .is_chore = !tqdm->chores || tc_pattern_find(tqdm->chores, named->key, strlen(named->key), 0),
        .track = {bar->total, named->names_epochs && isnan(named->epoch), .base = !tqdm->lightning}};
    memcpy(least->key, named->key, KEY_BYTES);
    return least;
}

static void follow(tc_reading *reading) {
    state *tqdm = reading->state;
    tc_drawn_bar bar;
    for (const char *at = reading->line->text; tc_bar_scan(&bar, &at);) {
        reading->line->taken = true;
        label named;
        scan_label(&named, &bar);
        known_bar *known = bar.counts_bytes ? NULL : find_bar(reading, &named, &bar);
        if (known) {
            tc_bar_gaps_add(tqdm->gaps, (size_t)(known - tqdm->bars), &bar, known != tqdm->last_drawn);
            tqdm->last_drawn = known;
        }
        if (!known || known->is_chore) {
            continue;
        }
        double epoch = named.names_epochs ? named.epoch : tqdm->heading;
        tqdm->planned = isnan(named.planned) ? tqdm->planned : named.planned;
        tc_bar_track_add(&known->track, &bar, epoch, reading->line->at_s);
        if (tc_bar_track_seconds(&known->track) >= tqdm->longest_s || bar.total == reading->line->bar_total) {
            tqdm->longest_s = tc_bar_track_seconds(&known->track);
            reading->line->bar_step = bar.done;
            reading->line->bar_total = bar.total;
            reading->line->known |= reading->line->bars_count_steps && bar.done > 0;
        }
    }
}

static void start(tc_reading *reading) {
    state *tqdm = reading->state;
    tqdm->heading = tqdm->planned = NAN;
    reading->following = true;
}

static void take_heading(tc_reading *reading, tc_pattern *match) {
    state *tqdm = reading->state;
    tqdm->heading = tc_group_number(match, 1);
    tqdm->planned = tc_group(match, 2) ? tc_group_number(match, 2) : tqdm->planned;
}

static void take_lightning(tc_reading *reading, tc_pattern *match) {
    (void)match;
    ((state *)reading->state)->lightning = true;
}

/* The longest-running training bar, apart from one. */
static tc_bar_track *longest(state *tqdm, const tc_bar_track *apart_from) {
    tc_bar_track *found = NULL;
    for (size_t i = 0; i < MOST_BARS; i++) {
        tc_bar_track *track = &tqdm->bars[i].track;
        if (track->observed && track != apart_from && tc_bar_track_passes(track) > 0 &&
            (!found || tc_bar_track_seconds(track) > tc_bar_track_seconds(found))) {
            found = track;
        }
        tqdm->planned = track->counts_epochs ? track->total : tqdm->planned;
    }
    return found;
}

static bool fills_each_epoch(const tc_bar_track *track) {
    return !track->counts_epochs && (track->numbered || track->observed->epochs_seen > 0);
}

/* Of a bar over the epochs and one within each, the inner is finer, but only the outer sees validation. */
static tc_bar_track *settle_nested(tc_bar_track *outer, tc_bar_track *inner) {
    if (inner) {
        tc_bar_track_as_passes(inner);
        inner->observed->epochs_planned = outer->total;
        if (inner->passes_s >= 0.9 * tc_bar_track_seconds(outer)) {
            return inner;
        }
        outer->observed->steps_per_epoch = inner->total;
        tc_scores_merge(&outer->observed->scores, &inner->observed->scores);
    }
    tc_bar_track_as_epochs(outer);
    return outer;
}

static tc_bar_track *settle(state *tqdm, bool counts_steps) {
    tc_bar_track *first = longest(tqdm, NULL), *second = longest(tqdm, first);
    if (!first) {
        return NULL;
    }
    bool nested = second && fills_each_epoch(second) &&
                  fabs(tc_bar_track_passes(second) - first->pass.done) <= 1 &&
                  tc_bar_track_seconds(second) >= tc_bar_track_seconds(first) / 2;
    if (!counts_steps && (fills_each_epoch(first) || (!first->counts_epochs && !isnan(tqdm->planned) &&
                                                      !nested && isnan(first->pass.epoch)))) {
        tc_bar_track_as_passes(first);
        /* An outer bar that ends with the inner one may lose to it by the rounding of its clock. */
        bool outer = second && !fills_each_epoch(second) &&
                     tc_bar_track_seconds(second) >= first->passes_s / 2 &&
                     fabs(first->observed->epochs_seen - second->pass.done) <= 1;
        first->observed->epochs_planned = outer ? second->total : tqdm->planned;
        return first;
    }
    if (!counts_steps && (first->counts_epochs || nested)) {
        return settle_nested(first, nested ? second : NULL);
    }
    tc_bar_track_as_steps(first);
    return first;
}

/* Sets the time of the bars that come with each epoch, and that the training bar's clock does not see. */
static void count_validation(const state *tqdm, const tc_bar_track *training) {
    size_t at = 0;
    while (&tqdm->bars[at].track != training) {
        at++;
    }
    const tc_bar_gaps *own = &tqdm->gaps[at];
    double epochs = training->observed->epochs_seen, between_s = 0, after_s = 0;
    for (size_t i = 0; i < MOST_BARS; i++) {
        const known_bar *other = &tqdm->bars[i];
        bool validates = other->is_chore && (strstr(other->key, "val") || strstr(other->key, "dev "));
        bool relabelled = !other->is_chore && same_total(other->track.total, training->total);
        bool recurs =
            own->missed_s[i] > 0 ? validates || tqdm->gaps[i].passes > 1 : validates && own->passes == 1;
        if (recurs && !relabelled) {
            between_s += own->missed_s[i];
            after_s += tqdm->gaps[i].spent_s - own->seen_s[i];
        }
    }
    /* The pilot may have ended before its last validation did. */
    double each_s = fmax(between_s / fmax(1, own->passes - 1), (between_s + after_s) / own->passes);
    bool clocked = epochs > 1 && !isnan(training->observed->last_at_s);
    if (each_s > 0 && epochs > 0 && !clocked) {
        tc_observed_set_detail(training->observed, "validation_s", tc_json_number(each_s));
        tc_observed_set_detail(training->observed, "validation_total_s",
                               tc_json_number(fmin(between_s + after_s, each_s * epochs)));
    }
}

static void finish(tc_reading *reading) {
    state *tqdm = reading->state;
    tc_bar_track *training = settle(tqdm, reading->line->bars_count_steps);
    if (training && training->read_as_passes) {
        count_validation(tqdm, training);
        if (!training->numbered && isnan(training->observed->epochs_planned)) {
            tc_note(reading->line->notes,
                    "%s does not number its bars, so each pass of the longest is taken as one epoch.",
                    reading->line->file);
        }
    }
    if (training) {
        tc_observed *blank = reading->observed;
        reading->observed = training->observed;
        training->observed = blank;
        reading->name = tqdm->lightning ? "Lightning" : "tqdm";
        if (training->restarted) {
            tc_reading_note_restart(reading);
        }
    }
    for (size_t i = 0; i < MOST_BARS; i++) {
        tc_bar_track_free(&tqdm->bars[i].track);
    }
    tc_pattern_free(tqdm->chores);
}

static const tc_log_rule rules[] = {
    {"Epoc", "(?i)^\\W*(?:starting )?epoch:? \\[?(\\d+)(?: ?(?:/|of) ?(\\d+))?\\W*$", take_heading},
    {"TPU ", "^TPU available: ", take_lightning},
    {""}};

const tc_log_format tc_log_tqdm = {rules, sizeof(state), start, follow, finish, .last_resort = true};
