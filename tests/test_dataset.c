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
#define CVAT(contents) "<?xml version='1.0'?>\n<annotations><version>1.1</version>" contents "</annotations>"
#define CVAT_IMAGE(rest, shapes) "<image width='96' height='64' " rest ">" shapes "</image>"
#define CVAT_TRUNK "<box label='trunk' occluded='0' xtl='24.00' ytl='16.00' xbr='72.00' ybr='48.00'/>"
#define CREATEML(image)                                                                                                \
    "{\"image\": \"" image "\", \"annotations\": [{\"label\": \"trunk\", \"coordinates\": {\"x\": 48, \"y\": 32, "     \
    "\"width\": 48, \"height\": 32}}]}"
#define TURNED " trunk 32 8 64 56;"
#define COMPOSED "\xC3\xA9"
#define DECOMPOSED "e\xCC\x81"
#define TEN(text) text text text text text text text text text text
#define ENTITY(name, inner) "<!ENTITY " name " '" TEN("&" inner ";") "'>"

typedef struct {
    const char *name;
    const char *files[12]; // "path=text"; an image's text is its orientation, and may be left out
    const char *read;      // classes, then "|name split: boxes" for each image; NULL if it is refused
    const char *message;   // part of the first problem; NULL if there is none
    const char *data;      // NULL for the folder
    const char *last;      // part of the last problem; NULL for any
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
      "labels/train/a.txt=0\t0,5 0,5 0,5 0,5", "labels/val/a.txt=\n1.0 1 1 0.25 0.5 0.5 0.25 # feet\n"},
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
     "trunk,|a.jpg none:" PLAIN, "an earlier split has 1", .data = "obj.data"},
    {"COCO's folders",
     {"train2017/a.jpg", "val2017/a.jpg", "annotations/captions_val2017.json={\"annotations\": [1]}",
      "annotations/instances_train2017.json=" COCO("a.jpg", COCO_TRUNK),
      "annotations/instances_val2017.json=" COCO("a.jpg", "")},
     .read = "trunk,unused,|train2017/a.jpg train:" PLAIN "|val2017/a.jpg val:"},
    {"a COCO file with a crowd",
     {"images/a.jpg", "x.json=" COCO("a.jpg", "{\"image_id\": \"7\", \"category_id\": 9, \"bbox\": [1, 2, 3, 4], \"iscrowd\": 1}")},
     "trunk,unused,|images/a.jpg none: trunk 1 2 4 6 crowd;", .data = "x.json"},
    {"Roboflow's COCO heading is no class",
     {"train/a.jpg", "train/_annotations.coco.json={\"categories\": [{\"id\": 0, \"name\": \"trees\", \"supercategory\": \"none\"},"
      "{\"id\": 9, \"name\": \"trunk\", \"supercategory\": \"trees\"}], \"images\": [{\"id\": 7, \"file_name\": \"a.jpg\"}], \"annotations\": [" COCO_TRUNK "]}"},
     .read = "trunk,|a.jpg none:" PLAIN},
    {"Roboflow's darknet export", {"train/_darknet.labels=trunk", "train/a.jpg", "train/a.txt=" PLAIN_TXT,
      "valid/_darknet.labels=trunk", "valid/b.jpg", "valid/b.txt=" PLAIN_TXT, "README.roboflow.txt=1 image"},
     .read = "trunk,|train/a.jpg train:" PLAIN "|valid/b.jpg val:" PLAIN},
    {"Roboflow's ../ is not the export one folder up",
     {"new/data.yaml=train: ../train/images\nnames: [trunk]", "new/train/images/a.jpg", "new/train/labels/a.txt=" PLAIN_TXT,
      "train/images/b.jpg", "train/labels/b.txt="}, "trunk,|images/a.jpg none:" PLAIN, .data = "new"},
    {"Roboflow's CreateML", {"train/a.jpg", "train/b.jpg", "train/_annotations.createml.json=[{\"image\":\"b.jpg\",\"annotations\":[]}," CREATEML("a.jpg") "]"},
     .read = "trunk,|a.jpg none:" PLAIN "|b.jpg none:"},
    {"LabelImg's CreateML among XML, renamed since", {"a.jpg", "a.json=[" CREATEML("b.jpg") "]", "b.jpg", "b.xml=" XML(SIZE(96, 64)),
      "gps.json=[{\"image\": \"a.jpg\", \"coordinates\": [1, 2]}]"}, .read = "trunk,|a.jpg none:" PLAIN "|b.jpg none:"},
    {"CVAT's frames of a video", {"images/frame_01.JPG", "annotations.xml=" CVAT(CVAT_IMAGE("name='frame_01'", CVAT_TRUNK))},
     .read = "trunk,|images/frame_01.JPG none:" PLAIN},
    {"Apple's CreateML", {"a.jpg", "annotations.json=[{\"imagefilename\": \"a.jpg\", \"annotation\": [{\"label\": \"trunk\", "
      "\"coordinates\": {\"x\": 48, \"y\": 32, \"width\": 48, \"height\": 32}}]}]"}, .read = "trunk,|a.jpg none:" PLAIN},
    {"an unlabelled GIF", {"a.jpg", "a.xml=" PLAIN_XML, "demo.gif=GIF89a"}, "trunk,|a.jpg none:" PLAIN, .message = "demo.gif: is left out"},
    {"COCO among XML", {"a.jpg", "a.xml=" PLAIN_XML, "b.jpg", "b.json=" COCO("b.jpg", COCO_TRUNK)},
     "trunk,|a.jpg none:" PLAIN "|b.jpg none:", .message = "b.jpg: has no label", .last = "b.json: is not read"},
    {"an absent test/images is not images", {"images/train/a.jpg", "labels/train/a.txt=" PLAIN_TXT, "images/spare/b.jpg",
      "labels/spare/b.txt=" PLAIN_TXT, "data.yaml=train: images/train\ntest: ../test/images\nnames: [trunk]"},
     "trunk,|images/train/a.jpg none:" PLAIN, .message = "../test/images does not exist"},
    {"CVAT for images",
     {"images/Train/a.jpg", "images/Validation/a.jpg", "annotations.xml=" CVAT(
      CVAT_IMAGE("name='a.jpg' subset='Train'", CVAT_TRUNK "<tag label='sunny'/><polygon label='trunk' points='1,2;5,3;2,9'/>"
                 "<mask label='trunk' rle='1' left='3' top='4' width='5' height='6'><attribute name='difficult'>true</attribute></mask>")
      CVAT_IMAGE("name='a.jpg' subset='Validation'", "<box label='trunk' xtl='24' ytl='16' xbr='72' ybr='48' rotation='90'/>"
                 "<ellipse label='trunk' cx='10' cy='10' rx='4' ry='2'/>\n<points label='knot' points='1,1'/>"))},
     "trunk,|images/Train/a.jpg train:" PLAIN " trunk 1 2 5 9; trunk 3 4 8 10 difficult;|images/Validation/a.jpg val:" TURNED " trunk 6 8 14 12;",
     .message = "annotations.xml:3: a <points> outlines no area"},
    {"CVAT's list of labels", {"a.jpg", "annotations.xml=" CVAT("<meta><task><labels><label><name>weed</name></label><label><name>sunny</name><type>tag</type></label>"
      "<label><name>pole</name><type>rectangle</type></label></labels></task></meta>" CVAT_IMAGE("name='a.jpg'", CVAT_TRUNK))},
     .read = "weed,pole,trunk,|a.jpg none:" PLAIN},
    {"CVAT's VOC, with a turned box",
     {"labelmap.txt=# label:color_rgb:parts:actions\nbackground:0,0,0::", "JPEGImages/a.jpg", "ImageSets/Main/default.txt=a", "ImageSets/Main/trunk_default.txt=a 1",
      "Annotations/a.xml=" XML(SIZE(96, 64) OBJECT("trunk", BOX(24, 16, 72, 48) "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"))},
     .read = "trunk,|JPEGImages/a.jpg none:" TURNED},
    {"CVAT's COCO, with a turned box",
     {"images/default/a.jpg", "annotations/instances_default.json=" COCO("a.jpg", "{\"image_id\": 7, \"category_id\": 9, \"bbox\": [24, 16, 48, 32], \"attributes\": {\"rotation\": 270.0}}")},
     .read = "trunk,unused,|images/default/a.jpg none:" TURNED},
    {"CVAT's YOLO 1.1, unpacked into a folder",
     {"x/obj.data=classes = 1\ntrain = data/train.txt\nvalid = data/v.txt\nnames = data/obj.names\nbackup = backup/", "x/obj.names=trunk", "x/v.txt=data/obj/b.jpg",
      "x/train.txt=data/obj/a.jpg", "x/obj/a.jpg", "x/obj/a.txt=" PLAIN_TXT, "x/obj/b.jpg", "x/obj/b.txt="},
     .read = "trunk,|a.jpg train:" PLAIN "|b.jpg val:"},
    {"CVAT's Ultralytics pose",
     {"data.yaml=kpt_shape:\n- 2\n- 2\nnames:\n  0: trunk\npath: .\ntrain: train.txt", "train.txt=data/images/train/a.jpg", "images/train/a.jpg",
      "labels/train/a.txt=0 0.5 0.5 0.5 0.5 0.3 0.3 0.6 0.7"}, .read = "trunk,|images/train/a.jpg none:" PLAIN},
    {"keypoints known by their visibilities, and an oriented box",
     {"classes.txt=trunk", "a.jpg", "a.txt=0 0.5 0.5 0.5 0.5 0.3 0.3 2 0.9 0.9 1", "b.jpg", "b.txt=0 0.5 0.5 0.5 0.5 0.3 0.3 1 0 0 0",
      "c.jpg", "c.txt=0 0.5 0.5 0.5 0.5 0.3 0.3 1", "d.jpg", "d.txt=0 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5"},
     .read = "trunk,|a.jpg none:" PLAIN "|b.jpg none:" PLAIN "|c.jpg none:" PLAIN "|d.jpg none:" PLAIN},
    {"fractional visibilities by declaration", {"data.yaml=names: [trunk]\nkpt_shape: [2, 3]", "a.jpg", "a.txt=0 0.5 0.5 0.5 0.5 0.9 0.9 0.93 0.1 0.1 0.71"},
     .read = "trunk,|a.jpg none:" PLAIN},
    {"polygons of two lengths", {"classes.txt=trunk", "a.jpg", "a.txt=0 0.25 0.25 0.5 0.25 0.75 0.75", "b.jpg", "b.txt=0 0.25 0.25 0.5 0.25 0.75 0.5 0.25 0.75"},
     .read = "trunk,|a.jpg none:" PLAIN "|b.jpg none:" PLAIN},
    {"a polygon among boxes", {"classes.txt=trunk", "a.jpg", "a.txt=0 0.25 0.25 0.5 0.25 0.75 0.75", "b.jpg", "b.txt=" PLAIN_TXT, "c.jpg", "c.txt=" PLAIN_TXT},
     .read = "trunk,|a.jpg none:" PLAIN "|b.jpg none:" PLAIN "|c.jpg none:" PLAIN},
    {"polygons by declaration", {"data.yaml=names: [trunk]\ntask: segment", "a.jpg", "a.txt=0 0.5 0.5 0.5 0.5 0.25 0.25 0.75 0.75"},
     .read = "trunk,|a.jpg none:" PLAIN},
    {"roLabelImg", {"a.jpg", "a.xml=" XML(SIZE(96, 64) OBJECT("trunk", "<robndbox><cx>48</cx><cy>32</cy><w>48</w><h>32</h><angle>1.57079633</angle></robndbox>"))},
     .read = "trunk,|a.jpg none:" TURNED},
    {"the devkit's years",
     {"VOC2007/JPEGImages/1.jpg", "VOC2007/Annotations/1.xml=" PLAIN_XML, "VOC2007/ImageSets/Main/test.txt=1", "VOC2007/ImageSets/Main/train_test.txt=1 -1",
      "VOC2012/JPEGImages/1.jpg", "VOC2012/Annotations/1.xml=" PLAIN_XML, "VOC2012/ImageSets/Main/train.txt=1",
      "VOC2012/ImageSets/Segmentation/val.txt=1", "VOC2012/SegmentationObject/1.png"},
     .read = "trunk,|VOC2007/JPEGImages/1.jpg test:" PLAIN "|VOC2012/JPEGImages/1.jpg train:" PLAIN},
    {"accents as macOS stores them",
     {"classes.txt=# by hand\n" COMPOSED, DECOMPOSED ".jpg", COMPOSED ".XML=" XML(SIZE(96, 64) OBJECT(DECOMPOSED, BOX(1, 2, 3, 4))), "train.txt=" COMPOSED ".JPG"},
     COMPOSED ",|" DECOMPOSED ".jpg none: " COMPOSED " 1 2 3 4;", .message = "is read as"},
    {"a folder's listing, in Windows' letter case",
     {"obj.data=train=train.txt\nnames=OBJ.names", "obj.names=trunk", "train.txt=D:\\Images\\" COMPOSED ".jpg\nD:\\Images\\Thumbs.db\nD:\\Images\\._a.jpg",
      "images/" DECOMPOSED ".JPG", "images/Thumbs.db=x", "Labels/" COMPOSED ".TXT=" PLAIN_TXT, "Labels.cache=x"},
     .read = "trunk,|images/" DECOMPOSED ".JPG none:" PLAIN},
    {"a backup does not bring a label back", {"a.jpg", "a.xml=" PLAIN_XML, "a.xml~=x", "b.jpg", "backup/b.xml=" PLAIN_XML},
     "trunk,|a.jpg none:" PLAIN "|b.jpg none:", .message = "b.jpg: has no label"},
    {"YOLO labels whose folder of images is gone", {"classes.txt=trunk", "images/may/a.jpg", "labels/may/a.txt=" PLAIN_TXT, "labels/june/b.txt=" PLAIN_TXT},
     "trunk,|images/may/a.jpg none:" PLAIN, .message = "labels/june/b.txt: no unlabelled image"},
    {"a label that no split uses", {"data.yaml=train: images\nnames: [trunk]", "images/a.jpg", "labels/a.txt=" PLAIN_TXT, "labels/a copy.txt=" PLAIN_TXT},
     "trunk,|images/a.jpg none:" PLAIN, .message = "a copy.txt: no image of the splits"},
    {"text from a web page", {"obj.data=classes=\"1\"\ntrain=.\nnames\xC2\xA0= x", "x=old\xC2\xA0trunk\xC2\xA0", "a.jpg", "a.txt=0\xC2\xA0" "0.5 0.5 0.5 0.5"},
     .read = "old trunk,|a.jpg none: old trunk 24 16 72 48;"},
    {"an empty list", {"data.yaml=train: images\nval: v.txt\nnames: [trunk]", "v.txt=", "images/a.jpg", "labels/a.txt=" PLAIN_TXT},
     "trunk,|images/a.jpg none:" PLAIN, .message = "v.txt: gives the val split no images"},
    {"a COCO file of no split", {"a.jpg", "b.jpg", "train.json=" COCO("a.jpg", COCO_TRUNK), "more.json=" COCO("b.jpg", COCO_TRUNK)},
     "trunk,unused,|a.jpg none:" PLAIN, .message = "more.json: is not read"},
    {"images without a size, objects or a label", {"a.jpg", "a.xml=" XML(SIZE(0, 0) TRUNK), "b.jpg", "b.xml=" XML(SIZE(96, 64)), "c.jpg"},
     "trunk,|a.jpg none:" PLAIN "|b.jpg none:|c.jpg none:", .message = "c.jpg: has no label"},
    {"stale file names, a declared encoding, comments and CDATA",
     {"my trees/a b.jpg", "my trees/c.jpg", "my trees/c.xml=" XML("<filename>a b.jpg</filename>" SIZE(96, 64)),
      "my trees/a b.xml=<?xml version='1.0' encoding='GBK'?>" XML("<filename>c.jpg</filename><!-- x -->" SIZE(96, 64) OBJECT("<![CDATA[\xB9\xFB]]>", BOX(1, 2, 3, 4)))},
     .read = "\xE6\x9E\x9C,|a b.jpg none: \xE6\x9E\x9C 1 2 3 4;|c.jpg none:"},
    {"EXIF: YOLO", {"classes.txt=trunk", "a.jpg=6", "a.txt=" PLAIN_TXT}, "trunk,|a.jpg none: trunk 16 24 48 72;", .message = "EXIF orientation 6"},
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
    {"a broken image", {"a.jpg=<html>", "a.xml=" PLAIN_XML}, .message = "a.jpg: is a web page"},
    {"an empty XML", {"a.jpg", "a.xml="}, .message = "a.xml: the file is empty"},
    {"a cut-off XML", {"a.jpg", "a.xml=<annotation>" TRUNK}, .message = "a.xml:2: broken XML"},
    {"XML in an undeclared encoding", {"a.jpg", "a.xml=" XML("<folder>\xB9\xFB</folder>")}, .message = "save it as UTF-8"},
    {"XML entities", {"name=trunk", "a.jpg", "a.xml=<!DOCTYPE a [<!ENTITY e SYSTEM 'name'>]>" XML(OBJECT("&e;", BOX(1, 2, 3, 4)))},
     .message = "entities"},
    {"XML entities that multiply",
     {"a.jpg", "a.xml=<!DOCTYPE a [<!ENTITY a 'trunk'>" ENTITY("b", "a") ENTITY("c", "b") ENTITY("d", "c") ENTITY("e", "d") ENTITY("f", "e")
      ENTITY("g", "f") ENTITY("h", "g") ENTITY("i", "h") ENTITY("j", "i") "]>" XML(OBJECT("&j;", BOX(1, 2, 3, 4)))}, .message = "entit"},
    {"an XML's DTD is not opened", {"x.dtd=<!ENTITY e 'trunk'>", "a.jpg", "a.xml=<!DOCTYPE annotation SYSTEM 'x.dtd'>" XML(OBJECT("&e;", BOX(1, 2, 3, 4)))},
     .message = "the object has no <name>"},
    {"entities in CVAT's XML", {"name=trunk", "a.jpg", "annotations.xml=<!DOCTYPE a [<!ENTITY % e SYSTEM 'name'>%e;]><annotations></annotations>"},
     .message = "entities"},
    {"objects inside a wrapper", {"a.jpg", "a.xml=" XML(SIZE(96, 64) "<objects>" TRUNK "</objects>")}, .message = "a.xml:2: the box is not in an <object>"},
    {"CVAT for video", {"a.jpg", "annotations.xml=" CVAT("<track/>")}, .message = "CVAT for video"},
    {"CVAT without an image", {"a.jpg", "annotations.xml=" CVAT(CVAT_IMAGE("name='b.jpg'", CVAT_TRUNK))}, .message = "annotations.xml:2: b.jpg is not in"},
    {"LabelMe", {"a.jpg", "a.json={\"version\": \"5\", \"shapes\": []}"}, .message = "a.json: is LabelMe JSON"},
    {"Roboflow's CSV", {"train/a.jpg", "train/_annotations.csv=filename"}, .message = "Roboflow's CSV"},
    {"keypoints or a polygon", {"a.jpg", "a.txt=0 0.5 0.5 0.5 0.5 0.3 0.3 0.6 0.7"}, .message = "may be polygons or boxes with keypoints"},
    {"keypoints far outside their box", {"a.jpg", "a.txt=0 0.2 0.2 0.1 0.1 0.9 0.9 0.6 0.7\n0 0.5 0.6 0.2 0.1 0.1 0.9 0.9 0.1"}, .message = "kpt_shape"},
    {"a keypoint amid a box that is like its centre", {"a.jpg", "a.txt=0 0.5 0.5 0.45 0.55 0.5 0.52"}, .message = "kpt_shape"},
    {"fractional visibilities", {"a.jpg", "a.txt=0 0.2 0.2 0.1 0.1 0.2 0.2 0.93 0.21 0.22 0.71\n0 0.5 0.5 0.5 0.5 0.3 0.3 1 0 0 0"}, .message = "kpt_shape"},
    {"an odd number of them", {"a.jpg", "a.txt=0 0.2 0.2 0.1 0.1 0.2 0.2 0.93"}, .message = "kpt_shape"},
    {"keypoints against their shape", {"data.yaml=names: [trunk]\nkpt_shape: [17, 3]", "a.jpg", "a.txt=0 0.5 0.5 0.5 0.5 0.3 0.3"}, .message = "kpt_shape calls for 55"},
    {"two exports that number classes differently",
     {"x/data.yaml=names: [trunk, post]", "x/a.jpg", "x/a.txt=" PLAIN_TXT, "y/data.yaml=names: [post, trunk]", "y/a.jpg", "y/a.txt=" PLAIN_TXT},
     .message = "y/data.yaml: class 0 is 'post'"},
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
    assert_true(!test->last || strstr(problems.items[problems.count - 1].text, test->last));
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

