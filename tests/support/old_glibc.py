"""Real older releases of glibc, from conda-forge's sysroots."""

from .hprof import BUILD
from .machine import skip_without_conda
from .programs import build
from .shell import execute

VERSIONS = "2.17", "2.28"


def sysroot(version):
    found = sorted(BUILD.glob(f"glibc-{version}/*-conda-linux-gnu/sysroot"))
    if not found:
        skip_without_conda(f"{BUILD}/glibc-{version}")
    return found[0]


def build_for(version, source, *flags):
    """A program that starts with that glibc's loader and libraries, as it would in a container."""
    root = sysroot(version)
    (loader,) = root.glob("lib64/ld-linux-*")
    linking = f"-Wl,--dynamic-linker={loader},--disable-new-dtags,-rpath,{root}/lib64"
    folders = f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64"
    program = build(source, None, f"--sysroot={root}", *folders, linking, "-ldl", *flags)
    assert f"{root}/lib64/libc.so.6" in execute([loader, "--list", program]).stdout
    return program
