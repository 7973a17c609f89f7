#include "nn/formats/torch_file.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <zip.h>

// PyTorch does not compress, and weights that someone has zipped again hardly shrink.
enum { LARGEST_STORAGE = 1 << 30, MOST_EXPANSION = 16, ALWAYS_UNPACKED = 64 << 20 };
#define MOST_BYTES_UNPACKED ((size_t)4 << 30)

struct TorchFile {
    zip_t *zip;
    char *folder;
    Pickle pickle;
    size_t bytes_unpacked, most_unpacked;
    const char *storage; // the last one read, since tensors may share one
    void *storage_bytes;
    size_t storage_size;
};

static bool unpack(zip_t *zip, const zip_stat_t *entry, char *bytes, Error *error) {
    zip_file_t *stream = zip_fopen_index(zip, entry->index, 0);
    // libzip checks the CRC only on a read past the end.
    bool ok = stream && zip_fread(stream, bytes, entry->size) == (zip_int64_t)entry->size &&
              zip_fread(stream, bytes + entry->size, 1) == 0;
    if (!ok)
        error_set(error, "is damaged: %s: %s; download or copy it again", entry->name,
                  stream ? zip_file_strerror(stream) : zip_strerror(zip));
    if (stream)
        zip_fclose(stream);
    return ok;
}

static bool check_unpacked(const TorchFile *file, size_t bytes, Error *error) {
    return bytes <= file->most_unpacked ||
           FAIL(error, "unpacks to more than the limit of %zu bytes for a file of its size", file->most_unpacked);
}

// From the directory alone, so that nothing is unpacked of a file that is past the limit.
static bool check_directory(const TorchFile *file, Error *error) {
    size_t total = 0;
    zip_stat_t entry;
    for (zip_uint64_t i = 0; total <= file->most_unpacked && zip_stat_index(file->zip, i, 0, &entry) == 0; i++)
        total += LESSER(entry.size, MOST_BYTES_UNPACKED + 1);
    return check_unpacked(file, total, error);
}

static void *read_entry(TorchFile *file, const char *prefix, const char *name, size_t limit, size_t *size,
                        Error *error) {
    char *path = text_format("%s/%s%s", file->folder, prefix, name);
    zip_stat_t entry;
    bool found = zip_stat(file->zip, path, 0, &entry) == 0;
    free(path);
    if (!found)
        return FAIL_NULL(error, "is damaged: it lacks %s%s", prefix, name);
    if (entry.size > limit)
        return FAIL_NULL(error, "%s unpacks to more than the limit of %zu bytes", entry.name, limit);
    *size = entry.size;
    file->bytes_unpacked += *size;
    if (!check_unpacked(file, file->bytes_unpacked, error))
        return NULL;
    char *bytes = malloc(*size + 1);
    if (!bytes)
        return FAIL_NULL(error, "there is not enough memory to unpack %s", entry.name);
    if (unpack(file->zip, &entry, bytes, error))
        return bytes;
    free(bytes);
    return NULL;
}

static bool open_archive(TorchFile *file, const char *path, Error *error) {
    file->zip = zip_open(path, ZIP_RDONLY, NULL);
    if (!file->zip)
        return FAIL(error, "is cut short or damaged: its zip directory cannot be read; download or copy it again");
    zip_int64_t index = zip_name_locate(file->zip, "data.pkl", ZIP_FL_NODIR);
    const char *name = index < 0 ? NULL : zip_get_name(file->zip, (zip_uint64_t)index, 0);
    if (!name)
        return FAIL(error, "is a zip, but not a PyTorch file: it has no data.pkl; if it holds a model, unpack it");
    if (zip_name_locate(file->zip, "constants.pkl", ZIP_FL_NODIR) >= 0)
        return FAIL(error, "is a TorchScript export; give the .pt file that it was exported from");
    file->folder = path_folder(name);
    file->most_unpacked = LESSER(ALWAYS_UNPACKED + MOST_EXPANSION * file_size(path), MOST_BYTES_UNPACKED);
    return check_directory(file, error);
}

