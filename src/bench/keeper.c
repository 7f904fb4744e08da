#include "bench/keeper.h"

#ifdef __linux__

#include "base/clock.h"
#include "base/environment.h"
#include "bench/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KILL_ROUNDS = 2000, KILL_PAUSE_MS = 5, SMALL_KIB = 16 << 10 };

typedef struct {
    const tc_watch_options *options;
    const char **environment;
    const sigset_t *mask;
    int output, socket;
} launch;

static void tell(int socket, const tc_keeper_news *news) {
    send(socket, news, sizeof *news, MSG_NOSIGNAL);
}

static _Noreturn void become_program(const launch *plan) {
    tc_keeper_news failure = {0};
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC), output = plan->output > 0 ? plan->output : nothing;
    dup2(nothing, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    signal(SIGPIPE, SIG_DFL); /* Python ignores it, and that would be inherited */
    sigprocmask(SIG_SETMASK, plan->mask, NULL);
    failure.bad_folder = plan->options->folder && chdir(plan->options->folder) != 0;
    if (!failure.bad_folder) {
        execvpe(plan->options->argv[0], (char *const *)plan->options->argv, (char *const *)plan->environment);
    }
    failure.start_errno = errno;
    tell(plan->socket, &failure);
    _exit(127);
}

static void kill_if_ours(pid_t pid, void *user) {
    (void)user;
    if (tc_proc_origin_of(pid).parent == getpid()) {
        kill(pid, SIGKILL);
    }
}

/* False once there are no children left. */
static bool reap(tc_keeper_news *news, const launch *plan, pid_t program, double start_s) {
    int status;
    pid_t ended;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
        if (ended == program) {
            news->wall_s = tc_now_s() - start_s;
            news->wait_status = status;
            tell(plan->socket, news);
        }
    }
    return ended == 0;
}

static void add_usage(tc_keeper_news *news) {
    struct rusage own, used;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &used);
    news->user_s = (double)used.ru_utime.tv_sec + (double)used.ru_utime.tv_usec * 1e-6;
    news->system_s = (double)used.ru_stime.tv_sec + (double)used.ru_stime.tv_usec * 1e-6;
    /* A child's mark starts at the size of the process that forked it, which may be a large interpreter. */
    bool inherited = own.ru_maxrss > SMALL_KIB && used.ru_maxrss < own.ru_maxrss + SMALL_KIB;
    news->largest_process_bytes = inherited ? 0 : (double)used.ru_maxrss * 1024;
}

static _Noreturn void keep(const launch *plan) {
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct pollfd events[] = {{plan->socket, POLLIN}, {signalfd(-1, &signals, SFD_CLOEXEC), POLLIN}};
    double start_s = tc_now_s();
    pid_t program = events[1].fd < 0 ? -1 : fork();
    if (program == 0) {
        become_program(plan);
    }
    tc_keeper_news news = {.start_errno = program < 0 ? errno : 0};
    while (reap(&news, plan, program, start_s) && !events[0].revents) {
        struct signalfd_siginfo unused;
        if (poll(events, 2, -1) > 0 && events[1].revents && read(events[1].fd, &unused, sizeof unused) < 0) {
            break;
        }
    }
    /* The children of each that dies become ours, for the next round. */
    for (int round = 0; round < KILL_ROUNDS && reap(&news, plan, program, start_s); round++) {
        tc_proc_each(kill_if_ours, NULL);
        poll(NULL, 0, KILL_PAUSE_MS);
    }
    add_usage(&news);
    tell(plan->socket, &news);
    _exit(0);
}

tc_status tc_keeper_start(tc_keeper *out, const tc_watch_options *options, int output, const sigset_t *mask,
                          tc_error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        return tc_fail(err, TC_FAILED, "cannot start %s (%s)", options->argv[0], strerror(errno));
    }
    launch plan = {options, tc_environment_with(options->environment), mask, output, ends[1]};
    pid_t pid = plan.environment ? fork() : -1;
    if (pid == 0) {
        close(ends[0]);
        keep(&plan);
    }
    int cause = errno;
    free(plan.environment);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return tc_fail(err, TC_FAILED, "cannot start %s (%s)", options->argv[0], strerror(cause));
    }
    *out = (tc_keeper){pid, ends[0]};
    return TC_OK;
}

bool tc_keeper_finish(tc_keeper_news *out, tc_keeper *keeper) {
    shutdown(keeper->socket, SHUT_WR);
    *out = (tc_keeper_news){0};
    int heard = 0;
    tc_keeper_news news;
    ssize_t size;
    while ((size = recv(keeper->socket, &news, sizeof news, 0)) > 0 || (size < 0 && errno == EINTR)) {
        if (size > 0 && out->start_errno == 0) {
            *out = news;
            heard++;
        }
    }
    close(keeper->socket);
    while (waitpid(keeper->pid, NULL, 0) < 0 && errno == EINTR) {
    }
    return heard > 0;
}

#endif
