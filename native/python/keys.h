/* Hardware isolation in this process. */
#pragma once

#include <signal.h>

/* Lets this thread reach exposed memory, which a thread that is older than the key cannot. */
void keys_admit_thread(void);
/* The handler of SIGSEGV. It takes the rights to its own stack, and goes on to on_fault. */
void keys_on_fault(int number, siginfo_t *info, void *context);
void on_fault(int number, siginfo_t *info, void *context);
