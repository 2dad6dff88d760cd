set(UNIBPF_BUILT_IN_SETTINGS "" CACHE STRING
    "Settings that the built-in guest always has, such as unibpf.key=HEX")

# All but the application. None of it can be probed.
file(GLOB sources CONFIGURE_DEPENDS *.c x86_64/*.c x86_64/*.S)
set(script ${CMAKE_CURRENT_SOURCE_DIR}/x86_64/image.ld)
add_library(carrier OBJECT ${sources})
target_compile_options(carrier PRIVATE -nostdlibinc ${WARNINGS}
                       PUBLIC -ffreestanding ${BARE_FLAGS} -iquote${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(carrier PRIVATE BUILT_IN_SETTINGS="${UNIBPF_BUILT_IN_SETTINGS}")
target_link_libraries(carrier PUBLIC runtime_bare)
target_link_options(carrier INTERFACE -fuse-ld=lld -nostdlib -static -T${script}
                    LINKER:--gc-sections,--build-id)
set_target_properties(carrier PROPERTIES INTERFACE_LINK_DEPENDS ${script})

set(LWIP ${CRATES}/lwip/src)
file(GLOB lwip ${LWIP}/core/*.c ${LWIP}/core/ipv4/*.c ${LWIP}/netif/ethernet.c
     ${LWIP}/apps/http/httpd.c ${LWIP}/apps/http/fs.c)
file(GLOB glue CONFIGURE_DEPENDS httpd/*.c)
# Nothing of lwIP is inlined, so that a probe sees every call.
set_source_files_properties(${lwip} PROPERTIES COMPILE_OPTIONS "-w;-O2;-fno-inline;${TRACEABLE}")
set_source_files_properties(${glue} PROPERTIES COMPILE_OPTIONS "${WARNINGS}")

add_executable(guest ${glue} ${lwip})
target_compile_options(guest PRIVATE -ffunction-sections -fdata-sections
                       -ffile-prefix-map=${CRATES}/= -fdebug-compilation-dir=.)
target_include_directories(guest PRIVATE httpd)
target_include_directories(guest SYSTEM PRIVATE ${LWIP}/include)
target_link_libraries(guest PRIVATE carrier)
set_target_properties(guest PROPERTIES OUTPUT_NAME guest-x86_64.elf)
install(TARGETS guest DESTINATION unibpf/built)
