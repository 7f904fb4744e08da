/* Programs that start their own workers, and so must not run under torchrun. */
#ifndef TC_REPORT_LAUNCHERS_H
#define TC_REPORT_LAUNCHERS_H

#include "base/json.h"

typedef struct tc_launcher_program {
    const char *name;
    bool joins;  /* it finds the other nodes by itself, or from NNODES, NODE_RANK, MASTER_ADDR and PET_* */
    bool trains; /* it is a trainer's own command, and no general launcher */
} tc_launcher_program;

/* The one that a command's words run, past variables, `env`, `uv run` and `python -m`; NULL if none. */
const tc_launcher_program *tc_launcher_in(const json_t *words);

/* Whether the words tell their launcher about other nodes. */
bool tc_words_name_nodes(const json_t *words);

#endif
