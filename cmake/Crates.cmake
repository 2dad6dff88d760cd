# Unpacks the crates that Cargo.lock pins and applies native/patches/CRATE/*.patch to them.
# Sets CRATES to their folder and CARGO_FLAGS to the flags that make Cargo build from there.

find_program(CARGO cargo REQUIRED)
find_program(PATCH patch REQUIRED)

set(VERIFIER_DIR ${PROJECT_SOURCE_DIR}/native/verifier)
set(PRISTINE_CRATES ${PROJECT_BINARY_DIR}/crates-pristine)
set(CRATES ${PROJECT_BINARY_DIR}/crates)
set(CARGO_TARGET_DIR ${PROJECT_BINARY_DIR}/cargo)
set(CARGO_FLAGS --locked --manifest-path ${VERIFIER_DIR}/Cargo.toml
    --config ${PROJECT_BINARY_DIR}/cargo.toml)

file(CONFIGURE OUTPUT cargo.toml CONTENT [[
build.target-dir = "@CARGO_TARGET_DIR@"
source.crates-io.replace-with = "patched"
source.patched.directory = "@CRATES@"
]])

# Sets RESULT to a digest of the files that follow, and reconfigures when one of them changes.
function(digest result)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(all "")
  foreach(file IN LISTS ARGN)
    file(SHA256 ${file} one)
    string(SHA256 all "${all}${one}")
  endforeach()
  set(${result} ${all} PARENT_SCOPE)
endfunction()

digest(locked ${VERIFIER_DIR}/Cargo.lock)
if(NOT EXISTS ${CRATES}/.${locked})
  message(STATUS "Fetching crates")
  file(REMOVE_RECURSE ${PRISTINE_CRATES} ${CRATES})
  execute_process(
    COMMAND ${CARGO} vendor --quiet --locked --respect-source-config
            --manifest-path ${VERIFIER_DIR}/Cargo.toml ${PRISTINE_CRATES}
    OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  file(COPY ${PRISTINE_CRATES}/ DESTINATION ${CRATES})
  file(TOUCH ${CRATES}/.${locked})
endif()

foreach(crate prevail libubpf-sys lwip monocypher-sys)
  file(GLOB patches CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/native/patches/${crate}/*.patch)
  digest(patched ${patches})
  if(EXISTS ${CRATES}/${crate}/.${patched})
    continue()
  endif()
  message(STATUS "Patching ${crate}")
  file(REMOVE_RECURSE ${CRATES}/${crate})
  execute_process(COMMAND ${CMAKE_COMMAND} -E copy_directory
                          ${PRISTINE_CRATES}/${crate} ${CRATES}/${crate})
  foreach(patch IN LISTS patches)
    execute_process(COMMAND ${PATCH} --quiet --strip=1 --fuzz=0 --input=${patch}
                    WORKING_DIRECTORY ${CRATES}/${crate} COMMAND_ERROR_IS_FATAL ANY)
  endforeach()

  # Cargo checks each file against this list, and assumes that a crate it has built is unchanged.
  set(checksums ${CRATES}/${crate}/.cargo-checksum.json)
  file(READ ${checksums} json)
  string(JSON json SET "${json}" files "{}")
  file(WRITE ${checksums} "${json}")
  file(GLOB stale ${CARGO_TARGET_DIR}/*/.fingerprint/${crate}-* ${CARGO_TARGET_DIR}/*/build/${crate})
  file(REMOVE_RECURSE ${stale} ${CRATES}/${crate}/.cargo-ok)
  file(TOUCH ${CRATES}/${crate}/.${patched})
endforeach()

# The wheel carries the licence of each crate, as NOTICE.md says.
install(DIRECTORY ${PRISTINE_CRATES}/ DESTINATION unibpf/built/licenses
        FILES_MATCHING REGEX "/(LICEN[CS]E|COPYING)[^/]*$")
