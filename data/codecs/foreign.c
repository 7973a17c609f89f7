// Tells images from other files: by name when a folder is listed, and by content to say what a refused file is.
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/codecs/format.h"

#include <glib.h>
#include <string.h>

static const char *const readable[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo",
                                       ".png", ".bmp",  ".tif", ".tiff", ".webp"};
static const char *const unreadable[] = {".heic", ".heif", ".hif", ".avif", ".gif", ".jxl", ".jp2", ".dng",
                                         ".cr2",  ".cr3",  ".nef", ".arw",  ".orf", ".rw2", ".raf", ".pef"};

static bool ends_with_any(const char *path, const char *const *extensions, int count) {
    for (int i = 0; i < count; i++)
        if (text_ends_with(path, extensions[i]))
            return true;
    return false;
}

bool image_is_named(const char *path) {
    return ends_with_any(path, readable, COUNT_OF(readable));
}

bool image_awaits_conversion(const char *path) {
    bool awaits = ends_with_any(path, unreadable, COUNT_OF(unreadable));
    for (int i = 0; awaits && i < 2 * COUNT_OF(readable); i++) {
        char *extension = i % 2 ? g_ascii_strup(readable[i / 2], -1) : g_strdup(readable[i / 2]);
        char *copy = text_format("%.*s%s", (int)(strrchr(path, '.') - path), path, extension);
        awaits = !file_exists(copy);
        free(copy);
        g_free(extension);
    }
    return awaits;
}

#define CONVERT(kind) "is " kind ", which cannot be read; convert it to JPEG or PNG (renaming it is not enough)"
#define DOWNLOAD "is a web page or a server's reply, not an image; download the image again"

// The first that fits is taken.
static const struct {
    int offset;
    const char *signature, *message;
} kinds[] = {
    {4, "ftypavi", CONVERT("an AVIF image")},
    {4, "ftyphe", CONVERT("a HEIC image")},
    {4, "ftypmif1", CONVERT("a HEIC or AVIF image")},
    {4, "ftypmsf1", CONVERT("a HEIC or AVIF image")},
    {4, "ftypcrx", RAW_FILE},
    {4, "ftyp", "is a video, not an image; save its frames as JPEG or PNG"},
    {0, "GIF8", CONVERT("a GIF image")},
    {0, "\xFF\x0A", CONVERT("a JPEG XL image")},
    {4, "JXL ", CONVERT("a JPEG XL image")},
    {4, "jP  ", CONVERT("a JPEG 2000 image")},
    {0, "8BPS", CONVERT("a Photoshop document")},
    {0, "%PDF", CONVERT("a PDF document")},
    {0, "<svg", CONVERT("an SVG drawing")},
    {8, "CR\2", RAW_FILE},
    {0, "IIR", RAW_FILE},
    {0, "IIU", RAW_FILE},
    {0, "FUJIFILM", RAW_FILE},
    {0, "version https://git-lfs", "is a Git LFS pointer, not the image itself; run `git lfs pull`"},
};

bool refuse_foreign(const char start[SIGNATURE_SIZE + 1], Error *error) {
    static const char zeros[SIGNATURE_SIZE];
    for (int i = 0; i < COUNT_OF(kinds); i++)
        if (memcmp(start + kinds[i].offset, kinds[i].signature, strlen(kinds[i].signature)) == 0)
            return FAIL(error, "%s", kinds[i].message);
    char first = start[strspn(start, "\xEF\xBB\xBF \t\r\n")];
    if (first == '<' || first == '{')
        return FAIL(error, DOWNLOAD);
    if (memcmp(start, zeros, sizeof zeros) == 0)
        return FAIL(error, "starts with zeros, as a failed copy does; copy it again from its source");
    return FAIL(error, "is not a JPEG, PNG, BMP, TIFF or WebP image; convert it to one of these");
}
