//! Rows with lengths, several columns at once, and freeing with no copy.

use crate::harness::{assert_error, scaled, MIB};
use cuheap::support::Backend;
use cuheap::{AllBlocks, Buffer, DevicePtr, DeviceResult, Error, Outcome, Plain};
use cuheap_model::Model;
use std::mem::offset_of;

cases! {
    Nothing: [
        a_length_leaves_a_vectors_tail_behind,
        a_length_beyond_its_block_names_its_row,
        lengths_that_make_no_sense_are_refused,
        several_columns_reach_the_host_together_or_not_at_all,
        several_columns_stay_on_the_device_together_or_not_at_all,
        columns_of_any_lengths_are_freed_to_their_last_rows,
        a_column_is_freed_without_a_copy,
        a_compact_index_equals_the_whole_one,
    ],
    Simulator: [the_pinned_pool_serves_any_size_again_and_keeps_little],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct List {
    values: DevicePtr,
    len: i32,
    capacity: u32,
}

// SAFETY: any bits make a `List`, and it has no padding.
unsafe impl Plain for List {}

fn lists(model: &mut Model, count: u32) -> Vec<List> {
    let blocks = model.allocate((0..count).map(|i| u64::from(i % 40) * 4));
    let list = |(i, values): (u32, _)| List {
        values,
        len: (i % 40 * (i % 3) / 2) as i32,
        capacity: i % 40,
    };
    (0..).zip(blocks).map(list).collect()
}

fn with_lengths(lists: &Buffer<List>) -> cuheap::Column<'_> {
    lists.column(0).with_lengths(lists.lengths::<i32>(offset_of!(List, len)), 4)
}

fn a_length_leaves_a_vectors_tail_behind(backend: &Backend) {
    let mut model = Model::new(backend, 64 * MIB);
    let lists = lists(&mut model, scaled(backend, 100_000, 700));
    let expected = lists.iter().flat_map(|it| &model.live[&it.values].bytes[..4 * it.len as usize]);
    let (expected, buffer) =
        (Vec::from_iter(expected.copied()), model.stream.upload(&lists).unwrap());
    let rows = model.heap.pack(with_lengths(&buffer)).keep().to_host::<[u8; 4]>().unwrap();
    assert!(rows.values().as_flattened() == expected);
    assert!(rows.iter().zip(&lists).all(|(row, list)| row.unwrap().len() == list.len as usize));
    let mut result = DeviceResult::new(&model.stream, lists.len(), expected.len()).unwrap();
    model.heap.pack(with_lengths(&buffer)).enqueue(&mut result).unwrap();
    assert!(result.values().to_vec().unwrap() == expected);
    model.live.clear();
    model.check();
}

fn a_length_beyond_its_block_names_its_row(backend: &Backend) {
    let mut model = Model::new(backend, MIB);
    let good = lists(&mut model, 300);
    let mut result = DeviceResult::new(&model.stream, 300, MIB as usize).unwrap();
    for bad in [
        List { len: 18, ..good[257] },
        List { len: -1, ..good[257] },
        List { values: DevicePtr::NULL, len: 1, capacity: 0 },
    ] {
        let buffer = model.stream.upload(&[&good[..257], &[bad; 43]].concat()).unwrap();
        let error = assert_error(
            model.heap.drain_rows::<u32>(with_lengths(&buffer)),
            &["length of row 257"],
        );
        model.heap.enqueue_drain_rows(with_lengths(&buffer), &mut result).unwrap();
        assert!(matches!(error, Error::LongRow { row: 257, .. }) && result.summary() == Err(error));
    }
    let (column, huge) = (
        model.stream.upload(&[good[1].values]).unwrap(),
        model.stream.upload(&[1_u64 << 62]).unwrap(),
    );
    assert_error(
        model.heap.drain_rows::<u32>(column.column(0).with_lengths(huge.lengths::<u64>(0), 4)),
        &["length of row 0"],
    );
    model.check();
}

fn lengths_that_make_no_sense_are_refused(backend: &Backend) {
    let model = Model::new(backend, MIB);
    let [three, four] = [3, 4].map(|rows| model.stream.zeroed::<u128>(rows).unwrap());
    for (lengths, element_bytes, words) in [
        (four.lengths::<u8>(8), 1, "3 rows, but 4 lengths"),
        (three.lengths::<u32>(13), 1, "length at offset 13"),
        (three.lengths::<u128>(0), 1, "not 16 and 1"),
        (three.lengths::<u16>(8), 0, "not 2 and 0"),
    ] {
        assert_error(
            model.heap.drain_rows::<u8>(three.column(0).with_lengths(lengths, element_bytes)),
            &[words],
        );
    }
}

fn several_columns_reach_the_host_together_or_not_at_all(backend: &Backend) {
    let mut model = Model::new(backend, MIB);
    let [even, odd] = [8, 5].map(|size| model.allocate([size; 70]));
    let [a, b] = [&even, &odd].map(|rows| model.stream.upload(rows).unwrap());
    assert_error(model.heap.pack((a.column(0), b.column(0))).to_host::<u64, u16>(), &["5 bytes"]);
    assert_error(
        model.heap.pack(&[a.column(0); 9][..]).to_host::<u8>(),
        &["1 to 8 columns, not 9"],
    );
    model.drain_two(&even, &[odd[0], odd[1].offset(64 << 20)], 0);
    model.check();
    let (first, second, again) =
        model.heap.pack((a.column(0), b.column(0), a.column(0))).to_host::<u64, u8, u32>().unwrap();
    assert_eq!([first.values().len(), second.values().len(), again.values().len()], [70, 350, 140]);
    assert_eq!(second.get(69).unwrap(), model.live[&odd[69]].bytes);
    model.live.clear();
    model.check();
}

