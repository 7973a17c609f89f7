// Breaks runs, resumes them, and compares every file with an unbroken run's.
//     test_faults [full [PATTERN [PART PARTS]]]
// Alone it tries a seeded few; `full` tries 50 kills and every write. PATTERN chooses among the tests, and
// PARTS processes, numbered from 0, can share the writes.
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "tests/support/scratch.h"
#include "tests/support/toy.h"

#include <fcntl.h>
#include <ftw.h>
#include <glib.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include <cmocka.h>

enum { MOST_WORDS = 32 };

typedef struct {
    const char *words[MOST_WORDS];
    bool reports;
    char *files; // this and the rest are of the unbroken run
    int changes, runs;
    double seconds;
} Job;

enum { SLIM, TRAIN, FINETUNE, SPEEDUP, ABLATE, REPORT, JOB_COUNT };

static Job jobs[JOB_COUNT];
static const char *folder, *recipe;
static char *faulty;
static bool full;
static int part, parts = 1;
static Random dice;
static Error error;

// `fault` is as in faults/wrappers.c, or "after" for a kill after that many microseconds.
static Outcome launch(const Job *job, const char *fault, int number, const char *flag) {
    char setting[64], delay[32];
    snprintf(setting, sizeof setting, "FAULT=%s %d", fault, number);
    snprintf(delay, sizeof delay, "%f", strcmp(fault, "after") == 0 ? number / 1e6 : 600);
    const char *words[2 * MOST_WORDS] = {
        setting, job->reports ? "WHOLE=1" : "BRIEF=1", "timeout", "--foreground", "-sKILL", delay, faulty};
    const char *shared[] = {"--threads=1", "--batch=4", "--recipe", recipe, "--out", folder, flag};
    int count = 7;
    for (const char *const *word = job->words; *word; word++)
        words[count++] = *word;
    memcpy(words + count, shared, sizeof shared);
    return run_other("env", words);
}

static void expect(Outcome outcome, int status, const char *message) {
    if (outcome.status != status || !strstr(outcome.err, message))
        fail_msg("status %d, not %d with \"%s\":\n%s", outcome.status, status, message, outcome.err);
}

static GPtrArray *lines;

// Timings are left out: a log's last two columns, and a study's tables.
static int list_file(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    if (kind != FTW_F)
        return 0;
    size_t size;
    char *bytes = file_read(path, 64 << 20, &size, &error);
    assert_non_null(bytes);
    if (strcmp(path + place->base, LOG_FILE) == 0) {
        GRegex *timings = g_regex_new(",[^,\n]*,[^,\n]*\n", 0, 0, NULL);
        char *rest = g_regex_replace_literal(timings, bytes, -1, 0, "\n", 0, NULL);
        size = g_strlcpy(bytes, rest, size + 1);
        g_free(rest);
        g_regex_unref(timings);
    }
    bool timed = text_starts_with(path + place->base, "ablation.");
    char *digest = g_compute_checksum_for_data(G_CHECKSUM_MD5, (const guchar *)bytes, timed ? 0 : size);
    g_ptr_array_add(lines, text_format("%s %s", path + strlen(folder), digest));
    g_free(digest);
    free(bytes);
    return 0;
}

static int compare_lines(const void *first, const void *second) {
    return strcmp(*(char *const *)first, *(char *const *)second);
}

static char *list_files(void) {
    lines = g_ptr_array_new_with_free_func(free);
    nftw(folder, list_file, 16, FTW_PHYS);
    g_ptr_array_sort(lines, compare_lines);
    g_ptr_array_add(lines, NULL);
    char *text = g_strjoinv("\n", (char **)lines->pdata);
    g_ptr_array_unref(lines);
    return text;
}

static void empty_folder(void) {
    assert_int_equal(RUN_COMMAND("rm", "-rf", folder).status, 0);
}

static const Job *unbroken(int index) {
    Job *job = &jobs[index];
    if (job->files)
        return job;
    if (index == FINETUNE) {
        empty_folder();
        expect(launch(&jobs[TRAIN], "none", 0, "--epochs=1"), 0, "1/1");
        assert_int_equal(rename(scratch_path("run/" BEST_FILE), job->words[1]), 0);
    }
    if (index == SPEEDUP) { // makes the table
        empty_folder();
        expect(launch(job, "none", 0, NULL), 0, "finetune");
    }
    empty_folder();
    double started = clock_seconds();
    Outcome outcome = launch(job, "count", 0, NULL);
    job->seconds = clock_seconds() - started;
    expect(outcome, 0, "counted");
    char *rest = strstr(outcome.err, "counted") + strlen("counted");
    job->changes = (int)strtol(rest, &rest, 10);
    job->runs = (int)strtol(rest, NULL, 10);
    job->files = list_files();
    assert_contains(job->files, LAST_FILE);
    return job;
}

