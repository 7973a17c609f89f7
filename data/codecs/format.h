// What data/codec.c asks of each image format. Errors here leave the file's name to the caller.
#pragma once
#include "data/codec.h"

#include <stdio.h>

typedef struct {
    const char *path;
    FILE *file; // at its start
    size_t file_size;
    bool header_only;                // leave `image` empty
    bool as_depth;                   // `image` holds two bytes a pixel, in the machine's order; other files fail
    int wanted_width, wanted_height; // upright; a decoder may shrink the picture as far as this, unless it is zero

    int width, height, orientation; // as stored
    int reduction;                  // a side of `image` is the stored side over this, rounded up
    Image image;                    // not yet turned; the caller frees it, also after a failure
} Decoding;

bool decode_jpeg(Decoding *decoding, Error *error);
bool decode_png(Decoding *decoding, Error *error);
bool decode_bmp(Decoding *decoding, Error *error);
bool decode_tiff(Decoding *decoding, Error *error);
bool decode_webp(Decoding *decoding, Error *error);

typedef bool (*Encoder)(const Image *image, FILE *stream, Error *error);
bool encode_jpeg(const Image *image, FILE *stream, Error *error);
bool encode_png(const Image *image, FILE *stream, Error *error);

// The bytes of a file, which the caller frees.
char *encode_in_memory(const Image *image, Encoder encode, size_t *size, Error *error);

// Records the stored size, unless it is past the limits.
bool decoding_set_size(Decoding *decoding, int64_t width, int64_t height, Error *error);

// Records the orientation from an EXIF block, with or without its "Exif" signature.
void decoding_read_exif(Decoding *decoding, const uint8_t *bytes, size_t size);

// Reads `size` bytes from `offset` on without moving in the file. False if they are not all there.
bool decoding_peek(const Decoding *decoding, size_t offset, void *bytes, size_t size);

// Reads the EXIF block that lies at `offset`.
void decoding_peek_exif(Decoding *decoding, size_t offset, size_t size);

// Whether the ZERO_RUN bytes before `end` are zeros, as where a copy reserved the file's space and then stopped.
enum { ZERO_RUN = 16 };
bool decoding_has_zeros_before(const Decoding *decoding, size_t end);

// The whole file, for the libraries that want it in memory. The caller frees it.
uint8_t *decoding_load(const Decoding *decoding, size_t *size, Error *error);

// Says what a file is that none of the decoders takes, from its first bytes and a zero after them. Returns false.
enum { SIGNATURE_SIZE = 64 };
bool refuse_foreign(const char start[SIGNATURE_SIZE + 1], Error *error);

// Resizes the part of `source` from its corner to (`right`, `bottom`), which may lie inside its last pixel.
bool resize_part(const Image *source, double right, double bottom, int width, int height, Resize method, Image *image,
                 Error *error);

#define CUT_OFF "the image is cut off; copy it again from its source"
#define RAW_FILE "is a camera's raw file; develop it and export a JPEG, PNG or TIFF"
#define SAVE_DEPTH "save the depth frame itself, as a 16-bit grey PNG"
#define DAMAGED(format) "the " format " image cannot be decoded (%s); copy or export it again"
