#include "tests/support/tagged.h"

#include "base/text.h"
#include "tests/support/scratch.h"
#include "tests/support/workspace.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

void put_labelled(const char *stem, const char *objects) {
    char *image = text_format("%s.jpg", stem), *labels = text_format("%s.xml", stem);
    char *xml = text_format("<annotation><size><width>96</width><height>64</height></size>%s</annotation>", objects);
    put_photo(image, 1);
    put_text(labels, xml);
    free(image);
    free(labels);
    free(xml);
}

json_t *subset_with(const json_t *result, const char *value) {
    const json_t *subsets = json_object_get(result, "subsets");
    for (size_t i = 0; i < json_array_size(subsets); i++)
        if (strcmp(json_string_value(json_object_get(json_array_get(subsets, i), "value")), value) == 0)
            return json_array_get(subsets, i);
    fail_msg("no subset is '%s'", value);
    return NULL;
}
