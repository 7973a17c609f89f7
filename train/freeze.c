#include "train/freeze.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

static bool refuse_layer(const Graph *graph, const char *name, Error *error) {
    char **layers = NEW(char *, graph->parameter_count);
    for (int i = 0; i < graph->parameter_count; i++)
        layers[i] = text_format("%.*s", (int)strcspn(graph->parameters[i].name, "."), graph->parameters[i].name);
    error_set(error,
              "cannot freeze '%s': no layer with weights has that name; did you mean %s? 'espalier info' lists them",
              name, text_nearest(name, (const char *const *)layers, graph->parameter_count));
    for (int i = 0; i < graph->parameter_count; i++)
        free(layers[i]);
    free(layers);
    return false;
}

// The first and last of a layer's parameters, which follow each other.
static bool find_layer(const Graph *graph, const char *name, int *first, int *last, Error *error) {
    *first = *last = NONE;
    for (int i = 0; i < graph->parameter_count; i++) {
        const char *parameter = graph->parameters[i].name;
        if (text_starts_with(parameter, name) && parameter[strlen(name)] == '.') {
            *first = *first == NONE ? i : *first;
            *last = i;
        }
    }
    return *first != NONE || refuse_layer(graph, name, error);
}

static bool freeze_range(Graph *graph, char *range, Error *error) {
    char *dots = strstr(range, "..");
    if (dots)
        *dots = 0;
    int first, last, unused;
    if (!find_layer(graph, range, &first, &unused, error) ||
        !find_layer(graph, dots ? dots + 2 : range, &unused, &last, error))
        return false;
    if (dots && last < first)
        return FAIL(error, "cannot freeze %s..%s: the earlier layer comes first", range, dots + 2);
    for (int i = first; i <= last; i++)
        graph->parameters[i].frozen = true;
    return true;
}

bool freeze_layers(Model *model, const char *list, Error *error) {
    Graph *graph = &model->graph;
    for (int i = 0; i < graph->parameter_count; i++)
        graph->parameters[i].frozen = false;
    char *words = text_copy(list), *rest = words;
    bool ok = true;
    for (char *word; ok && (word = strsep(&rest, ", \t"));)
        ok = !*word || freeze_range(graph, word, error);
    free(words);
    bool any_left = false;
    for (int i = 0; i < graph->parameter_count; i++)
        any_left |= !graph->parameters[i].frozen;
    return ok && (any_left || FAIL(error, "freezing %s leaves nothing to train", list));
}
