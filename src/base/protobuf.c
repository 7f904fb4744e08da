#include "base/protobuf.h"

#include <string.h>

static bool damage(tc_wire *message) {
    *message->damaged = true;
    message->size = 0;
    return false;
}

static bool take_number(tc_wire *message, tc_wire_type type, int64_t *out) {
    bool varint = type == TC_WIRE_VARINT;
    size_t most = varint ? 10 : type == TC_WIRE_FIXED64 ? 8 : 4;
    uint64_t value = 0;
    for (size_t i = 0; i < most && i < message->size; i++) {
        uint64_t byte = message->at[i];
        value |= varint ? (byte & 0x7F) << (7 * i) : byte << (8 * i);
        if (varint ? byte < 0x80 : i + 1 == most) {
            message->at += i + 1;
            message->size -= i + 1;
            *out = (int64_t)value;
            return true;
        }
    }
    return damage(message);
}

bool tc_wire_next(tc_wire *message, tc_wire_field *field) {
    int64_t tag, size;
    if (message->size == 0 || !take_number(message, TC_WIRE_VARINT, &tag)) {
        return false;
    }
    *field = (tc_wire_field){(uint64_t)tag >> 3, (tc_wire_type)(tag & 7), .bytes.damaged = message->damaged};
    if (field->number == 0 || (field->type > TC_WIRE_BYTES && field->type != TC_WIRE_FIXED32)) {
        return damage(message);
    }
    if (field->type != TC_WIRE_BYTES) {
        return take_number(message, field->type, &field->value);
    }
    if (!take_number(message, TC_WIRE_VARINT, &size) || (uint64_t)size > message->size) {
        return damage(message);
    }
    field->bytes.at = message->at;
    field->bytes.size = (size_t)size;
    message->at += size;
    message->size -= (size_t)size;
    return true;
}

bool tc_wire_next_of(tc_wire *message, uint64_t number, tc_wire *bytes) {
    for (tc_wire_field field; tc_wire_next(message, &field);) {
        if (field.number == number) {
            *bytes = field.bytes;
            return true;
        }
    }
    return false;
}

tc_wire_field tc_wire_find(tc_wire message, uint64_t number) {
    for (tc_wire_field field; tc_wire_next(&message, &field);) {
        if (field.number == number) {
            return field;
        }
    }
    return (tc_wire_field){.bytes.damaged = message.damaged};
}

size_t tc_wire_count(tc_wire message, uint64_t number) {
    size_t count = 0;
    for (tc_wire bytes; tc_wire_next_of(&message, number, &bytes);) {
        count++;
    }
    return count;
}

size_t tc_wire_numbers(int64_t *out, size_t capacity, tc_wire message, uint64_t number, tc_wire_type type) {
    size_t count = 0;
    for (tc_wire_field field; tc_wire_next(&message, &field);) {
        bool single = field.type != TC_WIRE_BYTES;
        while (field.number == number &&
               (single || (field.bytes.size > 0 && take_number(&field.bytes, type, &field.value)))) {
            if (count == capacity) {
                return capacity + 1;
            }
            out[count++] = field.value;
            single = false;
        }
    }
    return count;
}

bool tc_wire_equal(tc_wire a, tc_wire b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.at, b.at, a.size) == 0);
}

bool tc_wire_is(tc_wire bytes, const char *text) {
    return tc_wire_equal(bytes, (tc_wire){(const unsigned char *)text, strlen(text)});
}
