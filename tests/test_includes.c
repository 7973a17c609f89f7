// The rules that `make lint` holds includes to.
#include "base/memory.h"
#include "tests/support/workspace.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static char *script;

static void only_the_allowed_includes_pass(void **state) {
    (void)state;
    static const struct {
        const char *file, *line, *complaint;
    } cases[] = {
        {"cli/a.c", "#include \"cluster/a.h\"\n#include \"base/a.h\"\n#include <sys/stat.h>", NULL},
        {"cluster/a.c", "#include <mpi.h>", NULL},
        {"library/a.c", "#include \"include/espalier.h\"", NULL},
        {"nn/backend/cuda/a.cu", "#include <cuda_runtime.h>\n#include \"nn/backend/cuda/a.cuh\"", NULL},
        {"infer/a.c", "\n#include \"train/a.h\"", "infer/a.c:2: infer/ may not include train/a.h"},
        {"infer/a.c", "#  include <cli/a.h>", "may not include"},
        {"infer/a.c", "#include \"nn/../cli/a.h\"", "from the top"},
        {"nn/a.c", "#include \"data/a.h\"", "may not include"},
        {"data/a.c", "#include \"nn/a.h\"", "may not include"},
        {"nn/backend/cuda/a.cuh", "#include \"infer/a.h\"", "may not include"},
        {"library/a.c", "#include \"prune/a.h\"", "may not include"},
        {"cli/a.c", "#include \"library/a.h\"", "may not include"},
        {"train/a.c", "#include \"cluster/a.h\"", "may not include"},
        {"cluster/a.c", "#include \"nn/a.h\"", "may not include"},
        {"cli/a.c", "#include <mpi.h>", "belongs in cluster/"},
        {"nn/a.c", "#include <cudnn.h>", "under a cuda/ folder"},
        {"nn/a.c", "#include \"nn/backend/cuda/a.h\"", "under a cuda/ folder"},
        {"nn/ops/a.c", "#include \"nn/backend/backend.h\"", "describes a network"},
        {"nn/passes/a.c", "#include \"nn/backend/cpu/cpu.h\"", "private to its back end"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        put_text(cases[i].file, cases[i].line);
        Outcome outcome = RUN_COMMAND(script, cases[i].file);
        assert_contains(outcome.err, cases[i].complaint ? cases[i].complaint : "");
        assert_int_equal(outcome.status, cases[i].complaint != NULL);
    }
}

int main(void) {
    script = realpath("scripts/check_includes.sh", NULL);
    const struct CMUnitTest tests[] = {WORKSPACE_TEST(only_the_allowed_includes_pass)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
