/* setjmp and longjmp, without a C library. Clang has the built-in pair only for x86-64. */
#pragma once

#if defined(__x86_64__)

enum { UB_ESCAPE_WORDS = 5 };

#define ub_setjmp(escape) __builtin_setjmp(escape)
#define ub_longjmp(escape) __builtin_longjmp(escape, 1)
/* For a function that is entered by a jump, with the stack pointer as a trap found it. */
#define UB_ALIGNS_ITS_STACK __attribute__((force_align_arg_pointer))

#else

enum { UB_ESCAPE_WORDS = 22 };

__attribute__((returns_twice)) int ub_setjmp(void *escape[UB_ESCAPE_WORDS]);
_Noreturn void ub_longjmp(void *escape[UB_ESCAPE_WORDS]);
#define UB_ALIGNS_ITS_STACK

#endif
