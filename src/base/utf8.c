#include "base/utf8.h"

#include <string.h>

size_t tc_utf8_next(const char *text, size_t available) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80) {
        return 1;
    }
    size_t length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4 || length > available) {
        return 0;
    }
    uint32_t point = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) {
            return 0;
        }
        point = point << 6 | (bytes[i] & 0x3FU);
    }
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    return point < least[length] || point > 0x10FFFF || (point >= 0xD800 && point < 0xE000) ? 0 : length;
}

size_t tc_utf8_encode(char *out, uint32_t code_point) {
    if (code_point < 0x80) {
        out[0] = (char)code_point;
        return 1;
    }
    size_t length = code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--) {
        out[i] = (char)(0x80 | (code_point & 0x3F));
        code_point >>= 6;
    }
    out[0] = (char)((0xF00U >> length) | code_point);
    return length;
}

void tc_utf8_repair(char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        uint64_t eight = 0x80; /* ASCII, the usual case, goes a word at a time */
        if (length - at >= sizeof eight) {
            memcpy(&eight, text + at, sizeof eight);
        }
        size_t step =
            eight & UINT64_C(0x8080808080808080) ? tc_utf8_next(text + at, length - at) : sizeof eight;
        if (step == 0) {
            text[at] = '?';
            step = 1;
        }
        at += step;
    }
}

size_t tc_utf8_width(const char *text, size_t length) {
    size_t width = 0;
    for (size_t i = 0; i < length; i++) {
        width += ((unsigned char)text[i] & 0xC0) != 0x80;
    }
    return width;
}
