"""What one model takes from settings that could describe many: its encoders, and the first value of each list."""

from collections.abc import Collection, Iterator, Sequence

from rtw_tasks.api.models.model import first_method
from rtw_tasks.compute import Compute
from rtw_tasks.encoders.base import Encoder
from rtw_tasks.methods.base import Method
from rtw_tasks.settings.schema import Settings


def choose_encoders(
    settings: Settings, encoders: Sequence[Encoder], given: Collection[str]
) -> tuple[list[Encoder], list[str]]:
    """Those that the model reads, and notes for the user. `given` has the dotted names of what the user set."""
    method = first_method(settings, Compute(), encoders)
    notes = list(_on_lists(settings, method, given))
    read = [stream.name for stream in method.inputs]
    if settings.stream and "reads" in method.setting_names():
        notes.append(f"The setting stream has no effect on {method.name}; choose its streams with {method.name}.reads.")
    if encoders[0].on_grid:  # The detector reads them all.
        return list(encoders), notes
    wanted = {*read, *(settings.stream or ())}
    used = [encoder for encoder in encoders if any(stream.name in wanted for stream in encoder.streams())]
    if unused := [encoder.section for encoder in encoders if encoder not in used]:
        verb = "is" if len(unused) == 1 else "are"
        notes.append(f"{method.name} reads only {' and '.join(read)}, so {' and '.join(unused)} {verb} not run.")
    return used, notes


def _on_lists(settings: Settings, method: Method, given: Collection[str]) -> Iterator[str]:
    lists = {"methods": settings.methods, "stream": settings.stream or []}
    lists |= {f"{method.name}.{name}": values for name, values in settings.sweep(method.name).values.items()}
    for name, values in lists.items():
        if name in given and len(values) > 1:
            advice = " To read several, join them with +." if name.endswith(".reads") else ""
            yield f"A model takes the first value of a list: {name}={values[0]}.{advice}"
