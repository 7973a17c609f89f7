#include "train/teacher.h"

#include "train/classes.h"

#include <math.h>
#include <string.h>

static bool check_classes(const Model *teacher, const Model *student, Error *error) {
    int count = student->graph.heads.class_count;
    if (teacher->graph.heads.class_count != count)
        return FAIL(error, "the teacher has %d classes and the student %d; train a teacher on the same data first",
                    teacher->graph.heads.class_count, count);
    for (int i = 0; i < count; i++)
        if (strcmp(teacher->class_names[i], student->class_names[i]) != 0)
            return FAIL(
                error,
                "class %d is '%s' in the teacher and '%s' in the student; train a teacher on the same data first", i,
                teacher->class_names[i], student->class_names[i]);
    return true;
}

static bool check_grids(const Heads *teacher, const Heads *student, Error *error) {
    if (teacher->level_count != student->level_count || teacher->anchor_count != student->anchor_count)
        return FAIL(error,
                    "the teacher has %d levels of %d anchors and the student %d of %d; choose a teacher with the same "
                    "[yolo] layer",
                    teacher->level_count, teacher->anchor_count, student->level_count, student->anchor_count);
    for (int level = 0; level < student->level_count; level++)
        if (teacher->strides[level] != student->strides[level])
            return FAIL(error,
                        "the teacher has a head at stride %d where the student's is at %d; choose a teacher with the "
                        "same strides",
                        teacher->strides[level], student->strides[level]);
    for (int level = 0; level < student->level_count; level++)
        if (head_centre_span(teacher, level) != head_centre_span(student, level) ||
            teacher->exponential_sizes[level] != student->exponential_sizes[level])
            return FAIL(error, "the teacher decodes boxes in another way than the student; choose a teacher with the "
                               "same scale_x_y and new_coords");
    return true;
}

// A .pt file holds its anchors in half precision.
static bool same_side(float first, float second) {
    return fabsf(first - second) <= 1e-3f * first;
}

static bool check_anchors(const Heads *teacher, const Heads *student, Error *error) {
    const float *taught = teacher->anchors, *own = student->anchors;
    for (int i = 0; i < student->level_count * student->anchor_count; i++, taught += 2, own += 2)
        if (!same_side(taught[0], own[0]) || !same_side(taught[1], own[1]))
            return FAIL(error,
                        "the teacher has an anchor of %.4gx%.4g where the student's is %.4gx%.4g; choose a teacher "
                        "with the student's anchors, or train a student from a cfg, without --anchors kmeans, which "
                        "gives it the teacher's",
                        taught[0], taught[1], own[0], own[1]);
    return true;
}

bool teacher_check(const Model *teacher, const Model *student, Error *error) {
    return check_classes(teacher, student, error) && check_grids(&teacher->graph.heads, &student->graph.heads, error) &&
           check_anchors(&teacher->graph.heads, &student->graph.heads, error);
}

bool teacher_sort_classes(Model **teacher, const char *path, const Model *student, Error *error) {
    Dataset wanted = {.class_names = student->class_names, .class_count = student->graph.heads.class_count};
    Error difference;
    if ((*teacher)->graph.heads.class_count != wanted.class_count || check_classes(*teacher, student, &difference) ||
        classes_known(*teacher, &wanted) < wanted.class_count)
        return true;
    Model *sorted = classes_adopt(*teacher, path, &wanted, 0, error);
    if (!sorted)
        return false;
    model_free(*teacher);
    *teacher = sorted;
    return true;
}
