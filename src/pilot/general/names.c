#include "pilot/general/names.h"

#include "base/text.h"
#include "pilot/logs/times.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum { MOST_WORDS = 8, WORD_BYTES = 24 };

/* Lists of words, each between spaces. */
#define TIME                                                                                                 \
    " time times t dt took take takes taken duration dur latency cost spent clock ts timestamp date "        \
    "datetime sec secs second seconds ms millis minutes hours "
#define ALL                                                                                                  \
    " elapsed wall walltime wallclock runtime total cumulative cum uptime overall since relative timestamp " \
    "ts "
#define LEFT " eta etc etr remaining remain left estimated est finish until limit timeout "
#define PART                                                                                                 \
    " data load loading loader dataloader reader read fetch forward fwd backward bwd optimizer optim opt "   \
    "comm communication io wait sync compile compute cpu gpu cuda  model setup init sample token "           \
    "image img "
#define LAP " interval lap window last delta "
#define AVERAGE " avg average mean smoothed ema "
#define TOKENS " tok toks token tokens words wps tps "
#define SAMPLES                                                                                              \
    " sample samples img imgs image images im example examples ex seq seqs sequences frames ips seen "
#define NO_COUNTER                                                                                           \
    " rank node pid port line file files shard shards chunk worker gpu cuda device bytes byte mb gb kb "     \
    "mem memory layer layers seed py size bsz scale job id version v page request lr warmup params "

typedef struct {
    char word[MOST_WORDS][WORD_BYTES];
    size_t count;
} words;

static bool is_in(const char *list, const char *word) {
    size_t length = strlen(word);
    for (const char *at = list; length > 0 && (at = strstr(at + 1, word));) {
        if (at[-1] == ' ' && at[length] == ' ') {
            return true;
        }
    }
    return false;
}

static bool has_any(const words *name, const char *list) {
    for (size_t i = 0; i < name->count; i++) {
        if (is_in(list, name->word[i])) {
            return true;
        }
    }
    return false;
}

tc_counts_what tc_counter_word(const char *word, size_t length) {
    static const struct {
        char word[12];
        tc_counts_what counts;
    } counters[] = {{"epoch", TC_COUNTS_EPOCHS},     {"ep", TC_COUNTS_EPOCHS},
                    {"epoche", TC_COUNTS_EPOCHS},    {"epoca", TC_COUNTS_EPOCHS},
                    {"step", TC_COUNTS_STEPS},       {"stp", TC_COUNTS_STEPS},
                    {"iter", TC_COUNTS_ITERATIONS},  {"it", TC_COUNTS_ITERATIONS},
                    {"itr", TC_COUNTS_ITERATIONS},   {"iteration", TC_COUNTS_ITERATIONS},
                    {"niter", TC_COUNTS_ITERATIONS}, {"batch", TC_COUNTS_BATCHES},
                    {"batche", TC_COUNTS_BATCHES},   {"minibatch", TC_COUNTS_BATCHES},
                    {"update", TC_COUNTS_UPDATES},   {"upd", TC_COUNTS_UPDATES},
                    {"gstep", TC_COUNTS_UPDATES},    {"globalstep", TC_COUNTS_UPDATES}};
    length -= length > 2 && (word[length - 1] | 0x20) == 's';
    for (size_t i = 0; length < sizeof counters[0].word && i < TC_COUNT_OF(counters); i++) {
        if (*counters[i].word == (*word | 0x20) && !counters[i].word[length] &&
            strncasecmp(counters[i].word, word, length) == 0) {
            return counters[i].counts;
        }
    }
    return TC_COUNTS_NOTHING;
}

/* Back from a figure, over the marks that part it from its name. */
static const char *end_of_name(const char *label, const char *end) {
    while (end > label && strchr(" \t:=\"'[(#>.-", end[-1])) {
        end--;
    }
    return end;
}

