/* The table of job keys. */
#include "job/job.h"

#define ROW(member, key, kind, word, ...)                                                                    \
    {.info.name = key,                                                                                       \
     .info.value = word,                                                                                     \
     .info.group = TC_GROUP,                                                                                 \
     .type = kind,                                                                                           \
     .offset = offsetof(tc_job, member),                                                                     \
     .info.help = __VA_ARGS__},
#define TC_KEY(type, key, ...) ROW(key, #key, __VA_ARGS__)
#define TC_MODEL_KEY(key, ...) ROW(model_args.key, #key, __VA_ARGS__)

const tc_field tc_job_fields[] = {
#include "job/keys.def"
    {{0}}};
