/* The views of calls, messages, communicators, files, ranks and clocks. */
#include "tests/unit/support/check.h"
#include "tests/unit/support/sketch.h"

#include <math.h>
#include <signal.h>

static const char *csv(const char *view)
{
    return sketch_write(view, &hp_csv_writer, sketch_context());
}

static void test_calls_and_sites(void)
{
    sketch_begin(2);
    sketch_spend(0, "main@1;halo@40;MPI_Send", 100 * MS)->sent = 8;
    sketch_spend(1, "main@2;halo@40;MPI_Send", 300 * MS)->sent = 16;
    sketch_spend(1, "main@2;halo@41;MPI_Send", 200 * MS)->sent = 32;
    sketch_spend(1, "MPI_Recv", 100 * MS)->received = 56;
    sketch_spend(0, "main@3;work", 300 * MS)->calls = 9; /* as a call that is not MPI's has */
    CHECK_TEXT(csv("mpi"), "name,calls,total_s,percent,mean_us,bytes_sent,bytes_received\n"
                           "MPI_Send,3,0.6,60,200000,56,0\n"
                           "MPI_Recv,1,0.1,10,100000,0,56\n");
    CHECK_TEXT(csv("mpi-sites"),
               "name,caller,file,line,calls,total_s,percent,bytes_sent,bytes_received\n"
               "MPI_Send,halo,/src/solver.c,40,2,0.4,40,24,0\n"
               "MPI_Send,halo,/src/solver.c,41,1,0.2,20,32,0\n"
               "MPI_Recv,,,,1,0.1,10,0,56\n");
    CHECK_EQUAL(cell_at(sketch_table("summary"), 0, "mpi_calls").integer, 4);
}

static void test_messages_and_sizes(void)
{
    static const struct hp_pair pairs[] = {
        {.src = 0, .dst = 1, .messages = 3, .bytes = 24, .matched = 2, .unmatched = 1},
        {.src = 1, .dst = 0, .messages = 5, .bytes = 4000, .matched = 5, .reversed = 2},
    };
    static const struct hp_size_bin sizes[] = {{.bin = 0, .count = 1}, {.bin = 11, .count = 3}};
    struct hp_run *run = &sketch_begin(2)->run;
    HP_APPEND(run->pairs, pairs, HP_COUNT_OF(pairs));
    for (size_t r = 0; r < 2; r++) {
        sketch_spend(r, "MPI_Send", MS);
        sketch_rank(r)->sizes = HP_APPEND(run->sizes, sizes, HP_COUNT_OF(sizes));
    }
    CHECK_TEXT(csv("messages"), "src,dst,messages,bytes,matched,unmatched,reversed\n"
                                "1,0,5,4000,5,0,2\n0,1,3,24,2,1,0\n");
    CHECK_TEXT(csv("message-sizes"), "name,min_bytes,max_bytes,count,percent\n"
                                     "MPI_Send,0,0,2,25\nMPI_Send,1024,2047,6,75\n");
    CHECK_SAYS(sketch_text("summary"),
               "8 point to point (3.93 KiB), 7 matched, 1 unmatched, 2 reversed in time");
}

static void add_object(struct hp_run *run, enum hp_object_kind kind, const char *name,
                       const char *creator, const struct hp_member_row *members)
{
    uint64_t id = run->objects.count + 1;
    *HP_PUSH(run->objects) =
        (struct hp_run_object_row){.id = id,
                                   .kind = kind,
                                   .name = hp_run_string(run, name),
                                   .creator = hp_run_string(run, creator),
                                   .size = (uint32_t)members->count,
                                   .members = HP_APPEND(run->members, members, 1)};
}

