#pragma once

#include <pybind11/pybind11.h>

// Raises the reason why `would_admit` does not.
void check_admission(struct unibpf *runtime, std::string_view bundle, const char *engine);

// Adds the bundle format to the module: its records, its constants and its parser.
void bind_bundle(pybind11::module_ &module);
