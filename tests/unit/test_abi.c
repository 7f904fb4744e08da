/* What programs that are already compiled rely on. The copies below are of the first release: never edit
 * them. */
#include "check.h"

typedef struct {
    const char *name, *arguments, *summary, *examples;
} released_command_info;

typedef struct {
    const char *name, *value, *help;
    const char *const *choices;
} released_option_info;

#define SAME_PLACE(type, member)                                                                             \
    assert_int_equal(offsetof(tc_##type, member), offsetof(released_##type, member))

TEST(structs_keep_their_layout) {
    assert_int_equal(sizeof(tc_error), 1024);
    assert_int_equal(offsetof(tc_error, message), 0);
    SAME_PLACE(command_info, name);
    SAME_PLACE(command_info, arguments);
    SAME_PLACE(command_info, summary);
    SAME_PLACE(command_info, examples);
    SAME_PLACE(option_info, name);
    SAME_PLACE(option_info, value);
    SAME_PLACE(option_info, help);
    SAME_PLACE(option_info, choices);
}

TEST(enums_keep_their_values) {
    const int values[] = {TC_OK,        TC_BAD_INPUT,       TC_BAD_USAGE,       TC_FAILED,
                          TC_NO_MEMORY, TC_MESSAGE_WARNING, TC_MESSAGE_PROGRESS};
    const int released[] = {0, 1, 2, 3, 4, 0, 1};
    assert_memory_equal(values, released, sizeof released);
    assert_int_equal(sizeof(tc_status), sizeof(int));
    assert_int_equal(sizeof(tc_message_kind), sizeof(int));
}

#define TYPED(name, type) assert_true(__builtin_types_compatible_p(__typeof__(name), type))

TEST(functions_keep_their_types) {
    TYPED(tc_message_handler, void (*)(tc_message_kind, const char *, void *));
    TYPED(tc_result_handler, bool (*)(tc_result *, void *));
    TYPED(tc_version, const char *(void));
    TYPED(tc_session_new, tc_status(tc_session **, tc_error *));
    TYPED(tc_session_free, void(tc_session *));
    TYPED(tc_session_on_message, void(tc_session *, tc_message_handler, void *));
    TYPED(tc_request_new, tc_status(tc_request **, const char *, tc_error *));
    TYPED(tc_request_free, void(tc_request *));
    TYPED(tc_request_set, tc_status(tc_request *, const char *, const char *, tc_error *));
    TYPED(tc_request_set_json, tc_status(tc_request *, const char *, tc_error *));
    TYPED(tc_request_add_argument, tc_status(tc_request *, const char *, tc_error *));
    TYPED(tc_request_begin_program, void(tc_request *));
    TYPED(tc_run, tc_status(tc_result **, tc_session *, const tc_request *, tc_error *));
    TYPED(tc_run_each, tc_status(tc_session *, const tc_request *, tc_result_handler, void *, tc_error *));
    TYPED(tc_result_free, void(tc_result *));
    TYPED(tc_result_number, double(const tc_result *, const char *));
    TYPED(tc_result_string, const char *(const tc_result *, const char *));
    TYPED(tc_result_json, const char *(tc_result *));
    TYPED(tc_result_text, const char *(tc_result *, int));
    TYPED(tc_result_html, const char *(tc_result *));
    TYPED(tc_command_at, const tc_command_info *(size_t));
    TYPED(tc_option_at, const tc_option_info *(const char *, size_t));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(structs_keep_their_layout),
                                       cmocka_unit_test(enums_keep_their_values),
                                       cmocka_unit_test(functions_keep_their_types)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
