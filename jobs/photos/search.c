#include "jobs/photos/search.h"

#include "base/text.h"
#include "nn/formats/model_file.h"

#include <string.h>

bool search_open(Search *search, const char *path, int size, Error *error) {
    *search = (Search){.model = model_read(path, error)};
    if (!search->model)
        return false;
    search->options = detector_defaults(size ? size : search->model->size, TYPE_F32);
    int count = search->model->graph.heads.class_count;
    search->wanted = memset(NEW(bool, count), true, (size_t)count);
    return true;
}

void search_close(Search *search) {
    model_free(search->model);
    free(search->wanted);
    free(search->selected.bytes);
}

static bool want_class(Search *search, const char *name, Error *error) {
    char **names = search->model->class_names;
    int count = search->model->graph.heads.class_count;
    bool found = false;
    for (int i = 0; i < count; i++)
        if (strcasecmp(names[i], name) == 0)
            found = search->wanted[i] = true;
    return found || FAIL(error, "--classes: the model has no class named '%s'; did you mean '%s'?", name,
                         text_nearest(name, (const char *const *)names, count));
}

bool search_narrow(Search *search, const char *classes, Error *error) {
    memset(search->wanted, false, (size_t)search->model->graph.heads.class_count);
    if (want_class(search, classes, error)) // one name, which may hold commas
        return true;
    char *list = text_copy(classes), *rest = list;
    bool ok = true;
    while (ok && rest)
        ok = want_class(search, text_trim(strsep(&rest, ",")), error);
    free(list);
    return ok;
}

Detections search_select(Search *search, Detections found) {
    Detection *selected = reusable_fit(&search->selected, GREATER(found.count, 1) * sizeof *selected);
    int count = 0;
    for (int i = 0; i < found.count; i++)
        if (search->wanted[found.items[i].class_index])
            selected[count++] = found.items[i];
    return (Detections){selected, count};
}