bool tc_label_ends_in_counter(const char *label, const char *end) {
    const char *start = end = end_of_name(label, end);
    while (start > label && tc_is_letter(start[-1])) {
        start--;
    }
    return start < end && tc_counter_word(start, (size_t)(end - start)) &&
           !(start > label && start[-1] == '/' && start - label > 1 && (start[-2] | 0x20) == 's');
}

static void add_word(words *name, const char *start, size_t length) {
    if (name->count == MOST_WORDS) {
        memmove(name->word, name->word + 1, sizeof name->word - WORD_BYTES);
        name->count--;
    }
    char *word = name->word[name->count++];
    length = length < WORD_BYTES ? length : WORD_BYTES - 1;
    for (size_t i = 0; i < length; i++) {
        word[i] = (char)(start[i] | 0x20);
    }
    word[length] = '\0';
}

/* Splits step_time, stepTime and ms/step alike. A slash becomes "per". */
static void split(words *name, const char *at, const char *end) {
    while (at < end) {
        const char *start = at++;
        while (tc_is_letter(*start) && at < end && tc_is_letter(*at) && !(*at < 'a' && at[-1] >= 'a')) {
            at++;
        }
        if (tc_is_letter(*start)) {
            add_word(name, start, (size_t)(at - start));
        } else if (*start == '/') {
            add_word(name, "per", 3);
        }
    }
}

/* The last phrase of a label, without a logger's words in capitals or brackets before it. */
static const char *start_of_name(const char *label, const char *end) {
    const char *start = end;
    int depth = 0, spaces = 0;
    for (; start > label; start--) {
        char byte = start[-1];
        depth += (byte == ')' || byte == ']') - (byte == '(' || byte == '[');
        bool parts = byte == ' ' &&
                     (start - 1 == label || !(tc_is_letter(start[-2]) || start[-2] == '.') || ++spaces > 4);
        if (depth < 0 || parts || strchr(",;|:=\"'{}\t<>", byte) || (depth > 0 && end - start > 12)) {
            break;
        }
    }
    return start;
}

bool tc_is_chore_word(const char *word) {
    static const char *const starts[] = {"valid", "eval", "test", "saving", "save", "checkpoint", "ckpt"};
    for (size_t i = 0; i < TC_COUNT_OF(starts); i++) {
        if (*starts[i] == (*word | 0x20) && strncasecmp(word, starts[i], strlen(starts[i])) == 0) {
            return true;
        }
    }
    return ((*word | 0x20) == 'v' || (*word | 0x20) == 'd') &&
           (strncasecmp(word, "val", 3) == 0 || strncasecmp(word, "dev", 3) == 0) &&
           !(word[3] >= 'a' && word[3] <= 'z');
}

/* Whichever comes first decides: "loss 2.1 val_loss 2.3" is training, and "val loss 2.3" is not. */
bool tc_tells_of_chore(const char *line, const char *end) {
    bool counted = false;
    for (const char *at = line; at < end; at++) {
        if (!tc_is_letter(*at)) {
            continue;
        }
        const char *word = at;
        while (tc_is_letter(at[1])) {
            at++;
        }
        if (((*word | 0x20) == 'l' && strncasecmp(word, "loss", 4) == 0) ||
            (counted && at - word == 3 && strncasecmp(word, "time", 4) == 0)) {
            return false;
        }
        counted = counted || ((*word | 0x20) == 'e' && strncasecmp(word, "epoch", 5) == 0);
        /* A file's name is the logger's doing. */
        if (at - word >= 2 && tc_is_chore_word(word) && !tc_starts_with(at + 1, ".py")) {
            return !strcasestr(at, "train_loss") && !strcasestr(at, "train loss") &&
                   !strcasestr(at, "train/loss");
        }
    }
    return false;
}

bool tc_tells_of_preparing(const char *line, const char *end) {
    words all = {0};
    split(&all, line, end);
    return has_any(&all,
                   " load loaded loading download downloaded downloading tokenized tokenizing preprocessed "
                   "preprocessing processed caching cached prefetched fetched indexed wrote read uploaded "
                   "retry retrying generating generated sampling inference ");
}

