#pragma once

#include <pybind11/pybind11.h>

// Adds the bundle format to the module: its records, its constants and its parser.
void bind_bundle(pybind11::module_ &module);
