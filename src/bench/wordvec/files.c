/* Tells a file of vectors by its content, and reads it. */
#include "bench/wordvec/vectors.h"

#include "base/files.h"
#include "base/stream.h"
#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_NUMBERS = 1 << 16, SAMPLE_BYTES = 4096 };
static const char BLANKS[] = " \t";

/* Gives fewer bytes only at the end of the file, or of its sound part. */
static size_t read_bytes(tc_stream *in, void *out, size_t size) {
    size_t done = 0, count;
    while (done < size &&
           tc_stream_read(&count, in, (unsigned char *)out + done, size - done, NULL) == TC_OK && count > 0) {
        done += count;
    }
    return done;
}

static bool read_until(tc_stream *in, tc_text *out, char stop) {
    tc_text_clear(out);
    for (char byte; out->length < SAMPLE_BYTES && read_bytes(in, &byte, 1) == 1;) {
        if (byte == stop) {
            return true;
        }
        tc_text_append(out, &byte, 1);
    }
    return false;
}

/* word2vec's first line: the number of words, and the size of a vector. */
static bool parse_header(const char *line, size_t *words, size_t *size) {
    char *end;
    if (strspn(line, "0123456789 \t\r") < strcspn(line, "\n") ||
        strcspn(line, "0123456789") > strcspn(line, "\n")) {
        return false;
    }
    *words = strtoull(line, &end, 10);
    end += strspn(end, BLANKS);
    *size =
        *end >= '0' && *end <= '9' ? strtoull(end, &end, 10) : 0; /* strtoull would go on to the next line */
    end += strspn(end, " \t\r");
    return *size > 0 && (*end == '\n' || *end == '\0');
}

static bool is_binary(const char *sample, size_t length) {
    size_t words, size;
    const char *body = strchr(sample, '\n');
    if (!body || !parse_header(sample, &words, &size) || size > MOST_NUMBERS) {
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

static tc_status read_binary(tc_vectors *vectors, tc_stream *in, const char *path, size_t most,
                             tc_error *err) {
    tc_text word = {0};
    size_t promised = 0;
    tc_status status = TC_OK;
    read_until(in, &word, '\n');
    parse_header(tc_text_string(&word), &promised, &vectors->size);
    vectors->format = "word2vec binary";
    for (size_t read = 0; status == TC_OK && read < promised && vectors->count < most; read++) {
        float *row = tc_vectors_next_row(vectors);
        size_t bytes = vectors->size * sizeof *row;
        if (!row) {
            status = tc_no_memory(err);
        } else if (!read_until(in, &word, ' ') || read_bytes(in, row, bytes) != bytes) {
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
    if (vectors->size > MOST_NUMBERS) {
        return tc_bad_input(
            err, "a vector of %zu numbers is over the limit of 65,536; is this a file of word vectors?",
            vectors->size);
    }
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
    tc_stream *in;
    TC_TRY(tc_stream_from_memory(&in, bytes->data, bytes->size, path, err));
    size_t length = read_bytes(in, sample, SAMPLE_BYTES);
    tc_stream_close(in);
    if (tc_starts_with(sample, "\xBA\x16\x4F\x2F")) {
        return tc_bad_input(err, "%s is a whole fastText model; give the .vec file beside it", path);
    }
    if (sample[0] == '\x80' && (unsigned char)sample[1] <= 5) {
        return tc_bad_input(err, "%s is a Python pickle; export it with gensim's save_word2vec_format", path);
    }
    tc_status status;
    if (is_binary(sample, length)) {
        TC_TRY(tc_stream_from_memory(&in, bytes->data, bytes->size, path, err));
        status = read_binary(vectors, in, path, most, err);
        tc_stream_close(in);
        return status;
    }
    tc_lines *lines;
    /* A pipe cannot be opened again, and a file read through its mapping would stay in memory. */
    TC_TRY(bytes->mapped ? tc_lines_open(&lines, path, err)
                         : tc_lines_from_memory(&lines, bytes->data, bytes->size, path, err));
    tc_lines_allow_stray_bytes(lines); /* word2vec cuts long words within a character */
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
