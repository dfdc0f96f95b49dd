//! The ways in which a pack can end on the host, for each kind of selection.

use super::blocks::Blocks;
use super::builder::Pack;
use super::column::Column;
use super::host::Units;
use super::index::Packed;
use super::rows::Rows;
use super::selection::AllBlocks;
use crate::error::{Error, Result};
use crate::types::plain::Plain;

/// All that the driver promises for an allocation.
const MAX_ELEMENT_ALIGN: usize = 256;

/// These block until earlier launches are done and the result is on the host.
impl Pack<'_, AllBlocks> {
    /// Copies every live block to the host.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if a request has failed, unless partial results are allowed,
    /// [`Error::AllocationFailed`] if there is no room for the result, and [`Error::Corrupt`] if a kernel
    /// overwrote its index.
    pub fn to_host(self) -> Result<Blocks> {
        self.deliver(Ok)
    }

    /// As [`to_host`](Self::to_host), but gives the copy to `accept` first, and frees nothing unless that
    /// succeeds. Use it where storing or converting the copy can fail.
    ///
    /// Other threads wait for the heap meanwhile, and `accept` itself is refused if it uses the heap.
    ///
    /// # Errors
    /// That of `accept`, or as for `to_host`. If the free cannot be queued, what `accept` made is dropped.
    pub fn deliver<R, E: From<Error>>(
        self,
        accept: impl FnOnce(Blocks) -> Result<R, E>,
    ) -> Result<R, E> {
        self.run(&[Units::BYTES], |copies| accept(Blocks::new(copies.remove(0))))
    }
}

/// A drain frees the rows' blocks, and other blocks stay. `to_host` and `deliver` block until earlier
/// launches are done and the result is on the host.
impl Pack<'_, Column<'_>> {
    /// Copies the rows to the host, in order.
    ///
    /// # Errors
    /// As for all blocks. Also [`Error::BadRow`] for a pointer that is neither null nor in a live block,
    /// [`Error::LongRow`] for a length beyond its block, and [`Error::UnevenRow`] for a row that is no array
    /// of `T`.
    pub fn to_host<T: Plain>(self) -> Result<Rows<T>> {
        self.deliver(Ok)
    }

    /// As `to_host`, but gives the copy to `accept` first, and frees nothing unless that succeeds. Use it
    /// where storing or converting the copy can fail.
    ///
    /// Other threads wait for the heap meanwhile, and `accept` itself is refused if it uses the heap.
    ///
    /// # Errors
    /// That of `accept`, or as for `to_host`. If the free cannot be queued, what `accept` made is dropped.
    pub fn deliver<T: Plain, R, E: From<Error>>(
        self,
        accept: impl FnOnce(Rows<T>) -> Result<R, E>,
    ) -> Result<R, E> {
        self.run(&[self.units::<T>(0)?], |copies| accept(Rows::new(copies.remove(0))))
    }
}

/// As for one column, with a `Rows` for each.
impl Pack<'_, &[Column<'_>]> {
    /// Copies each column's rows to the host.
    ///
    /// # Errors
    /// That of the first column that has one.
    pub fn to_host<T: Plain>(self) -> Result<Vec<Rows<T>>> {
        self.deliver(Ok)
    }

    /// As `to_host`, but frees nothing unless `accept` succeeds.
    ///
    /// # Errors
    /// That of `accept`, or as for `to_host`.
    pub fn deliver<T: Plain, R, E: From<Error>>(
        self,
        accept: impl FnOnce(Vec<Rows<T>>) -> Result<R, E>,
    ) -> Result<R, E> {
        let units = (0..self.request.parts.len()).map(|part| self.units::<T>(part));
        self.run(&units.collect::<Result<Vec<_>>>()?, |copies| {
            accept(copies.drain(..).map(Rows::new).collect())
        })
    }
}

impl Pack<'_, (Column<'_>, Column<'_>)> {
    /// Copies both columns' rows to the host.
    ///
    /// # Errors
    /// That of the first column that has one.
    pub fn to_host<A: Plain, B: Plain>(self) -> Result<(Rows<A>, Rows<B>)> {
        let units = [self.units::<A>(0)?, self.units::<B>(1)?];
        self.run(&units, |it| Ok((Rows::new(it.remove(0)), Rows::new(it.remove(0)))))
    }
}

impl Pack<'_, (Column<'_>, Column<'_>, Column<'_>)> {
    /// Copies the three columns' rows to the host.
    ///
    /// # Errors
    /// That of the first column that has one.
    pub fn to_host<A: Plain, B: Plain, C: Plain>(self) -> Result<(Rows<A>, Rows<B>, Rows<C>)> {
        let units = [self.units::<A>(0)?, self.units::<B>(1)?, self.units::<C>(2)?];
        self.run(&units, |it| {
            Ok((Rows::new(it.remove(0)), Rows::new(it.remove(0)), Rows::new(it.remove(0))))
        })
    }
}

impl<S> Pack<'_, S> {
    /// `accept` gets a copy for each of the `units`.
    fn run<R, E: From<Error>>(
        &self,
        units: &[Units],
        accept: impl FnOnce(&mut Vec<Packed>) -> Result<R, E>,
    ) -> Result<R, E> {
        self.heap
            .take_checked_turn()?
            .pack_to_host(&self.request, units, |mut all| accept(&mut all))
    }

    fn units<T>(&self, part: usize) -> Result<Units> {
        let (unit_bytes, align) = (size_of::<T>() as u64, align_of::<T>());
        if unit_bytes == 0 || align > MAX_ELEMENT_ALIGN {
            return Err(Error::invalid(format!(
                "a row's element needs a size above 0 and an alignment up to {MAX_ELEMENT_ALIGN}, not \
                 {unit_bytes} and {align}"
            )));
        }
        let element_bytes =
            self.request.parts[part].and_then(|it| it.multiple).unwrap_or(unit_bytes);
        if element_bytes == 0 || element_bytes % unit_bytes != 0 {
            return Err(Error::invalid(format!(
                "an element's size must be above 0 and a multiple of {unit_bytes}, not {element_bytes}"
            )));
        }
        Ok(Units { element_bytes, unit_bytes })
    }
}
