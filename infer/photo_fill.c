// Photos from memory. Apart from those from files, so that the library links no codec.
#include "data/codec.h"
#include "data/resize.h"
#include "infer/photo.h"

#include <stdlib.h>

bool photo_fill(Photo *photo, const Pixels *pixels, const Model *model, int size, Error *error) {
    if (!image_check_size(pixels->width, pixels->height, error))
        return false;
    if (!photo->resizer)
        photo->resizer = resizer_create();
    photo->key = 0;
    photo->letterbox = letterbox_for(model, pixels->width, pixels->height, size);
    return resizer_run(photo->resizer, pixels, photo->letterbox.width, photo->letterbox.height, &photo->scaled, error);
}

void photo_free(Photo *photo) {
    free(photo->scaled.pixels);
    free(photo->original.pixels);
    resizer_free(photo->resizer);
    *photo = (Photo){0};
}
