#include "base/input.h"

#include "base/pasted.h"
#include "base/stream.h"
#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 16, ESCAPE = 0x1B };

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

struct tc_lines {
    tc_stream *stream;
    tc_text pending, cleaned;
    size_t start, scanned, number;
    bool ended, after_return, unfinished, is_log;
    unsigned char raw[];
};

/* Takes over the stream. */
static tc_status new_lines(tc_lines **out, tc_stream *stream, tc_error *err) {
    tc_lines *lines = malloc(sizeof *lines + CHUNK_BYTES);
    if (!lines) {
        tc_stream_close(stream);
        return tc_no_memory(err);
    }
    *lines = (tc_lines){.stream = stream};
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

void tc_lines_allow_stray_bytes(tc_lines *lines) {
    lines->is_log = true;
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
    TC_TRY(tc_stream_read(&count, lines->stream, lines->raw, CHUNK_BYTES, err));
    lines->ended = count == 0;
    tc_text_append(pending, (const char *)lines->raw, count);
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

/* U+2500 to U+25BF, which fill progress bars. */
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

/* Drops terminal codes, and a byte-order mark, which joined files have at the start of any line. Unless the
 * text is a log, it stops at a byte that is not UTF-8. Returns the bytes that it took. */
static size_t clean_line(tc_text *out, const char *line, size_t size, bool is_log) {
    const unsigned char *bytes = (const unsigned char *)line;
    size_t at = tc_starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    for (size_t length; at < size; at += length) {
        length = plain_length(bytes + at, size - at);
        if (length > 0 || (bytes[at] >= 0x80 && (length = tc_utf8_next(line + at, size - at)) > 0)) {
            tc_text_append(out, line + at, length);
        } else if (!is_log && (bytes[at] >= 0x80 || bytes[at] == '\0')) {
            break;
        } else {
            length = bytes[at] == ESCAPE ? escape_length(bytes + at, size - at) : 1;
            tc_text_append(out, "?", bytes[at] >= 0x80);
        }
    }
    return at;
}

static tc_status refuse_byte(const tc_lines *lines, unsigned char byte, tc_error *err) {
    return tc_bad_input(err, "%s:%zu: this is not UTF-8 text (byte 0x%02X, as in %s); save it as UTF-8",
                        tc_lines_name(lines), lines->number, byte,
                        byte ? "Windows-1252 or Shift-JIS" : "UTF-16 or a binary file");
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
        size_t taken = clean_line(&lines->cleaned, text, size, lines->is_log);
        if (taken < size) {
            return refuse_byte(lines, (unsigned char)text[taken], err);
        }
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
        tc_text_clear(&lines->cleaned);
        tc_status next = tc_lines_next(lines, &line, err);
        if (next != TC_OK) {
            tc_text_puts(out, tc_text_string(&lines->cleaned));
            tc_drop_pasted(out, from);
            return next;
        }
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

tc_status tc_input_clean_log(tc_text *out, const void *bytes, size_t size, const char *name, tc_error *err) {
    tc_lines *lines;
    TC_TRY(tc_lines_from_memory(&lines, bytes, size, name, err));
    tc_lines_allow_stray_bytes(lines);
    return read_all_and_close(out, lines, err);
}
