# One library of wrappers for each MPI's ABI, and libhprof's trampolines for all of them.
set(HPROF_MPICC "" CACHE STRING "The mpicc of each MPI to build wrappers for (default: all found)")

set(compilers ${HPROF_MPICC})
if(NOT compilers)
  set(compilers ${HPROF_MPI_CC} mpicc cc mpicc.openmpi mpicc.mpich)
endif()

set(generator ${CMAKE_CURRENT_SOURCE_DIR}/generate.py)
set(hooks completion.c groups.c objects.c partners.c requests.c transfers.c world.c)
set(include_mpi -x c ${CMAKE_CURRENT_SOURCE_DIR}/mpi_headers.h)

# Sets `folders` and `definitions` for its mpi.h, and `library`.
function(hprof_ask_compiler mpicc)
  execute_process(COMMAND ${mpicc} -show OUTPUT_VARIABLE shown RESULT_VARIABLE failed ERROR_QUIET)
  if(failed) # as Cray's cc
    hprof_linked_mpi(library ${mpicc})
    execute_process(COMMAND ${mpicc} -M ${include_mpi} OUTPUT_VARIABLE headers ERROR_QUIET)
    if(library AND headers MATCHES "([^ \n]+)/mpi\\.h[ \n]")
      set(values_I ${CMAKE_MATCH_1})
    endif()
  else()
    separate_arguments(words UNIX_COMMAND "${shown}")
    foreach(flag I D L l)
      set(values_${flag} ${words})
      list(FILTER values_${flag} INCLUDE REGEX "^-${flag}.")
      list(TRANSFORM values_${flag} REPLACE "^-${flag}" "")
    endforeach()
    list(FILTER values_D INCLUDE REGEX MPI)
    list(FILTER values_l INCLUDE REGEX "^mpi")
    list(FILTER values_l EXCLUDE REGEX "fort|cxx")
    # Its own folders come first, since CMAKE_PREFIX_PATH may hold another MPI.
    find_library(HPROF_FOUND NAMES ${values_l} mpi PATHS ${values_L} NO_DEFAULT_PATH)
    find_library(HPROF_FOUND NAMES ${values_l} mpi)
    set(library ${HPROF_FOUND})
    unset(HPROF_FOUND CACHE)
  endif()
  set(folders ${values_I} PARENT_SCOPE)
  set(definitions ${values_D} PARENT_SCOPE)
  set(library ${library} PARENT_SCOPE)
endfunction()

function(hprof_add_wrappers mpicc)
  unset(library)
  hprof_ask_compiler(${mpicc})
  list(TRANSFORM folders PREPEND -I OUTPUT_VARIABLE include_flags)
  list(TRANSFORM definitions PREPEND -D)
  set(preprocess ${CMAKE_C_COMPILER} -E ${definitions} ${include_flags} ${include_mpi})
  set(macros "")
  if(folders OR library)
    execute_process(COMMAND ${preprocess} -dM OUTPUT_VARIABLE macros ERROR_QUIET)
  endif()
  if(macros MATCHES "#define MPI_ABI_VERSION 1\n" AND library MATCHES "libmpi_abi")
    set(abi standard)
  elseif(macros MATCHES "#define OPEN_MPI ")
    set(abi openmpi)
  elseif(macros MATCHES "#define MPICH_(NAME|VERSION) " AND NOT library MATCHES "libmpi_abi")
    set(abi mpich)
  else()
    if(HPROF_MPICC OR folders)
      message(WARNING "${mpicc} has no mpi.h, or one for an ABI other than Open MPI's, MPICH's and "
                      "the standard one")
    endif()
    return()
  endif()
  if(TARGET hprof-${abi})
    return()
  endif()
  message(STATUS "MPI wrappers for ${abi}: ${mpicc}")
  set_property(GLOBAL APPEND PROPERTY HPROF_MPI_ABIS ${abi})
  if(abi STREQUAL openmpi)
    set(HPROF_OPENMPI_LIBRARY ${library} CACHE FILEPATH "Open MPI's libmpi")
    set(library ${HPROF_OPENMPI_LIBRARY})
  endif()
  set(HPROF_MPI_LIBRARY_${abi} "${library}" CACHE INTERNAL "")

  add_library(hp_mpi_${abi} INTERFACE)
  target_include_directories(hp_mpi_${abi} SYSTEM INTERFACE ${folders})
  target_compile_options(hp_mpi_${abi} INTERFACE ${definitions})
  # Open MPI's predefined handles are symbols of its library, which the program has loaded by then.
  # The others' are constants, so their wrappers serve every library with that ABI.
  if(abi STREQUAL openmpi)
    target_link_libraries(hp_mpi_${abi} INTERFACE ${library})
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${abi})
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${folder}/wrappers.c ${folder}/real.h ${folder}/names.txt
    COMMAND ${preprocess} -P -o ${folder}/mpi.i
    COMMAND ${Python3_EXECUTABLE} ${generator} wrappers ${folder}/mpi.i ${folder}
    DEPENDS ${generator} calls.txt mpi_headers.h unwrapped.txt
    VERBATIM)
  add_custom_target(hprof-${abi}-sources DEPENDS ${folder}/names.txt)
  add_library(hprof-${abi} MODULE ${hooks} ${folder}/wrappers.c ../runtime/base/map.c)
  add_dependencies(hprof-${abi} hprof-${abi}-sources)
  target_include_directories(hprof-${abi} SYSTEM PRIVATE ${folders} ${folder})
  target_compile_options(hprof-${abi} PRIVATE -Wno-deprecated-declarations)
  target_link_libraries(hprof-${abi} PRIVATE hp_mpi_${abi} hp_in_program Threads::Threads)
  install(TARGETS hprof-${abi} DESTINATION ${HPROF_PRIVATE_DIR})
  set(abis ${abis} ${abi} PARENT_SCOPE)
endfunction()

set(abis)
foreach(mpicc ${compilers})
  find_program(HPROF_FOUND_${mpicc} ${mpicc})
  if(HPROF_FOUND_${mpicc})
    set(mpicc ${HPROF_FOUND_${mpicc}})
  endif()
  hprof_add_wrappers(${mpicc})
  if(EXISTS ${mpicc}_abi)
    hprof_add_wrappers(${mpicc}_abi)
  endif()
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
add_library(hprof MODULE bind.c exports.c fortran_errhandlers.c trampolines.c)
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