fn several_columns_stay_on_the_device_together_or_not_at_all(backend: &Backend) {
    let mut model = Model::new(backend, MIB);
    let [a, b] = [8, 5]
        .map(|size| model.allocate([size; 70]))
        .map(|rows| model.stream.upload(&rows).unwrap());
    let [mut first, mut short, mut second] =
        [560, 349, 350].map(|bytes| DeviceResult::new(&model.stream, 70, bytes).unwrap());
    let pack = || model.heap.pack((a.column(0), b.column(0)));
    assert_error(pack().enqueue(&mut first), &["needs 2 results, and got 1"]);
    pack().enqueue_each(&mut [&mut first, &mut short]).unwrap();
    assert_error(first.summary(), &["another column"]);
    assert_error(short.summary(), &["350 bytes"]);
    model.check();
    pack().enqueue_each(&mut [&mut first, &mut second]).unwrap();
    assert_eq!([first, second].map(|it| it.summary().unwrap().bytes), [560, 350]);
    assert_error(Outcome::default().summary(&model.heap), &["no pack has filled"]);
    model.live.clear();
    model.check();
}

fn columns_of_any_lengths_are_freed_to_their_last_rows(backend: &Backend) {
    let mut model = Model::new(backend, 4 * MIB);
    for counts in [[256, 0, 257], [0, 513, 1], [1, 255, 0]] {
        let rows = counts.map(|count| model.allocate(vec![20; count]));
        let [a, b, c] = rows.map(|rows| model.stream.upload(&rows).unwrap());
        let result = |rows| DeviceResult::new(&model.stream, rows, 20 * 513).unwrap();
        let pack = || model.heap.pack((a.column(0), b.column(0), c.column(0)));
        let ([mut x, mut y, mut z], mut none) = (counts.map(result), [0, 0, 0].map(result));
        pack().enqueue_each(&mut none.each_mut()).unwrap();
        model.check();
        pack().enqueue_each(&mut [&mut x, &mut y, &mut z]).unwrap();
        assert_eq!([x, y, z].map(|it| it.summary().unwrap().rows as usize), counts);
        model.live.clear();
        model.check();
    }
}

fn a_column_is_freed_without_a_copy(backend: &Backend) {
    let mut model = Model::new(backend, 4 * MIB);
    let blocks = model.allocate([0, 50, 50, 100_000, 1 << 40]);
    model.discard(&[blocks[0], DevicePtr(8)]);
    model.discard(&[blocks[1], blocks[4], blocks[3].offset(70_000), blocks[1]]);
    assert_eq!(model.live.len(), 2);
    assert_error(model.heap.pack(AllBlocks).keep().discard(), &["both keep"]);
    model.check();
    model.heap.pack(AllBlocks).discard().unwrap();
    model.live.clear();
    model.check();
}

/// Rows at even steps, and the others, take different ways to the host.
fn a_compact_index_equals_the_whole_one(backend: &Backend) {
    let mut model = Model::new(backend, 8 * MIB);
    let mut rows = model.allocate((0..3001).map(|i| if i < 2000 { 64 } else { i % 99 }));
    rows[..2000].sort();
    rows[1000..1500].reverse();
    rows[100..200].fill(DevicePtr::NULL);
    let (column, heap) = (model.stream.upload(&rows).unwrap(), &model.heap);
    assert_eq!(heap.snapshot_rows::<u8>(column.column(0)).unwrap().addresses(), rows);
    assert_eq!(
        heap.pack(column.column(0)).keep().whole_index().to_host::<u8>().unwrap().addresses(),
        rows
    );
    let (compact, whole) =
        (heap.snapshot().unwrap(), heap.pack(AllBlocks).keep().whole_index().to_host().unwrap());
    assert!(compact.iter().eq(whole.iter()) && compact.addresses().iter().eq(model.live.keys()));
    let starts = Vec::from_iter(whole.offsets()[..3001].iter().map(|end| end.next_multiple_of(16)));
    assert!(compact.starts() == starts && whole.starts() == starts);
}

fn the_pinned_pool_serves_any_size_again_and_keeps_little(backend: &Backend) {
    let (simulator, stream) =
        (backend.simulator.as_ref().unwrap(), backend.context.stream().unwrap());
    let nothing = simulator.open_handles();
    let pin = |bytes| cuheap::internals::pin(&stream, bytes).unwrap();
    let sizes = || (14..28).flat_map(|shift| [5 << shift >> 2, 2 << shift]);
    sizes().for_each(pin);
    let calls = simulator.calls();
    sizes().rev().for_each(pin);
    assert_eq!(simulator.calls(), calls);
    let kept = simulator.open_handles();
    pin(2 << 30);
    assert_eq!(simulator.open_handles(), kept + 1);
    sizes().for_each(pin);
    assert_eq!(simulator.open_handles(), kept);
    backend.context.release_pinned_memory();
    assert_eq!(simulator.open_handles(), nothing);
}
