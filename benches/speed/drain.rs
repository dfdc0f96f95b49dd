//! The drain's cases: microseconds to list, scan, copy and free into a device buffer.

use crate::common::Fallible;
use crate::rig::{expect_empty, Rig, Route, Work};
use crate::table::{micros, Table};
use crate::Options;
use cuheap::{internals, DeviceResult};

pub const CASES: &[(&str, Work)] = &[
    ("drain-16", Work::fixed(16)),
    ("drain-64", Work::fixed(64)),
    ("drain-256", Work::fixed(256)),
    ("drain-1024", Work::fixed(1024)),
    ("drain-4096", Work::fixed(4096)),
    ("drain-mixed-256", Work::uniform(1, 256)),
    ("drain-mixed-4096", Work::uniform(1, 4096)),
    ("drain-few", Work::uniform(1, 4096).times(100)),
];

pub fn run(rig: &Rig, options: &Options) -> Fallible<Table> {
    let columns = ["case", "cuheap", "all blocks", "rows", "plain copy", "of a copy's speed"];
    let mut table = Table::new("Drain into a device buffer, in microseconds", &columns);
    for &(name, work) in CASES.iter().filter(|case| options.wants(case.0)) {
        let [all, rows, copy] =
            measure(rig, rig.scale(work)).map_err(|error| format!("{name}: {error}"))?;
        let times = [all.max(rows), all, rows, copy].map(micros);
        table.push(
            name,
            times.into_iter().chain([format!("{:.0}%", 100.0 * copy / all.max(rows))]).collect(),
        );
    }
    Ok(table)
}

/// The times for all blocks, for rows, and for one copy of the rows' bytes.
fn measure(rig: &Rig, work: Work) -> Fallible<[f64; 3]> {
    let allocator = rig.allocator(Route::Plain, rig.heap_bytes(work))?;
    let heap = allocator.heap.as_ref().ok_or("no heap")?;
    let blocks = rig.stream.zeroed(work.threads as usize)?;
    rig.run(&allocator, "allocate", &blocks, work, &[])?;
    let (_, bytes) = rig.served(&blocks, work)?;
    heap.reset()?;
    let mut result =
        DeviceResult::new(&rig.stream, blocks.len(), bytes as usize + 15 * blocks.len())?;

    let mut drain = |padding: u32| {
        rig.run(&allocator, "allocate", &blocks, work, &[])?;
        rig.support("paint", work.threads * 32, &[&blocks, &work, &1_u32])?;
        let time = rig.time([&mut || match padding {
            0 => Ok(heap.enqueue_drain_rows(blocks.column(0), &mut result)?),
            _ => Ok(heap.enqueue_drain(&mut result)?),
        }])?;
        let summary = result.summary()?;
        if summary.rows != u64::from(work.threads) || summary.bytes < bytes {
            return Err(
                format!("{summary:?} is not {} blocks of {bytes} bytes", work.threads).into()
            );
        }
        rig.expect_no_errors("the result", |errors| {
            let arguments: [&dyn cuheap::Argument; 7] = [
                result.values(),
                result.offsets(),
                result.addresses(),
                &blocks,
                &work.threads,
                &padding,
                errors,
            ];
            rig.support("check_drained", work.threads * 32, &arguments)
        })?;
        expect_empty(Some(heap)).map(|()| time)
    };
    let [all] = rig.rounds(|| drain(15))?.median;
    let [rows] = rig.rounds(|| drain(0))?.median;

    drop(allocator);
    let other = rig.stream.zeroed::<u8>(bytes as usize)?;
    // SAFETY: the two buffers are distinct and that long, and wait before they go.
    let mut copy = || {
        Ok(unsafe {
            internals::enqueue_copy(&rig.stream, other.address(), result.values().address(), bytes)
        }?)
    };
    Ok([all, rows, rig.rounds(|| rig.time([&mut copy]))?.median[0]])
}
