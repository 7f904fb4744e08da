/* The command line: one more client of the public header. */
#include "completion.h"
#include "help.h"
#include "manual.h"
#include "tables.h"
#include "terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_BAD_INPUT = 1, EXIT_BAD_USAGE = 2 };

typedef struct {
    bool json, help;
    int columns;
    int write_errno;
    progress_line progress;
} output;

static bool show_result(tc_result *result, void *user) {
    output *out = user;
    const char *text = out->json ? tc_result_json(result) : tc_result_text(result, out->columns);
    /* Flushed one by one: a program that feeds jobs down a pipe waits for each answer. */
    if (!text || fputs(text, stdout) < 0 || (out->json && putchar('\n') < 0) || fflush(stdout) != 0) {
        out->write_errno = text ? errno : ENOMEM;
    }
    count_result(&out->progress);
    return out->write_errno == 0;
}

static bool is_flag(const char *word) {
    return word[0] == '-' && word[1] == '-';
}

static bool is_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool is_truth(const char *word) {
    return word && (strcmp(word, "true") == 0 || strcmp(word, "false") == 0);
}

/* Takes the flag at **words with its value, and leaves *words on the last word used. */
static tc_status take_flag(tc_request *request, const char *command, char ***words, tc_error *err) {
    const char *flag = **words, *equals = strchr(flag, '='), *value = equals ? equals + 1 : NULL;
    name_text name = key_of_flag(flag);
    const char *key = name.text;
    const tc_option_info *option = tc_option_find(command, key);
    const char *next = (*words)[1];
    if (option && !value && (option->value ? next && !is_flag(next) : is_truth(next))) {
        value = *++*words;
    }
    if (option && option->value && !value) {
        snprintf(err->message, sizeof err->message, "%s needs a value: %s %s", flag, flag, option->value);
        return TC_BAD_USAGE;
    }
    tc_status status = tc_request_set(request, key, value ? value : "true", err);
    /* An option whose value is written "FILE..." takes every word up to the next flag. */
    while (status == TC_OK && option && option->value && strstr(option->value, "...") && (*words)[1] &&
           !is_flag((*words)[1])) {
        status = tc_request_set(request, key, *++*words, err);
    }
    return status;
}

static tc_status take_words(tc_request *request, const char *command, char **words, output *out,
                            tc_error *err) {
    tc_status status = TC_OK;
    for (bool flags_ended = false; *words && status == TC_OK && !out->help; words++) {
        if (flags_ended || (*words)[0] != '-' || (*words)[1] == '\0') {
            status = tc_request_add_argument(request, *words, err);
        } else if (strcmp(*words, "--") == 0) {
            flags_ended = true;
            tc_request_begin_program(request);
        } else if (strcmp(*words, "--json") == 0) {
            out->json = true;
        } else if (is_help(*words)) {
            out->help = true;
        } else {
            status = take_flag(request, command, &words, err);
        }
    }
    return status;
}

static int run_command(const char *name, char **words, output *out) {
    tc_error err;
    tc_session *session = NULL;
    tc_request *request = NULL;
    tc_status status = tc_request_new(&request, name, &err);
    bool known = status == TC_OK;
    if (known) {
        status = take_words(request, name, words, out, &err);
    }
    if (status == TC_OK && out->help) {
        help_command(find_command(name), out->columns);
    } else if (status == TC_OK && (status = tc_session_new(&session, &err)) == TC_OK) {
        tc_session_on_message(session, show_message, &out->progress);
        status = tc_run_each(session, request, show_result, out, &err);
    }
    tc_session_free(session);
    tc_request_free(request);
    show_message(TC_MESSAGE_PROGRESS, "", &out->progress);
    if (status != TC_OK && out->write_errno == 0) {
        fprintf(stderr, "traincast: %s\n", err.message);
    }
    if (status == TC_BAD_USAGE) {
        fprintf(stderr, "See `traincast %s%s--help`.\n", known ? name : "", known ? " " : "");
    }
    return status == TC_OK ? EXIT_SUCCESS : status == TC_BAD_USAGE ? EXIT_BAD_USAGE : EXIT_BAD_INPUT;
}

/* What shells and installers ask for. Returns -1 for any other words. */
static int serve_shell(char **words) {
    if (strcmp(*words, "--man") == 0) {
        print_manual();
    } else if (strcmp(*words, "--complete") == 0) {
        print_completions(words + 1);
    } else if (strcmp(*words, "--completion") != 0) {
        return -1;
    } else if (!words[1] || !print_completion_script(words[1])) {
        fputs("traincast: --completion needs a shell: bash or zsh\n", stderr);
        return EXIT_BAD_USAGE;
    }
    return EXIT_SUCCESS;
}

static int run_words(char **words, output *out) {
    for (; *words && (is_help(*words) || strcmp(*words, "help") == 0 || strcmp(*words, "--json") == 0);
         words++) {
        *(strcmp(*words, "--json") == 0 ? &out->json : &out->help) = true;
    }
    if (!*words) {
        help_overview("", out->columns);
        return out->help ? EXIT_SUCCESS : EXIT_BAD_USAGE;
    }
    int status = serve_shell(words);
    if (status >= 0) {
        return status;
    }
    const char *name = strcmp(*words, "--version") == 0 ? "version" : *words;
    bool group = has_subcommands(name) && !find_command(name);
    if (find_subcommand(name, words[1]) || (group && words[1] && words[1][0] != '-')) {
        name_text both;
        snprintf(both.text, sizeof both.text, "%s %s", name, words[1]);
        return run_command(both.text, words + 2, out);
    }
    if (!group) {
        return run_command(name, words + 1, out);
    }
    help_overview(name, out->columns);
    return out->help || (words[1] && is_help(words[1])) ? EXIT_SUCCESS : EXIT_BAD_USAGE;
}

static void carry_on(int signal_number) {
    (void)signal_number;
}

/* A closed pipe or a limit on file sizes then fails the write, so that workers are stopped and temporary
 * files removed. Unlike SIG_IGN, a handler is not passed on to the programs that we start. */
static void survive_failed_writes(void) {
    struct sigaction action = {.sa_handler = carry_on, .sa_flags = SA_RESTART};
    sigaction(SIGPIPE, &action, NULL);
    sigaction(SIGXFSZ, &action, NULL);
}

/* Otherwise the first file that we open, which may be the store, would stand in for a closed stream. Opened
 * the wrong way round, these still fail when they are used. */
static void occupy_closed_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0) {
            open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
        }
    }
}

int main(int argc, char **argv) {
    survive_failed_writes();
    occupy_closed_streams();
    output out = {.columns = terminal_columns(STDOUT_FILENO)};
    int status = run_words(argv + (argc > 0), &out);
    if (out.write_errno == 0 && (fflush(stdout) != 0 || ferror(stdout))) {
        out.write_errno = errno;
    }
    /* A reader that has left, as `head` does, wants no message. */
    if (out.write_errno != 0 && out.write_errno != EPIPE) {
        fprintf(stderr, "traincast: cannot write the result: %s\n", strerror(out.write_errno));
    }
    return out.write_errno != 0 ? EXIT_BAD_INPUT : status;
}
