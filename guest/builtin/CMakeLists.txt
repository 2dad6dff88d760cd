set(UNIBPF_BUILT_IN_SETTINGS "" CACHE STRING
    "Settings that the built-in guest always has, such as unibpf.key=HEX")

file(GLOB sources CONFIGURE_DEPENDS *.c x86_64/*.c x86_64/*.S)
set(script ${CMAKE_CURRENT_SOURCE_DIR}/x86_64/image.ld)

add_executable(guest ${sources})
target_compile_options(guest PRIVATE -ffreestanding -nostdlibinc ${BARE_FLAGS} ${WARNINGS}
                       -iquote${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(guest PRIVATE BUILT_IN_SETTINGS="${UNIBPF_BUILT_IN_SETTINGS}")
target_link_libraries(guest PRIVATE runtime_bare)
target_link_options(guest PRIVATE -fuse-ld=lld -nostdlib -static -T${script}
                    LINKER:--gc-sections,--build-id)
set_target_properties(guest PROPERTIES OUTPUT_NAME guest-x86_64.elf LINK_DEPENDS ${script})
install(TARGETS guest DESTINATION unibpf/built)
