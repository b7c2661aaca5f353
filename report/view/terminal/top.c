/* --format top: a live view of threads, waits and hot functions. With no terminal, its last screen.
 */
#include "base/clock.h"
#include "report/text/contention.h"
#include "report/view/hang/verdict.h"
#include "report/view/terminal/terminal.h"

#define REDRAW_EVERY (400 * NS_PER_MS)
/* At each step what came before counts for less, so the figures follow the last few seconds. */
#define FADE_EVERY (500 * NS_PER_MS)
#define FADE 0.75
#define LEAST_SHOWN 0.0005

enum {
    PLAIN_COLUMNS = 120,
    PLAIN_ROWS = 50,
    HEADING_ROWS = 6,
    FIXED_COLUMNS = 46,
    NAME_COLUMNS = 15
};

struct function_heat {
    uint32_t function;
    double self, total;
    uint64_t last_sample; /* so that recursion counts once */
};

struct lock_heat {
    double amount;
    uint64_t counted; /* the use's own amount when this was last brought up to date */
};

struct top {
    struct terminal *terminal;
    ARRAY(double) running; /* by thread */
    ARRAY(struct function_heat) functions;
    ARRAY(struct lock_heat) lock_uses;
    double rounds, running_total;
    uint64_t samples;
    int64_t faded, drawn;
};

struct row {
    const struct hang_thread *thread;
    double share;
};

/* What is drawn, and how much room it has. */
struct screen {
    const struct view_context *context;
    FILE *out;
    unsigned columns, rows;
};

static double recent_amount(const struct top *top, const struct profile *profile, size_t use)
{
    struct lock_heat heat =
        use < top->lock_uses.count ? top->lock_uses.items[use] : (struct lock_heat){0};
    return heat.amount + (double)(profile->lock_uses.items[use].amount - heat.counted);
}

static void fade(struct top *top, const struct profile *profile)
{
    ARRAY_EXTEND_TO(&top->lock_uses, profile->lock_uses.count);
    for (size_t i = 0; i < profile->lock_uses.count; i++)
        top->lock_uses.items[i] = (struct lock_heat){recent_amount(top, profile, i) * FADE,
                                                     profile->lock_uses.items[i].amount};
    top->rounds *= FADE;
    top->running_total *= FADE;
    ARRAY_FOR_EACH(running, &top->running)
        *running *= FADE;
    ARRAY_FOR_EACH(heat, &top->functions) {
        heat->self *= FADE;
        heat->total *= FADE;
    }
}

static void count_sample(struct top *top, const struct profile *profile,
                         const struct record_place *place, uint32_t count)
{
    ARRAY_EXTEND_TO(&top->running, profile->threads.count);
    ARRAY_EXTEND_TO(&top->functions, profile->functions.count);
    top->running.items[place->thread] += count;
    top->running_total += count;
    top->samples++;
    for (uint32_t depth = 0; depth < profile->stacks.items[place->stack].frame_count; depth++) {
        uint32_t function = profile_stack_frame(profile, place->stack, depth)->function;
        struct function_heat *heat = &top->functions.items[function];
        heat->function = function;
        heat->self += depth ? 0 : count;
        heat->total += heat->last_sample == top->samples ? 0 : count;
        heat->last_sample = top->samples;
    }
}

static void draw_line(const struct screen *screen, enum style style, const char *text)
{
    fputs(view_style(screen->context, style), screen->out);
    print_clipped(screen->out, text, screen->columns - 1);
    fprintf(screen->out, "%s\n", view_style(screen->context, STYLE_PLAIN));
}

static void draw_heading(const struct screen *screen, const struct top *top,
                         const struct hang *hang)
{
    const struct profile *profile = screen->context->profile;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (hang->threads.count) {
        const struct profile_process *process =
            profile_process_of(profile, hang->threads.items[0].thread);
        buffer_printf(&text, "%s (pid %d): ", process->name, process->pid);
    }
    buffer_printf(&text, "%zu thread%s, %.1f running, watched for %s%s", hang->threads.count,
                  plural(hang->threads.count),
                  top->rounds > 0 ? top->running_total / top->rounds : 0,
                  format_duration(profile->end - profile->begin).text,
                  top->terminal ? "   [q quits, space pauses]" : "");
    draw_line(screen, STYLE_BOLD, buffer_string(&text));
    text.length = 0;
    CLEANUP_FREE char *headline = hang_headline(hang, profile);
    buffer_printf(&text, "%s: %s", verdict_name(hang->verdict), headline);
    if (verdict_is_hang(hang->verdict) ? hang->certainty != CERTAINTY_PROVED
                                       : hang->certainty == CERTAINTY_SUSPECTED)
        buffer_printf(&text, " [%s]", certainty_name(hang->certainty));
    draw_line(screen, verdict_style(hang->verdict), buffer_string(&text));
}

