// Geometry here is continuous: pixel (0, 0) covers the square from 0 to 1, as it does for boxes.
#include "data/augment.h"

#include "base/box.h"
#include "base/memory.h"
#include "data/codec.h"

#include <math.h>

typedef struct {
    double at[3][3];
} Matrix;

typedef struct {
    Matrix to_output;
    double scale;
    int width, height; // of the output
} Warp;

static Matrix multiply(Matrix a, Matrix b) {
    Matrix product = {0};
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++)
            for (int i = 0; i < 3; i++)
                product.at[row][column] += a.at[row][i] * b.at[i][column];
    return product;
}

static Matrix invert(Matrix matrix) {
    Matrix inverse;
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++) {
            const double *next = matrix.at[(column + 1) % 3], *last = matrix.at[(column + 2) % 3];
            inverse.at[row][column] =
                next[(row + 1) % 3] * last[(row + 2) % 3] - next[(row + 2) % 3] * last[(row + 1) % 3];
        }
    double determinant = multiply(matrix, inverse).at[0][0];
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++)
            inverse.at[row][column] /= determinant;
    return inverse;
}

static Matrix translation(double x, double y) {
    return (Matrix){{{1, 0, x}, {0, 1, y}, {0, 0, 1}}};
}

static bool happens(Random *random, float probability) {
    return random_uniform(random, 0, 1) < probability;
}

static double within(Random *random, double limit) {
    return random_uniform(random, -limit, limit);
}

// Beta(32, 32), from two sums of 32 exponential draws.
static float draw_blend(Random *random) {
    double products[2] = {1, 1};
    for (int i = 0; i < 64; i++)
        products[i % 2] *= 1 - random_uniform(random, 0, 1);
    return (float)(log(products[0]) / log(products[0] * products[1]));
}

static Matrix draw_flips(const Augmentation *augmentation, int width, int height, Random *random) {
    bool horizontal = happens(random, augmentation->flip_horizontal);
    bool vertical = happens(random, augmentation->flip_vertical);
    return (Matrix){
        {{horizontal ? -1 : 1, 0, horizontal ? width : 0}, {0, vertical ? -1 : 1, vertical ? height : 0}, {0, 0, 1}}};
}

// About the canvas's centre: perspective, rotation and scale, shear; then the move.
static Warp draw_warp(const Augmentation *augmentation, const Scene *scene, int width, int height, Random *random) {
    const double radians = M_PI / 180, least_scale = 0.01;
    Matrix perspective = translation(0, 0), shear = perspective, move = perspective;
    for (int axis = 0; axis < 2; axis++) {
        perspective.at[2][axis] = within(random, augmentation->perspective);
        shear.at[axis][1 - axis] = tan(within(random, augmentation->shear) * radians);
        move.at[axis][2] = (0.5 + within(random, augmentation->translate)) * (axis ? height : width);
    }
    double angle = within(random, augmentation->degrees) * radians;
    double scale = fmax(1 + within(random, augmentation->scale), least_scale);
    Matrix turn = {
        {{scale * cos(angle), scale * sin(angle), 0}, {-scale * sin(angle), scale * cos(angle), 0}, {0, 0, 1}}};
    Matrix centred = multiply(perspective, translation(-scene->canvas_width / 2.0, -scene->canvas_height / 2.0));
    return (Warp){multiply(multiply(move, shear), multiply(turn, centred)), scale, width, height};
}

static Tile tile_of(const AugmentSource *source, int place) {
    const Sample *sample = subset_sample(source->samples, place);
    Tile tile = {0};
    image_fit(sample->width, sample->height, source->size, &tile.image.width, &tile.image.height);
    return tile;
}

static Scene lay_out_letterbox(const AugmentSource *source, int place, int *places) {
    Tile tile = tile_of(source, places[0] = place);
    tile.left = (source->size - tile.image.width) / 2;
    tile.top = (source->size - tile.image.height) / 2;
    return (Scene){.tiles = {tile}, .tile_count = 1, .canvas_width = source->size, .canvas_height = source->size};
}

static Scene lay_out_mosaic(const AugmentSource *source, int place, Random *random, int *places) {
    Scene scene = {.tile_count = SCENE_TILES, .canvas_width = 2 * source->size, .canvas_height = 2 * source->size};
    int x = source->size / 2 + random_below(random, source->size);
    int y = source->size / 2 + random_below(random, source->size);
    for (int i = 0; i < SCENE_TILES; i++)
        places[i] = i ? random_below(random, source->samples->count) : place;
    random_shuffle(random, places, SCENE_TILES);
    for (int i = 0; i < SCENE_TILES; i++) {
        Tile tile = tile_of(source, places[i]);
        tile.left = i % 2 ? x : x - tile.image.width;
        tile.top = i / 2 ? y : y - tile.image.height;
        scene.tiles[i] = tile;
    }
    return scene;
}

