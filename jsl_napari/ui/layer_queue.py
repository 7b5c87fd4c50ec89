"""Adding and removing layers one at a time, since napari takes several frames over each."""

from collections.abc import Callable

from napari.components import LayerList
from napari.layers import Layer
from psygnal import Signal


class LayerQueue:
    """`coming` and `going` wait for their turn. `place` says at which index a layer belongs.

    A layer comes in hidden, and has `arrived` a turn later: its first frame is as slow again.
    """

    arrived = Signal(Layer)

    def __init__(self, layers: LayerList, place: Callable[[Layer], int]) -> None:
        self.coming: list[Layer] = []
        self.going: list[Layer] = []
        self._list, self._place = layers, place

    def __len__(self) -> int:
        return len(self.coming) + len(self.going)

    def add(self, layer: Layer) -> None:
        """Add a layer in its turn."""
        layer.visible = False
        self.coming.append(layer)

    def remove(self, layer: Layer) -> None:
        """Hide a layer now, and remove it in its turn."""
        layer.visible = False
        self.going.append(layer)
        if layer in self.coming:
            self.coming.remove(layer)

    def step(self) -> None:
        """Remove one layer or, once their names are free, add one. The selection stays."""
        if self.going:
            if (layer := self.going.pop()) in self._list:
                self._list.remove(layer)
        elif (layer := self.coming[0]) in self._list:
            self.coming.remove(layer)
            self.arrived.emit(layer)
        else:
            active = self._list.selection.active
            self._list.insert(self._place(layer), layer)
            if active is not None:
                self._list.selection.active = active
