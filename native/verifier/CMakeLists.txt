set(archive ${CARGO_TARGET_DIR}/release/libunibpf_verifier.a)
file(GLOB sources CONFIGURE_DEPENDS src/*.rs Cargo.* ../patches/prevail/*.patch)

add_custom_command(
  OUTPUT ${archive}
  COMMAND ${CARGO} build --release ${CARGO_FLAGS}
  COMMAND ${CMAKE_COMMAND} -E touch ${archive}
  DEPENDS ${sources}
  COMMENT "Building PREVAIL, which takes a few minutes the first time")
add_custom_target(verifier_archive DEPENDS ${archive})

add_library(verifier INTERFACE)
add_dependencies(verifier verifier_archive)
target_link_libraries(verifier INTERFACE ${archive} pthread dl m)
target_include_directories(verifier INTERFACE .)
