# Unpatched uBPF, with the two limits raised that ordinary programs run into.
set(stock ${CMAKE_BINARY_DIR}/crates-pristine/libubpf-sys/ubpf/vm)
set(parts vm safe instruction_valid jit jit_support jit_x86_64 jit_arm64)
list(TRANSFORM parts REPLACE ".+" "${stock}/ubpf_\\0.c")
file(CONFIGURE OUTPUT ubpf_config.h CONTENT "")
set(crc_x86_64 -msse4.2)

foreach(name stock_ubpf stock_ubpf_no_retpolines)
  add_library(${name} MODULE stock_ubpf.c embedder.c ${parts})
  set_target_properties(${name} PROPERTIES PREFIX "" C_VISIBILITY_PRESET default)
  target_compile_options(${name} PRIVATE -O3 -w ${crc_${HOST}} -fno-strict-aliasing)
  target_compile_definitions(${name} PRIVATE NDEBUG UBPF_MAX_EXT_FUNCS=256
                                             UBPF_EBPF_LOCAL_FUNCTION_STACK_SIZE=512)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${stock} ${stock}/inc)
  target_link_options(${name} PRIVATE -Wl,-Bsymbolic)
  install(TARGETS ${name} DESTINATION unibpf/built)
endforeach()
target_compile_definitions(stock_ubpf_no_retpolines PRIVATE UBPF_DISABLE_RETPOLINES)
