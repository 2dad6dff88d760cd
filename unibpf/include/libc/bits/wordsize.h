/* The host's C library takes any processor that it does not know for a 32-bit one. */
#define __WORDSIZE 64
#define __WORDSIZE_TIME64_COMPAT32 0
