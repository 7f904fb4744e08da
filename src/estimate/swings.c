#include "estimate/swings.h"

#include <math.h>

#define LEAST_SWING 0.1          /* of log time or memory; less is within the forecast's own error */
#define PLAIN_ETHERNET_GBPS 25.0 /* what a node without InfiniBand or the like commonly has */

/* Each changes `job`, which has only the user's keys, and says whether the case applies. */
typedef bool alternative(tc_job *job, const tc_job *used, const tc_scenario *scenario);

static bool is_mixed(const tc_job *job) {
    return job->precision == TC_AMP_BF16 || job->precision == TC_AMP_FP16;
}

static bool in_fp32(tc_job *job, const tc_job *used, const tc_scenario *scenario) {
    (void)scenario;
    bool open = !job->precision && used->precision != TC_FP32 && !used->weight_bits;
    job->precision = TC_FP32;
    return open;
}

static bool in_pure_bf16(tc_job *job, const tc_job *used, const tc_scenario *scenario) {
    bool open = !job->precision && used->precision == TC_AMP_BF16 && !used->weight_bits &&
                scenario->graph->tokens > 0;
    job->precision = TC_BF16;
    return open;
}

static bool with_upcast_base(tc_job *job, const tc_job *used, const tc_scenario *scenario) {
    (void)scenario;
    bool open = used->lora_rank > 0 && !used->upcast_base && !TC_JOB_STATES(job, upcast_base) &&
                !TC_JOB_STATES(job, half_weights) && (is_mixed(used) || used->weight_bits);
    TC_JOB_SET(job, upcast_base, true);
    return open;
}

static bool without_checkpointing(tc_job *job, const tc_job *used, const tc_scenario *scenario) {
    (void)scenario;
    bool open = !job->recompute && used->recompute != TC_NO_RECOMPUTE;
    job->recompute = TC_NO_RECOMPUTE;
    return open;
}

static bool with_adamw(tc_job *job, const tc_job *used, const tc_scenario *scenario) {
    (void)scenario;
    bool open = !job->optimizer && used->optimizer != TC_ADAMW;
    job->optimizer = TC_ADAMW;
    return open;
}

static bool on_ethernet(tc_job *job, const tc_job *used, const tc_scenario *scenario) {
    (void)scenario;
    bool open = job->network_gbps == 0 && used->network_gbps > PLAIN_ETHERNET_GBPS;
    job->network_gbps = PLAIN_ETHERNET_GBPS;
    return open;
}

static bool channels_last(tc_job *job, const tc_job *used, const tc_scenario *scenario) {
    bool open = !job->memory_format && used->memory_format == TC_CONTIGUOUS && scenario->graph->tokens == 0;
    job->memory_format = TC_CHANNELS_LAST;
    return open;
}

static bool compiled(tc_job *job, const tc_job *used, const tc_scenario *scenario) {
    (void)scenario;
    bool open = !used->compile && !TC_JOB_STATES(job, compile) && !used->weight_bits;
    TC_JOB_SET(job, compile, true);
    return open;
}

static const struct {
    const char *key, *when;
    alternative *change;
    bool likely; /* a user may well run this without knowing; the others are chosen on purpose */
} alternatives[] = {
    {"precision", "mixed precision is not switched on", in_fp32, true},
    {"precision", "the weights and the optimizer's state are in bf16", in_pure_bf16, true},
    {"upcast_base", "the frozen weights that are not quantized are in fp32", with_upcast_base, true},
    {"recompute", "activation checkpointing is off", without_checkpointing, true},
    {"optimizer", "the optimizer is AdamW", with_adamw, true},
    {"network_gbps", "the nodes have only 25 Gb/s Ethernet", on_ethernet, true},
    {"memory_format", "the model is in channels_last", channels_last},
    {"compile", "the model is compiled", compiled}};

static void rank(tc_swings *swings, const tc_swing *swing) {
    size_t at = swings->count;
    for (; at > 0 && swing->weight > swings->items[at - 1].weight; at--) {
        swings->items[at] = swings->items[at - 1];
    }
    swings->items[at] = *swing; /* perhaps the spare place past the end */
    swings->count += swings->count < TC_MOST_SWINGS;
}

void tc_find_swings(tc_swings *out, const tc_scenario *placed, const tc_job *stated, const tc_time *time,
                    const tc_memory *memory) {
    enum { FLIP_WEIGHT = 1000 }; /* more than the log of any ratio */
    out->count = 0;
    for (size_t i = 0; !placed->recording && i < TC_COUNT_OF(alternatives); i++) {
        tc_scenario other = *placed;
        tc_time then;
        tc_memory room;
        other.job = *stated;
        other.job.batch_size = placed->job.batch_size;
        if (!alternatives[i].change(&other.job, &placed->job, placed) ||
            tc_scenario_resolve(&other, NULL, NULL) != TC_OK ||
            tc_forecast_time(&then, &other, NULL) != TC_OK ||
            tc_forecast_memory(&room, &other, NULL) != TC_OK) {
            continue;
        }
        tc_swing swing = {alternatives[i].key,
                          alternatives[i].when,
                          other.job,
                          then.step_s / time->step_s,
                          room.needed_bytes,
                          room.fits,
                          alternatives[i].likely && room.fits != memory->fits};
        swing.weight = FLIP_WEIGHT * swing.flips +
                       fmax(fabs(log(swing.time_ratio)), fabs(log(room.needed_bytes / memory->needed_bytes)));
        if (swing.weight >= LEAST_SWING) {
            rank(out, &swing);
        }
    }
}
