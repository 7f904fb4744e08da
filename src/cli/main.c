/* The command line: one more client of the public header. */
#include "help.h"
#include "traincast.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { EXIT_BAD_INPUT = 1, EXIT_BAD_USAGE = 2, WIDEST = 110 };

typedef struct {
    bool json, help;
    int columns;
    int write_errno;
} output;

static int terminal_columns(int descriptor) {
    struct winsize size;
    const char *setting = getenv("COLUMNS");
    long columns = setting ? strtol(setting, NULL, 10) : 0;
    if (columns <= 0 && ioctl(descriptor, TIOCGWINSZ, &size) == 0) {
        columns = size.ws_col;
    }
    return columns > 0 && columns < WIDEST ? (int)columns : WIDEST;
}

static void show_message(tc_message_kind kind, const char *text, void *user) {
    (void)user;
    const char *terminal = getenv("TERM");
    if (kind == TC_MESSAGE_WARNING) {
        fprintf(stderr, "traincast: warning: %s\n", text);
    } else if (isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb") != 0) {
        fprintf(stderr, "\r%.*s\033[K", terminal_columns(STDERR_FILENO) - 1, text);
    }
}

static bool show_result(tc_result *result, void *user) {
    output *out = user;
    const char *text = out->json ? tc_result_json(result) : tc_result_text(result, out->columns);
    /* Flushed one by one: a program that feeds jobs down a pipe waits for each answer. */
    if (!text || fputs(text, stdout) < 0 || (out->json && putchar('\n') < 0) || fflush(stdout) != 0) {
        out->write_errno = text ? errno : ENOMEM;
    }
    return out->write_errno == 0;
}

static const tc_command_info *find_command(const char *name) {
    const tc_command_info *command;
    for (size_t i = 0; (command = tc_command_at(i)); i++) {
        if (strcmp(command->name, name) == 0) {
            break;
        }
    }
    return command;
}

static bool has_subcommands(const char *name) {
    const tc_command_info *command;
    size_t length = strlen(name);
    for (size_t i = 0; (command = tc_command_at(i)); i++) {
        if (strncmp(command->name, name, length) == 0 && command->name[length] == ' ') {
            return true;
        }
    }
    return false;
}

static const tc_option_info *find_option(const char *command, const char *key) {
    const tc_option_info *option;
    for (size_t i = 0; (option = tc_option_at(command, i)); i++) {
        if (strcmp(option->name, key) == 0) {
            break;
        }
    }
    return option;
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
    char key[64] = "";
    const char *name = flag + strspn(flag, "-");
    for (size_t i = 0; name[i] && name[i] != '=' && i + 1 < sizeof key; i++) {
        key[i] = name[i] == '-' ? '_' : name[i];
    }
    const tc_option_info *option = find_option(command, key);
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
        tc_session_on_message(session, show_message, NULL);
        status = tc_run_each(session, request, show_result, out, &err);
    }
    tc_session_free(session);
    tc_request_free(request);
    if (out->write_errno != 0) {
        fprintf(stderr, "traincast: cannot write the result: %s\n", strerror(out->write_errno));
    } else if (status != TC_OK) {
        fprintf(stderr, "traincast: %s\n", err.message);
    }
    if (status == TC_BAD_USAGE) {
        fprintf(stderr, "See `traincast %s%s--help`.\n", known ? name : "", known ? " " : "");
    }
    return status == TC_OK ? EXIT_SUCCESS : status == TC_BAD_USAGE ? EXIT_BAD_USAGE : EXIT_BAD_INPUT;
}

int main(int argc, char **argv) {
    output out = {.columns = terminal_columns(STDOUT_FILENO)};
    char **words = argv + (argc > 0);
    for (; *words && (is_help(*words) || strcmp(*words, "help") == 0 || strcmp(*words, "--json") == 0);
         words++) {
        *(strcmp(*words, "--json") == 0 ? &out.json : &out.help) = true;
    }
    if (!*words) {
        help_overview("", out.columns);
        return out.help ? EXIT_SUCCESS : EXIT_BAD_USAGE;
    }
    if (strcmp(*words, "--version") == 0) {
        printf("traincast %s\n", tc_version());
        return EXIT_SUCCESS;
    }
    char both[128];
    snprintf(both, sizeof both, "%s %s", words[0], words[1] ? words[1] : "");
    if (find_command(both)) {
        return run_command(both, words + 2, &out);
    }
    if (find_command(*words) || !has_subcommands(*words)) {
        return run_command(*words, words + 1, &out);
    }
    if (words[1] && words[1][0] != '-') {
        return run_command(both, words + 2, &out);
    }
    help_overview(*words, out.columns);
    return out.help || (words[1] && is_help(words[1])) ? EXIT_SUCCESS : EXIT_BAD_USAGE;
}
