/* The bytes of a file, a pipe or a block of memory, with gzip unpacked. Readers use base/input.h. */
#ifndef TC_BASE_STREAM_H
#define TC_BASE_STREAM_H

#include "base/error.h"

typedef struct tc_stream tc_stream;

/* "-" is standard input. */
tc_status tc_stream_open(tc_stream **out, const char *path, tc_error *err);
tc_status tc_stream_from_memory(tc_stream **out, const void *bytes, size_t size, const char *name,
                                tc_error *err);
void tc_stream_close(tc_stream *stream);

const char *tc_stream_name(const tc_stream *stream);

/* 0 if it is unknown: for a pipe, and for gzip once the first read has found it. */
size_t tc_stream_size(const tc_stream *stream);

/* Gives what has arrived, up to `room` bytes; *count is 0 only at the end. The first read from a pipe waits
 * for four bytes or a whole line, which tell the format. */
tc_status tc_stream_read(size_t *count, tc_stream *stream, unsigned char *into, size_t room, tc_error *err);

#endif
