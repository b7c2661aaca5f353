/* Evidence of what blocked threads wait for. */
#pragma once

#define WAIT_RECORD_KINDS(X)
