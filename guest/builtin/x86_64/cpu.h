/* The x86-64 side of the built-in guest, on QEMU's microvm. */
#pragma once

#include "machine.h"

/* The local APIC's registers, as indexes of 32-bit words. */
#define APIC ((volatile uint32_t *)0xfee00000)
/* Under QEMU and KVM its timer counts nanoseconds. */
enum { APIC_TIMER_VECTOR = 0x320 / 4, APIC_TIMER_START = 0x380 / 4 };

static inline void out8(uint16_t port, uint8_t value)
{
    __asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port));
}

static inline uint8_t in8(uint16_t port)
{
    uint8_t value = 0;
    __asm__ volatile("inb %1, %0" : "=a"(value) : "Nd"(port));
    return value;
}

/* A page each: all that the CPU reads to deliver an exception, and all that it writes. */
extern char trap_tables[], trap_landing[];

void traps_init(void);
void clock_init(void);
