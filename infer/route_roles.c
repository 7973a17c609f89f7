#include "infer/route.h"

#include <string.h>

// One name of a list, without the spaces around it.
typedef struct {
    const char *text;
    int length;
} Name;

static Name next_name(const char **list) {
    Name name = {*list + strspn(*list, " "), 0};
    name.length = (int)strcspn(name.text, ",");
    *list = name.text[name.length] ? name.text + name.length + 1 : NULL;
    while (name.length && name.text[name.length - 1] == ' ')
        name.length--;
    return name;
}

static bool is_named(const char *text, Name name) {
    const char *space = " \t\r\n"; // a program that reads its names from a file may leave the line's end on them
    text += strspn(text, space);
    return strncasecmp(text, name.text, (size_t)name.length) == 0 &&
           !text[name.length + strspn(text + name.length, space)];
}

static bool is_listed(const char *text, const char *list) {
    while (list)
        if (is_named(text, next_name(&list)))
            return true;
    return false;
}

RouteRole route_role(const char *name, const char *trunks, const char *obstacles) {
    if (is_listed(name, "person,obstacle") || is_listed(name, obstacles))
        return ROLE_OBSTACLE;
    return is_listed(name, trunks ? trunks : "trunk") ? ROLE_TRUNK : ROLE_NONE;
}

static bool check_listed(char *const *names, int count, const char *list, Error *error) {
    while (list) {
        Name name = next_name(&list);
        bool found = false;
        for (int i = 0; i < count; i++)
            found |= is_named(names[i], name);
        if (!found)
            return FAIL(error, "the model has no class named '%.*s'", name.length, name.text);
    }
    return true;
}

bool route_roles(char *const *names, int count, const char *trunks, const char *obstacles, bool blind, RouteRole *roles,
                 Error *error) {
    if (!check_listed(names, count, trunks, error) || !check_listed(names, count, obstacles, error))
        return false;
    bool has[ROLE_OBSTACLE + 1] = {false};
    for (int i = 0; i < count; i++) {
        roles[i] = route_role(names[i], trunks, obstacles);
        has[roles[i]] = true;
    }
    if (!has[ROLE_TRUNK] && trunks)
        return FAIL(error, "'%s' is an obstacle, and cannot be a trunk too", trunks);
    if (!has[ROLE_TRUNK])
        return FAIL(error, "the model has no class named 'trunk'; name the classes that are trunks");
    return has[ROLE_OBSTACLE] || blind ||
           FAIL(error, "the model has no class named 'person' or 'obstacle', so nothing would ever block the route; "
                       "name the classes that are obstacles");
}
