//! The allocator's cases: microseconds for the allocating kernel plus the freeing kernel.

use crate::common::Fallible;
use crate::rig::{expect_empty, Allocator, Rig, Route, Timing, Work};
use crate::table::{micros, Table};
use crate::Options;
use cuheap::{Buffer, DevicePtr, Heap};
use std::collections::HashSet;

/// The built-in heap's count doubles until one round takes this long.
const BASELINE_MICROS: f64 = 250_000.0;

#[derive(Clone, Copy)]
pub enum Shape {
    /// One kernel allocates, and another frees.
    Pair,
    /// One kernel does this many rounds of allocate, write and free.
    Churn(u32),
    /// Half of the blocks are freed. Only as many new requests are timed.
    Holes,
    /// Only requests on a full 1 GiB heap are timed.
    Full,
}

pub const CASES: &[(&str, Shape, Work)] = &[
    ("fixed-16", Shape::Pair, Work::fixed(16)),
    ("fixed-64", Shape::Pair, Work::fixed(64)),
    ("fixed-256", Shape::Pair, Work::fixed(256)),
    ("fixed-1024", Shape::Pair, Work::fixed(1024)),
    ("fixed-4096", Shape::Pair, Work::fixed(4096)),
    ("mixed-256", Shape::Pair, Work::uniform(1, 256)),
    ("mixed-4096", Shape::Pair, Work::uniform(1, 4096)),
    ("mixed-pow2", Shape::Pair, Work { doublings: 8, ..Work::fixed(16) }),
    ("churn", Shape::Churn(16), Work::uniform(16, 512)),
    ("holes", Shape::Holes, Work::fixed(64)),
    ("sparse", Shape::Pair, Work { skipped: 31, ..Work::fixed(64) }),
    ("latency", Shape::Churn(1000), Work::fixed(64).times(1)),
    ("large-256k", Shape::Pair, Work::fixed(256_000).times(27_000)),
    ("large-1m", Shape::Pair, Work::fixed(1 << 20).times(4096)),
    ("full", Shape::Full, Work::fixed(64)),
];

pub fn run(rig: &Rig, options: &Options) -> Fallible<Table> {
    let columns = [
        "case",
        "cuheap",
        "allocate",
        "free",
        "first round",
        "inlined",
        "store only",
        "built-in",
        "speed-up",
        "note",
    ];
    let mut table = Table::new("Allocator, in microseconds", &columns);
    for &(name, shape, work) in CASES.iter().filter(|case| options.wants(case.0)) {
        let case = Case { rig, shape, work: rig.scale(work) };
        let row = case.row(options).map_err(|error| format!("{name}: {error}"))?;
        table.push(name, row);
    }
    Ok(table)
}

#[derive(Clone, Copy)]
struct Case<'a> {
    rig: &'a Rig,
    shape: Shape,
    work: Work,
}

