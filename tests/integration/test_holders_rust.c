/* The holders of Rust's locks, among threads that only look like holders. */
#include "base/array.h"
#include "tests/support/holders.h"

static void holders_of_standard_locks_are_found(void **state)
{
    check_rust_holders(*state, kernel_writes_cores());
}

static void holders_of_parking_lot_are_found(void **state)
{
    static const struct holders_case cases[] = {
        {"mixed", "deadlock", "left:rwlock:right right:mutex:left", false},
        {"relock", "deadlock", "waiter:mutex:waiter", false},
        {"upgrade", "deadlock", "waiter:rwlock:waiter", false},
        {"upgradable", "blocked", "waiter:rwlock:holder", false},
        {"once", "deadlock", "waiter:once:waiter", false},
        {"asleep", "blocked", "waiter:mutex:holder", false},
        {"notified", "blocked", "waiter:mutex:holder condition:mutex:holder", false},
        {"leaked", "blocked", "waiter:mutex:", false},
        {"leaked-notified", "blocked", "waiter:mutex: condition:mutex:", false},
        {"idle", "idle blocked", "", false},
    };
    /* From Debian's copies of the crates, with no network. */
    const char *profile = *state, *target = build_path("fixtures/parked");
    run_ok("cp \"$SOURCE\"/fixtures/programs/parked/* . && mkdir .cargo && printf '%%s\\n' "
           "'source.crates-io.replace-with = \"debian\"' "
           "'source.debian.directory = \"/usr/share/cargo/registry\"' >.cargo/config.toml && "
           "cargo build -q --offline --target-dir '%s' %s && strip -o parked '%s/%s/parked'",
           target, strcmp(profile, "release") == 0 ? "--release" : "", target, profile);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_holders("./parked", &cases[i], kernel_writes_cores());
}

#define BUILD(function, how) HANG_CASE(#function ": " how, function, how)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BUILD(holders_of_standard_locks_are_found, "rustc --edition 2021 -O -C strip=symbols"),
        BUILD(holders_of_standard_locks_are_found, "rustc --edition 2021"),
        BUILD(holders_of_standard_locks_are_found, "rustc --edition 2021 -O -C panic=abort"),
        BUILD(holders_of_parking_lot_are_found, "release"),
        BUILD(holders_of_parking_lot_are_found, "debug"),
    };
    return RUN_TESTS(tests);
}
