#include "model/trace/format.h"

#include <string.h>

#define AT(member) offsetof(tc_op, member)
#define OF(kind) (1u << TC_OP_##kind)
#define ANY (~0u)
#define PAIRS (OF(ATTENTION) | OF(INDEXER))
#define SCANS (OF(SELECTIVE_SCAN) | OF(CHUNK_SCAN) | OF(DELTA_RULE) | OF(LINEAR_ATTENTION))

_Static_assert(TC_OP_KIND_COUNT <= 32, "a field's kinds are the bits of an unsigned");

static const char *const splits[] = {"none", "columns", "rows", NULL};
static const char *const norms[] = {"batch", "layer", "rms", "group", NULL};
static const char *const cells[] = {"simple", "gru", "lstm", NULL};

const tc_trace_field tc_trace_fields[] = {
    {"integer", ANY, TC_TRACE_SWITCH, AT(integer)},
    {"unbatched", ANY, TC_TRACE_SWITCH, AT(unbatched)},
    {"in_place", ANY, TC_TRACE_SWITCH, AT(in_place)},
    {"detached", ANY, TC_TRACE_SWITCH, AT(detached)},
    {"training_only", ANY, TC_TRACE_SWITCH, AT(training_only)},
    {"split", ANY, TC_TRACE_CHOICE, AT(split), TC_SPLIT_NONE, splits},
    {"in_features", OF(LINEAR), TC_TRACE_SIZE, AT(linear.inputs)},
    {"out_features", OF(LINEAR), TC_TRACE_SIZE, AT(linear.outputs)},
    {"experts", OF(LINEAR), TC_TRACE_SIZE, AT(linear.experts)},
    {"head", OF(LINEAR), TC_TRACE_SWITCH, AT(linear.head)},
    {"kernel", OF(CONV) | OF(POOL), TC_TRACE_AXES, AT(window.kernel)},
    {"stride", OF(CONV) | OF(POOL), TC_TRACE_AXES, AT(window.stride)},
    {"groups", OF(CONV), TC_TRACE_SIZE, AT(window.groups), 1},
    {"transposed", OF(CONV), TC_TRACE_SWITCH, AT(window.transposed)},
    {"maximum", OF(POOL), TC_TRACE_SWITCH, AT(window.maximum)},
    {"depth", OF(MATMUL), TC_TRACE_SIZE, AT(matmul_depth)},
    {"groups", OF(ATTENTION), TC_TRACE_SIZE, AT(attention.groups), 1},
    {"heads", PAIRS, TC_TRACE_SIZE, AT(attention.heads)},
    {"kv_heads", OF(ATTENTION), TC_TRACE_SIZE, AT(attention.kv_heads)},
    {"key_width", PAIRS, TC_TRACE_SIZE, AT(attention.key_width)},
    {"value_width", OF(ATTENTION), TC_TRACE_SIZE, AT(attention.value_width)},
    {"queries", PAIRS, TC_TRACE_SIZE, AT(attention.queries)},
    {"keys", PAIRS, TC_TRACE_SIZE, AT(attention.keys)},
    {"window", OF(ATTENTION), TC_TRACE_SIZE, AT(attention.window)},
    {"causal", OF(ATTENTION), TC_TRACE_SWITCH, AT(attention.causal)},
    {"dropout", OF(ATTENTION), TC_TRACE_SWITCH, AT(attention.dropout)},
    {"fp32_softmax", OF(ATTENTION), TC_TRACE_SWITCH, AT(attention.fp32_softmax)},
    {"eager_only", OF(ATTENTION), TC_TRACE_SWITCH, AT(attention.eager_only)},
    {"masked", OF(ATTENTION), TC_TRACE_SWITCH, AT(attention.masked)},
    {"steps", SCANS, TC_TRACE_SIZE, AT(scan.steps)},
    {"heads", SCANS, TC_TRACE_SIZE, AT(scan.heads)},
    {"key_heads", SCANS, TC_TRACE_SIZE, AT(scan.key_heads)},
    {"key_width", SCANS, TC_TRACE_SIZE, AT(scan.key_width)},
    {"value_width", SCANS, TC_TRACE_SIZE, AT(scan.value_width)},
    {"chunk", SCANS, TC_TRACE_SIZE, AT(scan.chunk)},
    {"taps", OF(SHORT_CONV), TC_TRACE_SIZE, AT(taps)},
    {"sparse", OF(EMBEDDING), TC_TRACE_SWITCH, AT(sparse)},
    {"cell", OF(RECURRENT), TC_TRACE_CHOICE, AT(recurrent.cell), -1, cells},
    {"steps", OF(RECURRENT), TC_TRACE_SIZE, AT(recurrent.steps)},
    {"in_features", OF(RECURRENT), TC_TRACE_SIZE, AT(recurrent.inputs)},
    {"out_features", OF(RECURRENT), TC_TRACE_SIZE, AT(recurrent.units)},
    {"norm", OF(NORM), TC_TRACE_CHOICE, AT(norm), -1, norms},
    {"saves_output", OF(ACTIVATION), TC_TRACE_SWITCH, AT(activation.saves_output)},
    {"kernels", OF(ACTIVATION), TC_TRACE_INT, AT(activation.kernels)},
    {"multiplies", OF(ELEMENTWISE), TC_TRACE_SWITCH, AT(multiplies)},
    {"experts", OF(DISPATCH) | OF(COMBINE), TC_TRACE_SIZE, AT(experts)},
    {0}};

