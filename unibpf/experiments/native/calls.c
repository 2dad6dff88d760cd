/* Times calls of one small function, whenever a program asks through the helper `time_calls`. */
#include "linux_carrier.h"
#include "runtime.h"
#include "unibpf.h"

__attribute__((noinline, patchable_function_entry(5))) long probed(long value)
{
    __asm__ volatile("" : "+r"(value));
    return value + 1;
}

/* A helper runs while the runtime is busy, and these calls stand for the application's. */
static uint64_t time_calls(uint64_t count, uint64_t b, uint64_t c, uint64_t d, uint64_t e)
{
    ub_set_busy(false);
    uint64_t start = unibpf_port_monotonic_ns();
    for (long done = 0; done < (long)count;)
        done = probed(done);
    uint64_t ns = unibpf_port_monotonic_ns() - start;
    ub_set_busy(true);
    return ns;
}

void unibpf_port_yield(void)
{
}

int main(int count, char **arguments)
{
    static const struct unibpf_helper helper = {"time_calls", "n", time_calls};
    unibpf_add_helper(&helper);
    carrier_serve(arguments[1], NULL);
}
