"""Prediction on the CPU, without torch."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from mskcad.errors import ModelError
from mskcad.lanes import cores

# The layers of a smaller graph are too quick to share among cores, so each core gets images of its own.
_SMALL_GRAPH_BYTES = 2**23


class OnnxRuntime:
    """Runs a model's ONNX graph. `threads` of None uses every core."""

    device = "cpu"
    # Larger batches push the feature maps out of the cache and run slower.
    batch_pixels = 2**16

    def __init__(self, graph: Path, *, threads: int | None = None) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        small = graph.stat().st_size < _SMALL_GRAPH_BYTES
        self.lanes, options.intra_op_num_threads = (threads or cores(), 1) if small else (1, threads or 0)
        options.log_severity_level = 3
        # Spinning threads would take the cores from the resampling between batches.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise ModelError(f"ONNX Runtime cannot load {graph}: {error}") from error

    def __call__(self, batch_ncyx: NDArray[np.float32]) -> NDArray[np.float32]:
        """Probabilities for a batch of inputs."""
        feed = {"image": np.ascontiguousarray(batch_ncyx, dtype=np.float32)}
        probabilities: NDArray[np.float32] = self._session.run(["probabilities"], feed)[0]
        return probabilities
