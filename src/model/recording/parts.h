/* What the reader of recordings is made of. */
#ifndef TC_MODEL_RECORDING_PARTS_H
#define TC_MODEL_RECORDING_PARTS_H

#include "model/recording/recording.h"

typedef struct tc_operands {
    const tc_recorded_tensor **items;
    int count;
} tc_operands;

/* Fills an operator that has its name. False if its tensors are not what that operator takes. */
bool tc_size_operator(tc_recorded_operator *op, tc_operands inputs, tc_operands outputs,
                      const json_t *settings);

/* Sets the events' live_at_peak too. */
tc_status tc_replay_step(tc_recorded_memory *out, tc_recorded_run *run, tc_recorded_list held,
                         tc_recorded_list events, tc_error *err);

/* What the user should know of a run: guesses, operators without a rule, memory that grows. */
void tc_note_recorded_run(json_t *notes, const tc_recorded_run *run);

#endif
