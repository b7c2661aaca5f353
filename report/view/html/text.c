#include "base/text.h"
#include "report/view/html/page.h"

void page_write_text(struct json *json, const char *key, const char *text)
{
    CLEANUP_FREE char *printable = text_printable(text);
    json_string(json, key, printable);
}

void page_shorten(struct buffer *text, size_t limit)
{
    if (text->length <= limit)
        return;
    text->length = limit;
    for (int i = 0; i < 3 && (text->data[text->length] & 0xc0) == 0x80; i++)
        text->length--;
    buffer_append_string(text, "…");
}
