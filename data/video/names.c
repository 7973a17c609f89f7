#include "data/video.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

// The length of a leading "scheme://", or 0.
static size_t scheme_length(const char *source) {
    size_t length = 0;
    while (isalnum((unsigned char)source[length]))
        length++;
    return length && text_starts_with(source + length, "://") ? length + strlen("://") : 0;
}

static bool is_camera(const char *source) {
    enum { V4L2_MAJOR = 81 };
    struct stat status;
    if (stat(source, &status) == 0)
        return S_ISCHR(status.st_mode) && major(status.st_rdev) == V4L2_MAJOR;
    return text_starts_with(source, "/dev/video") || text_starts_with(source, "/dev/v4l/");
}

VideoKind video_kind(const char *source) {
    static const char *const extensions[] = {".mp4", ".m4v",  ".mov",  ".3gp",  ".mkv",  ".webm", ".avi",
                                             ".ts",  ".mts",  ".m2ts", ".mpg",  ".mpeg", ".wmv",  ".flv",
                                             ".ogv", ".h264", ".h265", ".hevc", ".y4m",  ".mjpg", ".mjpeg"};
    if (scheme_length(source) && !file_exists(source))
        return VIDEO_STREAM;
    for (int i = 0; i < COUNT_OF(extensions); i++)
        if (text_ends_with(source, extensions[i]))
            return VIDEO_FILE;
    return is_camera(source) ? VIDEO_CAMERA : VIDEO_NONE;
}

// Some cameras take the password as a field of the path or the query. Returns where the first such value starts.
static const char *find_secret(const char *address) {
    static const char *const keys[] = {"pass", "pwd", "pw=", "token", "auth", "key", "secret"};
    const char *first = NULL;
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const char *key = strcasestr(address, keys[i]), *equals = key ? strchr(key, '=') : NULL;
        if (equals && (!first || equals + 1 < first))
            first = equals + 1;
    }
    return first;
}

char *video_shown_name(const char *source) {
    if (video_kind(source) != VIDEO_STREAM)
        return text_copy(source);
    int scheme = (int)scheme_length(source);
    const char *at = strrchr(source, '@'), *host = at ? at + 1 : source + scheme;
    const char *secret = find_secret(source + strcspn(source + scheme, "/?") + scheme);
    if (!secret)
        return text_format("%.*s%s", scheme, source, host);
    return text_format("%.*s%.*s...", scheme, source, (int)GREATER(secret - host, 0), host);
}

char *video_stem(const char *source) {
    enum { LONGEST = 80 };
    if (video_kind(source) != VIDEO_STREAM)
        return path_stem(source);
    char *shown = video_shown_name(source), *stem = NEW(char, LONGEST + 1);
    int length = 0;
    for (const char *letter = shown + scheme_length(shown); *letter && length < LONGEST; letter++)
        if (isalnum((unsigned char)*letter))
            stem[length++] = *letter;
        else if (length && isalnum((unsigned char)letter[1]))
            stem[length++] = '_';
    free(shown);
    if (!length)
        snprintf(stem, LONGEST, "stream");
    return stem;
}