TorchFile *torch_open(const char *path, Error *error) {
    TorchFile *file = NEW(TorchFile, 1);
    size_t size = 0;
    void *bytes =
        open_archive(file, path, error) ? read_entry(file, "", "data.pkl", LARGEST_PICKLE, &size, error) : NULL;
    bool ok = bytes && pickle_parse(&file->pickle, bytes, size, error);
    free(bytes);
    if (ok)
        return file;
    torch_close(file);
    return NULL;
}

void torch_close(TorchFile *file) {
    if (file->zip)
        zip_discard(file->zip);
    pickle_free(&file->pickle);
    free(file->folder);
    free(file->storage_bytes);
    free(file);
}

const Pickled *torch_root(const TorchFile *file) {
    return file->pickle.root;
}

static bool storage_type(const Pickled *kind, Type *type) {
    static const char *const names[] = {[TYPE_F32] = "FloatStorage",
                                        [TYPE_BF16] = "BFloat16Storage",
                                        [TYPE_F16] = "HalfStorage",
                                        [TYPE_F64] = "DoubleStorage"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        *type = (Type)i;
        if (strcmp(pickled_class_name(kind), names[i]) == 0)
            return true;
    }
    return false;
}

bool torch_tensor(const Pickled *value, TorchTensor *tensor) {
    if (text_starts_with(pickled_class(value), "torch._utils._rebuild_parameter"))
        value = pickled_item(value->arguments, 0);
    if (strcmp(pickled_class(value), "torch._utils._rebuild_tensor_v2") != 0)
        return false;
    // (storage, offset, sides, strides, ...), where the storage is ("storage", type, key, device, count).
    const Pickled *storage = pickled_item(value->arguments, 0), *sides = pickled_item(value->arguments, 2),
                  *strides = pickled_item(value->arguments, 3);
    int missing = 4 - pickled_length(sides);
    if (!storage || storage->kind != PICKLED_REFERENCE || missing < 0)
        return false;
    *tensor = (TorchTensor){.sides = {1, 1, 1, 1}, .storage = pickled_text(pickled_item(storage->arguments, 2))};
    bool ok = storage_type(pickled_item(storage->arguments, 1), &tensor->type) &&
              pickled_integer(pickled_item(value->arguments, 1), 0, INT_MAX, &tensor->offset);
    for (int i = missing; ok && i < 4; i++)
        ok = pickled_integer(pickled_item(sides, i - missing), 1, INT_MAX, &tensor->sides[i]) &&
             pickled_integer(pickled_item(strides, i - missing), 0, INT_MAX, &tensor->strides[i]);
    return ok;
}

static bool load_storage(TorchFile *file, const char *key, Error *error) {
    if (file->storage && strcmp(file->storage, key) == 0)
        return true;
    free(file->storage_bytes);
    file->storage_bytes = read_entry(file, "data/", key, LARGEST_STORAGE, &file->storage_size, error);
    file->storage = file->storage_bytes ? key : NULL;
    return file->storage != NULL;
}

static bool read_row(const TorchFile *file, const TorchTensor *tensor, size_t start, float *values, Error *error) {
    for (int i = 0; i < tensor->sides[3]; i++) {
        double value = type_load(tensor->type, file->storage_bytes, start + (size_t)i * tensor->strides[3]);
        if (!(fabs(value) <= FLT_MAX))
            return FAIL(error, "holds values that are not finite, as after training that diverged");
        values[i] = (float)value;
    }
    return true;
}

bool torch_read(TorchFile *file, const TorchTensor *tensor, float *values, Error *error) {
    if (!load_storage(file, tensor->storage, error))
        return false;
    const int *sides = tensor->sides, *strides = tensor->strides;
    size_t last = (size_t)tensor->offset;
    for (int i = 0; i < 4; i++)
        last += (size_t)(sides[i] - 1) * strides[i];
    if (last >= file->storage_size / type_size(tensor->type))
        return FAIL(error, "is damaged: it reaches past the end of its storage");
    for (size_t i = 0; i < (size_t)sides[0]; i++)
        for (size_t j = 0; j < (size_t)sides[1]; j++)
            for (size_t k = 0; k < (size_t)sides[2]; k++, values += sides[3])
                if (!read_row(file, tensor, tensor->offset + i * strides[0] + j * strides[1] + k * strides[2], values,
                              error))
                    return false;
    return true;
}
