/* What lwIP asks of its platform. */
#pragma once

#include "machine.h"

#define LWIP_NO_CTYPE_H 1
#define LWIP_NO_INTTYPES_H 1
#define LWIP_RAND() ((uint32_t)unibpf_port_random())
#define LWIP_PLATFORM_DIAG(message) (void)0
#define LWIP_PLATFORM_ASSERT(message) panic("lwIP: %s", message)
