#include "signature.h"

#include "memory.h"
#include "runtime.h"

#include <monocypher-ed25519.h>

enum { STEP = 2048 };

/* crypto_ed25519_check, taken apart so that it can yield. */
bool ub_is_signed(struct ub_span bytes, const uint8_t key[32])
{
    size_t size = bytes.size - UB_SIGNATURE_SIZE;
    const uint8_t *signature = bytes.start + size;
    uint8_t hash[64];
    uint8_t reduced[32];
    crypto_sha512_ctx state;
    crypto_sha512_init(&state);
    crypto_sha512_update(&state, signature, 32);
    crypto_sha512_update(&state, key, UB_KEY_SIZE);
    for (size_t at = 0; at < size; at += STEP, ub_yield())
        crypto_sha512_update(&state, bytes.start + at, ub_min(size - at, STEP));
    crypto_sha512_final(&state, hash);
    crypto_eddsa_reduce(reduced, hash);
    return crypto_eddsa_check_equation(signature, key, reduced) == 0;
}
