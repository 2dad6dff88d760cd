#include "cpu.h"
#include "frames.h"
#include "text.h"

#include <cpuid.h>

enum { SERIAL_PORT = 0x3f8, RAM = 1 };

/* The PVH boot protocol's hvm_start_info. */
struct start_info {
    uint32_t magic, version, flags, module_count;
    uint64_t modules;
    const char *command_line;
    uint64_t acpi;
    const struct region {
        uint64_t start, size;
        uint32_t type, reserved;
    } *regions;
    uint32_t region_count;
};

extern char image_end[];

void machine_log(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        out8(SERIAL_PORT, text[i]);
}

/* A trap with no table to handle it resets the machine, and QEMU is told to exit on that. */
void machine_power_off(void)
{
    static const char no_table[10];
    __asm__ volatile("lidt %0; int3" : : "m"(no_table));
    __builtin_unreachable();
}

uint64_t unibpf_port_random(void)
{
    uint64_t bits = 0;
    __asm__ volatile("1: rdrand %0; jnc 1b" : "=r"(bits) : : "cc");
    return bits;
}

void machine_start(const struct start_info *info)
{
    /* The boot information lies in low memory, which paging_init unmaps. */
    static char command_line[4097];
    struct ub_text copy = {.start = command_line, .size = sizeof(command_line) - 1};
    ub_print(&copy, "%s", info->command_line ? info->command_line : "");
    for (uint32_t i = 0; i < info->region_count; i++) {
        struct region region = info->regions[i];
        if (region.type == RAM && (uintptr_t)image_end - region.start < region.size)
            frames_init((uintptr_t)image_end, region.start + region.size);
    }

    paging_init(0);
    traps_init();
    unsigned registers[4] = {0};
    __get_cpuid(1, &registers[0], &registers[1], &registers[2], &registers[3]);
    if (!(registers[2] & bit_RDRND))
        panic("the CPU has no RDRAND instruction");
    clock_init();
    guest_main(command_line);
}
