# Built on demand by the tests, and no part of the wheel.
set_source_files_properties(exercise.c PROPERTIES COMPILE_OPTIONS "-O2;${WARNINGS};${TRACEABLE}")

add_executable(exercise_in_vm EXCLUDE_FROM_ALL exercise.c in_vm.c)
target_link_libraries(exercise_in_vm PRIVATE carrier)

add_executable(exercise_on_linux EXCLUDE_FROM_ALL exercise.c on_linux.c)
target_compile_options(exercise_on_linux PRIVATE -fcf-protection=branch)
target_link_libraries(exercise_on_linux PRIVATE linux_carrier)
