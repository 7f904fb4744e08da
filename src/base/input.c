#include "base/input.h"

#include "base/pasted.h"
#include "base/stream.h"
#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 16, ESCAPE = 0x1B };
typedef enum { UNDECIDED, BYTES, UTF16_LITTLE, UTF16_BIG } encoding;

struct tc_lines {
    tc_stream *stream;
    encoding encoding;
    unsigned char raw[CHUNK_BYTES];
    size_t raw_kept; /* the start of a UTF-16 character, from the last chunk */
    tc_text pending, cleaned;
    size_t start, scanned, number;
    bool ended, after_return, unfinished;
};

/* Takes over the stream. */
static tc_status new_lines(tc_lines **out, tc_stream *stream, tc_error *err) {
    tc_lines *lines = calloc(1, sizeof *lines);
    if (!lines) {
        tc_stream_close(stream);
        return tc_no_memory(err);
    }
    lines->stream = stream;
    *out = lines;
    return TC_OK;
}

tc_status tc_lines_open(tc_lines **out, const char *path, tc_error *err) {
    tc_stream *stream;
    TC_TRY(tc_stream_open(&stream, path, err));
    return new_lines(out, stream, err);
}

tc_status tc_lines_from_memory(tc_lines **out, const void *bytes, size_t size, const char *name,
                               tc_error *err) {
    tc_stream *stream;
    TC_TRY(tc_stream_from_memory(&stream, bytes, size, name, err));
    return new_lines(out, stream, err);
}

/* UTF-32 is read as UTF-16 with a NUL between characters, which is dropped. */
static encoding sniff_encoding(const unsigned char *bytes, size_t size) {
    if (size >= 2 && ((bytes[0] == 0xFF && bytes[1] == 0xFE) ||
                      (size >= 4 && bytes[0] && !bytes[1] && bytes[2] && !bytes[3]))) {
        return UTF16_LITTLE;
    }
    if (size >= 2 &&
        ((bytes[0] == 0xFE && bytes[1] == 0xFF) || (size >= 4 && memcmp(bytes, "\0\0\xFE\xFF", 4) == 0) ||
         (size >= 4 && !bytes[0] && bytes[1] && !bytes[2] && bytes[3]))) {
        return UTF16_BIG;
    }
    return BYTES;
}

static uint32_t utf16_unit(const tc_lines *lines, size_t at) {
    size_t high = lines->encoding == UTF16_LITTLE;
    return (uint32_t)lines->raw[at + high] << 8 | lines->raw[at + 1 - high];
}

static void decode_utf16(tc_lines *lines, size_t size) {
    size_t at = 0;
    while (at + 2 <= size) {
        uint32_t point = utf16_unit(lines, at);
        bool pair = point >= 0xD800 && point < 0xDC00;
        if (pair && at + 4 > size) {
            break;
        }
        at += 2;
        if (pair && (utf16_unit(lines, at) & 0xFC00) == 0xDC00) {
            point = 0x10000 + ((point & 0x3FF) << 10) + (utf16_unit(lines, at) & 0x3FF);
            at += 2;
        } else if ((point & 0xF800) == 0xD800) {
            point = 0xFFFD;
        }
        char encoded[4];
        tc_text_append(&lines->pending, encoded, point ? tc_utf8_encode(encoded, point) : 0);
    }
    lines->raw_kept = size - at;
    memmove(lines->raw, lines->raw + at, lines->raw_kept);
}

static tc_status fill(tc_lines *lines, tc_error *err) {
    tc_text *pending = &lines->pending;
    if (lines->start > 0) {
        pending->length -= lines->start;
        memmove(pending->data, pending->data + lines->start, pending->length + 1);
        lines->scanned -= lines->start;
        lines->start = 0;
    }
    if (pending->length > TC_MAX_TEXT_BYTES) {
        return tc_bad_input(err, "%s:%zu: the line is over the limit of %zu MiB; is this a text file?",
                            tc_lines_name(lines), lines->number + 1, TC_MAX_TEXT_BYTES >> 20);
    }
    size_t count = 0;
    TC_TRY(tc_stream_read(&count, lines->stream, lines->raw + lines->raw_kept, CHUNK_BYTES - lines->raw_kept,
                          err));
    lines->ended = count == 0;
    if (lines->encoding == UNDECIDED) {
        lines->encoding = sniff_encoding(lines->raw, count);
    }
    if (lines->encoding == BYTES) {
        tc_text_append(pending, (const char *)lines->raw, count);
    } else {
        decode_utf16(lines, lines->raw_kept + count);
    }
    return pending->failed ? tc_no_memory(err) : TC_OK;
}

