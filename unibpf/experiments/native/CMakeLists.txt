# Built on demand, and no part of the wheel. The runtime is the one without vector registers.
add_library(linux_carrier OBJECT EXCLUDE_FROM_ALL linux_carrier.c
            ${PROJECT_SOURCE_DIR}/native/python/port.c)
target_compile_options(linux_carrier PRIVATE -mgeneral-regs-only PUBLIC -fno-pic ${WARNINGS})
target_include_directories(linux_carrier PUBLIC . ${PROJECT_SOURCE_DIR}/native/python)
target_link_libraries(linux_carrier PUBLIC runtime_bare_${HOST} plain_string)
# A symbol that is bound on first use would be bound by code that uses vector registers.
target_link_options(linux_carrier INTERFACE -fuse-ld=lld -no-pie LINKER:--gc-sections,--build-id,-z,now
                    ${CMAKE_CURRENT_SOURCE_DIR}/build_note.ld)

add_library(plain_string STATIC EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/guest/builtin/string.c)
target_compile_options(plain_string PRIVATE -ffreestanding ${BARE_FLAGS_${HOST}})

add_executable(calls EXCLUDE_FROM_ALL calls.c)
target_link_libraries(calls PRIVATE linux_carrier)
