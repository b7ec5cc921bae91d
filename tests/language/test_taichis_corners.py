"""Corners of the language, each with what Taichi 1.7.4 gives."""

import numpy as np
import pytest

import liangyi as ti

Inner = ti.types.struct(a=ti.f32, b=ti.i32)
Outer = ti.types.struct(inner=Inner, c=ti.f32)


def test_loop_unique_gives_its_value():
    x = ti.field(int, 3)

    @ti.kernel
    def reverse():
        for i in x:
            x[ti.lang.misc.loop_unique(2 - i, covers=x.snode)] += ti.loop_unique(i)

    reverse()
    assert x.to_numpy().tolist() == [2, 1, 0]


def test_one_scalar_is_the_first_member_of_a_nested_struct():
    @ti.kernel
    def make(n: int) -> Outer:
        return Outer(n)

    assert make(3).to_dict() == Outer(3).to_dict() == {"inner": {"a": 3, "b": 0}, "c": 0}
    assert Outer.filled_with_scalar(2).inner.b == 2


def test_a_row_or_a_column_loads_into_a_vector_field():
    x = ti.Vector.field(3, ti.i32, 2)
    for shape in (2, 1, 3), (2, 3, 1):
        x.fill(0)
        x.from_numpy(np.arange(6).reshape(shape))
        assert x.to_numpy().tolist() == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(ValueError, match=r"\(2, 1, 3\)"):
        ti.Vector.ndarray(3, ti.i32, 2).from_numpy(np.zeros((2, 1, 3)))


def test_the_element_type_of_a_vector_type():
    @ti.kernel
    def first(a: ti.types.ndarray()) -> float:
        return ti.cast(2.5, a.get_type().element_type.element_type())

    array = ti.Vector.ndarray(3, ti.i16, 2)
    assert array.element_type.element_type() is ti.i16.element_type() is ti.i16
    assert array.element_type.shape() == [3] and first(array) == 2
    assert ti.types.matrix(2, 3, ti.f64).tensor_type.shape() == [2, 3]


def test_formats_of_c_apply_to_python_numbers(capfd):
    @ti.kernel
    def show(n: int):
        print(f"{12:i} {n:03i} {12:.3d} {1.5:a}", "{:i}".format(7))  # noqa: UP032

    show(5)
    ti.sync()
    assert capfd.readouterr().out.endswith("12 005 012 0x1.8p+0 7\n")


@pytest.mark.parametrize(("value", "spec"), [(1.5, "d"), (1.5, "i"), (12, "u"), ("a", "d")])
def test_a_format_that_does_not_suit_its_value(value, spec):
    @ti.kernel
    def show():
        print(f"{value:{spec}}")

    with pytest.raises(ti.TaichiTypeError, match=f"'{spec}' does not fit"):
        show()


@pytest.mark.filterwarnings("ignore:.*is plain Python")
def test_returning_a_struct_of_another_type():
    @ti.kernel
    def give(make: ti.template(), x: float) -> Inner:
        return make(x)

    alike, other = ti.types.struct(a=ti.f32, b=ti.i32), ti.types.struct(a=ti.f32, b=ti.f32)
    for make in alike, lambda x: Inner.cast(other(x)), lambda x: ti.Struct(a=x, b=0):
        assert give(make, 2.5).to_dict() == {"a": 2.5, "b": 0}
    for make in other, lambda x: ti.Struct(a=x, b=x):
        with pytest.raises(ti.TaichiCompilationError, match="'give' must return a struct"):
            give(make, 2.5)


def test_a_variable_as_the_key_of_a_dict():
    @ti.kernel
    def look_up(i: int, j: int) -> int:
        table = {key: 10 * key for key in (i, j)}
        return table[j] + len({k + i: k for k in range(2)})

    @ti.kernel
    def look_up_another(i: int) -> int:
        table = {k + i: k for k in range(2)}
        return table[i + 0]

    assert look_up(1, 2) == 22
    with pytest.raises(ti.TaichiCompilationError, match="only compile-time indices"):
        look_up_another(1)


@pytest.mark.parametrize("shape", [0, (2, -1), 2.5, "a", None, ((2, 3),)], ids=repr)
def test_an_invalid_shape(shape):
    with pytest.raises(ti.TaichiRuntimeError) as caught:
        ti.ndarray(ti.u8, shape)
    assert isinstance(caught.value, TypeError) == (shape not in (0, (2, -1)))


@pytest.mark.filterwarnings("error")
def test_a_vector_type_takes_the_first_entries():
    assert ti.math.vec3(ti.math.vec4(1, 2, 3, 4)).to_list() == [1, 2, 3]
    assert ti.math.ivec2(1, [2, 3]).to_list() == [1, 2]
