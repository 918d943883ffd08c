/* Emulator hooks, built for the host: the same hooks in Python are a hundred times slower. */
#include <stdint.h>

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED
#endif

/* One for each halfword of flash, used where a basic block starts. */
typedef struct {
    uint64_t runs, branches, size;
} block_count;

typedef struct {
    block_count *blocks;
    uint64_t flash_size, start, end, unaligned, first_unaligned;
} counters;

EXPORTED void on_block(void *core, uint64_t address, uint32_t size, counters *c)
{
    (void)core;
    if (address >= c->flash_size) return;
    if (c->end && address != c->end) c->blocks[c->start / 2].branches++;
    c->blocks[address / 2].runs++;
    c->blocks[address / 2].size = size;
    c->start = address;
    c->end = address + size;
}

EXPORTED void on_access(void *core, int kind, uint64_t address, int size, int64_t value, counters *c)
{
    (void)core, (void)kind, (void)value;
    /* The bus is 32 bits wide, so a double word needs only a word's alignment. */
    if (address & (uint64_t)(size - 1) & 3 && !c->unaligned++) c->first_unaligned = c->start;
}
