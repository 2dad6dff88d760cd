# What the experiments run beside UniBPF. The wheel holds it, as unibpf/built/experiments.

set(BASE_x86_64 0x100000)
set(BASE_aarch64 0x40100000)
add_executable(empty_guest empty_guest.S)
target_link_options(empty_guest PRIVATE -nostdlib -static -fuse-ld=lld
                    LINKER:--image-base=${BASE_${HOST}})

set_target_properties(calls PROPERTIES EXCLUDE_FROM_ALL FALSE)
install(TARGETS empty_guest calls DESTINATION unibpf/built/experiments)

# Results name their commit, and an installed wheel has no repository to ask.
install(CODE "execute_process(
  COMMAND git -C \"${PROJECT_SOURCE_DIR}\" describe --always --dirty --abbrev=40 --exclude=*
  OUTPUT_FILE \"${CMAKE_CURRENT_BINARY_DIR}/commit\" ERROR_QUIET)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/commit DESTINATION unibpf/built/experiments)
