#include "manual.h"

#include "tables.h"

#include <stdio.h>
#include <string.h>

static const char opening[] =
    ".nh\n.ad l\n"
    ".SH NAME\ntraincast \\- forecast the time, memory and cost of training a neural network\n"
    ".SH SYNOPSIS\n.B traincast\n.I COMMAND\n.RI [ ARGUMENTS ]\n.RI [ OPTIONS ]\n.br\n"
    ".B traincast\n\\-\\-version | \\-\\-man | \\-\\-completion bash | \\-\\-completion zsh\n"
    ".SH DESCRIPTION\n"
    "traincast tells whether a job fits, how long it takes, what it costs, where it is cheapest, and what to "
    "ask "
    "Slurm for. It needs no GPU, and each time comes with an 80% interval.\n.PP\n"
    "A MODEL is a built-in name, a Hugging Face config or its folder, a layer list, an ONNX or Keras file, a "
    "saved "
    "trace, hf:ORG/NAME, timm:NAME, torchvision:NAME or FILE.py:FUNCTION. "
    "Counts may be typed as 2e12, 1_000 or 1.28M, and durations as 90m, 1.5h, 2d or 1\\-02:00:00. "
    "The FILE \\- is standard input.\n.PP\n"
    "Results go to standard output; warnings, progress and errors to standard error. Every command takes:\n";

static const char closing[] =
    ".SH EXIT STATUS\n"
    ".TP\n0\nAn answer, even if it is that the job does not fit.\n"
    ".TP\n1\nA value or a file that cannot be used, or work that failed.\n"
    ".TP\n2\nAn unknown command or option, or a missing argument.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B TRAINCAST_HOME\nThe folder for the store, imported prices and caches, in place of "
    "\\(ti/.local/share/traincast and \\(ti/.cache/traincast.\n"
    ".TP\n.B TRAINCAST_DATA\nA folder whose files replace the built-in data of the same name.\n"
    ".TP\n.B TRAINCAST_PYTHON\nThe interpreter for work that needs PyTorch or Keras.\n"
    ".TP\n.B COLUMNS\nThe width to fit text and tables to.\n"
    ".TP\n.B NO_COLOR\nAlways honoured: traincast writes no colours.\n";

/* roff would turn these into typographic marks, which break a pasted command. */
static void print_escaped(const char *text) {
    static const char special[] = "-\\'`~^\"";
    static const char *const escapes[] = {"\\-", "\\e", "\\(aq", "\\(ga", "\\(ti", "\\(ha", "\\(dq"};
    for (const char *at = text; *at; at++) {
        const char *found = strchr(special, *at);
        if (*at == '.' && (at == text || at[-1] == '\n')) {
            fputs("\\&", stdout);
        }
        if (found) {
            fputs(escapes[found - special], stdout);
        } else {
            putchar(*at);
        }
    }
}

static void print_option(const tc_option_info *option) {
    fputs(".TP\n\\fB", stdout);
    print_escaped(flag_of_key(option->name).text);
    fputs(option->value ? "\\fR \\fI" : "", stdout);
    print_escaped(option->value ? option->value : "");
    puts("\\fR");
    print_escaped(option->help);
    for (size_t i = 0; option->choices && option->choices[i]; i++) {
        fputs(i == 0 ? " (" : "", stdout);
        print_escaped(option->choices[i]);
        fputs(option->choices[i + 1] ? ", " : ")", stdout);
    }
    const char *alias;
    for (size_t i = 0; (alias = tc_option_alias(option, i)); i++) {
        fputs(i == 0 ? "; also " : ", ", stdout);
        print_escaped(flag_of_key(alias).text);
    }
    puts("");
}

static void print_command(const tc_command_info *command) {
    printf(".SS \"%s%s", command->name, *command->arguments ? " " : "");
    print_escaped(command->arguments);
    puts("\"");
    print_escaped(command->summary);
    for (const char *line = command->examples; line && *line;) {
        char example[512];
        size_t length = strcspn(line, "\n");
        snprintf(example, sizeof example, "$ %.*s", (int)length, line);
        fputs(line == command->examples ? "\n.IP\n" : "\n.br\n", stdout);
        print_escaped(example);
        line += length + (line[length] == '\n');
    }
    puts("");
    const tc_option_info *option;
    bool takes_job = false;
    for (size_t i = 0; (option = tc_option_at(command->name, i)); i++) {
        if (option->group) {
            takes_job = true;
        } else {
            print_option(option);
        }
    }
    fputs(takes_job ? ".PP\nIt also takes the flags under THE JOB.\n" : "", stdout);
}

void print_manual(void) {
    printf(".TH TRAINCAST 1 \"\" \"traincast %s\"\n%s", tc_version(), opening);
    const tc_option_info *option;
    for (option = common_options; option->name; option++) {
        print_option(option);
    }
    puts(".SH COMMANDS");
    const tc_command_info *command;
    for (size_t i = 0; (command = tc_command_at(i)); i++) {
        print_command(command);
    }
    puts(".SH THE JOB\nWith underscores for its dashes, the first name of each flag but the shorthands is "
         "also a key of a job file.");
    const char *group = "";
    for (size_t i = 0; (option = tc_option_at("describe", i)); i++) {
        if (option->group && strcmp(option->group, group) != 0) {
            group = option->group;
            printf(".SS \"%s\"\n", group);
        }
        if (option->group) {
            print_option(option);
        }
    }
    fputs(closing, stdout);
}
