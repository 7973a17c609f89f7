// Every well-filled line of feet is tried with every pair of feet as the other row. The corridors that explain most
// feet are refined, and the best of them must then pass every doubt.
#include "infer/route_rows.h"

#include <math.h>
#include <stddef.h>

enum { MOST_LINES = 6, MOST_CANDIDATES = 12, LEAST_TRUNKS = 5 };

#define USUAL_SIZE 0.3F // as a Standing's size: within a factor of 1.35

// x = start + slope * y
typedef struct {
    float start, slope;
    float top;        // the y of the further of the two feet that define it
    uint64_t members; // a bit for each foot
    float support;
} Line;

typedef struct {
    Corridor corridor;
    uint64_t members;
    float score, error;
    int trunks[2], usual[2]; // in each of the corridor's rows, and those of them that have the usual size
    int facing[2];           // trunks of the other row at distances at which this one is in the picture
    int next;                // in the next rows
    float strays;            // in no row; those far from the corridor count half
    int inside, midway;      // strays of the usual size in the corridor, and those of them on its middle line
} Candidate;

static bool line_through(const Foot *near, const Foot *far, Line *line) {
    if (near->y - far->y < sqrtf(near->y_variance))
        return false;
    float slope = (near->x - far->x) / (near->y - far->y);
    *line = (Line){.start = near->x - slope * near->y, .slope = slope, .top = far->y};
    return true;
}

static void gather(const Feet *feet, Line *line) {
    for (int i = 0; i < feet->count; i++) {
        const Foot *foot = &feet->items[i];
        float miss = foot->x - line->start - line->slope * foot->y;
        float closeness = 1 - miss * miss / (16 * (foot->x_variance + line->slope * line->slope * foot->y_variance));
        if (closeness > 0) {
            line->members |= UINT64_C(1) << i;
            line->support += closeness;
        }
    }
    // The far feet of all rows crowd under the horizon, where any flat line finds some.
    line->support /= 1 + fabsf(line->slope) / 20;
}

// In place of the line that shares two feet with it, or else of the weakest.
static void keep_line(Line *lines, const Line *line) {
    Line *rival = lines;
    for (Line *other = lines; other < lines + MOST_LINES; other++) {
        if (__builtin_popcountll(other->members & line->members) >= 2) {
            rival = other;
            break;
        }
        if (other->support < rival->support)
            rival = other;
    }
    if (line->support > rival->support)
        *rival = *line;
}

static void find_lines(const Feet *feet, Line *lines) {
    for (int near = 0; near < feet->count; near++)
        for (int far = near + 1; far < feet->count; far++) {
            Line line;
            if (!line_through(&feet->items[near], &feet->items[far], &line))
                continue;
            gather(feet, &line);
            keep_line(lines, &line);
        }
}

static void count_stray(Candidate *candidate, const Standing *standing) {
    float from_middle = fabsf(standing->place - 0.5F);
    candidate->strays += from_middle < 1 ? 1 : 0.5F;
    if (standing->down > 0 && from_middle < 0.38F && fabsf(standing->size) < USUAL_SIZE) {
        candidate->inside++;
        candidate->midway += from_middle < 0.06F;
        candidate->score -= 1;
    }
}

// The logarithm of how much likelier the foot is as a trunk of its row than as a stray.
static float evidence(const Corridor *corridor, const Standing *standing) {
    const float size_error = 0.15F, odd_sizes = 0.03F, odds = 1.5F;
    float tolerance = sqrtf(standing->variance) / ((corridor->right - corridor->left) * standing->down);
    float on_row = expf(-standing->miss * standing->miss / (2 * standing->variance)) / tolerance;
    float sized = odd_sizes + expf(-standing->size * standing->size / (2 * size_error * size_error));
    return log1pf(odds * on_row * sized);
}

static Candidate judge(const Feet *feet, Corridor corridor) {
    Standing standings[MOST_FEET];
    feet_stand(feet, &corridor, standings);
    Candidate candidate = {.corridor = corridor};
    for (int i = 0; i < feet->count; i++) {
        const Standing *standing = &standings[i];
        float size = fabsf(standing->size);
        if (standing->weight > 0)
            candidate.score += evidence(&corridor, standing);
        if (standing->weight < 0.2F || size > 2 * USUAL_SIZE) {
            count_stray(&candidate, standing);
        } else if (stands_beside_corridor(standing)) {
            candidate.members |= UINT64_C(1) << i;
            candidate.trunks[standing->row]++;
            candidate.usual[standing->row] += size < USUAL_SIZE;
            float opposite = corridor.x + (standing->row ? corridor.left : corridor.right) * standing->down;
            candidate.facing[!standing->row] += fabsf(opposite - feet->lens.cx) < feet->lens.cx;
        } else {
            candidate.next += size < USUAL_SIZE;
        }
    }
    return candidate;
}

float slope_under_camera(const Lens *lens, const Corridor *corridor) {
    float rise = lens->cy - corridor->y;
    return (lens->cx - corridor->x) * rise / (lens->fy * lens->fy + rise * rise);
}

// From 0 in the left row to 1 in the right.
static float place_of_camera(const Lens *lens, const Corridor *corridor) {
    return (slope_under_camera(lens, corridor) - corridor->left) / (corridor->right - corridor->left);
}

