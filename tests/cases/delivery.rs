//! A drain delivers everything or frees nothing, and no pack passes for what it is not.

use crate::foreign::{ragged_row, Arrays};
use crate::harness::{assert_error, scaled, Loaded, MIB};
use crate::{spy, RAGGED};
use cuheap::support::Backend;
use cuheap::{internals, AllBlocks, Buffer, Column, DevicePtr, DeviceResult, Error, Faults};
use cuheap_model::Model;

cases! {
    Nothing: [
        an_index_that_is_overwritten_at_any_moment_loses_no_block,
        a_refused_delivery_frees_nothing,
        a_borrowed_column_is_cleared_only_after_the_pack,
        partial_results_for_one_call_leave_the_faults_standing,
        a_result_that_was_never_filled_has_no_summary,
        a_snapshot_on_the_device_keeps_the_blocks,
        an_element_size_may_be_known_only_at_run_time,
        a_pointer_at_a_blocks_end_has_one_meaning_for_every_size,
        a_column_in_host_memory_is_refused,
    ],
}

const ROWS: u32 = 40;

/// Fills a new column with the rows of the kernel `ragged`.
fn ragged(it: &Loaded, rows: u32) -> Buffer<DevicePtr> {
    let column = it.stream.zeroed(rows as usize).unwrap();
    it.launch("ragged", rows.div_ceil(64), 64, &[&column, &rows]);
    column
}

/// Drains `ROWS` rows or every block, and gives each row's bytes in the order of the threads.
fn drain(it: &Loaded, column: Option<Column>) -> cuheap::Result<Vec<Vec<u8>>> {
    let mut rows: Vec<_> = match column {
        Some(column) => it.heap.drain_rows(column)?.iter().flatten().map(<[u8]>::to_vec).collect(),
        None => it.heap.drain()?.iter().map(|block| block.bytes.to_vec()).collect(),
    };
    rows.sort_by_key(Vec::len);
    Ok(rows)
}

fn an_index_that_is_overwritten_at_any_moment_loses_no_block(backend: &Backend) {
    let context = spy::context(backend, spy::driver(backend));
    let it = Loaded::on(context.stream().unwrap(), backend, &RAGGED, MIB / 4);
    let (api, column) = (internals::api(&backend.context), ragged(&it, ROWS + 1));
    // The heap keeps the index of its last good pack for the next one.
    it.heap.snapshot().unwrap();
    // Where its sources start, and end.
    let (sources, end) = (512, 512 + 8 * ROWS as usize);

    for (whole, damage) in [false, true].into_iter().flat_map(|it| (0..8).map(move |n| (it, n))) {
        let mut refused = 0;
        for moment in 0.. {
            it.heap.reset().unwrap();
            it.launch("ragged", 1, 64, &[&column, &(ROWS + 1)]);
            // The last block is in no row, so a drain of rows must leave it.
            let bystander = column.to_vec().unwrap()[ROWS as usize];
            let (at, bytes) = match damage {
                0 => (0, vec![0; sources]),
                1 => (0, vec![0xff; sources]),
                2 => (8 * 20, vec![3]),
                3 => (sources, vec![0; end - sources]),
                4 => (sources, vec![0x11; end - sources]),
                5 => (sources + 8 * 35, bystander.0.to_le_bytes().into()),
                6 => (0, vec![0; end + 200]),
                _ => (
                    0,
                    (0..end + 200).map(|i| (i * 37 % 251 * usize::from(i % 8 < 2)) as u8).collect(),
                ),
            };
            let index = spy::LOG.with_borrow(|log| log.last_allocation);
            let steps = std::rc::Rc::new(std::cell::Cell::new(0));
            let counted = steps.clone();
            let overwrite = move |stream| {
                if counted.replace(counted.get() + 1) == moment {
                    // SAFETY: the range lies in the index, and pageable memory is staged at once.
                    let queued = unsafe {
                        (api.cuMemcpyHtoDAsync_v2)(
                            index + at as u64,
                            bytes.as_ptr().cast(),
                            bytes.len(),
                            stream,
                        )
                    };
                    assert_eq!(queued.0, 0);
                }
            };
            // SAFETY: the column has that many pointers.
            let rows =
                (!whole).then(|| unsafe { Column::from_raw(column.address(), 8, ROWS.into()) });
            spy::LOG.with_borrow_mut(|log| log.before_step = Some(Box::new(overwrite)));
            let drained = drain(&it, rows);
            spy::LOG.with_borrow_mut(|log| log.before_step = None);

            let place = format!("whole: {whole}, damage {damage}, moment {moment}");
            let drained = drained.unwrap_or_else(|error| {
                assert!(matches!(error, Error::Corrupt { .. }), "{place}: {error}");
                assert_eq!(it.live_blocks(), u64::from(ROWS) + 1, "{place}");
                refused += 1;
                drain(&it, rows).unwrap()
            });
            assert!(
                drained.into_iter().eq((0..ROWS + u32::from(whole)).map(ragged_row)),
                "{place}"
            );
            it.heap.validate().unwrap();
            assert_eq!(it.heap.lookup(bystander).is_ok(), !whole, "{place}");
            if steps.get() <= moment {
                break;
            }
        }
        assert!(refused >= 2, "whole: {whole}, damage {damage}");
    }
}

