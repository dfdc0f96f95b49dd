//! The allocator's cases: microseconds for the allocating kernel plus the freeing kernel.

mod round;

use crate::check::expect_empty;
use crate::figure::{micros, ratio, Figure};
use crate::rig::{Allocator, Rig, Route, Timing, GIB, MIB, USUAL_HEAP_BYTES};
use crate::work::Work;
use cuheap::support::Fallible;
use cuheap::{DevicePtr, Faults};

/// The built-in heap's count doubles until one round takes this long.
const BASELINE_MICROS: f64 = 200_000.0;
/// A fragmented heap has this many times the bytes that are asked of it, or the usual size.
const FRAGMENTED_HEAP_FACTOR: u64 = 16;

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
    /// A pair, on a heap that was filled with such blocks and then lost a random half.
    Fragmented,
    /// A pair, whose blocks are freed in a random order.
    Permuted,
    /// Round after round, a random quarter of the blocks is freed and allocated anew.
    Steady,
    /// Arrays grow over many launches, and are then freed.
    Graph,
    /// Each thread links a list, and a second kernel walks and frees it.
    List,
    /// More requests than fit, at this alignment. Only they are timed.
    RefusedAligned(u32),
    /// Likewise, for large blocks of many sizes.
    RefusedSpans,
}

impl Shape {
    /// The built-in heap has one size for the whole run, and filling or ageing it would take minutes.
    pub fn suits_built_in_heap(self) -> bool {
        matches!(
            self,
            Self::Pair | Self::Churn(_) | Self::Holes | Self::Permuted | Self::Graph | Self::List
        )
    }
}

pub const CHURN_ROUNDS: u32 = 16;
pub const CHURN_WORK: Work = Work::uniform(16, 512);

pub const CASES: &[(&str, Shape, Work)] = &[
    ("fixed-16", Shape::Pair, Work::fixed(16)),
    ("fixed-64", Shape::Pair, Work::fixed(64)),
    ("fixed-256", Shape::Pair, Work::fixed(256)),
    ("fixed-1024", Shape::Pair, Work::fixed(1024)),
    ("fixed-4096", Shape::Pair, Work::fixed(4096)),
    ("mixed-256", Shape::Pair, Work::uniform(1, 256)),
    ("mixed-4096", Shape::Pair, Work::uniform(1, 4096)),
    ("mixed-pow2", Shape::Pair, Work { doublings: 8, ..Work::fixed(16) }),
    ("churn", Shape::Churn(CHURN_ROUNDS), CHURN_WORK),
    ("holes", Shape::Holes, Work::fixed(64)),
    ("sparse", Shape::Pair, Work { skipped: 31, ..Work::fixed(64) }),
    ("latency", Shape::Churn(1000), Work::fixed(64).times(1)),
    ("large-256k", Shape::Pair, Work::fixed(256_000).times(27_000)),
    ("large-1m", Shape::Pair, Work::fixed(1 << 20).times(4096)),
    ("full", Shape::Full, Work::fixed(64)),
    ("permuted-64", Shape::Permuted, Work::fixed(64)),
    ("permuted-256", Shape::Permuted, Work::uniform(1, 256)),
    ("steady", Shape::Steady, Work::uniform(1, 256)),
    // Where the shape chooses the sizes, the work's size only scales the checks.
    ("graph", Shape::Graph, Work::fixed(32)),
    ("list", Shape::List, Work::fixed(1024).times(1 << 17)),
    ("few-64", Shape::Pair, Work::fixed(64).times(10_000)),
    ("few-4096", Shape::Pair, Work::uniform(1, 4096).times(100_000)),
    ("refused-aligned", Shape::RefusedAligned(128 << 10), Work::fixed(40_000).times(20_480)),
    ("refused-spans", Shape::RefusedSpans, Work::fixed(33 << 10).times(100_000)),
];