/* The length of the terminal control sequence that starts at an escape byte. */
static size_t escape_length(const unsigned char *bytes, size_t size) {
    size_t length = 2;
    if (size >= 2 && bytes[1] == '[') {
        while (length < size && bytes[length] >= 0x20 && bytes[length] < 0x40) {
            length++;
        }
        length++;
    } else if (size >= 2 && bytes[1] == ']') {
        while (length < size && bytes[length] != '\a' && bytes[length] != ESCAPE) {
            length++;
        }
        length += length < size && bytes[length] == '\a';
    } else if (size >= 2 && bytes[1] == '(') {
        length = 3;
    }
    return length < size ? length : size;
}

static uint32_t from_windows_1252(unsigned char byte) {
    static const uint16_t high[32] = {0x20AC, 0xFFFD, 0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021,
                                      0x02C6, 0x2030, 0x0160, 0x2039, 0x0152, 0xFFFD, 0x017D, 0xFFFD,
                                      0xFFFD, 0x2018, 0x2019, 0x201C, 0x201D, 0x2022, 0x2013, 0x2014,
                                      0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0xFFFD, 0x017E, 0x0178};
    return byte < 0xA0 ? high[byte - 0x80] : byte;
}

static void append_character(tc_text *out, const char *bytes, size_t length) {
    static const struct {
        const char *from, *to;
    } replaced[] = {{"\xEF\xBB\xBF", ""},
                    {"\xE2\x80\x8B", ""},
                    {"\xC2\xA0", " "},
                    {"\xE2\x80\xAF", " "},
                    {"\xE2\x88\x92", "-"}};
    for (size_t i = 0; i < TC_COUNT_OF(replaced); i++) {
        if (strlen(replaced[i].from) == length && memcmp(replaced[i].from, bytes, length) == 0) {
            tc_text_puts(out, replaced[i].to);
            return;
        }
    }
    tc_text_append(out, bytes, length);
}

/* U+2500 to U+25BF, which fill progress bars and never need replacing. */
static bool is_bar_glyph(const unsigned char *bytes, size_t size) {
    return size >= 3 && bytes[0] == 0xE2 && bytes[1] >= 0x94 && bytes[1] <= 0x96 && (bytes[2] & 0xC0) == 0x80;
}

/* Tests eight bytes at once: one below a space borrows into its top bit, and 0x7F carries into it. */
static bool are_printable(const unsigned char *bytes) {
    const uint64_t each = UINT64_C(0x0101010101010101);
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return ((word | (word - ' ' * each) | (word + each)) & 0x80 * each) == 0;
}

static size_t plain_length(const unsigned char *bytes, size_t size) {
    for (size_t length = 0;;) {
        while (length + sizeof(uint64_t) <= size && are_printable(bytes + length)) {
            length += sizeof(uint64_t);
        }
        while (length < size && ((bytes[length] >= ' ' && bytes[length] < 0x7F) || bytes[length] == '\t')) {
            length++;
        }
        if (!is_bar_glyph(bytes + length, size - length)) {
            return length;
        }
        do {
            length += 3;
        } while (is_bar_glyph(bytes + length, size - length));
    }
}

static void clean_line(tc_text *out, const char *line, size_t size) {
    const unsigned char *bytes = (const unsigned char *)line;
    for (size_t at = 0; at < size;) {
        size_t length = plain_length(bytes + at, size - at);
        if (length > 0) {
            tc_text_append(out, line + at, length);
        } else if (bytes[at] == ESCAPE) {
            length = escape_length(bytes + at, size - at);
        } else if (bytes[at] < 0x80) {
            length = 1;
        } else if ((length = tc_utf8_next(line + at, size - at)) > 0) {
            append_character(out, line + at, length);
        } else {
            char encoded[4];
            append_character(out, encoded, tc_utf8_encode(encoded, from_windows_1252(bytes[at])));
            length = 1;
        }
        at += length;
    }
}

