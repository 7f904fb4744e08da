/* The watched program is this one again, with the name of a scene as its argument. */
#include "check.h"

#include "base/text.h"
#include "bench/watch.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB 1048576.0
enum { BLOCK = 128 << 20, HOLD_US = 500000 };

static char self[4096];

static char *fill_block(int sharing) {
    char *block = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    return memset(block, 1, BLOCK);
}

/* Every child does its work, and all then stay until the last has done so. */
static void in_children(int count, void (*work)(char *), char *block) {
    int working[2];
    if (pipe(working) != 0) {
        _exit(1);
    }
    for (int i = 0; i < count; i++) {
        if (fork() == 0) {
            work(block);
            close(working[1]);
            char byte;
            _exit(read(working[0], &byte, 1) != 0 || usleep(HOLD_US) != 0);
        }
    }
    close(working[1]);
    while (wait(NULL) > 0) {
    }
}

static void read_block(char *block) {
    for (size_t i = 0; i < BLOCK; i += 4096) {
        (void)((volatile char *)block)[i];
    }
}

static void own_block(char *block) {
    (void)block;
    fill_block(MAP_PRIVATE);
}

static void play(const char *scene) {
    if (strcmp(scene, "inherited") == 0 || strcmp(scene, "mapped") == 0) {
        in_children(3, read_block, fill_block(scene[0] == 'm' ? MAP_SHARED : MAP_PRIVATE));
    } else if (strcmp(scene, "together") == 0) {
        in_children(3, own_block, NULL);
    } else if (strcmp(scene, "in turn") == 0) {
        in_children(1, own_block, NULL);
        in_children(1, own_block, NULL);
    } else {
        munmap(fill_block(MAP_PRIVATE), BLOCK);
    }
}

static void assert_blocks(const char *scene, int blocks) {
    tc_watched run;
    assert_ok(tc_watch(&run, &(tc_watch_options){(const char *[]){self, scene, NULL}}, NULL));
    assert_int_equal(run.exit_status, 0);
    assert_in_range((long)(run.peak_memory_bytes / MIB), blocks * 128 - 8, blocks * 128 + 60);
}

TEST(shared_pages_count_once) {
    assert_blocks("inherited", 1);
    assert_blocks("mapped", 1);
}

TEST(only_what_is_held_at_one_moment_adds_up) {
    assert_blocks("together", 3);
    assert_blocks("in turn", 1);
}

TEST(a_brief_peak_is_seen) {
    assert_blocks("brief", 1);
}

static void keep_output(const char *bytes, size_t size, double at_s, void *user) {
    (void)at_s;
    tc_text_append(user, bytes, size);
}

static tc_watched run_shell(tc_text *output, const char *script, double limit_s) {
    tc_watched run;
    tc_watch_options options = {(const char *[]){"sh", "-c", script, NULL},
                                (const char *[]){"HOME=/nowhere", NULL},
                                .folder = "/",
                                .limit_s = limit_s,
                                .on_output = keep_output,
                                .user = output};
    assert_ok(tc_watch(&run, &options, NULL));
    return run;
}

static void assert_gone(tc_text *pid) {
    assert_true(pid->length > 0);
    assert_int_equal(kill((pid_t)strtol(tc_text_string(pid), NULL, 10), 0), -1);
    tc_text_free(pid);
}

TEST(output_environment_folder_and_status) {
    tc_text output = {0};
    tc_watched run = run_shell(&output, "echo $HOME; pwd >&2; exit 3", 0);
    assert_string_equal(tc_text_string(&output), "/nowhere\n/\n");
    assert_int_equal(run.exit_status, 3);
    assert_true(isnan(run.peak_gpu_bytes) && !run.timed_out && !run.interrupted);
    tc_text_free(&output);
}

TEST(the_limit_ends_even_what_ignores_signals) {
    tc_text pid = {0};
    tc_watched run = run_shell(&pid, "trap '' TERM; setsid sleep 100 & echo $!; wait", 1);
    assert_true(run.timed_out && run.wall_s >= 1);
    assert_int_equal(run.signal, SIGKILL);
    assert_gone(&pid);
}

TEST(an_orphan_does_not_outlive_the_program) {
    tc_text pid = {0};
    assert_int_equal(run_shell(&pid, "(setsid sleep 100 & echo $!)", 0).exit_status, 0);
    assert_gone(&pid);
}

TEST(an_interruption_leaves_no_child) {
    char script[128];
    snprintf(script, sizeof script, "setsid sleep 100 & echo $!; kill -TERM %d; wait", (int)getpid());
    tc_text pid = {0};
    assert_true(run_shell(&pid, script, 0).interrupted);
    assert_gone(&pid);
}

TEST(a_missing_program_is_named) {
    tc_watched run;
    tc_error err;
    tc_watch_options options = {(const char *[]){"no-such-trainer", NULL}};
    assert_int_equal(tc_watch(&run, &options, &err), TC_BAD_INPUT);
    assert_contains(err.message, "cannot run no-such-trainer");
}

int main(int argc, char **argv) {
    if (argc > 1) {
        play(argv[1]);
        _exit(0);
    }
    if (!realpath("/proc/self/exe", self)) {
        return 1;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(shared_pages_count_once),
                                       cmocka_unit_test(only_what_is_held_at_one_moment_adds_up),
                                       cmocka_unit_test(a_brief_peak_is_seen),
                                       cmocka_unit_test(output_environment_folder_and_status),
                                       cmocka_unit_test(the_limit_ends_even_what_ignores_signals),
                                       cmocka_unit_test(an_orphan_does_not_outlive_the_program),
                                       cmocka_unit_test(an_interruption_leaves_no_child),
                                       cmocka_unit_test(a_missing_program_is_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
