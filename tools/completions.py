"""Writes shell completions from the program's own help, so that they cannot fall behind it."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]  # What follows `calve`.
    commands: list[str]
    flags: list[str]

    @property
    def path(self) -> str:
        return "/".join(("calve", *self.words))


def walk(program: Path, *words: str) -> Iterator[Command]:
    text = subprocess.check_output([program, *words, "--help"], text=True).partition("Examples:")[0]
    commands = re.findall(r"^  ([a-z][a-z-]*) ", text.partition("\nCommands:")[2], re.M)
    yield Command(words, commands, re.findall(r"^ {2,12}(?:-\w, +)?(--[a-z][a-z-]*)", text, re.M))
    for name in commands:
        yield from walk(program, *words, name)


def lookup(commands: list[Command]) -> str:
    """For bash and zsh. It follows the words in `$@`, and sets `commands` and `flags` to what may come
    next."""
    cases = "\n".join(
        f"    {each.path}) commands='{' '.join(each.commands)}' flags='{' '.join(each.flags)}' ;;"
        for each in commands
    )
    return f"""_calve_offers() {{
  local at=calve word
  for word in "$@"; do
    case $at/$word in
      {" | ".join(each.path for each in commands[1:])}) at=$at/$word ;;
    esac
  done
  case $at in
{cases}
  esac
}}
"""


BASH = """
_calve() {
  local commands flags word=${COMP_WORDS[COMP_CWORD]}
  _calve_offers "${COMP_WORDS[@]:1:COMP_CWORD-1}"
  [[ $word == -* ]] && commands=$flags
  mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$word")
}
complete -o default -F _calve calve
"""

ZSH = """
local commands flags
_calve_offers "${(@)words[2,CURRENT-1]}"
[[ $PREFIX == -* ]] && commands=$flags
compadd -- ${=commands} || _files
"""


def fish(commands: list[Command]) -> str:
    lines = [
        "function __calve_at",
        "    set -l at calve",
        "    for word in (commandline -opc)",
        f"        contains -- $at/$word {' '.join(each.path for each in commands[1:])}; and set at $at/$word",
        "    end",
        "    test $at = $argv[1]",
        "end",
    ]
    for each in commands:
        start = f"complete -c calve -n '__calve_at {each.path}'"
        lines.append(f"{start} {' '.join(f'-l {flag[2:]}' for flag in each.flags)}")
        if each.commands:
            lines.append(f"{start} -a '{' '.join(each.commands)}'")
    return "\n".join(lines) + "\n"


def write_completions(program: Path, share: Path) -> None:
    commands = list(walk(program))
    for name, text in {
        "bash-completion/completions/calve": lookup(commands) + BASH,
        "zsh/site-functions/_calve": "#compdef calve\n"
        + (lookup(commands) + ZSH).replace("commands", "offered"),
        "fish/vendor_completions.d/calve.fish": fish(commands),
    }.items():
        (share / name).parent.mkdir(parents=True, exist_ok=True)
        (share / name).write_text(text)
