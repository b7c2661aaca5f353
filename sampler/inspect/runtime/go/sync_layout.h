/* Offsets in the types of package sync, which are the same from Go 1.18 on. A binary describes only
 * those that the program puts on the heap. */
#pragma once

enum {
    MUTEX_STATE = 0,
    MUTEX_SEMAPHORE = 4,
    RWMUTEX_WRITER_SEMAPHORE = 8, /* it starts with a Mutex, for which writers compete */
    RWMUTEX_READER_SEMAPHORE = 12,
    RWMUTEX_READER_COUNT = 16, /* less 2^30 while a writer has it or waits for it */
    RWMUTEX_READERS_AWAITED = 20,
    GROUP_COUNTER = 4,
    GROUP_SEMAPHORE = 8,
    COND_LOCKER = 0,
    COND_FIRST_WAITER = 32,
    COND_CHECKER = 48,
};

enum { MUTEX_IS_LOCKED = 1 };

/* In the table of an interface value. The methods are in the order of their names. */
enum { INTERFACE_TYPE = 8, INTERFACE_METHODS = 24 };
