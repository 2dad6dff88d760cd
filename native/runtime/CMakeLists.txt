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
    ${UBPF}/ubpf_jit_support.c ${UBPF}/ubpf_jit_x86_64.c
    ${MONOCYPHER}/monocypher.c ${MONOCYPHER}/optional/monocypher-ed25519.c)
set_source_files_properties(${own} PROPERTIES COMPILE_OPTIONS "${WARNINGS}")
set_source_files_properties(${borrowed} PROPERTIES COMPILE_OPTIONS "-w")

# The same sources, built once for each port with that port's flags.
function(add_runtime name)
  add_library(${name} STATIC ${own} ${borrowed})
  target_compile_options(${name} PRIVATE -ffreestanding -nostdlibinc -ffunction-sections
                         -fdata-sections -fno-strict-aliasing ${ARGN})
  target_compile_definitions(${name} PRIVATE UBPF_EBPF_LOCAL_FUNCTION_STACK_SIZE=512)
  target_compile_options(${name} PUBLIC -iquote${CMAKE_CURRENT_SOURCE_DIR})
  target_include_directories(${name} PRIVATE engines ${PROJECT_SOURCE_DIR}/unibpf/include)
  target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/libc ${UBPF}
                             ${UBPF}/inc ${MONOCYPHER} ${MONOCYPHER}/optional)
endfunction()

add_runtime(runtime_hosted -fPIC)
add_runtime(runtime_bare ${BARE_FLAGS})

# Left unoptimised, so that LLVM specialises it for each map.
add_custom_command(
  OUTPUT maps.bc
  COMMAND ${CMAKE_C_COMPILER} -std=gnu11 -O2 -Xclang -disable-llvm-passes -emit-llvm -ffreestanding
          -mno-implicit-float -fno-strict-aliasing ${WARNINGS} -iquote ${CMAKE_CURRENT_SOURCE_DIR}
          -MD -MF maps.d -c ${CMAKE_CURRENT_SOURCE_DIR}/maps/inline.c -o maps.bc
  DEPENDS maps/inline.c
  DEPFILE maps.d)
add_custom_target(bitcode ALL DEPENDS maps.bc)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/maps.bc DESTINATION unibpf/built)
