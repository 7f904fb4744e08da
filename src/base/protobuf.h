/* Protocol Buffers' wire format, read in place. A field that is skipped is never touched. */
#ifndef TC_BASE_PROTOBUF_H
#define TC_BASE_PROTOBUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What is left of a message, a string or a packed list. A missing one is empty, and its `at` is NULL. */
typedef struct tc_wire {
    const unsigned char *at;
    size_t size;
    bool *damaged; /* set when bytes do not parse; the whole file shares it */
} tc_wire;

typedef enum { TC_WIRE_VARINT = 0, TC_WIRE_FIXED64 = 1, TC_WIRE_BYTES = 2, TC_WIRE_FIXED32 = 5 } tc_wire_type;

typedef struct tc_wire_field {
    uint64_t number; /* 0 for a missing field */
    tc_wire_type type;
    int64_t value; /* of the types that are numbers */
    tc_wire bytes;
} tc_wire_field;

/* Each takes a field from the message's front. False at its end, or on damage. */
bool tc_wire_next(tc_wire *message, tc_wire_field *field);
bool tc_wire_next_of(tc_wire *message, uint64_t number, tc_wire *bytes);

tc_wire_field tc_wire_find(tc_wire message, uint64_t number);
size_t tc_wire_count(tc_wire message, uint64_t number);

/* A repeated number, packed or not. Returns how many there are, or `capacity` + 1 if there are more. */
size_t tc_wire_numbers(int64_t *out, size_t capacity, tc_wire message, uint64_t number, tc_wire_type type);

bool tc_wire_is(tc_wire bytes, const char *text);
bool tc_wire_equal(tc_wire a, tc_wire b);

#endif
