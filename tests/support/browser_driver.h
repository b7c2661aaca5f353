/* What differs between browsers. browser.c builds the rest from these. */
#pragma once

#include "tests/support/browser.h"

enum mouse_action { MOUSE_MOVE, MOUSE_PRESS, MOUSE_RELEASE };

struct browser_key {
    const char *name;      /* as in KeyboardEvent.key */
    int code;              /* as in KeyboardEvent.keyCode */
    const char *webdriver; /* the character that stands for it */
    bool shift, control;
};

/* `link` is what start returned. */
struct browser_driver {
    void *(*start)(void);
    void (*close)(void *link);
    /* These two wait for the load. */
    void (*navigate)(void *link, const char *url);
    void (*reload)(void *link);
    char *(*evaluate)(void *link, const char *script);
    void (*mouse)(void *link, enum mouse_action action, struct point point);
    void (*press)(void *link, const struct browser_key *key);
    void (*type)(void *link, const char *text);
    void (*set_scheme)(void *link, const char *scheme);
    void (*resize)(void *link, int width, int height);
};

/* By a JSON pointer; "" when there is none. */
char *message_field(const char *message, const char *pointer);
/* As a JSON string. */
char *message_quote(const char *text);
