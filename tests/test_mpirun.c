// The commands under Open MPI's mpirun, on this machine alone.
#include "base/files.h"
#include "base/text.h"
#include "nn/formats/model_file.h"
#include "tests/support/results.h"
#include "tests/support/toy.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const char *program;

// Each process is `script`, in a shell whose arguments are the command.
static Outcome launch(const char *processes, const char *script, const char *const *arguments) {
    const char *words[40] = {"120", "mpirun", "--oversubscribe", "-n", processes, "sh", "-c", script, "sh", program};
    int count = 10;
    while (*arguments)
        words[count++] = *arguments++;
    return run_other("timeout", words);
}

#define PLAINLY "exec \"$@\""
#define MPIRUN(processes, script, ...) launch(processes, script, (const char *const[]){__VA_ARGS__, NULL})
#define TOY(command, folder)                                                                                           \
    command, toy_cfg(), toy_data(), "--out", scratch_path(folder), "--threads=1", "--precision=f32"

static int count_of(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static double largest_difference(const char *first, const char *second) {
    Error error;
    Model *one = model_read(scratch_path(first), &error), *other = model_read(scratch_path(second), &error);
    assert_true(one && other && one->graph.value_count == other->graph.value_count);
    double largest = 0;
    for (size_t i = 0; i < one->graph.value_count; i++)
        largest = fmax(largest, fabsf(one->values[i] - other->values[i]));
    model_free(one);
    model_free(other);
    return largest;
}

// Five epochs of two batches.
static void two_ranks_match_one_process_over_ten_steps(void **state) {
    (void)state;
    assert_int_equal(RUN_ESPALIER(TOY("train", "one"), "--epochs=5").status, 0);
    Outcome outcome = MPIRUN("2", PLAINLY, TOY("train", "two"), "--epochs=5", "--sync-bn", "--json");
    assert_int_equal(count_of(outcome.err, "device: "), 1);
    json_decref(result_of(outcome));
    assert_true(largest_difference("one/last.safetensors", "two/last.safetensors") < 1e-5);
}

static void slim_and_finetune_run_on_several(void **state) {
    (void)state;
    json_t *result = result_of(MPIRUN("3", PLAINLY, TOY("slim", "slim"), "--epochs=6", "--json"));
    assert_true(figure(result, "pruned", "channels") < figure(result, "dense", "channels"));
    json_decref(result);
    Outcome outcome = MPIRUN("2", PLAINLY, "finetune", scratch_path("slim/pruned.safetensors"), toy_data(), "--out",
                             scratch_path("tuned"), "--epochs=1", "--threads=1");
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.err, "each process takes 8 of the 16 images; batch norm sees only those");
}

// An endless run, whose last rank gets the signal once another checkpoint has been written.
static Outcome signal_last_rank(const char *processes, const char *signal) {
    char *script = text_format(
        "if [ $((OMPI_COMM_WORLD_RANK + 1)) = $OMPI_COMM_WORLD_SIZE ]; then cd '%s' && touch mark && "
        "(until [ -s endless/log.csv ] && [ endless/last.safetensors -nt mark ] && [ $(wc -l <endless/log.csv) -gt 3 ] "
        "|| ! kill -0 $$; do sleep 0.05; done; kill -%s $$) & fi; " PLAINLY,
        scratch_path(""), signal);
    Outcome outcome = MPIRUN(processes, script, TOY("train", "endless"), "--epochs=100000", "--patience=0", "--resume");
    free(script);
    return outcome;
}

static void a_killed_rank_ends_the_job_which_resumes_with_another_count(void **state) {
    (void)state;
    Outcome outcome = signal_last_rank("2", "KILL");
    assert_int_equal(outcome.status, 128 + 9);
    outcome = signal_last_rank("3", "TERM");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "train: resuming after epoch");
    assert_contains(outcome.err, "error: interrupted; ");
    assert_contains(outcome.err, "is saved at step");
}

static void a_mistake_is_reported_once(void **state) {
    (void)state;
    Outcome outcome = MPIRUN("2", PLAINLY, TOY("train", "few"), "--batch=1");
    assert_int_equal(outcome.status, 1);
    assert_int_equal(count_of(outcome.err, "2 processes cannot share a batch of 1"), 1);
    assert_false(folder_exists(scratch_path("few")));
    outcome = MPIRUN("2", PLAINLY " --seed=$OMPI_COMM_WORLD_RANK", TOY("train", "few"));
    assert_int_equal(outcome.status, 1);
    assert_int_equal(count_of(outcome.err, "all need the same arguments"), 1);
}

static void a_rank_that_cannot_read_an_image_says_where_it_runs(void **state) {
    (void)state;
    char *script = text_format("cd '%s'; [ $OMPI_COMM_WORLD_RANK = 0 ] || cd /; " PLAINLY, scratch_path(""));
    toy_data();
    Outcome outcome = MPIRUN("2", script, "train", toy_cfg(), "toy", "--out=unread", "--threads=1");
    free(script);
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "error: rank 1, on ");
    assert_contains(outcome.err, ".png");
}

// A copy of the program has no plug-in beside it.
static void a_build_without_mpi_says_so(void **state) {
    (void)state;
    const char *bare = scratch_path("espalier");
    assert_int_equal(RUN_COMMAND("cp", program, bare).status, 0);
    Outcome outcome = RUN_COMMAND("env", "OMPI_COMM_WORLD_SIZE=2", bare, TOY("train", "bare"), "--epochs=1");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "this build has no MPI");
    assert_false(folder_exists(scratch_path("bare")));
    outcome = RUN_COMMAND("env", "OMPI_COMM_WORLD_SIZE=1", bare, TOY("train", "bare"), "--epochs=1");
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.err, "this build has no MPI");
}

static void a_launcher_that_open_mpi_does_not_know_is_refused(void **state) {
    (void)state;
    Outcome outcome = RUN_COMMAND("env", "PMI_SIZE=2", program, TOY("train", "foreign"));
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "2 processes were started, but Open MPI finds 1");
}

int main(void) {
    char *whole = realpath(getenv("ESPALIER"), NULL), *plugin = text_format("%s-mpi.so", whole);
    program = whole;
    // Tests often run as root, in a container. Open MPI leaks at exit, and waits between the signals that end a job.
    setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", true);
    setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", true);
    setenv("OMPI_MCA_odls_base_sigkill_timeout", "0", true);
    setenv("OMPI_MCA_btl", "self,vader", true);
    setenv("ASAN_OPTIONS", "detect_leaks=0", true);
    if (!file_exists(plugin))
        cmocka_set_test_filter("a_build_without_mpi*");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_ranks_match_one_process_over_ten_steps),
        cmocka_unit_test(slim_and_finetune_run_on_several),
        cmocka_unit_test(a_killed_rank_ends_the_job_which_resumes_with_another_count),
        cmocka_unit_test(a_mistake_is_reported_once),
        cmocka_unit_test(a_rank_that_cannot_read_an_image_says_where_it_runs),
        cmocka_unit_test(a_build_without_mpi_says_so),
        cmocka_unit_test(a_launcher_that_open_mpi_does_not_know_is_refused),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    free(whole);
    free(plugin);
    return failed;
}
