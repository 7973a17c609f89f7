// Video files, through the reader and through detect.
#include "base/files.h"
#include "base/memory.h"
#include "tests/support/footage.h"
#include "tests/support/results.h"
#include "tests/support/spots.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static Error error;

static void expect_colour(const Image *image, int x, int y, const int *colour) {
    for (int c = 0; c < 3; c++)
        assert_float_equal(image->pixels[(y * image->width + x) * 3 + c], colour[c], 4);
}

static const int RED[] = {255, 0, 0}, GREY[] = {90, 90, 90};

static VideoFrame *first_frame(const char *path, int size, VideoReader **reader) {
    VideoFrame *frame = NULL;
    *reader = video_open(path, &(VideoOptions){.size = size, .with_originals = true}, &error);
    if (!*reader || !video_next(*reader, &frame, &error))
        fail_msg("%s", error.message);
    assert_non_null(frame);
    return frame;
}

static void expect_spot(const json_t *line, Box box) {
    double found[4];
    assert_int_equal(
        json_unpack((json_t *)line, "{s[{s[ffff]}!]}", "detections", "xyxy", found, found + 1, found + 2, found + 3),
        0);
    assert_memory_equal(found, ((double[]){box.left, box.top, box.right, box.bottom}), sizeof found);
}

static void frames_keep_their_uneven_times_in_lines_and_in_the_annotated_video(void **state) {
    (void)state;
    enum { FRAMES = 40 }; // more than can wait
    const char *video = footage_make("uneven.mp4", FRAMES, WORDS("-vf", "setpts=N*(N+1)/2", "-bf", "0"));
    const char *annotated = scratch_path("out/uneven-boxes.mp4");
    json_t *lines = lines_of(RUN_ESPALIER("detect", footage_model(), video, "--json", "--out", scratch_path("out")));
    assert_int_equal(json_array_size(lines), FRAMES);
    VideoReader *reader;
    VideoFrame *frame = first_frame(annotated, 64, &reader);
    const uint8_t *edge = frame->original.pixels + (26 * FOOTAGE_WIDTH + 32) * 3;
    assert_true(edge[1] > 90); // the box's yellow line, where the spot has no green
    expect_colour(&frame->original, 120, 90, GREY);
    for (int i = 0; i < FRAMES; i++) {
        const json_t *line = json_array_get(lines, i);
        assert_true(figure(line, NULL, "frame") == i && figure(line, NULL, "width") == FOOTAGE_WIDTH);
        assert_float_equal(figure(line, NULL, "time"), i * (i + 1) / 100.0, 1e-5);
        assert_string_equal(json_string_value(json_object_get(line, "video")), annotated);
        expect_spot(line, FOOTAGE_RED_SPOT);
        assert_non_null(frame);
        assert_float_equal(frame->time, i * (i + 1) / 100.0, 1e-4);
        assert_true(video_next(reader, &frame, &error));
    }
    assert_null(frame);
    video_close(reader);
    json_decref(lines);
}

static void boxes_are_in_the_upright_frames_own_pixels(void **state) {
    (void)state;
    const char *turned = scratch_path("shapes/turned.mov");
    footage_make("shapes/wide.mkv", 1, WORDS("-vf", "scale=64:96:flags=neighbor,setsar=2", "-c:v", "ffv1"));
    footage_run_ffmpeg(WORDS("-i", footage_make("plain.mov", 1, WORDS("-c:v", "png")), "-c", "copy", turned));
    // A quarter turn clockwise, as a phone records it in the track's matrix.
    size_t size;
    char *bytes = file_read(turned, 1 << 20, &size, &error), *matrix = (char *)memmem(bytes, size, "tkhd", 4) + 44;
    memcpy(matrix, (uint8_t[]){0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 255, 255, 0, 0, 0, 0, 0, 0}, 20);
    put_bytes(turned, bytes, size);
    free(bytes);
    spots_write(scratch_path("shapes/still.png"), 64, 64, NULL, 0);

    json_t *lines = lines_of(RUN_ESPALIER("detect", footage_model(), scratch_path("shapes"), "--json"));
    assert_int_equal(json_array_size(lines), 3);
    const json_t *upright = json_array_get(lines, 1), *wide = json_array_get(lines, 2);
    assert_null(json_object_get(json_array_get(lines, 0), "time"));
    assert_true(figure(upright, NULL, "width") == 96 && figure(upright, NULL, "height") == 128);
    expect_spot(upright, (Box){64, 32, 80, 48});
    assert_true(figure(wide, NULL, "width") == 64 && figure(wide, NULL, "frame") == 0);
    expect_spot(wide, (Box){16, 16, 24, 32}); // pixels twice as wide as high
    json_decref(lines);
}

