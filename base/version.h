#pragma once

#define PSAMPLE_VERSION "0.1.0"
