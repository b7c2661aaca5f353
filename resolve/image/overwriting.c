/* `cp new.so old.so` truncates and rewrites a file that we may have mapped. */
#include "base/hash.h"
#include "resolve/image/internal.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SEALED_SIZE = 64 };

static void supply_zeros(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    size_t size = (size_t)getpagesize();
    void *page = (void *)((uintptr_t)info->si_addr & ~(size - 1));
    if (info->si_code != BUS_ADRERR ||
        mmap(page, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
            MAP_FAILED) {
        signal(number, SIG_DFL);
        raise(number);
    }
    errno = saved;
}

void image_survive_truncation(void)
{
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = supply_zeros, .sa_flags = SA_SIGINFO},
              NULL);
}

/* The ELF header, the build-id and the last section header: cheap enough for every lookup. */
uint64_t image_seal(const struct image *image)
{
    size_t total = image->info.file_size, size = total < SEALED_SIZE ? total : SEALED_SIZE;
    uint64_t seal =
        hash_bytes(image->contents, size) + 3 * hash_bytes(image->contents + total - size, size);
    struct cursor id = image->build_id_bytes;
    return id.left ? seal ^ hash_bytes(id.next, id.left) : seal;
}

bool image_has_changed(const struct image *image)
{
    return image->mapped && image_seal(image) != image->seal;
}
