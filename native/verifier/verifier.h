/* The C interface of the verifier crate. src/request.rs describes the JSON. */
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

/* Verifies `size` bytes of instructions on the calling thread, and returns the verdict.
 * `interrupted` is asked every few milliseconds whether to give up. */
char *unibpf_verify(const char *request, const uint8_t *code, size_t size, bool (*interrupted)());
void unibpf_verdict_free(char *verdict);
}
