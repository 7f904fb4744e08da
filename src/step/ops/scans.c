/* Scans, short convolutions and sparse attention's indexer. */
#include "step/lowering.h"

void tc_lower_selective_scan(tc_lowering *l, const tc_op *op, tc_role *role) {
    tc_lower_unknown(l, op, role);
}

void tc_lower_chunk_scan(tc_lowering *l, const tc_op *op, tc_role *role) {
    tc_lower_unknown(l, op, role);
}

void tc_lower_delta_rule(tc_lowering *l, const tc_op *op, tc_role *role) {
    tc_lower_unknown(l, op, role);
}

void tc_lower_linear_attention(tc_lowering *l, const tc_op *op, tc_role *role) {
    tc_lower_unknown(l, op, role);
}

void tc_lower_short_conv(tc_lowering *l, const tc_op *op, tc_role *role) {
    tc_lower_unknown(l, op, role);
}

void tc_lower_indexer(tc_lowering *l, const tc_op *op, tc_role *role) {
    tc_lower_unknown(l, op, role);
}
