#include "infer/scorer.h"

#include "base/memory.h"

enum { MOST_VALUES = 1000 };

struct Scorer {
    const Dataset *dataset;
    ScoringRules rules;
    int tag_count;
    Tally *whole;
    Tally ***parts; // for each tag and each of its values, the untagged last; NULL where there is no image
};

static int place_of(const Tag *tag, int sample) {
    return tag->of_sample[sample] == UNTAGGED ? tag->value_count : tag->of_sample[sample];
}

static bool create_parts(const Subset *samples, const ScoringRules *rules, const Tag *tag, Tally **parts,
                         Error *error) {
    for (int i = 0, count = 0; i < (tag->of_sample ? samples->count : tag->value_count); i++) {
        Tally **part = &parts[tag->of_sample ? place_of(tag, samples->indices[i]) : i];
        if (!*part && ++count > MOST_VALUES)
            return FAIL(error, "the tag '%s' is over the limit of %d values; choose one that images share", tag->name,
                        MOST_VALUES);
        if (!*part)
            *part = tally_create(rules->protocol, rules->class_count);
    }
    return true;
}

Scorer *scorer_create(const Subset *samples, const ScoringRules *rules, Error *error) {
    int tag_count = rules->by ? rules->by->count : 0;
    Scorer *scorer = NEW(Scorer, 1);
    *scorer = (Scorer){samples->dataset, *rules, 0, tally_create(rules->protocol, rules->class_count),
                       NEW(Tally **, tag_count)};
    for (int i = 0; i < tag_count; i++) {
        const Tag *tag = &rules->by->items[i];
        scorer->parts[scorer->tag_count++] = NEW(Tally *, tag->value_count + 1);
        if (!create_parts(samples, rules, tag, scorer->parts[i], error)) {
            scorer_free(scorer);
            return NULL;
        }
    }
    return scorer;
}

void scorer_free(Scorer *scorer) {
    if (!scorer)
        return;
    for (int i = 0; i < scorer->tag_count; i++) {
        for (int value = 0; value <= scorer->rules.by->items[i].value_count; value++)
            if (scorer->parts[i][value])
                tally_free(scorer->parts[i][value]);
        free(scorer->parts[i]);
    }
    tally_free(scorer->whole);
    free(scorer->parts);
    free(scorer);
}

void scorer_add(Scorer *scorer, const Sample *sample, const Detection *detections, int count) {
    const ScoringRules *rules = &scorer->rules;
    Label *labels = NEW(Label, sample->label_count);
    int label_count = 0;
    for (int i = 0; i < sample->label_count; i++) {
        labels[label_count] = sample->labels[i];
        if (rules->class_map)
            labels[label_count].class_index = rules->class_map[sample->labels[i].class_index];
        label_count += labels[label_count].class_index >= 0;
    }
    tally_add(scorer->whole, detections, count, labels, label_count);
    for (int i = 0; i < scorer->tag_count; i++) {
        const Tag *tag = &rules->by->items[i];
        if (tag->of_sample)
            tally_add(scorer->parts[i][place_of(tag, (int)(sample - scorer->dataset->samples))], detections, count,
                      labels, label_count);
        for (int value = 0; !tag->of_sample && value < tag->value_count; value++) {
            for (int j = 0; j < label_count; j++)
                labels[j].aside = tag_of_label(&labels[j]) != value;
            tally_add(scorer->parts[i][value], detections, count, labels, label_count);
        }
        for (int j = 0; j < label_count; j++)
            labels[j].aside = false;
    }
    free(labels);
}

Evaluation scorer_evaluate(Scorer *scorer) {
    Evaluation whole = tally_evaluate(scorer->whole);
    for (int i = 0; i < scorer->tag_count; i++) {
        const Tag *tag = &scorer->rules.by->items[i];
        for (int value = 0; value <= tag->value_count; value++) {
            if (!scorer->parts[i][value])
                continue;
            Evaluation part = tally_evaluate(scorer->parts[i][value]);
            part.tag = tag->name;
            part.value = tag_value_name(tag, value < tag->value_count ? value : UNTAGGED);
            APPEND(whole.parts, whole.part_count, part);
        }
    }
    return whole;
}
