"""Nothing is dropped from an input or an output, and what is refused is named."""

import pickle

import ferrokern as fk
import numpy as np
import pytest

X, MASKED = np.ones((2, 2)), np.ma.array(np.ones((2, 2)), mask=np.eye(2))


class Sparse:
    def toarray(self): ...


@pytest.mark.parametrize(
    ("words", "refused"),
    [
        ("no order", lambda: fk.maximum(np.array([3 + 4j]), 1)),
        ("no order", lambda: fk.argmin([1j])),
        ("complex", lambda: fk.inv(np.eye(2) * 1j, out=np.eye(2))),
        ("complex", lambda: fk.kronsolve([X * 1j], X)),
        ("complex", lambda: fk.astype(np.array([1j]), "float32")),
        ("complex", lambda: fk.matmul(X, X, out=X.copy(), beta=np.array(1j))),
        ("complex", lambda: fk.kronmult([X], X, alpha=np.complex64(1j), out=X.copy())),
        ("complex", lambda: fk.axpby(1j, X, 1, X, out=X.copy())),
        ("complex", lambda: fk.newton_inverse(X, tolerance=np.complex128(1j))),
        ("mask", lambda: fk.sum(MASKED)),
        ("mask", lambda: fk.sum([[MASKED]])),
        ("mask", lambda: fk.to_device(MASKED)),
        ("mask", lambda: fk.add(X, X, out=MASKED)),
        ("mask", lambda: fk.kronmult([X], X, input_index=np.ma.array([0, 1], mask=[0, 1]))),
        ("not bool", lambda: fk.kronmult([X], X, input_index=[True, False])),
        ("not bool", lambda: fk.kronmult([X], X, output_index=np.array([True, False]))),
        ("not float64", lambda: fk.kronmult([X], X, input_index=[0.0, 1.0])),
        (r"shape \(1, 2\)", lambda: fk.KronmultPlan([X], X, input_index=[[0, 1]])),
        ("NoneType", lambda: fk.add(X, None)),
        ("NoneType", lambda: fk.to_device(None)),
        ("Python objects", lambda: fk.sum(X.astype(object))),
        ("sparse", lambda: fk.matmul(Sparse(), X)),
        ("text", lambda: fk.sum(["1"])),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(words, refused):
    with pytest.raises(TypeError, match=words):
        refused()


def test_a_mask_that_hides_nothing_is_no_obstacle():
    assert fk.sum(np.ma.array(X)) == 4


def test_a_device_array_gives_its_value():
    zero, pair = fk.to_device(0.0), fk.to_device([1, 2])
    assert not zero and zero == 0 and not zero != 0 and np.float64(0) == zero
    assert np.asarray(pair).tolist() == [1, 2] and (pair == 2).tolist() == [False, True]
    assert {pair: 7}[pair] == 7
    with pytest.raises(ValueError, match="ambiguous"):
        bool(pair)
    with pytest.raises(ValueError, match="copied"):
        np.asarray(pair, copy=False)


def test_any_array_goes_to_the_device_and_to_the_host(arrays):
    own = arrays.make(np.arange(6, dtype="int8").reshape(2, 3))
    copy = fk.to_device(own)
    assert isinstance(copy, fk.DeviceArray) and copy is not own
    assert fk.to_numpy(copy).tolist() == fk.to_numpy(own).tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_narrow_result_wraps_wherever_out_lies(arrays):
    if arrays.name == "jax":
        pytest.skip("its arrays cannot be written to")
    one, two, yes = np.ones(1, "uint8"), np.full(1, 2, "uint8"), np.ones(1, bool)
    short, out = np.full((1, 1), 300, "int16"), arrays.make(np.zeros(1, "int32"))
    assert arrays.read(fk.subtract(one, two, out=out)) == 255
    assert arrays.read(fk.add(yes, yes, out=out)) == 1
    assert arrays.read(fk.matmul(short, short[0], out=out)) == 90000 - 2**16
    fk.copyto(out, 10**6)
    assert arrays.read(fk.matmul(short, short[0], out=out, beta=1)) == 10**6 + 90000


@pytest.mark.parametrize("arrays", ["numpy", "own", "torch", "cupy", "jax"], indirect=True)
def test_a_batch_error_can_be_pickled(arrays):
    for factor in [fk.LU, fk.inv]:
        with pytest.raises(fk.BatchError) as caught:
            factor(arrays.make(np.array([np.eye(2), X])))
        error = pickle.loads(pickle.dumps(caught.value))
        assert (str(error), error.members) == (str(caught.value), [1])
    assert arrays.read(error.result)[0].tolist() == [[1, 0], [0, 1]]


def test_a_write_into_a_saved_tensor_fails_its_backward_pass(torch):
    subclass = type("Subclass", (torch.Tensor,), {})
    for write in [
        lambda x: fk.add(x, 1, out=x),
        lambda x: fk.add(x, 1, out=x.as_subclass(subclass)),
        lambda x: fk.copyto(x[:1], np.zeros(1)),
        lambda x: fk.LU(np.eye(2)).solve(x, out=x),
    ]:
        weight = torch.ones(2, device="cuda", requires_grad=True)
        x = torch.ones(2, device="cuda")
        loss = (weight * x).sum()
        write(x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        x = torch.ones(2, device="cuda")
        assert fk.add(x, 1, out=x).tolist() == [2, 2]


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int8"])
def test_reversed_cupy_views(cupy, dtype):
    a = cupy.arange(12).astype(dtype).reshape(3, 4)
    for view in [a[::-1], a[:, ::-2], a.T[::-1, ::-1]]:
        expected = view.get().astype("float64")
        assert (fk.to_numpy(view) == expected).all()
        assert (fk.matmul(view, view.T).get() == expected @ expected.T).all()
    if dtype != "int8":
        expected = -a.get()[::-1]
        fk.negative(a, out=a[::-1])
        assert (a.get() == expected).all()


def test_managed_memory_opens_no_other_device(cupy, monkeypatch):
    class Managed:
        def __init__(self):
            with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
                self.array = cupy.ones(4)
            self.shape, self.dtype = self.array.shape, self.array.dtype
            self.__dlpack__ = self.array.__dlpack__

        def __dlpack_device__(self):
            return 13, 0

    monkeypatch.setattr(fk._devices, "Device", None)
    assert fk.sum(Managed()) == 4
