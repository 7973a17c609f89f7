#include "infer/scorer.h"

#include "base/log.h"
#include "base/memory.h"

enum { MOST_VALUES = 1000 };

struct Scorer {
    const Dataset *dataset;
    ScoringRules rules;
    int tag_count;
    Tally *whole;
    Tally ***parts; // for each tag and each of its values, the untagged last; NULL where there is no image
};

int scored_detections(int most) {
    return most ? most : MOST_SCORED_DETECTIONS;
}

void scoring_check_limits(const Subset *samples, Protocol protocol, int most) {
    int of_class = !most && protocol == PROTOCOL_COCO ? COCO_MOST_DETECTIONS : scored_detections(most);
    int *counts = NEW(int, samples->dataset->class_count), crowded = 0, fullest = 0;
    for (int i = 0; i < samples->count; i++) {
        const Sample *sample = subset_sample(samples, i);
        int total = 0;
        bool over = false;
        for (int j = 0; j < sample->label_count; j++)
            if (label_is_required(&sample->labels[j])) {
                over |= ++counts[sample->labels[j].class_index] > of_class;
                over |= ++total > scored_detections(most);
            }
        for (int j = 0; j < sample->label_count; j++)
            counts[sample->labels[j].class_index] = 0;
        crowded += over;
        fullest = GREATER(fullest, total);
    }
    free(counts);
    if (crowded)
        log_warning("%s: %d of the %d images to be scored have more objects than detections count (%d, and %d of a "
                    "class), which holds recall and mAP down; 'espalier eval --max-detections %d' counts them all",
                    samples->dataset->root, crowded, samples->count, scored_detections(most), of_class,
                    ROUND_UP(2 * fullest, 100));
}

static Tally *create_tally(const ScoringRules *rules) {
    Tally *tally = tally_create(rules->protocol, rules->class_count);
    if (rules->lifted)
        tally_lift_limit(tally);
    return tally;
}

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
            *part = create_tally(rules);
    }
    return true;
}

Scorer *scorer_create(const Subset *samples, const ScoringRules *rules, Error *error) {
    int tag_count = rules->by ? rules->by->count : 0;
    Scorer *scorer = NEW(Scorer, 1);
    *scorer = (Scorer){samples->dataset, *rules, 0, create_tally(rules), NEW(Tally **, tag_count)};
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
