#include "jobs/selftest/selftest.h"
#include "cli/command.h"
#include "cli/compute.h"

#include <stdio.h>

static void print_part(SelftestPart part, void *data) {
    (void)data;
    printf("%-22s %4d passed", part.name, part.tally.passed);
    if (part.tally.failed)
        printf(", %d FAILED", part.tally.failed);
    putchar('\n');
    fflush(stdout);
}

static void add_part(SelftestPart part, void *parts) {
    json_array_append_new(
        parts, json_pack("{ss si si}", "name", part.name, "passed", part.tally.passed, "failed", part.tally.failed));
}

static bool test_device(Parser *parser, const KernelTest *test, bool json, Error *error) {
    json_t *parts = json_array();
    Tally total = selftest_run(test, json ? add_part : print_part, parts);
    int count = total.passed + total.failed;
    if (count && json)
        print_json(json_pack("{ss ss si si sO}", "device", test->device->name, "precision", type_name(test->precision),
                             "passed", total.passed, "failed", total.failed, "parts", parts));
    else if (count)
        printf("%d passed, %d failed\n", total.passed, total.failed);
    json_decref(parts);
    if (!count)
        return FAIL_USAGE(parser, error, "no case's name holds '%s'; try a kind, such as batchnorm, or network",
                          test->filter);
    return !total.failed || FAIL(error, "%s gives wrong results in %s; use another --device or --precision",
                                 test->device->name, type_name(test->precision));
}

static bool run(Parser *parser, Error *error) {
    Compute compute = {0};
    const char *filter = NULL;
    bool json = false;
    option_text(parser, "only", "TEXT", &filter, "run only the cases with this in their kind or name (all)");
    compute_options(parser, &compute);
    option_flag(parser, "json", &json, "print the counts as JSON");
    bool ok =
        options_parse(parser, 0, 0, error) && compute_open(&compute, error) &&
        test_device(parser, &(KernelTest){compute.device, compute.precision, compute.device->channel_multiple, filter},
                    json, error);
    compute_close(&compute);
    return ok;
}

const Command command_selftest = {"selftest", "", "check a device's kernels against the reference", run};
