#include "tests/support/test.h"

#include "report/text/short_name.h"

#define LONG "std::basic_string<char, std::char_traits<char>, std::allocator<char> >"

static void long_names_lose_their_arguments(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"Cache<int>::get", "Cache<int>::get"},
        {"Cache<" LONG " >::get", "Cache<...>::get"},
        {"Log<" LONG " >::operator<<", "Log<...>::operator<<"},
        {"Handle<" LONG " >::operator->", "Handle<...>::operator->"},
        {"(anonymous namespace)::Job<" LONG " >::operator()",
         "(anonymous namespace)::Job<...>::operator()"},
        {"<app::Pool<alloc::boxed::Box<dyn Fn() -> alloc::string::String>> as app::Run>::run",
         "<app::Pool<...> as app::Run>::run"},
        {"parse(char const*, unsigned long, void (*)(char const*, unsigned long))", "parse(...)"},
        {"unbalanced<" LONG, "unbalanced<" LONG},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer name = {0};
        append_short_name(&name, cases[i][0]);
        assert_string_equal(test_own(buffer_take(&name)), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(long_names_lose_their_arguments)};
    return RUN_TESTS(tests);
}