static tc_counts_what counter_in(const char *word) {
    return tc_counter_word(word, strlen(word));
}

static tc_counts_what counts_by_name(const words *name) {
    size_t last = name->count - 1;
    last -= last > 0 && is_in(" idx index num no nr number count id ", name->word[last]);
    last -= last > 0 && is_in(" train training ", name->word[last]) && counter_in(name->word[last - 1]);
    /* "step/max_steps: 10/900" names both figures. */
    if (last > 2 && is_in(" max total ", name->word[last - 1]) && strcmp(name->word[last - 2], "per") == 0) {
        last -= 3;
    }
    tc_counts_what counts = counter_in(name->word[last]);
    const char *before = last > 0 ? name->word[last - 1] : "";
    if (!counts) {
        return strcmp(name->word[last], "e") == 0 && last == 0          ? TC_COUNTS_EPOCHS
               : has_any(name, NO_COUNTER TIME ALL LEFT TOKENS SAMPLES) ? TC_COUNTS_NOTHING
                                                                        : TC_COUNTS_UNNAMED;
    }
    if (is_in(" best warmup skipped nan max accum accumulation of ", before) || tc_is_chore_word(before) ||
        (strcmp(before, "per") == 0 &&
         (last < 2 || !is_in(" train trainer training global optim progress ", name->word[last - 2])))) {
        return strcmp(before, "of") == 0 ? counts : TC_COUNTS_NOTHING;
    }
    return counts == TC_COUNTS_EPOCHS                            ? counts
           : is_in(" global optimizer optim opt total ", before) ? TC_COUNTS_UPDATES
           : is_in(" micro mini local ", before)                 ? TC_COUNTS_BATCHES
                                                                 : counts;
}

bool tc_heading_counts(const char *heading, const char *end) {
    words name = {0};
    split(&name, heading, end);
    tc_counts_what counts = name.count > 0 && name.count < 5 ? counts_by_name(&name) : TC_COUNTS_NOTHING;
    return counts != TC_COUNTS_NOTHING &&
           (counts != TC_COUNTS_UNNAMED || is_in(" loss ", name.word[name.count - 1]));
}

static double unit_in(const char *word) {
    return strlen(word) == 1 && *word != 's' && *word != 'h' ? NAN : tc_time_unit_s(word, strlen(word));
}

static tc_work work_in(const words *name) {
    return has_any(name, TOKENS) ? TC_WORK_TOKENS : has_any(name, SAMPLES) ? TC_WORK_SAMPLES : TC_WORK_NONE;
}

/* "it/s", "steps_per_second" or "tokens/sec". */
static bool read_rate(tc_meaning *out, const words *name) {
    for (size_t i = 1; i < name->count; i++) {
        if (strcmp(name->word[i - 1], "per") == 0 && !isnan(unit_in(name->word[i])) && i > 1 &&
            !is_in(" perf time timing train throughput speed ", name->word[i - 2])) {
            out->unit_s = unit_in(name->word[i]);
            out->per = counter_in(name->word[i - 2]);
            out->times = out->per > TC_COUNTS_EPOCHS ? TC_TIMES_STEP_RATE
                         : out->work                 ? TC_TIMES_WORK_RATE
                                                     : TC_TIMES_PART;
            return true;
        }
    }
    if (has_any(name, " ups its itps tps wps ips ")) {
        out->unit_s = 1;
        out->times = out->work ? TC_TIMES_WORK_RATE : TC_TIMES_STEP_RATE;
    }
    return out->times != TC_TIMES_NOTHING;
}

