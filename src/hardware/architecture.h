/* What a data sheet does not say about a chip: its kernels, formats and topology. */
#ifndef TC_HARDWARE_ARCHITECTURE_H
#define TC_HARDWARE_ARCHITECTURE_H

#include <stdbool.h>

typedef enum {
    TC_VENDOR_NVIDIA,
    TC_VENDOR_AMD,
    TC_VENDOR_GOOGLE,
    TC_VENDOR_CPU,
    TC_VENDOR_INTEL,
    TC_VENDOR_APPLE,
    TC_VENDOR_OTHER
} tc_vendor;

/* Whose kernels run on it. Each has coefficients of its own. */
typedef enum { TC_CUDA, TC_CDNA, TC_RDNA, TC_TPU, TC_GAUDI, TC_METAL, TC_LIBRARY_COUNT } tc_library;

/* What sets the energy of a FLOP on CUDA chips, and so their rate at the power limit. */
typedef enum { TC_12NM_OR_OLDER, TC_7NM, TC_4NM, TC_4NM_BLACKWELL } tc_silicon;

typedef struct tc_architecture {
    const char *name;          /* a sheet's architecture holds this word */
    const char *device_prefix; /* the row is only for devices whose names start so; or NULL */
    tc_vendor vendor;
    tc_library library;
    tc_silicon silicon;
    int flash; /* the newest FlashAttention, or its like, that runs on it */

    double tile;         /* the side that its matrix units pad a matmul to; 0 for a GPU's 64 */
    double cache_mib;    /* of its largest chip's L2, for a sheet that states none; or AMD's Infinity Cache */
    double host_gb_s;    /* its slot, one way */
    double usable_share; /* of memory that it shares with the host; 0 if the memory is its own */
    double node_devices; /* that its fabric can join; 0 for the usual 8 or 16 */
    double torus_axes;   /* of that fabric, with a link each way along each; 0 if it is switched */
    double network_gbps; /* for each device, in clusters built for it */

    bool mesh;       /* its fabric has a link to each peer, so that a small group leaves the others idle */
    bool gddr_only;  /* the row is only for devices without stacked memory */
    bool unmeasured; /* no source timed a chip like it */
    bool needs_alignment;   /* sizes that are no whole 16-byte words leave the tensor cores */
    bool shared_fp32_lanes; /* half its fp32 lanes also do the integer work */
    bool starved_fp32;      /* its schedulers cannot keep the fp32 lanes busy */
    bool fp32_as_bf16;      /* fp32 matmuls run as bf16 by default */
    bool block_scaling;     /* MXFP8 and 4-bit floats */
    bool stepwise_rnn;      /* it has no persistent recurrent kernels */
    bool old_host;          /* it sits in a machine from before 2020 */
    bool takes_bridge;      /* its larger PCIe cards take an NVLink bridge */
} tc_architecture;

/* The first row that suits the device, or NULL. */
const tc_architecture *tc_architecture_find(const char *name, const char *device, bool stacked_memory);

#endif
