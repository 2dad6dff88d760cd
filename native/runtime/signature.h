#pragma once

#include "text.h"

/* Whether the last 64 bytes are this key's Ed25519 signature of those before them. It yields. */
bool ub_is_signed(struct ub_span bytes, const uint8_t key[32]);
