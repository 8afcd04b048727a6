/* Names, from this program's own code and from the libraries that it has loaded. */
#include "merge/symbols/demangle.h"
#include "merge/symbols/symbolizer.h"
#include "runtime/base/memory.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Functions under the names that compilers and MPI bindings give theirs. */
#define FUNCTION(name, symbol)                                                                     \
    static const char *name(void) __asm__(symbol);                                                 \
    __attribute__((noinline, used)) static const char *name(void)                                  \
    {                                                                                              \
        return symbol;                                                                             \
    }

FUNCTION(solve, "solve")
FUNCTION(solve_part, "solve.part.0")
FUNCTION(solve_copy, "solve.constprop.0.isra.0")
FUNCTION(solve_region, "solve._omp_fn.1")
FUNCTION(binding, "mpi_alltoallv_")

struct place {
    uintptr_t pointer;
    uint64_t address;
    char path[4096], build_id[129];
};

static void read_build_id(const char *notes, size_t size, char *hex)
{
    for (const char *at = notes; at + sizeof(ElfW(Nhdr)) <= notes + size;) {
        const ElfW(Nhdr) *note = (const void *)at;
        const char *contents = at + sizeof *note + ((note->n_namesz + 3) & ~3u);
        for (size_t i = 0; note->n_type == NT_GNU_BUILD_ID && i < HP_MIN(note->n_descsz, 64); i++)
            sprintf(hex + 2 * i, "%02x", (unsigned char)contents[i]);
        at = contents + ((note->n_descsz + 3) & ~3u);
    }
}

static int find_module(struct dl_phdr_info *info, size_t size, void *context)
{
    struct place *place = context;
    bool inside = false;
    (void)size;
    place->address = place->pointer - info->dlpi_addr;
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++)
        inside |= at->p_type == PT_LOAD && place->address - at->p_vaddr < at->p_memsz;
    for (const ElfW(Phdr) *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++)
        if (inside && at->p_type == PT_NOTE)
            read_build_id((const char *)(info->dlpi_addr + at->p_vaddr), at->p_memsz,
                          place->build_id);
    CHECK(!inside || realpath(*info->dlpi_name ? info->dlpi_name : "/proc/self/exe", place->path));
    return inside;
}

static struct place place_of(uintptr_t pointer)
{
    struct place place = {.pointer = pointer};
    CHECK(dl_iterate_phdr(find_module, &place));
    return place;
}

static void expect_demangled(const char *mangled, bool fortran, const char *expected)
{
    char *name, *full_name;
    hp_demangle(mangled, fortran, &name, &full_name);
    CHECK_TEXT(name, expected);
    free(name);
    free(full_name);
}

static void test_demangling(void)
{
    static const char *const cases[][2] = {
        {"_ZN9LAMMPS_NS9PairLJCut7computeEii", "LAMMPS_NS::PairLJCut::compute"},
        {"_ZNK1A3getB5cxx11Ev", "A::get"},
        {"_Z3maxIiET_S0_S0_", "max<int>"},
        {"_Z1fISt4pairIiiEES0_IjjET_", "f<std::pair<int, int> >"},
        {"_ZN12_GLOBAL__N_14workEPFviE", "(anonymous namespace)::work"},
        {"_ZN1AclEi", "A::operator()"},
        {"_ZN1AltERKS_", "A::operator<"},
        {"_ZlsIiERSoS0_T_", "operator<< <int>"},
        {"_ZeqIiEbT_1A", "operator==<int>"},
        {"_ZN1AcvjEv", "A::operator unsigned int"},
        {"_Znwm", "operator new"},
        {"_ZZNK1A1fEvENKUliE_clEi", "A::f() const::{lambda(int)#1}::operator()"},
        {"_Z4stepi._omp_fn.0", "step._omp_fn.0"},
        {"_Z4stepi@plt", "step@plt"},
        {"_Znonsense", "_Znonsense"},
        {"__grid_MOD_halo_swap", "grid::halo_swap"},
        {"grid_mp_halo_swap_", "grid::halo_swap"},
        {"MAIN__", "MAIN"},
        {"relax_", "relax_"},
    };
    for (size_t i = 0; i < HP_COUNT_OF(cases); i++)
        expect_demangled(cases[i][0], false, cases[i][1]);
    expect_demangled("relax_", true, "relax");
}

