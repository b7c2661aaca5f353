#include "report/view/hang/verdict.h"

#include "report/view/hang/tasks.h"

#include "base/text.h"
#include "format/missing.h"
#include "report/text/fleet.h"
#include "report/text/short_name.h"
#include "report/view/hang/fleet.h"
#include "report/view/hang/stack.h"

enum { CYCLES_SHOWN = 5, MEMBERS_SHOWN = 12, ROOTS_SHOWN = 3, OTHERS_SHOWN = 3, QUEUES_SHOWN = 4 };

struct printer {
    const struct view_context *context;
    const struct profile *profile;
    const struct hang *hang;
    FILE *out;
};

enum style verdict_style(enum verdict verdict)
{
    return verdict < VERDICT_STOPPED  ? STYLE_RED
           : verdict_is_hang(verdict) ? STYLE_YELLOW
                                      : STYLE_GREEN;
}

/* Prints the text as a line, and empties it. */
static void print_line(const struct printer *printer, int indent, enum style style,
                       struct buffer *text)
{
    bool styled = style != STYLE_PLAIN;
    fprintf(printer->out, "%*s%s", indent, "", styled ? view_style(printer->context, style) : "");
    print_text(printer->out, buffer_string(text));
    fprintf(printer->out, "%s\n", styled ? view_style(printer->context, STYLE_PLAIN) : "");
    text->length = 0;
}

static const char *call_of(const struct hang *hang, const struct hang_thread *thread)
{
    return hang->fleet ? hang->fleet->calls[thread->thread] : NULL;
}

static bool same_object(const struct hang_thread *left, const struct hang_thread *right)
{
    return left->wait.kind == right->wait.kind &&
           strcmp(left->object ? left->object : "", right->object ? right->object : "") == 0;
}

/* Only the locks that someone waits for can be known. */
static void print_held_locks(const struct printer *printer, uint32_t index)
{
    const struct hang_thread *seen[QUEUES_SHOWN];
    size_t count = 0;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    ARRAY_FOR_EACH(waiter, &printer->hang->threads) {
        bool is_new =
            waiter->next == index && wait_kind_is_lock(waiter->wait.kind) && count < QUEUES_SHOWN;
        for (size_t i = 0; is_new && i < count; i++)
            is_new = !same_object(seen[i], waiter);
        if (!is_new)
            continue;
        buffer_append_string(&text, count ? ", " : "holds ");
        hang_name_object(waiter, &text);
        seen[count++] = waiter;
    }
    if (count)
        print_line(printer, 6, STYLE_PLAIN, &text);
}

static void print_thread(const struct printer *printer, uint32_t index)
{
    const struct profile *profile = printer->profile;
    const struct hang_thread *thread = &printer->hang->threads.items[index];
    CLEANUP(buffer_deinit) struct buffer text = {0};
    hang_name_thread(profile, thread, &text);
    if (profile->threads.items[thread->thread].runtime_state)
        buffer_printf(&text, ", %s", profile->threads.items[thread->thread].runtime_state);
    print_line(printer, 2, STYLE_BOLD, &text);
    print_held_locks(printer, index);
    hang_describe_wait(printer->hang, profile, thread, &text);
    if (thread->verdict == VERDICT_SPINNING && profile->threads.items[thread->thread].spin.since)
        buffer_append_string(
            &text,
            profile->threads.items[thread->thread].spin.repeats
                ? ", and its registers keep taking the same values"
                : " in one small loop; its registers change, so it may be a long computation");
    if (thread->verdict == VERDICT_UNINTERRUPTIBLE && thread->wait.wchan)
        buffer_printf(&text, " (kernel: %s)", thread->wait.wchan);
    print_line(printer, 6, STYLE_PLAIN, &text);
    if (thread->waits && thread->wait.detail) {
        buffer_append_string(&text, thread->wait.detail);
        print_line(printer, 6, STYLE_PLAIN, &text);
    }
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    const struct profile_frame *frame =
        thread == printer->hang->crashed ? hang_crash_frame(printer->hang, profile)
        : call_of(printer->hang, thread) ? hang_own_frame(profile, sampled->call.stack)
                                         : hang_own_frame(profile, sampled->last.activity.stack);
    if (!frame)
        return;
    buffer_append_string(&text, "in ");
    short_frame_label(profile, frame, &text);
    print_line(printer, 6, STYLE_PLAIN, &text);
    hang_print_source_line(printer->context, frame);
}

