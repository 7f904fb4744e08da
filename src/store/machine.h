/* This machine, probed once a session. */
#ifndef TC_STORE_MACHINE_H
#define TC_STORE_MACHINE_H

#include "base/session.h"
#include "base/units.h"
#include "hardware/catalog.h"
#include "hardware/local.h"

typedef struct tc_machine {
    tc_cpu cpu;
    tc_device cpu_device;
    const char *gpu_name; /* of the first visible GPU, as its driver gives it; NULL without one */
    bool gpu_in_doubt;    /* CUDA may take another card for the first */
    tc_label hardware;    /* the same on machines with the same CPU, usable cores and GPU */
    json_t *description;  /* {hardware, cpu, system, gpus}, naming no user or host; do not change it */
} tc_machine;

tc_status tc_session_machine(const tc_machine **out, tc_session *session, tc_error *err);

/* A new array: the fields of `gpus` in the description. */
json_t *tc_default_gpu_fields(void);

/* The device of such a name: the GPU's row of the table if there is a GPU, else the CPU. */
tc_status tc_session_local_device(const tc_device **out, tc_session *session, const char *name, json_t *notes,
                                  tc_error *err);

#endif
