cmake_minimum_required(VERSION 3.25)

# Clang, because the map code also becomes LLVM bitcode.
find_program(CMAKE_C_COMPILER NAMES clang-19 clang REQUIRED)
find_program(CMAKE_CXX_COMPILER NAMES clang++-19 clang++ REQUIRED)
project(unibpf C CXX ASM)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(WARNINGS -Wall -Wextra -Wshadow -Wvla -Werror -Wno-unused-parameter
    -Wno-missing-field-initializers)
# For code in the built-in guest, where an interrupt uses the same stack and saves no vector state.
set(BARE_FLAGS -fno-pic -fno-stack-protector -fno-asynchronous-unwind-tables -mno-red-zone
    -mgeneral-regs-only)
set(TRACEABLE -g -gdwarf-aranges -fpatchable-function-entry=5)

include(cmake/Crates.cmake)
add_subdirectory(native/runtime)
add_subdirectory(native/verifier)
add_subdirectory(native/python)
add_subdirectory(guest/builtin)
add_subdirectory(guest/unikraft)
add_subdirectory(unibpf/experiments/native)
add_subdirectory(unibpf/experiments/contenders)
add_subdirectory(tests/guest)
