//! The drain to the host: GB/s of requested bytes, on the wall clock.

use crate::check::{all_in_parallel, expect_empty};
use crate::copy;
use crate::drain::{Case, Order, Spread};
use crate::figure::{percent, Figure};
use crate::rig::Rig;
use crate::work::{is_painted, key_of, Work};
use cuheap::support::Fallible;
use cuheap::{DevicePtr, Faults};
use std::time::Instant;

pub const CASES: &[(&str, Work)] = &[
    ("host-64", Work::fixed(64)),
    ("host-256", Work::fixed(256)),
    ("host-1024", Work::fixed(1024)),
    ("host-4096", Work::fixed(4096).times(1 << 14)),
    ("host-mixed-256", Work::uniform(1, 256)),
    ("host-mixed-4096", Work::uniform(1, 4096).times(1 << 18)),
];

pub const COLUMNS: &[&str] =
    &["cuheap", "all blocks", "rows", "pinned copy", "of a copy's speed", "MiB"];

pub fn row(rig: &Rig, work: Work) -> Fallible<Vec<Figure>> {
    let case = Case::new(rig, Spread::Dense, work)?;
    let [all, rows] = time(rig, &case, work)?;
    let (ours, copy) = (all.max(rows), copy::to_host(rig, case.bytes)?);
    let bytes = case.bytes as f64;
    let rates = [ours, all, rows, copy].map(|micros| Figure::new(bytes / micros / 1e3, 1, "GB/s"));
    let others = [percent(copy, ours, 0), Figure::new(bytes / f64::from(1 << 20), 0, "MiB")];
    Ok(rates.into_iter().chain(others).collect())
}

/// Microseconds for all blocks, and for rows.
pub fn time(rig: &Rig, case: &Case, work: Work) -> Fallible<[f64; 2]> {
    let time = |order| rig.rounds(|| round(rig, case, work, order)).map(|timing| timing.warm());
    Ok([time(Order::AllBlocks)?, time(Order::Rows)?])
}

/// Microseconds until the result is here and the device has freed the blocks.
fn round(rig: &Rig, case: &Case, work: Work, order: Order) -> Fallible<[f64; 1]> {
    let heap = case.allocator.heap()?;
    case.allocate()?;
    let mut column = case.blocks.to_vec()?;
    if order == Order::AllBlocks {
        column.sort_unstable();
    }
    let coat = rig.paint_for_drain(&case.blocks, work)?;
    rig.stream.synchronize()?;
    let start = Instant::now();
    let stop = || rig.stream.synchronize().map(|()| start.elapsed().as_secs_f64() * 1e6);
    let check = |found: Vec<(DevicePtr, &[u8])>| {
        found.iter().map(|block| &block.0).eq(&column)
            && found.iter().map(|block| block.1.len() as u64).sum::<u64>() == case.bytes
            && all_in_parallel(&found, |&(address, bytes)| {
                is_painted(bytes, key_of(address, bytes.len(), coat), 0)
            })
    };
    let (time, good) = match order {
        Order::AllBlocks => {
            let blocks = heap.drain()?;
            (stop()?, check(blocks.iter().map(|block| (block.address, block.bytes)).collect()))
        }
        Order::Rows => {
            let rows = heap.drain_rows::<u8>(case.blocks.column(0))?;
            let values = rows.iter().map(Option::unwrap_or_default);
            (stop()?, check(rows.addresses().iter().copied().zip(values).collect()))
        }
    };
    if !good {
        return Err("the result has a block that is missing, misplaced or damaged".into());
    }
    expect_empty(heap, Faults::default()).map(|()| [time])
}