static void expect_files(const Job *job, const char *fault, int number) {
    char *files = list_files();
    if (strcmp(files, job->files) != 0) {
        fprintf(stderr, "%s\n\nand not\n\n%s\n", files, job->files);
        fail_msg("%s differs after \"%s %d\"", job->words[0], fault, number);
    }
    g_free(files);
}

static void resume(const Job *job, const char *fault, int number) {
    expect(launch(job, "none", 0, "--resume"), 0, "");
    expect_files(job, fault, number);
}

static void kills_at_random_moments_lose_nothing(void **state) {
    (void)state;
    static const int turns[] = {SLIM, TRAIN, SPEEDUP, FINETUNE, SLIM, REPORT, SLIM, ABLATE};
    int kills = 0;
    while (kills < (full ? 50 : 2)) {
        const Job *job = unbroken(turns[kills % COUNT_OF(turns)]);
        int delay = 1 + random_below(&dice, (int)(job->seconds * 1e6));
        empty_folder();
        kills += launch(job, "after", delay, NULL).status == 128 + SIGKILL;
        resume(job, "after", delay);
    }
    print_message("%d kills\n", kills);
}

static void break_change(const Job *job, const char *fault, int number) {
    empty_folder();
    Outcome outcome = launch(job, fault, number, NULL);
    if (strcmp(fault, "kill") == 0) {
        expect(outcome, -1, "");
    } else {
        expect(outcome, 1, "No space left on device");
        bool kept = strstr(outcome.err, "checkpoint is kept") != NULL;
        assert_contains(outcome.err, "repeat the command with --resume");
        char *files = list_files();
        assert_null(strstr(files, ".partial"));
        assert_true(job == &jobs[ABLATE] || kept == (strstr(files, LAST_FILE) && !strstr(files, STARTING_FILE)));
        g_free(files);
    }
    resume(job, fault, number);
}

static void break_changes(int index, const char *fault, int few) {
    const Job *job = unbroken(index);
    int count = 0;
    for (int i = part; i < (full ? job->changes : few); i += parts, count++)
        break_change(job, fault, 1 + (full ? i : random_below(&dice, job->changes)));
    print_message("%s: \"%s\" at %d of %d changes to the disk\n", job->words[0], fault, count, job->changes);
}

static void a_failure_at_any_write_of_slim_loses_nothing(void **state) {
    (void)state;
    break_changes(SLIM, "full", 2);
}

static void a_failure_at_any_write_of_a_report_loses_nothing(void **state) {
    (void)state;
    if (full)
        break_changes(REPORT, "full", 0);
    else
        break_change(unbroken(TRAIN), "full", unbroken(TRAIN)->changes);
}

static void a_kill_at_any_write_loses_nothing(void **state) {
    (void)state;
    break_change(unbroken(TRAIN), "kill", 1);  // before there is a folder
    break_change(unbroken(TRAIN), "kill", 14); // before the first checkpoint
    break_changes(TRAIN, "kill", 1);
}

static void a_run_without_a_checkpoint_needs_its_weights_again(void **state) {
    (void)state;
    Job job = jobs[TRAIN];
    const char *weights = scratch_path("first.safetensors");
    empty_folder();
    expect(launch(&job, "none", 0, "--resume"), 0, "holds no run to resume, so a new one begins from scratch");
    assert_int_equal(rename(scratch_path("run/" BEST_FILE), weights), 0);
    empty_folder();
    job.words[4] = "--weights";
    job.words[5] = weights;
    expect(launch(&job, "kill", 14, NULL), -1, "");
    expect(launch(&jobs[TRAIN], "none", 0, "--resume"), 1,
           "first.safetensors, and this command would begin from scratch");
    assert_false(file_exists(scratch_path("run/" LAST_FILE)));
    job.words[5] = scratch_path("./first.safetensors");
    expect(launch(&job, "none", 0, "--resume"), 0, "begins again from the weights");
}

