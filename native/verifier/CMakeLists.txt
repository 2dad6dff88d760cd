set(archive ${CARGO_TARGET_DIR}/release/libunibpf_verifier.a)
file(GLOB sources CONFIGURE_DEPENDS src/*.rs Cargo.* ../patches/prevail/*.patch)

# In huge pages, mimalloc would take 6 MiB more than a small program needs. Its crate's `no_thp`
# feature is no help: it turns them off for the whole process and its children, such as QEMU.
add_custom_command(
  OUTPUT ${archive}
  COMMAND ${CMAKE_COMMAND} -E env HOST_CFLAGS=-DMI_NO_THP ${CARGO} build --release
          ${CARGO_FLAGS}
  COMMAND ${CMAKE_COMMAND} -E touch ${archive}
  DEPENDS ${sources}
  COMMENT "Building PREVAIL, which takes a few minutes the first time")
add_custom_target(verifier_archive DEPENDS ${archive})

add_library(verifier INTERFACE)
add_dependencies(verifier verifier_archive)
target_link_libraries(verifier INTERFACE ${archive} pthread dl m)
target_include_directories(verifier INTERFACE .)
