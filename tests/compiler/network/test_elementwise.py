import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.compiler.network.harness import case, check_on_device, check_on_host
from tests.compiler.network.random_graphs import UNARY
from tests.graphs import Net
from tinyasc.compiler.network import compile_network
from tinyasc.compiler.network.lowering import lower

RAMP = np.arange(-128, 128)


def litert_opener(graph):
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=graph.content, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()

    def invoke(values):
        interpreter.set_tensor(graph.inputs[0].index, values)
        interpreter.invoke()
        return interpreter.get_tensor(graph.outputs[0].index)

    return lambda: invoke


def random_nets(count):
    random = np.random.default_rng(0)
    for seed in range(count):
        scale, zero_point = 10 ** random.uniform(-2.5, -0.3), int(random.integers(-128, 128))
        yield Net((1, 256), seed=seed, scale=scale, zero_point=zero_point)


def assert_table(graph, **reference):
    lowered = lower(graph, table_pixels=1)
    table = (lowered.scoring or lowered.layers[:-1])[-1].table
    np.testing.assert_array_equal(table, case(graph, RAMP, **reference).expected)


@pytest.mark.parametrize("name", UNARY)
def test_tables_equal_tflite_micro(name):
    for net in random_nets(60):
        options = {"alpha": net.random.uniform(0.01, 0.9)} if name == "LEAKY_RELU" else {}
        assert_table(net.graph(net.unary(name, net.input, **options)))


@pytest.mark.parametrize("approximate", [False, True])
def test_gelu_equals_litert(approximate):
    for net in random_nets(60):
        graph = net.graph(net.unary("GELU", net.input, approximate=approximate))
        assert_table(graph, opener=litert_opener)


def test_an_elu_left_in_float_becomes_a_table():
    for net in random_nets(60):
        x = net.input
        for name in ("DEQUANTIZE", "ELU"):
            x = net.operator(name, [x], net.tensor(x.shape, dtype="float32"))
        result = net.tensor(x.shape, net.input.scale * 0.77, -100)
        assert_table(net.graph(net.operator("QUANTIZE", [x], result)))


def test_a_diamond_and_a_batch_norm_fuse_into_the_convolution():
    net = Net((1, 24, 24, 4))
    x = net.conv(net.input, 6)
    x = net.binary("MUL", x, net.unary("LOGISTIC", net.binary("MUL", x, net.constant(()))))
    x = net.binary("ADD", net.binary("MUL", x, net.constant((6,))), net.constant((6,)))
    graph = net.graph(x)
    fused = ("CONV_2D", "MUL", "LOGISTIC", "MUL", "MUL", "ADD")
    ((network, _),) = check_on_device([case(graph)])
    assert [layer.operators for layer in network.layers] == [(), fused, ()]
    small = compile_network(graph, optimize="size")
    assert [layer.operators for layer in small.layers[1:-1]] == [fused[:4], ("MUL",), ("ADD",)]


def test_every_pair_of_operands(tmp_path):
    cases = []
    settings = [("ADD", 0.031, 0.07), ("SUB", 0.12, 0.09), ("MUL", 0.02, 0.05), ("ADD", 0.05, 0.1)]
    for name, scale, result_scale in settings:  # the last gives exact halves
        net = Net((1, 1, 256, 1))
        other = net.tensor((256,), scale, 17, data=RAMP)
        result = net.binary(name, net.input, other, output=(result_scale, -5))
        cases.append(case(net.graph(result), RAMP))
    check_on_device(cases)
    check_on_host(cases, tmp_path)


def test_softmax(tmp_path):
    cases = []
    for classes, scale in ((1, 0.1), (2, 0.004), (10, 0.12), (35, 0.05), (200, 0.9), (12, 40.0)):
        net = Net((1, 40, classes), scale=scale)
        cases.append(case(net.graph(net.softmax(net.input))))
    check_on_host(cases, tmp_path)
