//! Reads the parts of an image in order, and checks each.

use super::checksum::Checksum;
use super::header::{self, altered, senseless, Header, BLOCK_WORDS, HOLDER_WORDS, MAGIC};
use super::placement::Placement;
use crate::error::{reserve, Error, Result};
use crate::types::plain::as_bytes_mut;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// How much of a part is in host memory at a time.
const PIECE_WORDS: u64 = 32 << 10;

pub struct Reader<R> {
    source: R,
    pub header: Header,
    position: u64,
}

impl Reader<File> {
    /// A file of the wrong size is refused at once.
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |error| Error::io(format!("cannot read {}", path.display()), &error);
        let file = File::open(path).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        let reader = Self::new(file)?;
        let (found, whole) = (metadata.len(), reader.header.image_bytes());
        match metadata.is_file() {
            true if found < whole => Err(truncated(found, whole)),
            true if found > whole => {
                Err(senseless(format!("it has {found} bytes, and should have {whole}")))
            }
            _ => Ok(reader),
        }
    }
}

fn truncated(found: u64, whole: u64) -> Error {
    Error::bad_image(format!("it is truncated, and ends after {found} bytes of at least {whole}"))
}

/// Fills `bytes` unless the source ends first, and gives the count.
fn fill(source: &mut impl Read, bytes: &mut [u8]) -> Result<usize> {
    let mut filled = 0;
    while filled < bytes.len() {
        match source.read(&mut bytes[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            Err(error) => return Err(Error::io("cannot read the image", &error)),
        }
    }
    Ok(filled)
}

impl<R: Read> Reader<R> {
    pub fn new(mut source: R) -> Result<Self> {
        let mut words = [0; header::WORDS];
        let bytes = as_bytes_mut(&mut words);
        let found = fill(&mut source, bytes)?;
        if !MAGIC.starts_with(&bytes[..found.min(MAGIC.len())]) {
            return Err(Error::bad_image(
                "it is no image of a heap, or has been converted as text",
            ));
        }
        if found < bytes.len() {
            return Err(truncated(found as u64, bytes.len() as u64));
        }
        Ok(Self { source, header: Header::from_words(words)?, position: found as u64 })
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next bytes, unchecked.
    pub fn bytes(&mut self, bytes: &mut [u8]) -> Result<()> {
        let found = fill(&mut self.source, bytes)?;
        self.position += found as u64;
        (found == bytes.len())
            .then_some(())
            .ok_or_else(|| truncated(self.position, self.header.image_bytes()))
    }

    /// Reads the checksum that ends a part, and compares it with `sum`.
    pub fn end_part(&mut self, name: &str, sum: u64) -> Result<()> {
        let mut stored = [0; 8];
        self.bytes(&mut stored)?;
        (u64::from_le_bytes(stored) == sum).then_some(()).ok_or_else(|| altered(name))
    }

    /// Shows the next `words` to `take`, piece by piece.
    fn pieces(
        &mut self,
        mut words: u64,
        checksum: &mut Checksum,
        mut take: impl FnMut(&[u64]) -> Result<()>,
    ) -> Result<()> {
        let mut piece = vec![0; words.min(PIECE_WORDS) as usize];
        while words != 0 {
            let piece = &mut piece[..words.min(PIECE_WORDS) as usize];
            self.bytes(as_bytes_mut(piece))?;
            checksum.add(piece);
            take(piece)?;
            words -= piece.len() as u64;
        }
        Ok(())
    }

    pub fn part(
        &mut self,
        name: &str,
        words: u64,
        take: impl FnMut(&[u64]) -> Result<()>,
    ) -> Result<()> {
        let mut checksum = Checksum::default();
        self.pieces(words, &mut checksum, take)?;
        self.end_part(name, checksum.sum)
    }

    /// Its memory grows only as fast as the bytes arrive, whatever the header says.
    fn whole_part(&mut self, name: &str, words: u64) -> Result<Vec<u64>> {
        let mut all = Vec::new();
        self.part(name, words, |piece| reserve(&mut all, piece.len()).map(|()| all.extend(piece)))?;
        Ok(all)
    }

    /// The first part.
    pub fn holders(&mut self) -> Result<Placement> {
        let words =
            self.whole_part("slabs and spans", self.header.holders * HOLDER_WORDS as u64)?;
        Placement::new(self.header, &words)
    }

    /// The second.
    pub fn root_sizes(&mut self) -> Result<Vec<u64>> {
        let sizes = self.whole_part("roots' sizes", self.header.roots)?;
        let words = sizes.iter().try_fold(0_u64, |sum, size| sum.checked_add(size.div_ceil(8)));
        (words == Some(self.header.root_bytes / 8))
            .then_some(sizes)
            .ok_or_else(|| senseless("its roots do not add up"))
    }

    /// The third. Calls `take(root, offset, words)` for each piece of each root.
    pub fn roots(
        &mut self,
        sizes: &[u64],
        mut take: impl FnMut(usize, u64, &[u64]) -> Result<()>,
    ) -> Result<()> {
        let mut checksum = Checksum::default();
        for (root, size) in sizes.iter().enumerate() {
            let mut offset = 0;
            self.pieces(size.div_ceil(8), &mut checksum, |words| {
                take(root, offset, words).map(|()| offset += size_of_val(words) as u64)
            })?;
        }
        self.end_part("roots", checksum.sum)
    }

    /// The fourth. Calls `take(addresses, ends)` for some blocks at a time. The values come last.
    pub fn blocks(
        &mut self,
        placement: &mut Placement,
        mut take: impl FnMut(&mut [u64], &[u64]) -> Result<()>,
    ) -> Result<()> {
        let (mut addresses, mut ends) = (Vec::new(), Vec::new());
        self.part("blocks", self.header.blocks * BLOCK_WORDS as u64, |words| {
            addresses.resize(words.len() / BLOCK_WORDS, 0);
            ends.resize(addresses.len(), 0);
            for (block, found) in
                words.chunks_exact(BLOCK_WORDS).zip(addresses.iter_mut().zip(&mut ends))
            {
                (*found.0, *found.1) = (block[0], placement.admit(block[0], block[1])?);
            }
            take(&mut addresses, &ends)
        })?;
        placement.finish()
    }
}
