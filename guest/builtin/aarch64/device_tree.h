/* The flattened device tree that QEMU writes, which is trusted like the rest of the board. */
#pragma once

#include "text.h"

/* A property of the first node whose name starts with `node`. It is empty if there is none. */
struct ub_span device_tree_find(const void *tree, const char *node, const char *property);
