#include "sampler/unwind/go_rules.h"

#include "sampler/arch/arch.h"

#include <string.h>

static bool is_named(const struct go_frame *frame, const char *name)
{
    return strcmp(frame->function, name) == 0;
}

static void classify(const struct go_frame *frame, struct rule *rule)
{
    /* Go's traceback stops at its signal handler, but ours can go on. gogo takes up the stack of a
     * goroutine that it has yet to resume, so what lies there is no caller. */
    if ((frame->is_outermost && !is_named(frame, "runtime.sigtramp")) || is_named(frame, "gogo"))
        rule->kind = RULE_OUTERMOST;
    else if (frame->switches_stacks)
        rule->kind = RULE_SWITCHES;
    if (is_named(frame, "runtime.asmcgocall") || is_named(frame, "runtime.systemstack") ||
        is_named(frame, "runtime.nanotime1") || is_named(frame, "runtime.walltime") ||
        is_named(frame, "time.now"))
        rule->flags |= RULE_KEEPS_FRAME_CHAIN;
    if (is_named(frame, "runtime.asyncPreempt") || is_named(frame, "runtime.sigpanic"))
        rule->flags |= RULE_INTERRUPTS_CALLER;
}

/* The return address is at the bottom of a frame, and the frame pointer just below it. A call that
 * a signal handler injects has first pushed the link register of the code that it interrupts. */
static void describe_linked_frame(const struct go_frame *frame, enum machine machine,
                                  bool is_return, struct rule *rule)
{
    enum { INJECTED_SIZE = 16 };
    const struct machine_info *info = machine_info(machine);
    arch_of(machine)->entry_rule(machine, rule);
    rule->kind = RULE_TABLE;
    rule->kept = frame->size ? 0 : UINT64_C(1) << info->fp;
    rule->cfa.offset = (int32_t)frame->size;
    if (frame->size) {
        rule->saved_count = 0;
        rule_add_slot(rule, info->pc, info->sp, 0);
        if (is_return)
            rule_add_slot(rule, info->fp, info->sp, -(int64_t)info->word_size);
    }
    classify(frame, rule);
    if (rule->flags & RULE_INTERRUPTS_CALLER) {
        rule_add_slot(rule, arch_of(machine)->link_register, info->sp, frame->size);
        rule->cfa.offset += INJECTED_SIZE;
    }
}

bool go_rule_at(const struct go_table *table, enum machine machine, uint64_t address,
                bool is_return, struct rule *rule)
{
    struct go_frame frame;
    if (!go_frame_at(table, address, &frame))
        return false;
    if (arch_of(machine)->link_register) {
        describe_linked_frame(&frame, machine, is_return, rule);
        return true;
    }
    const struct machine_info *info = machine_info(machine);
    int64_t size = frame.size;
    rule_init(rule, RULE_TABLE, machine, info->sp, size);
    /* In a prologue the slot is not filled yet. */
    if (size && is_return && info->word_size == 8)
        rule_add_slot(rule, info->fp, info->sp, size - info->word_size);
    else if (!size)
        rule->kept = UINT64_C(1) << info->fp;
    classify(&frame, rule);
    return true;
}
