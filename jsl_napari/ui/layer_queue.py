"""Adding and removing layers one at a time, since napari takes several frames over each."""

from collections.abc import Callable

from napari.components import LayerList
from napari.layers import Layer


class LayerQueue:
    """`coming` and `going` wait for their turn. `place` says at which index a layer belongs."""

    def __init__(self, layers: LayerList, place: Callable[[Layer], int]) -> None:
        self.coming: list[Layer] = []
        self.going: list[Layer] = []
        self._list, self._place = layers, place

    def __len__(self) -> int:
        return len(self.coming) + len(self.going)

    def remove(self, layer: Layer) -> None:
        """Hide a layer now, and remove it in its turn."""
        if layer in self.coming:
            self.coming.remove(layer)
        else:
            layer.visible = False
            self.going.append(layer)

    def step(self) -> None:
        """Remove one layer or, once their names are free, add one. The selection stays."""
        if self.going:
            if (layer := self.going.pop()) in self._list:
                self._list.remove(layer)
        elif self.coming:
            index, active = self._place(self.coming[0]), self._list.selection.active
            self._list.insert(index, self.coming.pop(0))
            if active is not None:
                self._list.selection.active = active
