//! The host's access to single blocks. Each access is checked against the registry first.

use super::kernels::Step;
use super::messages::Block;
use super::shared::Heap;
use super::turn::Turn;
use crate::driver::buffer::Buffer;
use crate::driver::stream::Stream;
use crate::error::{Error, Result};
use crate::types::blocks::BlockInfo;
use crate::types::plain::{DevicePtr, Plain};

/// How much of a fill's pattern the host sends. The device doubles it from there.
const SEED_BYTES: usize = 64 << 10;

/// Each of these blocks until earlier launches and its own work are done. An `address` may point
/// anywhere in a block, except for [`free`](Self::free).
impl Heap {
    /// The live block that `address` points into.
    ///
    /// # Errors
    /// [`Error::NotLive`] if there is none.
    pub fn lookup(&self, address: DevicePtr) -> Result<BlockInfo> {
        self.take_turn()?.locate(address)
    }

    /// The `count` values at `address`.
    ///
    /// # Errors
    /// [`Error::NotLive`], or [`Error::OutOfBounds`] if they would pass the block's end.
    pub fn read<T: Plain>(&self, address: DevicePtr, count: usize) -> Result<Vec<T>> {
        let turn = self.turn_on::<T>(address, count)?;
        // SAFETY: the range lies in a live block, and no kernel runs during the turn.
        unsafe { turn.stream().read(address, count) }
    }

    /// Stores `values` at `address`.
    ///
    /// # Errors
    /// [`Error::NotLive`], or [`Error::OutOfBounds`] if they would pass the block's end.
    pub fn write<T: Plain>(&self, address: DevicePtr, values: &[T]) -> Result<()> {
        let turn = self.turn_on::<T>(address, values.len())?;
        // SAFETY: the range lies in a live block.
        unsafe { turn.stream().write(address, values) }
    }

    /// Stores `count` copies of `value` at `address`.
    ///
    /// # Errors
    /// [`Error::NotLive`], or [`Error::OutOfBounds`] if they would pass the block's end.
    pub fn fill<T: Plain>(&self, address: DevicePtr, value: T, count: usize) -> Result<()> {
        let turn = self.turn_on::<T>(address, count)?;
        let seed = vec![value; count.min(SEED_BYTES.div_ceil(size_of::<T>().max(1)))];
        let (mut filled, bytes) = (size_of_val(&seed[..]) as u64, (count * size_of::<T>()) as u64);
        // SAFETY: every range lies in the live block, and each copy's source ends where its target starts.
        unsafe {
            turn.stream().write(address, &seed)?;
            while filled < bytes {
                turn.stream().enqueue_copy(
                    address.offset(filled),
                    address,
                    filled.min(bytes - filled),
                )?;
                filled *= 2;
            }
        }
        turn.stream().synchronize()
    }

    /// Fills `buffer` with the values at `address`, without leaving the device.
    ///
    /// # Errors
    /// [`Error::NotLive`], or [`Error::OutOfBounds`] if the buffer is longer than the rest of the block.
    pub fn copy_to<T: Plain>(&self, address: DevicePtr, buffer: &mut Buffer<T>) -> Result<()> {
        let turn = self.turn_on::<T>(address, buffer.len())?;
        turn.follow(buffer.stream())?;
        // SAFETY: one range lies in a live block and the other is the buffer, which is outside the heap.
        unsafe {
            turn.stream().enqueue_copy(
                buffer.address(),
                address,
                (buffer.len() * size_of::<T>()) as u64,
            )
        }?;
        turn.stream().synchronize()
    }

    /// Frees the block that starts at `address`. Like `free` in a kernel, it ignores null.
    ///
    /// # Errors
    /// [`Error::NotLive`], or [`Error::InvalidArgument`] if `address` is inside a block. Nothing is freed.
    pub fn free(&self, address: DevicePtr) -> Result<()> {
        if address.is_null() {
            return Ok(());
        }
        let turn = self.take_turn()?;
        let start = turn.locate(address)?.address;
        if start != address {
            let inside = address.0.wrapping_sub(start.0);
            return Err(Error::invalid(format!(
                "{address} is {inside} bytes into the block at {start}; free that address instead"
            )));
        }
        turn.enqueue_note_host()?;
        // SAFETY: the step takes an address.
        unsafe { turn.enqueue(self.freeing_step(), 1, &address) }?;
        turn.stream().synchronize()
    }

    /// A turn during which `count` values at `address` are known to lie in a live block.
    fn turn_on<T>(&self, address: DevicePtr, count: usize) -> Result<Turn<'_>> {
        let turn = self.take_turn()?;
        let (block, bytes) = (turn.locate(address)?, count.saturating_mul(size_of::<T>()) as u64);
        match bytes <= block.address.offset(block.size).0 - address.0 {
            true => Ok(turn),
            false => Err(Error::OutOfBounds { address, bytes, block }),
        }
    }
}

impl Heap {
    /// Queues a `free` on `stream`, as a kernel would make it. It does not block, and can be captured. An
    /// address that starts no live block counts as a [bad free](crate::Faults).
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a stream of another context.
    pub fn enqueue_free(&self, stream: &Stream, address: DevicePtr) -> Result<()> {
        stream.check_context(self.stream().context(), "heap")?;
        let _turn = self.admit(stream, "enqueue_free")?;
        // SAFETY: the step takes any address, and may run beside other kernels.
        unsafe { self.0.kernels.enqueue(stream, self.freeing_step(), 1, self.layout(), &address) }
    }

    fn freeing_step(&self) -> Step {
        if self.is_checked() {
            Step::FreeCheckedBlock
        } else {
            Step::FreeBlock
        }
    }
}

impl Turn<'_> {
    fn locate(&self, address: DevicePtr) -> Result<BlockInfo> {
        let report = self.heap.report();
        // SAFETY: the report has room for a block, and is ours for the turn.
        let Block { start, size } = unsafe {
            self.stream().write(report, &[Block { start: address, size: 0 }])?;
            self.enqueue(Step::Locate, 1, &report)?;
            self.stream().read_one(report)?
        };
        let block = BlockInfo { address: start, size };
        if start.is_null() {
            Err(Error::NotLive { address })
        } else if self.heap.layout().holds(block) && (start..=start.offset(size)).contains(&address)
        {
            Ok(block)
        } else {
            Err(Error::Corrupt {
                reason: format!("{address} is said to be in a block of {size} bytes at {start}"),
            })
        }
    }
}
