import struct

import pytest
from onnx_files import (
    BOOL,
    INT64,
    external,
    field,
    graph,
    info,
    model,
    node,
    numbers,
    small_cnn,
    small_recurrent,
    small_transformer,
    weight,
)
from support import answer, answers, refusal

ROWS = [info("x", ["N", 6])]


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "model.onnx").write_bytes(data)
        return tmp_path / "model.onnx"

    return save


def counts(path, *flags):
    found = answer("describe", path, *flags)
    return found["params"], found["forward_flops"]


def test_open_sizes_come_from_the_input(saved):
    assert counts(saved(small_cnn()), "--input", "3,20,10") == (145, 2 * (4 * 10 * 5 * 27 + 20))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], 'leaves a size of "x" open, in 3x?x?; give input'),
        (["--input", "20,10,3"], "takes samples of 3x?x?"),
        (["--input", "3,20,10", "--classes", 7], "classes cannot be changed"),
        (["--input", "3,20,10", "--seq-len", 7], "seq_len cannot be changed"),
    ],
)
def test_a_job_that_does_not_suit_the_model_is_refused(saved, flags, message):
    assert message in refusal("describe", saved(small_cnn()), *flags)


def test_what_exporters_spell_out_is_one_operator(saved):
    found = answer("describe", saved(small_transformer()), "--seq-len", 10)
    kinds = [layer["kind"] for layer in found["layers"] if layer["kind"] != "view"]
    assert kinds == ["input", "embedding", "norm", "linear", "attention", "activation", "linear"]
    assert found["params"] == 50 * 8 + 16 + 8 * 24 + 24
    assert found["forward_flops"] == 2 * 10 * (8 * 24 + 2 * 10 * 8 + 8 * 50)


def test_a_recurrent_layer_shows_which_axis_is_the_batch(saved):
    assert counts(saved(small_recurrent())) == (2 * 24 * 12 + 36, 2 * (7 * 2 * 24 * 10 + 36))


def test_a_shared_weight_counts_once_and_an_unread_one_never(saved):
    nodes = ["a = MatMul x w", "t = Transpose w", "y = MatMul a t"]
    assert counts(saved(model(ROWS, nodes, [weight("w", 6, 4), weight("spare", 9, 9)]))) == (24, 96)


@pytest.mark.parametrize("batch", ["N", 1, 6, 32])
def test_counts_are_of_one_sample_whatever_the_exported_batch(saved, batch):
    nodes = ["rows = Reshape x folded", "y = MatMul rows w"]
    data = model([info("x", [batch, 5, 6])], nodes, [weight("w", 6, 4), numbers("folded", [-1, 6])])
    assert counts(saved(data)) == (24, 2 * 5 * 24)


def test_a_batch_that_is_open_only_in_name_is_read(saved):
    data = model(ROWS, ["r = Reshape x one", "y = MatMul r w"], [weight("w", 6, 4), numbers("one", [1, 6])])
    assert counts(saved(data)) == (24, 48)


def test_external_weights_need_not_be_there_but_external_shapes_do(saved, tmp_path):
    stored = [external("w", [3, 10**9], "absent.bin"), external("shape", [3], "shapes.bin", 5, INT64)]
    path = saved(model(ROWS, ["r = Reshape x shape", "y = MatMul r w"], stored))
    assert "external data" in refusal("describe", path)
    (tmp_path / "shapes.bin").write_bytes(bytes(5) + struct.pack("<3q", 0, 2, 3))
    assert counts(path) == (3 * 10**9, 12 * 10**9)


def test_a_model_exported_without_weights_still_has_parameters(saved):
    assert counts(saved(model([*ROWS, info("w", [6, 4]), info("b", [4])], ["y = Gemm x w b"]))) == (28, 48)


def test_an_unknown_operator_is_listed_with_its_weights(saved):
    nodes = [node("m = Mystery x secret", "vendor"), "y = MatMul m w"]
    path = saved(model(ROWS, nodes, [weight("secret", 7), weight("w", 9, 2)], [info("m", ["N", 9])]))
    assert counts(path) == (25, 36)
    for command in ["describe"], ["estimate", "--device", "T4"]:
        assert any(
            "Mystery" in sentence for sentence in answer(command[0], path, *command[1:])["assumptions"]
        )


