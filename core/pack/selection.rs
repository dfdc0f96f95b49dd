//! What a pack can be asked to copy.

use super::column::Column;

/// Every live block of a heap, in address order, for [`Heap::pack`](crate::Heap::pack).
#[derive(Clone, Copy, Debug)]
pub struct AllBlocks;

/// What a pack copies: [`AllBlocks`], the rows of a [`Column`], or those of several columns. These come
/// as a tuple of two or three, or as a slice of up to eight, and are drained all or not at all.
pub trait Selection<'a>: Sealed<'a> {}

impl<'a, S: Sealed<'a>> Selection<'a> for S {}

pub trait Sealed<'a> {
    fn parts(self) -> Vec<Option<Column<'a>>>;
}

impl<'a> Sealed<'a> for AllBlocks {
    fn parts(self) -> Vec<Option<Column<'a>>> {
        vec![None]
    }
}

impl<'a, 'c: 'a> Sealed<'a> for Column<'c> {
    fn parts(self) -> Vec<Option<Column<'a>>> {
        vec![Some(self)]
    }
}

impl<'a, 'c: 'a> Sealed<'a> for &[Column<'c>] {
    fn parts(self) -> Vec<Option<Column<'a>>> {
        self.iter().copied().map(Some).collect()
    }
}

impl<'a, 'c: 'a> Sealed<'a> for (Column<'c>, Column<'c>) {
    fn parts(self) -> Vec<Option<Column<'a>>> {
        vec![Some(self.0), Some(self.1)]
    }
}

impl<'a, 'c: 'a> Sealed<'a> for (Column<'c>, Column<'c>, Column<'c>) {
    fn parts(self) -> Vec<Option<Column<'a>>> {
        vec![Some(self.0), Some(self.1), Some(self.2)]
    }
}
