#include "base/stream.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

enum { CHUNK_BYTES = 1 << 16, TELLING_BYTES = 4, GZIP_ONLY = 16 + MAX_WBITS };

struct tc_stream {
    char *name;
    int descriptor; /* -1 for memory */
    size_t size;
    const unsigned char *next; /* bytes not yet used: in `chunk`, or the rest of the memory */
    size_t left;
    bool started, packed, inside_member;
    z_stream zlib;
    unsigned char chunk[]; /* for a descriptor */
};

static tc_status new_stream(tc_stream **out, const char *name, int descriptor, size_t size, tc_error *err) {
    tc_stream *stream = malloc(sizeof *stream + (descriptor >= 0 ? CHUNK_BYTES : 0));
    char *copy = stream ? strdup(name) : NULL;
    if (!copy) {
        free(stream);
        return tc_no_memory(err);
    }
    *stream = (tc_stream){.name = copy, .descriptor = descriptor, .size = size};
    *out = stream;
    return TC_OK;
}

tc_status tc_stream_open(tc_stream **out, const char *path, tc_error *err) {
    bool standard = strcmp(path, "-") == 0;
    int descriptor = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat facts;
    if (descriptor < 0) {
        return tc_bad_input(err, "%s: cannot open it (%s); check the path", path, strerror(errno));
    }
    tc_status status = fstat(descriptor, &facts) != 0 || S_ISDIR(facts.st_mode)
                           ? tc_bad_input(err, "%s: this is a folder; name a file in it", path)
                           : new_stream(out, standard ? "standard input" : path, descriptor,
                                        S_ISREG(facts.st_mode) ? (size_t)facts.st_size : 0, err);
    if (status != TC_OK) {
        close(descriptor);
        return status;
    }
    tc_inputs_add(&facts);
    return TC_OK;
}

tc_status tc_stream_from_memory(tc_stream **out, const void *bytes, size_t size, const char *name,
                                tc_error *err) {
    TC_TRY(new_stream(out, name, -1, size, err));
    (*out)->next = bytes;
    (*out)->left = size;
    return TC_OK;
}

void tc_stream_close(tc_stream *stream) {
    if (!stream) {
        return;
    }
    if (stream->packed) {
        inflateEnd(&stream->zlib);
    }
    if (stream->descriptor >= 0) {
        close(stream->descriptor);
    }
    free(stream->name);
    free(stream);
}

const char *tc_stream_name(const tc_stream *stream) {
    return stream->name;
}

size_t tc_stream_size(const tc_stream *stream) {
    return stream->packed ? 0 : stream->size;
}

/* Once the last bytes are used up, reads until there are `least`, or a line, or no more. */
static tc_status refill(tc_stream *stream, size_t least, tc_error *err) {
    if (stream->descriptor < 0 || stream->left > 0) {
        return TC_OK;
    }
    stream->next = stream->chunk;
    while (stream->left < least && !memchr(stream->chunk, '\n', stream->left)) {
        ssize_t got = read(stream->descriptor, stream->chunk + stream->left, CHUNK_BYTES - stream->left);
        if (got < 0 && errno != EINTR) {
            return tc_fail(err, TC_FAILED, "%s: cannot read it (%s)", stream->name, strerror(errno));
        }
        if (got == 0) {
            break;
        }
        stream->left += got > 0 ? (size_t)got : 0;
    }
    return TC_OK;
}

static bool starts_with(const tc_stream *stream, const char *signature) {
    return stream->left >= strlen(signature) && memcmp(stream->next, signature, strlen(signature)) == 0;
}

static tc_status start(tc_stream *stream, tc_error *err) {
    static const char *const others[][2] = {
        {"\xFF\xFE", "UTF-16 or UTF-32 text; save it as UTF-8"},
        {"\xFE\xFF", "UTF-16 text; save it as UTF-8"},
        {"PK\x03\x04", "a zip archive or a workbook; unpack it, or save the sheet as CSV"},
        {"\xD0\xCF\x11\xE0", "an Excel workbook; save the sheet as CSV"},
        {"\x28\xB5\x2F\xFD", "packed with zstd; unpack it first"},
        {"\xFD"
         "7zXZ",
         "packed with xz; unpack it first"},
        {"BZh91AY", "packed with bzip2; unpack it first"},
        {"PAR1\x15", "a Parquet file; save it as CSV"},
        {"SQLite format 3", "a database; for another store's records, run `traincast db export` on it"},
        {"{\\rtf", "rich text; save it as plain text"}};
    stream->started = true;
    TC_TRY(refill(stream, TELLING_BYTES, err));
    for (size_t i = 0; i < TC_COUNT_OF(others); i++) {
        if (starts_with(stream, others[i][0])) {
            return tc_bad_input(err, "%s: this is %s", stream->name, others[i][1]);
        }
    }
    if (starts_with(stream, "\x1F\x8B")) {
        stream->packed = inflateInit2(&stream->zlib, GZIP_ONLY) == Z_OK;
        return stream->packed ? TC_OK : tc_no_memory(err);
    }
    return TC_OK;
}

/* Members may follow one another, as `cat a.gz b.gz` leaves them, and zeros may pad the last. */
static tc_status unpack(size_t *count, tc_stream *stream, unsigned char *into, size_t room, tc_error *err) {
    z_stream *zlib = &stream->zlib;
    zlib->next_out = into;
    zlib->avail_out = (uInt)room;
    while (zlib->avail_out == room) {
        TC_TRY(refill(stream, 1, err));
        if (!stream->inside_member && stream->left == 0) {
            break;
        }
        if (!stream->inside_member && *stream->next == 0) {
            stream->next++, stream->left--;
            continue;
        }
        zlib->next_in = stream->next;
        zlib->avail_in = stream->left < CHUNK_BYTES ? (uInt)stream->left : CHUNK_BYTES;
        int code = inflate(zlib, Z_NO_FLUSH);
        stream->left -= (size_t)(zlib->next_in - stream->next);
        stream->next = zlib->next_in;
        stream->inside_member = code != Z_STREAM_END;
        if (code == Z_STREAM_END) {
            inflateReset(zlib);
        } else if (code != Z_OK) {
            return code == Z_MEM_ERROR
                       ? tc_no_memory(err)
                       : tc_bad_input(err, "%s: the gzip data is damaged or cut off; copy the file again",
                                      stream->name);
        }
    }
    *count = room - zlib->avail_out;
    return TC_OK;
}

tc_status tc_stream_read(size_t *count, tc_stream *stream, unsigned char *into, size_t room, tc_error *err) {
    bool first = !stream->started;
    TC_TRY(first ? start(stream, err) : TC_OK);
    if (stream->packed) {
        return unpack(count, stream, into, room, err);
    }
    TC_TRY(first ? TC_OK : refill(stream, 1, err));
    *count = stream->left < room ? stream->left : room;
    if (*count > 0) {
        memcpy(into, stream->next, *count);
        stream->next += *count;
        stream->left -= *count;
    }
    return TC_OK;
}
