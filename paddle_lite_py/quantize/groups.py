"""Values that must have the same factor for each channel, and which of them are rounded."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from .layers import Layer
from .network import Carrier, Network


@dataclass(eq=False)
class Group:
    """Images that carriers connect, or one matrix. Channels with the same number in `channels` share their factor."""

    axis: int
    # The layers that read these values and can take a factor out again.
    readers: list[Layer] = field(default_factory=list)
    # By result, in running order.
    carriers: dict[str, Carrier] = field(default_factory=dict)
    channels: dict[str, np.ndarray] = field(default_factory=dict)

    def layers_on(self, name: str) -> list[Layer]:
        return [layer for layer in self.readers if layer.source == name]

    def carriers_on(self, name: str) -> list[Carrier]:
        return [carrier for carrier in self.carriers.values() if name in carrier.operands]


def find_groups(network: Network, candidates: list[Layer]) -> list[Group]:
    """A layer that reads a value along another axis than an earlier layer does is in no group, and stays in float."""
    groups: list[Group] = []
    grouped: set[str] = set()
    for layer in candidates:
        if layer.source in grouped:
            continue
        group = Group(layer.axis)
        is_image = not layer.is_product and network.channels(layer.source, layer.axis) == layer.channels
        members = _connected(network, group, layer.source, grouped) if is_image else [layer.source]
        if is_image:
            _number_channels(network, group, members)
        else:
            group.channels[layer.source] = np.arange(layer.channels)
        grouped.update(members)
        group.readers = [each for each in network.layers if _reads(each, group, layer)]
        groups.append(group)
    return groups


def _reads(layer: Layer, group: Group, first: Layer) -> bool:
    same_view = (layer.axis, layer.is_product) == (first.axis, first.is_product)
    return same_view and layer.source in group.channels and layer.channels == len(group.channels[layer.source])


def _connected(network: Network, group: Group, start: str, taken: set[str]) -> list[str]:
    """Fills in the group's carriers."""
    members, found = [start], {}
    for name in members:
        for op in (network.producer(name), *network.readers(name)):
            carrier = network.carrier(op, group.axis)
            values = [*carrier.operands, carrier.result] if carrier else []
            if carrier and name in values and taken.isdisjoint(values):
                found[id(op)] = carrier
                members += [each for each in dict.fromkeys(values) if each not in members]
    group.carriers = {found[id(op)].result: found[id(op)] for op in network.operators if id(op) in found}
    return members


def _number_channels(network: Network, group: Group, members: list[str]) -> None:
    count = 0
    for name in members:
        if name not in group.carriers or group.carriers[name].gate:
            channels = network.channels(name, group.axis) or 0
            group.channels[name] = np.arange(count, count + channels)
            count += channels
    # Sums make channels equal. Each number leads to a smaller one that is equal to it, or to itself.
    leader = list(range(count))

    def root(number: int) -> int:
        while leader[number] != number:
            number = leader[number]
        return number

    for result, carrier in group.carriers.items():
        parts = [group.channels[name] for name in carrier.operands]
        group.channels.setdefault(result, np.concatenate(parts) if carrier.op.type == "concat" else parts[0])
        if carrier.op.type == "elementwise_add":
            for pair in zip(*parts, strict=True):
                low, high = sorted(map(root, pair))
                leader[high] = low
    _, renumbered = np.unique([root(number) for number in range(count)], return_inverse=True)
    group.channels = {name: renumbered[numbers] for name, numbers in group.channels.items()}


def rounded_values(network: Network, group: Group, int8: Collection[Layer], candidates: Collection[Layer]) -> list[str]:
    """The inputs of the `int8` layers, and the images on the way to them that would otherwise be stored as floats."""
    rounded = list(dict.fromkeys(layer.source for layer in group.readers if layer in int8))
    reached = list(rounded)
    for name in reached:
        if name not in group.carriers or network.is_one_pixel(name, group.axis):
            continue
        carrier = group.carriers[name]
        for operand in carrier.operands:
            # The layers that read a value decide for themselves, or leaving one in float would not spare its input.
            if operand in reached or any(layer in candidates for layer in group.layers_on(operand)):
                continue
            reached.append(operand)
            if _is_stored(network, group, operand, carrier):
                rounded.append(operand)
    return rounded


def _is_stored(network: Network, group: Group, name: str, reader: Carrier) -> bool:
    """False if the value only passes from one part of a fused operator to the next."""
    if network.is_one_pixel(name, group.axis):
        return False
    if len(network.readers(name)) > 1:
        return True
    if reader.op.type in ("relu", "leaky_relu", "scale"):
        return False
    producer = network.producer(name)
    if producer.type.startswith("nearest"):
        return False
    if reader.op.type != "elementwise_add":
        return True
    if name in group.carriers and producer.type.startswith("elementwise"):
        return False
    # The later of a sum's two layers adds the other's result to its own.
    return network.layer(producer) is None or name != _last_written(network, reader.operands)


def _last_written(network: Network, names: list[str]) -> str:
    """Among those that a layer gives to one reader."""
    results = [layer.result for layer in network.layers if layer.result in names]
    return [name for name in results if len(network.readers(name)) == 1][-1]
