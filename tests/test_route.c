#include "base/memory.h"
#include "tests/support/lanes.h"
#include "tests/support/scratch.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define DEGREE ((float)M_PI / 180)

static Route route_with(const RouteOptions *options, const Lane *lane) {
    RouteState state = {0};
    RouteFrame frame = lane_frame(lane);
    return route_find(options, &state, &frame);
}

static Route route_of(const Lane *lane) {
    RouteOptions options = lane_options(lane);
    return route_with(&options, lane);
}

static Route route_at(RouteState *state, const Lane *lane, double time) {
    RouteOptions options = lane_options(lane);
    RouteFrame frame = lane_frame(lane);
    frame.timed = true;
    frame.time = time;
    return route_find(&options, state, &frame);
}

static Lane with_person(Lane lane, float x, float z) {
    lane_add(&lane, LANE_PERSON, x, z, 0.25F, 0, 1.75F);
    return lane;
}

typedef struct {
    double share, heading, worst_heading, offset;
} Errors;

// Nobody is in these scenes, so every frame with a route is ok.
static Errors measure_errors(RouteFit fit, float noise) {
    enum { FRAMES = 1000 };
    Errors errors = {0};
    int routes = 0;
    for (int i = 0; i < FRAMES; i++) {
        Random random = random_stream(7, i);
        Lane lane = lane_random(&random);
        for (Detection *item = lane.boxes; item < lane.boxes + lane.count; item++) {
            float *edges[] = {&item->box.left, &item->box.top, &item->box.right, &item->box.bottom};
            for (int edge = 0; edge < COUNT_OF(edges); edge++)
                *edges[edge] += noise * random_normal(&random);
        }
        RouteOptions options = lane_options(&lane);
        options.fit = fit;
        Route route = route_with(&options, &lane);
        if (route.status != ROUTE_OK)
            continue;
        routes++;
        double heading = fabsf(route.heading - lane.pose.yaw / DEGREE);
        errors.heading += heading;
        errors.worst_heading = fmax(errors.worst_heading, heading);
        errors.offset += fabsf(route.offset - lane.pose.offset);
    }
    errors = (Errors){(double)routes / FRAMES, errors.heading / routes, errors.worst_heading, errors.offset / routes};
    print_message("%s, %.0f px of noise: %.1f%% routes, heading %.2f degrees (worst %.1f), offset %.3f m\n",
                  fit == FIT_FEET ? "feet" : "centres", noise, 100 * errors.share, errors.heading, errors.worst_heading,
                  errors.offset);
    return errors;
}

static void true_boxes_give_the_pose(void **state) {
    (void)state;
    Errors feet = measure_errors(FIT_FEET, 0), centres = measure_errors(FIT_CENTRES, 0);
    assert_true(feet.share >= 0.97 && feet.heading <= 0.25 && feet.offset <= 0.03);
    assert_true(centres.heading > 10 * feet.heading);
    Errors noisy = measure_errors(FIT_FEET, 1);
    assert_true(noisy.share >= 0.9 && noisy.heading <= 0.5);
}

static void signs_and_units_hold_for_any_mounting(void **state) {
    (void)state;
    static const Pose POSES[] = {{0.4F, 0.5F, 10 * DEGREE, 0, 0.75F},
                                 {-1.2F, 0.5F, 15 * DEGREE, -4 * DEGREE, 0.6F},
                                 {0.7F, 1.5F, -9 * DEGREE, 20 * DEGREE, 0.6F},
                                 {-0.3F, 2.5F, 6 * DEGREE, 35 * DEGREE, 0.5F}};
    for (int i = 0; i < COUNT_OF(POSES); i++) {
        Lane lane = {.pose = POSES[i]};
        for (int x = -6; x <= 6; x += 4)
            lane_add_row(&lane, (float)x, 25);
        Route route = route_of(&lane);
        assert_int_equal(route.status, ROUTE_OK);
        assert_float_equal(route.heading, lane.pose.yaw / DEGREE, 0.2);
        assert_float_equal(route.offset, lane.pose.offset, 0.04);
        assert_float_equal(route.width, 4, 0.15);
    }
}

