//! One round on one heap: two launches at once, and then a check of all that they left.

use crate::ending::Ending;
use crate::plan::{Budget, Plan, Random, Scenario};
use cuheap::support::room::Pages;
use cuheap::support::{source, Backend, Fallible, Source};
use cuheap::{Argument, Buffer, DevicePtr, Heap, HeapBuilder, Module, Stream};

static KERNELS: Source = source!("examples/kernels", "stress");

const GPU_BUDGET: Budget =
    Budget { threads: 1 << 17, cells: 1 << 20, steps: 512, bytes: 8 << 30, stretch: 1 };
const SIM_BUDGET: Budget =
    Budget { threads: 512, cells: 2048, steps: 8, bytes: 8 << 20, stretch: 1 };

/// The mirror of `Tally` in `stress.cu`: operations, damaged blocks and nulls.
type Tally = [u64; 3];

#[derive(Default)]
pub struct Outcome {
    pub operations: u64,
    pub errors: u64,
    pub complaints: Vec<String>,
}

impl Outcome {
    pub fn fail(&mut self, errors: u64, complaint: String) {
        self.errors += errors;
        self.complaints.push(complaint);
    }
}

pub struct Arena {
    heap: Heap,
    module: Module,
    streams: [Stream; 2],
    cells: Buffer<u64>,
    column: Buffer<DevicePtr>,
    /// For filling the cells, and for the rest of a round.
    tallies: Buffer<Tally>,
    anchor: DevicePtr,
    budget: Budget,
    is_elastic: bool,
}

pub struct Round<'a> {
    arena: &'a Arena,
    scenario: Scenario,
    ending: Ending,
}

impl Arena {
    pub fn new(backend: &Backend, heap: HeapBuilder, stretch: u32) -> Fallible<Self> {
        let streams = [backend.context.stream()?, backend.context.stream()?];
        let budget = Budget { stretch, ..if backend.is_gpu() { GPU_BUDGET } else { SIM_BUDGET } };
        let heap = heap.build(&streams[0])?;
        heap.allow_partial_results(true);
        let (cells, column) =
            (streams[0].zeroed(budget.cells as usize)?, streams[0].zeroed(budget.cells as usize)?);
        let module = backend.load(&heap, &KERNELS)?;
        let tallies = streams[0].zeroed(2)?;
        let mut arena = Self {
            heap,
            module,
            streams,
            cells,
            column,
            tallies,
            anchor: DevicePtr::NULL,
            budget,
            is_elastic: false,
        };
        arena.launch("find_anchor", 0, 1, 1, &[&arena.column])?;
        arena.anchor = arena.column.to_vec()?[0];
        Ok(arena)
    }

    /// Its heap is elastic, so each round can start with no memory.
    pub fn elastic(self) -> Self {
        Self { is_elastic: true, ..self }
    }

    pub fn start(&mut self, random: &mut Random) -> Fallible<Round<'_>> {
        let mut scenario =
            Scenario::choose(random, Pages::of(&self.heap), self.budget, self.heap.is_checked());
        scenario.plan.anchor = self.anchor.0;
        let Scenario { plan, threads, .. } = scenario;
        self.tallies.clear()?;
        if plan.free_first != 0 {
            self.launch("fill_cells", 0, plan.cells, 256, &[&plan, &self.cells, &self.tallies])?;
            self.streams[0].synchronize()?;
        }
        // A launch on another stream waits for the heap's, so that one comes last.
        for salt in [1, 0] {
            let (plan, block) = (Plan { salt, ..plan }, 32 << random.below(4));
            let tally = second(&self.tallies);
            let arguments: [&dyn Argument; 5] = [&plan, &self.cells, &threads, &tally, &self.heap];
            let (name, count) = if salt == 0 { ("storm", 4) } else { ("header_storm", 5) };
            self.launch(name, salt as usize, threads, block, &arguments[..count])?;
        }
        Ok(Round { arena: self, scenario, ending: Ending::choose(random) })
    }

    fn launch(
        &self,
        name: &str,
        stream: usize,
        threads: u32,
        block: u32,
        arguments: &[&dyn Argument],
    ) -> Fallible {
        // SAFETY: each call passes what its kernel declares, and no plan has more cells than the buffers.
        Ok(unsafe {
            self.module.kernel(name)?.launch(
                &self.streams[stream],
                threads.div_ceil(block),
                block,
                arguments,
            )
        }?)
    }
}

fn second(tallies: &Buffer<Tally>) -> DevicePtr {
    tallies.address().offset(size_of::<Tally>() as u64)
}

impl Round<'_> {
    pub fn finish(self, outcome: &mut Outcome) -> Fallible {
        let (heap, scenario) = (&self.arena.heap, &self.scenario);
        heap.validate()?;
        let before = heap.stats()?;
        let (drained, damaged_in_drain) = self.empty()?;
        heap.validate()?;
        let left = heap.stats()?;
        let [filling, [operations, damaged, nulls]] = self.arena.tallies.to_vec()?[..] else {
            return Err("no tally".into());
        };
        if left.faults != Default::default() {
            heap.reset()?;
        }
        if self.arena.is_elastic {
            heap.shrink_to(0)?;
        } else if self.ending == Ending::FreeAndShrink {
            heap.shrink_to(heap.max_capacity() / 8 * 7)?;
            heap.grow(heap.max_capacity() - heap.capacity())?;
        }

        outcome.operations += filling[0] + operations + drained.unwrap_or(0);
        for (errors, what) in [
            (filling[1] + damaged + damaged_in_drain, "blocks were damaged or misaligned"),
            (
                if scenario.may_run_out { 0 } else { nulls },
                "requests got null though there was room",
            ),
            (before.faults.failed_requests.abs_diff(filling[2] + nulls), "nulls were miscounted"),
            (before.faults.bad_frees.max(left.faults.bad_frees), "good frees were refused"),
            (
                drained.map_or(0, |blocks| blocks.abs_diff(before.live_blocks)),
                "blocks are missing from a drain",
            ),
            (left.live_blocks, "blocks were lost"),
        ] {
            if errors != 0 {
                outcome.fail(errors, format!("{errors} {what}, in {scenario:?}"));
            }
        }
        Ok(())
    }

    /// Frees what is left. For a drain, gives the number of blocks, and how many of them were damaged.
    fn empty(&self) -> Fallible<(Option<u64>, u64)> {
        let (arena, plan) = (self.arena, self.scenario.plan);
        let column =
            if self.ending.leaves_blocks() { arena.column.address() } else { DevicePtr::NULL };
        arena.launch(
            "empty_cells",
            0,
            plan.cells,
            256,
            &[&plan, &arena.cells, &column, &second(&arena.tallies)],
        )?;
        // SAFETY: the kernel above, on the heap's stream, has written that many pointers if they are used.
        let column = unsafe { cuheap::Column::from_raw(column, 8, plan.cells.into()) };
        let damage = self.ending.run(&arena.heap, column, plan.seed)?;
        let damaged = damage.iter().flatten().filter(|&&damaged| damaged).count() as u64;
        Ok((damage.map(|all| all.len() as u64), damaged))
    }
}
