// Images in memory. Apart from the codecs, so that the library links none of them.
#include "data/codec.h"

#include <stdlib.h>
#include <string.h>

bool image_check_size(int64_t width, int64_t height, Error *error) {
    if (width < 1 || height < 1)
        return FAIL(error, "a picture of %ld x %ld has no pixels", (long)width, (long)height);
    if (width > IMAGE_LONGEST_SIDE || height > IMAGE_LONGEST_SIDE || width * height > IMAGE_MOST_PIXELS)
        return FAIL(error, "%ld x %ld is over the limit of %d megapixels and %d pixels a side; cut it into tiles",
                    (long)width, (long)height, IMAGE_MOST_PIXELS / 1000000, IMAGE_LONGEST_SIDE);
    return true;
}

bool image_create(Image *image, int width, int height, Error *error) {
    *image = (Image){0};
    if (!image_check_size(width, height, error))
        return false;
    size_t size = (size_t)width * height * 3;
    *image = (Image){width, height, malloc(size + IMAGE_SLACK)};
    if (!image->pixels)
        return FAIL(error, "out of memory for a picture of %d x %d", width, height);
    memset(image->pixels + size, 0, IMAGE_SLACK);
    return true;
}
