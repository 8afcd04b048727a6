# Included before project(). Cray's cc links MPI, and at many sites Darshan, into everything, and an
# mpicc in CC does likewise. Such a compiler is only asked about its MPI, and a plain one builds.

# hprof_linked_mpi(RESULT COMPILER...) gives the MPI library that the compiler links unasked, or "".
function(hprof_linked_mpi result)
  # Tools define the commoner functions too.
  set(symbol PMPI_Group_translate_ranks)
  set(probe ${CMAKE_BINARY_DIR}/CMakeFiles/mpi-probe)
  file(WRITE ${probe}.c "char ${symbol}(void);\nint main(void) { return ${symbol}(); }\n")
  execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C ${ARGN} ${probe}.c -o ${probe}
                          -Wl,--trace-symbol=${symbol}
                  OUTPUT_VARIABLE trace ERROR_VARIABLE trace)
  set(${result} "" PARENT_SCOPE)
  if(trace MATCHES "([^:\n]+): (shared )?definition of ${symbol}")
    string(STRIP "${CMAKE_MATCH_1}" library)
    set(${result} ${library} PARENT_SCOPE)
  endif()
endfunction()

function(hprof_choose_plain_compiler)
  if(CMAKE_C_COMPILER)
    set(compiler ${CMAKE_C_COMPILER})
  elseif(NOT "$ENV{CC}" STREQUAL "")
    separate_arguments(compiler UNIX_COMMAND "$ENV{CC}")
  else()
    set(compiler cc)
  endif()
  hprof_linked_mpi(library ${compiler})
  if(NOT library)
    return()
  endif()
  list(GET compiler 0 compiler)
  find_program(HPROF_PLAIN_COMPILER NAMES gcc clang)
  if(NOT HPROF_PLAIN_COMPILER)
    message(FATAL_ERROR "${compiler} links MPI into everything, and neither gcc nor clang is on PATH. "
                        "Set CC to a plain C compiler, and pass -DHPROF_MPICC=${compiler}.")
  endif()
  message(STATUS "${compiler} links MPI into everything, so ${HPROF_PLAIN_COMPILER} builds hprof")
  set(HPROF_MPI_CC ${compiler} CACHE INTERNAL "The C compiler that was given, which links MPI")
  set(CMAKE_C_COMPILER ${HPROF_PLAIN_COMPILER} CACHE FILEPATH "C compiler" FORCE)
endfunction()

hprof_choose_plain_compiler()
