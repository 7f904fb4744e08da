#include "pilot/logs/bar.h"

#include "base/scan.h"

#include <math.h>
#include <string.h>

static double scan_scaled(const char **cursor) {
    double value = tc_scan_number(cursor);
    double scale = **cursor == 'k' ? 1e3 : **cursor == 'M' ? 1e6 : **cursor == 'G' ? 1e9 : 1;
    *cursor += scale > 1;
    return value * scale;
}

/* "3/12", "3/?" or "3it", which ends at `end`. */
static bool scan_counts(tc_drawn_bar *out, const char *text, const char *end) {
    const char *start = end;
    while (start > text && start[-1] != ' ' && start[-1] != '|') {
        start--;
    }
    const char *at = start;
    out->done = scan_scaled(&at);
    if (!(out->done >= 0)) {
        return false;
    }
    out->total = *at++ == '/' ? scan_scaled(&at) : NAN;
    const char *bar = memchr(text, '|', (size_t)(start - text)), *label_end = bar ? bar : start;
    while (label_end > text && label_end[-1] == ' ') {
        label_end--;
    }
    if (label_end > text && label_end[-1] == '%') {
        for (label_end--; label_end > text && tc_is_digit(label_end[-1]);) {
            label_end--;
        }
    }
    out->label = text;
    out->label_length = (size_t)(label_end - text);
    return true;
}

/* "3.23it/s", "1.20s/batch" or "?it/s". */
static bool scan_rate(tc_drawn_bar *out, const char **cursor) {
    const char *at = tc_skip_spaces(*cursor), *start = at;
    double rate = tc_number_at(at), scaled = scan_scaled(&at);
    at = tc_skip_spaces(at);
    size_t length = strcspn(at, ",[]");
    const char *slash = memchr(at, '/', length);
    if (!slash || slash + 1 == at + length) {
        return false;
    }
    bool inverse = slash == at + 1 && *at == 's';
    out->each_s = !(rate > 0) ? NAN : inverse ? scaled : 1 / scaled;
    out->each_rounding = 0.005 / rate;
    out->counts_bytes = slash > start && slash[-1] == 'B';
    *cursor = at + length;
    return true;
}

bool tc_bar_scan(tc_drawn_bar *out, const char **cursor) {
    const char *text = *cursor;
    for (const char *open = text; (open = strchr(open, '[')); open++) {
        const char *at = open + 1;
        if (open == text || open[-1] != ' ' || isnan(out->elapsed_s = tc_scan_clock(&at)) ||
            (*at != '<' && *at != ',')) {
            continue;
        }
        at += strcspn(at, ",[]");
        if (*at++ != ',' || !scan_rate(out, &at) || !scan_counts(out, text, open - 1)) {
            continue;
        }
        const char *close = strchr(at, ']');
        out->postfix = at;
        out->postfix_length = close ? (size_t)(close - at) : strlen(at);
        out->cut = !close;
        *cursor = at + out->postfix_length + !out->cut;
        return true;
    }
    return false;
}

double tc_bar_seconds(const tc_drawn_bar *bar, double steps, double *rounding_s) {
    double seconds = steps * bar->each_s, rounding = seconds * bar->each_rounding;
    bool finer =
        rounding < 0.5 && seconds >= bar->elapsed_s - rounding && seconds < bar->elapsed_s + 1 + rounding;
    *rounding_s = finer ? rounding : 1;
    return finer ? seconds : bar->elapsed_s;
}