static void print_circle(const struct printer *printer, uint32_t first)
{
    size_t count = 0;
    uint32_t index = first;
    do {
        if (count++ < MEMBERS_SHOWN)
            print_thread(printer, index);
        index = printer->hang->threads.items[index].next;
    } while (index != first);
    if (count > MEMBERS_SHOWN)
        fprintf(printer->out, "  and %zu more in this cycle\n", count - MEMBERS_SHOWN);
}

static void explain_doubt(const struct printer *printer, uint32_t first)
{
    const char *reason =
        "another thread, another process or a signal could still end one of the waits";
    uint32_t index = first;
    do {
        const struct hang_thread *thread = &printer->hang->threads.items[index];
        if (thread->wait.timed) {
            reason = "one of the waits has a timeout";
            break;
        }
        if (hang_thread_is_joined(thread)) {
            reason = "the hosts were not seen at one instant, a socket may have a timeout,\n  and "
                     "which thread owes an answer is inferred";
            break;
        }
        if (thread->wait.kind == WAIT_SOCKET)
            reason = "a socket may have a timeout, which cannot be seen from outside";
        else if (thread->wait.unseen)
            reason = "a process that was not seen could still end one of the waits";
        index = thread->next;
    } while (index != first);
    fprintf(printer->out, "  Not called a deadlock: %s.\n", reason);
}

struct queue {
    const struct hang_thread *first;
    size_t count;
};

/* The threads whose chains end at the root, by what each waits for. */
static void print_queues(const struct printer *printer, uint32_t root)
{
    struct queue queues[QUEUES_SHOWN];
    size_t count = 0, others = 0;
    ARRAY_FOR_EACH(thread, &printer->hang->threads) {
        if (thread->root != root || thread == &printer->hang->threads.items[root] ||
            call_of(printer->hang, thread))
            continue;
        size_t i = 0;
        while (i < count &&
               !(same_object(queues[i].first, thread) && queues[i].first->next == thread->next &&
                 queues[i].first->wait.access == thread->wait.access))
            i++;
        if (i == count && count < QUEUES_SHOWN)
            queues[count++] = (struct queue){thread, 0};
        if (i < count)
            queues[i].count++;
        else
            others++;
    }
    CLEANUP(buffer_deinit) struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_append_string(&text, "<- ");
        if (queues[i].count == 1)
            hang_name_thread(printer->profile, queues[i].first, &text);
        else
            buffer_printf(&text, "%zu threads: each", queues[i].count);
        buffer_append_char(&text, ' ');
        hang_describe_wait(printer->hang, printer->profile, queues[i].first, &text);
        print_line(printer, 2, STYLE_PLAIN, &text);
    }
    if (others)
        fprintf(printer->out, "  <- and %zu more\n", others);
}

/* The longest chain to the root that passes from one recording to another, from its far end. */
static bool print_joined_chain(const struct printer *printer, uint32_t root)
{
    const struct hang *hang = printer->hang;
    uint32_t start = PROFILE_NONE;
    size_t longest = 0;
    for (uint32_t i = 0; hang->fleet && i < hang->threads.count; i++) {
        size_t length = 0;
        bool is_joined = false;
        uint32_t at = hang->threads.items[i].root == root ? i : PROFILE_NONE;
        for (; at != root && at != PROFILE_NONE && length < MEMBERS_SHOWN &&
               !call_of(hang, &hang->threads.items[at]);
             length++) {
            is_joined |= hang_thread_is_joined(&hang->threads.items[at]);
            at = hang->threads.items[at].next;
        }
        if (at == root && is_joined && length > longest) {
            longest = length;
            start = i;
        }
    }
    if (start == PROFILE_NONE)
        return false;
    if (hang->threads.items[root].verdict == VERDICT_DEADLOCK)
        fputc('\n', printer->out);
    for (uint32_t at = start; at != root; at = hang->threads.items[at].next)
        print_thread(printer, at);
    bool is_shown = hang->threads.items[root].verdict == VERDICT_DEADLOCK;
    if (!is_shown)
        print_thread(printer, root);
    fprintf(printer->out, "  %s. Which thread owes an answer is inferred.\n",
            is_shown ? "That is behind the cycle above" : "Each waits for the next");
    return true;
}

static void print_root(const struct printer *printer, uint32_t index)
{
    const struct hang_thread *root = &printer->hang->threads.items[index];
    fputc('\n', printer->out);
    if (root->root == index && root->next != PROFILE_NONE) {
        print_circle(printer, index);
        explain_doubt(printer, index);
        return;
    }
    if (print_joined_chain(printer, index))
        return;
    print_thread(printer, index);
    print_queues(printer, index);
}

