#include "sampler/inspect/runtime/jvm/waits.h"

#include "base/text.h"
#include "sampler/inspect/runtime/names.h"

#include <fnmatch.h>

void jvm_wait_begin(const struct jvm_inquiry *wait, enum wait_kind kind, const char *type)
{
    struct finding *finding = wait->finding;
    finding->wait =
        (struct wait_record){.pid = finding->wait.pid, .tid = finding->wait.tid, .kind = kind};
    finding->type.length = finding->object.length = finding->detail.length = 0;
    finding->holders.count = 0;
    finding->only_holders = false;
    finding->may_change = wait_kind_is_lock(kind);
    buffer_append_string(&finding->type, type);
}

void jvm_wait_set_object(const struct jvm_inquiry *wait, uint64_t object)
{
    if (jvm_append_type(wait->vm, object, &wait->finding->object))
        wait->finding->wait.address = object;
}

static bool is_on_stack_of(const struct jvm_inquiry *wait, const struct sampled_thread *sampled,
                           uint64_t thread)
{
    uint64_t base = jvm_word(wait->vm, thread + wait->vm->layout.thread_stack_base);
    return base - sampled->sp < jvm_word(wait->vm, thread + wait->vm->layout.thread_stack_size);
}

/* The JVM knows its threads by the ids of its own pid namespace, but their stacks are the same
 * everywhere. */
static pid_t tid_of(const struct jvm_inquiry *wait, uint64_t thread)
{
    struct jvm *vm = wait->vm;
    pid_t inner =
        as_tid(jvm_u32(vm, jvm_word(vm, thread + vm->layout.thread_os) + vm->layout.os_thread_id));
    const struct sampled_thread *sampled = jvm_find_sampled_thread(wait->threads, inner);
    if (sampled && is_on_stack_of(wait, sampled, thread))
        return inner;
    for (sampled = wait->threads->sampled; sampled; sampled = sampled->hh.next) {
        if (is_on_stack_of(wait, sampled, thread))
            return sampled->tid;
    }
    struct thread_stat stat;
    return inner && !inquiry_in_own_namespace(wait->inquiry) &&
                   target_read_stat(wait->inquiry->target, inner, &stat)
               ? inner
               : 0;
}

bool jvm_wait_add_holder(const struct jvm_inquiry *wait, uint64_t thread)
{
    pid_t tid = thread ? tid_of(wait, thread) : 0;
    if (tid)
        ARRAY_PUSH(&wait->finding->holders, tid);
    return tid;
}

const struct runtime_frame_record *jvm_frame_record(const struct runtime_host *host,
                                                    const struct stack_frame *frame)
{
    return frame->flags & FRAME_RUNTIME ? &host->names->frames.items[frame->address].record : NULL;
}

const char *jvm_wait_find_frame(const struct jvm_inquiry *wait, const char *glob, bool in_library)
{
    size_t plain = strcspn(glob, "*@"); /* fnmatch is slow */
    ARRAY_FOR_EACH(frame, &wait->sampled->frames) {
        const struct runtime_frame_record *record = jvm_frame_record(wait->host, frame);
        if (record && in_library && !record->library)
            break;
        if (record && strncmp(glob, record->function, plain) == 0 &&
            fnmatch(glob, record->function, FNM_NOESCAPE | FNM_EXTMATCH) == 0)
            return record->function;
    }
    return NULL;
}

static const char *innermost_method(const struct jvm_inquiry *wait)
{
    ARRAY_FOR_EACH(frame, &wait->sampled->frames) {
        if (jvm_frame_record(wait->host, frame))
            return jvm_frame_record(wait->host, frame)->function;
    }
    return "";
}

/* Where the threads of a pool or a timer are when they have nothing to do. */
static bool waits_for_work(const struct jvm_inquiry *wait)
{
    static const struct {
        const char *glob;
        bool also_runs_tasks; /* so it counts only with none of the program's frames within it */
    } loops[] = {
        {"java.util.concurrent.ThreadPoolExecutor.getTask", false},
        {"org.apache.tomcat.util.threads.ThreadPoolExecutor.getTask", false},
        {"java.util.concurrent.ForkJoinPool.awaitWork", false},
        {"org.eclipse.jetty.util.thread.*.@(idleJobPoll|reservedWait|waitForTask)", false},
        {"io.netty.util.concurrent.*EventExecutor.takeTask", false},
        {"java.lang.ref.*Queue.remove*", false},
        {"java.util.concurrent.@(ForkJoinPool.runWorker|DelayScheduler.loop)", true},
        {"java.util.TimerThread.mainLoop", true},
    };
    if (wait->finding->wait.kind == WAIT_FUTURE || wait->finding->wait.access == ACCESS_WRITE)
        return false;
    /* A timer that has a task ahead of it may yet wake others. */
    if (wait->inquiry->call->timed &&
        jvm_wait_find_frame(
            wait, "java.util.@(TimerThread|concurrent.@(DelayScheduler|*$DelayedWorkQueue)).*",
            true))
        return false;
    for (size_t i = 0; i < COUNT_OF(loops); i++) {
        if (jvm_wait_find_frame(wait, loops[i].glob, loops[i].also_runs_tasks))
            return true;
    }
    return false;
}

