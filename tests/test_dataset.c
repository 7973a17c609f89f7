// Each case lays a small data set out and states what is read from it, or why it is refused.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/split.h"
#include "tests/support/workspace.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define SIZE(width, height) "<size><width>" #width "</width><height>" #height "</height></size>"
#define BOX(a, b, c, d) "<bndbox><xmin>" #a "</xmin><ymin>" #b "</ymin><xmax>" #c "</xmax><ymax>" #d "</ymax></bndbox>"
#define OBJECT(name, rest) "\n<object><name>" name "</name>" rest "</object>"
#define XML(contents) "<annotation>" contents "</annotation>"
#define TRUNK OBJECT("trunk", BOX(24, 16, 72, 48))
#define PLAIN_XML XML(SIZE(96, 64) TRUNK)
#define PLAIN_TXT "0 0.5 0.5 0.5 0.5\n"
#define PLAIN " trunk 24 16 72 48;"
#define COCO(file, annotations)                                                                                        \
    "{\"annotations\": [\n" annotations "], \"version\": 1, \"images\": [{\"id\": 7, \"file_name\": \"" file "\"}],"   \
    "\"categories\": [{\"id\": 10, \"name\": \"unused\"}, {\"id\": 9, \"name\": \"trunk\"}]}"
#define COCO_TRUNK "{\"image_id\": 7, \"category_id\": 9, \"bbox\": [24, 16, 48, 32]}"

typedef struct {
    const char *name;
    const char *files[12]; // "path=text"; an image's text is its orientation, and may be left out
    const char *read;      // classes, then "|name split: boxes" for each image; NULL if it is refused
    const char *message;   // part of the first problem; NULL if there is none
    const char *data;      // NULL for the folder
} Case;