impl Case<'_> {
    fn row(self, options: &Options) -> Fallible<Vec<String>> {
        let (plain, mut note) = self.measure(Route::Plain)?;
        let (inlined, _) = self.measure(Route::Inlined)?;
        let ours: f64 = plain.median.iter().sum();
        let [mut built_in, mut speed_up] = [String::new(), String::new()];
        // A full built-in heap cannot be had beside the large one that the other cases need.
        if self.rig.backend.is_gpu() && !options.no_baselines && !matches!(self.shape, Shape::Full)
        {
            let (threads, time) = self.built_in()?;
            let (mark, at_least) =
                if threads < self.work.threads { ("*", "over ") } else { ("", "") };
            [built_in, speed_up] = [
                format!("{}{mark}", micros(time)),
                format!("{at_least}{}x", micros((time / ours).floor())),
            ];
            if threads < self.work.threads {
                note += &format!(" *only {threads} threads");
            }
        }
        let times = [
            ours,
            plain.median[0],
            plain.median[1],
            plain.first.iter().sum(),
            inlined.median.iter().sum(),
            self.store_only()?,
        ];
        Ok(times.map(micros).into_iter().chain([built_in, speed_up, note.trim().into()]).collect())
    }

    fn measure(self, route: Route) -> Fallible<(Timing<2>, String)> {
        let Self { rig, work, .. } = self;
        let bytes = rig.heap_bytes(work) / if matches!(self.shape, Shape::Full) { 8 } else { 1 };
        let allocator = rig.allocator(route, bytes)?;
        let blocks = self.prepare(&allocator)?;
        let mut note = String::new();
        let timing = rig.rounds(|| self.round(&allocator, &blocks, None))?;
        self.round(&allocator, &blocks, Some(&mut note))?;
        if !matches!(self.shape, Shape::Full) {
            expect_empty(allocator.heap.as_ref())?;
        }
        Ok((timing, note))
    }

    /// Launches each kernel with nothing to do, so that loading it is not timed.
    fn prepare(self, allocator: &Allocator) -> Fallible<Buffer<DevicePtr>> {
        let Self { rig, work, .. } = self;
        let blocks = rig.stream.zeroed(work.threads as usize)?;
        rig.run(allocator, "allocate", &blocks, work.times(0), &[])?;
        rig.run(allocator, "release", &blocks, work.times(0), &[])?;
        rig.run(allocator, "churn", &blocks, work.times(0), &[&0_u32, &DevicePtr::NULL])?;
        if matches!(self.shape, Shape::Full) {
            // Large blocks take most of it, since the simulator is slow.
            rig.fill(allocator, Work::fixed(16 << 10).times(work.threads.min(4096)))?;
            rig.fill(allocator, work)?;
        }
        Ok(blocks)
    }

    /// With a `note`, every block is checked, and the times mean nothing.
    fn round(
        self,
        allocator: &Allocator,
        blocks: &Buffer<DevicePtr>,
        note: Option<&mut String>,
    ) -> Fallible<[f64; 2]> {
        let Self { rig, work, .. } = self;
        let mut allocate = || rig.run(allocator, "allocate", blocks, work, &[]);
        let mut release = || rig.run(allocator, "release", blocks, work, &[]);
        match self.shape {
            Shape::Pair if note.is_some() => rig.time([
                &mut || allocate().and_then(|()| rig.check_blocks(blocks, work)),
                &mut release,
            ]),
            Shape::Pair => rig.time([&mut allocate, &mut release]),
            Shape::Churn(rounds) => {
                let (name, mut time) =
                    (if note.is_some() { "checked_churn" } else { "churn" }, [0.0]);
                rig.expect_no_errors("the blocks", |errors| {
                    time = rig.time([&mut || {
                        rig.run(allocator, name, blocks, work, &[&rounds, errors])
                    }])?;
                    Ok(())
                })?;
                Ok([time[0], 0.0])
            }
            Shape::Holes => self.refill_holes(allocator, blocks, note),
            Shape::Full => match (rig.time([&mut allocate])?, rig.served(blocks, work)?) {
                ([time], (0, _)) => Ok([time, 0.0]),
                (_, (count, _)) => Err(format!("a full heap served {count} requests").into()),
            },
        }
    }

    fn refill_holes(
        self,
        allocator: &Allocator,
        blocks: &Buffer<DevicePtr>,
        note: Option<&mut String>,
    ) -> Fallible<[f64; 2]> {
        let Self { rig, work, .. } = self;
        let (new_work, holes) = (work.times(work.threads / 2), rig.stream.zeroed(blocks.len())?);
        let new_blocks = rig.stream.zeroed(new_work.threads as usize)?;
        rig.run(allocator, "allocate", blocks, work, &[])?;
        rig.support("pick_half", work.threads, &[blocks, &work, &holes])?;
        rig.run(allocator, "release", &holes, work, &[])?;
        let [time] =
            rig.time([&mut || rig.run(allocator, "allocate", &new_blocks, new_work, &[])])?;
        if let Some(note) = note {
            let (holes, mut all): (HashSet<DevicePtr>, _) =
                (holes.to_vec()?.into_iter().collect(), new_blocks.to_vec()?);
            let reused = all.iter().filter(|block| holes.contains(block)).count();
            *note = format!("{:.1}% in holes", 100.0 * reused as f64 / all.len() as f64);
            all.extend(blocks.to_vec()?.into_iter().filter(|block| !block.is_null()));
            rig.check_blocks(&rig.stream.upload(&all)?, work.times(all.len() as u32))?;
        }
        rig.run(allocator, "release", blocks, work, &[])?;
        rig.run(allocator, "release", &new_blocks, new_work, &[])?;
        // Otherwise the next round would start with this one's part-used slabs.
        expect_empty(allocator.heap.as_ref())?;
        allocator.heap.as_ref().map(Heap::reset).transpose()?;
        Ok([time, 0.0])
    }

    /// The thread count at which the built-in heap was run, and its time there.
    fn built_in(self) -> Fallible<(u32, f64)> {
        let allocator = self.rig.allocator(Route::BuiltIn, 0)?;
        let blocks = self.prepare(&allocator)?;
        let mut threads = self.work.threads.min(1024);
        loop {
            let smaller = Self { work: self.work.times(threads), ..self };
            let time: f64 = smaller.round(&allocator, &blocks, None)?.iter().sum();
            if threads == self.work.threads || time > BASELINE_MICROS {
                return Ok((threads, time));
            }
            threads = self.work.threads.min(threads * 2);
        }
    }

    fn store_only(self) -> Fallible<f64> {
        let Self { rig, work, .. } = self;
        let blocks = rig.stream.zeroed::<DevicePtr>(work.threads as usize)?;
        let store = || rig.support("store_only", work.threads, &[&blocks, &work]);
        let [first, second] = rig.rounds(|| rig.time([&mut { store }, &mut { store }]))?.median;
        Ok(if matches!(self.shape, Shape::Pair) { first + second } else { first })
    }
}
