"""Random MPI programs with a planted fault, and the findings that are true of them.

A program is a loop of steps. A step has decoys, which are equal on all ranks, one main shape, and
sometimes a second one with at most a quarter of its saving. All ranks synchronise after each shape,
so that one does not hide the other. Work is CPU time, in units that are scaled at the end so that
the program runs for about a second on two cores.
"""

import random
import re
from dataclasses import dataclass

RUN_S = 1.2
CORES = 2
STUCK = "stuck"  # each rank of a deadlock prints this line before it blocks

VERBS = "apply assemble build compute filter gather_up integrate project relax smooth solve update"
NOUNS = "bands bonds cells charges density faces fields fluxes forces grid modes rays stress"

# name: (parameters, statement). Each becomes a macro, or a wrapper function of the application.
PEER, COMM, REQUEST, FLAG = "int peer", "MPI_Comm comm", "MPI_Request *request", "int *flag"
OUT, IN, IGNORE = "outgoing, COUNT, MPI_INT", "incoming, COUNT, MPI_INT", "MPI_STATUS_IGNORE"
SUM = "outgoing, incoming, COUNT, MPI_INT, MPI_SUM"
OPERATIONS = {
    "send": ([PEER, COMM], f"MPI_Send({OUT}, peer, 0, comm)"),
    "ssend": ([PEER, COMM], f"MPI_Ssend({OUT}, peer, 0, comm)"),
    "isend": ([PEER, COMM, REQUEST], f"MPI_Isend({OUT}, peer, 0, comm, request)"),
    "send_init": ([PEER, COMM, REQUEST], f"MPI_Send_init({OUT}, peer, 0, comm, request)"),
    "recv": ([PEER, COMM], f"MPI_Recv({IN}, peer, 0, comm, {IGNORE})"),
    "irecv": ([PEER, COMM, REQUEST], f"MPI_Irecv({IN}, peer, 0, comm, request)"),
    "recv_init": ([PEER, COMM, REQUEST], f"MPI_Recv_init({IN}, peer, 0, comm, request)"),
    "probe": ([PEER, COMM], f"MPI_Probe(peer, 0, comm, {IGNORE})"),
    "iprobe": ([PEER, COMM, FLAG], f"MPI_Iprobe(peer, 0, comm, flag, {IGNORE})"),
    "sendrecv": (
        ["int to", "int from", COMM],
        f"MPI_Sendrecv({OUT}, to, 0, {IN}, from, 0, comm, {IGNORE})",
    ),
    "start": ([REQUEST], "MPI_Start(request)"),
    "wait": ([REQUEST], f"MPI_Wait(request, {IGNORE})"),
    "waitall": ([REQUEST], "MPI_Waitall(2, request, MPI_STATUSES_IGNORE)"),
    "test": ([REQUEST, FLAG], f"MPI_Test(request, flag, {IGNORE})"),
    "barrier": ([COMM], "MPI_Barrier(comm)"),
    "ibarrier": ([COMM, REQUEST], "MPI_Ibarrier(comm, request)"),
    "allreduce": ([COMM], f"MPI_Allreduce({SUM}, comm)"),
    "iallreduce": ([COMM, REQUEST], f"MPI_Iallreduce({SUM}, comm, request)"),
    "allgather": ([COMM], f"MPI_Allgather({OUT}, {IN}, comm)"),
    "alltoall": ([COMM], f"MPI_Alltoall({OUT}, {IN}, comm)"),
    "reduce": ([PEER, COMM], f"MPI_Reduce({SUM}, peer, comm)"),
    "bcast": ([PEER, COMM], f"MPI_Bcast({IN}, peer, comm)"),
    "gather": ([PEER, COMM], f"MPI_Gather({OUT}, {IN}, peer, comm)"),
    "scatter": ([PEER, COMM], f"MPI_Scatter({OUT}, {IN}, peer, comm)"),
    "lock": ([PEER], "MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, window)"),
    "put": ([PEER], "MPI_Put(outgoing, 1, MPI_INT, peer, 0, 1, MPI_INT, window)"),
    "flush": ([PEER], "MPI_Win_flush(peer, window)"),
    "unlock": ([PEER], "MPI_Win_unlock(peer, window)"),
}

