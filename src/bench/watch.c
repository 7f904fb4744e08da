#include "bench/watch.h"

#ifdef __linux__

#include "base/clock.h"
#include "bench/keeper.h"
#include "bench/process_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

/* Each kind of reading may take this share of one core, so a costly one comes less often. */
#define LOOK_SHARE 0.007
#define WALK_SHARE 0.005
#define GPU_SHARE 0.003
#define LEAST_PAUSE_S 0.01
#define LEAST_GPU_PAUSE_S 0.1
#define MOST_GPU_PAUSE_S 5.0
#define GRACE_S 2.0 /* between asking a program to end and killing it */

enum { KEEPER, SIGNALS, OUTPUT, EVENT_COUNT };

typedef struct {
    const tc_watch_options *options;
    tc_watched *result;
    tc_tree tree;
    struct pollfd events[EVENT_COUNT];
    double start_s, next_look_s, next_walk_s, next_gpu_s;
} watcher;

static double elapsed_s(const watcher *watch) {
    return tc_now_s() - watch->start_s;
}

/* When the reading that began at this CPU time may be repeated. */
static double next_turn_s(const watcher *watch, double began_cpu_s, double share) {
    return elapsed_s(watch) +
           fmax(LEAST_PAUSE_S, (tc_clock_s(CLOCK_THREAD_CPUTIME_ID) - began_cpu_s) / share);
}

/* Paced by the wall clock, since the work may be that of nvidia-smi. */
static void read_gpu(watcher *watch) {
    double began_s = elapsed_s(watch), bytes = watch->options->gpu_bytes(watch->options->gpus);
    watch->result->peak_gpu_bytes = fmax(watch->result->peak_gpu_bytes, bytes);
    double took_s = elapsed_s(watch) - began_s;
    watch->next_gpu_s = began_s + fmin(MOST_GPU_PAUSE_S, fmax(LEAST_GPU_PAUSE_S, took_s / GPU_SHARE));
}

static void take_readings(watcher *watch) {
    double began = tc_clock_s(CLOCK_THREAD_CPUTIME_ID);
    bool first = watch->tree.seen_count == 0; /* it reads every process of the machine, which no other does */
    tc_tree_look(&watch->tree);
    watch->next_look_s = next_turn_s(watch, began, first ? 1 : LOOK_SHARE);
    if (elapsed_s(watch) >= watch->next_walk_s && tc_tree_needs_walk(&watch->tree)) {
        began = tc_clock_s(CLOCK_THREAD_CPUTIME_ID);
        tc_tree_walk(&watch->tree);
        watch->next_walk_s = next_turn_s(watch, began, WALK_SHARE);
    }
    if (watch->options->gpu_bytes && elapsed_s(watch) >= watch->next_gpu_s) {
        read_gpu(watch);
    }
}

/* False if nothing was waiting. */
static bool pass_output(watcher *watch) {
    char bytes[1 << 16];
    struct pollfd *event = &watch->events[OUTPUT];
    ssize_t size = event->fd < 0 ? -1 : read(event->fd, bytes, sizeof bytes);
    if (size > 0) {
        watch->options->on_output(bytes, (size_t)size, elapsed_s(watch), watch->options->user);
    } else if (size == 0 || (event->fd >= 0 && errno == EIO)) { /* the last is a terminal's end */
        event->fd = -1;
    }
    return size > 0;
}

static void wait_until(watcher *watch, double until_s) {
    if (poll(watch->events, EVENT_COUNT, (int)ceil(fmax(0, until_s - elapsed_s(watch)) * 1000)) <= 0) {
        return;
    }
    struct signalfd_siginfo unused;
    if (watch->events[SIGNALS].revents && read(watch->events[SIGNALS].fd, &unused, sizeof unused) > 0) {
        watch->result->interrupted = true;
    }
    if (watch->events[OUTPUT].revents) {
        pass_output(watch);
    }
}

static void follow(watcher *watch) {
    double limit_s = watch->options->limit_s > 0 ? watch->options->limit_s : INFINITY;
    while (!watch->events[KEEPER].revents && !watch->result->interrupted) {
        if (elapsed_s(watch) >= limit_s) {
            watch->result->timed_out = true;
            return;
        }
        if (elapsed_s(watch) >= watch->next_look_s) {
            take_readings(watch);
        }
        wait_until(watch, fmin(limit_s, watch->next_look_s));
    }
}

/* Gives whatever still runs the chance to end tidily. */
static void ask_to_end(watcher *watch) {
    tc_tree_look(&watch->tree);
    for (size_t i = 0; i < watch->tree.count; i++) {
        kill(tc_tree_member(&watch->tree, i), SIGTERM);
    }
    watch->events[KEEPER] = (struct pollfd){watch->events[KEEPER].fd, POLLRDHUP};
    for (double until_s = elapsed_s(watch) + GRACE_S;
         !watch->events[KEEPER].revents && elapsed_s(watch) < until_s;) {
        wait_until(watch, until_s);
    }
}

