// Prints what a model finds in a binary PPM picture (`ffmpeg -i photo.jpg photo.ppm` makes one).
//     cc detect.c $(pkg-config --cflags --libs espalier) -o detect && ./detect MODEL photo.ppm
#include <espalier.h>
#include <stdio.h>
#include <stdlib.h>

// Reads a number of the header and the blank after it, skipping comments. -1 if there is none.
static int read_number(FILE *file) {
    int number;
    char mark[2];
    while (fscanf(file, " %1[#]%*[^\n]", mark) == 1)
        continue;
    return fscanf(file, "%5d", &number) == 1 && fgetc(file) != EOF ? number : -1;
}

static void *read_ppm(const char *path, int *width, int *height) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    void *pixels = NULL;
    if (fgetc(file) == 'P' && read_number(file) == 6 && (*width = read_number(file)) > 0 &&
        (*height = read_number(file)) > 0 && read_number(file) == 255)
        pixels = malloc((size_t)*width * *height * 3);
    if (pixels && fread(pixels, (size_t)*width * 3, *height, file) != (size_t)*height) {
        free(pixels);
        pixels = NULL;
    }
    fclose(file);
    return pixels;
}

int main(int count, char **arguments) {
    if (count != 3) {
        fprintf(stderr, "usage: %s MODEL PICTURE.ppm\n", arguments[0]);
        return 2;
    }
    espalier_image image = {.order = ESPALIER_RGB};
    void *pixels = read_ppm(arguments[2], &image.width, &image.height);
    if (!pixels) {
        fprintf(stderr, "%s: cannot be read as a binary PPM with 8 bits a channel\n", arguments[2]);
        return 1;
    }
    image.pixels = pixels;

    // A robot opens the detector once, and calls espalier_detect for each frame.
    espalier_detector *detector;
    const espalier_detections *found;
    int failed = espalier_open(arguments[1], NULL, &detector) || espalier_detect(detector, &image, &found);
    if (failed)
        fprintf(stderr, "%s\n", espalier_error());
    for (int i = 0; !failed && i < found->count; i++) {
        const espalier_detection *item = &found->items[i];
        printf("%s %.3f %.1f %.1f %.1f %.1f\n", espalier_class_name(detector, item->class_index), item->score,
               item->left, item->top, item->right, item->bottom);
    }
    espalier_close(detector);
    free(pixels);
    return failed;
}
