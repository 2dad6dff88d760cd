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
# A plain char is unsigned on arm64, and the code is to mean the same on both.
add_compile_options(-fsigned-char)

# Every build makes a built-in guest for each.
set(ARCHITECTURES x86_64 aarch64)
set(HOST ${CMAKE_SYSTEM_PROCESSOR})
if(NOT HOST IN_LIST ARCHITECTURES)
  message(FATAL_ERROR "UniBPF runs on x86_64 and aarch64, not on ${HOST}")
endif()
# For code in the built-in guest, where an interrupt uses the same stack and saves no vector state.
set(bare -fno-pic -fno-stack-protector -fno-asynchronous-unwind-tables -mgeneral-regs-only)
set(BARE_FLAGS_x86_64 --target=x86_64-linux-gnu ${bare} -mno-red-zone)
set(BARE_FLAGS_aarch64 --target=aarch64-linux-gnu ${bare} -mno-outline-atomics)
set(TRACEABLE -g -gdwarf-aranges -fpatchable-function-entry=5)

include(cmake/Crates.cmake)
add_subdirectory(native/runtime)
add_subdirectory(native/verifier)
add_subdirectory(native/python)
add_subdirectory(guest/builtin)
add_subdirectory(guest/unikraft)
add_subdirectory(unibpf/experiments/native)
add_subdirectory(unibpf/experiments/peers)
add_subdirectory(unibpf/experiments/contenders)
add_subdirectory(tests/guest)
add_subdirectory(tests/fuzz)
