/* The host view of a live target, from /proc. */
#pragma once

#include "sampler/target/host_view.h"

extern const struct host_view live_host_view;
