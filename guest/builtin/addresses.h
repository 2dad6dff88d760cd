/* Hands out ranges of virtual addresses, each followed by an unmapped page. */
#pragma once

#include "port.h"

void *addresses_take(size_t size);
void addresses_give_back(void *start);
