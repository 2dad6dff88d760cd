/* For lwIP's fs_open: reports each page that was asked for and is not there. */
#include <unibpf/tracing.h>

SEC("tracer/return")
int BPF_PROBE(missing_pages, void *file, const char *name)
{
    char path[64];
    if ((signed char)PT_REGS_RC(ctx) && bpf_probe_read_kernel_str(path, sizeof(path), name) > 0)
        bpf_printk("%s is missing", path);
    return 0;
}
