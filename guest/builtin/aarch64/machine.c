#include "cpu.h"
#include "device_tree.h"
#include "frames.h"
#include "memory.h"

#include <monocypher.h>

enum { SEED_SIZE = 32 };

extern char image_end[];

static struct ub_span seed;

void machine_log(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *UART = (uint8_t)text[i];
}

void machine_power_off(void)
{
    register uint64_t psci_system_off __asm__("x0") = 0x84000008;
    __asm__ volatile("hvc #0" : : "r"(psci_system_off));
    __builtin_unreachable();
}

/* Many CPUs have no instruction for this, so it is a stream from the seed that QEMU has drawn. */
uint64_t unibpf_port_random(void)
{
    static const uint8_t nonce[8];
    static uint64_t block;
    uint64_t bits = 0;
    crypto_chacha20_djb((uint8_t *)&bits, NULL, sizeof(bits), seed.start, nonce, block++);
    return bits;
}

/* Words each device as QEMU does on x86-64, in the order in which it fills the slots. */
static void name_devices(struct ub_text *command_line)
{
    enum { DEVICE_TYPE = 2 };
    for (unsigned slot = VIRTIO_SLOTS; slot--;) {
        uintptr_t address = VIRTIO_START + slot * VIRTIO_SIZE;
        if (((volatile uint32_t *)address)[DEVICE_TYPE])
            ub_print(command_line, " virtio_mmio.device=512@0x0%lx:%u", address,
                     VIRTIO_FIRST_LINE + slot);
    }
}

void machine_start(void)
{
    static char command_line[4097];
    struct ub_text copy = {.start = command_line, .size = sizeof(command_line) - 1};
    struct ub_span given = device_tree_find(image_ram, "chosen", "bootargs");
    ub_print(&copy, "%s", given.size ? (const char *)given.start : "");
    name_devices(&copy);

    struct ub_span ram = device_tree_find(image_ram, "memory", "reg"); /* its start and size */
    uint64_t size = __builtin_bswap64(ub_eight_bytes(ram.start + 8));
    frames_init((uintptr_t)image_end, ub_min((uintptr_t)image_ram + size, (uint64_t)4 << 30));

    seed = device_tree_find(image_ram, "chosen", "rng-seed");
    if (seed.size < SEED_SIZE)
        panic("the device tree has no rng-seed; QEMU writes one from version 7.1 on");
    interrupts_init();
    clock_init();
    guest_main(command_line);
}