// clang-format off
// NOLINTBEGIN(bugprone-suspicious-missing-comma): the texts are joined on purpose
static const Case cases[] = {
    {"XML beside images, among litter",
     {"b.JPG", "b.xml=" PLAIN_XML, "._b.JPG=x", "__MACOSX/b.xml=x", "README.txt=hello"},
     .read = "trunk,|b.JPG none:" PLAIN},
    {"parts, several boxes, flags and letter case",
     {"a.jpg", "a.xml=\n<?xml version='1.0'?>" XML(SIZE(96, 64)
      OBJECT(" trunk ", "<part><name>knot</name>" BOX(1, 1, 2, 2) "</part>" BOX(1, 2, 3, 4) BOX(5, 6, 7.5, 8))
      OBJECT("Trunk", "<difficult>1</difficult>" BOX(-3, 0, 99, 64)) OBJECT("person", BOX(9, 8, 7, 6)))},
     "person,trunk,|a.jpg none: trunk 1 2 3 4; trunk 5 6 7.5 8; trunk 0 0 96 64 difficult; person 7 6 9 8;",
     .message = "a.xml:3: 'Trunk' is read as 'trunk'"},
    {"empty and repeated boxes are dropped", {"a.jpg", "a.xml=" XML(SIZE(96, 64) TRUNK OBJECT("trunk", BOX(5, 5, 5, 9)) TRUNK)},
     "trunk,|a.jpg none:" PLAIN, .message = "a.xml:3: the box from (5, 5)"},
    {"the devkit",
     {"JPEGImages/1.a.jpg", "JPEGImages/2.jpg", "JPEGImages/3.jpg", "SegmentationClass/2.png",
      "Annotations/1.a.xml=" PLAIN_XML, "Annotations/2.xml=" PLAIN_XML, "Annotations/3.xml=" PLAIN_XML,
      "ImageSets/Main/trainval.txt=1.a\r\n2\r\n", "ImageSets/Main/val.txt=2", "ImageSets/Main/test.txt=3\n\n"},
     .read = "trunk,|JPEGImages/1.a.jpg train:" PLAIN "|JPEGImages/2.jpg val:" PLAIN "|JPEGImages/3.jpg test:" PLAIN},
    {"labels saved to another folder", {"photos/may/a.jpg", "boxes/a.xml=" PLAIN_XML},
     .read = "trunk,|photos/may/a.jpg none:" PLAIN},
    {"an orphan does not take a namesake",
     {"may/a.xml=" PLAIN_XML, "may/b.jpg", "may/b.xml=" PLAIN_XML, "june/a.jpg", "june/c.jpg", "june/c.xml=" PLAIN_XML},
     "trunk,|june/a.jpg none:|june/c.jpg none:" PLAIN "|may/b.jpg none:" PLAIN, .message = "june/a.jpg: has no label"},
    {"an unlabelled folder is left out, and a place is no split",
     {"test_field/a.jpg", "test_field/a.xml=" PLAIN_XML, "later/b.jpg", "backgrounds/c.jpg"},
     "trunk,|backgrounds/c.jpg none:|test_field/a.jpg none:" PLAIN, .message = "later: none of its images"},
    {"YOLO folders, commas and a polygon",
     {"classes.txt=\xEF\xBB\xBFtrunk\r\nperson\r\n\r\n", "images/train/a.jpg", "images/val/a.jpg",
      "labels/train/a.txt=0\t0,5 0,5 0,5 0,5", "labels/val/a.txt=\n1.0 0.25 0.5 0.5 0.25 1 1 # feet\n"},
     .read = "trunk,person,|images/train/a.jpg train:" PLAIN "|images/val/a.jpg val: person 24 16 96 64;"},
    {"YOLO without names", {"a.jpg", "a.txt=1 0.5 0.5 0.5 0.5"}, "0,1,|a.jpg none: 1 24 16 72 48;",
     .message = "no class list"},
    {"Roboflow's data.yaml",
     {"data.yaml=train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 1\nnames: ['trunk']",
      "train/images/a.jpg", "train/labels/a.txt=" PLAIN_TXT, "valid/images/b.jpg", "valid/labels/b.txt="},
     "trunk,|train/images/a.jpg train:" PLAIN "|valid/images/b.jpg val:", .message = "../test/images does not exist"},
    {"a data.yaml elsewhere",
     {"cfg/x.yaml=path: ../set\ntrain: [images/a]\nval: images/b\ntest:\nnames:\n  1: person\n  0: trunk",
      "set/images/a/1.jpg", "set/labels/a/1.txt=" PLAIN_TXT, "set/images/b/1.jpg", "set/labels/b/1.txt=" PLAIN_TXT},
     "trunk,person,|images/a/1.jpg train:" PLAIN "|images/b/1.jpg val:" PLAIN, .data = "cfg/x.yaml"},
    {"darknet files from Windows, validating on the training list",
     {"obj.data=classes= 1 # one\r\ntrain = data/train.txt\r\nvalid = data/train.txt\r\nnames = obj.names",
      "obj.names=trunk", "train.txt=C:\\me\\obj\\a.jpg \r\n", "obj/a.jpg", "obj/a.txt=" PLAIN_TXT},
     "trunk,|a.jpg none:" PLAIN, "an earlier split has 1", "obj.data"},
    {"COCO's folders",
     {"train2017/a.jpg", "val2017/a.jpg", "annotations/captions_val2017.json={\"annotations\": [1]}",
      "annotations/instances_train2017.json=" COCO("a.jpg", COCO_TRUNK),
      "annotations/instances_val2017.json=" COCO("a.jpg", "")},
     .read = "trunk,unused,|train2017/a.jpg train:" PLAIN "|val2017/a.jpg val:"},
    {"a COCO file with a crowd",
     {"images/a.jpg", "x.json=" COCO("a.jpg", "{\"image_id\": \"7\", \"category_id\": 9, \"bbox\": [1, 2, 3, 4], \"iscrowd\": 1}")},
     "trunk,unused,|images/a.jpg none: trunk 1 2 4 6 crowd;", .data = "x.json"},
    {"EXIF: upright boxes", {"a.jpg=6", "a.xml=" XML(SIZE(64, 96) OBJECT("trunk", BOX(1, 2, 3, 4)))},
     .read = "trunk,|a.jpg none: trunk 1 2 3 4;"},
    {"EXIF: stored boxes", {"a.jpg=6", "a.xml=" XML(SIZE(96, 64) OBJECT("trunk", BOX(1, 2, 3, 4)))},
     "trunk,|a.jpg none: trunk 60 1 62 3;", .message = "EXIF orientation 6"},
    {"EXIF: a half turn", {"a.jpg=3", "a.xml=" PLAIN_XML}, "trunk,|a.jpg none:" PLAIN, .message = "EXIF orientation 3"},

    {"EXIF: a half turn from an old tool", {"a.jpg=3", "a.xml=" PLAIN_XML, "b.jpg=6", "b.xml=" PLAIN_XML},
     .message = "b.jpg ignores EXIF"},
    {"EXIF: no size", {"a.jpg=8", "a.xml=" XML(OBJECT("trunk", BOX(1, 2, 3, 4)))}, .message = "gives no size"},
    {"a resized image", {"a.jpg", "a.xml=" XML(SIZE(192, 128) TRUNK)}, .message = "192 x 128, but a.jpg is 96 x 64"},
    {"a box outside", {"a.jpg", "a.xml=" XML(OBJECT("trunk", BOX(96, 1, 99, 9)))}, .message = "a.xml:2: the box from (96, 1)"},
    {"a broken image", {"a.jpg=<html>", "a.xml=" PLAIN_XML}, .message = "a.jpg: is not a JPEG"},
    {"an empty XML", {"a.jpg", "a.xml="}, .message = "a.xml: the file is empty"},
    {"a cut-off XML", {"a.jpg", "a.xml=<annotation>" TRUNK}, .message = "a.xml:2: broken XML"},
    {"XML in an undeclared encoding", {"a.jpg", "a.xml=" XML("<folder>\xB9\xFB</folder>")}, .message = "save it as UTF-8"},
    {"XML entities", {"name=trunk", "a.jpg", "a.xml=<!DOCTYPE a [<!ENTITY e SYSTEM 'name'>]>" XML(OBJECT("&e;", BOX(1, 2, 3, 4)))},
     .message = "entities"},
    {"an object without a box", {"a.jpg", "a.xml=" XML(OBJECT("trunk", "<polygon/>"))}, .message = "a.xml:2: the object has no <bndbox>"},
    {"an unknown name", {"classes.txt=person\ntrunks", "a.jpg", "a.xml=" PLAIN_XML}, .message = "the nearest is 'trunks'"},
    {"an unknown number", {"classes.txt=trunk", "a.jpg", "a.txt=\n15 0.5 0.5 0.1 0.1"}, .message = "a.txt:2: class 15"},
    {"pixels in a YOLO label", {"a.jpg", "a.txt=0 18 28 16 44"}, .message = "a.txt:1: 18 is not a fraction"},
    {"a score in a YOLO label", {"a.jpg", "a.txt=0 0.5 0.5 0.5 0.5 0.9"}, .message = "5 numbers follow"},
    {"class lists that disagree", {"classes.txt=trunk", "x.names=person", "a.jpg", "a.txt=" PLAIN_TXT},
     .message = "x.names: class 0 is 'person'"},
    {"an empty class list", {"classes.txt=\n", "a.jpg", "a.txt=" PLAIN_TXT}, .message = "classes.txt: the file is empty"},
    {"one label for two images", {"images/may/a.jpg", "images/june/a.jpg", "Annotations/a.xml=" PLAIN_XML},
     .message = "could be for images/june/a.jpg or for images/may/a.jpg"},
    {"a listed image is missing", {"a.jpg", "a.xml=" PLAIN_XML, "train.txt=a.jpg\nb.jpg"}, .message = "train.txt:2: 'b.jpg' names no image"},
    {"a split without labels", {"images/train/a.jpg", "images/val/b.jpg", "labels/val/b.txt=" PLAIN_TXT},
     .message = "none of its train images has a label"},
    {"a wrong class count", {"data.yaml=train: .\nnc: 2\nnames: [trunk]"}, .message = "declares 2 classes"},
    {"a cut-off COCO file", {"a.jpg", "x.json={\"annotations\": [\n{\"image_id\""}, .message = "x.json:2: broken JSON"},
    {"COCO without its image", {"x.json=" COCO("a.jpg", COCO_TRUNK)}, .message = "a.jpg is not in or near", .data = "x.json"},
    {"no labels", {"a.jpg"}, .message = "none of its images has a label"},
    {"no such data", .message = "gone: No such file", .data = "gone"},
};
// NOLINTEND(bugprone-suspicious-missing-comma)
// clang-format on

