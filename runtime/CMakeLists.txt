add_library(hp_base STATIC base/error.c base/map.c base/memory.c base/options.c base/rank_set.c)

add_library(hp_format STATIC format/chunk.c format/schema.c format/writer.c)
target_include_directories(hp_format SYSTEM PUBLIC ${HDF5_C_INCLUDE_DIRS})
target_link_libraries(hp_format PUBLIC hp_base Deflate ${HDF5_C_LIBRARIES})
