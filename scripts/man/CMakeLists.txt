# The pages come from running the commands, which a cross build cannot do.
if(CMAKE_CROSSCOMPILING OR HPROF_SANITIZE)
  return()
endif()

set(commands)
foreach(command hprof-run hprof-merge hprof-merge-mpi hprof-report hprof-export hprof-view)
  if(TARGET ${command})
    list(APPEND commands ${command})
  endif()
endforeach()

set(folder ${PROJECT_BINARY_DIR}/share/man/man1)
file(MAKE_DIRECTORY ${folder})
set(pages)
foreach(command ${commands})
  # hprof-merge-mpi has the help of hprof-merge, and starts MPI, which a login node may refuse.
  string(REGEX REPLACE "-mpi$" "" source ${command})
  add_custom_command(
    OUTPUT ${folder}/${command}.1
    COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/page.py $<TARGET_FILE:${source}>
            ${folder}/${command}.1 ${PROJECT_VERSION} ${commands}
    DEPENDS ${source} page.py)
  list(APPEND pages ${folder}/${command}.1)
endforeach()
add_custom_target(man ALL DEPENDS ${pages})
install(FILES ${pages} DESTINATION share/man/man1)
