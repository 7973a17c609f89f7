#include "data/synth/synth.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codec.h"
#include "data/synth/render.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>

static const char *const CLASS_NAMES[SUBJECT_KINDS] = {[SUBJECT_TRUNK] = "trunk", [SUBJECT_PERSON] = "person"};

static const char POSES_HEADER[] = "file,season,light,width,height,fx,fy,cx,cy,yaw_degrees,pitch_degrees,offset_m,"
                                   "height_m,row_spacing_m,end_x,end_y,person_x_m\n";

// What is left of an image once its files are written.
typedef struct {
    char *pose_row;
    int labels[SUBJECT_KINDS], difficult;
    float person_x; // of the labelled person nearest the lane's middle
} Record;

static bool create_folders(const char *folder, int count, Error *error) {
    bool ok = true;
    for (int season = 0; ok && season < LESSER(count, SEASON_COUNT); season++) {
        char *path = path_join(folder, SEASON_LOOKS[season].name);
        ok = folder_create(path, error);
        free(path);
    }
    return ok;
}

// Releases the text.
static bool write_text(const char *folder, const char *name, GString *text, Error *error) {
    char *path = path_join(folder, name);
    bool ok = file_write(path, text->str, text->len, error);
    free(path);
    g_string_free(text, true);
    return ok;
}

// Slivers get no label, and what a labeller could hardly make out is marked difficult.
static void append_object(GString *xml, Subject subject, Sighting sighting, const Image *image, Record *record) {
    if (sighting.area < 4)
        return;
    long left = lrintf(sighting.box.left), top = lrintf(sighting.box.top);
    long right = lrintf(sighting.box.right), bottom = lrintf(sighting.box.bottom);
    if (right - left < 2 || bottom - top < 2)
        return;
    bool truncated = left == 0 || top == 0 || right == image->width || bottom == image->height;
    bool difficult = sighting.share < 0.3F || LESSER(right - left, bottom - top) < image->width / 110.0;
    g_string_append_printf(xml,
                           "\t<object>\n\t\t<name>%s</name>\n\t\t<pose>Unspecified</pose>\n"
                           "\t\t<truncated>%d</truncated>\n\t\t<difficult>%d</difficult>\n\t\t<bndbox>\n"
                           "\t\t\t<xmin>%ld</xmin>\n\t\t\t<ymin>%ld</ymin>\n"
                           "\t\t\t<xmax>%ld</xmax>\n\t\t\t<ymax>%ld</ymax>\n\t\t</bndbox>\n\t</object>\n",
                           CLASS_NAMES[subject.kind], truncated, difficult, left, top, right, bottom);
    if (subject.kind == SUBJECT_PERSON &&
        (!record->labels[SUBJECT_PERSON] || fabsf(subject.foot.x) < fabsf(record->person_x)))
        record->person_x = subject.foot.x;
    record->labels[subject.kind]++;
    record->difficult += difficult;
}

static GString *annotation(const Orchard *orchard, const Sighting *sightings, const Image *image, const char *name,
                           Record *record) {
    GString *xml = g_string_new(NULL);
    g_string_append_printf(xml,
                           "<annotation>\n\t<folder>%s</folder>\n\t<filename>%s</filename>\n"
                           "\t<source>\n\t\t<database>Espalier synthetic orchard</database>\n\t</source>\n"
                           "\t<size>\n\t\t<width>%d</width>\n\t\t<height>%d</height>\n\t\t<depth>3</depth>\n\t</size>\n"
                           "\t<segmented>0</segmented>\n",
                           SEASON_LOOKS[orchard->season].name, path_name(name), image->width, image->height);
    for (int i = 0; i < orchard->subject_count; i++)
        append_object(xml, orchard->subjects[i], sightings[i], image, record);
    return g_string_append(xml, "</annotation>\n");
}

static char *pose_row(const Orchard *orchard, const Image *image, const char *name, const Record *record) {
    Pose pose = orchard->pose;
    Camera camera = camera_of(pose, image->width, image->height);
    Vector end = camera_project(&camera, vector_add(camera.position, (Vector){0, 0, 1}));
    char person[32] = "";
    if (record->labels[SUBJECT_PERSON])
        snprintf(person, sizeof person, "%.3f", record->person_x);
    return text_format("%s,%s,%s,%d,%d,%.3f,%.3f,%.1f,%.1f,%.4f,%.4f,%.4f,%.4f,%.4f,%.3f,%.3f,%s\n", name,
                       SEASON_LOOKS[orchard->season].name, orchard->back_light ? "back" : "front", image->width,
                       image->height, camera.focal_length, camera.focal_length, camera.centre_x, camera.centre_y,
                       pose.yaw * 180 / M_PI, pose.pitch * 180 / M_PI, pose.offset, pose.height, orchard->row_spacing,
                       end.x, end.y, person);
}

static bool write_scene(const char *folder, const SynthOptions *options, int index, Record *record, Error *error) {
    Orchard orchard = orchard_create(options->seed, index);
    Sighting *sightings = NEW(Sighting, orchard.subject_count);
    char *stem = text_format("%s/orchard_%05d", SEASON_LOOKS[orchard.season].name, index);
    char *name = text_format("%s.jpg", stem), *xml_name = text_format("%s.xml", stem), *path = path_join(folder, name);
    Image image = {0};
    bool ok = image_create(&image, options->width, options->width * 3 / 4, error) &&
              render_orchard(&orchard, &image, sightings, error) && image_write(path, &image, error) &&
              write_text(folder, xml_name, annotation(&orchard, sightings, &image, name, record), error);
    if (ok)
        record->pose_row = pose_row(&orchard, &image, name, record);
    free(image.pixels);
    free(path);
    free(xml_name);
    free(name);
    free(stem);
    free(sightings);
    orchard_free(&orchard);
    return ok;
}

static bool write_scenes(const char *folder, const SynthOptions *options, Record *records, Error *error) {
    _Atomic bool ok = true;
    int done = 0;
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < options->count; i++) {
        if (!ok)
            continue;
        Error own;
        bool written = write_scene(folder, options, i, &records[i], &own);
#pragma omp critical(synth_progress)
        if (written) {
            done++;
            log_progress((double)done / options->count, "rendered %d of %d", done, options->count);
        } else {
            *error = own;
            ok = false;
        }
    }
    return ok;
}

bool synth_write(const char *folder, const SynthOptions *options, SynthTotals *totals, Error *error) {
    if (!folder_check_empty(folder, error) || !create_folders(folder, options->count, error))
        return false;
    Record *records = NEW(Record, options->count);
    GString *classes = g_string_new(NULL);
    for (int kind = 0; kind < SUBJECT_KINDS; kind++)
        g_string_append_printf(classes, "%s\n", CLASS_NAMES[kind]);
    bool ok = write_text(folder, "classes.txt", classes, error) && write_scenes(folder, options, records, error);
    GString *poses = ok ? g_string_new(POSES_HEADER) : NULL;
    *totals = (SynthTotals){0};
    for (int i = 0; i < options->count; i++) {
        totals->trunks += records[i].labels[SUBJECT_TRUNK];
        totals->people += records[i].labels[SUBJECT_PERSON];
        totals->difficult += records[i].difficult;
        if (ok)
            g_string_append(poses, records[i].pose_row);
        free(records[i].pose_row);
    }
    free(records);
    return ok && write_text(folder, "poses.csv", poses, error);
}