# In the idioms, $peer and $comm are filled in. Each is a block of its own, with `r` and `done`.
POLL = "while (!done) mp_test(r, &done);"
PERSISTENT = (
    "static MPI_Request kept; static int made; if (!made++) mp_{}_init($peer, $comm, &kept);"
)
SENDS = {
    "blocking": "mp_send($peer, $comm);",
    "synchronous": "mp_ssend($peer, $comm);",
    "non-blocking": "mp_isend($peer, $comm, r); mp_wait(r);",
    "persistent": PERSISTENT.format("send") + " mp_start(&kept); mp_wait(&kept);",
}
RECEIVES = {
    "blocking": "mp_recv($peer, $comm);",
    "non-blocking": "mp_irecv($peer, $comm, r); mp_wait(r);",
    "polling": f"mp_irecv($peer, $comm, r); {POLL}",
    "probe": "mp_probe($peer, $comm); mp_recv($peer, $comm);",
    "polling probe": "while (!done) mp_iprobe($peer, $comm, &done); mp_recv($peer, $comm);",
    "persistent": PERSISTENT.format("recv") + " mp_start(&kept); mp_wait(&kept);",
}
HALOS = {
    "Sendrecv": "mp_sendrecv(right, left, $comm); mp_sendrecv(left, right, $comm);",
    "non-blocking": "mp_irecv(left, $comm, r); mp_isend(right, $comm, r + 1); mp_waitall(r);",
    "polling": f"mp_irecv(left, $comm, r); mp_send(right, $comm); {POLL}",
    "persistent": "static MPI_Request kept[2]; static int made; if (!made++) {"
    " mp_recv_init(left, $comm, kept); mp_send_init(right, $comm, kept + 1); }"
    " mp_start(kept); mp_start(kept + 1); mp_waitall(kept);",
}
# No rank leaves one of these before all have entered it.
SYNCHRONISATIONS = {
    "barrier": "mp_barrier($comm);",
    "allreduce": "mp_allreduce($comm);",
    "allgather": "mp_allgather($comm);",
    "alltoall": "mp_alltoall($comm);",
    "iallreduce": "mp_iallreduce($comm, r); mp_wait(r);",
    "polled barrier": f"mp_ibarrier($comm, r); {POLL}",
    "reduce, bcast": "mp_reduce($peer, $comm); mp_bcast($peer, $comm);",
    "gather, scatter": "mp_gather($peer, $comm); mp_scatter($peer, $comm);",
    "halves first": "mp_allreduce(half); mp_allreduce($comm);",
}
# How a dispatcher learns `status.MPI_SOURCE`, and takes that worker's request.
ANY = "MPI_ANY_SOURCE, 0, WORLD"
TAKE = "mp_recv(status.MPI_SOURCE, WORLD);"
REQUESTS_FOR_WORK = {
    "blocking": f"MPI_Recv({IN}, {ANY}, &status);",
    "non-blocking": f"MPI_Irecv({IN}, {ANY}, r); MPI_Wait(r, &status);",
    "probe": f"MPI_Probe({ANY}, &status); {TAKE}",
    "polling": f"while (!done) MPI_Iprobe({ANY}, &done, &status); {TAKE}",
}
CRASHES = {
    "null pointer": "volatile int *volatile nowhere = NULL; *nowhere = 1;",
    "abort": "abort();",
    "trap": "__builtin_trap();",
}


@dataclass
class Finding:
    kind: str
    ranks: list
    name: str
    related: list  # the functions that only lead to `name`, and its leaves


@dataclass
class Phase:
    entry: str  # the function to call, with the work as its argument
    name: str
    related: list

    def finding(self, kind, ranks):
        return Finding(kind, sorted(ranks), self.name, self.related)


def among(ranks):
    return f"AMONG({sum(1 << rank for rank in ranks):#x})"


