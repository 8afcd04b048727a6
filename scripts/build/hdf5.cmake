# The target Hdf5, from a serial or a parallel HDF5. hprof uses no MPI through it.
find_package(HDF5 1.10.5 COMPONENTS C)
if(NOT HDF5_FOUND)
  message(FATAL_ERROR "HDF5 1.10.5 or later was not found. Install libhdf5-dev, or set HDF5_ROOT.")
endif()
# A program's HDF5_ARCHIVE comes first, and --as-needed then drops the shared library.
hprof_import(Hdf5 "${HDF5_C_INCLUDE_DIRS}" $<TARGET_PROPERTY:HDF5_ARCHIVE> ${HDF5_C_LIBRARIES})

# The library's file. There is none to name if the compiler links it by itself, as Cray's cc does.
string(REGEX MATCH "^[^;]+" HPROF_HDF5_LIBRARY "${HDF5_C_LIBRARIES};")
if(TARGET "${HPROF_HDF5_LIBRARY}")
  get_target_property(HPROF_HDF5_LIBRARY ${HPROF_HDF5_LIBRARY} LOCATION)
endif()
if(NOT HDF5_IS_PARALLEL)
  return()
endif()

# hdf5.h includes mpi.h, for functions that hprof never calls. This one serves where there is no
# other on the path, so the parallel merge still gets that of its own MPI.
set(folder ${PROJECT_BINARY_DIR}/hdf5-mpi)
file(CONFIGURE OUTPUT ${folder}/mpi.h CONTENT [[
#define MPI_FILE_NULL 0
typedef struct hp_no_mpi *MPI_Comm, *MPI_Info, *MPI_Datatype;
]])
target_compile_options(Hdf5 INTERFACE -idirafter${folder})

# HDF5's library needs its MPI's, which a job that has loaded another MPI's module would not find.
execute_process(COMMAND ldd ${HPROF_HDF5_LIBRARY} OUTPUT_VARIABLE needed ERROR_QUIET)
if(needed MATCHES "(libmpi[^ ]*) => not found")
  message(FATAL_ERROR "${HPROF_HDF5_LIBRARY} needs ${CMAKE_MATCH_1}. Load the module of the MPI "
                      "that it was built with, or set HDF5_ROOT to a serial HDF5.")
endif()
string(REGEX MATCHALL "=> /[^\n]*/" folders "${needed}")
list(TRANSFORM folders REPLACE "^=> (.*)/$" "\\1")
list(REMOVE_DUPLICATES folders)
list(FILTER folders EXCLUDE REGEX "^(/usr)?/lib(64|/${CMAKE_LIBRARY_ARCHITECTURE})?$")
target_link_directories(Hdf5 INTERFACE ${folders})