fn a_refused_delivery_frees_nothing(backend: &Backend) {
    let it = Loaded::new(backend, &RAGGED, MIB);
    let column = ragged(&it, ROWS);
    let full = || Err::<(), Box<dyn std::error::Error>>("the disk is full".into());
    let refused = [
        it.heap.pack(AllBlocks).deliver(|_| full()),
        it.heap.pack(column.column(0)).deliver(|_: cuheap::Rows<i32>| full()),
    ];
    assert!(refused.into_iter().all(|it| it.unwrap_err().to_string() == "the disk is full"));
    assert_error(it.heap.pack(AllBlocks).deliver(|_| it.heap.reset()), &["while one of its packs"]);
    assert_eq!(it.live_blocks(), ROWS.into());

    let last = it.heap.pack(AllBlocks).deliver(|blocks| {
        assert!(blocks.iter().map(|block| block.address).eq(blocks.addresses().iter().copied()));
        Ok::<_, Error>((blocks.offsets()[ROWS as usize].next_multiple_of(16), blocks.bytes().len()))
    });
    assert_eq!((last, it.live_blocks()), (Ok((3520, 3520)), 0));
}

fn a_borrowed_column_is_cleared_only_after_the_pack(backend: &Backend) {
    let (it, side) = (Loaded::new(backend, &RAGGED, 256 * MIB), backend.context.stream().unwrap());
    let mut column = side.zeroed::<DevicePtr>(32).unwrap();
    let mut result = DeviceResult::new(&it.stream, 32, 4096).unwrap();
    let mut arrays = Arrays::new(&it.stream, 32, 4096);
    let busy = scaled(backend, 1_000_000_u32, 64);
    let others = it.stream.zeroed::<DevicePtr>(busy as usize).unwrap();
    for into_arrays in [false, true] {
        it.heap.reset().unwrap();
        // The heap's stream is still at work when the column's is asked to clear it.
        it.launch("ragged", 1, 32, &[&column, &32_u32]);
        it.launch("ragged", busy / 64, 64, &[&others, &busy]);
        let pack = it.heap.pack(column.column(0));
        let queued = match into_arrays {
            // SAFETY: the arrays have the stated sizes.
            true => unsafe { pack.enqueue_into(&arrays.to) },
            false => pack.enqueue(&mut result),
        };
        queued.unwrap();
        column.clear().unwrap();
        let summary =
            if into_arrays { it.heap.summarize(&arrays.take_outcome()) } else { result.summary() };
        assert_eq!((summary.unwrap().bytes, it.live_blocks()), (2112, busy.into()));
    }
}

fn partial_results_for_one_call_leave_the_faults_standing(backend: &Backend) {
    let mut model = Model::new(backend, MIB);
    let first_job = model.allocate([8, 2 * MIB]);
    let (heap, stream) = (model.heap.clone(), model.stream.clone());
    let first_job = stream.upload(&first_job).unwrap();
    let mut result = DeviceResult::new(&stream, 1, 24).unwrap();
    for way in 0..3 {
        let second_job = stream.upload(&model.allocate([24])).unwrap();
        let pack = heap.pack(second_job.column(0)).allow_partial();
        let faults = match way {
            0 => pack.to_host::<u8>().unwrap().faults(),
            1 => pack.enqueue(&mut result).and_then(|()| result.summary()).unwrap().faults,
            _ => heap.pack(AllBlocks).allow_partial().to_host().unwrap().faults(),
        };
        model.live.clear();
        assert_eq!(
            (faults.failed_requests, heap.stats().unwrap().live_blocks),
            (1, (way < 2).into())
        );
        assert_error(heap.drain_rows::<u8>(first_job.column(0)), &["ran out of memory"]);
    }
    model.allocate([8]);
    assert_eq!(heap.take_faults().unwrap().failed_bytes, 2 * MIB);
    assert_eq!(heap.take_faults().unwrap(), Faults::default());
    assert_eq!(heap.drain().unwrap().len(), 1);
}