static void test_public_names_in_libc(void)
{
    static const char *const names[] = {"nanosleep", "malloc", "write", "getpid"};
    void *libc = dlopen("libc.so.6", RTLD_LAZY);
    for (size_t i = 0; libc && i < HP_COUNT_OF(names); i++) {
        struct place place = place_of((uintptr_t)dlsym(libc, names[i]));
        struct hp_image image;
        hp_image_open(&image, &(struct hp_module){place.path, place.build_id, 0, 0},
                      &(struct hp_image_search){"/nonexistent", NULL});
        /* The debug file adds nothing but time: each of these is exported. */
        struct hp_image exported = {.elf = image.elf, .debug = i == 0 ? image.debug : NULL};
        struct hp_symbolizer *symbolizer = hp_symbolizer_create(&exported, "libc.so.6");
        struct hp_symbol symbol = hp_symbolizer_find(symbolizer, place.address + 1);
        CHECK_TEXT(symbol.name, names[i]);
        hp_symbol_deinit(&symbol);
        hp_symbolizer_destroy(symbolizer);
        hp_image_close(&image);
    }
}

static uint32_t add_module(struct synthetic_rank *rank, const char *path, const char *build_id)
{
    struct stat status;
    CHECK(stat("/proc/self/exe", &status) == 0);
    struct hp_module_row row = {.path = hp_writer_string(rank->writer, path),
                                .size = (uint64_t)status.st_size,
                                .modified_ns =
                                    status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec};
    row.build_id = hp_writer_string(rank->writer, build_id);
    return hp_writer_append(rank->writer, HP_TABLE_MODULES, &row, 1);
}

static uint32_t add_frame(struct synthetic_rank *rank, uint32_t parent, uint32_t module,
                          uint64_t address)
{
    struct hp_path_row row = {address, parent, module, HP_FRAME_CODE};
    return hp_writer_append(rank->writer, HP_TABLE_PATHS, &row, 1);
}

#define ADDRESS(function) (place_of((uintptr_t)(function)).address + 1)

/* Each call takes a millisecond. */
static void add_call(struct synthetic_rank *rank, uint32_t parent, const char *name)
{
    struct hp_path_row row = {hp_writer_string(rank->writer, name), parent, HP_NONE, HP_FRAME_MPI};
    uint32_t path = hp_writer_append(rank->writer, HP_TABLE_PATHS, &row, 1);
    synthetic_event(rank, 0, HP_EVENT_CALL, path, 2 * MS * path, MS);
}

extern char _start[];

