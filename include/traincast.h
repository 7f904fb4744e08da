/* traincast: forecasts of the time, memory and cost of training a neural network.
 *
 * Every capability is a command, with the same name, keys and JSON here as in the shell:
 *
 *     tc_request_new(&request, "estimate", &err);
 *     tc_request_set(request, "model", "resnet50", &err);
 *     tc_request_set(request, "device", "H100", &err);
 *     tc_run(&result, session, request, &err);
 *     double step_s = tc_result_number(result, "step_s");
 *
 * A function that can fail returns a tc_status and describes the failure in its tc_error, which may be NULL.
 * What comes back through a leading pointer is the caller's to free; what a getter returns lives as long as
 * its parent. Every free function accepts NULL. The library never prints or exits, and no result depends on
 * the locale. Threads may run at once if each has its own session, requests and results. */
#ifndef TRAINCAST_H
#define TRAINCAST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TC_API __attribute__((visibility("default")))

/* Rises when functions are added. None is ever removed or changed. */
#define TC_API_VERSION 2

/* The release, such as "0.1.0". */
TC_API const char *tc_version(void);

/* ---- Errors ---- */

typedef enum tc_status {
    TC_OK = 0,
    TC_BAD_INPUT = 1, /* a value or file that cannot be used */
    TC_BAD_USAGE = 2, /* an unknown command or option, or a missing argument */
    TC_FAILED = 3,    /* the system or another program let the work down */
    TC_NO_MEMORY = 4,
    TC_NOT_FOUND = 5 /* a result has no such path */
} tc_status;

typedef struct tc_error {
    char message[1024]; /* the place, the cause and the remedy, in UTF-8 */
} tc_error;

/* ---- Sessions: the devices, prices, calibration and models that requests share ---- */

typedef struct tc_session tc_session;

TC_API tc_status tc_session_new(tc_session **out, tc_error *err);
TC_API void tc_session_free(tc_session *session);

typedef enum tc_message_kind {
    TC_MESSAGE_WARNING = 0,
    TC_MESSAGE_PROGRESS = 1, /* replaces the one before it; an empty text ends the series */
    TC_MESSAGE_OUTPUT = 2    /* a piece of what a watched program printed, with its own line endings */
} tc_message_kind;

typedef void (*tc_message_handler)(tc_message_kind kind, const char *text, void *user);

/* Without a handler, messages are dropped. */
TC_API void tc_session_on_message(tc_session *session, tc_message_handler handler, void *user);

/* ---- Requests ---- */

typedef struct tc_request tc_request;

/* `command` is a name such as "estimate" or "db export". */
TC_API tc_status tc_request_new(tc_request **out, const char *command, tc_error *err);
TC_API void tc_request_free(tc_request *request);

/* Sets a job key or an option from text, as it would be typed in the shell: "1.28M", "90m", "3,224,224". */
TC_API tc_status tc_request_set(tc_request *request, const char *key, const char *value, tc_error *err);

/* The same from a number, in the key's own unit: a duration is in seconds. */
TC_API tc_status tc_request_set_integer(tc_request *request, const char *key, int64_t value, tc_error *err);
TC_API tc_status tc_request_set_number(tc_request *request, const char *key, double value, tc_error *err);

/* Sets every key of a JSON object. */
TC_API tc_status tc_request_set_json(tc_request *request, const char *object, tc_error *err);

/* Appends a positional argument: a model, a file, or a word of a command to run. */
TC_API tc_status tc_request_add_argument(tc_request *request, const char *argument, tc_error *err);

/* Marks the arguments that follow as those after `--`: another program and its own arguments. */
TC_API void tc_request_begin_program(tc_request *request);

/* ---- Running ---- */

typedef struct tc_result tc_result;

/* Runs a request. The results of one that answers line by line (`jobs`, `generate`) come as one array. If a
 * command fails after giving results, *out still holds them; otherwise a failure leaves it NULL. */
TC_API tc_status tc_run(tc_result **out, tc_session *session, const tc_request *request, tc_error *err);
TC_API void tc_result_free(tc_result *result);

/* Receives a result that lives until it returns. Returning false stops the run with TC_FAILED. */
typedef bool (*tc_result_handler)(tc_result *result, void *user);

/* Runs a request, handing over each result as soon as it is known. */
TC_API tc_status tc_run_each(tc_session *session, const tc_request *request, tc_result_handler handler,
                             void *user, tc_error *err);

/* ---- Results ---- */

/* A path joins keys and indexes with dots: "plans.0.cost_usd". True is 1 and false 0. A value that is
 * unknown, missing or of another type gives NaN or NULL. Units are seconds, bytes and US dollars. */
TC_API double tc_result_number(const tc_result *result, const char *path);
TC_API const char *tc_result_string(const tc_result *result, const char *path);

/* The same, but a path that does not exist gives TC_NOT_FOUND, and a value of another type TC_BAD_INPUT. An
 * unknown value gives TC_OK, with NaN, NULL or 0. The length is an array's; the path "" is the whole result.
 * The string is borrowed. */
TC_API tc_status tc_result_get_number(double *out, const tc_result *result, const char *path, tc_error *err);
TC_API tc_status tc_result_get_string(const char **out, const tc_result *result, const char *path,
                                      tc_error *err);
TC_API tc_status tc_result_get_length(size_t *out, const tc_result *result, const char *path, tc_error *err);

/* The whole result on one line, for people, or as a self-contained page. The text lasts until the next of
 * these calls on the result. NULL means no memory or, for a page, that the command draws none. `columns` is
 * the width to wrap prose at; 0 wraps nothing. */
TC_API const char *tc_result_json(tc_result *result);
TC_API const char *tc_result_text(tc_result *result, int columns);
TC_API const char *tc_result_html(tc_result *result);

/* ---- What commands and options exist ---- */

/* The library owns these rows, and may add fields at their ends. */
typedef struct tc_command_info {
    const char *name;
    const char *arguments; /* such as "MODEL" or "FILE..."; "" for none */
    const char *summary;
    const char *examples; /* command lines, each ending in a newline */
} tc_command_info;

typedef struct tc_option_info {
    const char *name;  /* the JSON key; the flag has dashes for its underscores */
    const char *value; /* a word for the value, such as "FILE"; NULL for a switch */
    const char *help;
    const char *const *choices; /* NULL, or the valid values followed by NULL */
    const char *group; /* the subject of a job's key, such as "Model"; NULL for a command's own option */
} tc_option_info;

/* Each returns NULL past the last row. */
TC_API const tc_command_info *tc_command_at(size_t index);
TC_API const tc_option_info *tc_option_at(const char *command, size_t index);

/* The other names that an option answers to, as "tensor_parallel" does to "tp". */
TC_API const char *tc_option_alias(const tc_option_info *option, size_t index);

/* By its name or an alias; NULL if the command has no such option. */
TC_API const tc_option_info *tc_option_find(const char *command, const char *key);

#ifdef __cplusplus
}
#endif

#endif
