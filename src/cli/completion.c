#include "completion.h"

#include "tables.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char bash_script[] =
    "# bash completion for traincast\n"
    "_traincast() {\n"
    "    local word program=${1/#\\~\\//$HOME/} files=\n"
    "    COMPREPLY=()\n"
    "    while IFS=$'\\t' read -r word _; do\n"
    "        if [[ $word == :files ]]; then files=yes; else COMPREPLY+=(\"$word\"); fi\n"
    "    done < <(\"$program\" --complete \"${COMP_WORDS[@]:1:COMP_CWORD}\" 2>/dev/null)\n"
    "    if [[ $files && ${#COMPREPLY[@]} -eq 0 ]]; then\n"
    "        compopt -o default\n"
    "    elif [[ $files ]]; then\n"
    "        compopt -o filenames\n"
    "        while IFS= read -r word; do COMPREPLY+=(\"$word\"); done < <(compgen -f -- \"$2\")\n"
    "    fi\n"
    "}\n"
    "complete -F _traincast traincast\n";

static const char zsh_script[] =
    "#compdef traincast\n"
    "_traincast() {\n"
    "    local -a typed=(\"${(@Q)words[2,CURRENT-1]}\") lines found\n"
    "    local line program=${(Q)words[1]/#\\~\\//$HOME/} result=1\n"
    "    compset -P 1 '--*=' && typed+=(\"${IPREFIX%=}\")\n"
    "    lines=(${(f)\"$($program --complete \"${typed[@]}\" \"$PREFIX\" 2>/dev/null)\"})\n"
    "    for line in ${lines:#:files}; do found+=(\"${${line//:/\\\\:}/$'\\t'/:}\"); done\n"
    "    _describe traincast found -M 'm:{a-zA-Z}={A-Za-z}' && result=0\n"
    "    (( ${lines[(Ie):files]} )) && _files && result=0\n"
    "    return result\n"
    "}\n"
    "if [[ $funcstack[1] == _traincast ]]; then _traincast \"$@\"; else compdef _traincast traincast; fi\n";

bool print_completion_script(const char *shell) {
    const char *script = strcmp(shell, "bash") == 0  ? bash_script
                         : strcmp(shell, "zsh") == 0 ? zsh_script
                                                     : "";
    fputs(script, stdout);
    return *script;
}

static void offer(const char *typed, const char *word, size_t length, const char *description) {
    if (strlen(typed) <= length && strncasecmp(word, typed, strlen(typed)) == 0) {
        printf("%.*s%s%s\n", (int)length, word, description ? "\t" : "", description ? description : "");
    }
}

/* Offers the string at `path` in each item of a command's answer. */
static void offer_listed(const char *typed, const char *command, const char *path) {
    tc_session *session = NULL;
    tc_request *request = NULL;
    tc_result *result = NULL;
    bool listed =
        tc_session_new(&session, NULL) == TC_OK && tc_request_new(&request, command, NULL) == TC_OK &&
        (strcmp(command, "models") != 0 || tc_request_set(request, "names", "true", NULL) == TC_OK) &&
        tc_run(&result, session, request, NULL) == TC_OK;
    for (size_t i = 0; listed; i++) {
        name_text place;
        snprintf(place.text, sizeof place.text, "%zu%s", i, path);
        const char *name = tc_result_string(result, place.text);
        if ((listed = name != NULL)) {
            offer(typed, name, strlen(name), NULL);
        }
    }
    tc_result_free(result);
    tc_request_free(request);
    tc_session_free(session);
}

/* `kind` is how the help writes the value: "MODEL", "FILE..." or "4|8". */
static void offer_values(const char *typed, const char *kind) {
    static const char *const paths[] = {"FILE",   "FOLDER", "DIR",     "MODEL",
                                        "DEVICE", "REPORT", "VECTORS", "SUITE"};
    if (strchr(kind, '|') && !strchr(kind, ' ')) {
        for (size_t length; *kind; kind += length + (kind[length] == '|')) {
            offer(typed, kind, length = strcspn(kind, "|"), NULL);
        }
    }
    if (strstr(kind, "MODEL")) {
        offer_listed(typed, "models", "");
    } else if (strstr(kind, "DEVICE")) {
        offer(typed, "local", strlen("local"), NULL);
        offer_listed(typed, "devices", ".device");
    }
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        if (strstr(kind, paths[i])) {
            puts(":files");
            return;
        }
    }
}

/* The first words of the commands, or with a `group` such as "db" their second words. */
static void offer_commands(const char *typed, const char *group) {
    const tc_command_info *command;
    const char *previous = "";
    for (size_t i = 0; (command = tc_command_at(i)); previous = command->name, i++) {
        const char *name = command->name;
        size_t length = strcspn(name, " ");
        if (!group && (strcspn(previous, " ") != length || strncmp(previous, name, length) != 0)) {
            offer(typed, name, length, name[length] ? NULL : command->summary);
        } else if (group && name[length] && strlen(group) == length && strncmp(name, group, length) == 0) {
            offer(typed, name + length + 1, strlen(name + length + 1), command->summary);
        }
    }
}

static bool offer_flag(const char *typed, const char *key, const char *help) {
    name_text flag = flag_of_key(key);
    offer(typed, flag.text, strlen(flag.text), help);
    return strncmp(flag.text, typed, strlen(typed)) == 0;
}

/* Aliases come only where no option's own name fits, so that they never stand in its way. */
static void offer_flags(const char *typed, const char *command) {
    const tc_option_info *option;
    bool found = false;
    for (option = common_options; option->name; option++) {
        found |= offer_flag(typed, option->name, option->help);
    }
    for (size_t i = 0; (option = tc_option_at(command, i)); i++) {
        found |= offer_flag(typed, option->name, option->help);
    }
    for (size_t i = 0; !found && (option = tc_option_at(command, i)); i++) {
        const char *alias;
        for (size_t j = 0; (alias = tc_option_alias(option, j)); j++) {
            offer_flag(typed, alias, option->help);
        }
    }
}

static void offer_within(const tc_command_info *command, const char *before, const char *typed) {
    const tc_option_info *option = *before == '-' && !strchr(before, '=')
                                       ? tc_option_find(command->name, key_of_flag(before).text)
                                       : NULL;
    if (option && option->value) {
        for (size_t i = 0; option->choices && option->choices[i]; i++) {
            offer(typed, option->choices[i], strlen(option->choices[i]), NULL);
        }
        offer_values(typed, option->choices ? "" : option->value);
    } else if (*typed == '-') {
        offer_flags(typed, command->name);
    } else {
        offer_values(typed, command->arguments);
    }
}

void print_completions(char **words) {
    size_t last = 0;
    for (; words[0] && words[last + 1]; last++) {
        if (strcmp(words[last], "--") == 0) { /* another program's words */
            puts(":files");
            return;
        }
    }
    const char *typed = words[0] ? words[last] : "";
    if (last == 0) {
        offer_commands(typed, NULL);
        offer_values(typed, *typed == '-' ? "--help|--version|--man|--completion" : "");
        return;
    }
    /* bash makes a word of the = in --device=H100. */
    const char *before = words[last - 1 - (last > 1 && strcmp(words[last - 1], "=") == 0)];
    typed = strcmp(typed, "=") == 0 ? "" : typed;
    if (last == 1) {
        offer_commands(typed, words[0]);
        offer_values(typed, strcmp(words[0], "--completion") == 0 ? "bash|zsh" : "");
    }
    const tc_command_info *command = last > 1 ? find_subcommand(words[0], words[1]) : NULL;
    if (command || (command = find_command(words[0]))) {
        offer_within(command, before, typed);
    }
}