/* Many hosts may have one fault. It is shown once, and the groups say who else has it. */
static bool is_new_fault(const struct printer *printer, struct interner *shown, uint32_t index)
{
    enum { FLEET_FAULTS_SHOWN = 2 };
    if (!printer->hang->fleet)
        return true;
    const struct profile *profile = printer->profile;
    const struct hang_thread *thread = &printer->hang->threads.items[index];
    const struct profile_frame *frame =
        hang_own_frame(profile, profile->threads.items[thread->thread].last.activity.stack);
    const uint64_t key[] = {frame ? frame->function : PROFILE_NONE, thread->verdict};
    bool added;
    return intern(shown, key, sizeof key, &added) < FLEET_FAULTS_SHOWN && added;
}

static void print_faults(const struct printer *printer)
{
    const struct hang *hang = printer->hang;
    CLEANUP(interner_deinit) struct interner faults = {0};
    for (size_t i = 0, shown = 0; i < hang->cycles.count && shown < CYCLES_SHOWN; i++) {
        const struct hang_list *cycle = &hang->cycles.items[i];
        if (!is_new_fault(printer, &faults, cycle->items[0]))
            continue;
        fputc('\n', printer->out);
        print_circle(printer, cycle->items[0]);
        for (size_t j = 0; j < cycle->count && j < MEMBERS_SHOWN; j++) {
            if (print_joined_chain(printer, cycle->items[j]))
                break;
        }
        shown++;
    }
    size_t shown = 0;
    for (uint32_t i = 0; i < hang->threads.count && shown < OTHERS_SHOWN; i++) {
        const struct hang_thread *thread = &hang->threads.items[i];
        bool alone = thread->verdict == VERDICT_SPINNING ||
                     thread->verdict == VERDICT_UNINTERRUPTIBLE ||
                     (hang->verdict == VERDICT_PROGRESS && !hang->fleet &&
                      hang_never_paused(printer->profile, thread));
        if (alone && !thread->behind && is_new_fault(printer, &faults, i)) {
            print_root(printer, i);
            shown++;
        }
    }
    shown = 0;
    for (size_t i = 0; i < hang->roots.count && shown < ROOTS_SHOWN; i++) {
        if (!is_new_fault(printer, &faults, hang->roots.items[i]))
            continue;
        print_root(printer, hang->roots.items[i]);
        shown++;
    }
    if (hang->verdict == VERDICT_IDLE && hang->doubted && !doubt_hides_thread(hang->doubted->doubt))
        print_root(printer, (uint32_t)(hang->doubted - hang->threads.items));
}

static void print_core_remarks(const struct printer *printer)
{
    const struct hang *hang = printer->hang;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    fputc('\n', printer->out);
    if (hang->core->signal && !hang->crashed) {
        buffer_append_string(&text, "The core was made when ");
        hang_describe_signal(hang, &text);
        buffer_append_char(&text, '.');
        print_line(printer, 0, STYLE_PLAIN, &text);
    }
    fputs("A core is one instant. It holds no durations, descriptors, thread names or other "
          "processes.\n",
          printer->out);
    if (hang->verdict == VERDICT_BLOCKED && hang->certainty == CERTAINTY_SUSPECTED)
        fputs("So this may be a hang, or a wait that was about to end.\n", printer->out);
    ARRAY_FOR_EACH(note, &printer->profile->notes) {
        if (!hang_note_is_of_core(note))
            continue;
        buffer_append_string(&text, note->text);
        print_line(printer, 0, STYLE_YELLOW, &text);
    }
}

static void print_crash(const struct printer *printer)
{
    const struct hang *hang = printer->hang;
    fprintf(printer->out, "%s%sCrash:%s ", view_style(printer->context, STYLE_BOLD),
            view_style(printer->context, STYLE_RED), view_style(printer->context, STYLE_PLAIN));
    CLEANUP_FREE char *headline = hang_crash_headline(hang, printer->profile);
    print_text(printer->out, headline);
    fputs(".\n\n", printer->out);
    print_thread(printer, (uint32_t)(hang->crashed - hang->threads.items));
}

