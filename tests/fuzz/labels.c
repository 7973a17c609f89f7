// One input as YOLO text, VOC XML, COCO JSON and a list of names, through to the settled boxes and classes.
#include "base/files.h"
#include "base/text.h"
#include "data/readers/reading.h"
#include "tests/fuzz/harness.h"
#include "tests/support/scratch.h"

static const char *path, *image;

void fuzz_prepare(void) {
    path = scratch_path("set/input.txt");
    image = scratch_text("set/a.jpg", "");
    scratch_text("set/b.jpg", "");
    read_voc_prepare();
    seed_text("0 0.5 0.5 0.2 0.3\r\n1,0.1,0.1,0.9,0.1,0.5,1.02 # a polygon\n2;0,5;0,5;1e-1;0,25\n");
    seed_text("\xEF\xBB\xBFtrunk\n\"young tree\"\n\npépin\n");
    seed_bytes("\xFF\xFE\x61\0\n\0\x62\0", 8);
    seed_text("<?xml version=\"1.0\"?>\n<annotation><size><width>64</width><height>48</height></size>\n"
              "<object><name>trunk</name><difficult>1</difficult><bndbox><xmin>1</xmin><ymin>2,5</ymin>"
              "<xmax>30</xmax><ymax>49</ymax></bndbox></object>\n<object><name>Trunk</name><bndbox><xmin>9</xmin>"
              "<ymin>8</ymin><xmax>3</xmax><ymax>20</ymax></bndbox></object></annotation>\n");
    seed_text(
        "{\"info\":{\"note\":\"a\\\"]\"},\"images\":[{\"id\":1,\"file_name\":\"a.jpg\",\"width\":64,\"height\":48},"
        "{\"id\":\"b\",\"file_name\":\"x\\\\b.jpg\"}],\n\"categories\":[{\"id\":7,\"name\":\"trunk\"},"
        "{\"id\":2,\"name\":\"person\"}],\n\"annotations\":[{\"image_id\":1,\"category_id\":7,\"iscrowd\":1,"
        "\"bbox\":[1,2.5,\"30\",40]},{\"image_id\":\"b\",\"category_id\":2,\"bbox\":[5,5,9,9]}]}\n");
}

static void read_as(LabelFormat format, Reading *reading, ImageHeader header) {
    Error error;
    if (format == FORMAT_COCO) {
        if (!read_coco(reading, path, &error))
            problem_add_error(reading->problems, FAULT_LAYOUT, &error);
        for (int i = 0; i < reading->entry_count; i++)
            reading->entries[i].header = header;
        return;
    }
    Entry *entry = reading_entry(reading, image);
    entry->label_file = text_copy(path);
    entry->format = format;
    entry->header = header;
    (format == FORMAT_VOC ? read_voc : read_yolo)(entry, reading->problems);
}

static void check_marks(const Entry *entry, int class_count) {
    for (int i = 0; i < entry->mark_count; i++) {
        Label label = entry->marks[i].label;
        Box box = label.box;
        expect(box.left >= 0 && box.left < box.right && box.right <= (float)entry->header.width && box.top >= 0 &&
                   box.top < box.bottom && box.bottom <= (float)entry->header.height,
               "a box lies inside its image and has an area");
        expect(!class_count || label.class_index < class_count, "a box's class is listed");
    }
}

static void try_format(LabelFormat format, ImageHeader header, LabelledOn labelled_on) {
    Problems problems = {0};
    Reading reading = {.current = path_folder(path), .problems = &problems};
    Dataset dataset = {.root = reading.current};
    read_as(format, &reading, header);
    marks_settle(&reading, labelled_on);
    classes_settle(&reading, &dataset);
    problems_sort(&problems);
    for (int i = 0; !problems.fault_count && i < reading.entry_count; i++)
        check_marks(&reading.entries[i], dataset.class_count);
    names_free(&(Names){dataset.class_names, dataset.class_count});
    reading_free(&reading);
    problems_free(&problems);
}

void fuzz_one(const char *bytes, size_t size) {
    overwrite(path, bytes, size);
    for (LabelFormat format = FORMAT_VOC; format <= FORMAT_COCO; format++)
        try_format(format, (ImageHeader){64, 48, 1 + (int)(size % 8)}, (LabelledOn)(size % 3));
    Error error;
    Names names = {0};
    class_list_read(path, &names, &error);
    names_free(&names);
}
