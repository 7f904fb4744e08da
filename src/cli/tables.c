#include "tables.h"

#include <stdio.h>
#include <string.h>

const tc_option_info common_options[] = {{"json", NULL, "print JSON, in seconds, bytes and US dollars"},
                                         {"help", NULL, "show the options, with examples"},
                                         {0}};

const tc_command_info *find_command(const char *name) {
    const tc_command_info *command;
    for (size_t i = 0; (command = tc_command_at(i)); i++) {
        if (strcmp(command->name, name) == 0) {
            break;
        }
    }
    return command;
}

const tc_command_info *find_subcommand(const char *first, const char *second) {
    name_text both;
    snprintf(both.text, sizeof both.text, "%s %s", first, second ? second : "");
    return find_command(both.text);
}

bool has_subcommands(const char *name) {
    const tc_command_info *command;
    size_t length = strlen(name);
    for (size_t i = 0; (command = tc_command_at(i)); i++) {
        if (strncmp(command->name, name, length) == 0 && command->name[length] == ' ') {
            return true;
        }
    }
    return false;
}

static name_text respell(const char *prefix, const char *name, char from, char to) {
    name_text out;
    snprintf(out.text, sizeof out.text, "%s%.*s", prefix, (int)strcspn(name, "="), name);
    for (char *at = out.text; (at = strchr(at, from));) {
        *at = to;
    }
    return out;
}

name_text key_of_flag(const char *flag) {
    return respell("", flag + strspn(flag, "-"), '-', '_');
}

name_text flag_of_key(const char *key) {
    return respell("--", key, '_', '-');
}
