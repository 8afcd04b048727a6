# What every library that is loaded into the program links. It gets hprof's heap in the place of the
# program's, and must define `hp_api`.
add_library(hp_in_program INTERFACE)
target_sources(hp_in_program INTERFACE ${CMAKE_CURRENT_LIST_DIR}/linked/malloc.c)
foreach(function malloc calloc realloc reallocarray strdup free)
  target_link_options(hp_in_program INTERFACE LINKER:--wrap=${function})
endforeach()
