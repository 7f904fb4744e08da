/* A training loss that is no longer a number. One that comes back, as after an overflow in fp16, is none. */
#include "pilot/logs/format.h"

#include <string.h>
#include <strings.h>

typedef struct {
    bool diverged;
} state;

/* A loss on held-out data is NaN when there is none, and the best so far starts at infinity. */
static bool is_training_loss(const char *text, const char *loss) {
    static const char *const others[] = {"val", "eval", "test", "dev", "best", "min", "lowest"};
    const char *name = loss - (loss > text && loss[-1] == ' ');
    while (name > text && (tc_is_letter(name[-1]) || name[-1] == '_' || name[-1] == '/')) {
        name--;
    }
    for (size_t i = 0; i < TC_COUNT_OF(others); i++) {
        if (strncasecmp(name, others[i], strlen(others[i])) == 0) {
            return false;
        }
    }
    return true;
}

static void follow(tc_reading *reading) {
    state *run = reading->state;
    const char *text = reading->line->text;
    for (const char *loss = text; (loss = strcasestr(loss, "loss")); loss++) {
        const char *at = loss + strlen("loss");
        at += tc_starts_with(at, "_step") ? strlen("_step") : 0;
        at += strspn(at, "'\" :=-");
        bool broken =
            (strncasecmp(at, "nan", 3) == 0 || strncasecmp(at, "inf", 3) == 0) && !tc_is_letter(at[3]);
        if ((broken || tc_is_digit(*at)) && is_training_loss(text, loss)) {
            run->diverged = broken;
            break; /* the first on a line is the current one; a mean may follow */
        }
    }
    reading->following = run->diverged;
}

static void take_loss(tc_reading *reading, tc_pattern *match) {
    (void)match;
    follow(reading);
}

static void finish(tc_reading *reading) {
    if (((state *)reading->state)->diverged) {
        reading->name = "a diverged loss";
        tc_observed_set_detail(reading->observed, "diverged", json_true());
    }
}

#define BROKEN_LOSS "(?i)loss\\S* ?\\W{0,3}(?:nan|inf)\\b"

static const tc_log_rule rules[] = {{" nan", BROKEN_LOSS, take_loss},
                                    {"=nan", BROKEN_LOSS, take_loss},
                                    {"'nan", BROKEN_LOSS, take_loss},
                                    {":nan", BROKEN_LOSS, take_loss},
                                    {" inf", BROKEN_LOSS, take_loss},
                                    {"=inf", BROKEN_LOSS, take_loss},
                                    {""}};

const tc_log_format tc_log_divergence = {rules, sizeof(state), NULL, follow, finish};