// Replaces a box on the canvas by the clipped hull of its warped corners. False if too little of it is left.
static bool warp_box(const Warp *warp, Box *box) {
    const double(*matrix)[3] = warp->to_output.at;
    double scaled_area = (box->right - box->left) * (box->bottom - box->top) * warp->scale * warp->scale;
    Box hull = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        double column = corner % 2 ? box->right : box->left, row = corner / 2 ? box->bottom : box->top;
        double depth = matrix[2][0] * column + matrix[2][1] * row + matrix[2][2];
        if (depth <= 0)
            return false;
        float x = (float)((matrix[0][0] * column + matrix[0][1] * row + matrix[0][2]) / depth);
        float y = (float)((matrix[1][0] * column + matrix[1][1] * row + matrix[1][2]) / depth);
        hull = (Box){LESSER(hull.left, x), LESSER(hull.top, y), GREATER(hull.right, x), GREATER(hull.bottom, y)};
    }
    *box = box_clip(hull, warp->width, warp->height);
    float width = box->right - box->left, height = box->bottom - box->top;
    return scaled_area > 0 && width > 2 && height > 2 && width < 100 * height && height < 100 * width &&
           width * height > 0.1 * scaled_area;
}

static void add_targets(const AugmentSource *source, const Scene *scene, const int *places, const Warp *warp, int image,
                        Targets *targets) {
    for (int i = 0; i < scene->tile_count; i++) {
        const Sample *sample = subset_sample(source->samples, places[i]);
        const Tile *tile = &scene->tiles[i];
        float across = (float)tile->image.width / (float)sample->width, left = (float)tile->left;
        float down = (float)tile->image.height / (float)sample->height, top = (float)tile->top;
        for (const Label *label = sample->labels; label != sample->labels + sample->label_count; label++) {
            int class_index = source->class_map ? source->class_map[label->class_index] : label->class_index;
            Box box = {left + across * label->box.left, top + down * label->box.top, left + across * label->box.right,
                       top + down * label->box.bottom};
            box = box_clip(box, scene->canvas_width, scene->canvas_height);
            if (label_is_trained(label) && class_index >= 0 && warp_box(warp, &box))
                APPEND(targets->items, targets->count, (Target){box, class_index, image});
        }
    }
}

// Kernels count in pixel centres.
static void set_sampling(Scene *scene, const Warp *warp) {
    Matrix to_canvas = multiply(translation(-0.5, -0.5), multiply(invert(warp->to_output), translation(0.5, 0.5)));
    for (int i = 0; i < 9; i++)
        scene->to_canvas[i] = (float)to_canvas.at[i / 3][i % 3];
}

static void draw_gains(const Augmentation *augmentation, Random *random, float *gains) {
    const float limits[3] = {augmentation->hue, augmentation->saturation, augmentation->value};
    for (int i = 0; i < 3; i++)
        gains[i] = (float)fmax(1 + within(random, limits[i]), 0);
}

Composition augment_plan(const AugmentSource *source, const Augmentation *augmentation, int place, int image,
                         Random *random, TileSamples *tile_samples, Targets *targets) {
    bool mosaic = happens(random, augmentation->mosaic), mixup = happens(random, augmentation->mixup);
    Composition composition = {.scene_count = mixup ? 2 : 1, .blend = mixup ? draw_blend(random) : 1};
    draw_gains(augmentation, random, composition.hsv_gain);
    Matrix flips = draw_flips(augmentation, source->size, source->size, random);
    for (int i = 0; i < composition.scene_count; i++) {
        Scene *scene = &composition.scenes[i];
        int *places = tile_samples->places[i], chosen = i ? random_below(random, source->samples->count) : place;
        *scene = mosaic ? lay_out_mosaic(source, chosen, random, places) : lay_out_letterbox(source, chosen, places);
        Warp warp = draw_warp(augmentation, scene, source->size, source->size, random);
        warp.to_output = multiply(flips, warp.to_output);
        set_sampling(scene, &warp);
        add_targets(source, scene, places, &warp, image, targets);
    }
    return composition;
}

Composition augment_plan_whole(const Sample *sample, const Augmentation *augmentation, Random *random, Label *labels,
                               int *label_count) {
    Composition composition = composition_of_image((Image){sample->width, sample->height, NULL}, 0, 0, 0);
    draw_gains(augmentation, random, composition.hsv_gain);
    Matrix flips = draw_flips(augmentation, sample->width, sample->height, random);
    Warp warp = draw_warp(augmentation, composition.scenes, sample->width, sample->height, random);
    warp.to_output = multiply(flips, warp.to_output);
    set_sampling(composition.scenes, &warp);
    bool moved = false;
    for (int i = 0; i < 9; i++)
        moved |= warp.to_output.at[i / 3][i % 3] != (i / 3 == i % 3);
    *label_count = 0;
    for (int i = 0; i < sample->label_count; i++) {
        labels[*label_count] = sample->labels[i];
        *label_count += !moved || warp_box(&warp, &labels[*label_count].box);
    }
    return composition;
}
