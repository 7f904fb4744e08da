#include "check.h"

#include "base/json.h"
#include "base/random.h"
#include "store/outline.h"

static const char RECORD[] =
    "{\"id\": \"a\", \"job\": {\"model\": {\"layers\": [{\"units\": -1.5e+3}, [true, null]]}, "
    "\"input\": [10]}, \"environment\": {\"model\": {}, \"x\": false}, \"measured\": {\"model\": {\"a\": "
    "0}}}";

TEST(only_the_model_and_the_environment_are_emptied) {
    tc_text outline = {0};
    assert_true(tc_record_outline(&outline, RECORD));
    assert_string_equal(outline.data,
                        "{\"id\": \"a\", \"job\": {\"model\": {}, \"input\": [10]}, \"environment\": {}, "
                        "\"measured\": {\"model\": {\"a\": 0}}}");
    tc_text_free(&outline);
}

/* A line that passed here and not in jansson would be stored, and then could not be read. */
TEST(whatever_passes_is_json) {
    static const char letters[] = "{}[]\",:\\0123456789.eE+- tnf\t";
    tc_random random = {1};
    tc_text outline = {0};
    int passed = 0;
    for (int i = 0; i < 20000; i++) {
        char line[sizeof RECORD];
        memcpy(line, RECORD, sizeof line);
        for (int changes = 1 + i % 2; changes > 0; changes--) {
            size_t at = tc_random_bits(&random) % (sizeof line - 1);
            line[at] = letters[tc_random_bits(&random) % sizeof letters];
        }
        tc_text_clear(&outline);
        if (tc_record_outline(&outline, line)) {
            json_t *value = json_loads(line, JSON_DECODE_ANY, NULL);
            assert_non_null(value);
            json_decref(value);
            passed++;
        }
    }
    assert_true(passed > 1000);
    tc_text_free(&outline);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_model_and_the_environment_are_emptied),
                                       cmocka_unit_test(whatever_passes_is_json)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
