# The helpers that the native engine inlines. They are left unoptimised, so that LLVM specialises them
# for each call.
set(RUNTIME ${PROJECT_SOURCE_DIR}/native/runtime)
foreach(architecture x86_64 aarch64)
  set(bitcode ${PROJECT_BINARY_DIR}/inline-${architecture}.bc)
  add_custom_command(
    OUTPUT ${bitcode}
    COMMAND ${CMAKE_C_COMPILER} --target=${architecture}-linux-gnu -std=gnu11 -O2
            -Xclang -disable-llvm-passes -emit-llvm -ffreestanding -nostdlibinc -mno-implicit-float
            -fno-strict-aliasing -fwrapv ${WARNINGS} -iquote ${RUNTIME} -MD -MF ${bitcode}.d
            -c ${RUNTIME}/engines/inline.c -o ${bitcode}
    DEPENDS ${RUNTIME}/engines/inline.c
    DEPFILE ${bitcode}.d)
  add_custom_target(bitcode_${architecture} ALL DEPENDS ${bitcode})
  install(FILES ${bitcode} DESTINATION unibpf/built)
endforeach()
