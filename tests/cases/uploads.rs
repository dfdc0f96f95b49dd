//! Blocks that the host makes: one by one, and as the mirror of a drain.

use crate::foreign::Library;
use crate::harness::{assert_error, scaled, MIB};
use cuheap::support::Backend;
use cuheap::{DevicePtr, DeviceResult, DeviceRows, Error, Heap, HostRows, Outcome};
use cuheap_model::resizing::Way;
use cuheap_model::Model;

cases! {
    Nothing: [
        kernels_resize_and_free_a_block_of_the_hosts,
        rows_of_any_size_and_alignment_arrive_whole,
        a_row_longer_than_a_piece_arrives_whole,
        a_long_run_of_empty_rows_is_passed,
        an_upload_that_does_not_fit_places_nothing,
        offsets_that_make_no_sense_place_nothing,
        what_a_drain_gives_goes_up_again,
        a_failed_pack_is_not_uploaded,
        arrays_that_overlap_are_refused,
    ],
    OwnProcess: [an_upload_from_the_device_can_be_captured],
    Simulator: [an_upload_that_fails_at_any_call_places_nothing],
}

fn kernels_resize_and_free_a_block_of_the_hosts(backend: &Backend) {
    let mut model = Model::new(backend, 4 * MIB).with_resizing(backend);
    let blocks = [(0, 1), (100, 16), (70_000, 1 << 18)]
        .map(|(size, align)| model.allocate_on_host(size, align).unwrap());
    assert_eq!([4 * MIB, u64::MAX].map(|size| model.allocate_on_host(size, 16)), [None; 2]);
    assert_error(model.heap.allocate_aligned(1, 24), &["power of two"]);
    model.change(&[(Way::Realloc, blocks[1], 5000), (Way::Resize, blocks[2], 10)]);
    model.release(&blocks[..1]);
    model.check();
}

fn rows_of_any_size_and_alignment_arrive_whole(backend: &Backend) {
    let count = scaled(backend, 100_000, 600);
    for (from_device, skipped, most) in
        [(false, 0, 40), (true, 3, 40), (false, 9, 3000), (true, 16, 3000)]
    {
        let mut model = Model::new(backend, scaled(backend, 512, 8) * MIB);
        let sizes = (0..count)
            .map(|i| Some(if i == 77 { 200_001 } else { i * i % most }).filter(|_| i % 11 != 5));
        model.upload(&Vec::from_iter(sizes), skipped, from_device).unwrap();
        model.upload(&[], skipped, from_device).unwrap();
        model.check();
    }
}

fn a_row_longer_than_a_piece_arrives_whole(backend: &Backend) {
    let mut model = Model::new(backend, 64 * MIB);
    model.upload(&[Some(5), Some(16 * MIB - 12), Some(9), Some(1000)], 0, false).unwrap();
    model.check();
}

fn a_long_run_of_empty_rows_is_passed(backend: &Backend) {
    let mut model = Model::new(backend, 4 * MIB);
    let sizes = [&[Some(3)][..], &[Some(0); 3000], &[Some(20)], &[Some(0); 100]].concat();
    model.upload(&sizes, 0, true).unwrap();
    model.check();
}

fn an_upload_that_does_not_fit_places_nothing(backend: &Backend) {
    let mut model = Model::new(backend, MIB);
    model.allocate([100; 10]);
    for from_device in [false, true] {
        assert_eq!(model.upload(&[Some(2000); 600], 0, from_device), None);
        model.check();
    }
    model.upload(&[Some(2000); 400], 0, false).unwrap();
}

fn offsets_that_make_no_sense_place_nothing(backend: &Backend) {
    let model = Model::new(backend, MIB);
    let column = model.stream.zeroed::<DevicePtr>(3).unwrap();
    let upload =
        |offsets: &[u64]| model.heap.upload(HostRows::new(&[7_u32; 10], offsets), column.column(0));
    assert_error(upload(&[0, 4, 3, 10]), &["offsets of row 1"]);
    assert_error(upload(&[0, 4, 8, 11]), &["offsets of row 2"]);
    assert_error(upload(&[u64::MAX, 4, 1 << 62, 0]), &["offsets of row 0"]);
    assert_error(upload(&[0, 4, 10]), &["3 rows", "not 3"]);
    assert_error(
        model.heap.upload(HostRows::new(&[0_u8], &[0; 4]).with_validity(&[]), column.column(0)),
        &["too short"],
    );
    assert_error(
        model.heap.upload(HostRows::new::<[u8; 0]>(&[], &[0; 4]), column.column(0)),
        &["size above 0"],
    );
    assert_eq!(column.to_vec().unwrap(), [DevicePtr::NULL; 3]);
    model.check();
}

