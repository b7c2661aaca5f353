/* Checks of Go support that hold for every version. They use the `go` that is first in PATH, or
 * else the programs in the folder GIVEN_FIXTURES. */
#pragma once

#include "tests/support/hang_report.h"

#define GO_STRIPPED "-ldflags='-s -w'"
#define GO_PIE "-buildmode=pie " GO_STRIPPED
#define GO_EXTERNAL "-buildmode=pie -ldflags='-s -w -linkmode=external'"

/* fixtures/corpus/goroutines.go, with these flags of go build. */
char *go_build_cases(const char *flags);
char *go_build_with_c(const char *source);

/* Each fails unless every goroutine is as in the runtime's own dump, which ends the process. */
void go_check_live(const char *flags);
void go_check_core(const char *flags);
/* Each kind of wait is named, and nothing wakes or stops. */
void go_check_waits(const char *flags);
/* With these options of psample. */
void go_check_switches(const char *options);
