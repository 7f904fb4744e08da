#include "help.h"

#include "tables.h"

#include <stdio.h>
#include <string.h>

/* Prints words from `column` on, wrapping to `indent`. Returns the column reached. */
static int print_words(const char *text, int column, int indent, int columns) {
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > columns) {
            column = printf("\n%*s", indent, "") - 1;
        }
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length + (text[length] == ' ');
    }
    return column;
}

/* Moves from `column` to `indent`, on a new line if it is already past. */
static void move_to(int column, int indent) {
    if (column + 2 > indent) {
        printf("\n%*s", indent, "");
    } else {
        printf("%*s", indent - column, "");
    }
}

/* A long command goes on after a backslash, so that it can still be pasted. */
static void print_example(const char *line, int columns) {
    int column = printf(" ");
    for (bool first = true; *line && *line != '\n'; first = false) {
        int length = 0;
        for (bool quoted = false; line[length] && line[length] != '\n' && (quoted || line[length] != ' ');
             length++) {
            quoted ^= line[length] == '\'' || line[length] == '"';
        }
        if (!first && column + 1 + length + (line[length] == ' ' ? 2 : 0) > columns) {
            column = printf(" \\\n   ") - 3;
        }
        column += printf(" %.*s", length, line);
        line += length + (line[length] == ' ');
    }
    puts("");
}

static void print_paragraph(const char *text, int columns) {
    print_words(text, 0, 0, columns);
    puts("\n");
}

/* By a command's first word. One that no group names is listed in the last. */
static const struct {
    const char *title, *commands[8];
} groups[] = {
    {"Everyday commands", {"estimate", "plan", "pilot", "describe"}},
    {"Look up", {"models", "devices", "trainers", "prices", "env", "version"}},
    {"Learn from your own machines", {"calibrate", "measure", "fit", "generate", "db", "validate", "refit"}},
    {"More"}};

enum { GROUPS = sizeof groups / sizeof *groups };

static bool starts_with_word(const char *name, const char *word) {
    size_t length = strlen(word);
    return strncmp(name, word, length) == 0 && (name[length] == '\0' || name[length] == ' ');
}

static bool is_grouped(const char *name) {
    for (size_t group = 0; group < GROUPS; group++) {
        for (const char *const *word = groups[group].commands; *word; word++) {
            if (starts_with_word(name, *word)) {
                return true;
            }
        }
    }
    return false;
}

/* Those that start with `word`, or without one those of no group. */
static void print_commands(const char *word, int columns) {
    int indent = columns < 60 ? 6 : 18;
    const tc_command_info *command;
    for (size_t i = 0; (command = tc_command_at(i)); i++) {
        if (word ? starts_with_word(command->name, word) : !is_grouped(command->name)) {
            move_to(printf("  %s", command->name), indent);
            print_words(command->summary, indent, indent, columns);
            puts("");
        }
    }
}

void help_overview(const char *prefix, int columns) {
    print_paragraph("traincast forecasts the time, memory and cost of training a neural network.", columns);
    print_paragraph("Usage: traincast COMMAND [ARGUMENTS] [OPTIONS]", columns);
    if (*prefix) {
        puts("Commands");
        print_commands(prefix, columns);
        return;
    }
    print_words("Start from a config, a script, a model's name or a log:", 0, 0, columns);
    puts("");
    print_example("traincast estimate config.yaml --gpu 4090", columns);
    print_example("traincast estimate --gpu H100 -- python train.py", columns);
    print_example("traincast estimate llama-3.1-8b --qlora --tokens 100M", columns);
    print_example("traincast pilot train.log --epochs 50", columns);
    for (size_t group = 0; group < GROUPS; group++) {
        printf("\n%s\n", groups[group].title);
        for (const char *const *word = groups[group].commands; *word; word++) {
            print_commands(*word, columns);
        }
    }
    print_commands(NULL, columns);
    puts("");
    print_words(
        "`traincast COMMAND --help` gives its options and examples, `traincast --man` the man page, and "
        "`traincast --completion bash` (or zsh) a script for the Tab key.",
        0, 0, columns);
    puts("");
}

static void print_option(const tc_option_info *option, int columns) {
    int indent = columns < 70 ? 8 : 32, column = printf("  %s", flag_of_key(option->name).text);
    move_to(column + (option->value ? printf(" %s", option->value) : 0), indent);
    column = print_words(option->help, indent, indent, columns);
    for (size_t i = 0; option->choices && option->choices[i]; i++) {
        char word[80];
        snprintf(word, sizeof word, "%s%s%s", i == 0 ? "(" : "", option->choices[i],
                 option->choices[i + 1] ? "," : ")");
        column = print_words(word, column, indent, columns);
    }
    const char *alias;
    for (size_t i = 0; (alias = tc_option_alias(option, i)); i++) {
        char word[160];
        snprintf(word, sizeof word, "%s%s%s", i == 0 ? "[or " : "", flag_of_key(alias).text,
                 tc_option_alias(option, i + 1) ? "," : "]");
        column = print_words(word, column, indent, columns);
    }
    puts("");
}

void help_command(const tc_command_info *command, int columns) {
    char usage[256];
    snprintf(usage, sizeof usage, "Usage: traincast %s %s%s[OPTIONS]", command->name, command->arguments,
             *command->arguments ? " " : "");
    print_paragraph(usage, columns);
    print_paragraph(command->summary, columns);
    puts("Examples");
    for (const char *line = command->examples; line && *line;) {
        int length = (int)strcspn(line, "\n");
        print_example(line, columns);
        line += length + (line[length] == '\n');
    }
    puts("\nOptions");
    print_option(&common_options[0], columns);
    const tc_option_info *option;
    const char *group = "";
    for (size_t i = 0; (option = tc_option_at(command->name, i)); i++) {
        if (option->group && strcmp(command->name, "estimate") != 0) {
            puts("");
            print_words("It also takes a job's keys, such as --device, --batch-size and --seq-len, which "
                        "`traincast estimate --help` lists.",
                        0, 0, columns);
            puts("");
            return;
        }
        if (option->group && strcmp(option->group, group) != 0) {
            group = option->group;
            printf("\n%s\n", group);
        }
        print_option(option, columns);
    }
}