// The sides are those of the ground, whatever half of the picture a row is in.
static bool holds_camera(const Lens *lens, const Corridor *corridor) {
    float place = place_of_camera(lens, corridor);
    return place > 0 && place < 1;
}

// In place of the one with the same trunks, or else of the weakest.
static void keep_candidate(Candidate *candidates, const Candidate *candidate) {
    Candidate *rival = candidates;
    for (Candidate *other = candidates; other < candidates + MOST_CANDIDATES; other++) {
        if (other->members == candidate->members) {
            rival = other;
            break;
        }
        if (other->score < rival->score)
            rival = other;
    }
    if (candidate->score > rival->score)
        *rival = *candidate;
}

// `aside` is the best of the corridors that the camera is not in.
static void try_partners(const Feet *feet, const Line *line, Candidate *candidates, Candidate *aside) {
    for (int near = 0; near < feet->count; near++)
        for (int far = near + 1; far < feet->count && !(line->members >> near & 1); far++) {
            Line other;
            if (!line_through(&feet->items[near], &feet->items[far], &other) || other.slope == line->slope)
                continue;
            float y = (other.start - line->start) / (line->slope - other.slope);
            Corridor corridor = {line->start + line->slope * y, y, fminf(line->slope, other.slope),
                                 fmaxf(line->slope, other.slope)};
            if (y >= fminf(line->top, other.top))
                continue;
            Candidate candidate = judge(feet, corridor);
            if (holds_camera(&feet->lens, &corridor))
                keep_candidate(candidates, &candidate);
            else if (candidate.score > aside->score)
                *aside = candidate;
        }
}

static Candidate refine(const Feet *feet, Corridor corridor) {
    float error = corridor_refine(feet, &corridor);
    if (!isfinite(error) || !holds_camera(&feet->lens, &corridor))
        return (Candidate){0};
    Candidate candidate = judge(feet, corridor);
    candidate.error = error;
    return candidate;
}

// Any two points make a line, so two trunks are a row only if their sizes agree with it, and there is
// not room in the picture for many more.
static bool has_row(const Candidate *candidate, int side) {
    if (candidate->trunks[side] > 2)
        return candidate->usual[side] > 0;
    return candidate->usual[side] == 2 && candidate->facing[side] <= 4 + candidate->next;
}

static const char *doubt(const Lens *lens, const Candidate *candidate) {
    int trunks = candidate->trunks[0] + candidate->trunks[1], usual = candidate->usual[0] + candidate->usual[1];
    float off_centre = fabsf(place_of_camera(lens, &candidate->corridor) - 0.5F);
    if (!has_row(candidate, 0) || !has_row(candidate, 1) || trunks + candidate->next / 2 < LEAST_TRUNKS)
        return "too few trunks in one of the rows";
    if ((float)(usual + candidate->next) < 1.5F * candidate->strays + 2)
        return "the trunks do not line up";
    // Where a row has a gap, the row beyond it would make a corridor of two lanes, with trees along its middle.
    if ((candidate->inside >= 3 && 4 * candidate->inside > trunks) || (candidate->midway && off_centre > 0.16F))
        return "trunks stand between the rows";
    if (off_centre > 0.44F)
        return "the camera is in line with a row";
    if (candidate->error > 2 * DEGREE * lens->fx)
        return "the trunks leave the direction open";
    return NULL;
}

static bool turns_from(const Lens *lens, const Candidate *best, const Candidate *other) {
    return fabsf(best->corridor.x - other->corridor.x) > 3 * DEGREE * lens->fx;
}

static bool contradicts(const Lens *lens, const Candidate *best, const Candidate *other) {
    float shift = fabsf(place_of_camera(lens, &best->corridor) - place_of_camera(lens, &other->corridor));
    return other->score > best->score - 1 && (turns_from(lens, best, other) || shift > 0.1F);
}

const char *rows_find(const Feet *feet, Rows *rows) {
    if (feet->count < LEAST_TRUNKS)
        return "too few trunks";
    Line lines[MOST_LINES] = {0};
    find_lines(feet, lines);
    Candidate candidates[MOST_CANDIDATES] = {0}, *best = candidates, aside = {0};
    for (int i = 0; i < MOST_LINES; i++)
        if (lines[i].members)
            try_partners(feet, &lines[i], candidates, &aside);
    for (int i = 0; i < MOST_CANDIDATES; i++) {
        if (candidates[i].score > 0)
            candidates[i] = refine(feet, candidates[i].corridor);
        if (candidates[i].score > best->score)
            best = &candidates[i];
    }
    if (best->score <= 0)
        return "no row on one of the sides";
    // Where all rows are on one side, their diagonals pass for a corridor, but explain less than the rows themselves.
    if (aside.score > best->score && turns_from(&feet->lens, best, &aside))
        return "no row on one of the sides";
    const char *reason = doubt(&feet->lens, best);
    for (int i = 0; !reason && i < MOST_CANDIDATES; i++)
        if (contradicts(&feet->lens, best, &candidates[i]))
            reason = "the trunks fit two different routes";
    *rows = (Rows){best->corridor, {best->trunks[0], best->trunks[1]}};
    return reason;
}
