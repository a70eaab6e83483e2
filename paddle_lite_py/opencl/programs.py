"""Assemble the kernels that a model wants into programs, build them, and find which of them the device can run."""

from __future__ import annotations

import functools
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources

import pyopencl as cl

from .._native.formulas import FORMULAS, KINDS
from ..framework import Error
from . import compiler
from .device import Device
from .forms import FORMS, MMA_TILES, OPTIONAL_FORMS, PLAIN_TILES, SMALL_TILES, Form

TILES = "tiles"
_LAST_CHEAP_KIND = "kHardGate"


@dataclass(frozen=True)
class Built:
    """`group` is the work-group that it needs, or the largest power of two that it allows."""

    form: Form
    program: cl.Program
    group: int

    @property
    def name(self) -> str:
        return self.form.name


@functools.cache
def _text(name: str) -> str:
    return resources.files(__package__).joinpath(f"kernels/{name}.cl").read_text("utf-8")


def _defined(defines: Mapping[str, object]) -> str:
    return "".join(f"#undef {name}\n#define {name} {value}\n" for name, value in defines.items())


@functools.cache
def _formulas() -> str:
    """The two macros that activate.cl needs."""
    branches = []
    for name, body in FORMULAS.items():
        renamed = re.sub(r"\w+\(", r"formula_\g<0>", body)
        branches.append(f"if (kind == {KINDS[name]}) {{ {renamed} }}")
    cheap = KINDS[_LAST_CHEAP_KIND] + 1
    return _defined({"CHEAP_FORMULAS": " ".join(branches[:cheap]), "COSTLY_FORMULAS": " ".join(branches[cheap:])})


def _by_program(forms: Sequence[Form]) -> list[list[Form]]:
    programs = defaultdict(list)
    for form in sorted(forms, key=lambda form: (form.program, form.name)):
        programs[form.program].append(form)
    return list(programs.values())


class Programs:
    """The kernels of one device at one precision. Each is built once in a process."""

    def __init__(self, device: Device, half: bool) -> None:
        self.device, self.half = device, half
        self.tensor_cores = half and device.tensor_cores
        self._tiles = MMA_TILES if self.tensor_cores else PLAIN_TILES if device.is_gpu else []
        # By name. None is for one that turned out to need more than the device has.
        self._built: dict[str, Built | None] = {}
        self._lock = threading.Lock()

    def kernels(self, names: Iterable[str]) -> dict[str, list[Built]]:
        """One form for each name, or none if it is optional. TILES may have several."""
        ladders = {name: self._ladder(name) for name in names}
        with self._lock, self.device.failures():
            # A few programs take less time to compile than one for each kernel.
            self._build([form for ladder in ladders.values() for rung in ladder[:1] for form in rung])
            return {name: self._first_to_fit(name, ladder) for name, ladder in ladders.items()}

    def _ladder(self, name: str) -> list[list[Form]]:
        """The sets of forms to try in turn, less those that the device's own limits rule out."""
        if name == TILES:
            # Weights for tensor cores have a layout that no other tile reads.
            rungs = [self._tiles, *([form] for form in SMALL_TILES if not self.tensor_cores)]
        else:
            rungs = [[form] for form in FORMS.get(name) or OPTIONAL_FORMS[name]]
        rungs = [[form for form in rung if self._is_within_limits(form)] for rung in rungs]
        return [rung for rung in rungs if rung]

    def _is_within_limits(self, form: Form) -> bool:
        return form.threads <= self.device.largest_group and form.local_bytes <= self.device.local_bytes

    def _first_to_fit(self, name: str, ladder: list[list[Form]]) -> list[Built]:
        for rung in ladder:
            self._build(rung)
            if fitting := [built for form in rung if (built := self._built[form.name])]:
                return fitting
        if name not in OPTIONAL_FORMS:
            raise Error(f"{self.device.name} has too few registers or too little local memory for the kernel {name!r}")
        return []

    def _build(self, forms: Sequence[Form]) -> None:
        missing = _by_program([form for form in forms if form.name not in self._built])
        programs = compiler.all_compiled(self.device, [self.source(group) for group in missing])
        for group, program in zip(missing, programs, strict=True):
            self._built |= {form.name: self._if_it_fits(form, program) for form in group}

    def _if_it_fits(self, form: Form, program: cl.Program) -> Built | None:
        """A kernel has limits of its own, which follow from the registers that it came to need."""
        largest, local_bytes = self.device.limits_of(program, form.name)
        if form.threads > largest or local_bytes > self.device.local_bytes:
            return None
        return Built(form, program, form.threads or min(self.device.group_size, 1 << largest.bit_length() - 1))

    def source(self, forms: Sequence[Form]) -> str:
        flags = {"HALF": self.half, "PTX": self.device.tensor_cores, "GPU": self.device.is_gpu}
        defines = {flag: int(is_on) for flag, is_on in flags.items()} | {"GROUP": self.device.group_size}
        defines |= {f"WITH_{form.name}": 1 for form in forms}
        files, variants = ["arguments", "common", "activate"], []
        for form in forms:
            files += form.files[:-1] if form.defines else form.files
            if form.defines:
                variants.append(_defined(form.defines) + _text(form.files[-1]).replace("VARIANT", form.name))
        return "".join([_defined(defines), _formulas(), *map(_text, dict.fromkeys(files)), *variants])


@functools.cache
def programs_for(device: Device, half: bool) -> Programs:
    return Programs(device, half)
