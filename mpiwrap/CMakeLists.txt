# One library of wrappers for each MPI's ABI, and libhprof's trampolines for all of them.
set(HPROF_MPICC "" CACHE STRING "The mpicc of each MPI to build wrappers for (default: all found)")

set(compilers ${HPROF_MPICC})
if(NOT compilers)
  foreach(name mpicc mpicc.openmpi mpicc.mpich)
    find_program(HPROF_FOUND_${name} ${name})
    if(HPROF_FOUND_${name})
      list(APPEND compilers ${HPROF_FOUND_${name}})
    endif()
  endforeach()
endif()

set(generator ${CMAKE_CURRENT_SOURCE_DIR}/generate.py)
set(hooks completion.c groups.c objects.c partners.c requests.c transfers.c world.c)
set(include_mpi -x c ${CMAKE_CURRENT_SOURCE_DIR}/mpi_headers.h)
# Open MPI still exports the functions that MPI 3 removed, and old programs call them.
set(definitions OMPI_OMIT_MPI1_COMPAT_DECLS=0)
list(TRANSFORM definitions PREPEND -D OUTPUT_VARIABLE definition_flags)

function(hprof_add_wrappers mpicc)
  execute_process(COMMAND ${mpicc} -show OUTPUT_VARIABLE shown RESULT_VARIABLE failed)
  separate_arguments(words UNIX_COMMAND "${shown}")
  foreach(flag I L)
    set(paths_${flag} ${words})
    list(FILTER paths_${flag} INCLUDE REGEX "^-${flag}.")
    list(TRANSFORM paths_${flag} REPLACE "^-${flag}" "")
  endforeach()
  list(TRANSFORM paths_I PREPEND -I OUTPUT_VARIABLE include_flags)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -E -dM ${include_flags} ${include_mpi}
                  OUTPUT_VARIABLE macros ERROR_QUIET)
  if(macros MATCHES "#define OPEN_MPI ")
    set(abi openmpi)
  elseif(macros MATCHES "#define MPICH_(NAME|VERSION) ")
    set(abi mpich)
  else()
    message(WARNING "${mpicc} is neither Open MPI nor a relative of MPICH, or has no mpi.h")
    return()
  endif()
  if(TARGET hprof-${abi})
    return()
  endif()
  message(STATUS "MPI wrappers for ${abi}: ${mpicc}")
  set_property(GLOBAL APPEND PROPERTY HPROF_MPI_ABIS ${abi})
  set_property(GLOBAL PROPERTY HPROF_MPI_WORDS_${abi} ${words})

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${abi})
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${folder}/wrappers.c ${folder}/real.h ${folder}/names.txt
    COMMAND ${CMAKE_C_COMPILER} -E -P ${definition_flags} ${include_flags} ${include_mpi}
            -o ${folder}/mpi.i
    COMMAND ${Python3_EXECUTABLE} ${generator} wrappers ${folder}/mpi.i ${folder}
    DEPENDS ${generator} calls.txt mpi_headers.h unwrapped.txt
    VERBATIM)
  add_custom_target(hprof-${abi}-sources DEPENDS ${folder}/names.txt)
  add_library(hprof-${abi} MODULE ${hooks} ${folder}/wrappers.c ../runtime/base/map.c)
  add_dependencies(hprof-${abi} hprof-${abi}-sources)
  target_include_directories(hprof-${abi} SYSTEM PRIVATE ${paths_I} ${folder})
  target_compile_definitions(hprof-${abi} PRIVATE ${definitions})
  target_compile_options(hprof-${abi} PRIVATE -Wno-deprecated-declarations)
  target_link_libraries(hprof-${abi} PRIVATE hp_in_program Threads::Threads)
  # Open MPI's predefined handles are symbols of its library, which the program has loaded by then.
  # MPICH's are constants, so its wrappers serve every library with that ABI, whatever its name.
  if(abi STREQUAL openmpi)
    find_library(HPROF_OPENMPI_LIBRARY mpi HINTS ${paths_L})
    target_link_libraries(hprof-${abi} PRIVATE ${HPROF_OPENMPI_LIBRARY})
  endif()
  install(TARGETS hprof-${abi} DESTINATION ${HPROF_PRIVATE_DIR})
  set(abis ${abis} ${abi} PARENT_SCOPE)
endfunction()

set(abis)
foreach(mpicc ${compilers})
  hprof_add_wrappers(${mpicc})
endforeach()
if(NOT abis)
  message(FATAL_ERROR "No MPI was found. Install libopenmpi-dev or libmpich-dev, load an MPI "
                      "module, or pass -DHPROF_MPICC=/path/to/mpicc.")
endif()

list(TRANSFORM abis REPLACE ".+" "${CMAKE_CURRENT_BINARY_DIR}/\\0/names.txt" OUTPUT_VARIABLE names)
add_custom_command(
  OUTPUT trampolines.c
  COMMAND ${Python3_EXECUTABLE} ${generator} trampolines trampolines.c ${names}
  DEPENDS ${generator} ${names}
  VERBATIM)
add_library(hprof MODULE bind.c exports.c trampolines.c)
hprof_weaken_imports(hprof)
foreach(abi ${abis})
  add_dependencies(hprof hprof-${abi}-sources)
endforeach()
target_link_libraries(hprof PRIVATE hp_probe hp_in_program)
# Lazy binding would run the loader inside a signal handler.
target_link_options(hprof PRIVATE LINKER:-z,now LINKER:-z,defs)
# It writes to its own table of symbol versions, which must therefore share no page with code.
target_link_options(hprof PRIVATE LINKER:-z,separate-code)
target_link_options(hprof PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/runtime/collectors/calls/versions.map)
install(TARGETS hprof DESTINATION ${HPROF_PRIVATE_DIR})
