"""One int8 product in ONNX Runtime and in OpenVINO. It imports nothing of ptrue."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import openvino
import openvino.opset13 as ops
from onnx import TensorProto, helper, numpy_helper

from benchmarks.contenders.harness import best_seconds, read_job


def in_onnx_runtime(weights: np.ndarray) -> Callable[[np.ndarray], object]:
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, [None, weights.shape[1]])],
        [helper.make_tensor_value_info("y", TensorProto.INT32, [None, len(weights)])],
        [numpy_helper.from_array(weights.T.copy(), "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda rows: session.run(None, {"x": rows})


def in_openvino(weights: np.ndarray) -> Callable[[np.ndarray], object]:
    """Its compiler turns this pattern of rounding and scaling into one integer product."""
    given = ops.parameter([-1, weights.shape[1]], np.float32)
    ends = [np.float32(0), np.float32(255)] * 2
    scaled = ops.multiply(ops.convert(ops.constant(weights), "f32"), np.float32(0.01))
    product = ops.matmul(ops.fake_quantize(given, *ends, 256), scaled, False, True)
    run = openvino.compile_model(openvino.Model([product], [given]), "CPU")
    steps = (one.get_rt_info() for one in run.get_runtime_model().get_ops())
    if not any(step["runtimePrecision"].astype(str) == "u8" for step in steps):
        raise SystemExit("OpenVINO did not choose an integer kernel.")
    return lambda rows: run([rows.astype(np.float32)], share_inputs=True, share_outputs=True)


def main() -> None:
    job, rng, found = read_job(), np.random.default_rng(0), {}
    weights = rng.integers(-63, 64, job["shape"], dtype=np.int8)
    batches = [rng.integers(255, size=(n, job["shape"][1]), dtype=np.uint8) for n in job["rows"]]
    for name, prepare in ("ONNX Runtime", in_onnx_runtime), ("OpenVINO", in_openvino):
        kernel = prepare(weights)
        found[name] = [best_seconds(kernel, rows) for rows in batches]
        del kernel
    Path(sys.argv[2]).write_text(json.dumps(found))


if __name__ == "__main__":
    main()
