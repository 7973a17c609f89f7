// route, run as a user would: on the lines of detect, and on a model whose answers are known.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "nn/formats/model_file.h"
#include "tests/support/lanes.h"
#include "tests/support/results.h"
#include "tests/support/spots.h"

#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define CAMERA "--intrinsics", "480,480,319.5,239.5", "--height", "0.5", "--pitch", "0"
#define NOBODY "{\"width\": 640, \"height\": 480, \"detections\": []}\n"
#define ONE_BOX(fields) "{\"width\": 640, \"height\": 480, \"detections\": [{" fields "}]}\n"

static Error error;

// As detect prints it; a negative time makes a still. The caller frees it.
static char *line_of(Lane lane, const char *file, double time) {
    json_t *items = json_array(), *line = json_pack("{ss si si so}", "file", file, "width", LANE_WIDTH, "height",
                                                    LANE_HEIGHT, "detections", items);
    for (const Detection *item = lane.boxes; item < lane.boxes + lane.count; item++)
        json_array_append_new(items, json_pack("{ss sf s[ffff]}", "class", item->class_index ? "Person" : "trunk",
                                               "score", item->score, "xyxy", item->box.left, item->box.top,
                                               item->box.right, item->box.bottom));
    if (time >= 0)
        json_object_set_new(line, "time", json_real(time));
    char *text = json_dumps(line, 0);
    json_decref(line);
    return text;
}

// Frees the lines. The file is as Notepad would save it.
static const char *boxes_file(char **lines, int count) {
    char *text = text_copy("\xEF\xBB\xBF");
    for (int i = 0; i < count; i++) {
        char *longer = text_format("%s%s\r\n\r\n", text, lines[i]);
        free(text);
        free(lines[i]);
        text = longer;
    }
    const char *path = scratch_text("boxes.jsonl", text);
    free(text);
    return path;
}

static json_t *field(json_t *lines, int index, const char *key) {
    return json_object_get(json_array_get(lines, (size_t)index), key);
}

static void boxes_give_a_line_each(void **state) {
    (void)state;
    Lane clear = lane_plain(5, -0.3F), crossed = clear, bare = {0};
    lane_add(&crossed, LANE_PERSON, 0, 6, 0.25F, 0, 1.75F);
    const char *path = boxes_file(
        (char *[]){line_of(crossed, "a.jpg", -1), line_of(clear, "b.jpg", -1), line_of(bare, "c.jpg", -1)}, 3);
    json_t *lines = lines_of(RUN_ESPALIER("route", "--boxes", path, CAMERA, "--json", "--conf", "0.8"));
    assert_int_equal(json_array_size(lines), 3);
    assert_string_equal(json_string_value(field(lines, 0, "status")), "blocked");
    assert_string_equal(json_string_value(field(lines, 1, "status")), "ok");
    assert_string_equal(json_string_value(field(lines, 1, "file")), "b.jpg");
    assert_float_equal(json_number_value(json_array_get(field(lines, 1, "end_point"), 0)), 278, 1);
    assert_float_equal(json_number_value(field(lines, 1, "heading_degrees")), 5, 0.1);
    assert_float_equal(json_number_value(field(lines, 1, "offset_m")), -0.3, 0.02);
    assert_string_equal(json_string_value(field(lines, 2, "status")), "no_route");
    assert_true(json_is_null(field(lines, 2, "end_point")) && json_is_null(field(lines, 2, "heading_degrees")));
    json_decref(lines);

    Outcome plain = RUN_ESPALIER("route", "--boxes", path, CAMERA);
    assert_contains(plain.out, "b.jpg: ok, end point (278, 240), heading 5.0° right, offset 0.30 m left\n");
    assert_contains(RUN_ESPALIER("route", "--boxes", path, "--conf", "1").out, "a.jpg: blocked");
}

