/* Just enough UTF-8 to keep messages, JSON and tables valid. */
#ifndef TC_BASE_UTF8_H
#define TC_BASE_UTF8_H

#include <stddef.h>
#include <stdint.h>

/* The bytes of the character at `text`, or 0 if it is malformed or runs past `available`. */
size_t tc_utf8_next(const char *text, size_t available);

/* Writes at most 4 bytes and returns their number. */
size_t tc_utf8_encode(char *out, uint32_t code_point);

/* Replaces each malformed byte with '?'. */
void tc_utf8_repair(char *text, size_t length);

/* Characters, which a terminal shows as one column each in most scripts. */
size_t tc_utf8_width(const char *text, size_t length);

#endif
