// Where a tap of a deformable convolution lands, and how the four pixels around it share it. Places are scalars on
// every device, since a vector's lanes are channels. Corners are numbered row by row.
#pragma once
#include "nn/graph/kinds.h"
#include "nn/graph/tensor.h"
#include "nn/math/real.h"

enum { CORNERS = 4 };

typedef struct {
    int cell;       // the pixel at or before it, which may be outside the map
    float fraction; // of the way to the next
} Coordinate;

typedef struct {
    Coordinate y, x;
} Landing;

// The offset is split before it is added, so that no digit of it is lost. One that is not a number lands far outside.
FORMULA Coordinate sample_coordinate(Attributes window, int output, int tap, float offset) {
    const float far = 1 << 20;
    offset = offset > -far ? (offset < far ? offset : far) : -far;
    int whole = (int)offset;
    whole -= (float)whole > offset;
    Coordinate coordinate = {output * window.stride - window.pad + tap + whole, offset - (float)whole};
    return coordinate;
}

FORMULA float corner_share(float fraction, int is_next) {
    return is_next ? fraction : 1 - fraction;
}

FORMULA float corner_weight(Landing landing, int corner) {
    return corner_share(landing.y.fraction, corner / 2) * corner_share(landing.x.fraction, corner % 2);
}

// Its place in the image, or -1 outside.
FORMULA int corner_pixel(Landing landing, int corner, Shape map) {
    int y = landing.y.cell + corner / 2, x = landing.x.cell + corner % 2;
    return (unsigned)y < (unsigned)map.height && (unsigned)x < (unsigned)map.width ? y * map.width + x : -1;
}

typedef struct {
    Real down, right, logit;
} OffsetGradient;

// `products` are of the column's gradient and each corner's values (zero outside). The result is linear in them, so
// either may be summed over the channels.
FORMULA OffsetGradient offset_gradient(Landing landing, float mask, const Real products[CORNERS]) {
    float down = landing.y.fraction, right = landing.x.fraction;
    Real upper_slope = products[1] - products[0], lower_slope = products[3] - products[2];
    Real upper = products[0] + right * upper_slope, lower = products[2] + right * lower_slope;
    OffsetGradient gradient = {mask * (lower - upper), mask * (upper_slope + down * (lower_slope - upper_slope)),
                               mask * (1 - mask) * (upper + down * (lower - upper))};
    return gradient;
}
