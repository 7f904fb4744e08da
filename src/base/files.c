#include "base/files.h"

#include "base/exhaustion.h"
#include "base/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A request that reads more names them in its arguments, which are checked as well. */
enum { MOST_INPUTS = 64 };

static _Thread_local struct {
    struct {
        dev_t device;
        ino_t inode;
    } files[MOST_INPUTS];
    size_t count;
} inputs;

bool tc_inputs_include(const struct stat *file) {
    for (size_t i = 0; i < inputs.count; i++) {
        if (inputs.files[i].device == file->st_dev && inputs.files[i].inode == file->st_ino) {
            return true;
        }
    }
    return false;
}

void tc_inputs_add(const struct stat *file) {
    if (inputs.count < MOST_INPUTS && !tc_inputs_include(file)) {
        inputs.files[inputs.count].device = file->st_dev;
        inputs.files[inputs.count++].inode = file->st_ino;
    }
}

void tc_inputs_clear(void) {
    inputs.count = 0;
}

static tc_status read_stream(tc_bytes *out, int descriptor, const char *path, tc_error *err) {
    tc_text text = {0};
    char chunk[1 << 14];
    ssize_t got = 0;
    while (text.length <= TC_MAX_TEXT_BYTES && !text.failed &&
           ((got = read(descriptor, chunk, sizeof chunk)) > 0 || (got < 0 && errno == EINTR))) {
        tc_text_append(&text, chunk, got > 0 ? (size_t)got : 0);
    }
    if (text.failed) {
        tc_text_free(&text);
        return tc_no_memory(err);
    }
    if (got != 0) {
        const char *cause =
            got < 0 ? strerror(errno) : "it is over the limit of 256 MiB for a pipe; save it to a file";
        tc_text_free(&text);
        return tc_bad_input(err, "%s: cannot read it (%s)", path, cause);
    }
    *out = (tc_bytes){.data = (unsigned char *)text.data, .size = text.length};
    return TC_OK;
}

tc_status tc_bytes_open(tc_bytes *out, const char *path, tc_error *err) {
    int descriptor = open(strcmp(path, "-") == 0 ? "/dev/stdin" : path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return tc_bad_input(err, "%s: cannot open it (%s); check the path", path, strerror(errno));
    }
    struct stat facts;
    void *map = MAP_FAILED;
    if (fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_size > 0) {
        tc_inputs_add(&facts);
        map = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    }
    tc_status status = TC_OK;
    if (map != MAP_FAILED) {
        *out = (tc_bytes){.data = map, .size = (size_t)facts.st_size, .mapped = true};
    } else {
        status = read_stream(out, descriptor, path, err);
    }
    close(descriptor);
    return status;
}

void tc_bytes_close(tc_bytes *bytes) {
    if (bytes->mapped) {
        munmap((void *)bytes->data, bytes->size);
    } else {
        free((void *)bytes->data);
    }
    *bytes = (tc_bytes){0};
}

static bool write_and_close(int descriptor, const char *bytes, size_t size, bool sync) {
    bool ok = descriptor >= 0;
    while (ok && size > 0) {
        ssize_t wrote = write(descriptor, bytes, size);
        ok = wrote > 0 || errno == EINTR;
        bytes += wrote > 0 ? wrote : 0;
        size -= wrote > 0 ? (size_t)wrote : 0;
    }
    ok = ok && (!sync || fsync(descriptor) == 0);
    return descriptor >= 0 && close(descriptor) == 0 && ok;
}

/* Machines and containers that share a folder may have the same process id, so a name can be taken. */
static int create_beside(tc_text *aside, const char *target, mode_t mode) {
    static atomic_uint serial;
    int descriptor;
    do {
        tc_text_clear(aside);
        tc_text_printf(aside, "%s.%ld-%u.tmp", target, (long)getpid(), atomic_fetch_add(&serial, 1));
        descriptor = aside->failed ? -1 : open(aside->data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (descriptor < 0 && !aside->failed && errno == EEXIST);
    return descriptor;
}

/* Writes beside the file that `path` leads to, then renames. Leaves errno set on failure. */
static bool replace_file(const char *path, const struct stat *old, const void *bytes, size_t size) {
    char *resolved = realpath(path, NULL);
    if (!resolved && errno == ENOMEM) {
        return false;
    }
    const char *target = resolved ? resolved : path;
    tc_text aside = {0};
    int descriptor = create_beside(&aside, target, old ? old->st_mode & 0777 : 0666);
    bool ok = write_and_close(descriptor, bytes, size, true) && rename(tc_text_string(&aside), target) == 0;
    int cause = errno;
    if (!ok && descriptor >= 0) {
        unlink(tc_text_string(&aside));
    }
    tc_text_free(&aside);
    free(resolved);
    errno = cause;
    return ok;
}

tc_status tc_file_write(const char *path, const void *bytes, size_t size, tc_error *err) {
    TC_TRY(tc_exhaustion_check(err));
    struct stat old;
    bool exists = stat(path, &old) == 0;
    /* A device or a pipe, such as /dev/stdout, is written to and never replaced. */
    bool ok = exists && !S_ISREG(old.st_mode)
                  ? write_and_close(open(path, O_WRONLY | O_CLOEXEC), bytes, size, false)
                  : replace_file(path, exists ? &old : NULL, bytes, size);
    return ok ? TC_OK
              : tc_fail(err, TC_FAILED, "%s: cannot write it (%s); check the folder and its free space", path,
                        strerror(errno));
}

bool tc_file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool tc_is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

tc_status tc_make_parents(const char *path, tc_error *err) {
    char *folder = strdup(path);
    if (!folder) {
        return tc_no_memory(err);
    }
    tc_status status = TC_OK;
    for (char *slash = *folder ? strchr(folder + 1, '/') : NULL; slash && status == TC_OK;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0777) != 0 && errno != EEXIST && !tc_is_folder(folder)) {
            status =
                tc_fail(err, TC_FAILED, "%s: cannot create the folder (%s); choose one that you can write",
                        folder, strerror(errno));
        }
        *slash = '/';
    }
    free(folder);
    return status;
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

tc_status tc_home_path(tc_text *out, tc_home home, const char *name, tc_error *err) {
    bool cache = home == TC_HOME_CACHE;
    const char *folder;
    if ((folder = setting("TRAINCAST_HOME"))) {
        tc_text_printf(out, "%s/%s%s", folder, cache ? "cache/" : "", name);
    } else if ((folder = setting(cache ? "XDG_CACHE_HOME" : "XDG_DATA_HOME"))) {
        tc_text_printf(out, "%s/traincast/%s", folder, name);
    } else if ((folder = setting("HOME"))) {
        tc_text_printf(out, "%s/%s/traincast/%s", folder, cache ? ".cache" : ".local/share", name);
    } else {
        return tc_fail(err, TC_FAILED, "there is no home folder for %s; set TRAINCAST_HOME", name);
    }
    return out->failed ? tc_no_memory(err) : TC_OK;
}
