#include "base/memory.h"
#include "data/tags/sources.h"
#include "tests/support/scratch.h"
#include "tests/support/tagged.h"
#include "tests/support/workspace.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define TRUNK BOX_XML("trunk", "", 0, 32)
#define FOUND(image, category, left, score)                                                                            \
    "{\"image_id\":" #image ",\"category_id\":" #category ",\"bbox\":[" #left ",0,32,16],\"score\":" #score "}"

static void folders_give_tags_however_they_nest(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"spring/front/a.jpg", "season", "spring"},
        {"train/Back Light/images/2021_Fall/a.jpg", "season", "autumn"},
        {"train/Back Light/images/2021_Fall/a.jpg", "light", "back"},
        {"train/Back Light/images/2021_Fall/a.jpg", "folder", "Back Light/2021_Fall"},
        {"train/Back Light/images/2021_Fall/a.jpg", "folder2", "2021_Fall"},
        {"winter_frontlit/a.jpg", "light", "front"},
        {"low_light/a.jpg", "light", "low"},
        {"backgrounds/a.jpg", "light", NULL},
        {"springfield/spring.jpg", "season", NULL},
        {"not_occluded/a.jpg", "occluded", "no"},
        {"occluded/a.jpg", "occluded", "yes"},
        {"weather=rain/a.jpg", "weather", "rain"},
        {"weather/sun/a.jpg", "weather", "sun"},
        {"row12/a.jpg", "row", "12"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *value = tag_from_folders(cases[i][0], cases[i][1]);
        assert_string_equal(value ? value : "-", cases[i][2] ? cases[i][2] : "-");
        free(value);
    }
}

// The values of x/a, x/b and y/a, or else the error.
static const char *read_weather(const char *sheet) {
    static Error error;
    put_text(scratch_path("tags.csv"), sheet);
    Dataset *dataset = dataset_open(scratch_path("sheets"), NULL, &error);
    Tags tags = {0};
    if (tags_read(dataset, scratch_path("tags.csv"), (const char *[]){"weather"}, 1, &tags, &error)) {
        const Tag *tag = tags.items;
        snprintf(error.message, sizeof error.message, "%s|%s|%s", tag_value_name(tag, tag->of_sample[0]),
                 tag_value_name(tag, tag->of_sample[1]), tag_value_name(tag, tag->of_sample[2]));
    }
    tags_free(&tags);
    dataset_free(dataset);
    return error.message;
}

static void sheets_are_read_as_people_save_them(void **state) {
    (void)state;
    put_labelled(scratch_path("sheets/x/a"), TRUNK);
    put_labelled(scratch_path("sheets/x/b"), TRUNK);
    put_labelled(scratch_path("sheets/y/a"), TRUNK);
    static const char *const alike[] = {
        "file,weather\nx/a.jpg,sun\nx/b.jpg,rain\ny/a.jpg,sun",
        "\xEF\xBB\xBFsep=;\r\nTrial 3, north;;\r\n;;\r\nWeather ;km;Photo\r\nsun;1,5;x\\a.JPG\r\n "
        "rain;2,5;b\r\nSUN;;y/a\r\n",
        "note\tpath\tweather\n\"two\nlines\"\tC:\\old\\x\\a.jpg\t\"sun\"\n\tx/b.jpg\train\n\ty/a.jpg\tsun\n\tz/"
        "b.jpg\tfog\n",
    };
    for (int i = 0; i < COUNT_OF(alike); i++)
        assert_string_equal(read_weather(alike[i]), "sun|rain|sun");
    assert_string_equal(read_weather("file,weather\nx/a.jpg,\nb.jpg,'=1\n"), "(untagged)|=1|(untagged)");
    assert_string_equal(read_weather("file,weather\nx/a,\u00E9t\u00E9\nb,E\u0301te\u0301.\n"), "été|été|(untagged)");
    assert_contains(read_weather("file,weather\na.jpg,sun\n"), "tags.csv:2: 'a.jpg' names images in several folders");
    assert_contains(read_weather("file,weather\nb.jpg,sun\nb.jpg,rain\n"),
                    "tags.csv:3: the weather of b.jpg is 'rain'");
    assert_contains(read_weather("file,weather\nb.jpg,\"sun\nx/a.jpg,rain\n"), "tags.csv:2: a quote is never closed");
    assert_contains(read_weather("file,weather\nb.jpg,\xE9t\xE9\n"), "tags.csv:2: is not UTF-8");
    assert_contains(read_weather("b.jpg,sun\n"), "its columns have no names");
    assert_contains(read_weather("file,weather\nc.jpg,sun\n"), "no column names images");
    assert_contains(read_weather("file,wether\nb.jpg,sun\n"), "Its tags are: folder, wether");
}

static void assert_scores(const json_t *subset, int labels, double map50) {
    assert_int_equal(number_in(subset, "labels"), labels);
    assert_float_equal(number_in(subset, "map50"), map50, 1e-6);
}