static void lay_out(const char *file) {
    char *path = text_copy(file), *text = path;
    strsep(&text, "=");
    if (image_is_named(path) && (!text || (*text >= '1' && *text <= '8')))
        put_photo(path, text ? *text - '0' : 1);
    else
        put_text(path, text);
    free(path);
}

static void describe(const Dataset *dataset, FILE *stream) {
    for (int i = 0; i < dataset->class_count; i++)
        fprintf(stream, "%s,", dataset->class_names[i]);
    for (const Sample *sample = dataset->samples; sample < dataset->samples + dataset->sample_count; sample++) {
        assert_true(file_exists(sample->path));
        fprintf(stream, "|%s %s:", sample->name, split_name(sample->split));
        for (const Label *label = sample->labels; label < sample->labels + sample->label_count; label++)
            fprintf(stream, " %s %g %g %g %g%s%s;", dataset->class_names[label->class_index], label->box.left,
                    label->box.top, label->box.right, label->box.bottom, label->difficult ? " difficult" : "",
                    label->crowd ? " crowd" : "");
    }
}

static void run_case(void **state) {
    const Case *test = *state;
    for (const char *const *file = test->files; *file; file++)
        lay_out(*file);
    Problems problems = {0};
    Dataset *dataset =
        dataset_inspect(test->data ? test->data : ".", &(DatasetOptions){.decode_images = true}, &problems);
    const char *first = problems.count ? problems.items[0].text : "";
    if (test->message ? !strstr(first, test->message) : problems.count)
        fail_msg("the first problem is \"%s\"", first);
    assert_int_equal(problems.fault_count, !test->read);
    char read[1024] = "";
    FILE *stream = fmemopen(read, sizeof read, "w");
    describe(dataset, stream);
    fclose(stream);
    if (test->read)
        assert_string_equal(read, test->read);
    dataset_free(dataset);
    problems_free(&problems);
}

