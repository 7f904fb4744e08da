#include "pilot/logs/tfrecord.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { LENGTH_BYTES = 8, CHECKSUM_BYTES = 4, HEADER_BYTES = LENGTH_BYTES + CHECKSUM_BYTES };

static uint32_t word_at(const unsigned char *bytes) {
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

/* Table N is the effect of a byte that N more follow, so that eight are taken at once. */
tc_tfrecords *tc_tfrecords_new(void) {
    tc_tfrecords *records = malloc(sizeof *records);
    if (!records) {
        return NULL;
    }
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 64; bit++) {
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78U;
            records->tables[bit / 8][byte] = crc;
        }
    }
    records->size = 0;
    records->damaged = false;
    records->sound_bytes = 0;
    return records;
}

uint32_t tc_tfrecords_checksum(const tc_tfrecords *records, const unsigned char *bytes, size_t size) {
    const uint32_t(*tables)[256] = records->tables;
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; size -= 8, bytes += 8) {
        crc ^= word_at(bytes);
        crc = tables[7][crc & 0xFF] ^ tables[6][crc >> 8 & 0xFF] ^ tables[5][crc >> 16 & 0xFF] ^
              tables[4][crc >> 24] ^ tables[3][bytes[4]] ^ tables[2][bytes[5]] ^ tables[1][bytes[6]] ^
              tables[0][bytes[7]];
    }
    for (; size > 0; size--) {
        crc = crc >> 8 ^ tables[0][(crc ^ *bytes++) & 0xFF];
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xA282EAD8U;
}

static bool is_sound(const tc_tfrecords *records, const unsigned char *bytes, size_t size) {
    return tc_tfrecords_checksum(records, bytes, size) == word_at(bytes + size);
}

bool tc_is_tfrecord_file(const char *path) {
    struct stat facts;
    FILE *file = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(path, "rbe") : NULL;
    if (!file) {
        return false;
    }
    unsigned char header[HEADER_BYTES];
    bool may_be = fread(header, 1, sizeof header, file) == sizeof header && word_at(header + 4) == 0;
    fclose(file);
    tc_tfrecords *records = may_be ? tc_tfrecords_new() : NULL;
    /* Without memory to tell, reading it fails for the same reason. */
    bool is = may_be && (!records || is_sound(records, header, LENGTH_BYTES));
    free(records);
    return is;
}

bool tc_tfrecords_next(tc_tfrecords *records, FILE *file) {
    for (unsigned char header[HEADER_BYTES]; fread(header, 1, sizeof header, file) == sizeof header;) {
        size_t size = word_at(header);
        if ((records->damaged = !is_sound(records, header, LENGTH_BYTES) || word_at(header + 4) != 0)) {
            return false;
        }
        bool wanted = size <= TC_MOST_RECORD_BYTES;
        if (wanted ? fread(records->bytes, 1, size + CHECKSUM_BYTES, file) != size + CHECKSUM_BYTES
                   : fseeko(file, (off_t)size + CHECKSUM_BYTES, SEEK_CUR) != 0) {
            return false;
        }
        if ((records->damaged = wanted && !is_sound(records, records->bytes, size))) {
            return false;
        }
        records->sound_bytes += HEADER_BYTES + (long long)size + CHECKSUM_BYTES;
        if (wanted) {
            records->size = size;
            return true;
        }
    }
    return false;
}
