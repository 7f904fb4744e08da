#include "help.h"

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

void help_overview(const char *prefix, int columns) {
    enum { INDENT = 18 };
    puts("traincast forecasts the time, memory and cost of training a neural network.\n\n"
         "Usage: traincast COMMAND [ARGUMENTS] [OPTIONS]\n\nCommands");
    const tc_command_info *command;
    for (size_t i = 0; (command = tc_command_at(i)); i++) {
        if (strncmp(command->name, prefix, strlen(prefix)) == 0) {
            move_to(printf("  %s", command->name), INDENT);
            print_words(command->summary, INDENT, INDENT, columns);
            puts("");
        }
    }
    puts("\n`traincast COMMAND --help` gives its options and examples. Start with:\n"
         "  traincast estimate resnet50 --samples 1.28M --epochs 90");
}

static void print_option(const tc_option_info *option, int columns) {
    int indent = columns < 70 ? 8 : 32, column = printf("  --");
    for (const char *letter = option->name; *letter; letter++, column++) {
        putchar(*letter == '_' ? '-' : *letter);
    }
    move_to(column + (option->value ? printf(" %s", option->value) : 0), indent);
    column = print_words(option->help, indent, indent, columns);
    for (size_t i = 0; option->choices && option->choices[i]; i++) {
        char word[80];
        snprintf(word, sizeof word, "%s%s%s", i == 0 ? "(" : "", option->choices[i],
                 option->choices[i + 1] ? "," : ")");
        column = print_words(word, column, indent, columns);
    }
    puts("");
}

void help_command(const tc_command_info *command, int columns) {
    printf("Usage: traincast %s %s%s[OPTIONS]\n\n", command->name, command->arguments,
           *command->arguments ? " " : "");
    print_words(command->summary, 0, 0, columns);
    puts("\n\nExamples");
    for (const char *line = command->examples; line && *line;) {
        int length = (int)strcspn(line, "\n");
        printf("  %.*s\n", length, line);
        line += length + (line[length] == '\n');
    }
    puts("\nOptions");
    print_option(&(tc_option_info){"json", NULL, "print JSON, in seconds, bytes and US dollars"}, columns);
    const tc_option_info *option;
    for (size_t i = 0; (option = tc_option_at(command->name, i)); i++) {
        print_option(option, columns);
    }
}
