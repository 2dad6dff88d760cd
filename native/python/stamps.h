#pragma once

#include <pybind11/pybind11.h>

// The name, the time of the last change, the size and the inode of each of these files that exists.
pybind11::list stamp(const pybind11::iterable &paths);
