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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folders_give_tags_however_they_nest),
        cmocka_unit_test(sheets_are_read_as_people_save_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