typedef struct {
    const char *at;
    const json_t *names;
    int depth;
    bool failed;
} formula_reader;

static int64_t read_sum(formula_reader *reader);

static int64_t read_term(formula_reader *reader) {
    enum { DEEPEST = 16, MOST_DIGITS = 15 };
    const char *start = reader->at;
    int64_t value = 0;
    if (*start == '(' && reader->depth++ < DEEPEST) {
        reader->at++;
        value = read_sum(reader);
        reader->depth--;
        reader->failed |= *reader->at != ')';
        reader->at += *reader->at == ')';
        return value;
    }
    size_t digits = strspn(start, "0123456789");
    size_t length = digits ? digits : strspn(start, "abcdefghijklmnopqrstuvwxyz_0123456789");
    const json_t *named = digits ? NULL : json_object_getn(reader->names, start, length);
    reader->at += length;
    reader->failed |= digits ? digits > MOST_DIGITS : !json_is_integer(named);
    for (size_t i = 0; i < digits && !reader->failed; i++) {
        value = 10 * value + (start[i] - '0');
    }
    return digits ? value : json_integer_value(named);
}

static int64_t read_product(formula_reader *reader) {
    int64_t value = read_term(reader);
    while (!reader->failed && (*reader->at == '*' || *reader->at == '/')) {
        bool divides = *reader->at++ == '/';
        int64_t other = read_term(reader);
        if (divides && other > 0) {
            value = value / other - (value % other < 0);
        } else {
            reader->failed |= divides || __builtin_mul_overflow(value, other, &value);
        }
    }
    return value;
}

static int64_t read_sum(formula_reader *reader) {
    int64_t value = read_product(reader);
    while (!reader->failed && (*reader->at == '+' || *reader->at == '-')) {
        bool adds = *reader->at++ == '+';
        int64_t other = read_product(reader);
        reader->failed |= adds ? __builtin_add_overflow(value, other, &value)
                               : __builtin_sub_overflow(value, other, &value);
    }
    return value;
}

bool tc_trace_evaluate(int64_t *out, const char *formula, const json_t *names) {
    formula_reader reader = {.at = formula, .names = names};
    *out = read_sum(&reader);
    return !reader.failed && *reader.at == '\0' && *out <= TC_MAX_COUNT;
}
