//! Chooses what a round does.

use cuheap::support::pattern::mix;
use cuheap::support::room::{Pages, WIDEST_SLAB};
use cuheap::Plain;

/// What a cell has room to record.
const MAX_SIZE: u64 = (1 << 27) - 1;
/// What a checked heap adds to a block that has no alignment of its own.
const GUARD_BYTES: u32 = 64;
/// Rounds of blocks up to this size make the most operations a second.
const QUICK_SIZE: u32 = 128;

pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.0)
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.bits() % bound.max(1)
    }

    /// From 1 to `most`, with each power of two about as likely as another.
    pub fn magnitude(&mut self, most: u64) -> u64 {
        let bound = most >> self.below(u64::from(most.max(1).ilog2()) + 1);
        bound - self.below(bound / 2)
    }
}

/// The mirror of `Plan` in `stress.cu`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    pub seed: u64,
    pub anchor: u64,
    pub cells: u32,
    pub steps: u32,
    pub low: u32,
    pub high: u32,
    pub skew: u32,
    pub max_align: u32,
    pub free_first: u32,
    pub salt: u32,
}

// SAFETY: two `u64`s and eight `u32`s leave no gaps.
unsafe impl Plain for Plan {}

/// How much a backend can take in one launch.
#[derive(Clone, Copy)]
pub struct Budget {
    pub threads: u64,
    pub cells: u64,
    pub steps: u64,
    pub bytes: u64,
    /// Multiplies the steps of the quickest rounds.
    pub stretch: u32,
}

#[derive(Debug)]
pub struct Scenario {
    pub plan: Plan,
    /// In each of the two launches.
    pub threads: u32,
    /// Otherwise the heap is sure to have room, and a null is an error.
    pub may_run_out: bool,
}

impl Scenario {
    pub fn choose(random: &mut Random, pages: Pages, budget: Budget, is_checked: bool) -> Self {
        let (capacity, has_wide_slabs) =
            (pages.count * pages.bytes, pages.allow_wide_slabs(pages.count));
        let mut plan = Plan { seed: random.bits(), ..Plan::default() };
        let kind = random.below(10);
        let guards = |align: u32| if is_checked { GUARD_BYTES + align } else { 0 };
        // How many blocks may be live at once: half in cells, and half in threads' hands.
        let (blocks, may_run_out) = match kind {
            // Small blocks that could take a third of the heap at worst.
            0..6 => {
                plan.high = 16 * random.magnitude(256) as u32;
                plan.skew = random.below(4) as u32;
                plan.max_align = 64.min(plan.high.next_power_of_two());
                (
                    capacity / 3 / u64::from(plan.high + plan.max_align + guards(plan.max_align)),
                    capacity < 2 << 20,
                )
            }
            // Any size up to many MiB, but so few that however they lie, a gap is wide enough.
            6 => {
                plan.high = (capacity / 32 / random.magnitude(64)).min(MAX_SIZE) as u32;
                plan.skew = random.below(u64::from(plan.high.ilog2())) as u32;
                plan.max_align = plan.high.next_power_of_two() / 8;
                // Each block keeps its slab or its pages, and may have a gap before it that is too short.
                let slab = if has_wide_slabs { WIDEST_SLAB } else { 1 } * pages.bytes;
                let span =
                    u64::from(plan.high + plan.max_align + guards(plan.max_align)) + pages.bytes;
                (capacity / (span.max(slab) + span), false)
            }
            // More than fits.
            7 | 8 => {
                plan.high = (capacity / budget.cells * 4 * random.magnitude(512))
                    .clamp(64, (capacity / 8).min(MAX_SIZE)) as u32;
                plan.skew = random.below(3) as u32;
                plan.max_align = 256;
                (capacity * 8 / u64::from(plan.high), true)
            }
            // A full heap of one size, on which each block that is freed is at once asked for again.
            _ => {
                plan.high =
                    (2 * capacity / budget.cells + random.magnitude(2048)).min(MAX_SIZE) as u32;
                if has_wide_slabs {
                    // Other sizes may fit a wide slab more often than its pages, once it has emptied.
                    let slot = (plan.high + 2 * guards(0)).next_power_of_two();
                    plan.high = slot - guards(0) - 1 - random.below((slot / 8).into()) as u32;
                }
                (plan.low, plan.free_first) = (plan.high, 1);
                (2 * capacity / u64::from(plan.high) + 64, false)
            }
        };
        plan.cells = (blocks / 2).clamp(1, budget.cells) as u32;
        let crowd = if may_run_out || plan.free_first != 0 {
            32 * random.magnitude(64)
        } else {
            budget.threads
        };
        // A thread holds two blocks for a moment, but one of them is a cell's.
        let threads = (blocks / 4).clamp(1, crowd.min(budget.threads));
        let steps = budget.bytes / threads / u64::from(plan.high + 64);
        // A full heap is slow, and a lone warp is too.
        plan.steps =
            steps.clamp(2, if kind < 6 { budget.steps } else { budget.steps.min(16) }) as u32;
        if kind < 6 && plan.high <= QUICK_SIZE {
            plan.steps *= budget.stretch;
        }
        Self { plan, threads: threads as u32, may_run_out: may_run_out || blocks < 4 }
    }
}
