#include "tests/support/lanes.h"

#define DEGREE ((float)M_PI / 180)

static void add_box(Lane *lane, Box box, int class_index) {
    box = (Box){fmaxf(box.left, 0), fmaxf(box.top, 0), fminf(box.right, LANE_WIDTH), fminf(box.bottom, LANE_HEIGHT)};
    if (box.right - box.left >= 2 && box.bottom - box.top >= 2 && lane->count < LANE_BOXES)
        lane->boxes[lane->count++] = (Detection){box, 0.9F, class_index};
}

void lane_add(Lane *lane, int class_index, float x, float z, float radius, float bottom, float top) {
    enum { POINTS = 32 };
    Camera camera = camera_of(lane->pose, LANE_WIDTH, LANE_HEIGHT);
    Box box = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (int i = 0; i < 2 * POINTS; i++) {
        float angle = 360 * DEGREE * (float)i / POINTS;
        Vector point = {x + radius * cosf(angle), i < POINTS ? bottom : top, z + radius * sinf(angle)};
        Vector seen = camera_project(&camera, point);
        if (seen.z < 0.05F)
            return;
        box =
            (Box){fminf(box.left, seen.x), fminf(box.top, seen.y), fmaxf(box.right, seen.x), fmaxf(box.bottom, seen.y)};
    }
    add_box(lane, box, class_index);
}

void lane_add_row(Lane *lane, float x, float length) {
    for (int i = 0; 1 + 2.5F * (float)i <= length; i++)
        lane_add(lane, LANE_TRUNK, x, 1 + 2.5F * (float)i, 0.12F, 0, 0.9F);
}

Lane lane_plain(float yaw_degrees, float offset) {
    Lane lane = {.pose = {offset, 0.5F, yaw_degrees * DEGREE, 0, 0.75F}};
    for (int x = -6; x <= 6; x += 4)
        lane_add_row(&lane, (float)x, 20);
    return lane;
}

// Every other one stands on the ground at a trunk's size, as a post would; the rest are anywhere.
void lane_add_stray(Lane *lane, Random *random) {
    float across = (float)random_uniform(random, 0, 1), along = (float)random_uniform(random, 0, 1);
    if (random_below(random, 2)) {
        float z = 3 + 11 * along;
        lane_add(lane, LANE_TRUNK, lane->pose.offset + z * tanf(lane->pose.yaw + across - 0.5F), z, 0.1F, 0, 0.9F);
    } else {
        float height = (float)random_uniform(random, 20, 120), x = across * LANE_WIDTH,
              y = (0.4F + 0.6F * along) * LANE_HEIGHT;
        add_box(lane, (Box){x - height / 7, y - height, x + height / 7, y}, LANE_TRUNK);
    }
}

Lane lane_random(Random *random) {
    Lane lane = {0};
    lane.pose.offset = random_uniform(random, -0.5, 0.5);
    lane.pose.height = random_uniform(random, 0.45, 0.55);
    lane.pose.yaw = random_uniform(random, -12, 12) * DEGREE;
    lane.pose.pitch = random_uniform(random, -5, 3) * DEGREE;
    lane.pose.focal_length = 0.5 / tan(random_uniform(random, 62, 74) * DEGREE / 2);
    float width = random_uniform(random, 3.4, 4.2), spacing = random_uniform(random, 2.2, 2.9);
    float length = random_uniform(random, 13, 17);
    for (int row = -3; row <= 3; row += 2) {
        float start = spacing * random_uniform(random, 0, 1);
        for (int i = 0; start + i * spacing < length; i++) {
            float x = row * width / 2 + random_uniform(random, -0.03, 0.03);
            float z = start + i * spacing + random_uniform(random, -0.15, 0.15);
            float radius = random_uniform(random, 0.09, 0.15), top = random_uniform(random, 0.75, 1);
            if (random_below(random, 10))
                lane_add(&lane, LANE_TRUNK, x, z, radius, 0, top);
        }
    }
    lane_add_stray(&lane, random);
    lane_add_stray(&lane, random);
    return lane;
}

RouteFrame lane_frame(const Lane *lane) {
    static const RouteRole ROLES[] = {[LANE_TRUNK] = ROLE_TRUNK, [LANE_PERSON] = ROLE_OBSTACLE};
    return (RouteFrame){lane->boxes, lane->count, ROLES, LANE_WIDTH, LANE_HEIGHT, false, 0, 0};
}

RouteOptions lane_options(const Lane *lane) {
    Camera camera = camera_of(lane->pose, LANE_WIDTH, LANE_HEIGHT);
    RouteOptions options = route_defaults();
    options.intrinsics =
        (Intrinsics){camera.focal_length, camera.focal_length, camera.centre_x - 0.5F, camera.centre_y - 0.5F};
    options.camera_height = lane->pose.height;
    options.pitch = lane->pose.pitch / DEGREE;
    return options;
}
