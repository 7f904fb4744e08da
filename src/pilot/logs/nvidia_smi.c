/* nvidia-smi --query-gpu=... --format=csv, once or in a loop, with or without units. */
#include "base/random.h"
#include "pilot/logs/columns.h"
#include "pilot/logs/format.h"

#include <stdio.h>
#include <string.h>

enum {
    UUID,
    BUS,
    INDEX,
    SERIAL,
    TIME,
    NAME,
    TOTAL,
    RESERVED,
    USED,
    FREE,
    BUSY,
    POWER,
    MIG,
    MOST_GPUS = 1024
};

static const char *const headings[] = {"uuid|gpu_uuid",
                                       "pci.bus_id|gpu_bus_id",
                                       "index",
                                       "serial|gpu_serial",
                                       "timestamp",
                                       "name|gpu_name",
                                       "memory.total",
                                       "memory.reserved",
                                       "memory.used|used_gpu_memory|used_memory",
                                       "memory.free",
                                       "utilization.gpu",
                                       "power.draw|power.draw.average|power.draw.instant",
                                       "mig.mode.current",
                                       NULL};

#define IN_USE_BYTES (256 * TC_MIB) /* less than any CUDA context */
#define ROUND_S 0.5                 /* the rows of one round come within this of each other */

typedef struct {
    tc_columns table;
    uint64_t ids[MOST_GPUS];
    size_t id_count;
    char name_in_use[96];
    double rows, first_at_s, first_round;
    double busy_sum[2], busy_count[2]; /* of samples without and with a process on the GPU */
} state;

static void count_device(tc_reading *reading) {
    state *smi = reading->state;
    const char *const *cells = smi->table.cells;
    const char *id = *cells[UUID]    ? cells[UUID]
                     : *cells[BUS]   ? cells[BUS]
                     : *cells[INDEX] ? cells[INDEX]
                                     : cells[SERIAL];
    smi->rows++;
    if (!*id) {
        double at_s = smi->rows == smi->first_round + 1 ? tc_moment_at(cells[TIME]) : NAN;
        smi->first_at_s = smi->rows == 1 ? at_s : smi->first_at_s;
        smi->first_round += at_s - smi->first_at_s < ROUND_S;
        return;
    }
    uint64_t hash = tc_hash(TC_HASH_START, id, strlen(id));
    size_t i = 0;
    while (i < smi->id_count && smi->ids[i] != hash) {
        i++;
    }
    if (i == MOST_GPUS) {
        tc_reading_fail(reading, "the log is over the limit of 1,024 GPUs; give that of one node");
    } else if (i == smi->id_count) {
        smi->ids[smi->id_count++] = hash;
    }
}

static void follow(tc_reading *reading) {
    state *smi = reading->state;
    tc_observed *observed = reading->observed;
    const char *const *cells = smi->table.cells;
    if (!strchr(reading->line->text, smi->table.separator) && smi->table.count > 1) {
        return;
    }
    if (tc_columns_split(&smi->table, reading->line->text) != TC_ROW_WHOLE) {
        return;
    }
    double total = tc_bytes_at(cells[TOTAL], TC_MIB), reserved = tc_bytes_at(cells[RESERVED], TC_MIB);
    double used = tc_bytes_at(cells[USED], TC_MIB), busy = tc_number_at(cells[BUSY]),
           power = tc_number_at(cells[POWER]);
    /* What is free tells only where there is no better column, and not if its digits may be cut off. */
    bool cut = reading->line->may_be_cut && smi->table.last_field == FREE && !tc_ends_with(cells[FREE], "B");
    if (!smi->table.has[USED] && !cut) {
        used = total - tc_bytes_at(cells[FREE], TC_MIB) - fmax(0, reserved);
    }
    if (isnan(total) && isnan(used) && isnan(busy) && isnan(power)) {
        return;
    }
    reading->name = "nvidia-smi";
    reading->line->taken = true;
    count_device(reading);
    if (*cells[NAME] && used >= IN_USE_BYTES &&
        strncmp(smi->name_in_use, cells[NAME], sizeof smi->name_in_use - 1) != 0) {
        observed->mixed_gpus = *smi->name_in_use;
        snprintf(smi->name_in_use, sizeof smi->name_in_use, "%s", cells[NAME]);
    }
    /* The card's size is that of the fullest, since a node may also have a small one for its screen. */
    if (isnan(observed->total_gpu_bytes) || used > observed->peak_gpu_bytes) {
        observed->total_gpu_bytes = total;
    }
    if (*cells[NAME] && (!*observed->gpu_name || used > observed->peak_gpu_bytes)) {
        snprintf(observed->gpu_name, sizeof observed->gpu_name, "%s", cells[NAME]);
    }
    observed->driver_reserved_bytes = fmax(observed->driver_reserved_bytes, reserved);
    observed->peak_gpu_bytes = fmax(observed->peak_gpu_bytes, used);
    observed->peak_power_w = fmax(observed->peak_power_w, power);
    observed->mig = *cells[MIG] ? fmax(observed->mig, tc_same_name(cells[MIG], "Enabled")) : observed->mig;
    if (!isnan(busy)) {
        smi->busy_sum[used >= IN_USE_BYTES] += busy;
        smi->busy_count[used >= IN_USE_BYTES]++;
    }
}

static void take_header(tc_reading *reading, tc_pattern *match) {
    (void)match;
    state *smi = reading->state;
    const char *text = reading->line->text;
    if (!strstr(text, "--query") && tc_columns_set_header(&smi->table, text, headings, 1)) {
        reading->following = true;
    }
}

static void finish(tc_reading *reading) {
    state *smi = reading->state;
    int in_use = smi->busy_count[1] > 0;
    reading->observed->gpu_utilization_percent = smi->busy_sum[in_use] / smi->busy_count[in_use];
    reading->observed->gpus = smi->id_count > 0      ? (double)smi->id_count
                              : smi->first_round > 0 ? smi->first_round
                              : smi->rows == 1       ? 1
                                                     : NAN;
    tc_columns_free(&smi->table);
}

static const tc_log_rule rules[] = {{"ory.", "(?i)\\bmemory\\.(?:used|free|total)\\b", take_header},
                                    {"n.gp", "(?i)\\butilization\\.gpu\\b", take_header},
                                    {"r.dr", "(?i)\\bpower\\.draw\\b", take_header},
                                    {"u_me", "(?i)\\bused_gpu_memory\\b", take_header},
                                    {""}};

const tc_log_format tc_log_nvidia_smi = {rules, sizeof(state), .follow = follow, .finish = finish};
