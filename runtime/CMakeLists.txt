file(GLOB sources CONFIGURE_DEPENDS base/*.c)
add_library(hp_base STATIC ${sources})

# What hprof-run, the recorder and the preloaded library share. It knows no HDF5.
file(GLOB sources CONFIGURE_DEPENDS protocol/*.c)
add_library(hp_protocol STATIC ${sources})
target_link_libraries(hp_protocol PUBLIC hp_base)

file(GLOB sources CONFIGURE_DEPENDS format/*.c format/tables/*.c)
add_library(hp_format STATIC ${sources})
set_source_files_properties(format/writer.c
                            PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
target_link_libraries(hp_format PUBLIC hp_base Deflate Hdf5 Threads::Threads)

file(GLOB sources CONFIGURE_DEPENDS recorder/*.c)
list(FILTER sources EXCLUDE REGEX /main.c$)
add_library(hp_recorder STATIC ${sources})
target_link_libraries(hp_recorder PUBLIC hp_format hp_protocol Threads::Threads)

# hprof-run's options, with the half of each collector that runs there: its files launch*.c.
file(GLOB sources CONFIGURE_DEPENDS collectors/counters/backend/*.c)
list(FILTER sources EXCLUDE REGEX /shim.c$)
add_library(hp_counters STATIC ${sources})
target_link_libraries(hp_counters PUBLIC hp_base Threads::Threads ${CMAKE_DL_LIBS})
file(GLOB launch_halves CONFIGURE_DEPENDS collectors/launch.c collectors/*/launch*.c)
add_library(hp_settings STATIC launch/settings.c ${launch_halves})
target_compile_definitions(hp_settings PRIVATE HP_PRIVATE_DIR="${HPROF_PRIVATE_DIR}")
target_link_libraries(hp_settings PUBLIC hp_counters hp_base ${CMAKE_DL_LIBS})

if(HPROF_SANITIZE)
  return()
endif()

# libhprof links a private copy of libunwind, whose own archive is seldom position-independent. The
# imports that the copy may lack serve to read ELF files and to resume a thread; hprof does neither.
hprof_require(UnwindGeneric libunwind.h unwind-generic libunwind-dev)
set(unwind_copy ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libhprof-unwind.so)
add_custom_command(
  OUTPUT ${unwind_copy}
  COMMAND Python3::Interpreter ${HPROF_EDIT_ELF} isolate ${UnwindGeneric_LIBRARY} ${unwind_copy}
  DEPENDS ${HPROF_EDIT_ELF} ${UnwindGeneric_LIBRARY} VERBATIM)
add_custom_target(hprof-unwind DEPENDS ${unwind_copy})
add_library(UnwindCopy SHARED IMPORTED GLOBAL)
set_target_properties(UnwindCopy PROPERTIES IMPORTED_LOCATION ${unwind_copy} IMPORTED_NO_SONAME ON)
add_dependencies(UnwindCopy hprof-unwind)
install(FILES ${unwind_copy} DESTINATION ${HPROF_PRIVATE_DIR})

# For every library that is loaded into the program; see probe/in_program.cmake.
include(probe/in_program.cmake)
target_link_libraries(hp_in_program INTERFACE hp_old_glibc)

add_library(hprof-papi MODULE collectors/counters/backend/shim.c)
target_link_libraries(hprof-papi PRIVATE hp_old_glibc ${CMAKE_DL_LIBS})
install(TARGETS hprof-papi DESTINATION ${HPROF_PRIVATE_DIR})

file(GLOB sources CONFIGURE_DEPENDS probe/*.c collectors/*.c collectors/*/*.c)
list(REMOVE_ITEM sources ${launch_halves})
add_library(hp_probe OBJECT ${sources})
target_include_directories(hp_probe SYSTEM PRIVATE ${UnwindGeneric_INCLUDE_DIR})
target_link_libraries(hp_probe PUBLIC UnwindCopy)
target_link_libraries(hp_probe PUBLIC hp_counters hp_protocol Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(collectors/cuda/cupti)

add_executable(hprof-recorder recorder/main.c)
target_link_libraries(hprof-recorder PRIVATE hp_recorder)
set_target_properties(hprof-recorder PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
# Every rank starts a recorder, and a shared HDF5 may bring thirty libraries for network drivers.
string(REGEX REPLACE "\\.so$" ".a" hdf5_archive "${HPROF_HDF5_LIBRARY}")
if(HPROF_STATIC_HDF5 AND hdf5_archive MATCHES "\\.a$" AND EXISTS "${hdf5_archive}")
  include(CheckCSourceCompiles)
  set(CMAKE_REQUIRED_LIBRARIES ${hdf5_archive} ${HDF5_C_LIBRARIES} Threads::Threads)
  check_c_source_compiles("int H5open(void); int main(void) { return H5open(); }"
                          HDF5_ARCHIVE_LINKS)
  unset(CMAKE_REQUIRED_LIBRARIES)
  if(HDF5_ARCHIVE_LINKS)
    set_target_properties(hprof-recorder PROPERTIES HDF5_ARCHIVE ${hdf5_archive})
  endif()
endif()
install(TARGETS hprof-recorder DESTINATION ${HPROF_PRIVATE_DIR})

file(GLOB sources CONFIGURE_DEPENDS launch/*.c)
list(FILTER sources EXCLUDE REGEX /settings.c$)
add_executable(hprof-run ${sources})
target_link_libraries(hprof-run PRIVATE hp_settings hp_protocol ${CMAKE_DL_LIBS})
install(TARGETS hprof-run DESTINATION bin)
