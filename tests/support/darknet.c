#include "tests/support/darknet.h"

#include "base/files.h"
#include "base/text.h"
#include "tests/support/engines.h"

#include <stdlib.h>

Model *darknet_model(const char *name) {
    Error error;
    char *path = text_format("tests/darknet/%s.cfg", name), *text = file_read_text(path, 1 << 16, &error);
    require(text, &error);
    Model *model = scrambled_model(text);
    free(text);
    free(path);
    return model;
}