/* Moves `scanned` to the next line ending, or to the end of what has been read. */
static bool find_ending(tc_lines *lines) {
    const tc_text *pending = &lines->pending;
    if (lines->after_return && lines->start < pending->length) {
        lines->after_return = false;
        lines->scanned = lines->start += pending->data[lines->start] == '\n';
    }
    while (lines->scanned < pending->length) {
        lines->scanned += strcspn(pending->data + lines->scanned, "\r\n");
        if (lines->scanned == pending->length || pending->data[lines->scanned] != '\0') {
            break;
        }
        do {
            lines->scanned++;
        } while (lines->scanned < pending->length && pending->data[lines->scanned] == '\0');
    }
    return lines->scanned < pending->length;
}

tc_status tc_lines_next(tc_lines *lines, char **line, tc_error *err) {
    *line = NULL;
    bool found;
    while (!(found = find_ending(lines)) && !lines->ended) {
        TC_TRY(fill(lines, err));
    }
    size_t size = lines->scanned - lines->start;
    if (!found && size == 0) {
        return TC_OK;
    }
    char *text = lines->pending.data + lines->start;
    lines->unfinished = !found;
    lines->after_return = text[size] == '\r';
    lines->start = lines->scanned += found;
    lines->number++;
    text[size] = '\0';
    if (plain_length((const unsigned char *)text, size) < size) {
        tc_text_clear(&lines->cleaned);
        clean_line(&lines->cleaned, text, size);
        text = lines->cleaned.length > 0 ? lines->cleaned.data : text + size;
    }
    *line = text;
    return lines->cleaned.failed ? tc_no_memory(err) : TC_OK;
}

size_t tc_lines_number(const tc_lines *lines) {
    return lines->number;
}

bool tc_lines_unfinished(const tc_lines *lines) {
    return lines->unfinished;
}

const char *tc_lines_name(const tc_lines *lines) {
    return tc_stream_name(lines->stream);
}

void tc_lines_close(tc_lines *lines) {
    if (!lines) {
        return;
    }
    tc_stream_close(lines->stream);
    tc_text_free(&lines->pending);
    tc_text_free(&lines->cleaned);
    free(lines);
}

/* Cleaning is slower than reading, so input of unknown size is first read to its end or to the limit. */
static tc_status read_ahead(tc_lines *lines, tc_error *err) {
    do {
        TC_TRY(fill(lines, err));
    } while (tc_stream_size(lines->stream) == 0 && !lines->ended &&
             lines->pending.length <= TC_MAX_TEXT_BYTES);
    return TC_OK;
}

/* What came before damage is appended too, for callers that only glance at a file's start. */
static tc_status read_all(tc_text *out, tc_lines *lines, tc_error *err) {
    size_t from = out->length;
    tc_status status = read_ahead(lines, err);
    lines->ended |= status != TC_OK;
    bool fits =
        tc_stream_size(lines->stream) <= TC_MAX_TEXT_BYTES && lines->pending.length <= TC_MAX_TEXT_BYTES;
    while (fits && out->length - from <= TC_MAX_TEXT_BYTES) {
        char *line;
        TC_TRY(tc_lines_next(lines, &line, err));
        if (out->failed) {
            return tc_no_memory(err);
        }
        if (!line) {
            tc_drop_pasted(out, from);
            return status;
        }
        tc_text_puts(out, line);
        tc_text_append(out, "\n", !lines->unfinished);
    }
    return tc_bad_input(err, "%s: the file is over the limit of %zu MiB; is it the one you meant?",
                        tc_lines_name(lines), TC_MAX_TEXT_BYTES >> 20);
}

static tc_status read_all_and_close(tc_text *out, tc_lines *lines, tc_error *err) {
    tc_status status = read_all(out, lines, err);
    tc_lines_close(lines);
    return status;
}

tc_status tc_input_read(tc_text *out, const char *path, tc_error *err) {
    tc_lines *lines;
    TC_TRY(tc_lines_open(&lines, path, err));
    return read_all_and_close(out, lines, err);
}

tc_status tc_input_clean(tc_text *out, const void *bytes, size_t size, const char *name, tc_error *err) {
    tc_lines *lines;
    TC_TRY(tc_lines_from_memory(&lines, bytes, size, name, err));
    return read_all_and_close(out, lines, err);
}