static void sides_come_from_the_ground(void **state) {
    (void)state;
    Lane lane = {.pose = {0, 0.5F, 22 * DEGREE, 0, 0.6F}}; // most of the right row is in the picture's left half
    lane_add_row(&lane, -2, 25);
    int left = lane.count;
    lane_add_row(&lane, 2, 25);
    Route route = route_of(&lane);
    assert_in_range(route.left_trunks, left - 1, left);
    assert_in_range(route.right_trunks, lane.count - left - 1, lane.count - left);
    assert_float_equal(route.heading, 22, 0.2);
}

static void without_a_camera_there_is_an_end_point_alone(void **state) {
    (void)state;
    Lane lane = lane_plain(-8, 0.3F);
    RouteOptions options = route_defaults();
    Route route = route_with(&options, &lane);
    assert_int_equal(route.status, ROUTE_OK);
    assert_float_equal(route.end_x, 320 + 480 * tanf(8 * DEGREE), 1);
    assert_float_equal(route.end_y, 240, 1);
    assert_true(isnan(route.heading) && isnan(route.offset) && isnan(route.width));
}

static void centres_give_the_crossing_of_their_lines(void **state) {
    (void)state;
    Lane lane = {.pose = {0, 1.5F, 0, 0, 0.75F}};
    for (int i = 0; i < 8; i++)
        lane_add(&lane, LANE_TRUNK, i % 2 ? 2 : -2, 5 + (float)i, 0.05F, 0, i % 2 ? 0.9F : 1);
    RouteOptions options = lane_options(&lane);
    options.fit = FIT_CENTRES;
    Route route = route_with(&options, &lane);
    assert_float_equal(route.end_x, 320, 2);
    assert_float_equal(route.end_y, 240, 2);
}

static void hidden_and_cut_feet_do_not_bend_the_rows(void **state) {
    (void)state;
    Lane lane = lane_plain(4, -0.2F);
    for (int i = 0; i < lane.count; i += 4)
        lane.boxes[i].box.bottom -= 0.25F * (lane.boxes[i].box.bottom - lane.boxes[i].box.top);
    lane.boxes[lane.count++] = (Detection){{560, 100, 620, LANE_HEIGHT}, 0.9F, LANE_TRUNK};
    lane.boxes[lane.count++] = (Detection){{NAN, NAN, NAN, NAN}, 0.9F, LANE_TRUNK};
    Route route = route_of(&lane);
    assert_float_equal(route.heading, 4, 0.2);
    assert_float_equal(route.offset, -0.2, 0.03);
}

static void assert_no_route(const Lane *lane) {
    Route route = route_of(lane);
    assert_int_equal(route.status, ROUTE_NONE);
    assert_true(!route.found && route.reason && isnan(route.end_x) && isnan(route.heading));
}

static void too_little_evidence_gives_no_route(void **state) {
    (void)state;
    const Lane empty = {.pose = lane_plain(0, 0).pose};
    assert_no_route(&empty);

    Lane row_end = empty, one_side = empty, gap = empty, parting = empty, nodding = lane_plain(0, 0);
    lane_add_row(&row_end, -2, 7);
    lane_add_row(&row_end, 2, 7);
    assert_no_route(&row_end);
    for (int i = 0; i < 4; i++) // a detector's repeats are no more evidence
        row_end.boxes[row_end.count++] = row_end.boxes[i];
    assert_no_route(&row_end);

    lane_add_row(&one_side, 2, 25);
    lane_add_row(&one_side, 6, 25);
    assert_no_route(&one_side);

    lane_add_row(&gap, -2, 25);
    lane_add_row(&gap, 6, 25);
    lane_add(&gap, LANE_TRUNK, 2, 8, 0.12F, 0, 0.9F);
    assert_no_route(&gap);

    for (int i = 0; i < 8; i++) // rows that part faster than they recede
        lane_add(&parting, LANE_TRUNK, (i % 2 ? 1 : -1) * (0.7F * (float)(4 + i) - 2), 4 + (float)i, 0.12F, 0, 0.9F);
    assert_no_route(&parting);

    nodding.pose.pitch = 10 * DEGREE;
    assert_no_route(&nodding);
}

