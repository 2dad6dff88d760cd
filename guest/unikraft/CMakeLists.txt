# Installs the Unikraft library, with all its sources, as unibpf/built/sdk.

set(SDK unibpf/built/sdk)
set(RUNTIME ${PROJECT_SOURCE_DIR}/native/runtime)
set(UBPF ${CRATES}/libubpf-sys/ubpf)
set(MONOCYPHER ${CRATES}/monocypher-sys/Monocypher)

install(FILES Config.uk Makefile.uk exportsyms.uk sections.ld DESTINATION ${SDK})
install(DIRECTORY ./ DESTINATION ${SDK}/port FILES_MATCHING REGEX "\\.[ch]$")
install(FILES ../builtin/serial.c ../builtin/serial.h ../builtin/uart.h ../builtin/x86_64/uart.c
        DESTINATION ${SDK}/port)

install(DIRECTORY ${RUNTIME}/ DESTINATION ${SDK}/runtime
        FILES_MATCHING REGEX "\\.[chS]$" REGEX "/(inline\\.c|unibpf\\.h)$" EXCLUDE)
install(FILES ../builtin/string.c DESTINATION ${SDK}/runtime)
install(FILES ${RUNTIME}/unibpf.h DESTINATION ${SDK}/include)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/unibpf/include/unibpf DESTINATION ${SDK}/include)
install(DIRECTORY ${PROJECT_BINARY_DIR}/native/runtime/libc DESTINATION ${SDK})

# Installs the files that the runtime takes from the project in `from`, and the headers that follow.
function(install_borrowed name from)
  get_target_property(sources runtime_bare_x86_64 SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(IS_PREFIX from ${source} taken)
    if(taken)
      install(FILES ${source} DESTINATION ${SDK}/${name})
    endif()
  endforeach()
  list(TRANSFORM ARGN PREPEND ${from}/)
  install(FILES ${ARGN} DESTINATION ${SDK}/${name})
endfunction()

install_borrowed(ubpf ${UBPF} LICENSE.txt vm/ebpf.h vm/inc/ubpf.h vm/ubpf_int.h
                 vm/ubpf_jit_support.h)
install_borrowed(monocypher ${MONOCYPHER} LICENCE.md src/monocypher.h
                 src/optional/monocypher-ed25519.h)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/NOTICE.md DESTINATION ${SDK})
