/* A JVM's layout, code, heap and stack, all arbitrary. */
#include "tests/support/jvm_exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    exercise_jvm(data, size);
    return 0;
}