def test_functions_and_decided_branches_are_followed(saved):
    body = field(7, node("out = Gemm in matrix", transB="@flip"))
    function = field(1, "Layer") + field(4, "in", "matrix") + field(5, "out") + body + field(10, "ours")
    wide = graph([], [node("a = Layer x w", "ours", flip=1)], output="a")
    nodes = ["shape = Shape x", "width = Gather shape one", "is = Greater width one"]
    nodes += [node("y = If is", then_branch=wide, else_branch=graph([], ["b = Relu x"], output="b"))]
    assert counts(
        saved(model(ROWS, nodes, [weight("w", 4, 6), numbers("one", 1)], functions=[function]))
    ) == (24, 48)


def test_a_function_is_told_by_its_overload(saved):
    def function(overload, call):
        signature = field(1, "F") + field(4, "in", "matrix") + field(5, "out")
        return signature + field(7, node(call)) + field(10, "ours") + field(13, overload)

    functions = [function("idle", "out = Relu in"), function("busy", "out = MatMul in matrix")]
    call = node("y = F x w", "ours") + field(8, "busy")
    assert counts(saved(model(ROWS, [call], [weight("w", 6, 4)], functions=functions))) == (24, 48)


# On samples of 2x4x6. The shapes follow from the definitions in onnx.defs.
SHAPES = [
    (node("y = Einsum x w", equation="b c h w, w o -> b c h o"), [2, 4, 5]),
    (node("y = Einsum x w", equation="...w,wo"), [2, 4, 5]),
    (node("y = Einsum x", equation="bchw->bwc"), [6, 2]),
    (node("y = Gemm x w"), [2, 4, 5]),
    (node("y = Resize x _ _ sides", axes=[2, 3], keep_aspect_ratio_policy="not_larger"), [2, 8, 12]),
    (node("y = Resize x _ _ sides", axes=[2, 3], keep_aspect_ratio_policy="not_smaller"), [2, 12, 18]),
    (node("y = Upsample x", scales=[1.0, 1.0, 2.0, 1.5]), [2, 8, 9]),
    (node("y = Pad x", paddings=[0, 0, 1, 0, 0, 0, 1, 3]), [2, 6, 9]),
    (node("y = GlobalLpPool x"), [2, 1, 1]),
    (node("z mean = LayerNormalization x", axis=2), [2, 1, 1]),
    (node("z keys values mean = Attention x x x"), [2, 4, 4]),
]


def test_shapes_are_those_of_the_definitions(tmp_path):
    for i, (call, _) in enumerate(SHAPES):
        nodes = [call, "out = Relu " + ("mean" if b"mean" in call else "y")]
        stored = [weight("w", 6, 5), numbers("sides", [12, 12])]
        (tmp_path / str(i)).write_bytes(model([info("x", ["N", 2, 4, 6])], nodes, stored, output="out"))
    found = answers("describe", [{"model": str(tmp_path / str(i))} for i in range(len(SHAPES))])
    assert [(each["layers"][-1]["shape"], each["unknown_operators"]) for each in found] == [
        (shape, []) for _, shape in SHAPES
    ]


@pytest.mark.parametrize(("ratio", "count"), [(0.0, 0), (0.1, 1)])
def test_an_older_dropout_has_its_ratio_in_an_attribute(saved, ratio, count):
    layers = answer("describe", saved(model(ROWS, [node("y = Dropout x", ratio=ratio)])))["layers"]
    assert [layer["kind"] for layer in layers].count("dropout") == count


BRANCH = graph([], ["b = Relu x"], output="b")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("y = If flag", then_branch=BRANCH, else_branch=BRANCH)], "control flow"),
        ([node("y = Loop _ flag", body=BRANCH)], "control flow"),
        (["y = NonZero x"], "depends on the data"),
        (["y = Reshape x flag"], "depends on the data"),
        (["y = MatMul x w"], "cannot take the shape 1x6 with 5x4"),
        (["y = DynamicQuantizeLinear x"], "quantized"),
        (["y = Relu later", "later = Relu x"], '"later" is read before'),
    ],
)
def test_what_cannot_be_forecast_is_named(saved, nodes, message):
    assert message in refusal(
        "describe", saved(model([*ROWS, info("flag", [], BOOL)], nodes, [weight("w", 5, 4)]))
    )


def test_a_file_cut_off_anywhere_says_so(tmp_path):
    data = small_cnn()
    for size in range(3, len(data)):
        (tmp_path / f"{size}.onnx").write_bytes(data[:size])
    jobs = [{"model": str(path), "input": [3, 8, 8]} for path in tmp_path.glob("*.onnx")]
    assert sum("cut off" in found["error"] for found in answers("describe", jobs, status=1)) == len(data) - 3
