# Built on demand by the tests, and no part of the wheel.
set_source_files_properties(exercise.c PROPERTIES COMPILE_OPTIONS "-O2;${WARNINGS};${TRACEABLE}")

foreach(arch IN LISTS ARCHITECTURES)
  add_executable(exercise_in_vm_${arch} EXCLUDE_FROM_ALL exercise.c in_vm.c)
  target_link_libraries(exercise_in_vm_${arch} PRIVATE carrier_${arch})
endforeach()

# Each function then starts with a landing pad, in front of its site.
set(landing_pads_x86_64 -fcf-protection=branch)
set(landing_pads_aarch64 -mbranch-protection=standard)
add_executable(exercise_on_linux EXCLUDE_FROM_ALL exercise.c on_linux.c)
target_compile_options(exercise_on_linux PRIVATE ${landing_pads_${HOST}})
target_link_libraries(exercise_on_linux PRIVATE linux_carrier)
