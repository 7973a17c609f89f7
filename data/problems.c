#include "data/problems.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *title, *remedy;
} kinds[] = {
    [FAULT_LAYOUT] = {"the data set cannot be read", NULL},
    [FAULT_CLASS_LIST] = {"unusable class lists", NULL},
    [FAULT_IMAGE_MISSING] = {"missing images", "restore the image, or remove its entry"},
    [FAULT_IMAGE_BROKEN] = {"unreadable images", NULL},
    [FAULT_LABEL_BROKEN] = {"unreadable labels", NULL},
    [FAULT_PAIRING] = {"labels that cannot be paired with one image",
                       "give each image its own label file, with the same sub-folder and stem"},
    [FAULT_CLASS_UNKNOWN] = {"classes that are not in the class list", "correct the label, or the list"},
    [FAULT_SIZE] = {"labels made for another image size", "restore the image that was labelled, or label it again"},
    [FAULT_EXIF] = {"boxes that may or may not follow the EXIF rotation",
                    "say which with --labelled-on upright (LabelImg after 1.8.3) or --labelled-on stored, and look at "
                    "the boxes with 'espalier check --preview DIR'"},
    [FAULT_BOX_OUTSIDE] = {"boxes outside their image", "correct or delete the box"},
    [WARNING_FOLDER_UNLABELLED] =
        {"folders without any label",
         "they are left out; label them or, if they show no objects, name the folder 'backgrounds'"},
    [WARNING_LEFT_OUT] = {"images that --skip-bad leaves out", "they are neither trained on nor scored"},
    [WARNING_NO_LABEL] = {"images without a label file",
                          "they count as backgrounds; label or remove any that show objects"},
    [WARNING_NO_IMAGE] = {"label files that pair with no image", "they are ignored; restore the image or delete them"},
    [WARNING_TWO_FORMATS] = {"images with labels in two formats", "the first is used; remove the stale one"},
    [WARNING_SPLIT_ABSENT] = {"splits that are named but absent", "they are ignored"},
    [WARNING_SPLITS_OVERLAP] = {"images in two splits", "they stay in the first, so that scores are of unseen images"},
    [WARNING_TWINS] = {"identical images in two splits",
                       "they flatter the scores; remove one of each pair, or let 'espalier split' deal them out again"},
    [WARNING_NO_SPLIT] = {"images in no split", "training does not use them; add them to a split"},
    [WARNING_CLASSES_UNNAMED] = {"classes without names", "they are named by number; list the names in classes.txt"},
    [WARNING_CLASS_REPEATED] = {"names that the class list repeats", "they are one class; rename one if they differ"},
    [WARNING_CLASS_SPELLING] = {"class names that differ only in letter case",
                                "they are one class; list both in classes.txt if they differ"},
    [WARNING_SIZE_ABSENT] = {"labels without an image size", "the image's own size is used"},
    [WARNING_EXIF_TURNED] = {"labels that ignore the EXIF rotation",
                             "their boxes are turned with the photo; --labelled-on stored says that this is expected"},
    [WARNING_EXIF_ASSUMED] = {"labels that do not show whether they follow the EXIF rotation",
                              "they are taken to be on the upright photo, as current tools draw them; --labelled-on "
                              "upright or --labelled-on stored settles it"},
    [WARNING_EXIF_OVERRULED] = {"labels that do not fit the picture that --labelled-on names",
                                "they are read on the picture that they fit"},
    [WARNING_BOX_REVERSED] = {"boxes with reversed corners", "the corners are put in order"},
    [WARNING_BOX_EMPTY] = {"boxes without area", "they are dropped"},
    [WARNING_BOX_CLIPPED] = {"boxes that lie mostly outside their image", "they are clipped; check them"},
    [WARNING_BOX_REPEATED] = {"repeated boxes", "each counts once"},
};

static bool is_fault(ProblemKind kind) {
    return kind < WARNING_FOLDER_UNLABELLED;
}

static bool can_be_skipped(ProblemKind kind) {
    return is_fault(kind) && kind >= FAULT_IMAGE_MISSING;
}

const char *problem_severity(const Problem *problem) {
    return problem->skipped ? "skipped" : is_fault(problem->kind) ? "error" : "warning";
}

const char *problem_title(ProblemKind kind) {
    return kinds[kind].title;
}

const char *problem_remedy(ProblemKind kind) {
    return kinds[kind].remedy;
}

static void add(Problems *problems, ProblemKind kind, const char *text, const char *file, bool skipped) {
    Problem problem = {kind, text_copy(text), file ? text_copy(file) : NULL, skipped};
#pragma omp critical(problems)
    {
        APPEND(problems->items, problems->count, problem);
        problems->fault_count += is_fault(kind) && !skipped;
    }
}

void problem_add_error(Problems *problems, ProblemKind kind, const Error *error) {
    add(problems, kind, error->message, NULL, false);
}

void problem_add(Problems *problems, ProblemKind kind, const char *file, int line, const char *format, ...) {
    Error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    if (line)
        error_prefix(&error, "%s:%d", file, line);
    else
        error_prefix(&error, "%s", file);
    add(problems, kind, error.message, file, false);
}

void problems_move(Problems *from, Problems *to) {
    for (int i = 0; i < from->count; i++)
        add(to, from->items[i].kind, from->items[i].text, from->items[i].file, from->items[i].skipped);
    problems_free(from);
}

void problems_skip(Problems *problems) {
    for (int i = 0; i < problems->count; i++) {
        Problem *problem = &problems->items[i];
        problems->fault_count -= !problem->skipped && can_be_skipped(problem->kind);
        problem->skipped = can_be_skipped(problem->kind) || problem->kind == WARNING_LEFT_OUT;
    }
}

bool problems_can_be_skipped(const Problems *problems) {
    for (int i = 0; i < problems->count; i++)
        if (is_fault(problems->items[i].kind) && !can_be_skipped(problems->items[i].kind))
            return false;
    return true;
}

void problems_copy_skipped(const Problems *problems, Problems *skipped) {
    for (int i = 0; i < problems->count; i++)
        if (problems->items[i].skipped)
            add(skipped, problems->items[i].kind, problems->items[i].text, problems->items[i].file, true);
}

static int compare_problems(const void *first, const void *second) {
    const Problem *a = first, *b = second;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strverscmp(a->text, b->text);
}

void problems_sort(Problems *problems) {
    if (problems->count)
        qsort(problems->items, problems->count, sizeof(Problem), compare_problems);
}

static void log_kind(const Problem *items, int count, int examples) {
    ProblemKind kind = items->kind;
    const char *remedy = problem_remedy(kind);
    log_note("%s: %s (%d)%s%s", problem_severity(items), problem_title(kind), count, remedy ? ": " : "",
             remedy ? remedy : "");
    int shown = is_fault(kind) || items->skipped ? count : LESSER(count, examples);
    for (int i = 0; i < shown; i++)
        log_note("  %s", items[i].text);
    if (shown < count)
        log_note("  and %d more, which 'espalier check --all' lists", count - shown);
}

void problems_log(const Problems *problems, int examples) {
    for (int first = 0, end = 0; first < problems->count; first = end) {
        while (end < problems->count && problems->items[end].kind == problems->items[first].kind)
            end++;
        log_kind(problems->items + first, end - first, examples);
    }
}

void problems_free(Problems *problems) {
    for (int i = 0; i < problems->count; i++) {
        free(problems->items[i].text);
        free(problems->items[i].file);
    }
    free(problems->items);
    *problems = (Problems){0};
}
