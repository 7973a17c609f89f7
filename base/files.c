#include "base/files.h"

#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void *file_read(const char *path, size_t limit, size_t *size, Error *error) {
    struct stat status;
    if (stat(path, &status) != 0)
        return FAIL_NULL(error, "%s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return FAIL_NULL(error, "%s: is %s", path, S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a file");
    *size = (size_t)status.st_size;
    if (*size > limit)
        return FAIL_NULL(error, "%s: %zu bytes is over the limit of %zu for such a file", path, *size, limit);
    FILE *file = fopen(path, "rbe");
    char *bytes = file ? prefer_huge_pages(malloc(*size + 1), *size) : NULL;
    if (bytes && fread(bytes, 1, *size, file) == *size) {
        bytes[*size] = 0;
    } else {
        error_set(error, "%s: %s", path, file && feof(file) ? "changed while it was read" : strerror(errno));
        free(bytes);
        bytes = NULL;
    }
    if (file)
        fclose(file);
    return bytes;
}

// Windows PowerShell's redirection and Notepad's "Unicode" write UTF-16 with a byte-order mark.
static char *convert_utf16(char *bytes, size_t *size) {
    size_t left = *size, room = 2 * left;
    char *text = allocate(room + 1, 1), *from = bytes, *to = text;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    bool ok = (intptr_t)converter != -1 && iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    if ((intptr_t)converter != -1)
        iconv_close(converter);
    free(ok ? bytes : text);
    *size = ok ? (size_t)(to - text) : SIZE_MAX;
    return ok ? text : bytes;
}

char *file_read_text(const char *path, size_t limit, Error *error) {
    size_t size;
    char *text = file_read(path, limit, &size, error);
    if (text && (text_starts_with(text, "\xFF\xFE") || text_starts_with(text, "\xFE\xFF")))
        text = convert_utf16(text, &size);
    if (text && strlen(text) != size) {
        free(text);
        return FAIL_NULL(error, "%s: is not UTF-8 text; save it as UTF-8", path);
    }
    if (text && text_starts_with(text, "\xEF\xBB\xBF"))
        memmove(text, text + 3, size - 2);
    return text;
}

#define UNWRITTEN ": cannot be written: "
#define UNREMOVED ": cannot be removed: "
#define UNCREATED ": cannot create the folder: "

bool error_is_of_writing(const Error *error) {
    return strstr(error->message, UNWRITTEN) || strstr(error->message, UNREMOVED) || strstr(error->message, UNCREATED);
}

// These two return 0, or the number of the error.
static int write_all(int file, const char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file, bytes + done, size - done);
        if (count < 0 && errno != EINTR)
            return errno;
        done += (size_t)GREATER(count, 0);
    }
    return 0;
}

static int put(const char *path, bool append, const void *bytes, size_t size) {
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (append ? O_APPEND : O_TRUNC), 0666);
    if (file < 0)
        return errno;
    int cause = write_all(file, bytes, size);
    if (!cause && !append && fsync(file) != 0)
        cause = errno;
    return close(file) != 0 && !cause ? errno : cause;
}

bool file_write(const char *path, const void *bytes, size_t size, Error *error) {
    char *temporary = text_format("%s" PARTIAL_SUFFIX, path);
    int cause = put(temporary, false, bytes, size);
    if (!cause && rename(temporary, path) != 0)
        cause = errno;
    if (cause)
        unlink(temporary);
    free(temporary);
    return !cause || FAIL(error, "%s" UNWRITTEN "%s", path, strerror(cause));
}

bool file_append(const char *path, const char *text, Error *error) {
    int cause = put(path, true, text, strlen(text));
    return !cause || FAIL(error, "%s" UNWRITTEN "%s", path, strerror(cause));
}

bool file_sync(const char *path, Error *error) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    // Some file systems cannot sync a folder.
    bool ok =
        (file >= 0 && (fsync(file) == 0 || errno == EINVAL)) || FAIL(error, "%s" UNWRITTEN "%s", path, strerror(errno));
    if (file >= 0)
        close(file);
    return ok;
}

bool file_remove(const char *path, Error *error) {
    return !file_exists(path) || unlink(path) == 0 || FAIL(error, "%s" UNREMOVED "%s", path, strerror(errno));
}

FileIdentity file_identity(const char *path) {
    FileIdentity identity = {0};
    struct stat status;
    if (stat(path, &status) == 0)
        snprintf(identity.text, sizeof identity.text, "%jx:%jx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return identity;
}

size_t file_size(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? (size_t)status.st_size : 0;
}

size_t file_read_part(const char *path, size_t offset, void *bytes, size_t size) {
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return 0;
    ssize_t count = pread(file, bytes, size, (off_t)offset);
    close(file);
    return (size_t)GREATER(count, 0);
}

bool file_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

bool folder_has_file(const char *folder, const char *name) {
    char *path = path_join(folder, name);
    bool exists = file_exists(path);
    free(path);
    return exists;
}

bool folder_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool folder_create(const char *path, Error *error) {
    if (folder_exists(path))
        return true;
    char *parent = path_folder(path);
    bool ok = strcmp(parent, path) == 0 || folder_create(parent, error);
    free(parent);
    if (!ok || mkdir(path, 0777) == 0)
        return ok;
    int cause = errno;
    return folder_exists(path) || FAIL(error, "%s" UNCREATED "%s", path, strerror(cause));
}

bool folder_check_empty(const char *folder, Error *error) {
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT || FAIL(error, "%s: %s", folder, strerror(errno));
    struct dirent *entry = readdir(listing);
    while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0))
        entry = readdir(listing);
    bool empty = !entry;
    closedir(listing);
    return empty || FAIL(error, "%s: is not empty; name a new or an empty folder", folder);
}

char *path_join(const char *folder, const char *name) {
    if (name[0] == '/' || !folder[0] || strcmp(folder, ".") == 0)
        return text_copy(name);
    return text_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_folder(const char *path) {
    int length = (int)(path_name(path) - path);
    return length ? text_format("%.*s", GREATER(length - 1, 1), path) : text_copy(".");
}

char *path_stem(const char *path) {
    char *stem = text_copy(path_name(path)), *dot = strrchr(stem, '.');
    if (dot && dot != stem)
        *dot = 0;
    return stem;
}
