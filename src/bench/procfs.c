#include "bench/procfs.h"

#ifdef __linux__

#include "base/scan.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

void tc_proc_each(void (*visit)(pid_t pid, void *user), void *user) {
    int folder = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char entries[16384];
    long size;
    while (folder >= 0 && (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0) {
        for (long at = 0; at < size;) {
            unsigned short length;
            memcpy(&length, entries + at + offsetof(struct dirent64, d_reclen), sizeof length);
            pid_t pid = (pid_t)strtol(entries + at + offsetof(struct dirent64, d_name), NULL, 10);
            if (pid > 0) {
                visit(pid, user);
            }
            at += length;
        }
    }
    if (folder >= 0) {
        close(folder);
    }
}

bool tc_proc_read(char *out, size_t size, pid_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    ssize_t length = read(file, out, size - 1);
    close(file);
    out[length > 0 ? length : 0] = '\0';
    return length > 0;
}

tc_proc_origin tc_proc_origin_in(const char *stat) {
    enum { FORKED_WITHOUT_EXEC = 0x40, FIELDS_TO_FLAGS = 5 };
    /* "PID (NAME) STATE PARENT GROUP SESSION TERMINAL TERMINAL_GROUP FLAGS", where NAME may hold anything. */
    char *at = strrchr(stat, ')');
    if (!at || strlen(at) < sizeof ") S ") {
        return (tc_proc_origin){0};
    }
    pid_t parent = (pid_t)strtol(at + strlen(") S "), &at, 10);
    long long flags = 0;
    for (int i = 0; i < FIELDS_TO_FLAGS; i++) {
        flags = strtoll(at, &at, 10);
    }
    return (tc_proc_origin){parent, (flags & FORKED_WITHOUT_EXEC) != 0};
}

tc_proc_origin tc_proc_origin_of(pid_t pid) {
    char text[512];
    return tc_proc_origin_in(tc_proc_read(text, sizeof text, pid, "stat") ? text : "");
}

double tc_proc_bytes_in(const char *text, const char *label) {
    const char *at = strstr(text, label);
    return at ? tc_bytes_at(at + strlen(label), NAN) : NAN;
}

#endif
