#include "step/step.h"

#include <stdlib.h>
#include <string.h>

/* Enough for a transformer, so that most steps allocate each list once. */
enum { FIRST_KERNELS = 192, FIRST_ALLOCATIONS = 384, FIRST_RUNS = 24 };

#define HAS_ROOM(step, list, first)                                                                          \
    ((step)->list.count < (step)->list.capacity ||                                                           \
     !((step)->failed |= !tc_reserve(&(step)->list.items, &(step)->list.capacity,                            \
                                     (step)->list.count + (first), sizeof *(step)->list.items)))

void tc_step_free(tc_step *step) {
    free(step->phases.items);
    free(step->kernels.items);
    free(step->kernel_runs.items);
    free(step->allocations.items);
    free(step->memory_runs.items);
}

void tc_step_phase(tc_step *step, tc_phase phase) {
    if (HAS_ROOM(step, phases, FIRST_RUNS)) {
        step->phases.items[step->phases.count++] = phase;
    }
}

void tc_step_kernel_run(tc_step *step, const char *name, tc_section section, double repeat) {
    if (step->wants & TC_WANTS_KERNELS && HAS_ROOM(step, kernel_runs, FIRST_RUNS)) {
        step->kernel_runs.items[step->kernel_runs.count++] =
            (tc_run_of){name, step->kernels.count, 0, repeat, section, .phase = (int)step->phases.count - 1};
    }
}

void tc_step_memory_run(tc_step *step, const char *name, tc_section section, double repeat, tc_pass pass) {
    if (step->wants & TC_WANTS_MEMORY && HAS_ROOM(step, memory_runs, FIRST_RUNS)) {
        step->memory_runs.items[step->memory_runs.count++] =
            (tc_run_of){name, step->allocations.count, 0, repeat, section, pass, (int)step->phases.count - 1};
    }
}

tc_kernel *tc_step_kernel(tc_step *step) {
    tc_kernel *kernel = &step->spare;
    if (step->kernel_runs.count > 0 && HAS_ROOM(step, kernels, FIRST_KERNELS)) {
        step->kernel_runs.items[step->kernel_runs.count - 1].count++;
        kernel = &step->kernels.items[step->kernels.count++];
    }
    memset(kernel, 0, sizeof *kernel);
    return kernel;
}

bool tc_step_grow_allocations(tc_step *step) {
    return step->memory_runs.count > 0 && HAS_ROOM(step, allocations, FIRST_ALLOCATIONS);
}

double tc_kernel_flops(const tc_kernel *kernel) {
    const tc_matmul *m = &kernel->matmul;
    const tc_convolution *c = &kernel->convolution;
    const tc_fused_attention *a = &kernel->attention;
    switch (kernel->kind) {
    case TC_KERNEL_MATMUL:
        return 2 * m->count * m->rows * m->columns * m->depth;
    case TC_KERNEL_CONVOLUTION:
        return 2 * c->pixels * c->groups * c->inputs * c->outputs * c->taps;
    case TC_KERNEL_ATTENTION:
        return 2 * a->heads * a->queries * a->keys * (a->key_width + a->value_width) *
               (a->gradient ? TC_FLASH_BACKWARD : 1);
    case TC_KERNEL_OPERATOR:
        return kernel->whole.flops;
    default:
        return 0;
    }
}
