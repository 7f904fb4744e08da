/* This machine's processor and memory, as far as this process may use them. store/machine.h adds the GPUs. */
#ifndef TC_HARDWARE_LOCAL_H
#define TC_HARDWARE_LOCAL_H

#include "hardware/device.h"

typedef struct tc_cpu {
    char model[128], architecture[80];
    const char *vectors;    /* the widest kind: "avx512", "avx2", "avx", "neon" or "sse" */
    double flops_per_cycle; /* of one core, in fp32 */
    double clock_hz;        /* NaN if the system does not say */
    double cores, cores_total;
    double threads; /* that a framework computes with: one a physical core, or OMP_NUM_THREADS */
    double memory_bytes, memory_total_bytes;
    const char *cores_limit, *memory_limit; /* "affinity", "cgroup" or "slurm"; NULL for none */
} tc_cpu;

/* `root` goes before /proc and /sys: "" for this machine, or the folder of a recorded one. */
tc_cpu tc_cpu_probe(const char *root);

/* The two are inverses, but for the limits. The second is false if the object lacks a figure. */
json_t *tc_cpu_to_json(const tc_cpu *cpu);
bool tc_cpu_from_json(tc_cpu *out, const json_t *object);

/* The device borrows the CPU's name. */
tc_device tc_cpu_device(const tc_cpu *cpu);

/* {"os", "kernel", "architecture"}, without the host's name. */
json_t *tc_system_to_json(const char *root);

#endif
