/* The element classes that this guest has. */
#include "net/element.h"

/* One line for each file, in alphabetical order. */
#define EACH_FILE(DO)                                                                              \
    DO(arp_querier)                                                                                \
    DO(arp_responder)                                                                              \
    DO(bpf)                                                                                        \
    DO(control)                                                                                    \
    DO(edges)                                                                                      \
    DO(ether_switch)                                                                               \
    DO(ethernet)                                                                                   \
    DO(forwarding)                                                                                 \
    DO(fragmenter)                                                                                 \
    DO(icmp)                                                                                       \
    DO(icmp_rewriter)                                                                              \
    DO(ip_header)                                                                                  \
    DO(ip_print)                                                                                   \
    DO(nat)                                                                                        \
    DO(next_hop)                                                                                   \
    DO(plumbing)                                                                                   \
    DO(print)                                                                                      \
    DO(queue)                                                                                      \
    DO(reassembler)                                                                                \
    DO(source)                                                                                     \
    DO(udp)

#define DECLARE(file) extern const struct ub_element_class ub_##file##_classes[];
#define LIST(file) ub_##file##_classes,
EACH_FILE(DECLARE)

const struct ub_element_class *ub_element_class_named(struct ub_span name)
{
    static const struct ub_element_class *const tables[] = {EACH_FILE(LIST)};
    for (size_t i = 0; i < UB_COUNT(tables); i++)
        for (const struct ub_element_class *class = tables[i]; class->name; class ++)
            if (ub_is(name, class->name))
                return class;
    return NULL;
}
