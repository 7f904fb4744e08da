/* Accelerators and processors, as their data sheets describe them. */
#ifndef TC_HARDWARE_DEVICE_H
#define TC_HARDWARE_DEVICE_H

#include "base/json.h"
#include "hardware/architecture.h"

/* Rates are a second, in FLOPs and bytes. A rate of 0 means that the part lacks the feature. Every other
 * figure is positive: the loader works out or assumes what the table leaves empty. */
typedef struct tc_device {
    const char *name;
    const char *architecture;
    tc_vendor vendor;
    tc_architecture design;           /* its row, or that of the chip that it most resembles */
    double multiprocessors, clock_hz; /* a CPU's cores */
    double fp64, fp32;                /* without tensor cores; fp32 is always positive */
    double tf32, fp16, bf16, fp8;     /* dense, on tensor cores */
    double memory_bytes;              /* nominal */
    double bandwidth;                 /* of that memory */
    double cache_bytes;               /* of the L2; 0 if unknown */
    double power_w;
    double rated_w; /* the same, but NaN where nothing is known of what it draws */
    const char *link;
    double link_rate;             /* to a peer, one way */
    double host_rate;             /* to the host, one way */
    bool fabric;                  /* peers are joined by NVLink or the like, not PCIe */
    bool hbm;                     /* stacked memory, not GDDR */
    bool consumer;                /* GeForce or Titan: no peer-to-peer copies, no ECC */
    bool inline_ecc;              /* a server card with GDDR, which gives a sixteenth of it to ECC */
    const struct tc_sheet *sheet; /* the figures as they were stated; NULL for this machine's CPU */
} tc_device;

#endif
