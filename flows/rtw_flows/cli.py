"""The `rtw` command. It imports a command's code only to run it, so help and mistakes come at once."""

import argparse
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from rtw_flows.arguments import Commands, cluster, experiments, models, recordings
from rtw_flows.pipes import surviving_closed_pipes
from rtw_tasks.errors import RTWError

# With Python's own 700, a sixth of the time that torch and timm take to import goes into looking for garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="rtw", description="Video classification by Randomized Time Warping.")
    top.add_argument("--version", action="version", version=f"rtw {version('rtw-video')}")
    commands = Commands(top)
    models.add_commands(commands)
    recordings.add_commands(commands)
    experiments.add_commands(commands)
    cluster.add_commands(commands)
    return top


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_: f"rtw: {message}\n"
    with surviving_closed_pipes():
        arguments = vars(parser().parse_args(argv))
        return _run(arguments.pop("command"), arguments)


def _run(name: str, arguments: dict[str, object]) -> int:
    try:
        return import_module(f"rtw_flows.commands.{name}").main(**arguments) or 0
    except (RTWError, FileNotFoundError) as error:
        print(f"rtw: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("rtw: interrupted; the same command will continue from here", file=sys.stderr)
        return 130
