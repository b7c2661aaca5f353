/* `cp new.so old.so` truncates and rewrites a file that we may have mapped. */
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

/* The ELF header, the last section header and the build-id: cheap enough for every lookup. */
static inline struct cursor sealed_part(const struct image *image, size_t part)
{
    size_t total = image->info.file_size, size = total < SEALED_SIZE ? total : SEALED_SIZE;
    return part == 2 ? image->build_id_bytes
                     : (struct cursor){image->contents + (part ? total - size : 0), size, false};
}

void image_seal(struct image *image)
{
    for (size_t part = 0; part < COUNT_OF(image->seal); part++) {
        struct cursor bytes = sealed_part(image, part);
        image->seal[part] = arena_copy(&image->arena, bytes.next, bytes.left);
    }
}

bool image_has_changed(const struct image *image)
{
    for (size_t part = 0; image->mapped && part < COUNT_OF(image->seal); part++) {
        struct cursor bytes = sealed_part(image, part);
        if (bytes.left && memcmp(bytes.next, image->seal[part], bytes.left) != 0)
            return true;
    }
    return false;
}
