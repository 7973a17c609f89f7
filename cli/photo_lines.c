#include "cli/photo_lines.h"

#include "base/log.h"
#include "cli/options.h"

json_t *photo_json(const PhotoFrame *frame, const Photo *photo) {
    return json_pack("{so so* so* so* si si}", "file", json_text(frame->source), "frame",
                     frame->timed ? json_integer(frame->number) : NULL, "time",
                     frame->timed ? json_real(frame->time) : NULL, "dropped",
                     frame->live ? json_integer(frame->dropped) : NULL, "width", photo->letterbox.photo_width, "height",
                     photo->letterbox.photo_height);
}

static void add_pick(json_t *detection, const Pick *pick) {
    const float *place = pick->position;
    json_object_set_new(detection, "position",
                        pick->status == PICK_OK ? json_pack("[fff]", place[0], place[1], place[2]) : json_null());
    json_object_set_new(detection, "diameter", json_measure(pick->diameter));
    json_object_set_new(detection, "position_status", json_string(pick_status_name(pick->status)));
}

json_t *detections_json(const Model *model, Detections found, const Pick *picks) {
    json_t *list = json_array();
    for (int i = 0; i < found.count; i++) {
        const Detection *item = &found.items[i];
        json_t *entry =
            json_pack("{so sf s[ffff]}", "class", json_text(model->class_names[item->class_index]), "score",
                      item->score, "xyxy", item->box.left, item->box.top, item->box.right, item->box.bottom);
        if (picks)
            add_pick(entry, &picks[i]);
        json_array_append_new(list, entry);
    }
    return list;
}

static void print_pick(const Pick *pick) {
    if (pick->status == PICK_OK)
        printf("  at (%.3f, %.3f, %.3f) m", pick->position[0], pick->position[1], pick->position[2]);
    else
        printf("  no position (%s)", pick_status_name(pick->status));
}

void photo_print(const PhotoFrame *frame, const Photo *photo, const Model *model, Detections found, const Pick *picks) {
    log_progress_end();
    fputs(frame->source, stdout);
    if (frame->timed)
        printf(", frame %lld at %.3f s", (long long)frame->number, frame->time);
    if (frame->dropped)
        printf(", %lld dropped", (long long)frame->dropped);
    printf(" (%dx%d): %d detection%s\n", photo->letterbox.photo_width, photo->letterbox.photo_height, found.count,
           found.count == 1 ? "" : "s");
    for (int i = 0; i < found.count; i++) {
        const Detection *item = &found.items[i];
        printf("  %.3f  [%4.0f, %4.0f, %4.0f, %4.0f]  %s", item->score, item->box.left, item->box.top, item->box.right,
               item->box.bottom, model->class_names[item->class_index]);
        if (picks)
            print_pick(&picks[i]);
        putchar('\n');
    }
}
