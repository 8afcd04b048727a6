hprof_require(Dw elfutils/libdw.h dw libdw-dev)
hprof_require(Elf gelf.h elf libelf-dev)

file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
add_library(hp_merge STATIC ${sources})
# A wide load of fields that were just stored one by one stalls the processor.
set_source_files_properties(causes/replay.c match/operations.c match/messages.c waits/wait_states.c
  PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
target_link_libraries(hp_merge PUBLIC hp_format hp_protocol PRIVATE Dw Elf Threads::Threads m ${CMAKE_DL_LIBS})