static void test_communicators_and_files(void)
{
    static const struct hp_member_row all = {0, 1, 4}, odd = {3, -2, 2}, self = {0, 1, 1};
    struct hp_run *run = &sketch_begin(4)->run;
    add_object(run, HP_OBJECT_COMM, "odd", "MPI_Comm_split", &odd);
    add_object(run, HP_OBJECT_WINDOW, "", "MPI_Win_create", &all);
    add_object(run, HP_OBJECT_COMM, "MPI_COMM_SELF", "", &self);
    add_object(run, HP_OBJECT_FILE, "out.dat", "MPI_File_open", &all);
    add_object(run, HP_OBJECT_FILE, "out.dat", "MPI_File_open", &all);

    static const struct hp_object_profile_row rows[] = {
        {.object = 0, .self_ns = 10 * MS, .calls = 2, .sent = 8, .collectives = 2},
        {.object = 3, .self_ns = 100 * MS, .calls = 3, .sent = 1000},
        {.object = 4, .self_ns = 400 * MS, .calls = 3, .received = 500},
    };
    sketch_rank(1)->object_profile = HP_APPEND(run->object_profile, rows, 3);
    sketch_rank(3)->object_profile = HP_APPEND(run->object_profile, rows, 2);
    CHECK_TEXT(csv("communicators"),
               "name,kind,creator,size,members,calls,total_s,bytes_sent,bytes_received,collectives,"
               "id\nodd,communicator,MPI_Comm_split,2,\"1,3\",4,0.02,16,0,2,0x0000000000000001\n"
               ",window,MPI_Win_create,4,0-3,0,0.0,0,0,0,0x0000000000000002\n");
    CHECK_TEXT(csv("io"), "file,ranks,calls,total_s,max_s,bytes_written,bytes_read,bytes_per_s,"
                          "layer\nout.dat,\"1,3\",9,0.6,0.5,2000,500,5000,mpi\n");
}

static void test_endings(void)
{
    static const struct {
        enum hp_ending ending;
        int32_t code;
        const char *text;
    } cases[] = {
        {HP_ENDING_EXIT, 0, "exit 0"},       {HP_ENDING_SIGNAL, SIGSEGV, "signal 11 (SIGSEGV)"},
        {HP_ENDING_SIGNAL, 99, "signal 99"}, {HP_ENDING_ABORT, 3, "MPI_Abort 3"},
        {HP_ENDING_KILLED, 0, "killed"},     {HP_ENDING_UNKNOWN, 0, "running or recorder killed"},
    };
    sketch_begin(HP_COUNT_OF(cases));
    for (size_t r = 0; r < HP_COUNT_OF(cases); r++) {
        sketch_rank(r)->ending = cases[r].ending;
        sketch_rank(r)->code = cases[r].code;
    }
    sketch_rank(3)->last_node = sketch_node("main;give_up;MPI_Abort");
    const struct hp_table *table = sketch_table("ranks");
    for (size_t r = 0; r < HP_COUNT_OF(cases); r++)
        CHECK_TEXT(cell_at(table, r, "ended").text, cases[r].text);
    CHECK_TEXT(cell_at(table, 3, "last_call").text, "MPI_Abort");
    CHECK_TEXT(cell_at(table, 3, "last_caller").text, "give_up");
    CHECK(!cell_at(table, 0, "last_call").text);
}

static void test_clocks(void)
{
    struct hp_run *run = &sketch_begin(3)->run;
    run->hosts.items->name = hp_run_string(run, "a");
    *HP_PUSH(run->hosts) = (struct hp_host_row){.name = hp_run_string(run, "b"),
                                                .offset_ns = -7200,
                                                .drift_ppm = 99.5,
                                                .drift_error_ppm = 0.5,
                                                .error_ns = 1500,
                                                .method = hp_run_string(run, "ping-pong")};
    *HP_PUSH(run->hosts) = (struct hp_host_row){.name = hp_run_string(run, "c"),
                                                .offset_ns = 12,
                                                .drift_ppm = NAN,
                                                .drift_error_ppm = NAN,
                                                .error_ns = HP_UNKNOWN,
                                                .method = hp_run_string(run, "wall time")};
    sketch_rank(1)->host = 1;
    CHECK_SAYS(sketch_text("summary"), "aligned to within 1.50 us");
    sketch_rank(2)->host = 2;
    CHECK_SAYS(sketch_text("summary"), "no bound on the error");
    CHECK_TEXT(csv("clocks"), "host,offset_ns,drift_ppm,drift_error_ppm,error_ns,method,ranks\n"
                              "a,0,0,0,0,reference,0\n"
                              "b,-7200,99.5,0.5,1500,ping-pong,1\n"
                              "c,12,,,,\"wall time\",2\n");
}

int main(void)
{
    test_calls_and_sites();
    test_messages_and_sizes();
    test_communicators_and_files();
    test_endings();
    test_clocks();
    return 0;
}
