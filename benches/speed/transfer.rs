//! Other ways to and from the host, each beside its own baseline: GB/s on the wall clock.

use crate::check::expect_live_bytes;
use crate::drain::{Case, Spread};
use crate::figure::{percent, Figure};
use crate::rig::{Rig, WholeCase};
use crate::work::Work;
use crate::{host, python, views};
use cuheap::support::{hash, Fallible};
use cuheap::{DevicePtr, Heap};
use std::time::Instant;

pub const CASES: &[WholeCase] = &[
    ("views-64", |rig| against_rust(rig, 64, views::time)),
    ("views-1024", |rig| against_rust(rig, 1024, views::time)),
    ("python-64", |rig| against_rust(rig, 64, python::time)),
    ("varied", varied),
    ("upload-256", upload),
    ("restore-256", restore),
];

pub const COLUMNS: &[&str] = &["cuheap", "baseline", "share"];

const BLOCKS: Work = Work::fixed(256);
/// The results of `varied`, in each round.
const VARIED_RESULTS: u32 = 32;

fn figures(bytes: u64, ours: f64, baseline: f64) -> Vec<Figure> {
    let rate = |micros| Figure::new(bytes as f64 / micros / 1e3, 1, "GB/s");
    vec![rate(ours), rate(baseline), percent(baseline, ours, 0)]
}

/// Microseconds until `work` has returned and the device is done, and what it gave.
fn timed<T>(rig: &Rig, work: impl FnOnce() -> cuheap::Result<T>) -> Fallible<([f64; 1], T)> {
    rig.stream.synchronize()?;
    let start = Instant::now();
    let result = work()?;
    rig.stream.synchronize()?;
    Ok(([start.elapsed().as_secs_f64() * 1e6], result))
}

/// Microseconds for the driver's copy of `bytes` to the device.
fn plain_copy(rig: &Rig, bytes: &[u8]) -> Fallible<f64> {
    let mut buffer = rig.stream.zeroed::<u8>(bytes.len())?;
    let timing = rig.rounds(|| Ok(timed(rig, || buffer.write(bytes))?.0))?;
    match buffer.to_vec()? == bytes {
        true => Ok(timing.warm()),
        false => Err("the plain copy is damaged".into()),
    }
}

/// Against the same drain from Rust, in whichever order the other language does worse.
fn against_rust(
    rig: &Rig,
    size: u32,
    time: impl Fn(&Rig, Work) -> Fallible<Option<[f64; 2]>>,
) -> Fallible<Vec<Figure>> {
    let work = rig.scale(Work::fixed(size));
    let Some(ours) = time(rig, work)? else { return Ok(vec![Figure::skipped(); 3]) };
    let case = Case::new(rig, Spread::Dense, work)?;
    let rust = host::time(rig, &case, work)?;
    let worse = usize::from(ours[1] / rust[1] > ours[0] / rust[0]);
    Ok(figures(case.bytes, ours[worse], rust[worse]))
}

/// Results from 16 KiB to 256 MiB in no order, against as many of their mean size.
fn varied(rig: &Rig) -> Fallible<Vec<Figure>> {
    let most = rig.scale(Work::fixed(4096).times(1 << 16));
    let case = Case::new(rig, Spread::Dense, most)?;
    let (heap, mut draw) = (case.allocator.heap()?, 0);
    let drain = |count: u32| -> Fallible<f64> {
        rig.run(&case.allocator, "allocate", &case.blocks, most.times(count), &[])?;
        let ([time], blocks) = timed(rig, || heap.drain())?;
        match blocks.len() == count as usize {
            true => Ok(time),
            false => Err(format!("{count} blocks were drained as {}", blocks.len()).into()),
        }
    };
    // Each result has its own part of the range, and a new size within it in each round.
    let count_of = |result: u32, draw: u32| {
        let place =
            f64::from(result * 13 % VARIED_RESULTS) + f64::from(hash(draw)) / 2_f64.powi(32);
        (4.0 * (f64::from(most.threads) / 4.0).powf(place / f64::from(VARIED_RESULTS))) as u32
    };
    let (mut counts, mut ours) = (Vec::new(), 0.0);
    for _ in 0..if rig.backend.is_gpu() { 8 } else { 1 } {
        for result in 0..VARIED_RESULTS {
            draw += 1;
            counts.push(count_of(result, draw));
            ours += drain(count_of(result, draw))?;
        }
        // The first round fills the pool.
        if draw == VARIED_RESULTS && rig.backend.is_gpu() {
            (counts, ours) = (Vec::new(), 0.0);
        }
    }
    let mean = counts.iter().sum::<u32>() / counts.len() as u32;
    let alike = rig.rounds(|| Ok([drain(mean)?]))?.warm();
    Ok(figures(u64::from(mean * most.high), ours / counts.len() as f64, alike))
}

/// Rows from a drain's pinned result, against a copy of its values.
fn upload(rig: &Rig) -> Fallible<Vec<Figure>> {
    let work = rig.scale(BLOCKS);
    let case = Case::new(rig, Spread::Dense, work)?;
    let (heap, column) = (case.allocator.heap()?, case.blocks.column(0));
    case.allocate()?;
    rig.paint_for_drain(&case.blocks, work)?;
    let rows = heap.drain_rows::<u8>(column)?;
    let timing = rig.rounds(|| {
        let (time, ()) = timed(rig, || heap.upload(&rows, column))?;
        let back = heap.drain_rows::<u8>(column)?;
        match back.offsets() == rows.offsets() && back.values() == rows.values() {
            true => Ok(time),
            false => Err("the uploaded rows are damaged".into()),
        }
    })?;
    Ok(figures(case.bytes, timing.warm(), plain_copy(rig, rows.values())?))
}

/// An image in ordinary memory, against a copy of it.
fn restore(rig: &Rig) -> Fallible<Vec<Figure>> {
    let work = rig.scale(BLOCKS);
    let case = Case::new(rig, Spread::Dense, work)?;
    let (heap, mut image) = (case.allocator.heap()?, Vec::new());
    case.allocate()?;
    rig.paint_for_drain(&case.blocks, work)?;
    heap.save().root(&case.blocks).to_writer(&mut image)?;
    let rows = heap.snapshot_rows::<u8>(case.blocks.column(0))?;
    let timing = rig.rounds(|| {
        let (time, mut restored) =
            timed(rig, || Heap::restore(&rig.stream).anywhere().read(&image[..]))?;
        let column = restored.take_root::<DevicePtr>(0)?;
        restored.rebase(column.column(0))?;
        expect_live_bytes(restored.heap(), case.bytes)?;
        match restored.heap().drain_rows::<u8>(column.column(0))?.values() == rows.values() {
            true => Ok(time),
            false => Err("the restored blocks are damaged".into()),
        }
    })?;
    Ok(figures(image.len() as u64, timing.warm(), plain_copy(rig, &image)?))
}
