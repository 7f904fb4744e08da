/* Tells a file of vectors by its content, and reads it. */
#include "observe/wordvec/vectors.h"

#include "base/files.h"
#include "base/utf8.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

enum { MOST_NUMBERS = 1 << 20, SAMPLE_BYTES = 4096 };
static const char BLANKS[] = " \t";

/* ---- Bytes, unpacked if they are gzipped ---- */

typedef struct {
    const unsigned char *at, *end;
    bool packed;
    z_stream zip;
} source;

static bool source_open(source *in, const tc_bytes *bytes) {
    *in = (source){bytes->data, bytes->data + bytes->size};
    in->packed = bytes->size > 2 && bytes->data[0] == 0x1F && bytes->data[1] == 0x8B;
    return !in->packed || inflateInit2(&in->zip, MAX_WBITS + 16) == Z_OK;
}

static void source_close(source *in) {
    if (in->packed) {
        inflateEnd(&in->zip);
    }
}

/* Gives fewer bytes only at the end of the file, or of its sound part. */
static size_t source_read(source *in, void *out, size_t size) {
    if (!in->packed) {
        size = size < (size_t)(in->end - in->at) ? size : (size_t)(in->end - in->at);
        memcpy(out, in->at, size);
        in->at += size;
        return size;
    }
    in->zip.next_out = out;
    in->zip.avail_out = (uInt)size;
    for (int state = Z_OK; state == Z_OK && in->zip.avail_out > 0; in->at = in->zip.next_in) {
        in->zip.next_in = in->at;
        in->zip.avail_in = in->end - in->at < INT_MAX ? (uInt)(in->end - in->at) : INT_MAX;
        state = inflate(&in->zip, Z_NO_FLUSH);
        state = state == Z_STREAM_END ? inflateReset(&in->zip) : state;
    }
    return size - in->zip.avail_out;
}

static bool source_until(source *in, tc_text *out, char stop) {
    tc_text_clear(out);
    for (char byte; out->length < SAMPLE_BYTES && source_read(in, &byte, 1) == 1;) {
        if (byte == stop) {
            return true;
        }
        tc_text_append(out, &byte, 1);
    }
    return false;
}

/* ---- The formats ---- */

/* word2vec's first line: the number of words, and the size of a vector. */
static bool parse_header(const char *line, size_t *words, size_t *size) {
    char *end;
    if (strspn(line, "0123456789 \t\r") < strcspn(line, "\n")) {
        return false;
    }
    *words = strtoull(line, &end, 10);
    *size = strtoull(end, &end, 10);
    end += strspn(end, " \t\r");
    return *size > 0 && *size <= MOST_NUMBERS && (*end == '\n' || *end == '\0');
}

static bool is_binary(const char *sample, size_t length) {
    size_t words, size;
    const char *body = strchr(sample, '\n');
    if (!body || !parse_header(sample, &words, &size)) {
        return false;
    }
    /* A first row of digits settles it: words in a text file may hold any bytes. */
    const char *row = body + 1 + strcspn(body + 1, BLANKS);
    size_t digits = strspn(row, "0123456789+-.,eE \t\r");
    if (row + digits == sample + SAMPLE_BYTES || (row[digits] == '\n' && digits >= 2 * size && digits > 3)) {
        return false;
    }
    for (size_t at = (size_t)(row - sample), step; at + 4 <= length; at += step) {
        step = tc_utf8_next(sample + at, length - at);
        if (step == 0 || (unsigned char)sample[at] < '\t') {
            return true;
        }
    }
    return length - (size_t)(row - sample) >= 4 * size && digits < 2;
}

static tc_status read_binary(tc_vectors *vectors, source *in, const char *path, size_t most, tc_error *err) {
    tc_text word = {0};
    size_t promised = 0;
    tc_status status = TC_OK;
    source_until(in, &word, '\n');
    parse_header(tc_text_string(&word), &promised, &vectors->size);
    vectors->format = "word2vec binary";
    for (size_t read = 0; status == TC_OK && read < promised && vectors->count < most; read++) {
        float *row = tc_vectors_next_row(vectors);
        size_t bytes = vectors->size * sizeof *row;
        if (!row) {
            status = tc_no_memory(err);
        } else if (!source_until(in, &word, ' ') || source_read(in, row, bytes) != bytes) {
            status = tc_bad_input(err, "it is cut off or damaged after %zu of its %zu words", read, promised);
        } else {
            /* The C program ends each vector with a newline, and gensim does not. */
            status =
                tc_vectors_add(vectors, tc_text_string(&word) + strspn(tc_text_string(&word), "\n"), err);
        }
    }
    if (status != TC_OK) {
        tc_error_prefix(err, "%s", path);
    }
    tc_text_free(&word);
    return status;
}

static size_t count_fields(const char *line) {
    size_t count = 0;
    for (line += strspn(line, BLANKS); *line; line += strspn(line, BLANKS), count++) {
        line += strcspn(line, BLANKS);
    }
    return count;
}

/* Most numbers are short decimals, which one exact division reads several times faster than strtod. */
static bool parse_value(const char *text, const char *end, float *value) {
    const char *at = text + (*text == '-');
    double digits = 0, scale = 1;
    int points = 0;
    for (; at < end && end - text <= 16 && ((*at >= '0' && *at <= '9') || *at == '.'); at++) {
        points += *at == '.';
        digits = *at == '.' ? digits : digits * 10 + (*at - '0');
        scale *= points && *at != '.' ? 10 : 1;
    }
    if (at == end && points <= 1 && end[-1] >= '0') {
        *value = (float)((*text == '-' ? -digits : digits) / scale);
        return true;
    }
    char *stop;
    *value = strtof(text, &stop);
    return stop == end;
}

