#include "fuzz.h"

#include "base/units.h"

#include <math.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *text = fuzz_text(data, size);
    double value;
    fuzz_require(!tc_parse_number(text, &value) || isfinite(value));
    fuzz_require(!tc_parse_count(text, &value) || isfinite(value));
    fuzz_require(!tc_parse_duration(text, &value) || isfinite(value));
    fuzz_require(!tc_parse_date(text, &value) || isfinite(value));
    return 0;
}