static uint64_t as_amount(double value)
{
    return value > 0 && value < (double)INT64_MAX ? (uint64_t)value : 0;
}

/* Returns the rows that it took. */
static unsigned draw_contention(const struct screen *screen, const struct top *top)
{
    const struct profile *profile = screen->context->profile;
    if (!profile->lock_uses.count)
        return 0;
    double interval =
        (double)profile->recordings.items[profile->recordings.count - 1].header.interval;
    CLEANUP_FREE uint64_t *amounts = mem_zalloc(profile->lock_uses.count, sizeof *amounts);
    for (size_t i = 0; i < profile->lock_uses.count; i++)
        amounts[i] = as_amount(recent_amount(top, profile, i));
    CLEANUP(locks_deinit) struct locks locks;
    locks_init_weighted(&locks, profile, amounts);
    locks.running = as_amount(top->running_total * interval);
    uint64_t duration = as_amount(top->rounds * interval);
    const struct lock_cost *notable = locks_notable(&locks, duration);
    if (!notable)
        return 0;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_append_string(&text, "Contention: ");
    lock_headline(profile, notable, duration, &text);
    draw_line(screen, STYLE_YELLOW, buffer_string(&text));
    return 1;
}

static int compare_rows(const void *left_pointer, const void *right_pointer)
{
    const struct row *left = left_pointer, *right = right_pointer;
    int order = COMPARE(left->thread->verdict, right->thread->verdict);
    if (!order)
        order = COMPARE(right->share, left->share);
    return order ? order : COMPARE(left->thread, right->thread);
}

static void draw_thread(const struct screen *screen, const struct hang *hang, const struct row *row)
{
    const struct profile *profile = screen->context->profile;
    const struct profile_thread *sampled = &profile->threads.items[row->thread->thread];
    const struct profile_frame *frame = hang_own_frame(profile, sampled->last.activity.stack);
    bool is_still = row->thread->still >= NS_PER_SECOND / 10;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    hang_describe_wait(hang, profile, row->thread, &text);
    if (frame)
        buffer_printf(&text, "%s in %s", row->thread->waits ? "," : "",
                      profile_function_of(profile, frame)->name);
    if (profile_names_hosts(profile)) {
        CLEANUP_FREE char *doing = buffer_take(&text);
        buffer_printf(&text, "%s: %s",
                      profile_host_label(profile, profile_process_of(profile, row->thread->thread)),
                      doing);
    }

    fputs(view_style(screen->context, verdict_is_hang(row->thread->verdict)
                                          ? verdict_style(row->thread->verdict)
                                          : STYLE_PLAIN),
          screen->out);
    fprintf(screen->out, "%7d ", sampled->tid);
    print_column(screen->out, sampled->name, NAME_COLUMNS);
    fputc(' ', screen->out);
    print_column(screen->out, (char[]){sampled->last.activity.state, '\0'}, 1);
    fprintf(screen->out, " %6.1f%% %9s  ", row->share * 100,
            is_still ? format_duration(row->thread->still).text : "-");
    if (screen->columns > FIXED_COLUMNS)
        print_clipped(screen->out, buffer_string(&text), screen->columns - FIXED_COLUMNS);
    fprintf(screen->out, "%s\n", view_style(screen->context, STYLE_PLAIN));
}

static void draw_threads(const struct screen *screen, const struct top *top,
                         const struct hang *hang, size_t room)
{
    CLEANUP_ARRAY ARRAY(struct row) rows = {0};
    ARRAY_FOR_EACH(thread, &hang->threads) {
        double share = thread->thread < top->running.count && top->rounds > 0
                           ? top->running.items[thread->thread] / top->rounds
                           : 0;
        ARRAY_PUSH(&rows, (struct row){thread, share < LEAST_SHOWN ? 0 : share > 1 ? 1 : share});
    }
    ARRAY_SORT(&rows, compare_rows);
    fputc('\n', screen->out);
    draw_line(screen, STYLE_BOLD, "    TID NAME            S RUNNING     STILL  WHAT IT DOES");
    size_t shown = rows.count > room ? room - 1 : rows.count;
    for (size_t i = 0; i < shown; i++)
        draw_thread(screen, hang, &rows.items[i]);
    if (shown < rows.count)
        fprintf(screen->out, "        and %zu more\n", rows.count - shown);
}