static void explain_purpose(const struct jvm_inquiry *wait)
{
    struct finding *finding = wait->finding;
    if (wait_kind_is_lock(finding->wait.kind) || !(wait->sampled->internal || waits_for_work(wait)))
        return;
    /* A carrier with nothing to do does not show that the virtual threads are well. */
    if (jvm_is_instance(wait->vm, wait->object, "jdk/internal/misc/CarrierThread")) {
        buffer_append_string(&finding->detail, "it carries no virtual thread now, and those that "
                                               "are not mounted cannot be seen");
        return;
    }
    finding->wait.purpose = PURPOSE_WORK;
}

static bool runs_the_program(const struct jvm_inquiry *wait)
{
    ARRAY_FOR_EACH(frame, &wait->sampled->frames) {
        if (jvm_frame_record(wait->host, frame) && !jvm_frame_record(wait->host, frame)->library)
            return true;
    }
    return false;
}

/* As for a compilation, a debugger, or a safepoint in a libjvm.so that has no symbols. */
static void explain_other_block(const struct jvm_inquiry *wait)
{
    struct jvm *vm = wait->vm;
    if (jvm_u32(vm, wait->thread + vm->layout.thread_state) != THREAD_BLOCKED ||
        !runs_the_program(wait))
        return;
    jvm_wait_begin(wait, WAIT_RUNTIME, "the JVM");
    if (!vm->symbols.safepoint_state)
        buffer_append_string(&wait->finding->detail,
                             "libjvm.so has no symbols to tell whether this is a safepoint");
}

static void explain_java_thread(const struct jvm_inquiry *wait)
{
    const char *method = innermost_method(wait);
    bool parks = text_ends_with(method, ".misc.Unsafe.park");
    bool waits = text_starts_with(method, "java.lang.Object.wait");
    bool sleeps = text_starts_with(method, "java.lang.Thread.sleep");
    bool has_monitor = jvm_word(wait->vm, wait->thread + wait->vm->layout.thread_pending_monitor);
    if (jvm_explain_safepoint(wait, parks || waits || sleeps || has_monitor) ||
        wait->finding->wait.kind == WAIT_MUTEX || jvm_explain_monitor(wait))
        return;
    if (parks)
        jvm_explain_park(wait);
    else if (waits)
        jvm_explain_object_wait(wait);
    else if (sleeps)
        jvm_wait_begin(wait, WAIT_SLEEP, "");
    else if (!jvm_explain_initialiser(wait))
        explain_other_block(wait);
}

void jvm_explain_wait(struct jvm_threads *threads, const struct runtime_host *host,
                      const struct inquiry *inquiry)
{
    struct jvm *vm = threads->heap.vm;
    struct jvm_inquiry wait = {inquiry, inquiry->finding,
                               host,    vm,
                               threads, .sampled = jvm_find_sampled_thread(threads, inquiry->tid)};
    if (!wait.sampled || wait.sampled->sp != inquiry->call->sp)
        return;
    jvm_memory_refresh(&vm->memory);
    wait.thread = jvm_thread_with_stack(threads, wait.sampled->sp);
    if (wait.thread) {
        uint64_t passenger = jvm_thread_passenger(vm, wait.thread);
        wait.object = passenger ? passenger : jvm_thread_object(vm, wait.thread);
    }
    if (wait.thread && (wait.sampled->has_java || !wait.sampled->internal) &&
        inquiry->call->shape == SHAPE_FUTEX)
        explain_java_thread(&wait);
    if (inquiry->call->shape == SHAPE_FUTEX || wait.sampled->internal)
        explain_purpose(&wait);
    /* The launcher's wait for the main thread says nothing. */
    if (wait.sampled->internal && inquiry->finding->wait.kind == WAIT_JOIN)
        inquiry->finding->holders.count = 0;
}
