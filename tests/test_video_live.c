// Live sources. A stand-in for ffmpeg plays a file in real time in place of the stream, so no socket is opened.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "tests/support/footage.h"
#include "tests/support/results.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define STREAM "rtsp://robot:hunter2@127.0.0.1/row"
#define PLAY_FOR(seconds) "exec ffmpeg -nostdin -loglevel level+error -t " seconds " -i \"$clip\" \"$@\""
#define PLAY "exec ffmpeg -nostdin -loglevel level+error -re -i \"$clip\" \"$@\""

static Error error;
static char *real_path;
static const char *clip;

static int start(void **state) {
    (void)state;
    real_path = text_copy(getenv("PATH"));
    clip = footage_make("clip.mkv", 3000, WORDS("-preset", "ultrafast"));
    return prctl(PR_SET_CHILD_SUBREAPER, 1); // orphans come to us, so that their end can be seen
}

// For a stream it runs `action`, with the address in $source and the arguments after that in "$@". It first
// overfills its log, so that it has been fully started and is being read by the time its id can be had.
static void stand_in(const char *action) {
    char *script =
        text_format("#!/bin/sh\nPATH='%s' clip='%s'\ncase \"$*\" in *rtsp://*) ;; *) exec ffmpeg \"$@\";; esac\n"
                    "head -c 2000000 /dev/zero >&2; echo >&2\n"
                    "echo $$ >'%s'\nwhile [ \"$1\" != -i ]; do shift; done\nsource=$2\nshift 2\n%s\n",
                    real_path, clip, scratch_path("decoder.pid"), action);
    remove(scratch_path("decoder.pid"));
    assert_int_equal(chmod(scratch_text("bin/ffmpeg", script), 0700), 0);
    setenv("PATH", scratch_path("bin"), 1);
    free(script);
}

static pid_t decoder_id(void) {
    char text[16] = {0};
    for (int i = 0; i < 60000 && !file_read_part(scratch_path("decoder.pid"), 0, text, sizeof text - 1); i++)
        usleep(1000);
    pid_t id = (pid_t)strtol(text, NULL, 10);
    assert_true(id > 0);
    return id;
}

static void a_slow_reader_gets_only_the_newest_frame(void **state) {
    (void)state;
    stand_in(PLAY_FOR("1"));
    VideoReader *reader = video_open(STREAM, &(VideoOptions){.size = 64, .patience = 60}, &error);
    for (pid_t decoder = decoder_id(); kill(decoder, 0) == 0;) // the reader waits for it after the last frame
        usleep(1000);
    VideoFrame *frame;
    assert_true(video_next(reader, &frame, &error));
    assert_int_equal(frame->number, 49);
    assert_float_equal(frame->time, 0.98, 1e-4);
    assert_false(video_next(reader, &frame, &error));
    assert_contains(error.message, "rtsp://127.0.0.1/row: was lost after 1.0 s");
    video_close(reader);
}

static void a_stall_is_an_error(void **state) {
    (void)state;
    stand_in("printf '#dimensions 0: 1x1\\n#dimensions 1: 1x1\\n0, 0, 0, 0\\n' >&3; printf RGB; exec sleep 60");
    VideoReader *reader = video_open(STREAM, &(VideoOptions){.size = 1, .patience = 0.2}, &error);
    int frames = 0; // on a busy machine, even the first may come too late
    for (VideoFrame *frame; video_next(reader, &frame, &error); frames++)
        assert_non_null(frame);
    assert_contains(error.message, frames ? "row: sent no frame for 0.2 s" : "row: sent no frame for 0.4 s");
    video_close(reader);
}

static void expect_refusal(const char *source, const char *cause) {
    Outcome outcome = RUN_ESPALIER("detect", footage_model(), source, "--json");
    expect_failure(outcome, 1, cause);
    assert_true(!strstr(outcome.err, "hunter") && !strstr(outcome.out, "hunter"));
}

