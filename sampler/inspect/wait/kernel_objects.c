/* Waits for a System V semaphore, for several futexes at once, and for io_uring. */
#include "sampler/inspect/wait/inquiry.h"

#include <inttypes.h>
#include <linux/io_uring.h>
#include <sys/sem.h>

enum { OPERATION_LIMIT = 64, FUTEXES_LISTED = 8, FUTEX_VECTOR_LIMIT = 128 };

void inquire_sysv_semaphore(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    const struct wait_call *call = inquiry->call;
    finding->wait.kind = WAIT_SEMAPHORE;
    finding->wait.shared = finding->may_change = true;
    buffer_append_string(&finding->type, "System V");
    buffer_printf(&finding->object, "set %d", (int)call->subject);

    struct sembuf operations[OPERATION_LIMIT];
    size_t count = (uint32_t)call->arguments[2];
    if (!count || count > OPERATION_LIMIT ||
        !inquiry_read(inquiry, call->arguments[1], operations, count * sizeof *operations))
        return;
    const struct sembuf *blocking = operations;
    while (blocking < operations + count - 1 && blocking->sem_op > 0)
        blocking++;
    buffer_printf(&finding->detail, "it waits for semaphore %u of the set to %s", blocking->sem_num,
                  blocking->sem_op ? "be raised" : "reach zero");
    pid_t last = inquiry_sees_host(inquiry)
                     ? inquiry->host->last_semaphore_user(inquiry->target, (int32_t)call->subject,
                                                          blocking->sem_num)
                     : 0;
    /* Only a lock is undone when its taker ends. Otherwise it may count work. */
    bool is_lock = blocking->sem_op < 0 && blocking->sem_flg & SEM_UNDO;
    struct thread_stat stat;
    if (!last && is_lock && inquiry->host) {
        buffer_append_string(&finding->detail, "; who changed it last could not be read");
        finding->wait.purpose = PURPOSE_RESULT;
    }
    if (!last)
        return;
    bool lives = inquiry->host->read_stat_of(last, &stat) && stat.state != 'Z';
    bool is_own = last == inquiry->target->pid;
    if (is_own)
        buffer_append_string(&finding->detail, "; this process changed it last");
    else
        buffer_printf(&finding->detail, "; process %d changed it last%s", last,
                      lives ? "" : ", and has ended");
    if (lives && !is_own && is_lock) {
        inquiry_add_process(inquiry, last);
        finding->wait.holders_inferred = true;
        finding->wait.purpose = PURPOSE_RESULT;
    }
}

void inquire_futex_vector(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    struct {
        uint64_t expected, address;
        uint32_t flags, reserved;
    } waiters[FUTEX_VECTOR_LIMIT];
    enum { PRIVATE_FLAG = 128 };
    size_t count = (uint32_t)inquiry->call->arguments[1];
    finding->wait.kind = WAIT_FUTEX;
    if (!count || count > FUTEX_VECTOR_LIMIT ||
        !inquiry_read(inquiry, inquiry->call->subject, waiters, count * sizeof *waiters))
        return;
    finding->wait.address = waiters[0].address;
    if (count > 1)
        buffer_printf(&finding->detail, "any of %zu futexes would wake it:", count);
    for (size_t i = 0; i < count; i++) {
        finding->wait.shared |= !(waiters[i].flags & PRIVATE_FLAG);
        if (count > 1 && i < FUTEXES_LISTED)
            buffer_printf(&finding->detail, " 0x%" PRIx64, waiters[i].address);
    }
    buffer_append_string(&finding->detail, count > FUTEXES_LISTED ? " and more" : "");
}

static const char *name_request(int32_t opcode)
{
    switch (opcode) {
    case IORING_OP_READ:
    case IORING_OP_READV:
    case IORING_OP_READ_FIXED:
    case IORING_OP_RECV:
    case IORING_OP_RECVMSG:
        return "read";
    case IORING_OP_WRITE:
    case IORING_OP_WRITEV:
    case IORING_OP_WRITE_FIXED:
    case IORING_OP_SEND:
    case IORING_OP_SENDMSG:
        return "write";
    case IORING_OP_ACCEPT:
        return "accept";
    case IORING_OP_CONNECT:
        return "connect";
    case IORING_OP_POLL_ADD:
        return "poll";
    default:
        return "other";
    }
}

void inquire_ring(const struct inquiry *inquiry)
{
    static const char *const names[] = {"read", "write", "accept", "connect", "poll", "other"};
    struct finding *finding = inquiry->finding;
    finding->wait.kind = WAIT_RING;
    /* Its timeout may be one of the requests, and a registered ring has no descriptor. */
    enum { REGISTERED_RING = 1 << 4 };
    finding->wait.has_fd = !(inquiry->call->arguments[3] & REGISTERED_RING);
    finding->wait.fd = finding->wait.has_fd ? (int32_t)inquiry->call->subject : 0;
    CLEANUP_ARRAY struct id_array opcodes = {0};
    if (inquiry_sees_host(inquiry) && finding->wait.has_fd)
        inquiry->host->list_ring_requests(inquiry->target, finding->wait.fd, &opcodes);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        size_t count = 0;
        ARRAY_FOR_EACH(opcode, &opcodes)
            count += strcmp(name_request(*opcode), names[i]) == 0;
        if (count)
            buffer_printf(&finding->detail, "%s %zu %s",
                          finding->detail.length ? "," : "requests that wait for a descriptor:",
                          count, names[i]);
    }
}
