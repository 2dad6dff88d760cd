/* Macros that hold a program in the shape that a test needs. */
#pragma once

#include <unibpf/bpf.h>

#define PACKET __u8 *at = (__u8 *)(long)ctx->data, *end = (__u8 *)(long)ctx->data_end
/* Keeps clang from reasoning about a value. */
#define HIDE(value) asm volatile("" : "+r"(value))