static char *field_before(const char *line, char **end) {
    while (*end > line && ((*end)[-1] == ' ' || (*end)[-1] == '\t')) {
        --*end;
    }
    char *start = *end;
    while (start > line && start[-1] != ' ' && start[-1] != '\t') {
        start--;
    }
    return start;
}

/* Numbers are taken from the right, because some words of GloVe's and fastText's files hold spaces. */
static tc_status read_row(tc_vectors *vectors, char *line, tc_error *err) {
    float *row = tc_vectors_next_row(vectors), extra;
    if (!row) {
        return tc_no_memory(err);
    }
    char *end = line + strlen(line), *start;
    for (size_t i = vectors->size; i-- > 0; end = start) {
        start = field_before(line, &end);
        if (start == line) {
            return tc_bad_input(err, "expected a word and %zu numbers, and found fewer", vectors->size);
        }
        if (!parse_value(start, end, &row[i])) {
            return tc_bad_input(err, "'%.*s' is not a number with a decimal point", (int)(end - start),
                                start);
        }
    }
    start = field_before(line, &end);
    *end = '\0';
    if (start > line + strspn(line, BLANKS) && strchr(start, '.') && parse_value(start, end, &extra)) {
        return tc_bad_input(err, "expected a word and %zu numbers, and found more", vectors->size);
    }
    return tc_vectors_add(vectors, line + strspn(line, BLANKS), err);
}

static tc_status read_text(tc_vectors *vectors, tc_lines *lines, size_t most, json_t *warnings,
                           tc_error *err) {
    size_t promised = SIZE_MAX, read = 0;
    char *line = NULL;
    while (vectors->count < most) {
        TC_TRY(tc_lines_next(lines, &line, err));
        if (!line) {
            break;
        }
        if (!line[strspn(line, BLANKS)]) {
            continue;
        }
        if (!vectors->format && parse_header(line, &promised, &vectors->size)) {
            vectors->format = "word2vec text";
            continue;
        }
        if (!vectors->format) {
            vectors->format = "GloVe";
            promised = SIZE_MAX;
            vectors->size = count_fields(line) > 1 ? count_fields(line) - 1 : 1;
        }
        if (read++ == promised) {
            tc_note(warnings,
                    "%s goes on after the %zu words that its first line promises; the rest are left out",
                    tc_lines_name(lines), promised);
            break;
        }
        tc_status status = read_row(vectors, line, err);
        if (status != TC_OK) {
            tc_error_prefix(err, "%s:%zu", tc_lines_name(lines), tc_lines_number(lines));
            return status;
        }
    }
    if (!line && promised != SIZE_MAX && read < promised) {
        return tc_bad_input(err, "%s is cut off after %zu of its %zu words", tc_lines_name(lines), read,
                            promised);
    }
    return TC_OK;
}

static tc_status read_any(tc_vectors *vectors, const tc_bytes *bytes, const char *path, size_t most,
                          json_t *warnings, tc_error *err) {
    char sample[SAMPLE_BYTES + 1] = "";
    source in;
    if (!source_open(&in, bytes)) {
        return tc_no_memory(err);
    }
    size_t length = source_read(&in, sample, SAMPLE_BYTES);
    source_close(&in);
    if (tc_starts_with(sample, "\xBA\x16\x4F\x2F")) {
        return tc_bad_input(err, "%s is a whole fastText model; give the .vec file beside it", path);
    }
    if (sample[0] == '\x80' && sample[1] <= 5) {
        return tc_bad_input(err, "%s is a Python pickle; export it with gensim's save_word2vec_format", path);
    }
    tc_status status;
    if (is_binary(sample, length)) {
        status = source_open(&in, bytes) ? read_binary(vectors, &in, path, most, err) : tc_no_memory(err);
        source_close(&in);
        return status;
    }
    tc_lines *lines;
    /* A pipe cannot be opened again, and only an opened file is unpacked. */
    if (in.packed && !bytes->mapped) {
        return tc_bad_input(err, "%s: gzipped text cannot come through a pipe; give the file, or use zcat",
                            path);
    }
    TC_TRY(bytes->mapped ? tc_lines_open(&lines, path, err)
                         : tc_lines_from_memory(&lines, bytes->data, bytes->size, path, err));
    status = read_text(vectors, lines, most, warnings, err);
    tc_lines_close(lines);
    return status;
}

tc_status tc_vectors_read(tc_vectors *out, const char *path, size_t most, bool case_sensitive,
                          json_t *warnings, tc_error *err) {
    tc_bytes bytes;
    TC_TRY(tc_bytes_open(&bytes, path, err));
    tc_vectors vectors = {.exact = json_object(),
                          .folded = json_object(),
                          .case_sensitive = case_sensitive,
                          .unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0)};
    tc_status status = bytes.size ? read_any(&vectors, &bytes, path, most, warnings, err) : TC_OK;
    tc_bytes_close(&bytes);
    if (status == TC_OK && vectors.count == 0) {
        status = tc_bad_input(err, "%s holds no vectors", path);
    }
    if (status != TC_OK) {
        tc_vectors_free(&vectors);
        return status;
    }
    if (vectors.repeats) {
        tc_note(warnings, "%s repeats %zu words; each keeps its first vector", path, vectors.repeats);
    }
    if (!vectors.unicode && !case_sensitive) {
        tc_note(warnings, "this system lacks the C.UTF-8 locale, so only A to Z match in either case");
    }
    *out = vectors;
    return TC_OK;
}