static void colours_follow_the_files_matrix_and_range(void **state) {
    (void)state;
    const char *videos[] = {
        footage_make(
            "limited.mkv", 1,
            WORDS("-vf", "scale=127:95:out_color_matrix=bt709,format=yuv420p", "-colorspace", "bt709", "-c:v", "ffv1")),
        footage_make("full.mkv", 1,
                     WORDS("-vf", "scale=127:95:out_range=pc,format=yuv420p", "-color_range", "pc", "-c:v", "ffv1"))};
    for (int i = 0; i < COUNT_OF(videos); i++) {
        VideoReader *reader;
        VideoFrame *frame = first_frame(videos[i], i ? 64 : 256, &reader);
        assert_true(frame->original.width == 127 && frame->original.height == 95);
        assert_int_equal(frame->scaled.height, i ? 47 : 191);
        expect_colour(&frame->original, 40, 24, RED);
        expect_colour(&frame->original, 126, 94, GREY);
        expect_colour(&frame->scaled, i ? 20 : 80, i ? 12 : 48, RED);
        video_close(reader);
    }
}

static void a_name_is_never_an_option_or_a_protocol(void **state) {
    (void)state;
    const char *name = "-concat:a%d.mp4";
    footage_make(name, 1, WORDS("-pix_fmt", "yuv420p"));
    int home = open(".", O_RDONLY | O_CLOEXEC);
    assert_int_equal(chdir(scratch_path("")), 0);
    VideoReader *reader;
    assert_int_equal(first_frame(name, 64, &reader)->format.width, FOOTAGE_WIDTH);
    video_close(reader);
    assert_int_equal(fchdir(home), 0);
    close(home);
}

static void broken_videos_fail_by_name_after_their_good_frames(void **state) {
    (void)state;
    const char *whole = footage_make("whole.mkv", 20, WORDS("-c:v", "ffv1"));
    size_t size;
    char *bytes = file_read(whole, 1 << 20, &size, &error);
    put_bytes(scratch_path("broken/cut.mkv"), bytes, size * 2 / 3);
    free(bytes);
    const char *stump = footage_make("broken/stump.ts", 30, WORDS("-c:v", "libx264"));
    assert_int_equal(truncate(stump, (off_t)file_size(stump) - 101), 0);
    footage_run_ffmpeg(WORDS("-f", "lavfi", "-i", "sine=d=0.1", scratch_path("broken/sound.mkv")));
    scratch_text("broken/empty.mp4", "");
    put_bytes(scratch_path("broken/playlist.ts"), "ffconcat version 1.0\nfile cut.mkv\n", 34);
    Outcome outcome =
        RUN_ESPALIER("detect", footage_model(), scratch_path("broken"), whole, scratch_path("absent.mp4"));
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.out, "cut.mkv, frame 5 at 0.100 s (128x96): 1 detection\n");
    assert_contains(outcome.out, "whole.mkv, frame 19 at 0.380 s");
    assert_null(strstr(outcome.out, "playlist"));
    assert_contains(outcome.err, "cut.mkv: is cut off or damaged");
    assert_contains(outcome.err, "empty.mp4: is empty");
    assert_contains(outcome.err, "playlist.ts: is not a video, or is a playlist");
    assert_contains(outcome.err, "absent.mp4: No such file");
    assert_contains(outcome.err, "stump.ts: is cut off");
    assert_contains(outcome.err, "sound.mkv: holds no video");
    assert_contains(outcome.err, "6 of 7 inputs");

    outcome = RUN_ESPALIER("gradcam", footage_model(), whole, "--out", scratch_path("maps"));
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "whole.mkv: is a video, and this command takes still images");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_keep_their_uneven_times_in_lines_and_in_the_annotated_video),
        cmocka_unit_test(boxes_are_in_the_upright_frames_own_pixels),
        cmocka_unit_test(colours_follow_the_files_matrix_and_range),
        cmocka_unit_test(a_name_is_never_an_option_or_a_protocol),
        cmocka_unit_test(broken_videos_fail_by_name_after_their_good_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
