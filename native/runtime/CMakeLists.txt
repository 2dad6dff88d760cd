set(UBPF ${CRATES}/libubpf-sys/ubpf/vm)
set(MONOCYPHER ${CRATES}/monocypher-sys/Monocypher/src)

# Every system header that uBPF includes leads to the runtime's stand-in.
foreach(header assert endian errno memory stdio stdlib string sys/mman sys/random sys/types time
               unistd)
  file(CONFIGURE OUTPUT libc/${header}.h CONTENT "#include <ubpf_libc.h>\n")
endforeach()
file(CONFIGURE OUTPUT libc/ubpf_config.h CONTENT "")

file(GLOB own CONFIGURE_DEPENDS *.c console/*.c engines/*.c helpers/*.c maps/*.c probes/*.c
     net/*.c net/elements/*.c)
list(FILTER own EXCLUDE REGEX "/inline.c$")
set(borrowed
    ${UBPF}/ubpf_vm.c ${UBPF}/ubpf_instruction_valid.c ${UBPF}/ubpf_jit.c
    ${UBPF}/ubpf_jit_support.c
    ${MONOCYPHER}/monocypher.c ${MONOCYPHER}/optional/monocypher-ed25519.c)
set(jit_x86_64 ${UBPF}/ubpf_jit_x86_64.c)
set(jit_aarch64 ${UBPF}/ubpf_jit_arm64.c)
set_source_files_properties(${own} PROPERTIES COMPILE_OPTIONS "${WARNINGS}")
set_source_files_properties(${borrowed} ${jit_x86_64} ${jit_aarch64} PROPERTIES COMPILE_OPTIONS "-w")

# The same sources, built once for each port with that port's flags. They are for the host,
# unless the name ends in an architecture.
function(add_runtime name)
  string(REGEX MATCH "(x86_64|aarch64)$" arch ${name})
  if(NOT arch)
    set(arch ${HOST})
  endif()
  add_library(${name} STATIC ${own} ${borrowed} ${jit_${arch}})
  target_compile_options(${name} PRIVATE -ffreestanding -nostdlibinc -ffunction-sections
                         -fdata-sections -fno-strict-aliasing ${ARGN})
  target_compile_definitions(${name} PRIVATE UBPF_EBPF_LOCAL_FUNCTION_STACK_SIZE=512)
  target_compile_options(${name} PUBLIC -iquote${CMAKE_CURRENT_SOURCE_DIR})
  target_include_directories(${name} PRIVATE engines ${PROJECT_SOURCE_DIR}/unibpf/include)
  target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/libc ${UBPF}
                             ${UBPF}/inc ${MONOCYPHER} ${MONOCYPHER}/optional)
endfunction()

add_runtime(runtime_hosted -fPIC)
foreach(arch IN LISTS ARCHITECTURES)
  add_runtime(runtime_bare_${arch} ${BARE_FLAGS_${arch}})
endforeach()

include(${PROJECT_SOURCE_DIR}/cmake/Bitcode.cmake)
