"""The machine that the stand-in for torch_npu presents, and how it passes to child processes."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cannery.model.errors import CanneryError, brief
from cannery.model.socs import family_of

# `torch_npu` lies here, off the import path until it is asked for.
SITE = Path(__file__).parent.parent / "torch" / "npu" / "site"
DEFAULT_SOC, DEFAULT_DEVICES, MOST_DEVICES = "ascend910b", 8, 64


class Chip(NamedTuple):
    """What `torch.npu` reports."""

    name: str
    soc_version: int
    gibibytes: int
    cube_cores: int
    vector_cores: int


CHIPS = {
    "ascend310p": Chip("Ascend310P3", 202, 44, 8, 7),
    "ascend910": Chip("Ascend910A", 102, 32, 32, 32),
    "ascend910b": Chip("Ascend910B1", 220, 64, 24, 48),
    "ascend910_93": Chip("Ascend910_9391", 250, 64, 24, 48),
    "ascend950": Chip("Ascend950PR_9599", 260, 128, 36, 72),
}


@dataclass(frozen=True)
class Machine:
    """`soc` is a family."""

    soc: str
    devices: int

    @classmethod
    def of(cls, soc: str | None = None, devices: int | None = None) -> "Machine":
        """What is left out comes from a parent process, or else is the default."""
        family = family_of(os.environ.get("CANNERY_NPU_SOC", DEFAULT_SOC) if soc is None else soc)
        if family not in CHIPS:
            raise CanneryError(f"the stand-in for torch_npu has no {family}; choose from {', '.join(CHIPS)}")
        count = str(os.environ.get("CANNERY_NPU_DEVICES", DEFAULT_DEVICES) if devices is None else devices)
        if count not in map(str, range(1, MOST_DEVICES + 1)):
            raise CanneryError(f"the number of devices must be from 1 to {MOST_DEVICES}, not {brief(count)}")
        return cls(family, int(count))

    @property
    def chip(self) -> Chip:
        return CHIPS[self.soc]

    def environment(self) -> dict[str, str]:
        """The variables under which `import torch` brings this machine."""
        others = (each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each not in ("", str(SITE)))
        return {
            "CANNERY_NPU_SOC": self.soc,
            "CANNERY_NPU_DEVICES": str(self.devices),
            "PYTHONPATH": os.pathsep.join([str(SITE), *others]),
        }