static void put_repeated(const char *path, const char *start, const char *item, int count) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(start, file);
    for (int i = 0; i < count; i++)
        fputs(item, file);
    assert_int_equal(fclose(file), 0);
}

static void expect_refusal(const char *message) {
    Error error;
    assert_null(dataset_open(".", &(DatasetOptions){0}, &error));
    if (!strstr(error.message, message))
        fail_msg("the refusal is \"%s\"", error.message);
}

static void labels_past_the_limits_are_refused(void **state) {
    (void)state;
    lay_out("a.jpg");
    put_repeated("a.txt", "", PLAIN_TXT, 100001);
    expect_refusal("a.txt: is over the limit of 100000 boxes");
    put_repeated("a.xml", "<annotation>", "<object><bndbox/></object>", 100001); // cut off, so it was never parsed
    expect_refusal("a.xml: is over the limit of 100000 boxes");
    assert_int_equal(truncate("a.xml", (64 << 20) + 1), 0);
    expect_refusal("limit of 67108864");
    put_repeated("a.xml", "<annotation>", "<a/>", 2000000);
    expect_refusal("limit of 2000000 XML elements");
    put_repeated("data.yaml", "names: ", "[", 500000);
    expect_refusal("levels of nesting");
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
    enum { OTHERS = 4 };
    struct CMUnitTest tests[OTHERS + COUNT_OF(cases)] = {
        WORKSPACE_TEST(opening_names_the_first_fault_and_counts_the_rest),
        WORKSPACE_TEST(labels_past_the_limits_are_refused),
        WORKSPACE_TEST(classes_match_by_name),
        WORKSPACE_TEST(output_stays_outside_the_data),
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        tests[OTHERS + i] =
            (struct CMUnitTest){cases[i].name, run_case, workspace_enter, workspace_leave, (void *)&cases[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
