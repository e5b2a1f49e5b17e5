"""The interface of every engine: named inputs and outputs, with double buffering."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.imaging.preprocess import RawImage

NamedArrays: TypeAlias = dict[str, Array]
Inputs: TypeAlias = Mapping[str, Array | RawImage]  # the engine preprocesses a RawImage itself

SLOT_COUNT = 2  # one slot is filled while the other is computed


class InferenceRequest:
    def __init__(self, wait: Callable[[], NamedArrays]) -> None:
        self._wait = wait
        self._outputs: NamedArrays | None = None

    def get_outputs(self) -> NamedArrays:
        """Wait for the outputs. They have no batch axis, and the engine never reuses them."""
        if self._outputs is None:
            self._outputs = self._wait()
        return self._outputs


class Engine(ABC):
    def __init__(self, description: str) -> None:
        self.description = description
        self._requests: list[InferenceRequest | None] = [None] * SLOT_COUNT
        self._slot_index = 0
        self._is_closed = False

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, inputs: Inputs) -> InferenceRequest:
        """Start inference on one sample, whose inputs have no batch axis."""
        if self._is_closed:
            raise UserError("This tracker is closed. Create a new one.")
        index = self._slot_index = (self._slot_index + 1) % SLOT_COUNT
        if previous := self._requests[index]:
            previous.get_outputs()
        request = self._requests[index] = InferenceRequest(self._start_inference(index, inputs))
        return request

    def infer(self, batch: Mapping[str, Array]) -> NamedArrays:
        """Run every sample of `batch`, and stack the outputs along a batch axis."""
        samples = zip(*batch.values(), strict=True)
        requests = [self.submit(dict(zip(batch, sample, strict=True))) for sample in samples]
        outputs = [request.get_outputs() for request in requests]
        return {name: np.stack([sample[name] for sample in outputs]) for name in outputs[0]}

    def wait_for_requests(self) -> None:
        for request in filter(None, self._requests):
            request.get_outputs()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._release_resources()

    @abstractmethod
    def _start_inference(self, slot_index: int, inputs: Inputs) -> Callable[[], NamedArrays]:
        """Start work in a free slot, and return a function that waits for its outputs."""

    @abstractmethod
    def _release_resources(self) -> None: ...
