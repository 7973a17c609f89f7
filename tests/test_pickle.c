#include "base/memory.h"
#include "base/random.h"
#include "nn/formats/pickle.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

// By Python's pickle, protocol 2, of
// {"n": [7, 300, -2, 2**40, -2**40, 0.33, True], "t": (None, s), "o": OrderedDict(k=s)}, where s is "épi".
static const char protocol2[] =
    "\200\002}q\000(X\001\000\000\000nq\001]q\002(K\007M,\001J\376\377\377\377\212\006\000\000\000\000\000\001\212"
    "\006\000\000\000\000\000\377G\077\325\036\270Q\353\205\037\210eX\001\000\000\000tq\003NX\004\000\000\000\303"
    "\251piq\004\206q\005X\001\000\000\000oq\006ccollections\012OrderedDict\012q\007)Rq\010X\001\000\000\000kq\011"
    "h\004su.";

// The same in protocol 4.
static const char protocol4[] =
    "\200\004\225k\000\000\000\000\000\000\000}\224(\214\001n\224]\224(K\007M,\001J\376\377\377\377\212\006\000"
    "\000\000\000\000\001\212\006\000\000\000\000\000\377G\077\325\036\270Q\353\205\037\210e\214\001t\224N\214\004"
    "\303\251pi\224\206\224\214\001o\224\214\013collections\224\214\013OrderedDict\224\223\224)R\224\214\001k\224"
    "h\004su.";

static void check_sample(const char *bytes, size_t size) {
    Pickle pickle;
    Error error;
    assert_true(pickle_parse(&pickle, bytes, size, &error));
    const Pickled *numbers = pickled_get(pickle.root, "n"), *ordered = pickled_get(pickle.root, "o");
    const double expected[] = {7, 300, -2, 0x1p40, -0x1p40, 0.33, 1};
    assert_int_equal(pickled_length(numbers), COUNT_OF(expected));
    for (int i = 0; i < COUNT_OF(expected); i++)
        assert_true(pickled_number(pickled_item(numbers, i)) == expected[i]);
    assert_string_equal(pickled_text(pickled_item(pickled_get(pickle.root, "t"), 1)), "épi");
    assert_string_equal(pickled_class(ordered), "collections.OrderedDict");
    assert_string_equal(pickled_text(pickled_get(ordered, "k")), "épi");
    assert_null(pickled_get(pickled_get(pickle.root, "absent"), "k"));
    pickle_free(&pickle);
}

static void reads_what_python_wrote(void **state) {
    (void)state;
    check_sample(protocol2, sizeof protocol2 - 1);
    check_sample(protocol4, sizeof protocol4 - 1);
}

static void a_call_is_only_recorded(void **state) {
    (void)state;
    static const char bytes[] = "\x80\2csys\nexit\nK\3\x85R.";
    Pickle pickle;
    Error error;
    assert_true(pickle_parse(&pickle, bytes, sizeof bytes - 1, &error));
    assert_string_equal(pickled_class(pickle.root), "sys.exit");
    assert_true(pickled_number(pickled_item(pickle.root->arguments, 0)) == 3);
    pickle_free(&pickle);
}

static void assert_refused(const char *bytes, size_t size, const char *cause) {
    Pickle pickle;
    Error error;
    assert_false(pickle_parse(&pickle, bytes, size, &error));
    if (!strstr(error.message, cause))
        fail_msg("'%s' lacks '%s'", error.message, cause);
    pickle_free(&pickle);
}

static void refuses_malformed_pickles(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {".", "not there"},           {"N(R.", "not there"},        {"]e.", "did not begin"},
        {"}(Nu.", "without a value"}, {"h\5.", "never had"},        {"Nq\5.", "out of order"},
        {"I1\n.", "opcode"},          {"cmodule", "ends too soon"}, {"X\xff\xff\xff\xff.", "ends too soon"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], strlen(cases[i][0]), cases[i][1]);
    for (size_t size = 0; size < sizeof protocol2 - 1; size++)
        assert_refused(protocol2, size, "ends too soon");
}

static void refuses_pickles_past_the_limits(void **state) {
    (void)state;
    enum { SIZE = 3 << 20 };
    static const char *const cases[][2] = {
        {"((", "nested"}, {"NN", "stack"}, {"Na", "65536 items"}, {"N0", "1048576 values"}};
    char *bytes = NEW(char, SIZE);
    bytes[0] = ']';
    for (int i = 0; i < COUNT_OF(cases); i++) {
        for (int j = 1; j < SIZE; j++)
            bytes[j] = cases[i][0][(j - 1) % 2];
        assert_refused(bytes, SIZE, cases[i][1]);
    }
    free(bytes);
}

static void damage_gives_a_value_or_an_error(void **state) {
    (void)state;
    Random random = random_stream(0, 0);
    for (int trial = 0; trial < 2000; trial++) {
        char *bytes = duplicate(protocol2, sizeof protocol2, 1);
        for (int i = 0; i < 2; i++)
            bytes[random_below(&random, sizeof protocol2)] = protocol2[random_below(&random, sizeof protocol2)];
        Pickle pickle;
        Error error = {0};
        assert_true(pickle_parse(&pickle, bytes, sizeof protocol2, &error) ? pickle.root != NULL : *error.message != 0);
        pickle_free(&pickle);
        free(bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_python_wrote),          cmocka_unit_test(a_call_is_only_recorded),
        cmocka_unit_test(refuses_malformed_pickles),        cmocka_unit_test(refuses_pickles_past_the_limits),
        cmocka_unit_test(damage_gives_a_value_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
