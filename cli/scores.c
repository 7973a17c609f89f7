#include "cli/scores.h"

#include "base/memory.h"
#include "jobs/labelled.h"

void split_option(Parser *parser, int *split) {
    *split = SPLIT_UNCHOSEN;
    option_choice(parser, "split", "train|val|test|all", split, "default: val, else test, else all");
}

// The name comes last, so that the columns stay straight in any script.
static void print_row(const Scores *scores, const char *name) {
    printf("%7d %10.3f %7.3f %7.3f %7.3f %9.3f  %s\n", scores->label_count, scores->precision, scores->recall,
           scores->f1, scores->map50, scores->map50_95, name);
}

static void print_table(const Evaluation *evaluation, char *const *names, int class_count) {
    printf("%7s %10s %7s %7s %7s %9s  %s\n", "labels", "precision", "recall", "F1", "mAP50", "mAP50-95", "class");
    print_row(&evaluation->all, "all");
    for (int i = 0; class_count > 1 && i < class_count; i++)
        if (evaluation->classes[i].label_count)
            print_row(&evaluation->classes[i], names[i]);
    printf("%d image%s, %s protocol. Precision, recall and F1 are at confidence %.3f, where F1 peaks.\n",
           evaluation->image_count, evaluation->image_count == 1 ? "" : "s", protocol_names[evaluation->protocol],
           evaluation->confidence);
}

void scores_print(const Evaluation *evaluation, char *const *names, int class_count) {
    print_table(evaluation, names, class_count);
    for (int i = 0; i < evaluation->part_count; i++) {
        const Evaluation *part = &evaluation->parts[i];
        printf("\n%s: %s\n", part->tag, part->value);
        if (part->all.label_count)
            print_table(part, names, class_count);
        else
            printf("%d image%s, without labels.\n", part->image_count, part->image_count == 1 ? "" : "s");
    }
}

static json_t *with_scores(json_t *object, const Scores *scores) {
    json_object_update_new(object, json_pack("{sf sf sf sf sf si}", "map50", scores->map50, "map50_95",
                                             scores->map50_95, "precision", scores->precision, "recall", scores->recall,
                                             "f1", scores->f1, "labels", scores->label_count));
    return object;
}

json_t *scores_json(const Evaluation *evaluation, char *const *names, int class_count) {
    json_t *classes = json_array(), *result = with_scores(json_object(), &evaluation->all);
    for (int i = 0; i < class_count; i++)
        if (evaluation->classes[i].label_count)
            json_array_append_new(
                classes, with_scores(json_pack("{so}", "class", json_text(names[i])), &evaluation->classes[i]));
    json_object_update_new(result, json_pack("{si ss sf so}", "images", evaluation->image_count, "protocol",
                                             protocol_names[evaluation->protocol], "confidence", evaluation->confidence,
                                             "classes", classes));
    json_t *subsets = json_array();
    for (int i = 0; i < evaluation->part_count; i++) {
        const Evaluation *part = &evaluation->parts[i];
        json_t *subset = json_pack("{so so}", "tag", json_text(part->tag), "value", json_text(part->value));
        json_object_update_new(subset, scores_json(part, names, class_count));
        json_array_append_new(subsets, subset);
    }
    if (evaluation->part_count)
        json_object_set(result, "subsets", subsets);
    json_decref(subsets);
    return result;
}