static void failures_name_their_cause_and_never_the_password(void **state) {
    (void)state;
    stand_in("echo \"[error] $source: Connection refused\" >&2; exit 1");
    expect_refusal(STREAM, "row: cannot be opened (ffmpeg: Connection refused)");
    stand_in("echo \"[in#0 @ 0x1] [error] Cannot open $source today\" >&2; exit 1");
    expect_refusal("rtsp://127.0.0.1/user=a_password=hunter2_channel=1",
                   "rtsp://127.0.0.1/user=a_password=...: cannot");
    expect_refusal("rtsp://robot:hunter/2@127.0.0.1/row", "%2F");
    expect_refusal("http://robot:hunter2@127.0.0.1/row", "only rtsp://");
    expect_refusal("/dev/video999", "/dev/video999: No such file");
    assert_contains(RUN_ESPALIER("detect", footage_model(), STREAM, clip).err, "127.0.0.1/row: is live");
    assert_null(strstr(RUN_ESPALIER("detect", STREAM, footage_model()).err, "hunter"));
    setenv("PATH", scratch_path("nowhere"), 1);
    expect_refusal(clip, "apt-get install ffmpeg");
}

typedef struct {
    pid_t id;
    FILE *lines;
} Running;

static Running start_detect(const char *out) {
    const char *const *words = WORDS(program_path(), "detect", footage_model(), STREAM, "--json", "--threads", "1",
                                     "--out", scratch_path(out));
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    Running running = {.lines = fdopen(ends[0], "r")};
    assert_int_equal(posix_spawn(&running.id, words[0], &actions, NULL, (char *const *)words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return running;
}

static int wait_for(pid_t id) {
    int status = 0;
    assert_int_equal(waitpid(id, &status, 0), id);
    return status;
}

static void an_interrupted_recording_holds_every_reported_frame(void **state) {
    (void)state;
    stand_in(PLAY);
    Running running = start_detect("out");
    json_t *lines = json_array();
    for (char text[1024]; fgets(text, sizeof text, running.lines);) {
        assert_null(strstr(text, "hunter"));
        json_array_append_new(lines, json_loads(text, 0, NULL));
        if (json_array_size(lines) == 5)
            kill(running.id, SIGINT);
    }
    fclose(running.lines);
    assert_int_equal(wait_for(running.id), 0);
    assert_true(json_array_size(lines) >= 5);

    VideoReader *reader = video_open(scratch_path("out/127_0_0_1_row-boxes.mp4"), &(VideoOptions){.size = 64}, &error);
    assert_non_null(reader);
    VideoFrame *frame;
    double next = 0, first = figure(json_array_get(lines, 0), NULL, "time");
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        assert_true(figure(line, NULL, "frame") == next + figure(line, NULL, "dropped"));
        next = figure(line, NULL, "frame") + 1;
        assert_true(video_next(reader, &frame, &error) && frame);
        assert_float_equal(frame->time, figure(line, NULL, "time") - first, 1e-4);
    }
    assert_true(video_next(reader, &frame, &error) && !frame);
    video_close(reader);
    json_decref(lines);
}

static void no_decoder_outlives_a_closed_stdout_or_our_death(void **state) {
    (void)state;
    stand_in(PLAY);
    Running running = start_detect("closed");
    fclose(running.lines);
    assert_int_equal(WEXITSTATUS(wait_for(running.id)), 1);
    assert_int_equal(kill(decoder_id(), 0), -1);

    stand_in("exec sleep 60");
    running = start_detect("killed");
    pid_t decoder = decoder_id();
    kill(running.id, SIGKILL);
    wait_for(running.id);
    fclose(running.lines);
    assert_int_equal(WTERMSIG(wait_for(decoder)), SIGKILL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_reader_gets_only_the_newest_frame),
        cmocka_unit_test(a_stall_is_an_error),
        cmocka_unit_test(failures_name_their_cause_and_never_the_password),
        cmocka_unit_test(an_interrupted_recording_holds_every_reported_frame),
        cmocka_unit_test(no_decoder_outlives_a_closed_stdout_or_our_death),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