fn a_result_that_was_never_filled_has_no_summary(backend: &Backend) {
    let it = Loaded::new(backend, &RAGGED, MIB);
    let mut result = DeviceResult::new(&it.stream, 4, 64).unwrap();
    let error = assert_error(result.summary(), &["no pack has filled"]);
    assert_eq!(format!("{error:?}"), format!("InvalidArgument: {error}"));
    assert_error(it.heap.summarize(&[0; 10]), &["no pack has filled"]);
    it.heap.enqueue_drain(&mut result).unwrap();
    assert_eq!(result.summary().unwrap().rows, 0);
}

fn a_snapshot_on_the_device_keeps_the_blocks(backend: &Backend) {
    let it = Loaded::new(backend, &RAGGED, MIB);
    let (column, mut result) = (ragged(&it, 3), DeviceResult::new(&it.stream, 3, 24).unwrap());
    it.heap.pack(column.column(0)).keep().enqueue(&mut result).unwrap();
    assert_eq!(result.values().to_vec().unwrap(), [0, 1, 2].map(ragged_row).concat());
    assert_eq!(it.live_blocks(), 3);
}

fn an_element_size_may_be_known_only_at_run_time(backend: &Backend) {
    let mut model = Model::new(backend, MIB);
    let blocks = model.allocate([12, 0, 36, 18]);
    let column = model.stream.upload(&blocks).unwrap();
    let pack = |bytes| model.heap.pack(column.column(0).multiple_of(bytes));
    assert_error(pack(12).to_host::<u8>(), &["row 3 has 18 bytes", "12-byte"]);
    assert_error(pack(0).to_host::<u8>(), &["above 0", "not 0"]);
    assert_error(pack(3).to_host::<u16>(), &["multiple of 2", "not 3"]);
    let mut result = DeviceResult::new(&model.stream, 4, 66).unwrap();
    assert_error(pack(6).enqueue(&mut result), &["only a pack to the host"]);
    assert_eq!(pack(6).keep().to_host::<u16>().unwrap().offsets(), [0, 6, 6, 24, 33]);
    assert_eq!(pack(6).to_host::<u8>().unwrap().offsets(), [0, 12, 12, 48, 66]);
}

fn a_pointer_at_a_blocks_end_has_one_meaning_for_every_size(backend: &Backend) {
    let mut model = Model::new(backend, 4 * MIB);
    // `new T[0]` with a destructor gives the end of a block of 8 bytes.
    for size in [8, 16, 17, 256, 272, 300, 320, 4096, 40_000, 40_001, 65_536] {
        let block = model.allocate([size])[0];
        let end = model.stream.upload(&[block.offset(size)]).unwrap();
        let found = model.heap.lookup(block.offset(size)).map(|found| found.address);
        let rows = model.heap.drain_rows::<u8>(end.column(0));
        if size % 16 == 0 {
            assert!(matches!(found, Err(Error::NotLive { .. })), "{size}");
            assert!(matches!(rows, Err(Error::BadRow { .. })), "{size}");
            model.heap.free(block).unwrap();
        } else {
            assert_eq!((found, rows.unwrap().get(0)), (Ok(block), Some(&[][..])), "{size}");
        }
        model.live.clear();
        model.check();
    }
}

fn a_column_in_host_memory_is_refused(backend: &Backend) {
    let it = Loaded::new(backend, &RAGGED, MIB);
    let column = ragged(&it, 3);
    let copy = column.to_vec().unwrap();
    // SAFETY: what is device memory holds three pointers.
    let checked = |address| unsafe { Column::from_raw_checked(&it.stream, address, 8, 3) };
    assert_error(checked(DevicePtr(copy.as_ptr() as u64)), &["not in device memory"]);
    assert!(it.heap.contains(copy[2]) && !it.heap.contains(column.address()));
    assert_eq!(it.heap.drain_rows::<u8>(checked(column.address()).unwrap()).unwrap().len(), 3);
}
