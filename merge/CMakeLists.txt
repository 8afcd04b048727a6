hprof_require(Dw elfutils/libdw.h dw libdw-dev)
hprof_require(Elf gelf.h elf libelf-dev)

add_library(hp_merge STATIC
  block.c h5.c merge.c notes.c output.c passes.c profile.c progress.c run.c spool.c store.c
  tables.c team.c validate.c window.c
  clocks/align.c clocks/curve.c clocks/flights.c clocks/link.c clocks/readings.c clocks/repair.c
  clocks/tree.c
  costs/account.c costs/gaps.c costs/ledger.c costs/publish.c costs/rank.c
  costs/stretches.c
  gpu/allocations.c gpu/cpu.c gpu/heap.c gpu/idle.c gpu/import.c gpu/measure.c gpu/regions.c
  gpu/stream.c gpu/survey.c gpu/tables.c gpu/trail.c gpu/work.c symbols/cuda.c
  input/import.c input/import_rank.c input/locate.c input/rank_file.c
  match/endpoint.c match/inbox.c match/match.c match/unfinished.c match/walk.c
  symbols/demangle.c symbols/eh_frame.c symbols/image.c symbols/namer.c symbols/nodes.c
  symbols/plt.c symbols/ranges.c symbols/stacks.c symbols/symtab.c
  waits/causes.c waits/critical.c waits/gatherings.c waits/links.c waits/nodes.c waits/pools.c
  waits/reader.c waits/results.c waits/sweep.c waits/tape.c waits/traffic.c waits/waits.c)
target_link_libraries(hp_merge PUBLIC hp_format PRIVATE Dw Elf Threads::Threads m ${CMAKE_DL_LIBS})
