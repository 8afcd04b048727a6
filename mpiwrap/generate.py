#!/usr/bin/env python3
"""Writes the MPI wrappers for one mpi.h, and the trampolines for all of them.

generate.py wrappers PREPROCESSED_MPI_H FOLDER   writes real.h, wrappers.c and names.txt
generate.py trampolines OUTPUT NAMES_TXT...
"""

from __future__ import annotations

import fnmatch
import re
import sys
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
BANNER = "/* Written by mpiwrap/generate.py. */\n"
MARKS = {"variants", "always-bound", "polls"}
HOOKS = MARKS | {"before", "does", "after", "finally", "then", "nested"}
QUALIFIERS = {"const", "volatile", "struct", "enum", "unsigned", "signed"}
ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)")
PROTOTYPE = re.compile(
    r"(?:^|[;}])\s*(?:extern\s+)?([\w\s*]+?)\s*\bP(MPIX?_)(\w+)\s*\(([^()]*)\)\s*(?=;)"
)


@dataclass
class Meaning:
    """An entry of calls.txt."""

    parameters: list[str]
    hooks: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def variant(self, *added: str) -> Meaning:
        return Meaning([*self.parameters, *added], defaultdict(list, does=self.hooks["does"]))


@dataclass
class Function:
    """A prototype of mpi.h. Each of `parameters` is a declaration with {} for its name."""

    prefix: str
    name: str
    result: str
    parameters: list[str]
    variadic: bool
    typed_as: str  # the function of mpi.h that has its type

    @property
    def symbol(self) -> str:
        return self.prefix + self.name

    @property
    def identifier(self) -> str:
        return self.name if self.prefix == "MPI_" else self.symbol


def content_lines(path: Path) -> list[str]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line.strip() and not line.startswith("#")]


def read_meanings() -> dict[str, Meaning]:
    meanings: dict[str, Meaning] = {}
    current = Meaning([])
    for line in content_lines(HERE / "calls.txt"):
        if line.startswith(" "):
            hook, _, code = line.strip().partition(" ")
            if hook not in HOOKS:
                sys.exit(f"calls.txt: unknown hook in: {line.strip()}")
            current.hooks[hook].append(code)
        else:
            names, _, parameters = line.partition(":")
            current = Meaning(parameters.split())
            meanings.update(dict.fromkeys(names.split(), current))
    for name, meaning in list(meanings.items()):
        if meaning.hooks["variants"]:
            meanings["I" + name.lower()] = meaning.variant("request")
            meanings[name + "_init"] = meaning.variant("info", "persistent")
    return meanings


def blank_name(declaration: str) -> str:
    """Turns "const int counts[]" into "const int {}[]". The name may be missing."""
    head, bracket, rest = declaration.partition("[")
    words = re.findall(r"\w+|\*", head)
    if words[-1] != "*" and len([word for word in words if word not in QUALIFIERS]) > 1:
        words.pop()
    return " ".join(words) + " {}" + bracket + rest.strip()


def read_functions(header: Path, meanings: dict[str, Meaning]) -> list[Function]:
    text = re.sub(r'"(?:[^"\\]|\\.)*"', '""', header.read_text(encoding="utf-8"))
    text = ATTRIBUTE.sub("", re.sub(r"(?m)^#.*$", "", text))
    unwrapped = [line.split()[0] for line in content_lines(HERE / "unwrapped.txt")]
    functions = {}
    for result, prefix, name, declared in PROTOTYPE.findall(text):
        if any(fnmatch.fnmatchcase(prefix + name, pattern) for pattern in unwrapped):
            continue
        if prefix == "MPIX_" and name not in meanings:
            continue
        parts = [part.strip() for part in declared.split(",")]
        parameters = [blank_name(part) for part in parts if part not in ("", "void", "...")]
        function = Function(prefix, name, result, parameters, "..." in parts, f"P{prefix}{name}")
        functions[function.symbol] = function
        # The persistent collectives of Open MPI 4 are standard functions in version 5.
        if prefix == "MPIX_" and "persistent" in meanings[name].parameters:
            functions.setdefault("MPI_" + name, replace(function, prefix="MPI_"))
    if "MPI_Init" not in functions:
        sys.exit(f"{header} declares no PMPI_Init: is this MPI built with its profiling interface?")
    return [functions[name] for name in sorted(functions)]


def meaning_of(function: Function, meanings: dict[str, Meaning]) -> Meaning:
    count = len(function.parameters)
    meaning = meanings.get(re.sub("_c$", "", function.name))
    if not meaning:
        return Meaning([f"argument{i}" for i in range(count)])
    if len(meaning.parameters) != count:
        sys.exit(f"calls.txt: {function.symbol} has {count} parameters in this mpi.h")
    return meaning