static int compare_heat(const void *left_pointer, const void *right_pointer)
{
    const struct function_heat *left = left_pointer, *right = right_pointer;
    return left->self != right->self ? COMPARE(right->self, left->self)
                                     : COMPARE(right->total, left->total);
}

static void draw(const struct screen *screen, const struct top *top)
{
    const struct profile *profile = screen->context->profile;
    CLEANUP(hang_deinit) struct hang hang;
    hang_init(&hang, profile);
    CLEANUP_ARRAY ARRAY(struct function_heat) hot = {0};
    ARRAY_FOR_EACH(heat, &top->functions) {
        if (heat->total > LEAST_SHOWN * top->rounds)
            ARRAY_PUSH(&hot, *heat);
    }
    ARRAY_SORT(&hot, compare_heat);

    draw_heading(screen, top, &hang);
    unsigned heading =
        HEADING_ROWS + (verdict_is_hang(hang.verdict) ? 0 : draw_contention(screen, top));
    /* Each table has half of the rows, and whatever the other leaves. */
    size_t room = screen->rows > heading + 2 ? screen->rows - heading : 2;
    size_t for_threads = room - (hot.count < room / 2 ? hot.count : room / 2);
    for_threads = hang.threads.count < for_threads ? hang.threads.count : for_threads;
    draw_threads(screen, top, &hang, for_threads);
    if (!hot.count)
        return;
    fputc('\n', screen->out);
    draw_line(screen, STYLE_BOLD, "   SELF   TOTAL  RUNNING FUNCTION");
    for (size_t i = 0; i < hot.count && i < room - for_threads; i++) {
        const struct profile_function *function = &profile->functions.items[hot.items[i].function];
        CLEANUP_FREE char *line =
            mem_format("%6.1f%% %6.1f%%  %s  [%s]", 100 * hot.items[i].self / top->running_total,
                       100 * hot.items[i].total / top->running_total, function->name,
                       profile->modules.items[function->module].name);
        draw_line(screen, STYLE_PLAIN, line);
    }
}

static void redraw(const struct view_context *context, struct top *top)
{
    CLEANUP_FREE char *text = NULL;
    size_t size;
    struct screen screen = {.context = context, .out = open_memstream(&text, &size)};
    if (!screen.out)
        mem_exhausted();
    terminal_size(top->terminal, &screen.columns, &screen.rows);
    draw(&screen, top);
    fclose(screen.out);
    terminal_show(top->terminal, text);
    top->drawn = clock_monotonic();
}

static struct error *begin(struct view_context *context)
{
    struct top *top = context->state;
    return isatty(fileno(context->out)) ? terminal_create(fileno(context->out), &top->terminal)
                                        : NULL;
}

static struct error *take_record(struct view_context *context, const struct record *record,
                                 const struct record_place *place)
{
    struct top *top = context->state;
    if (record->kind == RECORD_SAMPLE && record->sample.state == 'R' &&
        place->stack != PROFILE_NONE && context->profile->threads.items[place->thread].selected)
        count_sample(top, context->profile, place, record->sample.count - record->sample.waiting);
    if (record->kind != RECORD_ROUND)
        return NULL;
    /* The round before this one is whole. */
    if (top->terminal && top->rounds > 0 && clock_monotonic() - top->drawn >= REDRAW_EVERY)
        redraw(context, top);
    if (record->round.time - top->faded >= FADE_EVERY) {
        top->faded = record->round.time;
        fade(top, context->profile);
    }
    top->rounds += record->round.count;
    return NULL;
}

static struct error *render(struct view_context *context)
{
    struct top *top = context->state;
    terminal_destroy(TAKE(top->terminal));
    draw(&(struct screen){context, context->out, context->width ? context->width : PLAIN_COLUMNS,
                          PLAIN_ROWS},
         top);
    return NULL;
}

static void deinit(void *state)
{
    struct top *top = state;
    terminal_destroy(top->terminal);
    ARRAY_DEINIT(&top->lock_uses);
    ARRAY_DEINIT(&top->running);
    ARRAY_DEINIT(&top->functions);
}

const struct view top_view = {
    .name = "top",
    .help = "a live view of threads, waits and hot functions",
    .flags = VIEW_JUDGES | VIEW_LIVE | VIEW_SAMPLE_RECORDS,
    .state_size = sizeof(struct top),
    .begin = begin,
    .record = take_record,
    .render = render,
    .deinit = deinit,
};