static void clutter_is_seldom_taken_for_a_row(void **state) {
    (void)state;
    enum { FRAMES = 300 };
    int from_clutter = 0, from_one_row = 0;
    for (int i = 0; i < FRAMES; i++) {
        Random random = random_stream(8, i);
        Lane clutter = {.pose = lane_plain(0, 0).pose}, one_row = clutter;
        while (clutter.count < 5 + i % 16)
            lane_add_stray(&clutter, &random);
        lane_add_row(&one_row, 2, 20);
        lane_add_stray(&one_row, &random);
        lane_add_stray(&one_row, &random);
        from_clutter += route_of(&clutter).found;
        from_one_row += route_of(&one_row).found;
    }
    print_message("routes in %d frames: %d from clutter, %d from one row and two strays\n", FRAMES, from_clutter,
                  from_one_row);
    assert_true(from_clutter <= FRAMES / 100 && from_one_row <= FRAMES / 100);
}

static void people_in_or_near_the_corridor_block_it(void **state) {
    (void)state;
    static const struct {
        float x, z, hidden; // metres of the legs
        RouteStatus status;
    } CASES[] = {
        {0, 6, 0, ROUTE_BLOCKED},        {1.5F, 18, 0, ROUTE_BLOCKED},
        {-2.7F, 8, 0, ROUTE_BLOCKED},    {0.2F, 0.6F, 0, ROUTE_BLOCKED},
        {1.8F, 6, 0.35F, ROUTE_BLOCKED}, {-1.8F, 6, 1.2F, ROUTE_BLOCKED},
        {1.9F, 2.4F, 0, ROUTE_BLOCKED},  {4, 9, 0, ROUTE_OK},
        {-4.2F, 12, 0, ROUTE_OK},
    };
    for (int i = 0; i < COUNT_OF(CASES); i++) {
        Lane lane = lane_plain(3, 0.2F);
        lane_add(&lane, LANE_PERSON, CASES[i].x, CASES[i].z, 0.25F, CASES[i].hidden, 1.75F);
        RouteOptions uncalibrated = route_defaults();
        Route route = route_of(&lane);
        assert_true(route.found);
        assert_int_equal(route.status, CASES[i].status);
        assert_int_equal(route.blockers, CASES[i].status == ROUTE_BLOCKED);
        assert_int_equal(route_with(&uncalibrated, &lane).status, CASES[i].status);
    }
}

static void doubt_blocks(void **state) {
    (void)state;
    Lane alone = with_person((Lane){.pose = lane_plain(0, 0).pose}, 4, 9), faint = with_person(lane_plain(0, 0), 0, 6);
    Route route = route_of(&alone);
    assert_true(route.status == ROUTE_BLOCKED && !route.found);

    Detection *person = &faint.boxes[faint.count - 1];
    person->score = 0.12F;
    assert_int_equal(route_of(&faint).status, ROUTE_BLOCKED);
    person->score = 0.05F;
    assert_int_equal(route_of(&faint).status, ROUTE_OK);
    *person = (Detection){{NAN, 100, NAN, 300}, NAN, LANE_PERSON};
    assert_int_equal(route_of(&faint).status, ROUTE_BLOCKED);
}

static void only_close_frames_with_times_are_smoothed(void **state) {
    (void)state;
    Lane straight = lane_plain(0, 0), turned = lane_plain(1, 0), swung = lane_plain(6, 0), bare = {.pose = turned.pose};
    float before = route_of(&straight).heading, after = route_of(&turned).heading;
    RouteState memory = {0};
    route_at(&memory, &straight, 10);
    const RouteState start = memory;
    assert_float_equal(route_at(&memory, &turned, 10.15).heading, after + (before - after) / M_E, 0.01);
    static const double APART[] = {11.5, 10, 3};
    for (int i = 0; i < COUNT_OF(APART); i++) {
        memory = start;
        assert_float_equal(route_at(&memory, &turned, APART[i]).heading, after, 0);
    }
    memory = start;
    assert_float_equal(route_at(&memory, &swung, 10.03).heading, route_of(&swung).heading, 0);

    memory = start;
    RouteOptions options = lane_options(&turned);
    RouteFrame still = lane_frame(&turned);
    still.time = 10.03;
    assert_float_equal(route_find(&options, &memory, &still).heading, after, 0);

    memory = start;
    Route lost = route_at(&memory, &bare, 10.03);
    assert_true(lost.status == ROUTE_NONE && isnan(lost.end_x));
    assert_float_equal(route_at(&memory, &turned, 10.06).heading, after, 0);
}