static tc_status conclude(watcher *watch, tc_keeper *keeper, tc_error *err) {
    const tc_watch_options *options = watch->options;
    tc_keeper_news news;
    if (!tc_keeper_finish(&news, keeper)) {
        return tc_fail(err, TC_FAILED, "the process that watched %s was killed", options->argv[0]);
    }
    if (news.start_errno != 0) {
        return tc_bad_input(err, "cannot %s %s (%s); check the name", news.bad_folder ? "enter" : "run",
                            news.bad_folder ? options->folder : options->argv[0], strerror(news.start_errno));
    }
    while (pass_output(watch)) {
    }
    tc_watched *result = watch->result;
    double peak = tc_tree_peak(&watch->tree, news.largest_process_bytes);
    result->peak_memory_bytes = peak > 0 ? peak : NAN;
    result->wall_s = news.wall_s;
    result->user_s = news.user_s;
    result->system_s = news.system_s;
    result->signal = WIFSIGNALED(news.wait_status) ? WTERMSIG(news.wait_status) : 0;
    result->exit_status = result->signal ? 128 + result->signal : WEXITSTATUS(news.wait_status);
    return TC_OK;
}

/* As wide as the user's own, if there is one. Bytes pass unchanged. */
static bool open_terminal(int ends[2]) {
    struct winsize size;
    struct termios modes;
    char name[64];
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) {
        size = (struct winsize){.ws_row = 50, .ws_col = 200};
    }
    int ours = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    bool named =
        ours >= 0 && grantpt(ours) == 0 && unlockpt(ours) == 0 && ptsname_r(ours, name, sizeof name) == 0;
    int theirs = named ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (theirs < 0) {
        if (ours >= 0) {
            close(ours);
        }
        return false;
    }
    if (tcgetattr(theirs, &modes) == 0) {
        modes.c_oflag &= ~(tcflag_t)OPOST;
        tcsetattr(theirs, TCSANOW, &modes);
    }
    ioctl(theirs, TIOCSWINSZ, &size);
    ends[0] = ours;
    ends[1] = theirs;
    return true;
}

static tc_status watch_program(watcher *watch, const sigset_t *mask, tc_error *err) {
    int ends[2] = {-1, watch->options->output_descriptor};
    /* Some containers have no terminals to give. */
    bool on_terminal = watch->options->on_output && watch->options->terminal && open_terminal(ends);
    if (watch->options->on_output && !on_terminal && pipe2(ends, O_CLOEXEC) != 0) {
        return tc_fail(err, TC_FAILED, "cannot open a pipe (%s)", strerror(errno));
    }
    tc_keeper keeper;
    watch->start_s = tc_now_s();
    tc_status status = tc_keeper_start(&keeper, watch->options, ends[1], mask, err);
    if (ends[0] >= 0) {
        close(ends[1]);
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
    }
    if (status == TC_OK) {
        watch->tree.root = keeper.pid;
        watch->events[KEEPER] = (struct pollfd){keeper.socket, POLLIN};
        watch->events[OUTPUT] = (struct pollfd){ends[0], POLLIN};
        follow(watch);
        ask_to_end(watch);
        status = conclude(watch, &keeper, err);
    }
    if (ends[0] >= 0) {
        close(ends[0]);
    }
    tc_tree_free(&watch->tree);
    return status;
}

/* Those that the caller ignores, as under nohup, stay ignored. */
static sigset_t stopping_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < TC_COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            sigaddset(&signals, numbers[i]);
        }
    }
    return signals;
}

tc_status tc_watch(tc_watched *out, const tc_watch_options *options, tc_error *err) {
    *out = (tc_watched){.peak_gpu_bytes = NAN, .gpu_utilization = NAN};
    sigset_t stopping = stopping_signals(), callers;
    int signals = signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0) {
        return tc_fail(err, TC_FAILED, "cannot listen for Ctrl-C (%s)", strerror(errno));
    }
    pthread_sigmask(SIG_BLOCK, &stopping, &callers);
    watcher watch = {options, out, .events[SIGNALS] = {signals, POLLIN}, .next_look_s = LEAST_PAUSE_S / 2};
    tc_status status = watch_program(&watch, &callers, err);
    struct signalfd_siginfo unused;
    while (read(signals, &unused, sizeof unused) > 0) {
        out->interrupted = true;
    }
    close(signals);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return status;
}

#else

tc_status tc_watch(tc_watched *out, const tc_watch_options *options, tc_error *err) {
    (void)out;
    return tc_fail(err, TC_FAILED, "watching %s needs Linux's /proc", options->argv[0]);
}

#endif
