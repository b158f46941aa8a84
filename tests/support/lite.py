"""Small .ms models, and short ways through the OH_AI calls."""

from pathlib import Path

import numpy as np

from aclops import acl, lite
from aclops.lite.file.records import Graph
from aclops.lite.file.writer import write

DATA = Path(__file__).parents[1] / "lite/data"
MINDIR = lite.OH_AI_MODELTYPE_MINDIR
ERROR, NULLPTR, PARAM_INVALID, NOT_SUPPORT, INPUT_TENSOR_ERROR = -1, -2, -3, -7, -101
INPUT_PARAM_INVALID = -600


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int32)


def close(found, wanted, tolerance=2e-5):
    wanted = np.asarray(wanted.detach() if hasattr(wanted, "detach") else wanted)
    assert found.shape == wanted.shape
    error = np.abs(found.astype(float) - wanted.astype(float)).max(initial=0)
    assert error <= tolerance * np.abs(wanted.astype(float)).max(initial=0)


def single(operator, *operands, results=1, **attributes):
    """A graph of one node, and its inputs. Arrays are inputs, and lists are constants."""
    graph = Graph()
    arrays = [x for x in operands if isinstance(x, np.ndarray)]
    given = [
        graph.input(f"x{k}", x.shape, x.dtype) if isinstance(x, np.ndarray) else graph.constant(x)
        for k, x in enumerate(operands)
    ]
    made = graph.node(operator, *given, results=results, **attributes)
    graph.outputs = made if results > 1 else [made]
    return graph, arrays


def dense(batch=2):
    """relu(x @ w + b), and the product alone."""
    graph = Graph()
    x, w = graph.input("x", (batch, 6)), graph.constant(normal(6, 4), "w")
    product = graph.node("MatMulFusion", x, w, name="product")
    bias = graph.constant(normal(4), "b")
    graph.outputs = [graph.node("AddFusion", product, bias, name="y", activation_type=1)]
    return graph


def dense_result(x, w=None):
    return np.maximum(x @ (normal(6, 4) if w is None else w) + normal(4), 0)


def regression(optimizer="ApplyMomentum", mu=0.9, loss="loss_fct", **attributes):
    """Trains tanh(x @ u) @ w on the mean squared error. An optimizer precedes a gradient."""
    g = Graph()
    x, labels = g.input("x", (8, 6)), g.input("labels", (8, 3))
    u, w = g.constant(normal(6, 4) / 2, "u"), g.constant(normal(4, 3), "w")
    rate = g.constant(0.125, "rate")

    def backward(operator, *inputs, **more):
        return g.node(operator, *inputs, name=f"Gradients/{len(g.nodes)}", **more)

    powers = []
    for beta in (0.9, 0.99) if optimizer == "Adam" else ():
        power = g.constant([1.0])
        powers.append(g.node("MulFusion", power, [beta]))
        g.node("Assign", power, powers[-1])

    def update(weight, gradient):
        name, shape = g.tensors[weight].name, g.tensors[weight].shape
        m, v = (g.constant(np.zeros(shape[::-1], np.float32), f"{k}.{name}") for k in "mv")
        operands = {
            "ApplyMomentum": (m, rate, gradient, mu),
            "SGD": (gradient, rate, m, mu, np.ones(shape, np.float32)),
            "Adam": (m, v, *powers, rate, 0.9, 0.99, 1e-8, gradient),
        }
        return g.node(optimizer, weight, *operands[optimizer], **attributes)

    hidden = g.node("Activation", g.node("MatMulFusion", x, u), activation_type=10, name="hidden")
    y = g.node("MatMulFusion", hidden, w, name="y")
    miss = g.node("SubFusion", y, labels, name=f"{loss}/miss")
    square = g.node("Square", miss, name=f"{loss}/square")
    mean = g.node("ReduceFusion", square, [0, 1], name=f"{loss}/mean")
    dy = backward("MulFusion", miss, 2 / 24)
    placeholder = update(w, backward("MatMulFusion", hidden, dy, transpose_a=True))
    dh = backward("MatMulFusion", dy, w, transpose_b=True)
    dh = backward("ActivationGrad", hidden, dh, activation_type=10)
    update(u, backward("MatMulFusion", x, dh, transpose_a=True))
    g.outputs = [placeholder, mean]
    return g


BATCH = normal(8, 6), normal(8, 3)


def context(threads=0, half=False, kind=lite.OH_AI_DEVICETYPE_CPU):
    made, device = lite.OH_AI_ContextCreate(), lite.OH_AI_DeviceInfoCreate(kind)
    lite.OH_AI_ContextSetThreadNum(made, threads)
    if half:
        lite.OH_AI_DeviceInfoSetEnableFP16(device, True)
    lite.OH_AI_ContextAddDeviceInfo(made, device)
    return made


def build(source, settings=None, config=None):
    """The model, and the status."""
    model, data = lite.OH_AI_ModelCreate(), write(source) if isinstance(source, Graph) else source
    given = model, data, MINDIR, settings or context()
    return model, lite.OH_AI_TrainModelBuild(*given, config) if config else lite.OH_AI_ModelBuild(
        *given
    )


def built(source, *arrays, settings=None, config=None):
    """With its inputs filled."""
    model, status = build(source, settings, config)
    assert status == 0, acl.aclGetRecentErrMsg()
    for tensor, array in zip(lite.OH_AI_ModelGetInputs(model), arrays, strict=False):
        lite.OH_AI_TensorGetMutableData(tensor)[...] = array
    return model


def trainer(source, *arrays, config=None):
    model = built(source, *arrays, config=config or lite.OH_AI_TrainCfgCreate())
    assert lite.OH_AI_ModelSetTrainMode(model, True) == 0, acl.aclGetRecentErrMsg()
    return model


def step(model, before=None, after=None):
    """Copies of the outputs."""
    assert lite.OH_AI_RunStep(model, before, after) == 0, acl.aclGetRecentErrMsg()
    return [lite.OH_AI_TensorGetData(t).copy() for t in lite.OH_AI_ModelGetOutputs(model)]


def weights(model):
    return {lite.OH_AI_TensorGetName(t): t for t in lite.OH_AI_ModelGetWeights(model)}


def weight(model, name):
    return lite.OH_AI_TensorGetData(weights(model)[name]).copy()


def refused(status, wanted, words):
    message = acl.aclGetRecentErrMsg()
    assert status == wanted and words in message, (status, message)