static void blocked_comes_at_once_and_goes_late(void **state) {
    (void)state;
    Lane clear = lane_plain(0, 0), crossed = with_person(clear, 0, 6);
    RouteState memory = {0};
    assert_int_equal(route_at(&memory, &clear, 0).status, ROUTE_OK);
    assert_int_equal(route_at(&memory, &crossed, 0.1).status, ROUTE_BLOCKED);
    assert_int_equal(route_at(&memory, &clear, 0.2).status, ROUTE_BLOCKED);
    assert_int_equal(route_at(&memory, &clear, 0.5).status, ROUTE_BLOCKED);
    assert_int_equal(route_at(&memory, &clear, 0.7).status, ROUTE_OK);

    // Neither a clock that stands still nor one that is set back ends the wait.
    assert_int_equal(route_at(&memory, &crossed, 9).status, ROUTE_BLOCKED);
    static const double WAITING[] = {9, 8.99, 2, 2.4};
    for (int i = 0; i < COUNT_OF(WAITING); i++)
        assert_int_equal(route_at(&memory, &clear, WAITING[i]).status, ROUTE_BLOCKED);
    assert_int_equal(route_at(&memory, &clear, 2.6).status, ROUTE_OK);

    // The smoothed corridor trails the frame's own, and must not let through anyone who blocks that.
    int blocked = 0;
    for (int i = 0; i < 100; i++) {
        Lane moved = with_person(lane_plain(-1, -0.15F), 2.5F + 0.015F * (float)i, 9);
        memory = (RouteState){0};
        route_at(&memory, &clear, 0);
        if (route_of(&moved).status == ROUTE_BLOCKED) {
            assert_int_equal(route_at(&memory, &moved, 0.01).status, ROUTE_BLOCKED);
            blocked++;
        }
    }
    assert_in_range(blocked, 10, 90);
}

static void people_stay_obstacles_whatever_is_named(void **state) {
    (void)state;
    char *names[] = {"Trunk", " PERSON\r\n", "post", "dog"};
    RouteRole roles[COUNT_OF(names)];
    Error error;
    assert_true(route_roles(names, 4, NULL, NULL, false, roles, &error));
    assert_memory_equal(roles, ((RouteRole[]){ROLE_TRUNK, ROLE_OBSTACLE, ROLE_NONE, ROLE_NONE}), sizeof roles);
    assert_true(route_roles(names, 4, "post , person", "dog", false, roles, &error));
    assert_memory_equal(roles, ((RouteRole[]){ROLE_NONE, ROLE_OBSTACLE, ROLE_TRUNK, ROLE_OBSTACLE}), sizeof roles);
    assert_false(route_roles(names, 4, NULL, "dgo", false, roles, &error));
    assert_contains(error.message, "no class named 'dgo'");
    assert_false(route_roles(names, 1, NULL, NULL, false, roles, &error));
    assert_contains(error.message, "nothing would ever block");
    assert_true(route_roles(names, 1, NULL, NULL, true, roles, &error));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(true_boxes_give_the_pose),
        cmocka_unit_test(signs_and_units_hold_for_any_mounting),
        cmocka_unit_test(sides_come_from_the_ground),
        cmocka_unit_test(without_a_camera_there_is_an_end_point_alone),
        cmocka_unit_test(centres_give_the_crossing_of_their_lines),
        cmocka_unit_test(hidden_and_cut_feet_do_not_bend_the_rows),
        cmocka_unit_test(too_little_evidence_gives_no_route),
        cmocka_unit_test(clutter_is_seldom_taken_for_a_row),
        cmocka_unit_test(people_in_or_near_the_corridor_block_it),
        cmocka_unit_test(doubt_blocks),
        cmocka_unit_test(only_close_frames_with_times_are_smoothed),
        cmocka_unit_test(blocked_comes_at_once_and_goes_late),
        cmocka_unit_test(people_stay_obstacles_whatever_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
