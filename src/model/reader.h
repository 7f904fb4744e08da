/* One reader for each model format. The file src/model/NAME_reader.c, or src/model/FOLDER/NAME_reader.c,
 * defines tc_reader_NAME, and the build lists it in tc_readers. */
#ifndef TC_MODEL_READER_H
#define TC_MODEL_READER_H

#include "base/session.h"
#include "model/builder.h"

/* What a job may change about a model. Zero and NULL leave the model's own. A reader refuses what it cannot
 * honour, and notes what it chose. */
typedef struct tc_model_args {
    tc_shape input;
    int64_t seq_len, decoder_seq_len, classes, vocab_size;
    int64_t images;       /* in a sample of a vision-language model, each of the size `input` */
    double audio_seconds; /* of sound in a sample */
    bool text_only;       /* images is given as 0 */
    bool routed_experts;
    bool cached_latents;
    const char *treat_as; /* a family to read an unknown Hugging Face config as */
} tc_model_args;

typedef struct tc_model_file {
    const char *name;           /* for messages */
    const char *path;           /* NULL for an inline or built-in model */
    const unsigned char *bytes; /* NULL for an inline or built-in model */
    size_t size;
    json_t *json;        /* NULL if the file is not JSON */
    bool mapped;         /* the bytes are a read-only map of the file, so pages can be given back */
    tc_session *session; /* through which a config that no row covers is traced; or NULL */
} tc_model_file;

/* The largest config, layer list or trace. Parsing takes ten to twenty times as much memory. */
#define TC_MAX_MODEL_JSON_BYTES ((size_t)64 << 20)

typedef struct tc_reader {
    const char *format;                       /* for messages: "a Hugging Face config" */
    bool (*sniff)(const tc_model_file *file); /* no two readers claim one file */
    /* Reports failure through the builder. The caller puts the file's name before the message. */
    void (*read)(tc_builder *builder, const tc_model_file *file, const tc_model_args *args);
} tc_reader;

extern const tc_reader *const tc_readers[]; /* ends with NULL */

/* Cleans and parses a model's JSON, within the limit. */
tc_status tc_model_parse_json(json_t **out, const void *bytes, size_t size, const char *name, tc_error *err);

/* Reads a file with the reader that claims it. */
tc_status tc_model_read(tc_graph **out, const tc_model_file *file, const tc_model_args *args, tc_error *err);
tc_status tc_model_load_path(tc_graph **out, tc_session *session, const char *path, const tc_model_args *args,
                             tc_error *err);

#endif
