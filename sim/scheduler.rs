//! Runs one launch: a few thread blocks at a time, their lanes in a seeded order.

use super::abi::{Lane, Op, Run};
use super::fiber::{self, Fiber, Stacks};
use super::random::Random;
use super::warp::{lanes_of, Warp, LANES};
use crate::sys::CUresult;
use std::ffi::c_void;
use std::time::{Duration, Instant};

const RESIDENT_THREADS: usize = 1024;
const NAP: Duration = Duration::from_micros(100);
const MAX_STALL_TURNS: usize = 256;
/// A launch is stuck after this many steps in which lanes only read or pause,
const MAX_IDLE_STEPS: u64 = 20_000_000;
/// or after this many pauses with no lane returning.
const MAX_PAUSES: u64 = 20_000_000;

#[derive(Clone)]
pub struct Launch {
    pub run: Run,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// A module has just one copy of its `__shared__` variables.
    pub one_block_at_a_time: bool,
}

/// # Safety
/// The kernel must be loaded, be sound for this grid, and take these arguments.
pub unsafe fn run(
    launch: &Launch,
    arguments: &[*const c_void],
    random: &mut Random,
) -> Result<(), CUresult> {
    let mut scheduler = Scheduler {
        launch,
        arguments,
        random,
        stacks: Stacks::acquire(),
        resident: Vec::new(),
        idle_steps: 0,
        pauses: 0,
        clock: 0,
        started: Instant::now(),
    };
    scheduler.run_grid()
}

struct Scheduler<'a> {
    launch: &'a Launch,
    arguments: &'a [*const c_void],
    random: &'a mut Random,
    stacks: Stacks,
    /// The warps of each resident thread block.
    resident: Vec<Vec<Warp>>,
    idle_steps: u64,
    pauses: u64,
    clock: u64,
    started: Instant,
}

fn volume(size: [u32; 3]) -> u64 {
    size.into_iter().map(u64::from).product()
}

fn position(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|along| along as u32)
}

impl Scheduler<'_> {
    fn run_grid(&mut self) -> Result<(), CUresult> {
        let threads = volume(self.launch.block) as usize;
        let most = match self.launch.one_block_at_a_time {
            true => 1,
            false => (RESIDENT_THREADS / threads).clamp(2, 64),
        };
        let mut waiting = 0..volume(self.launch.grid);
        loop {
            while self.resident.len() < most {
                let Some(index) = waiting.next() else { break };
                self.admit(index, threads)?;
            }
            if self.resident.is_empty() {
                return Ok(());
            }
            let block = self.random.below(self.resident.len());
            let warp = self.random.below(self.resident[block].len());
            self.turn(block, warp)?;
        }
    }

    fn admit(&mut self, index: u64, threads: usize) -> Result<(), CUresult> {
        let launch = self.launch;
        let slot = self.resident.len();
        self.resident.push((0..threads.div_ceil(LANES)).map(|_| Warp::new()).collect());
        let multiprocessor = self.random.below(128);
        for thread in 0..threads {
            let (warp, lane) = (thread / LANES, thread % LANES);
            let description = Lane {
                thread: position(thread as u64, launch.block),
                block: position(index, launch.grid),
                block_size: launch.block,
                grid_size: launch.grid,
                index: lane as u32,
                place: (multiprocessor + (warp << 7)) as u32,
                suspend: fiber::suspend,
                yielder: std::ptr::null(),
            };
            let arguments = self.arguments.as_ptr();
            // SAFETY: `run`'s caller vouches for both, and no fiber outlives the scheduler.
            let fiber = unsafe { Fiber::new(&mut self.stacks, description, launch.run, arguments) };
            let warp = &mut self.resident[slot][warp];
            warp.fibers[lane] = Some(fiber?);
            warp.alive |= 1 << lane;
            warp.ready |= 1 << lane;
        }
        Ok(())
    }

    /// Advances each ready lane of a warp by one request. Now and then some lanes sit out many turns,
    /// which opens the windows that a race needs.
    fn turn(&mut self, block: usize, index: usize) -> Result<(), CUresult> {
        let warp = &mut self.resident[block][index];
        if warp.ready | warp.gathering == 0 {
            return self.settle(block);
        }
        warp.stalled = match warp.stalled {
            (lanes, turns @ 1..) => (lanes, turns - 1),
            _ if self.random.one_in(64) => {
                let lanes = if self.random.one_in(4) { self.random.bits() as u32 } else { !0 };
                let longest = 1 + self.random.below(MAX_STALL_TURNS);
                (lanes, self.random.below(longest))
            }
            _ => (0, 0),
        };
        let first = self.random.below(LANES);
        for lane in lanes_of((warp.ready & !warp.stalled.0).rotate_right(first as u32)) {
            self.step(block, index, (lane + first) % LANES)?;
        }
        let warp = &mut self.resident[block][index];
        if warp.gathering != 0 && (warp.ready == 0 || self.random.one_in(4)) {
            warp.activate(self.random);
        }
        Ok(())
    }

    fn step(&mut self, block: usize, warp: usize, lane: usize) -> Result<(), CUresult> {
        let warp = &mut self.resident[block][warp];
        let Some(fiber) = &mut warp.fibers[lane] else { return Ok(()) };
        let mut request = fiber.resume(warp.answers[lane])?;
        // No other lane runs meanwhile, so their order does not depend on how long the host takes.
        while request.is_some_and(|request| request.op == Op::Nap) {
            std::thread::sleep(NAP);
            request = fiber.resume(self.started.elapsed().as_nanos() as u64)?;
        }
        let Some(request) = request else {
            warp.fibers[lane].take().into_iter().for_each(|fiber| self.stacks.recycle(fiber));
            warp.exit(lane);
            (self.idle_steps, self.pauses) = (0, 0);
            return Ok(());
        };
        self.clock += 1;
        self.idle_steps += 1;
        match request.op {
            Op::Read => {}
            Op::Write => self.idle_steps = 0,
            Op::Pause => self.pauses += 1,
            Op::Clock => warp.answers[lane] = self.clock,
            Op::Trap => return Err(CUresult(request.value as u32)),
            _ => {
                self.idle_steps = 0;
                warp.block(lane, request);
            }
        }
        match self.idle_steps > MAX_IDLE_STEPS || self.pauses > MAX_PAUSES {
            true => Err(CUresult::LAUNCH_TIMEOUT),
            false => Ok(()),
        }
    }

    /// Looks at a thread block one of whose warps cannot go on: it may have ended, or be at a barrier.
    fn settle(&mut self, block: usize) -> Result<(), CUresult> {
        let warps = &mut self.resident[block];
        if warps.iter().any(|warp| warp.ready | warp.gathering != 0) {
            return Ok(());
        }
        if warps.iter().any(|warp| warp.at_barrier != warp.alive) {
            return Err(CUresult::LAUNCH_TIMEOUT);
        }
        if warps.iter().all(|warp| warp.alive == 0) {
            self.resident.swap_remove(block);
            return Ok(());
        }
        let votes = warps.iter().map(Warp::barrier_votes).sum();
        for warp in warps {
            let waiting = std::mem::take(&mut warp.at_barrier);
            warp.release(waiting, |_, _| votes);
        }
        Ok(())
    }
}

impl Drop for Scheduler<'_> {
    fn drop(&mut self) {
        let warps = self.resident.drain(..).flatten();
        warps.flat_map(|warp| warp.fibers).flatten().for_each(|fiber| self.stacks.recycle(fiber));
    }
}
