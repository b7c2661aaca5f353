/* The page is made to be passed on, so it holds only the lines around hits, and says so. */
#include "base/message.h"
#include "report/view/html/page.h"
#include "report/view/listing.h"
#include "report/view/view.h"

enum { DEFAULT_CONTEXT = 6, LINE_LENGTH_LIMIT = 400 };

/* Returns how many lines it wrote. */
static size_t write_lines(struct json *json, const struct file_hits *file,
                          const struct source_text *text, int64_t context)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    size_t count = 0;
    json_begin_array(json, "lines");
    for (struct source_region region = {0};
         source_region_next(&region, file, context, text->lines.count);) {
        for (uint64_t number = region.first; number <= region.last; number++, count++) {
            line.length = 0;
            source_text_append_line(text, number, &line);
            page_shorten(&line, LINE_LENGTH_LIMIT);
            json_begin_array(json, NULL);
            json_unsigned(json, NULL, number);
            json_string(json, NULL, buffer_string(&line));
            json_end_array(json);
        }
    }
    json_end_array(json);
    return count;
}

void page_write_sources(struct json *json, const struct view_context *context,
                        const struct line_hits *lines)
{
    int64_t asked = context->settings->context_lines;
    size_t line_count = 0, file_count = 0;
    json_begin_array(json, "files");
    ARRAY_FOR_EACH(file, &lines->files) {
        message_status("reading source %td of %zu", file - lines->files.items + 1,
                       lines->files.count);
        CLEANUP(source_text_deinit) struct source_text text;
        source_text_init(&text, context, file->module, file->recorded_path, SOURCE_FOR_OTHERS);
        json_begin_object(json, NULL);
        page_write_text(json, "path", file->path);
        json_string(json, "note",
                    text.problem
                        ?: text.newer
                           ? "newer than its binary, so hits may stand beside the wrong lines"
                           : "");
        size_t written = write_lines(json, file, &text, asked < 0 ? DEFAULT_CONTEXT : asked);
        json_end_object(json);
        if (written)
            message_verbose("the page holds %zu line%s of %s", written, plural(written),
                            file->path);
        line_count += written;
        file_count += written > 0;
    }
    json_end_array(json);
    message_status_clear();
    if (file_count)
        message_info("the page holds %zu line%s of %zu source file%s; -v names them, --no-source "
                     "leaves them out",
                     line_count, plural(line_count), file_count, plural(file_count));
}
