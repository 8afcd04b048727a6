"""Random MPI programs that cannot deadlock, with the messages that they will send.

Each thread goes through the same rounds on every rank. A round uses one communicator and a tag of
its own. Ranks post receives, then send, then make blocking receives, then complete all requests.
A blocking send goes only to a rank that posts ahead, so a round ends once every rank has begun it.
"""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass

from .programs import build

TYPES = {"MPI_CHAR": 1, "MPI_SHORT": 2, "MPI_INT": 4, "MPI_DOUBLE": 8}
COUNTS = (0, 1, 7, 100, 5000)  # both sides of the libraries' eager limits
POSTED_RECEIVES = ("irecv", "start_recv")
LATE_RECEIVES = ("blocking_recv", "probe_recv", "mprobe_recv", "improbe_recv")
POSTED_SENDS = ("ISEND", "ISSEND", "START_SEND")
BLOCKING_SENDS = ("SEND", "SSEND")
COMPLETIONS = ("WAIT", "WAITALL", "WAITANY", "WAITSOME", "TEST", "TESTALL", "TESTANY", "TESTSOME")


@dataclass
class Communicator:
    variable: str
    peers: dict  # {member's world rank: the world ranks that it addresses as 0, 1, ...}


def array(numbers):
    return f"(int[]){{{', '.join(map(str, numbers))}}}"


class RandomProgram:
    def __init__(self, seed, ranks, threads, phases=3, rounds=10):
        self.random = random.Random(seed)
        self.ranks = ranks
        self.messages, self.bytes = Counter(), Counter()  # by (source, destination)
        self.lines = ['#include "mpi/random_support.h"']
        self.serial = 0
        for thread in range(threads):
            self.lines.append(f"static void thread_{thread}(MPI_Comm own) {{")
            for phase in range(phases):
                self.add_phase(rounds, turn=phase * threads + thread)
            self.lines.append("}")
        table = ", ".join(f"{{thread_{thread}}}" for thread in range(threads))
        self.lines.append(
            f"int main(void) {{ return run_threads((struct thread[]){{{table}}}, {threads}); }}"
        )

    def compile(self, folder, mpi):
        source = folder / "random.c"
        source.write_text("\n".join(self.lines) + "\n")
        return build(source, mpi, "-O0")

    def matrix(self):
        return {pair: (count, self.bytes[pair]) for pair, count in self.messages.items()}

    def unique(self):
        self.serial += 1
        return self.serial

    def declare(self, expression, peers):
        variable = f"comm_{self.unique()}"
        self.lines.append(f"MPI_Comm {variable} = {expression};")
        return Communicator(variable, peers)

    def halves(self):
        """Return the C arguments for a split into two groups, their colours and the groups."""
        world = range(self.ranks)
        second = self.random.sample(world, self.random.randrange(1, self.ranks))
        colours = [int(rank in second) for rank in world]
        keys = self.random.sample(world, self.ranks)
        ordered = sorted(world, key=keys.__getitem__)
        groups = [[rank for rank in ordered if colours[rank] == colour] for colour in (0, 1)]
        return f"own, {array(colours)}, {array(keys)}", colours, groups

    def add_communicators(self, turn):
        arguments, colours, groups = self.halves()
        peers = {rank: groups[colour] for rank, colour in enumerate(colours)}
        made = [self.declare(f"split({arguments})", peers)]

        members = self.random.sample(range(self.ranks), self.random.randint(2, self.ranks))
        expression = f"create(own, {len(members)}, {array(members)})"
        made.append(self.declare(expression, dict.fromkeys(members, members)))

        arguments, colours, groups = self.halves()
        peers = {rank: groups[1 - colour] for rank, colour in enumerate(colours)}
        leaders = array(group[0] for group in groups)
        inter = self.declare(f"make_intercomm({arguments}, {leaders}, {self.unique()})", peers)
        peers = dict.fromkeys(peers, groups[0] + groups[1])
        made += [inter, self.declare(f"merge({inter.variable}, {array(colours)}, {turn})", peers)]

        original = self.random.choice(made)
        return made + [self.declare(f"duplicate({original.variable})", original.peers)]

    def add_phase(self, rounds, turn):
        """Communicators live for one phase, so that later ones get their handles."""
        made = self.add_communicators(turn)
        everyone = dict.fromkeys(range(self.ranks), list(range(self.ranks)))
        alone = {rank: [rank] for rank in range(self.ranks)}
        shared = [Communicator("WORLD", everyone), Communicator("MPI_COMM_SELF", alone)]
        for _ in range(rounds):
            comm = self.random.choice(made + shared)
            # Other threads use the shared ones too, and only the tag keeps them apart.
            self.add_round(comm, any_tag=comm not in shared and self.random.random() < 0.5)
        self.lines += [f"release({comm.variable});" for comm in made]

    def add_round(self, comm, any_tag):
        choose = self.random.choice
        tag, datatype, any_source = self.unique(), choose(list(TYPES)), choose((False, True))
        posts_ahead = {rank: choose((False, True)) for rank in comm.peers}
        early, sends, late = defaultdict(list), defaultdict(list), defaultdict(list)
        for _ in range(self.random.randint(1, 12)):
            source, count = choose(list(comm.peers)), choose(COUNTS)
            target = choose(comm.peers[source])
            self.messages[source, target] += 1
            self.bytes[source, target] += count * TYPES[datatype]

            ahead = posts_ahead[target]
            send = choose(POSTED_SENDS + BLOCKING_SENDS if ahead else POSTED_SENDS)
            # MPICH 4 takes a persistent send to nobody for inactive, and never reports it done.
            null_peers = (
                ["MPI_PROC_NULL"] if send != "START_SEND" and self.random.random() < 0.1 else []
            )
            for to in [comm.peers[source].index(target), *null_peers]:
                sends[source].append(f"{send}({count}, {datatype}, {to}, {tag}, {comm.variable});")

            receive = choose(POSTED_RECEIVES if ahead else LATE_RECEIVES)
            origin = "MPI_ANY_SOURCE" if any_source else comm.peers[target].index(source)
            (early if ahead else late)[target].append(
                f"{receive}({datatype}, {origin}, {'MPI_ANY_TAG' if any_tag else tag},"
                f" {comm.variable});"
            )

        for rank in comm.peers:
            body = [*early[rank], *sends[rank], *late[rank], f"complete({choose(COMPLETIONS)});"]
            if any_tag and any_source:  # or else it could take a message of the next round
                body.append(f"MPI_Barrier({comm.variable});")
            self.lines += [f"if (rank == {rank}) {{", *body, "}"]