pub const CLIFF_CASES: &[(&str, Shape, Work)] = &[
    ("near-24", Shape::Pair, Work::fixed(24)),
    ("near-100", Shape::Pair, Work::fixed(100)),
    ("near-3000", Shape::Pair, Work::fixed(3000)),
    ("near-20000", Shape::Pair, Work::fixed(20_000)),
    ("half-64", Shape::Fragmented, Work::fixed(64)),
    ("half-1024", Shape::Fragmented, Work::fixed(1024)),
    ("half-mixed-256", Shape::Fragmented, Work::uniform(1, 256)),
    ("half-mixed-4096", Shape::Fragmented, Work::uniform(1, 4096)),
];

pub const COLUMNS: &[&str] = &[
    "cuheap",
    "allocate",
    "free",
    "cold",
    "drop-in",
    "drop-in cold",
    "inlined",
    "inlined cold",
    "elastic",
    "store only",
    "built-in",
    "built-in threads",
    "note",
];

/// The cases that also run on a checked heap.
pub const CHECKED_CASES: [&str; 4] = ["fixed-64", "mixed-256", "mixed-4096", "churn"];
pub const CHECKED_COLUMNS: &[&str] = &["cuheap", "allocate", "free", "unchecked", "ratio"];

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub rig: &'a Rig,
    pub shape: Shape,
    pub work: Work,
}

