/* The helpers that reveal the guest's memory and addresses, for privileged program types.
 * Those may read anything, so the fences only keep other programs from being mispredicted here. */
#include "helper.h"
#include "runtime.h"

#include <monocypher.h>
#include <unibpf/helper_ids.h>

enum { READ_COST = 32, MAX_SYMBOL = 1024 };

/* Copies page by page. For a string it stops after the page that holds its end. */
static bool read_guest(uint8_t *to, uintptr_t from, uint32_t size, bool string)
{
    while (size) {
        uint32_t piece = ub_min(size, UNIBPF_PAGE - from % UNIBPF_PAGE);
        if (!unibpf_port_read(to, from, piece))
            return false;
        if (string && ub_string(to, piece).size < piece)
            break;
        to += piece;
        from += piece;
        size -= piece;
    }
    return true;
}

/* Clearing it first means that a bad pointer faults here, and not in the port. */
static uint8_t *cleared(struct ub_run *run, uint32_t offset, uint32_t size)
{
    ub_charge(run, READ_COST + size / 8);
    return ub_zero(run->box, offset, size);
}

UB_FENCED_HELPER(read_memory, to, size, from, _4, _5)
{
    if (read_guest(cleared(run, to, size), from, size, false))
        return 0;
    cleared(run, to, size);
    return -UB_EFAULT;
}

/* Unlike Linux, this also clears what follows the string, so that the buffer can be a map's key. */
UB_FENCED_HELPER(read_string, to, size, from, _4, _5)
{
    uint8_t *buffer = cleared(run, to, size);
    if (!(uint32_t)size)
        return 0;
    uint32_t room = (uint32_t)size - 1;
    bool read = read_guest(buffer, from, room, true);
    size_t length = read ? ub_string(buffer, room).size : 0;
    memset(buffer + length, 0, room - length);
    return read ? length + 1 : (uint64_t)-UB_EFAULT;
}

UB_FENCED_HELPER(read_value, from, size, _3, _4, _5)
{
    uint64_t value = 0;
    ub_charge(run, READ_COST);
    return size <= sizeof(value) && read_guest((uint8_t *)&value, from, size, false) ? value : 0;
}

/* The host sends each symbol as a hash of its name, and its address. */
UB_FENCED_HELPER(symbol_address, name, size, _3, _4, _5)
{
    uint64_t keys[2];
    struct ub_span text = ub_string(ub_at(run->box, name), MAX_SYMBOL);
    ub_charge(run, 1024 + 16 * text.size);
    crypto_blake2b((uint8_t *)keys, sizeof(keys), text.start, text.size);
    return ub_store_get(&run->extension->runtime->symbols, keys, 0);
}

UB_FENCED_HELPER(notify, address, _2, _3, _4, _5)
{
    ub_extension_emit(run->extension, UB_EVENT_NOTIFY, NULL,
                      (struct ub_span){(const uint8_t *)&address, sizeof(address)},
                      (struct ub_span){0});
    return 0;
}

UB_FENCED_HELPER(thread_id, _1, _2, _3, _4, _5)
{
    return unibpf_port_thread_id();
}

#define READS {UB_ARG_WRITABLE, UB_ARG_SIZE_OR_ZERO, UB_ARG_ANYTHING}, .privileged = true
#define FINDS {UB_ARG_READABLE, UB_ARG_SIZE}, .privileged = true, .trait = "reads-string"

/* A unikernel has one address space, so Linux's helpers for user and kernel memory are the same. */
const struct ub_helper ub_tracing_helpers[] = {
    {14, "bpf_get_current_pid_tgid", thread_id, .privileged = true},
    {112, "bpf_probe_read_user", read_memory, READS},
    {113, "bpf_probe_read_kernel", read_memory, READS},
    {114, "bpf_probe_read_user_str", read_string, READS},
    {115, "bpf_probe_read_kernel_str", read_string, READS},
    {UNIBPF_FUNC_probe_read, "bpf_probe_read", read_value,
     .arguments = {UB_ARG_ANYTHING, UB_ARG_ANYTHING}, .privileged = true},
    {UNIBPF_FUNC_get_addr, "bpf_get_addr", symbol_address, FINDS},
    {UNIBPF_FUNC_get_ret_addr, "bpf_get_ret_addr", symbol_address, FINDS},
    {UNIBPF_FUNC_notify, "bpf_notify", notify, {UB_ARG_ANYTHING}, .privileged = true},
    {0},
};
