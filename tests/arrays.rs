//! Arrays and views.

use crate::support::{assert_refused, device};

fn counting(len: i32) -> Vec<i32> {
    (0..len).collect()
}

#[test]
fn views_rearrange_as_numpy_does() {
    let a = device().upload(&counting(24), [2, 3, 4]).unwrap();
    let view = a.view();
    let values = |view: ferrokern::Result<ferrokern::View<i32>>| view.unwrap().to_vec().unwrap();
    assert_eq!(values(view.t().select(0, 1)), [12, 16, 20, 13, 17, 21, 14, 18, 22, 15, 19, 23]);
    assert_eq!(values(view.permute([2, 0, 1]).unwrap().select(0, 3)), [3, 7, 11, 15, 19, 23]);
    assert_eq!(values(view.slice(1, 2..).unwrap().slice(2, 1..=2)), [9, 10, 21, 22]);
    assert_eq!(values(view.reshape([24]).unwrap().step_by(0, -10)), [23, 13, 3]);
    assert_eq!(values(view.select(2, 0).unwrap().reshape([3, 2])), [0, 4, 8, 12, 16, 20]);
    let column = view.select(2, 1).unwrap().select(1, 0).unwrap().insert_axis(1).unwrap();
    assert_eq!(values(column.broadcast([2, 3])), [1, 1, 1, 13, 13, 13]);
}

#[test]
fn arrays_may_be_empty_or_have_no_axes() {
    let device = device();
    assert_eq!(device.upload(&[2.5], []).unwrap().to_vec().unwrap(), [2.5]);
    let empty = device.zeros::<f32>([3, 0, 2]).unwrap();
    assert_eq!(empty.view().t().to_array().unwrap().shape(), [3, 2, 0]);
    assert_eq!(empty.add(1.0).unwrap().to_vec().unwrap(), [0f32; 0]);
}

#[test]
fn no_view_reaches_outside_its_array() {
    let a = device().upload(&counting(6), [2, 3]).unwrap();
    let view = a.view();
    assert_refused(view.slice(1, 1..4), &["slice", "1..4", "[2, 3]"]);
    assert_refused(view.slice(0, ..=usize::MAX), &["slice"]);
    assert_refused(view.slice(2, ..), &["no axis 2"]);
    assert_refused(view.select(0, 2), &["select"]);
    assert_refused(view.step_by(0, 0), &["zero"]);
    assert_refused(view.permute([0, 0]), &["[0, 0]"]);
    assert_refused(view.broadcast([4, 3]), &["[2, 3]", "[4, 3]"]);
    assert_refused(view.broadcast([usize::MAX, 2, 3]), &["overflows"]);
    assert_refused(view.reshape([7]), &["differ in size"]);
    assert_refused(view.t().reshape([6]), &["evenly spaced"]);
    assert_refused(view.reshape([1, 1, 1, 1, 1, 1, 2, 3]).unwrap().insert_axis(0), &["8 axes"]);
    assert_eq!(view.step_by(1, isize::MIN).unwrap().to_vec().unwrap(), [2, 5]);
}

#[test]
fn impossible_shapes_are_refused() {
    let device = device();
    assert_refused(device.upload(&[1.0; 5], [2, 3]), &["5 values", "[2, 3]"]);
    assert_refused(device.zeros::<f64>([1 << 40, 1 << 40]), &["overflows"]);
    assert_refused(device.zeros::<f64>([1; 9]), &["more than 8 axes"]);
}

#[test]
fn identities_diagonals_and_two_parts_of_one_array() {
    let device = device();
    assert_eq!(
        device.eye::<u8>([2, 2, 3]).unwrap().to_vec().unwrap(),
        [1, 0, 0, 0, 1, 0].repeat(2)
    );
    let mut a = device.upload(&counting(12), [2, 3, 2]).unwrap();
    let copy = a.try_clone().unwrap();
    assert_eq!(a.t().diagonal().unwrap().to_vec().unwrap(), [0, 3, 6, 9]);

    let (top, mut rest) = a.view_mut().split_at_mut(1, 1).unwrap();
    rest.copy_from(&top).unwrap();
    assert_eq!(a.to_vec().unwrap(), [0, 1, 0, 1, 0, 1, 6, 7, 6, 7, 6, 7]);
    assert_eq!(copy.to_vec().unwrap(), counting(12));

    assert_refused(device.eye::<f32>([3]), &["[3]", "no matrices"]);
    assert_refused(a.view_mut().split_at_mut(1, 4), &["split_at_mut", "4", "[2, 3, 2]"]);
}

#[test]
fn values_move_through_memory_that_exists() {
    let (mut a, mut values) = (device().zeros([2, 3]).unwrap(), [0; 6]);
    a.view_mut().t().upload_from(&counting(6)).unwrap();
    a.view().step_by(1, -1).unwrap().download_into(&mut values).unwrap();
    assert_eq!(values, [4, 2, 0, 5, 3, 1]);
    assert_refused(a.upload_from(&[1]), &["1 values", "[2, 3]"]);
    assert_refused(a.download_into(&mut [0; 7]), &["7 values", "[2, 3]"]);
}

#[test]
fn an_array_is_shown_as_numpy_would() {
    let shown = |shape: &[usize]| {
        let len = shape.iter().product::<usize>() as i32;
        device().upload(&counting(len), shape).unwrap().to_string()
    };
    assert_eq!([shown(&[]), shown(&[2, 0]), shown(&[3])], ["0", "[]", "[0, 1, 2]"]);
    assert_eq!(shown(&[2, 2, 1]), "[[[0],\n  [1]],\n\n [[2],\n  [3]]]");
    assert_eq!(
        shown(&[2, 500]),
        "[[0, 1, 2, ..., 497, 498, 499],\n [500, 501, 502, ..., 997, 998, 999]]"
    );
}
