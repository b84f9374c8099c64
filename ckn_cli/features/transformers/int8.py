"""A transformer's blocks on a CPU, through ONNX Runtime, with every linear layer in 8-bit integers.

A few channels of a token are far larger than the rest, and one scale for all would round the rest away. So a layer's
input is first turned by a Hadamard matrix, which spreads them, and its weights are turned to match. Each token and each
output then has a scale of its own. Nothing is calibrated, and a photo's result does not depend on its batch.
"""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from ckn_cli.features.transformers.layers import EPSILON, Linear, Norm, Stack
from ckn_cli.resources import thread_map

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports to its makers otherwise, starting from its import
import onnxruntime  # noqa: E402

TURNED_CHANNELS = 32  # that are mixed together. More would cost more time than they save in error
LEVELS = 127
OPSETS = {"": 21, "com.microsoft": 1}


def hadamard(width: int) -> np.ndarray:
    """An orthogonal matrix whose side divides `width`."""
    places = np.arange(math.gcd(width, TURNED_CHANNELS))
    return ((-1.0) ** np.bitwise_count(places[:, None] & places) / len(places) ** 0.5).astype(np.float32)


def quantise(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n_outputs, n_inputs) weights as int8, and each output's step.

    Without VNNI, a processor adds two neighbouring products with bytes in 16 bits. So that this cannot overflow, and
    all processors agree, the sum of two neighbouring weights must fit a byte too.
    """
    pairs = weight[:, ::2] + weight[:, 1::2]
    steps = np.max([weight.max(axis=1), -weight.min(axis=1), np.abs(pairs).max(axis=1)], axis=0) / LEVELS + 1e-30
    return np.rint(weight / steps[:, None]).astype(np.int8), steps


class Graph:
    """The nodes and constants of one block. Each method adds some, and returns the name of their result."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}

    def add(self, operation: str, *inputs: str | np.ndarray, n_results: int = 1, **attributes: Any) -> str:
        """A node. Its further results are named like the first, with 1, 2... after the last dot."""
        domain, _, kind = operation.rpartition(".")
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        results = [f"{self.name}.{len(self.nodes)}.{number or ''}" for number in range(n_results)]
        self.nodes.append(onnx.helper.make_node(kind, names, results, domain=domain, **attributes))
        return results[0]

    def _constant(self, array: np.ndarray) -> str:
        name = f"{self.name}.constant{len(self.constants)}"
        self.constants[name] = np.array(array, order="C", copy=None)
        return name

    def norm(self, x: str, norm: Norm) -> str:
        return self.add("LayerNormalization", x, *norm, epsilon=EPSILON)

    def product(self, x: str, layer: Linear) -> str:
        """x is (n_tokens, n_inputs). The bias is left to the next node, which can add it in passing."""
        width, turn = layer.weight.shape[1], hadamard(layer.weight.shape[1])
        weights, steps = quantise((layer.weight.reshape(-1, len(turn)) @ turn).reshape(-1, width))
        x = self.add("MatMul", self.add("Reshape", x, np.array([-1, len(turn)])), turn)
        x = self.add("Reshape", x, np.array([-1, width]))
        high, low = (self.add(end, x, np.array([1]), keepdims=0) for end in ("ReduceMax", "ReduceMin"))
        step = self.add("Max", high, self.add("Neg", low), np.array(1e-20, np.float32))
        step = self.add("Div", step, np.array(LEVELS, np.float32))
        zero = np.array(128, np.uint8)
        x = self.add("QuantizeLinear", x, step, self.add("Expand", zero, self.add("Shape", step)), axis=0)
        y = self.add("com.microsoft.MatMulIntegerToFloat", x, weights.T, np.array(1, np.float32), steps, zero)
        return self.add("Mul", y, self.add("Unsqueeze", step, np.array([1])))

    def attention(self, qkv: str, bias: np.ndarray, n_heads: int) -> str:
        width = len(bias) // 3
        by_photo = self.add("Concat", self.add("Shape", "tokens", end=2), np.array([-1]), axis=0)
        q = self.add("Split", self.add("Reshape", qkv, by_photo), axis=2, num_outputs=3, n_results=3)
        mixed = self.add("com.microsoft.MultiHeadAttention", q, f"{q}1", f"{q}2", bias, num_heads=n_heads)
        return self.add("Reshape", mixed, np.array([-1, width]))


def _block(stack: Stack, number: int) -> Graph:
    """From the value `x{number}`, (n * n_tokens, width), to the next one."""
    graph, block, x = Graph(f"block{number}"), stack.block(number), f"x{number}"
    mixed = graph.attention(graph.product(graph.norm(x, block.norm1), block.qkv), block.qkv.bias, stack.n_heads)
    x = graph.add("Add", x, graph.add("Add", graph.product(mixed, block.proj), block.proj.bias))
    hidden = graph.add("Add", graph.product(graph.norm(x, block.norm2), block.fc1), block.fc1.bias)
    hidden = graph.add("Gelu", hidden, approximate=stack.gelu)
    change = graph.add("Add", graph.product(hidden, block.fc2), block.fc2.bias)
    graph.nodes.append(onnx.helper.make_node("Add", [x, change], [f"x{number + 1}"]))
    return graph


class Int8Encoder:
    """A call runs on the calling thread alone, so several threads may share it."""

    def __init__(self, stack: Stack) -> None:
        graphs = thread_map(lambda number: _block(stack, number), range(stack.depth), memory_each=100 << 20)
        kept = [f"x{stack.depth - back}" for back in reversed(range(stack.n_kept))]
        tokens, *outputs = (
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in ("tokens", *kept)
        )
        nodes = [onnx.helper.make_node("Flatten", ["tokens"], ["x0"], axis=2)]
        nodes += [node for graph in graphs for node in graph.nodes]
        constants = [
            onnx.numpy_helper.from_array(graph.constants.pop(name), name)
            for graph in graphs
            for name in list(graph.constants)
        ]
        opsets = [onnx.helper.make_opsetid(*pair) for pair in OPSETS.items()]
        model = onnx.helper.make_model(
            onnx.helper.make_graph(nodes, "encoder", [tokens], outputs, constants), opset_imports=opsets, ir_version=10
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def __call__(self, tokens: np.ndarray) -> Sequence[np.ndarray]:
        return [states.reshape(tokens.shape) for states in self._session.run(None, {"tokens": tokens})]
