#pragma once

#include "format/verdict.h"
