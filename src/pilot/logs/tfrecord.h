/* TensorFlow's record files. A record is a length, its checksum, so many bytes and their checksum. */
#ifndef TC_PILOT_LOGS_TFRECORD_H
#define TC_PILOT_LOGS_TFRECORD_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { TC_MOST_RECORD_BYTES = 1 << 20 };

typedef struct tc_tfrecords {
    uint32_t tables[8][256];
    unsigned char bytes[TC_MOST_RECORD_BYTES + 4];
    size_t size;
    bool damaged;
    long long sound_bytes; /* of the file, so far */
} tc_tfrecords;

/* A block to free, or NULL. */
tc_tfrecords *tc_tfrecords_new(void);

/* CRC-32C, masked as these files have it. */
uint32_t tc_tfrecords_checksum(const tc_tfrecords *records, const unsigned char *bytes, size_t size);

/* Whether the file starts with a length and its checksum. Only a regular file is opened. */
bool tc_is_tfrecord_file(const char *path);

/* Reads a record into `bytes`, past any that is too large. False at the end, at a record that is cut off, as
 * while a run is still writing, and at damage. */
bool tc_tfrecords_next(tc_tfrecords *records, FILE *file);

#endif
