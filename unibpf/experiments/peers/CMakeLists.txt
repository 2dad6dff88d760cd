# What the experiments run beside UniBPF. The wheel holds it, as unibpf/built/experiments.

set(STOCK ${PRISTINE_CRATES}/libubpf-sys/ubpf/vm)
set(RUNTIME ${PROJECT_SOURCE_DIR}/native/runtime)

set(ubpf vm safe instruction_valid jit jit_support jit_x86_64)
list(TRANSFORM ubpf REPLACE ".+" "${STOCK}/ubpf_\\0.c")
file(GLOB maps CONFIGURE_DEPENDS ${RUNTIME}/maps/*.c)
list(FILTER maps EXCLUDE REGEX "/inline\\.c$")
file(CONFIGURE OUTPUT ubpf_config.h CONTENT "")

add_library(stock_ubpf MODULE stock_ubpf.c ${ubpf} ${maps} ${RUNTIME}/text.c ${RUNTIME}/format.c)
set_target_properties(stock_ubpf PROPERTIES PREFIX "" C_VISIBILITY_PRESET default)
target_include_directories(stock_ubpf PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${STOCK} ${STOCK}/inc)
target_compile_options(stock_ubpf PRIVATE -O3 -DNDEBUG -w -iquote${RUNTIME})
target_link_options(stock_ubpf PRIVATE LINKER:-Bsymbolic)

add_executable(empty_guest empty_guest.S)
target_link_options(empty_guest PRIVATE -nostdlib -static -fuse-ld=lld LINKER:--image-base=0x100000)

set_target_properties(calls PROPERTIES EXCLUDE_FROM_ALL FALSE)
install(TARGETS stock_ubpf empty_guest calls DESTINATION unibpf/built/experiments)

# Results name their commit, and an installed wheel has no repository to ask.
install(CODE "execute_process(
  COMMAND git -C \"${PROJECT_SOURCE_DIR}\" describe --always --dirty --abbrev=40 --exclude=*
  OUTPUT_FILE \"${CMAKE_CURRENT_BINARY_DIR}/commit\" ERROR_QUIET)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/commit DESTINATION unibpf/built/experiments)