static void a_signal_saves_the_very_step(void **state) {
    (void)state;
    const Job *job = unbroken(TRAIN);
    for (int i = 0; i < (full ? job->runs : 2); i++) {
        const char *fault = i % 2 ? "term" : "int";
        int number = full ? i + 1 : 3 + 2 * i;
        empty_folder();
        Outcome outcome = launch(job, fault, number, NULL);
        expect(outcome, -1, number == 3 ? "saved at step 4 of epoch 1" : "--resume to go on");
        resume(job, fault, number);
    }
    empty_folder();
    Outcome outcome = launch(job, "twice", 3, NULL);
    assert_true(outcome.status == -1 && !strstr(outcome.err, "saved"));
    resume(job, "twice", 3);

    // Again and again, through every stage.
    job = unbroken(SLIM);
    empty_folder();
    for (int number = 3; launch(job, "int", number, "--resume").status != 0; number += full ? 1 : 23)
        assert_true(number <= job->runs);
    expect_files(job, "int", 0);
}

static void only_a_request_replaces_a_run(void **state) {
    (void)state;
    const Job *job = unbroken(TRAIN);
    empty_folder();
    expect(launch(job, "none", 0, "--seed=1"), 0, "");
    Job old = {.words = {"the old run"}, .files = list_files()}, spoiling = jobs[FINETUNE];
    expect(launch(job, "none", 0, NULL), 1, "already exists");
    expect(launch(job, "full", 2, "--overwrite"), 1, "nothing was replaced");
    spoiling.words[1] = scratch_path("run/epoch-002.safetensors");
    expect(launch(&spoiling, "none", 0, "--overwrite"), 1, "both an input and an output");
    int lock = open(folder, O_RDONLY | O_CLOEXEC);
    assert_int_equal(flock(lock, LOCK_EX), 0);
    expect(launch(job, "none", 0, "--overwrite"), 1, "another run is writing");
    expect(launch(job, "none", 0, "--resume"), 1, "another run is writing");
    close(lock);
    expect_files(&old, "none", 0);
    g_free(old.files);

    expect(launch(job, "kill", 9, "--overwrite"), -1, ""); // with half of the old run gone
    resume(job, "kill", 9);

    assert_int_equal(unlink(scratch_path("run/" LAST_FILE)), 0);
    expect(launch(job, "none", 0, "--resume"), 1, "nothing to resume");
    scratch_text("run/" STARTING_FILE, "[train]\nepochs=1\n");
    expect(launch(job, "none", 0, NULL), 1, "already exists");
    assert_true(file_exists(scratch_path("run/" BEST_FILE)));
}

int main(int count, char **words) {
    full = count > 1 && strcmp(words[1], "full") == 0;
    if (count > 2)
        cmocka_set_test_filter(words[2]);
    if (count > 4) {
        part = (int)strtol(words[3], NULL, 10);
        parts = GREATER((int)strtol(words[4], NULL, 10), 1);
    }
    char *own_folder = path_folder(words[0]);
    faulty = text_format("%s/faulty", own_folder);
    free(own_folder);
    dice = random_stream(8, 0);
    folder = scratch_path("run");
    recipe = scratch_text("recipe.cfg", "[train]\nkeep_every=2\n[optimizer]\nnominal_batch=8\n"
                                        "[schedule]\nwarmup_batches=0\nwarmup_epochs=0\n[sparsity]\nstart=0\n");
    const char *cfg = toy_cfg(), *data = toy_data();
    jobs[SLIM] = (Job){.words = {"slim", cfg, data, "--epochs=4", "--rounds=2", "--anchors=keep"}};
    jobs[TRAIN] = (Job){.words = {"train", cfg, data, "--epochs=2", "--sparsity=auto", "--optimizer=adamw"}};
    jobs[FINETUNE] = (Job){.words = {"finetune", scratch_path("start.safetensors"), data, "--epochs=3"}};
    jobs[SPEEDUP] =
        (Job){.words = {"slim", cfg, data, "--epochs=4", "--speedup=1.05", "--latency", scratch_path("table.cfg")}};
    jobs[ABLATE] = (Job){.words = {"ablate", data, cfg, "--epochs=1", "--seeds=2"}};
    jobs[REPORT] = (Job){.words = {"train", cfg, data, "--epochs=1"}, .reports = true};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signal_saves_the_very_step),
        cmocka_unit_test(only_a_request_replaces_a_run),
        cmocka_unit_test(a_run_without_a_checkpoint_needs_its_weights_again),
        cmocka_unit_test(kills_at_random_moments_lose_nothing),
        cmocka_unit_test(a_kill_at_any_write_loses_nothing),
        cmocka_unit_test(a_failure_at_any_write_of_slim_loses_nothing),
        cmocka_unit_test(a_failure_at_any_write_of_a_report_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