static void test_paths(void)
{
    struct synthetic_rank rank;
    struct place self = place_of((uintptr_t)solve);
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    uint32_t own = add_module(&rank, self.path, self.build_id);
    uint32_t libc = add_module(&rank, "/nonexistent/libc.so.6", "00");
    uint32_t start = add_frame(&rank, HP_NONE, own, ADDRESS(_start));
    start = add_frame(&rank, add_frame(&rank, start, libc, 0x10), libc, 0x20);
    uint32_t top = add_frame(&rank, start, own, ADDRESS(solve));
    add_call(&rank, add_frame(&rank, top, own, ADDRESS(solve_part)), "MPI_A");
    add_call(&rank, add_frame(&rank, top, own, ADDRESS(solve_copy)), "MPI_B");
    add_call(&rank, add_frame(&rank, top, own, ADDRESS(solve_region)), "MPI_C");
    uint32_t rebuilt = add_module(&rank, self.path, "0123456789abcdef");
    add_call(&rank, add_frame(&rank, top, rebuilt, ADDRESS(solve)), "MPI_D");
    synthetic_end(&rank, SECOND);

    struct hp_query *query = synthetic_merge(folder, 0);
    CHECK_EQUAL(synthetic_profile_row(query, 0, "solve;MPI_A").calls, 1);
    CHECK_EQUAL(synthetic_profile_row(query, 0, "solve;solve;MPI_B").calls, 1);
    CHECK_EQUAL(synthetic_profile_row(query, 0, "solve;solve._omp_fn.1;MPI_C").calls, 1);
    char *unnamed = hp_format("solve;test_symbols+0x%" PRIx64 ";MPI_D", ADDRESS(solve));
    CHECK_EQUAL(synthetic_profile_row(query, 0, unnamed).calls, 1);
    CHECK(synthetic_has_note(query, "test_symbols is missing or has changed"));
    const struct hp_node_row *copy = &query->run.nodes.items[hp_node_parent(
        query, synthetic_profile_row(query, 0, "solve;solve;MPI_B").node)];
    CHECK_EQUAL(copy->function, hp_node_function(query, copy->parent));
    /* A build without debug information has no lines. */
    CHECK(!copy->line || (strstr(hp_query_text(query, copy->file), "/test_symbols.c") &&
                          copy->line == query->run.nodes.items[copy->parent].line + 2));
    free(unnamed);
    hp_query_destroy(query);
}

/* This program stands in for a binding that exists only as the run's saved image. */
static void test_bindings(void)
{
    struct synthetic_rank rank;
    struct place self = place_of((uintptr_t)solve);
    const char *folder = synthetic_folder();
    char *modules = hp_format("%s/modules", folder);
    char *saved = hp_format("%s/%s", modules, self.build_id);
    CHECK(mkdir(modules, 0777) == 0 && symlink(self.path, saved) == 0);
    synthetic_begin(&rank, folder, 0, 1, NULL);
    uint32_t module = add_module(&rank, "/nonexistent/libmpi_mpifh.so.40", self.build_id);
    uint32_t outer = add_frame(&rank, synthetic_path(&rank, "user"), module, ADDRESS(binding));
    uint32_t inner = add_frame(&rank, outer, module, ADDRESS(solve));
    add_call(&rank, inner, "MPI_Comm_size");
    add_call(&rank, outer, "MPI_Alltoallv");
    synthetic_end(&rank, SECOND);

    struct hp_query *query = synthetic_merge(folder, 0);
    struct hp_profile_row spent = synthetic_profile_row(query, 0, "user;MPI_Alltoallv");
    CHECK(spent.calls == 1 && spent.self_ns == 2 * MS &&
          query->run.ranks.items[0].mpi_ns == 2 * MS);
    hp_query_destroy(query);
    free(modules);
    free(saved);
}

/* Nearly all of a stripped library's functions are static, and must not take a neighbour's name. */
static void test_stripped_code(void)
{
    void *libc = dlopen("libc.so.6", RTLD_LAZY);
    if (!libc)
        return;
    /* What this resolves to is one of several variants, none of them exported. */
    struct place place = place_of((uintptr_t)dlsym(libc, "strlen"));
    struct hp_image image;
    hp_image_open(&image, &(struct hp_module){place.path, place.build_id, 0, 0},
                  &(struct hp_image_search){"/nonexistent", NULL});
    struct hp_image stripped = {.elf = image.elf};
    struct hp_symbolizer *symbolizer = hp_symbolizer_create(&stripped, "libc.so.6");
    struct hp_symbol symbol = hp_symbolizer_find(symbolizer, place.address + 9);
    CHECK(symbol.name ? strcmp(symbol.name, "strlen") == 0 : symbol.start == place.address);
    hp_symbol_deinit(&symbol);
    hp_symbolizer_destroy(symbolizer);
    hp_image_close(&image);
}

int main(void)
{
    test_demangling();
    test_public_names_in_libc();
    test_stripped_code();
    test_paths();
    test_bindings();
    return 0;
}