static void opening_names_the_first_fault_and_counts_the_rest(void **state) {
    (void)state;
    const char *files[] = {"a.jpg=", "a.xml=" PLAIN_XML, "b.jpg", "b.xml=<", "c.jpg", "c.xml="};
    for (int i = 0; i < COUNT_OF(files); i++)
        lay_out(files[i]);
    Error error;
    assert_null(dataset_open(".", &(DatasetOptions){0}, &error));
    assert_string_equal(error.message, "a.jpg: the file is empty; copy it again from its source (and 2 more; 'espalier "
                                       "check' lists them); " SKIP_BAD_HINT);
}

static Dataset *open_small_set(void) {
    static const char names[] = "\xFF\xFEt\0r\0u\0n\0k\0\r\0\n\0\xE9\0"; // UTF-16
    put_bytes("set/classes.txt", names, sizeof names - 1);
    lay_out("set/a.jpg");
    lay_out("set/a.txt=" PLAIN_TXT);
    assert_int_equal(symlink(".", "set/loop"), 0);
    Error error;
    Dataset *dataset = dataset_open("set/", &(DatasetOptions){0}, &error);
    assert_non_null(dataset);
    assert_int_equal(dataset->sample_count, 1);
    return dataset;
}

static void classes_match_by_name(void **state) {
    (void)state;
    Dataset *dataset = open_small_set();
    assert_string_equal(dataset->class_names[1], "\xC3\xA9");
    int *matches = dataset_match_classes(dataset, (char *[]){"person", "Trunk"}, 2);
    assert_true(matches[0] == 1 && matches[1] == -1);
    free(matches);
    dataset_free(dataset);
}

static void output_stays_outside_the_data(void **state) {
    (void)state;
    Dataset *dataset = open_small_set();
    Error error;
    assert_int_equal(symlink("set", "link"), 0);
    assert_true(dataset_check_output(dataset, "set2/run", &error) &&
                dataset_check_output(dataset, "set/../run", &error));
    assert_false(dataset_check_output(dataset, "set", &error));
    assert_false(dataset_check_output(dataset, "link/new/run/", &error));
    assert_false(dataset_check_output(dataset, "new/../link/run", &error));
    dataset_free(dataset);
}

int main(void) {
    enum { OTHERS = 3 };
    struct CMUnitTest tests[OTHERS + COUNT_OF(cases)] = {
        WORKSPACE_TEST(opening_names_the_first_fault_and_counts_the_rest),
        WORKSPACE_TEST(classes_match_by_name),
        WORKSPACE_TEST(output_stays_outside_the_data),
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        tests[OTHERS + i] =
            (struct CMUnitTest){cases[i].name, run_case, workspace_enter, workspace_leave, (void *)&cases[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
