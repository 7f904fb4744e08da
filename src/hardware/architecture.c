/* The architectures. A row that narrows another stands above it. */
#include "hardware/architecture.h"

#include "base/text.h"

#include <string.h>

#define BEFORE_AMPERE .needs_alignment = true, .host_gb_s = 16, .old_host = true
#define BLACKWELL .name = "Blackwell", .silicon = TC_4NM_BLACKWELL, .block_scaling = true, .host_gb_s = 63
#define CDNA .vendor = TC_VENDOR_AMD, .library = TC_CDNA, .flash = 2, .mesh = true
#define RDNA .vendor = TC_VENDOR_AMD, .library = TC_RDNA, .host_gb_s = 31

/* Pods, their axes and each chip's share of the data centre's network: Austin and others, How to Scale Your
 * Model (2025). */
#define TPU .vendor = TC_VENDOR_GOOGLE, .library = TC_TPU, .fp32_as_bf16 = true, .flash = 2, .host_gb_s = 16
#define GAUDI .vendor = TC_VENDOR_INTEL, .library = TC_GAUDI, .tile = 256, .flash = 2, .mesh = true

/* Metal's recommendedMaxWorkingSetSize is about three quarters of the machine's memory. */
#define APPLE .vendor = TC_VENDOR_APPLE, .library = TC_METAL, .usable_share = 0.75, .host_gb_s = 31

static const tc_architecture rows[] = {
    {.name = "Kepler", BEFORE_AMPERE, .starved_fp32 = true, .stepwise_rnn = true},
    {.name = "Maxwell", BEFORE_AMPERE, .stepwise_rnn = true},
    {.name = "Pascal", BEFORE_AMPERE, .stepwise_rnn = true},
    {.name = "Volta", BEFORE_AMPERE},
    {.name = "Turing", BEFORE_AMPERE, .flash = 1, .takes_bridge = true},
    {.name = "Ampere",
     .gddr_only = true,
     .silicon = TC_7NM,
     .shared_fp32_lanes = true,
     .flash = 2,
     .host_gb_s = 31,
     .takes_bridge = true},
    {.name = "Ampere",
     .silicon = TC_7NM,
     .flash = 2,
     .host_gb_s = 31,
     .takes_bridge = true,
     .network_gbps = 100},
    {.name = "Ada",
     .cache_mib = 96,
     .silicon = TC_4NM,
     .shared_fp32_lanes = true,
     .flash = 2,
     .host_gb_s = 31},
    {.name = "Hopper",
     .cache_mib = 50,
     .device_prefix = "GH",
     .silicon = TC_4NM,
     .flash = 3,
     .host_gb_s = 450,
     .network_gbps = 400},
    {.name = "Hopper",
     .cache_mib = 50,
     .silicon = TC_4NM,
     .flash = 3,
     .host_gb_s = 63,
     .takes_bridge = true,
     .network_gbps = 400},
    {BLACKWELL, .device_prefix = "DGX-Spark", .shared_fp32_lanes = true, .flash = 2, .usable_share = 0.9,
     .unmeasured = true},
    {BLACKWELL, .gddr_only = true, .shared_fp32_lanes = true, .flash = 2},
    {BLACKWELL, .device_prefix = "GB", .cache_mib = 126, .flash = 3, .node_devices = 72, .network_gbps = 400},
    {BLACKWELL, .cache_mib = 126, .flash = 3, .network_gbps = 400},

    {.name = "CDNA4", CDNA, .block_scaling = true, .host_gb_s = 63, .network_gbps = 400},
    {.name = "CDNA3", CDNA, .host_gb_s = 63, .network_gbps = 400},
    {.name = "CDNA", CDNA, .host_gb_s = 31, .network_gbps = 100},
    {.name = "RDNA2", RDNA, .cache_mib = 128},
    {.name = "RDNA", RDNA, .cache_mib = 80, .shared_fp32_lanes = true, .flash = 1},

    {.name = "TPU v3", TPU, .tile = 128, .node_devices = 1024, .torus_axes = 2, .network_gbps = 25},
    {.name = "TPU v4", TPU, .tile = 128, .node_devices = 4096, .torus_axes = 3, .network_gbps = 50},
    {.name = "TPU v5e", TPU, .tile = 128, .node_devices = 256, .torus_axes = 2, .network_gbps = 25},
    {.name = "TPU v5p", TPU, .tile = 128, .node_devices = 8960, .torus_axes = 3, .network_gbps = 50},
    {.name = "TPU v6e", TPU, .tile = 256, .node_devices = 256, .torus_axes = 2, .network_gbps = 100},
    {.name = "TPU v7", TPU, .tile = 256, .node_devices = 9216, .torus_axes = 3, .network_gbps = 100},

    {.name = "Gaudi2", GAUDI, .host_gb_s = 31, .network_gbps = 300},
    {.name = "Gaudi3", GAUDI, .host_gb_s = 63, .network_gbps = 600},

    {.name = "M1", APPLE},
    {.name = "M2", APPLE},
    {.name = "M3", APPLE},
    {.name = "M4", APPLE},

    {.name = "CPU", .vendor = TC_VENDOR_CPU, .host_gb_s = 16},
};

const tc_architecture *tc_architecture_find(const char *name, const char *device, bool stacked_memory) {
    for (const tc_architecture *row = rows; name && row < rows + TC_COUNT_OF(rows); row++) {
        if (strcasestr(name, row->name) && !(row->gddr_only && stacked_memory) &&
            (!row->device_prefix || tc_starts_with(device, row->device_prefix))) {
            return row;
        }
    }
    return NULL;
}