static void read_duration(tc_meaning *out, const words *name, bool is_time) {
    bool chore = false, of_several = false;
    for (size_t i = 0; i < name->count; i++) {
        const char *word = name->word[i];
        /* "min" after a time is its unit, and before one the least. */
        bool may_be_unit = i > 0 || strcmp(word, "min") != 0;
        out->unit_s = isnan(out->unit_s) && may_be_unit ? unit_in(word) : out->unit_s;
        out->per = counter_in(word) ? counter_in(word) : out->per;
        chore = chore || tc_is_chore_word(word);
        of_several = of_several || (counter_in(word) > TC_COUNTS_EPOCHS && tc_ends_with(word, "s"));
    }
    bool timely = has_any(name, TIME LEFT " elapsed wall walltime wallclock runtime uptime since ") ||
                  (!isnan(out->unit_s) && out->per);
    /* "The last step" is one step, and "the last 10 steps" all since the line before. */
    bool of_one = out->per && !of_several;
    out->times = !is_time && !timely                ? TC_TIMES_NOTHING
                 : has_any(name, LEFT)              ? TC_TIMES_LEFT
                 : chore                            ? TC_TIMES_PAUSE
                 : has_any(name, PART) || out->work ? TC_TIMES_PART
                 : (has_any(name, LAP) && !of_one) || (of_several && !has_any(name, " total ")) ? TC_TIMES_LAP
                 : out->per == TC_COUNTS_EPOCHS                   ? TC_TIMES_EPOCH
                 : out->per || has_any(name, " latency " AVERAGE) ? TC_TIMES_STEP
                 : has_any(name, ALL)                             ? TC_TIMES_ALL
                                                                  : TC_TIMES_SOMETHING;
}

tc_meaning tc_meaning_of(const tc_figure *figure, const char *after) {
    tc_meaning out = {.unit_s = figure->form == TC_FORM_NUMBER ? NAN : 1};
    bool heads_column = figure->label_end != figure->start;
    const char *label = figure->label + (heads_column && *figure->label == '"');
    out.name_end = end_of_name(label, figure->label_end);
    out.name = heads_column ? label : start_of_name(label, out.name_end);
    words name = {0}, unit = {0};
    split(&name, out.name, figure->is_total ? out.name : out.name_end);
    split(&unit, figure->end, figure->form == TC_FORM_STAMP ? figure->end : figure->unit_end);
    size_t letters = 0;
    for (after += *after == ' '; tc_is_letter(after[letters]);) {
        letters++;
    }
    words trailing = {0};
    split(&trailing, after, after + letters);
    bool starts_label = *tc_skip_spaces(after + letters) == ':' || after[letters] == '=' ||
                        after[letters] == '_' || tc_is_digit(*tc_skip_spaces(after + letters));
    if (trailing.count > 0 && !starts_label && !heads_column && unit.count == 0 &&
        (has_any(&trailing, " elapsed remaining left ") || name.count == 0 ||
         (counter_in(trailing.word[0]) && after[letters - 1] == 's' && figure->resolution == 1))) {
        name = trailing;
        out.name = out.name_end;
    }
    out.named = name.count > 0;
    out.work = work_in(unit.count > 0 ? &unit : &name);
    out.is_speed = has_any(&name, " speed rate throughput pace in at ") && !has_any(&name, " learning ");
    out.averaged = has_any(&name, AVERAGE);
    out.is_loss =
        has_any(&name, " loss losses nll ppl perplexity acc accuracy reward mse bpb xent ce err error ");
    if (figure->form == TC_FORM_NUMBER && unit.count > 0) {
        if (!read_rate(&out, &unit)) {
            out.times = TC_TIMES_PART;
        }
    } else if (figure->form != TC_FORM_NUMBER || !read_rate(&out, &name)) {
        split(&name, figure->end, figure->form == TC_FORM_STAMP ? figure->end : figure->unit_end);
        read_duration(&out, &name, figure->form != TC_FORM_NUMBER);
    }
    out.times =
        out.is_loss && figure->form == TC_FORM_NUMBER && unit.count == 0 ? TC_TIMES_NOTHING : out.times;
    if (figure->form == TC_FORM_NUMBER && !out.times && !figure->is_total && !out.is_loss) {
        out.counts = name.count > 0 ? counts_by_name(&name) : TC_COUNTS_UNNAMED;
        out.is_total_steps = out.per > TC_COUNTS_EPOCHS && has_any(&name, " total max ");
    }
    return out;
}