def statements(meaning: Meaning) -> tuple[list[str], list[str]]:
    """What runs before the real call, and what runs after it."""
    succeeded = list(meaning.hooks["after"])
    for operation in meaning.hooks["does"]:
        if "request" in meaning.parameters:
            succeeded.append(f"hp_request_start(call, {operation}, *request)")
        elif "persistent" in meaning.parameters:
            succeeded.append(f"hp_request_prepare(call, {operation}, *persistent)")
        else:
            succeeded.append(f"hp_call_emit(call, {operation})")

    def on_success(lines: list[str]) -> list[str]:
        return [f"if (result == MPI_SUCCESS) {{ {line}; }}" for line in lines]

    after = on_success(succeeded) + [line + ";" for line in meaning.hooks["finally"]]
    after += ["hp_call_end(call);", *on_success(meaning.hooks["then"])]
    return [line + ";" for line in meaning.hooks["before"]], after


def wrapper_source(function: Function, meaning: Meaning) -> str:
    """MPI_x and PMPI_x each go on to the next of their name, which may be another tool's."""
    name, symbol, result = function.identifier, function.symbol, function.result
    typed_as = function.typed_as
    declared = [form.format(each) for form, each in zip(function.parameters, meaning.parameters)]
    parameter_list = ", ".join(declared + ["..."] * function.variadic) or "void"
    arguments = ", ".join(meaning.parameters)
    tail = "".join(", " + each for each in meaning.parameters)
    before, after = statements(meaning)
    body = "\n    ".join([*before, f"{result} result = next({arguments});", *after])
    nested = " ".join(line + ";" for line in meaning.hooks["nested"])
    polls = str(bool(meaning.hooks["polls"])).lower()
    inner = ", ".join([f"__typeof__({typed_as}) *next", "struct hp_call_site site", *declared])
    return f"""
__typeof__({typed_as}) *hp_real_{name};
static __typeof__({typed_as}) *next_{name}[2];

static inline __attribute__((always_inline)) {result} wrap_{name}({inner})
{{
    static const struct hp_callee callee = {{"{symbol}", HP_FRAME_MPI, {polls}}};
    struct hp_mpi_call call[1] = {{{{hp_api->enter(&callee, site), &callee, NULL}}}};
    if (!call->thread) {{
        {nested}
        return next({arguments});
    }}
    {body}
    return result;
}}

static {result} plain_{name}({parameter_list})
{{
    return wrap_{name}(next_{name}[0], HP_CALL_SITE(){tail});
}}

static {result} profiling_{name}({parameter_list})
{{
    return wrap_{name}(next_{name}[1], HP_CALL_SITE(){tail});
}}
"""


def write_wrappers(header: Path, folder: Path) -> None:
    meanings = read_meanings()
    functions = read_functions(header, meanings)
    real = [BANNER]
    source = [BANNER, '#include "mpiwrap/hooks.h"\n']
    rows = []
    for function in functions:
        name, symbol = function.identifier, function.symbol
        meaning = meaning_of(function, meanings)
        always = str(bool(meaning.hooks["always-bound"])).lower()
        real.append(f"extern __typeof__({function.typed_as}) *hp_real_{name};\n")
        source.append(wrapper_source(function, meaning))
        rows.append(
            f'    {{"{symbol}", (void *)plain_{name}, (void *)profiling_{name}, '
            f"(void **)next_{name}, (void **)&hp_real_{name}, {always}}},\n"
        )
    source += ["\nstatic const struct hp_wrapper wrappers[] = {\n", *rows, "    {0},\n};\n"]
    source.append("\nHP_DEFINE_WRAPPER_LIBRARY(wrappers);\n")
    (folder / "real.h").write_text("".join(real), encoding="utf-8")
    (folder / "wrappers.c").write_text("".join(source), encoding="utf-8")
    names = "".join(function.symbol + "\n" for function in functions)
    (folder / "names.txt").write_text(names, encoding="utf-8")


def write_trampolines(output: Path, name_files: list[Path]) -> None:
    names = sorted({name for path in name_files for name in content_lines(path)})
    symbols = [prefix + name for name in names for prefix in ("", "P")]
    source = [BANNER, '#include "mpiwrap/bind.h"\n#include "mpiwrap/exports.h"\n\n']
    source.append(f"void *_Atomic hp_mpi_slots[{len(symbols)}];\n")
    source.append(f"struct hp_mpi_export hp_mpi_exports[{len(symbols)}];\n")
    source.append(f"const size_t hp_mpi_symbol_count = {len(symbols)};\n")
    source.append("const char *const hp_mpi_symbols[] = {\n")
    source += [f'    "{symbol}",\n' for symbol in symbols] + ["};\n\n"]
    source += [f"HP_TRAMPOLINE({symbol}, {index});\n" for index, symbol in enumerate(symbols)]
    output.write_text("".join(source), encoding="utf-8")


def main(arguments: list[str]) -> None:
    paths = [Path(argument) for argument in arguments[1:]]
    if arguments[:1] == ["wrappers"] and len(paths) == 2:
        write_wrappers(paths[0], paths[1])
    elif arguments[:1] == ["trampolines"] and len(paths) >= 2:
        write_trampolines(paths[0], paths[1:])
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
