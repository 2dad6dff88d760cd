set(UNIBPF_BUILT_IN_SETTINGS "" CACHE STRING
    "Settings that the built-in guest always has, such as unibpf.key=HEX")

set(LWIP ${CRATES}/lwip/src)
file(GLOB lwip ${LWIP}/core/*.c ${LWIP}/core/ipv4/*.c ${LWIP}/netif/ethernet.c
     ${LWIP}/apps/http/httpd.c ${LWIP}/apps/http/fs.c)
file(GLOB glue CONFIGURE_DEPENDS httpd/*.c)
# Nothing of lwIP is inlined, so that a probe sees every call.
set_source_files_properties(${lwip} PROPERTIES COMPILE_OPTIONS "-w;-O2;-fno-inline;${TRACEABLE}")
set_source_files_properties(${glue} PROPERTIES COMPILE_OPTIONS "${WARNINGS}")

set(script ${CMAKE_CURRENT_SOURCE_DIR}/image.ld)
set(ram_x86_64 0)
set(ram_aarch64 0x40000000)

foreach(arch IN LISTS ARCHITECTURES)
  # All but the application. None of it can be probed.
  set(carrier carrier_${arch})
  file(GLOB sources CONFIGURE_DEPENDS *.c ${arch}/*.c ${arch}/*.S)
  add_library(${carrier} OBJECT ${sources})
  target_compile_options(
    ${carrier} PRIVATE -nostdlibinc ${WARNINGS} -iquote${CMAKE_CURRENT_SOURCE_DIR}/${arch}
    PUBLIC -ffreestanding ${BARE_FLAGS_${arch}} -iquote${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${carrier} PRIVATE BUILT_IN_SETTINGS="${UNIBPF_BUILT_IN_SETTINGS}")
  target_include_directories(${carrier} SYSTEM PRIVATE ${CRATES}/monocypher-sys/Monocypher/src)
  target_link_libraries(${carrier} PUBLIC runtime_bare_${arch})
  target_link_options(
    ${carrier} INTERFACE --target=${arch}-linux-gnu -fuse-ld=lld -nostdlib -static
    LINKER:--gc-sections,--build-id,--defsym=image_ram=${ram_${arch}},-T,${script})
  set_target_properties(${carrier} PROPERTIES INTERFACE_LINK_DEPENDS ${script})

  set(guest guest-${arch}.elf)
  add_executable(${guest} ${glue} ${lwip})
  target_compile_options(${guest} PRIVATE -nostdlibinc -ffunction-sections -fdata-sections
                         -ffile-prefix-map=${CRATES}/= -fdebug-compilation-dir=.)
  target_include_directories(${guest} PRIVATE httpd httpd/libc)
  target_include_directories(${guest} SYSTEM PRIVATE ${LWIP}/include)
  target_link_libraries(${guest} PRIVATE ${carrier})
  install(TARGETS ${guest} DESTINATION unibpf/built)
endforeach()
