/* Is declared with one program type, and uses the context of another. There, the field that it
 * takes for a pointer is the number of a port. */
#include <unibpf/bpf.h>

SEC("bpffilter")
int program_type(struct executable_md *ctx)
{
    return *(char *)ctx->data_meta;
}