static void print_remarks(const struct printer *printer)
{
    const struct hang *hang = printer->hang;
    bool is_frozen = false, infers_holder = false;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        is_frozen |= thread->symptom && thread->symptom->kind == SYMPTOM_FROZEN;
        infers_holder |= thread->verdict == VERDICT_DEADLOCK && thread->wait.holders_inferred;
    }
    if (is_frozen)
        fputs("\nA frozen process goes on once its cgroup is thawed, as by docker unpause or "
              "systemctl thaw.\n",
              printer->out);
    else if (hang->verdict == VERDICT_STOPPED)
        fputs("\nA process stopped by a signal goes on after: kill -CONT PID\n", printer->out);
    if (hang->verdict == VERDICT_BLOCKED && !hang->tasks_decide && hang->roots.count &&
        hang->threads.items[hang->roots.items[0]].unwakeable)
        fputs("\nEvery thread waits for another with no timeout, so only a signal can wake this "
              "process.\nLook for a lost wake-up, or a deadlock on locks that record no owner.\n",
              printer->out);
    if (hang->verdict == VERDICT_DEADLOCK && hang->certainty != CERTAINTY_PROVED &&
        !hang->tasks_decide && infers_holder)
        fputs("\nInferred, not proved: a holder marked so is not recorded by its lock, and was "
              "worked out\nfrom what the threads are doing.\n",
              printer->out);
    if (hang->verdict == VERDICT_BLOCKED && hang->certainty == CERTAINTY_SUSPECTED && !hang->core &&
        !hang->ended)
        fputs("\nThis has lasted as long as psample looked, and may yet end. To look for longer, "
              "add -d 15.\n",
              printer->out);
    if (hang->unseen_runtime.problem) {
        fprintf(printer->out,
                "\nNot seen: the frames and locks of %s: ", hang->unseen_runtime.name);
        print_text(printer->out, hang->unseen_runtime.problem);
        fputs(".\n", printer->out);
    }
    if (hang->core) {
        print_core_remarks(printer);
        return;
    }
    bool any_waits = false, any_busy = false;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        any_waits |= thread->waits;
        any_busy |= hang_never_paused(printer->profile, thread);
    }
    if (hang->verdict == VERDICT_PROGRESS && any_busy && !hang->fleet)
        fputs("\nIf that should have finished by now, it may be an endless loop on changing data.\n"
              "A profile shows the whole loop: psample -d 10 -p PID && psample-report\n",
              printer->out);
    ARRAY_FOR_EACH(note, &printer->profile->notes) {
        if (missing_evidence_of(note->topic) && note->text) {
            fputs("\nMissing evidence: ", printer->out);
            print_text(printer->out, note->text);
            fputs(".\n", printer->out);
        }
        if (!verdict_is_hang(hang->verdict) && strcmp(note->topic, NOTE_CHILDREN_LEFT_OUT) == 0)
            fputs("\nIt has child processes, which may be where the trouble is. Add -f to look at "
                  "them too.\n",
                  printer->out);
    }
    if (hang_describe_unseen(hang) && !hang->tasks_decide)
        fprintf(printer->out,
                "\nNot seen: %s.\nOne of them may also hold a pipe, socket or lock named here.\n",
                hang_describe_unseen(hang));
    if (!hang->has_evidence && any_waits)
        fputs(
            "\nThis recording does not say who holds what, so the verdict rests on stacks alone.\n"
            "For owners and deadlocks, run: psample --dump -p PID\n",
            printer->out);
    if (hang->ended && !hang->fleet)
        fputs("\nThe process ended during the recording. This is how it was last seen.\n",
              printer->out);
}

void hang_print_verdict(const struct view_context *context, const struct hang *hang)
{
    const struct printer printer = {context, context->profile, hang, context->out};
    if (hang->crashed) {
        print_crash(&printer);
        if (!verdict_is_hang(hang->verdict)) {
            print_core_remarks(&printer);
            return;
        }
        fputc('\n', printer.out);
    }
    bool doubtful = !verdict_is_hang(hang->verdict) && hang->certainty == CERTAINTY_SUSPECTED;
    enum style style = doubtful ? STYLE_CYAN : verdict_style(hang->verdict);
    fprintf(printer.out, "%s%s%s:%s ", view_style(context, STYLE_BOLD), view_style(context, style),
            hang_title(hang), view_style(context, STYLE_PLAIN));
    CLEANUP_FREE char *headline = hang_headline(hang, context->profile);
    print_text(printer.out, headline);
    if (verdict_is_hang(hang->verdict) && hang->certainty != CERTAINTY_PROVED)
        fprintf(printer.out, " [%s]", certainty_name(hang->certainty));
    fputs(".\n", printer.out);
    if (hang->tasks_decide)
        tasks_print_findings(context, &hang->tasks);

    print_faults(&printer);
    if (!hang->tasks_decide)
        tasks_print_findings(context, &hang->tasks);
    if (hang->fleet)
        fleet_print_gaps(context, hang);
    print_remarks(&printer);
}
