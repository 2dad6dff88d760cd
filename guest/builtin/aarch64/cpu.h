/* The arm64 side of the built-in guest, on QEMU's virt. */
#pragma once

#include "machine.h"

/* Where the board has its devices. */
#define GIC ((volatile uint32_t *)0x08000000)
#define GIC_2_CPU ((volatile uint32_t *)0x08010000)
#define GIC_3_CPU ((volatile uint32_t *)0x080a0000)
#define UART ((volatile uint32_t *)0x09000000)
#define REAL_TIME_CLOCK ((volatile uint32_t *)0x09010000)
enum { VIRTIO_START = 0x0a000000, VIRTIO_SIZE = 512, VIRTIO_SLOTS = 32, VIRTIO_FIRST_LINE = 48 };
/* The device tree lies at the start of RAM, in fewer bytes than this. */
enum { DEVICE_TREE_SIZE = 512 << 10 };

#define READ_REGISTER(name)                                                                        \
    ({                                                                                             \
        uint64_t found = 0;                                                                        \
        __asm__ volatile("isb; mrs %0, " #name : "=r"(found));                                     \
        found;                                                                                     \
    })
#define WRITE_REGISTER(name, value)                                                                \
    __asm__ volatile("msr " #name ", %0; isb" : : "r"((uint64_t)(value)) : "memory")

/* Of an exception's syndrome. */
enum { WRITE_ACCESS = 1 << 6 };

static inline unsigned class_of(uint64_t syndrome)
{
    return syndrome >> 26 & 63;
}

extern const uint8_t image_ram[];

void interrupts_init(void);
void clock_init(void);
/* Has the timer's interrupt come after this long, or with FOR_EVER, not at all. */
void clock_set_alarm(uint64_t ns);
