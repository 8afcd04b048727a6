"""Every command has a man page that says all that its --help does."""

import re

import pytest

from support.hprof import BUILD
from support.shell import require, unwrapped

COMMANDS = sorted((BUILD / "bin").glob("hprof-*"))


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_man_page_renders_without_warnings_and_has_every_line_of_the_help(work, command):
    require("groff", "groff-base")
    source = BUILD / "share/man/man1" / f"{command.name}.1"
    shown = work.execute("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=500n", source)
    assert shown.stderr == ""
    page = unwrapped(shown.stdout)
    lines = work.execute(command, "--help").stdout.removeprefix("Usage: ").splitlines()
    for line in lines:
        heading = re.fullmatch(r"([A-Z][\w ]*):", line)
        assert (heading[1].upper() if heading else unwrapped(line)) in page
