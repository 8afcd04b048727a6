# hprof-merge-mpi starts one of these: hprof-merge's own main, built for each MPI that was found.
get_property(abis GLOBAL PROPERTY HPROF_MPI_ABIS)
if(NOT abis)
  return()
endif()

get_target_property(sources hprof-merge SOURCES)
get_target_property(libraries hprof-merge LINK_LIBRARIES)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/analysis/ REGEX "^[^/$]")
add_library(hp_merge_command OBJECT ${sources})
target_link_libraries(hp_merge_command PUBLIC ${libraries})
target_compile_definitions(hp_merge_command PRIVATE main=hp_merge_main
                                                    HP_MERGE_COMMAND="hprof-merge-mpi")

list(GET abis 0 first_abi)
add_executable(hprof-merge-mpi choose.c)
target_link_libraries(hprof-merge-mpi hp_base)
target_compile_definitions(hprof-merge-mpi PRIVATE HP_FIRST_ABI="${first_abi}"
                                                   HP_PRIVATE_DIR="${HPROF_PRIVATE_DIR}")
install(TARGETS hprof-merge-mpi DESTINATION bin)

# What each ABI's libraries are called.
set(names_openmpi libmpi.so.40)
set(names_mpich libmpi.so.12 libmpi_cray.so.12 libmpich.so.12)
set(names_standard libmpi_abi.so.1)

foreach(abi ${abis})
  set(target hprof-merge-${abi})
  add_executable(${target} library.c main.c transport.c)
  target_link_libraries(${target} hp_mpi_${abi} hp_merge_command ${CMAKE_DL_LIBS})
  set(names ${names_${abi}})
  if(HPROF_MPI_LIBRARY_${abi} AND NOT HPROF_PACKAGE)
    get_filename_component(library ${HPROF_MPI_LIBRARY_${abi}} REALPATH)
    list(PREPEND names ${library})
  endif()
  list(JOIN names "\",\"" names)
  target_compile_definitions(${target} PRIVATE "HP_MPI_LIBRARIES=\"${names}\"")
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                             ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  add_dependencies(hprof-merge-mpi ${target})
  install(TARGETS ${target} DESTINATION ${HPROF_PRIVATE_DIR})
endforeach()