impl Case<'_> {
    pub fn row(self) -> Fallible<Vec<Figure>> {
        let (rig, (plain, note)) = (self.rig, self.measure(Route::Plain)?);
        let mut figures =
            Vec::from([plain.warm(), plain.median[0], plain.median[1], plain.cold()].map(micros));
        for (route, name) in [(Route::DropIn, "the drop-in"), (Route::Inlined, "inlined")] {
            figures.extend(if route == Route::DropIn && rig.drop_in.is_none() {
                [Figure::skipped(), Figure::skipped()]
            } else if rig.is_slow(plain.cold()) {
                [Figure::words("too slow"), Figure::default()]
            } else {
                let (timing, _) =
                    self.measure(route).map_err(|error| format!("{name}: {error}"))?;
                [timing.warm(), timing.cold()].map(micros)
            });
        }
        figures.push(match rig.is_slow(plain.cold()) {
            true => Figure::words("too slow"),
            false => micros(self.measure(Route::Elastic)?.0.warm()),
        });
        figures.push(micros(self.store_only()?));
        figures.extend(self.built_in_figures());
        figures.push(Figure::words(note));
        Ok(figures)
    }

    pub fn checked_row(self) -> Fallible<Vec<Figure>> {
        let (checked, plain) = (self.measure(Route::Checked)?.0, self.measure(Route::Plain)?.0);
        let times = [checked.warm(), checked.median[0], checked.median[1], plain.warm()];
        Ok([&times.map(micros)[..], &[ratio(checked.warm(), plain.warm(), 1)]].concat())
    }

    /// The built-in heap's time, and its thread count if that is not the case's.
    fn built_in_figures(self) -> [Figure; 2] {
        if !self.shape.suits_built_in_heap() {
            return Default::default();
        }
        if !(self.rig.backend.is_gpu() && self.rig.baselines) {
            return [Figure::skipped(), Figure::skipped()];
        }
        let mut fewer = Figure::default();
        let time = self.built_in().map(|(threads, time)| {
            if threads < self.work.threads {
                fewer = Figure::words(threads);
            }
            micros(time)
        });
        [self.rig.cell("the built-in heap", time), fewer]
    }

    /// The times on a new heap, and a note on them.
    pub fn measure(self, route: Route) -> Fallible<(Timing<2>, String)> {
        let Self { rig, work, .. } = self;
        let bytes = match self.shape {
            Shape::Full => rig.heap_bytes(work) / 8,
            Shape::Fragmented => rig.heap_bytes(work).min(work.bytes() * FRAGMENTED_HEAP_FACTOR),
            // The simulator has few threads, which must still overfill it.
            Shape::RefusedAligned(_) | Shape::RefusedSpans if !rig.backend.is_gpu() => {
                u64::from(work.threads) * (48 << 10)
            }
            Shape::RefusedAligned(_) => 146 * MIB,
            Shape::RefusedSpans => 60 * GIB,
            _ => rig.heap_bytes(work),
        };
        let allocator = rig.allocator(route, bytes)?;
        let (heap, blocks) = (allocator.heap()?, rig.stream.zeroed(work.threads as usize)?);
        let mut note = String::new();
        let mut rounds = || -> Fallible<Timing<2>> {
            let timing = rig.rounds_unless_slow(|| self.round(&allocator, &blocks, None))?;
            self.round(&allocator, &blocks, Some(&mut note)).map(|_| timing)
        };
        let timing = match self.shape {
            Shape::Full => {
                // Large blocks take most of it, since the simulator is slow.
                rig.fill(&allocator, Work::fixed(16 << 10).times(work.threads.min(4096)))?;
                rig.fill(&allocator, work)?;
                rounds()?
            }
            Shape::Fragmented => self.among_survivors(&allocator, rounds)?,
            // Each of their rounds checks the heap.
            Shape::RefusedAligned(_) | Shape::RefusedSpans => rounds()?,
            _ => {
                let timing = rounds()?;
                expect_empty(heap, Faults::default())?;
                timing
            }
        };
        Ok((timing, note))
    }

    /// Runs `rounds` on a heap that is half full of other blocks, which must come through unharmed.
    fn among_survivors<T>(
        self,
        allocator: &Allocator,
        rounds: impl FnOnce() -> Fallible<T>,
    ) -> Fallible<T> {
        let (rig, heap) = (self.rig, allocator.heap()?);
        let others = self.work.others((heap.capacity() / self.work.mean_size()) as u32);
        let survivors = rig.stream.zeroed(others.threads as usize)?;
        rig.run(allocator, "allocate", &survivors, others, &[])?;
        rig.free_half(allocator, &survivors, others)?;
        rig.paint_blocks(&survivors, others)?;
        // Filling it has failed some requests. The rounds must add no more.
        let faults = heap.stats()?.faults;
        let result = rounds()?;
        rig.expect_painted(&survivors, others)?;
        rig.run(allocator, "release", &survivors, others, &[])?;
        expect_empty(heap, faults).map(|()| result)
    }

    /// The thread count at which the built-in heap was run, and its time there.
    fn built_in(self) -> Fallible<(u32, f64)> {
        let allocator = self.rig.allocator(Route::BuiltIn, 0)?;
        let blocks = self.rig.stream.zeroed(self.work.threads as usize)?;
        let mut threads = self.work.threads.min(1024);
        let at = |threads| Self { work: self.work.times(threads), ..self };
        let churns = matches!(self.shape, Shape::Churn(_));
        // A warm-up, and the one checked round of a churn.
        at(threads).round(&allocator, &blocks, Some(&mut String::new()))?;
        loop {
            let mut note = (!churns).then(String::new);
            let time: f64 = at(threads).round(&allocator, &blocks, note.as_mut())?.iter().sum();
            let more = self.work.threads.min(threads * 2);
            // It returns nulls well before it is full.
            let fits = at(more).work.bytes() < USUAL_HEAP_BYTES / 4 * 3;
            if more == threads || !fits || time > BASELINE_MICROS {
                return Ok((threads, time));
            }
            threads = more;
        }
    }

    fn store_only(self) -> Fallible<f64> {
        let Self { rig, work, .. } = self;
        let blocks = rig.stream.zeroed::<DevicePtr>(work.threads as usize)?;
        let store = || rig.store_only(&blocks, work);
        let [first, second] = rig.rounds(|| rig.time([&mut { store }, &mut { store }]))?.median;
        Ok(match self.shape {
            Shape::Pair | Shape::Fragmented | Shape::Permuted | Shape::Steady | Shape::List => {
                first + second
            }
            // Its launches are not alike.
            Shape::Graph => 0.0,
            _ => first,
        })
    }
}
