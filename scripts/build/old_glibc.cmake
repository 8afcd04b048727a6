# What links hp_old_glibc loads with this glibc and any later one, whichever it was built with: a
# container is often older than its host. A function that came later fails to link. Call it through
# syscall(), or define it in old_glibc.c.
set(HPROF_OLDEST_GLIBC 2.17)

add_library(hp_glibc_additions STATIC ${CMAKE_CURRENT_LIST_DIR}/old_glibc.c)
target_compile_options(hp_glibc_additions PRIVATE -fno-builtin -fno-lto)

set(folder ${PROJECT_BINARY_DIR}/old-glibc)
add_custom_command(
  OUTPUT ${folder}/libc.so
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_LIST_DIR}/old_glibc.py ${HPROF_OLDEST_GLIBC}
          ${folder} $<TARGET_FILE:hp_glibc_additions> ${CMAKE_READELF} ${CMAKE_C_COMPILER}
          ${CMAKE_C_COMPILER_ARG1} $<$<BOOL:${CMAKE_SYSROOT}>:--sysroot=${CMAKE_SYSROOT}>
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/old_glibc.py hp_glibc_additions
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(hp_glibc_stubs DEPENDS ${folder}/libc.so)

add_library(hp_old_glibc INTERFACE)
add_dependencies(hp_old_glibc hp_glibc_stubs)
# Not target_link_directories, which would put the folder into the RPATH too.
target_link_options(hp_old_glibc INTERFACE -L${folder} LINKER:-z,defs)
set_property(TARGET hp_old_glibc PROPERTY INTERFACE_LINK_DEPENDS ${folder}/libc.so)

set(HPROF_EDIT_ELF ${CMAKE_CURRENT_LIST_DIR}/edit_elf.py)

# hprof_weaken_imports(TARGET) lets a preloaded library load with musl too, where it stays idle.
function(hprof_weaken_imports target)
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
                     COMMAND Python3::Interpreter ${HPROF_EDIT_ELF} weaken
                             $<TARGET_FILE:${target}> $<TARGET_FILE:${target}>)
endfunction()
