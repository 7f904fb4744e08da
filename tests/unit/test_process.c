#include "check.h"

#include "external/python.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void assert_no_children(void) {
    assert_true(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
}

TEST(arguments_and_settings_arrive_untouched) {
    tc_text output = {0};
    setenv("TC_GREETING", "old", 1);
    assert_ok(tc_process_run(&output, WORDS("printf", "%s|", "a b", "$HOME; *"), NULL, 60, NULL));
    assert_ok(tc_process_run(&output, WORDS("printenv", "TC_GREETING"), WORDS("TC_GREETING=new"), 60, NULL));
    assert_string_equal(output.data, "a b|$HOME; *|new\n");
    tc_text_free(&output);
    assert_no_children();
}

TEST(failures_say_what_happened) {
    tc_text output = {0};
    tc_error err;
    assert_int_equal(tc_process_run(&output, WORDS("no-such-program"), NULL, 60, &err), TC_FAILED);
    assert_contains(err.message, "no-such-program: cannot run it");
    tc_process_run(&output, WORDS("sh", "-c", "echo first >&2; echo last >&2; exit 3"), NULL, 60, &err);
    assert_string_equal(err.message, "sh ended with status 3: last");
    tc_process_run(&output, WORDS("sleep", "600"), NULL, 0.05, &err);
    assert_string_equal(err.message, "sleep gave no answer in 0.05 s");
    tc_text_free(&output);
    assert_no_children();
}

TEST(more_than_a_pipe_holds_goes_both_ways) {
    enum { SIZE = 3 << 20 };
    tc_text sent = {0};
    tc_text_repeat(&sent, 'x', SIZE);
    tc_text_puts(&sent, "\nunfinished");
    tc_process *cat;
    char *line;
    assert_ok(tc_process_start(&cat, WORDS("cat"), NULL, NULL));
    assert_ok(tc_process_write(cat, sent.data, sent.length, 60, NULL));
    tc_process_close_input(cat);
    assert_ok(tc_process_read_line(cat, &line, 60, NULL));
    assert_int_equal(strlen(line), SIZE);
    assert_ok(tc_process_read_line(cat, &line, 60, NULL));
    assert_string_equal(line, "unfinished");
    assert_ok(tc_process_read_line(cat, &line, 60, NULL));
    assert_null(line);
    tc_process_free(cat);
    tc_text_free(&sent);
    assert_no_children();
}

TEST(writing_to_a_program_that_ended_is_an_error) {
    tc_text sent = {0};
    tc_text_repeat(&sent, 'x', 3 << 20);
    tc_process *process;
    tc_error err;
    signal(SIGPIPE, SIG_DFL);
    assert_ok(tc_process_start(&process, WORDS("false"), NULL, NULL));
    assert_int_equal(tc_process_write(process, sent.data, sent.length, 60, &err), TC_FAILED);
    assert_string_equal(err.message, "false ended with status 1");
    tc_process_free(process);
    tc_text_free(&sent);
}

TEST(python_names_what_is_missing) {
    tc_process *python;
    json_t *message;
    tc_error err;
    setenv("TRAINCAST_PYTHON", "/nowhere/python", 1);
    assert_int_equal(tc_python_start(&python, "_channel", NULL, NULL, &err), TC_FAILED);
    assert_contains(err.message, "\"/nowhere/python\"; set TRAINCAST_PYTHON");
    unsetenv("TRAINCAST_PYTHON");
    assert_ok(tc_python_start(&python, "_channel", NULL, NULL, &err));
    assert_ok(tc_python_receive(&message, python, 60, &err));
    assert_null(message);
    tc_process_free(python);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(arguments_and_settings_arrive_untouched),
                                       cmocka_unit_test(failures_say_what_happened),
                                       cmocka_unit_test(more_than_a_pipe_holds_goes_both_ways),
                                       cmocka_unit_test(writing_to_a_program_that_ended_is_an_error),
                                       cmocka_unit_test(python_names_what_is_missing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
