//! The `elastic` cases: what a kernel pays for starting on a heap of 2 MiB, in microseconds.

use crate::check::{expect_empty, expect_live_bytes};
use crate::figure::{micros, Figure};
use crate::rig::{Rig, Route, WholeCase, GIB, MIB};
use crate::work::Work;
use cuheap::support::Fallible;
use cuheap::{DevicePtr, Faults};

pub const CASES: &[WholeCase] = &[
    ("grow-64m", |rig| row(rig, 1 << 20, 64)),
    ("grow-20g-small", |rig| row(rig, 20 << 20, 1024)),
    ("grow-20g-large", |rig| row(rig, 20 << 10, MIB)),
    ("grow-20g-single", |rig| row(rig, 1, 20 * GIB)),
];

pub const COLUMNS: &[&str] = &["cuheap", "fixed", "difference", "MiB after"];

/// Each of `threads` threads asks for `size` bytes.
fn row(rig: &Rig, threads: u32, size: u64) -> Fallible<Vec<Figure>> {
    let (threads, size, max_bytes) = match rig.backend.is_gpu() {
        true => (threads, size, 40 * GIB),
        false => (threads.min(128), size.min(MIB / 8), 40 * MIB),
    };
    let (work, blocks) =
        (Work::fixed(0).times(threads), rig.stream.zeroed::<DevicePtr>(threads as usize)?);
    let measure = |route| -> Fallible<(f64, u64)> {
        let allocator = rig.allocator(route, max_bytes)?;
        let heap = allocator.heap()?;
        let timing = rig.rounds(|| {
            heap.reset()?;
            heap.shrink_to(0)?;
            if route == Route::Elastic {
                heap.grow(2 * MIB)?;
            }
            let allocate = || rig.run(&allocator, "allocate_huge", &blocks, work, &[&size]);
            let time = rig.time([&mut { allocate }])?;
            expect_live_bytes(heap, u64::from(threads) * size).map(|_| time)
        })?;
        rig.run(&allocator, "release", &blocks, work, &[])?;
        expect_empty(heap, Faults::default()).map(|()| (timing.warm(), heap.capacity()))
    };
    let ((elastic, capacity), (fixed, _)) = (measure(Route::Elastic)?, measure(Route::Plain)?);
    let times = [elastic, fixed, (elastic - fixed).max(0.0)].map(micros);
    Ok([&times[..], &[Figure::words(capacity / MIB)]].concat())
}