static void each_source_is_smoothed_alone(void **state) {
    (void)state;
    const char *path =
        boxes_file((char *[]){line_of(lane_plain(0, 0), "a.mp4", 0), line_of(lane_plain(1, 0), "a.mp4", 0.1),
                              line_of(lane_plain(-1, 0), "b.mp4", 0.2)},
                   3);
    json_t *lines = lines_of(RUN_ESPALIER("route", "--boxes", path, CAMERA, "--json"));
    assert_float_equal(json_number_value(field(lines, 1, "heading_degrees")), 0.49, 0.1);
    assert_float_equal(json_number_value(field(lines, 1, "time")), 0.1, 1e-6);
    assert_float_equal(json_number_value(field(lines, 2, "heading_degrees")), -1, 0.1);
    json_decref(lines);
}

static void a_line_on_stdin_is_answered_before_the_next(void **state) {
    (void)state;
    int in[2], out[2];
    assert_int_equal(pipe2(in, O_CLOEXEC) | pipe2(out, O_CLOEXEC), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO);
    char *words[] = {(char *)program_path(), "route", "--boxes", "-", NULL};
    pid_t child;
    assert_int_equal(posix_spawn(&child, words[0], &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    close(in[0]);
    close(out[1]);
    assert_int_equal(write(in[1], NOBODY, strlen(NOBODY)), strlen(NOBODY));
    assert_int_equal(poll(&(struct pollfd){out[0], POLLIN, 0}, 1, 30000), 1);
    char answer[256] = "";
    assert_true(read(out[0], answer, sizeof answer - 1) > 0);
    assert_contains(answer, "no_route");
    close(in[1]);
    int status;
    assert_true(waitpid(child, &status, 0) == child && status == 0);
    close(out[0]);
}

static void bad_lines_are_refused_by_number(void **state) {
    (void)state;
    static const char *const CASES[][2] = {
        {"", "is empty"},
        {NOBODY "{\"width\": 640,\n" NOBODY, "bad.jsonl:2: is not JSON"},
        {NOBODY "\nphoto.jpg (640x480): 2 detections\n", "bad.jsonl:3: is not a JSON object"},
        {"{\"width\": 640, \"height\": 480}", "a list of detections"},
        {ONE_BOX("\"class\": 1, \"xyxy\": [1, 2, 3, 4]"), "detection 1: needs a name"},
        {ONE_BOX("\"class\": \"person\", \"xyxy\": [300, 200, 40, 90]"), "left, top, right and bottom"},
        {ONE_BOX("\"class\": \"person\", \"score\": 87, \"xyxy\": [1, 2, 3, 4]"), "not from 0 to 1"},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++)
        expect_failure(RUN_ESPALIER("route", "--boxes", scratch_text("bad.jsonl", CASES[i][0])), 1, CASES[i][1]);
    const char *worker = scratch_text("worker.jsonl", ONE_BOX("\"class\": \"worker\", \"xyxy\": [1, 2, 3, 4]"));
    assert_contains(RUN_ESPALIER("route", "--boxes", worker).err, "'worker' is ignored");
    assert_contains(RUN_ESPALIER("route", "--boxes", worker, "--obstacles", "worker").out, "blocked");
    expect_failure(RUN_ESPALIER("route", "--boxes", worker, "--height", "0.5"), 2, "need --intrinsics");
    expect_failure(RUN_ESPALIER("route", "--boxes", worker, "--out", "pictures"), 2, "opens no images");
    expect_failure(RUN_ESPALIER("route", "--boxes", worker, "--intrinsics", "900,900,640,360"), 1, "is 640 x 480");
}

// Red cells of the spots model make two rows, and a blue one stands between them.
static const char *add_scene(const char **model_path) {
    Model *model = spots_model();
    *model_path = scratch_path("spots.safetensors");
    assert_true(model_write(model, *model_path, &error));
    model_free(model);
    Detection spots[11] = {{{128, 160, 136, 168}, 0, SPOT_BLUE}};
    for (int i = 0; i < 10; i++) {
        int step = 48 + 16 * (i / 2);
        float left = (float)(128 + (i % 2 ? step : -step)), top = (float)(96 + step);
        spots[i + 1] = (Detection){{left, top, left + 8, top + 8}, 0, SPOT_RED};
    }
    const char *path = scratch_path("scene.png");
    spots_write(path, 256, 256, spots, COUNT_OF(spots));
    return path;
}

static void a_model_steers_and_draws(void **state) {
    (void)state;
    const char *model, *scene = add_scene(&model);
    json_t *line = result_of(RUN_ESPALIER("route", model, scene, "--size", "256", "--trunks", "red", "--obstacles",
                                          "blue", "--out", scratch_path("out"), "--json"));
    assert_string_equal(json_string_value(json_object_get(line, "status")), "blocked");
    assert_float_equal(json_number_value(json_array_get(json_object_get(line, "end_point"), 0)), 132, 1);
    Image picture;
    assert_true(image_read(json_string_value(json_object_get(line, "picture")), &picture, &error));
    const uint8_t *inside = picture.pixels + (240 * 256 + 80) * 3, *outside = picture.pixels + (120 * 256 + 8) * 3;
    assert_true(inside[0] > 120 && inside[2] < 90);
    assert_memory_equal(outside, ((uint8_t[]){90, 90, 90}), 3);
    free(picture.pixels);
    json_decref(line);
}

static void nothing_switches_people_off_silently(void **state) {
    (void)state;
    const char *model, *scene = add_scene(&model);
    expect_failure(RUN_ESPALIER("route", model, scene, "--trunks", "red"), 1, "nothing would ever block");
    expect_failure(RUN_ESPALIER("route", model, scene, "--trunks", "tree"), 1, "'espalier info' lists its classes");
    expect_failure(RUN_ESPALIER("route", model, scene, "--classes", "red"), 2, "could hide people");
    expect_failure(RUN_ESPALIER("route", model, scene, "--obstacle-conf", "1"), 2, "to 0.5");
    Outcome blind = RUN_ESPALIER("route", model, scene, "--trunks", "red", "--blind", "--json");
    assert_contains(blind.out, "\"blind\": true");
    assert_contains(blind.err, "does not mean that nobody");

    const char *path =
        scratch_text("red.jsonl", RUN_ESPALIER("detect", model, scene, "--classes", "red", "--json").out);
    expect_failure(RUN_ESPALIER("route", "--boxes", path, "--trunks", "red"), 1, "nothing would ever block");
    path = scratch_text("sure.jsonl", RUN_ESPALIER("detect", model, scene, "--conf", "0.9", "--json").out);
    expect_failure(RUN_ESPALIER("route", "--boxes", path, "--trunks", "red", "--obstacles", "blue"), 1, "--conf 0.1");
}

// 1,024 red cells outscore the blue one, and leave it no place among the detections.
static void a_full_detector_gives_no_route(void **state) {
    (void)state;
    const char *model, *scene = add_scene(&model);
    spots_write(scene, 256, 264, (Detection[]){{{0, 0, 256, 256}, 0, SPOT_RED}, {{128, 256, 136, 264}, 0, SPOT_BLUE}},
                2);
    assert_contains(RUN_ESPALIER("route", model, scene, "--size", "264", "--trunks", "red", "--obstacles", "blue").out,
                    "no_route (so many detections");
    const char *path = scratch_text("full.jsonl", RUN_ESPALIER("detect", model, scene, "--size", "264", "--json").out);
    assert_contains(RUN_ESPALIER("route", "--boxes", path, "--trunks", "red", "--obstacles", "blue").out,
                    "no_route (so many detections");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(boxes_give_a_line_each),
        cmocka_unit_test(each_source_is_smoothed_alone),
        cmocka_unit_test(a_line_on_stdin_is_answered_before_the_next),
        cmocka_unit_test(bad_lines_are_refused_by_number),
        cmocka_unit_test(a_model_steers_and_draws),
        cmocka_unit_test(nothing_switches_people_off_silently),
        cmocka_unit_test(a_full_detector_gives_no_route),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
