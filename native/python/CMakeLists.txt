find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

pybind11_add_module(_native NO_EXTRAS module.cpp bundle.cpp records.cpp stamps.cpp
                    admission.c port.c keys.c)
target_compile_options(_native PRIVATE ${WARNINGS})
target_link_libraries(_native PRIVATE runtime_hosted verifier)
target_link_options(_native PRIVATE -fuse-ld=lld LINKER:--gc-sections,--exclude-libs=ALL)
install(TARGETS _native DESTINATION unibpf)

file(GLOB licence ${pybind11_INCLUDE_DIR}/../../pybind11-*.dist-info/licenses/LICENSE)
install(FILES ${licence} DESTINATION unibpf/built/licenses/pybind11)