fn what_a_drain_gives_goes_up_again(backend: &Backend) {
    let mut model = Model::new(backend, 4 * MIB);
    let mut blocks = model.allocate((0..500).map(|i| i % 50 * 6));
    blocks[7] = DevicePtr::NULL;
    let (column, target) =
        (model.stream.upload(&blocks).unwrap(), model.stream.zeroed::<DevicePtr>(500).unwrap());
    let (other, outcome) =
        (Heap::new(&model.stream, 4 * MIB).unwrap(), model.stream.zeroed::<Outcome>(1).unwrap());
    let back = || {
        let rows = other.drain_rows::<u8>(target.column(0)).unwrap();
        rows.iter().map(|row| row.map(<[u8]>::to_vec)).collect::<Vec<_>>()
    };
    let mut result = DeviceResult::new(&model.stream, 500, MIB as usize).unwrap();

    let rows = model.heap.snapshot_rows::<u16>(column.column(0)).unwrap();
    let expected: Vec<_> =
        blocks.iter().map(|block| Some(model.live.get(block)?.bytes.clone())).collect();
    other.upload(&rows, target.column(0)).unwrap();
    assert_eq!(back(), expected);
    model.heap.pack(column.column(0)).keep().enqueue(&mut result).unwrap();
    other.enqueue_upload(&result, target.column(0), &outcome).unwrap();
    assert_eq!(back(), expected);

    let expected: Vec<_> = model.live.values().map(|block| Some(block.bytes.clone())).collect();
    other.upload(&model.heap.snapshot().unwrap(), target.column(0)).unwrap();
    assert_eq!(back(), expected);
    model.heap.enqueue_drain(&mut result).unwrap();
    other.enqueue_upload(&result, target.column(0), &outcome).unwrap();
    assert_eq!(back(), expected);
    assert_eq!(outcome.to_vec().unwrap()[0].summary(&other).unwrap().rows, 500);
}

fn a_failed_pack_is_not_uploaded(backend: &Backend) {
    let mut model = Model::new(backend, MIB);
    model.allocate([100; 4]);
    let (target, outcome) =
        (model.stream.zeroed::<DevicePtr>(4).unwrap(), model.stream.zeroed::<Outcome>(1).unwrap());
    let mut result = DeviceResult::new(&model.stream, 4, 16).unwrap();
    assert_error(
        model.heap.enqueue_upload(&result, target.column(0), &outcome),
        &["no pack has filled"],
    );
    model.heap.enqueue_drain(&mut result).unwrap();
    model.heap.enqueue_upload(&result, target.column(0), &outcome).unwrap();
    assert_error(outcome.to_vec().unwrap()[0].summary(&model.heap), &["a pack that failed"]);
    model.check();
}

fn arrays_that_overlap_are_refused(backend: &Backend) {
    let model = Model::new(backend, MIB);
    let [a, b, c, d] = [12, 12, 11, 3].map(|len| model.stream.zeroed::<u64>(len).unwrap());
    let upload = |offsets, column: &cuheap::Buffer<u64>, outcome| {
        model.heap.enqueue_upload(DeviceRows::new(&a, offsets, 8), column.column(0), outcome)
    };
    assert_error(upload(&b, &b, &c), &["overlaps"]);
    assert_error(upload(&b, &c, &a), &["overlaps"]);
    assert_error(upload(&b, &c, &d), &["80 bytes"]);
    assert_error(upload(&d, &c, &b), &["too short"]);
}

fn an_upload_from_the_device_can_be_captured(backend: &Backend) {
    let library = Library::new(backend);
    let stream = library.lend();
    let heap = Heap::new(&stream, MIB).unwrap();
    let (mut values, mut offsets) =
        (stream.zeroed::<u16>(100).unwrap(), stream.zeroed::<u64>(3).unwrap());
    let (column, outcome) =
        (stream.zeroed::<DevicePtr>(2).unwrap(), stream.zeroed::<Outcome>(1).unwrap());
    let upload = || {
        heap.enqueue_upload(DeviceRows::new(&values, &offsets, 2), column.column(0), &outcome)
            .unwrap()
    };
    let graph = library.capture(upload).unwrap();
    for split in [3, 60] {
        values.write(&[split as u16; 100]).unwrap();
        offsets.write(&[0, split, 100]).unwrap();
        graph.replay();
        assert_eq!(outcome.to_vec().unwrap()[0].summary(&heap).unwrap().bytes, 200);
        let rows = heap.drain_rows::<u16>(column.column(0)).unwrap();
        assert_eq!(
            (rows.offsets(), rows.values()),
            (&[0, split, 100][..], &[split as u16; 100][..])
        );
    }
}

fn an_upload_that_fails_at_any_call_places_nothing(backend: &Backend) {
    let (simulator, model) = (backend.simulator.as_ref().unwrap(), Model::new(backend, MIB));
    let column = model.stream.zeroed::<DevicePtr>(2).unwrap();
    let upload = || model.heap.upload(HostRows::new(&[1_u8; 90], &[0, 30, 90]), column.column(0));
    upload().and_then(|()| model.heap.reset()).unwrap();
    for call in 1.. {
        let failing = simulator.calls() + call;
        simulator.fail_call(failing);
        let result = upload();
        let ended_first = simulator.calls() < failing;
        simulator.fail_call(0);
        match result {
            Ok(()) => {
                assert_eq!(model.heap.drain_rows::<u8>(column.column(0)).unwrap().values(), [1; 90])
            }
            Err(error) => assert!(
                matches!(error, Error::Driver { .. } | Error::AllocationFailed { .. }),
                "{error}"
            ),
        }
        model.check();
        if ended_first {
            assert!(call > 20);
            break;
        }
    }
}
