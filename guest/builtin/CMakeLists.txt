set(LWIP ${CRATES}/lwip/src)
file(GLOB lwip ${LWIP}/core/*.c ${LWIP}/core/ipv4/*.c ${LWIP}/netif/ethernet.c
     ${LWIP}/apps/http/httpd.c ${LWIP}/apps/http/fs.c)
file(GLOB glue CONFIGURE_DEPENDS httpd/*.c)
# Nothing of lwIP is inlined, so that a probe sees every call.
set_source_files_properties(${lwip} PROPERTIES COMPILE_OPTIONS "-w;-O2;-fno-inline;${TRACEABLE}")
set_source_files_properties(${glue} PROPERTIES COMPILE_OPTIONS "${WARNINGS}")

set(script ${CMAKE_CURRENT_SOURCE_DIR}/image.ld)
install(FILES ${script} DESTINATION unibpf/built)
set(ram_x86_64 0)
set(ram_aarch64 0x40000000)

foreach(arch IN LISTS ARCHITECTURES)
  # All but the application. None of it can be probed.
  set(carrier carrier_${arch})
  file(GLOB sources CONFIGURE_DEPENDS *.c ${arch}/*.c ${arch}/*.S)
  add_library(${carrier} OBJECT ${sources})
  target_compile_options(
    ${carrier} PRIVATE -nostdlibinc -ffunction-sections -fdata-sections ${WARNINGS}
    -iquote${CMAKE_CURRENT_SOURCE_DIR}/${arch}
    PUBLIC -ffreestanding ${BARE_FLAGS_${arch}} -iquote${CMAKE_CURRENT_SOURCE_DIR})
  target_include_directories(${carrier} SYSTEM PRIVATE ${CRATES}/monocypher-sys/Monocypher/src)
  target_link_libraries(${carrier} PUBLIC runtime_bare_${arch})
  set(linker --target=${arch}-linux-gnu -fuse-ld=lld -nostdlib -static
      LINKER:--defsym=image_ram=${ram_${arch}})
  set(whole LINKER:--gc-sections,--build-id,-T,${script})
  target_link_options(${carrier} INTERFACE ${linker} ${whole})
  set_target_properties(${carrier} PROPERTIES INTERFACE_LINK_DEPENDS ${script})

  set(httpd httpd_${arch})
  add_library(${httpd} OBJECT ${glue} ${lwip})
  target_compile_options(${httpd} PRIVATE -nostdlibinc -ffunction-sections -fdata-sections
                         -ffile-prefix-map=${CRATES}/= -fdebug-compilation-dir=.)
  target_include_directories(${httpd} PRIVATE httpd httpd/libc)
  target_include_directories(${httpd} SYSTEM PRIVATE ${LWIP}/include)
  target_link_libraries(${httpd} PRIVATE ${carrier})

  add_executable(guest-${arch}.elf $<TARGET_OBJECTS:${httpd}>)
  target_link_libraries(guest-${arch}.elf PRIVATE ${carrier})

  # The same code as one object, each function still in its own section, for `unibpf image build`.
  add_executable(guest-${arch}.o $<TARGET_OBJECTS:${httpd}> $<TARGET_OBJECTS:${carrier}>)
  target_link_libraries(guest-${arch}.o PRIVATE runtime_bare_${arch})
  target_link_options(guest-${arch}.o PRIVATE ${linker} -r LINKER:--unique,--build-id=none)
  install(TARGETS guest-${arch}.elf guest-${arch}.o DESTINATION unibpf/built)
endforeach()