static void each_subset_is_scored_alone(void **state) {
    (void)state;
    const char *data = scratch_path("seasons");
    put_labelled(scratch_path("seasons/spring/front/001"), TRUNK);
    put_labelled(scratch_path("seasons/spring/back/002"), TRUNK);
    put_labelled(scratch_path("seasons/winter/back/003"), TRUNK);
    const char *results = scratch_text(
        "seasons.json", "[" FOUND(1, 1, 0, 0.9) "," FOUND("003", 1, 0, 0.6) "," FOUND("003.jpg", 1, 50, 0.8) "]");
    json_t *result = RUN_FOR_JSON("eval", results, data, "--by", "season", "--by", "light", "--protocol", "voc");
    assert_scores(result, 3, (1 + 2.0 / 3) / 3);
    assert_scores(subset_with(result, "spring"), 2, 0.5);
    assert_scores(subset_with(result, "winter"), 1, 0.5);
    assert_scores(subset_with(result, "front"), 1, 1);
    assert_scores(json_array_get(json_object_get(subset_with(result, "back"), "classes"), 0), 2, 0.25);
    assert_scores(subset_with(RUN_FOR_JSON("eval", results, data, "--by", "season,light"), "spring"), 2, 51.0 / 101);
    assert_scores(subset_with(RUN_FOR_JSON("eval", results, data, "--by", "light", "--protocol", "yolov5"), "front"), 1,
                  0.995);
    assert_contains(RUN_ESPALIER("eval", results, data, "--by", "season").out, "\nseason: winter\n");
}

// The first hidden trunk overlaps the open one enough to pass for it, and is missed all the same.
static void a_detection_counts_only_for_its_own_object(void **state) {
    (void)state;
    put_labelled(scratch_path("hidden/1"), TRUNK BOX_XML("trunk", "<occluded>1</occluded>", 4, 36)
                                               BOX_XML("trunk", "<occluded>1</occluded>", 60, 92));
    const char *results = scratch_text("hidden.json", "[" FOUND(1, 0, 0, 0.9) "," FOUND(1, 0, 60, 0.5) "]");
    json_t *result = RUN_FOR_JSON("eval", results, scratch_path("hidden"), "--by", "occluded");
    assert_scores(subset_with(result, "yes"), 2, 51.0 / 101);
    assert_scores(subset_with(result, "no"), 1, 1);
}

static const char *refusal(const char *data, const char *results) {
    Outcome outcome = RUN_ESPALIER("eval", scratch_text("refused.json", results), data);
    assert_int_equal(outcome.status, 1);
    return outcome.err;
}

static void ids_are_matched_or_refused(void **state) {
    (void)state;
    put_photo(scratch_path("coco/a.jpg"), 1);
    put_photo(scratch_path("coco/b.jpg"), 1);
    const char *coco = scratch_text(
        "coco/labels.json", "{\"images\":[{\"id\":7,\"file_name\":\"b.jpg\"},{\"id\":3,\"file_name\":\"a.jpg\"}],"
                            "\"categories\":[{\"id\":9,\"name\":\"trunk\"},{\"id\":4,\"name\":\"person\"}],"
                            "\"annotations\":[{\"image_id\":7,\"category_id\":9,\"bbox\":[0,0,32,16]}]}");
    assert_scores(RUN_FOR_JSON("eval", scratch_text("ids.json", "[" FOUND(7, 9, 0, 0.9) "]"), coco), 1, 1);
    assert_scores(RUN_FOR_JSON("eval", scratch_text("ids.json", "[" FOUND(3, 9, 0, 0.9) "]"), coco), 1, 0);
    assert_contains(refusal(coco, "[" FOUND(8, 9, 0, 0.9) "]"), "refused.json:1: the image '8' is not in");
    assert_contains(refusal(coco, "[" FOUND(7, 1, 0, 0.9) "]"), "the category_id 1 is not in");
    assert_contains(refusal(coco, "[" FOUND(7, 9, 0, 90) "]"), "a score from 0 to 1");
    assert_contains(refusal(coco, "{}"), "is not a JSON array");

    const char *voc = scratch_path("voc");
    put_labelled(scratch_path("voc/a"), TRUNK BOX_XML("person", "", 50, 82));
    assert_contains(refusal(voc, "[" FOUND(0, 0, 0, 0.9) "]"), "is named '0'");
    assert_contains(refusal(voc, "[" FOUND("a", 1, 0, 0.9) "]"), "run from 1 to 1");
    assert_scores(RUN_FOR_JSON("eval", scratch_path("refused.json"), voc, "--classes", "background,trunk"), 2, 0.5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folders_give_tags_however_they_nest),
        cmocka_unit_test(sheets_are_read_as_people_save_them),
        cmocka_unit_test(each_subset_is_scored_alone),
        cmocka_unit_test(a_detection_counts_only_for_its_own_object),
        cmocka_unit_test(ids_are_matched_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
