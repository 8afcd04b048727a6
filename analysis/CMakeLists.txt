# Globbed, so that a new view or writer is its file and one line in its list.
file(GLOB sources CONFIGURE_DEPENDS
  text/*.c table/*.c profile/*.c mpi/*.c system/*.c gpu/*.c counters/*.c diagnosis/*.c registry/*.c)
add_library(hp_analysis STATIC ${sources})
target_link_libraries(hp_analysis PUBLIC hp_base hp_format m)

foreach(command merge report)
  add_executable(hprof-${command} commands/hprof_${command}.c commands/command.c)
  target_link_libraries(hprof-${command} hp_viewer)
  install(TARGETS hprof-${command} DESTINATION bin)
endforeach()
target_sources(hprof-report PRIVATE commands/compare.c)
add_subdirectory(export)
add_subdirectory(viewer)
# Every command remakes an outdated report.html.
target_link_libraries(hprof-export hp_viewer)