def fill_in(idiom, peer="", comm="WORLD"):
    statements = idiom.replace("$peer", str(peer)).replace("$comm", comm)
    return f"{{ MPI_Request r[2]; int done = 0; {statements} }}"


class ShapedProgram:
    """`first` is the finding that must lead, or None; `others` are true as well."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.shape = list(SHAPES)[seed % len(SHAPES)]
        self.ranks = self.random.randint(2, 6)
        self.everyone = list(range(self.ranks))
        self.threads = 1  # in a rank
        self.steps = self.random.randint(20, 60)
        self.environment, self.choices, self.others = {}, [], []
        self.definitions, self.setup, self.step, self.teardown = [], [], [], []
        # Units of work in the whole run: on the critical path, and on all threads together.
        self.path_work = self.total_work = 0
        self.names = [f"{verb}_{noun}" for verb in VERBS.split() for noun in NOUNS.split()]
        self.random.shuffle(self.names)
        self.shared_leaves = [self.function("COMPUTE(work * UNIT_S);") for _ in range(3)]
        self.first = SHAPES[self.shape](self)
        self.source = self.write_source()

    # ---- Parts ----

    def choose(self, what, options):
        name = self.random.choice(list(options))
        self.choices.append(f"{what}: {name}")
        return options[name]

    def some_ranks(self, fewest, most):
        return self.random.sample(self.everyone, self.random.randint(fewest, most))

    def function(self, *statements, parameter="double work"):
        name = self.names.pop()
        body = "".join(f"    {statement}\n" for statement in statements)
        self.definitions.append(f"FUNCTION void {name}({parameter})\n{{\n{body}}}")
        return name

    def add_to_step(self, *statements):
        """In a function of their own, or in that of the step."""
        if self.random.random() < 0.5:
            statements = [f"{self.function(*statements, parameter='int step')}(step);"]
        self.step += statements

    def count_work(self, on_path, in_all):
        """Of each step."""
        self.path_work += on_path * self.steps
        self.total_work += in_all * self.steps

    def callers_of(self, name, most):
        """`name`, and then functions that each only pass on to the one before."""
        chain = [name]
        for _ in range(self.random.randint(0, most)):
            chain.append(self.function(f"{chain[-1]}(work);"))
        return chain

    def phase(self, leaf_counts=(0, 0, 3, 4, 6, 12), depth=4):
        """No leaf has over 38% of the work, so the phase is the function that calls them."""
        count = self.random.choice(leaf_counts)
        leaves = self.random.sample(self.shared_leaves, self.random.randint(0, min(count, 3)))
        leaves += [self.function("COMPUTE(work * UNIT_S);") for _ in range(count - len(leaves))]
        weights = [self.random.uniform(1, 1.2) for _ in leaves]
        calls = [f"{leaf}(work * {w / sum(weights):.4f});" for leaf, w in zip(leaves, weights)]
        chain = self.callers_of(self.function(*calls or ["COMPUTE(work * UNIT_S);"]), depth)
        return Phase(chain[-1], chain[0], chain[1:] + leaves)

    def decoys(self, work):
        """The calls of up to three functions, which share that work."""
        count = self.random.randint(1, 3)
        self.count_work(work, work * self.ranks * self.threads)
        return [f"{self.phase((0, 3), 1).entry}({work / count:.4f});" for _ in range(count)]

    def synchronise(self):
        if self.random.random() < 0.5:
            self.add_to_step(fill_in(self.choose("halo", HALOS), comm="copy"))
        idiom = self.choose("synchronisation", SYNCHRONISATIONS)
        comm = self.random.choice(["WORLD", "copy", "reversed"])
        self.add_to_step(fill_in(idiom, self.random.choice(self.everyone), comm))

    def add_decoys(self, work):
        self.step += self.decoys(work)
        if self.random.random() < 0.5:
            self.synchronise()

    def add_progress_thread(self):
        poll = "for (int done = 0; !done; usleep(500)) mp_iprobe(MPI_ANY_SOURCE, control, &done);"
        wait = self.choose("progress thread", {"blocked": "", "polling": poll})
        self.definitions.append(
            "FUNCTION void *make_progress(void *unused)\n"
            f"{{\n    {wait}\n    mp_recv(MPI_ANY_SOURCE, control);\n    return unused;\n}}"
        )
        self.setup.append("pthread_t helper; pthread_create(&helper, NULL, make_progress, NULL);")
        self.teardown.append("mp_send(rank, control); pthread_join(helper, NULL);")
        self.threads += 1

    def compose(self, add_shape):
        """A shape that loses one unit in each step, among decoys and perhaps a smaller one."""
        self.add_decoys(self.random.uniform(0.1, 0.8))
        finding = add_shape(self, 1)
        if self.random.random() < 0.35:
            second = self.choose("second shape", SECOND_SHAPES)
            self.others.append(second(self, self.random.uniform(0.12, 0.25)))
        if self.random.random() < 0.15:
            self.add_progress_thread()
        return finding

    # ---- Shapes that lose `loss` units in each step ----

    def imbalance(self, loss):
        phase, late = self.phase(), self.some_ranks(1, self.ranks // 2)
        extra = loss / (1 - len(late) / self.ranks)
        base = extra * self.random.uniform(0.3, 0.8)
        self.add_to_step(f"{phase.entry}({among(late)} ? {base + extra:.4f} : {base:.4f});")
        self.count_work(base + extra, base * self.ranks + extra * len(late))
        self.synchronise()
        return phase.finding("imbalance", late)

    def serial_section(self, loss):
        phase, alone = self.phase(), self.some_ranks(1, 1)
        work = loss / (1 - 1 / self.ranks)
        self.add_to_step(f"if ({among(alone)}) {phase.entry}({work:.4f});")
        self.count_work(work, work)
        self.synchronise()
        return phase.finding("serial section", alone)

    def moving_imbalance(self, loss):
        phase, takers = self.phase(), self.some_ranks(max(self.ranks - 2, 2), self.ranks)
        extra = loss / (1 - 1 / self.ranks)
        base = extra * self.random.uniform(0.1, 0.5)
        turn = f"step / {self.random.randint(1, 3)} % {len(takers)}"
        late = f"rank == (int[]){{{', '.join(map(str, takers))}}}[{turn}]"
        self.add_to_step(f"{phase.entry}({late} ? {base + extra:.4f} : {base:.4f});")
        self.count_work(base + extra, base * self.ranks + extra)
        self.synchronise()
        if len(takers) < self.ranks:  # over the run, these also do more than the rest
            self.others.append(phase.finding("imbalance", takers))
        return phase.finding("moving imbalance", takers)

    def serialisation(self, loss, is_ring):
        phase, work = self.phase(), loss / (self.ranks - 1)
        order = self.random.choice([self.everyone, self.some_ranks(self.ranks, self.ranks)])
        self.setup.append(
            f"place = (int[]){{{', '.join(str(order.index(r)) for r in self.everyone)}}}[rank];"
            " MPI_Comm_split(WORLD, 0, place, &chain);"
        )
        receive = fill_in(self.choose("receive", RECEIVES), "(place + size - 1) % size", "chain")
        send = fill_in(self.choose("send", SENDS), "(place + 1) % size", "chain")
        self.add_to_step(
            f"if (place > 0) {receive}",
            f"{phase.entry}({work:.4f});",
            f"if ({int(is_ring)} || place < size - 1) {send}",
            *[f"if (place == 0) {receive}"] * is_ring,
        )
        self.count_work(work * self.ranks, work * self.ranks)
        # Without a synchronisation a chain would fill as a pipeline, and a ring overlap its decoys.
        self.synchronise()
        return phase.finding("serialisation", self.everyone)

    def window_lock(self, loss):
        """Ranks that do not contend do the same work, under a lock of their own."""
        phase, rivals = self.phase(), self.some_ranks(max(self.ranks - 2, 2), self.ranks)
        rounds = self.random.randint(1, 3)
        work = loss / (len(rivals) - 1)
        target = f"{among(rivals)} ? {rivals[0]} : rank"
        self.setup.append(
            "int *base; MPI_Win_allocate(4, 4, MPI_INFO_NULL, WORLD, &base, &window);"
        )
        self.teardown.append("MPI_Win_free(&window);")
        # MPI may put off taking the lock until an operation has to complete.
        self.add_to_step(
            f"for (int i = 0, target = {target}; i < {rounds}; i++) {{",
            "    mp_lock(target); mp_put(target); mp_flush(target);",
            f"    {phase.entry}({work / rounds:.4f});",
            "    mp_unlock(target);",
            "}",
        )
        self.count_work(work * len(rivals), work * self.ranks)
        self.synchronise()
        return phase.finding("lock contention", rivals)

    def slow_steps(self, loss):
        phase = self.phase()
        slow = self.random.sample(
            range(2, self.steps - 2), self.random.randint(2, self.steps // 10)
        )
        is_slow = " || ".join(f"step == {step}" for step in sorted(slow))
        self.add_to_step(f"if ({is_slow}) {phase.entry}({loss * self.steps / len(slow):.4f});")
        self.count_work(loss, loss * self.ranks)
        self.synchronise()
        return phase.finding("slow steps", self.everyone)

    # ---- Whole programs ----

    def few_slow_steps(self):
        self.add_decoys(self.random.uniform(1.2, 3))
        return self.slow_steps(1)

    def use_threads(self):
        self.ranks = self.random.randint(2, 3)
        self.everyone = list(range(self.ranks))
        self.threads = self.random.randint(2, 4)
        self.environment = self.choose(
            "OpenMP's waits", {"default": {}, "passive": {"OMP_WAIT_POLICY": "passive"}}
        )
        return f'_Pragma("omp parallel num_threads({self.threads})")'

    def thread_lock(self, is_openmp):
        parallel = self.use_threads()
        self.steps = self.random.randint(5, 15)
        phase, rounds = self.phase(), self.random.randint(2, 6)
        locked = f"{phase.entry}({1 / rounds:.4f});"
        if is_openmp:
            locked = f'_Pragma("omp critical") {locked}'
        else:
            locked = f"pthread_mutex_lock(&mutex); {locked} pthread_mutex_unlock(&mutex);"
        decoys = " ".join(self.decoys(self.random.uniform(0.05, 0.3)))
        body = decoys, f"for (int i = 0; i < {rounds}; i++) {{ {locked} }}"
        if is_openmp:
            self.add_to_step(f"{parallel} {{", *body, "}")
        else:
            share = self.function(*body, parameter="void")
            self.definitions.append(
                f"FUNCTION void *run_thread(void *p) {{ {share}(); return p; }}"
            )
            # The main thread takes a share, or only waits for the others.
            helpers = self.threads - self.choose("main thread", {"works": 1, "joins": 0})
            each = f"for (int i = 0; i < {helpers}; i++)"
            self.add_to_step(
                f"pthread_t threads[{helpers}];",
                f"{each} pthread_create(threads + i, NULL, run_thread, NULL);",
                *[f"{share}();"] * (self.threads - helpers),
                f"{each} pthread_join(threads[i], NULL);",
            )
        self.count_work(self.threads, self.threads * self.ranks)
        self.synchronise()
        return phase.finding("lock contention", self.everyone)

    def serial_share(self):
        parallel, phase = self.use_threads(), self.phase()
        decoys = self.decoys(self.random.uniform(0.08, 0.3))
        self.add_to_step(*(f"{parallel} {call}" for call in decoys))
        self.add_to_step(f"{phase.entry}(1);")
        self.count_work(1, self.ranks)
        self.synchronise()
        return phase.finding("serial share", self.everyone)

    def dispatcher(self):
        """Tasks vary in length, but are so many that the workers end almost together."""
        phase, (master,), workers = self.phase(), self.some_ranks(1, 1), self.ranks - 1
        self.steps, tasks = 1, self.random.randint(50, 100) * workers
        self.add_decoys(self.random.uniform(0.02, 0.1) * tasks / workers)
        spread = self.random.uniform(0, 0.1)
        hand_out = self.function(
            f"for (int task = 1; task <= {tasks + workers}; task++) {{",
            "    MPI_Status status;",
            f"    {fill_in(self.choose('dispatcher', REQUESTS_FOR_WORK))}",
            f"    outgoing[0] = task <= {tasks} ? task : 0;",
            "    mp_send(status.MPI_SOURCE, WORLD);",
            "}",
            parameter="void",
        )
        work = self.function(
            "for (;;) {",
            f"    {fill_in(self.choose('send', SENDS), master)}",
            f"    {fill_in(self.choose('receive', RECEIVES), master)}",
            "    if (!incoming[0]) return;",
            f"    {phase.entry}(1 + {spread:.4f} * (incoming[0] * 7 % 11 - 5));",
            "}",
            parameter="void",
        )
        self.step.append(f"if (rank == {master}) {hand_out}(); else {work}();")
        self.count_work(tasks / workers, tasks)
        self.synchronise()
        return phase.finding("dispatcher", [master])

    def fail_in_last_step(self, kind, ranks, *statements):
        """The failure leads, even after an imbalance. The other ranks go on to synchronise."""
        self.add_decoys(1)
        if self.random.random() < 0.4:
            self.others.append(self.choose("second shape", SECOND_SHAPES)(self, 0.5))
        chain = self.callers_of(self.function(*statements), 3)
        self.step.append(f"if (step == {self.steps - 1} && {among(ranks)}) {chain[-1]}(0);")
        self.synchronise()
        return Finding(kind, sorted(ranks), chain[0], chain[1:])

    def hang(self):
        cycle = self.some_ranks(2, self.ranks)
        following = dict(zip(cycle, cycle[1:] + cycle[:1]))
        peer = f"((int[]){{{', '.join(str(following.get(r, 0)) for r in self.everyone)}}})[rank]"
        idiom = self.choose("deadlock", RECEIVES | {"synchronous send": SENDS["synchronous"]})
        # Every step uses the same calls rightly, so a wrapper of theirs has several callers.
        if idiom in RECEIVES.values():
            exchange = f"mp_isend(right, WORLD, &other); {fill_in(idiom, 'left')}"
        else:
            exchange = f"mp_irecv(left, WORLD, &other); {fill_in(idiom, 'right')}"
        self.add_to_step(f"{{ MPI_Request other; {exchange} mp_wait(&other); }}")
        announce = f'puts("{STUCK}"); fflush(stdout);'
        return self.fail_in_last_step("hang", cycle, announce, fill_in(idiom, peer, "control"))

    def crash(self):
        return self.fail_in_last_step("crash", self.some_ranks(1, 1), self.choose("crash", CRASHES))

    def balanced(self):
        for _ in range(self.random.randint(1, 3)):
            self.step += self.decoys(self.random.uniform(0.5, 1))
            self.synchronise()

    def progress_thread(self):
        self.balanced()
        self.add_progress_thread()

    def quick_polls(self):
        """Ranks poll after each few microseconds of work, and all use the same CPU time."""
        self.steps = self.random.randint(5, 15)
        # A poll that yields the core would not be quick.
        self.environment = {"OMPI_MCA_mpi_yield_when_idle": 0}
        early = among(self.some_ranks(1, self.ranks - 1))
        post = "mp_iallreduce(WORLD, r);"
        overlap = (
            f"if ({early}) {post}",
            f"if ({early} && !done) mp_test(r, &done);",
            f"if (!{early}) {post} mp_wait(r);",
        )
        probe = "", "mp_iprobe(MPI_ANY_SOURCE, control, &done);", "mp_allreduce(WORLD);"
        before, poll, after = self.choose("polls", {"overlap": overlap, "for a message": probe})
        cell = self.function(f"ARITHMETIC({self.random.randint(600, 2500)});", parameter="void")
        loop = "for (double end = cpu_time() + UNIT_S; cpu_time() < end;)"
        loop += f" for (int i = 0; i < 100; i++) {{ {cell}(); {poll} }}"
        self.count_work(1, self.ranks)
        # Polls take up to a fifth of their loop. With these decoys they are no fault of the run.
        self.step += self.decoys(self.random.uniform(2, 3))
        self.add_to_step(fill_in(f"{before} {loop} {after}"))

    # ---- The source ----

    def write_operations(self, code):
        layers = self.choose("layers of MPI wrappers", {"none": 0, "one": 1, "two": 2})
        for name in sorted(set(re.findall(r"\bmp_(\w+)\(", code))):
            parameters, statement = OPERATIONS[name]
            arguments = ", ".join(re.split("[ *]", parameter)[-1] for parameter in parameters)
            if not layers:
                yield f"#define mp_{name}({arguments}) {statement}"
            for prefix in ["mp", "comm"][:layers][::-1]:
                yield f"FUNCTION void {prefix}_{name}({', '.join(parameters)}) {{ {statement}; }}"
                statement = f"{prefix}_{name}({arguments})"

    def write_source(self):
        step = self.function(*self.step, parameter="int step")
        loop = self.function(f"for (int step = 0; step < {self.steps}; step++) {step}(step);")
        main = [
            "start_threaded_mpi();" if self.threads > 1 else "start_mpi();",
            "MPI_Comm_dup(WORLD, &copy); MPI_Comm_dup(WORLD, &control);",
            "MPI_Comm_split(WORLD, 0, -rank, &reversed);",
            "MPI_Comm_split(WORLD, rank % 2, 0, &half);",
            *self.setup,
            f"{self.callers_of(loop, 2)[-1]}(0);",
            *self.teardown,
            "return MPI_Finalize();",
        ]
        body = "".join(f"    {statement}\n" for statement in main)
        code = "\n\n".join([*self.definitions, f"int main(void)\n{{\n{body}}}\n"])
        operations = list(self.write_operations(code))
        return "\n".join(
            [
                f"/* {self.shape} on {self.ranks} ranks. {self.first or 'No finding'}",
                *(f" * Also true: {finding}" for finding in self.others),
                *(f" * {choice}" for choice in self.choices),
                ' */\n#include "diagnosis/shapes.h"\n',
                f"#define UNIT_S {RUN_S / max(self.path_work, self.total_work / CORES):.6g}",
                f"#define COUNT {self.random.choice([1, 16, 512])}\n",
                "static MPI_Comm copy, control, reversed, half, chain;",
                "static MPI_Win window;",
                "static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;",
                "static int place; /* in the chain */\n",
                *operations,
                f"\n{code}",
            ]
        )


SECOND_SHAPES = {
    "imbalance": ShapedProgram.imbalance,
    "serial section": ShapedProgram.serial_section,
    "slow steps": ShapedProgram.slow_steps,
}

# Seeds go through these in turn, so any range of seeds covers them evenly.
SHAPES = {
    "imbalance": lambda p: p.compose(ShapedProgram.imbalance),
    "serial section": lambda p: p.compose(ShapedProgram.serial_section),
    "moving imbalance": lambda p: p.compose(ShapedProgram.moving_imbalance),
    "chain": lambda p: p.compose(lambda p, loss: p.serialisation(loss, is_ring=False)),
    "ring": lambda p: p.compose(lambda p, loss: p.serialisation(loss, is_ring=True)),
    "window lock": lambda p: p.compose(ShapedProgram.window_lock),
    "mutex": lambda p: p.thread_lock(is_openmp=False),
    "omp critical": lambda p: p.thread_lock(is_openmp=True),
    "dispatcher": ShapedProgram.dispatcher,
    "serial share": ShapedProgram.serial_share,
    "slow steps": ShapedProgram.few_slow_steps,
    "hang": ShapedProgram.hang,
    "crash": ShapedProgram.crash,
    "balanced": ShapedProgram.balanced,
    "progress thread": ShapedProgram.progress_thread,
    "quick polls": ShapedProgram.quick_polls,
}
