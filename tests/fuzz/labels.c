// One input as each format of labels and as a list of names, through to the settled boxes and classes.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/readers/reading.h"
#include "tests/fuzz/harness.h"
#include "tests/support/scratch.h"

#include <string.h>
#include <unistd.h>

static const char *path, *json_path, *image;

void fuzz_prepare(void) {
    path = scratch_path("set/input.txt");
    image = scratch_text("set/a.jpg", "");
    scratch_text("set/b.jpg", "");
    json_path = scratch_path("set/input.json");
    expect(symlink("input.txt", json_path) == 0, json_path);
    read_voc_prepare();
    seed_text("0 0.5 0.5 0.4 0.4 0.45 0.45 2 0 0 0\n0 0.5 0.5 0.4 0.4 0.35 0.4 0.6 0.65\n");
    seed_text("<annotation><object><name>a</name><robndbox><cx>9</cx><cy>9</cy><w>4</w><h>5</h><angle>1</angle>"
              "</robndbox><attributes><attribute><name>rotation</name><value>30</value></attribute></attributes>"
              "</object></annotation>");
    seed_text("<annotations><meta><task><labels><label><name>b</name><type>any</type></label></labels></task></meta>"
              "<image name='a.jpg' subset='train' width='64' height='48'><box label='a' xtl='1' ytl='2' "
              "xbr='9' ybr='8' rotation='20'><attribute name='difficult'>true</attribute></box><polygon label='b' "
              "points='1,2;9,3;4,8' /><ellipse label='a' cx='9' cy='9' rx='3' ry='4' /><mask label='b' left='1' "
              "top='2' width='3' height='4' /></image></annotations>");
    seed_text("[{\"image\":\"B.JPG\",\"annotations\":[{\"label\":\"a\",\"coordinates\":{\"x\":9,\"y\":9,\"width\":4,"
              "\"height\":5}}]}]");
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
        "\"bbox\":[1,2.5,\"30\",40]},{\"image_id\":\"b\",\"category_id\":2,\"bbox\":[5,5,9,9],\"area\":NaN}]}\n");
}

// Such a file is passed over, so that its images are looked for only among our own files.
static bool may_name_other_images(const char *bytes, size_t size) {
    static const char *const signs[] = {"..", "\"/", "'/", "\"\\", "'\\", "\\u002", "\\u005", "&#"};
    for (int i = 0; i < COUNT_OF(signs); i++)
        if (memmem(bytes, size, signs[i], strlen(signs[i])))
            return true;
    return false;
}

static void read_one_image(LabelFormat format, Reading *reading, ImageHeader header) {
    Entry *entry = reading_entry(reading, image);
    entry->label_file = text_copy(path);
    entry->format = format;
    entry->header = header;
    (format == FORMAT_VOC ? read_voc : read_yolo)(entry, reading->problems);
}

static void read_many_images(LabelFormat format, Reading *reading, ImageHeader header) {
    Error error;
    if (format == FORMAT_CREATEML)
        read_createml(reading, path, NULL);
    else if (!(format == FORMAT_COCO ? read_coco(reading, path, SPLIT_NONE, &error) : read_cvat(reading, path, &error)))
        problem_add_error(reading->problems, FAULT_LAYOUT, &error);
    for (int i = 0; i < reading->entry_count; i++)
        reading->entries[i].header = header;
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
    (format < FORMAT_COCO ? read_one_image : read_many_images)(format, &reading, header);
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
    LabelFormat last = may_name_other_images(bytes, size) ? FORMAT_YOLO : FORMAT_CREATEML;
    for (LabelFormat format = FORMAT_VOC; format <= last; format++)
        try_format(format, (ImageHeader){64, 48, 1 + (int)(size % 8)}, (LabelledOn)(size % 3));
    (void)json_label_format(json_path);
    (void)starts_like_yolo(path);
    Error error;
    Names names = {0};
    class_list_read(path, &names, &error);
    names_free(&names);
}
