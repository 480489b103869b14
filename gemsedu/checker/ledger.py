"""Who wrote each element of a tensor last."""

from dataclasses import dataclass

import numpy as np

from gemsedu.runtime.recording import Access, Launch, Recording, TorchOp, View

NOBODY = -1
COPIES = {"clone", "_to_copy", "copy_"}


@dataclass(frozen=True, eq=False)
class Store:
    launch: Launch
    access: Access


type Writer = Store | TorchOp


def writers_in(recording: Recording) -> list[Writer]:
    """Everything that wrote to memory, in order."""
    writers: list[Writer] = []
    for event in recording.events:
        if isinstance(event, TorchOp):
            writers.append(event)
        else:
            writers += [Store(event, a) for a in event.accesses if a.kind != "load" and a.bits is not None]
    return writers


class Ledger:
    """For each element of `view`, in logical order, the index of its last writer and that writer's lane.

    A torch op that only casts or copies a finished result into place is looked through.
    """

    def __init__(self, view: View, writers: list[Writer]) -> None:
        self.view, self.writers = view, writers
        self.base, size = view.storage.data_ptr(), view.storage.nbytes()
        self.addresses = view.addresses().reshape(-1)
        # By the byte, because a kernel may store words that are wider or narrower than the elements.
        self._writer, self._lane = np.full(size, NOBODY, np.int32), np.zeros(size, np.int32)
        self._stored = np.zeros(size, np.uint8)
        self.overwrites: list[tuple[int, int]] = []  # pairs of kernel stores that hit the same element
        for number, writer in enumerate(writers):
            if isinstance(writer, Store):
                self._enter_store(number, writer.access)
            else:
                for written in writer.writes:
                    if written.owner == view.owner:
                        self._writer[self._bytes(written.addresses().reshape(-1), written.dtype.itemsize)] = (
                            number
                        )
        self._places = self._bytes(self.addresses, view.dtype.itemsize)
        self.writer = self._writer[self._places].min(axis=1)
        self.lane = self._lane[self._places[:, 0]]

    def _bytes(self, addresses: np.ndarray, itemsize: int) -> np.ndarray:
        return np.asarray((addresses - self.base)[:, None] + np.arange(itemsize))

    def _enter_store(self, number: int, access: Access) -> None:
        assert access.bits is not None
        lanes = np.flatnonzero(
            (access.address >= self.base) & (access.address < self.base + len(self._writer))
        )
        places = self._bytes(access.address[lanes], access.itemsize)
        earlier = self._writer[places[:, 0]]
        if len(lanes) and earlier.max() != NOBODY:
            self.overwrites += [
                (int(n), number)
                for n in np.unique(earlier)
                if n != NOBODY and isinstance(self.writers[n], Store)
            ]
        self._writer[places], self._lane[places] = number, lanes[:, None]
        self._stored[places] = access.bits[lanes].view(np.uint8).reshape(places.shape)

    @property
    def by_kernel(self) -> np.ndarray:
        """For each element, whether its last writer is a kernel's store."""
        is_store = [isinstance(writer, Store) for writer in self.writers]
        return np.asarray(np.array([*is_store, False])[self.writer])  # NOBODY picks the last

    def tampered(self, memory: np.ndarray) -> bool:
        """Whether something unseen, such as numpy, has written over what a kernel stored."""
        places = self._places[self.by_kernel]
        return bool((memory[places] != self._stored[places]).any())

    def last_writers(self) -> list[Writer]:
        return [self.writers[number] for number in np.unique(self.writer) if number != NOBODY]

    def behind_copies(self) -> "Ledger":
        """The ledger of the tensor that this one is a plain copy of, if a kernel wrote that."""
        last = self.last_writers()
        if len(last) != 1 or not isinstance(copy := last[0], TorchOp) or copy.name not in COPIES:
            return self
        source, target = copy.reads[-1], copy.writes[0]
        if source.numel != self.view.numel or not np.array_equal(
            target.addresses().reshape(-1), self.addresses
        ):
            return self
        if source.strides != target.strides and (np.diff(source.addresses().reshape(-1)) < 0).any():
            return self  # torch rearranged it
        behind = Ledger(source, self.writers[: self.writer.max()]).behind_copies()
        return behind if any(isinstance(writer, Store) for writer in behind.last_writers()) else self
