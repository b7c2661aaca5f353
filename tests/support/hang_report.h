/* For tests of the hang report. Everything returned here is freed by hang_report_teardown. */
#pragma once

#include "tests/support/test.h"

#include <json-c/json.h>

#define HANG_TEST(function) \
    cmocka_unit_test_setup_teardown(function, test_setup, hang_report_teardown)
#define HANG_CASE(name, function, pointer)                                  \
    {                                                                       \
        name, function, test_setup, hang_report_teardown, (void *)(pointer) \
    }
int hang_report_teardown(void **state);

/* Returns once the process and its descendants are all blocked, and none is about to run. */
void await_quiet(pid_t pid);
/* Returns once the process has used another 50 ms of processor time. */
void await_computing(pid_t pid);
/* Starts a command, and waits for its line "ready" and then for quiet. */
PRINTF_LIKE(1) struct child *start_hung(const char *format, ...);

json_object *report_parse(const char *text);
/* psample --dump --json */
json_object *report_dump(pid_t pid);
/* The same in two steps, so that several looks can be taken at once. */
struct child *report_start(pid_t pid);
json_object *report_finish(struct child *dump);

/* By a path such as "waits_for.kind". Text is "null" for what is missing. */
json_object *report_value(json_object *object, const char *path);
const char *report_text(json_object *object, const char *path);
/* The first thread with this name. */
json_object *report_thread(json_object *report, const char *name);

/* Each shows the whole report when it fails. */
void assert_verdict(json_object *report, const char *verdict);
/* The holder is a thread's name, or NULL for none. */
void assert_waits(json_object *report, const char *name, const char *kind, const char *holder);
void assert_only_cycle(json_object *report, const char *first, const char *second);
/* For a cycle whose proof needs a survey of all processes: it is one only in a whole view. */
void assert_surveyed_cycle(json_object *report, const char *first, const char *second);
