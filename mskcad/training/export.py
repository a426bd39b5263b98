"""From a torch network to an ONNX graph that is known to agree with it."""

import inspect
import warnings
from pathlib import Path

import torch
from torch import nn

from mskcad.networks.catalog import WithProbabilities

OPSET = 17


def export_onnx(network: nn.Module, example: torch.Tensor, path: Path) -> None:
    """Write a graph from "image" to "probabilities". A segmenter's takes any height and width."""
    module = WithProbabilities(network).eval()
    with torch.no_grad():
        free = {0: "batch", 2: "height", 3: "width"} if module(example).ndim == 4 else {0: "batch"}
    # The tracing exporter is the only one in torch 2.2, and takes seconds where the newer one takes minutes.
    tracing = {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (example,),
            str(path),
            input_names=["image"],
            output_names=["probabilities"],
            dynamic_axes={"image": free, "probabilities": free},
            opset_version=OPSET,
            **tracing,  # type: ignore[arg-type]
        )
