# Built on demand, and no part of the wheel: the in-process port and its runtime, with sanitizers.
get_target_property(sources runtime_hosted SOURCES)
list(FILTER sources EXCLUDE REGEX "/signature.c$|/monocypher-ed25519.c$")
add_library(runtime_sanitized OBJECT EXCLUDE_FROM_ALL ${sources})
foreach(property COMPILE_OPTIONS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES)
  get_target_property(value runtime_hosted ${property})
  set_target_properties(runtime_sanitized PROPERTIES ${property} "${value}")
endforeach()

set(sanitize -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(runtime_sanitized PUBLIC ${sanitize} -O1 -gline-tables-only -w)
set(borrowed ${sources})
list(FILTER borrowed INCLUDE REGEX "^${CRATES}/")
set(cryptography ${borrowed})
list(FILTER cryptography INCLUDE REGEX "/monocypher")
# A program's accesses need not be aligned, and uBPF calls every helper through one type.
set_source_files_properties(${borrowed} PROPERTIES COMPILE_OPTIONS -fno-sanitize=alignment,function)
set_source_files_properties(${cryptography} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

file(GLOB port ${PROJECT_SOURCE_DIR}/native/python/*.c)
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.c fuzzed_port.c ${port})
target_compile_options(fuzzer PRIVATE -UNDEBUG -iquote${PROJECT_SOURCE_DIR}/native/runtime
                       -iquote${PROJECT_SOURCE_DIR}/native/python)
target_link_libraries(fuzzer PRIVATE runtime_sanitized)
set(wrapped ub_allocate ub_native_engine unibpf_port_reserve unibpf_port_commit
    unibpf_port_release unibpf_port_random unibpf_port_monotonic_ns unibpf_port_read_file)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(fuzzer PRIVATE ${sanitize} -fuse-ld=lld LINKER:--gc-sections ${wrapped})
