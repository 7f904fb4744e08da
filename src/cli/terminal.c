#include "terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { WIDEST = 110 };

int terminal_columns(int descriptor) {
    struct winsize size;
    const char *setting = getenv("COLUMNS");
    long columns = setting ? strtol(setting, NULL, 10) : 0;
    if (columns <= 0 && ioctl(descriptor, TIOCGWINSZ, &size) == 0) {
        columns = size.ws_col;
    }
    return columns > 0 && columns < WIDEST ? (int)columns : WIDEST;
}

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void show_progress(progress_line *line, const char *text) {
    const char *terminal = getenv("TERM");
    if ((!*text && line->width == 0) || !terminal || strcmp(terminal, "dumb") == 0 ||
        !isatty(STDERR_FILENO)) {
        return;
    }
    int length = (int)strnlen(text, (size_t)terminal_columns(STDERR_FILENO) - 1);
    while (length > 0 && ((unsigned char)text[length] & 0xC0) == 0x80) {
        length--;
    }
    fprintf(stderr, "\r%*s\r%.*s", line->width, "", length, text);
    line->width = length;
}

void show_message(tc_message_kind kind, const char *text, void *line) {
    show_progress(line, kind == TC_MESSAGE_PROGRESS ? text : "");
    if (kind == TC_MESSAGE_WARNING) {
        fprintf(stderr, "traincast: warning: %s\n", text);
    } else if (kind == TC_MESSAGE_OUTPUT) {
        fputs(text, stderr);
    }
}

/* The reader of a pipe may write to the same terminal, so only a file is safe to count beside. */
static bool goes_to_file(void) {
    struct stat facts;
    return fstat(STDOUT_FILENO, &facts) == 0 && S_ISREG(facts.st_mode);
}

void count_result(progress_line *line) {
    const double interval_s = 0.25, now = now_s();
    if (line->results++ == 0) {
        line->shown_at_s = now;
    } else if (now - line->shown_at_s >= interval_s) {
        char text[48];
        snprintf(text, sizeof text, "wrote %zu results", line->results);
        show_progress(line, goes_to_file() ? text : "");
        line->shown_at_s = now;
    }
}
