//! The first 128 bytes of an image.

use super::checksum::Checksum;
use crate::error::{Error, Result};
use crate::heap::checks::Checking;
use crate::heap::messages::GRANULE_BYTES;
use crate::heap::records::geometry::{MAX_HEAP_BYTES, PAGE_SHIFTS};
use crate::heap::records::layout::MAX_PAGES;
use crate::heap::shared::Sizing;
use crate::types::plain::DevicePtr;

pub const WORDS: usize = 16;
/// A copy that takes the file for text changes the first byte or the last.
pub const MAGIC: [u8; 8] = *b"\x89CUHEAP\n";
pub const MAX_ROOTS: u64 = 1 << 16;
pub const HOLDER_WORDS: usize = 3;
pub const BLOCK_WORDS: usize = 2;

const VERSION: u64 = 1;
const GROWS: u64 = 1;
const CHECKED: u64 = 2;
const STOPS: u64 = 4;
const ELASTIC: u64 = 8;
/// Those after the header. Each ends with a checksum.
const PARTS: u64 = 5;

#[derive(Clone, Copy)]
pub struct Header {
    pub sizing: Sizing,
    pub checking: Checking,
    pub arena: DevicePtr,
    pub max_capacity: u64,
    pub page_bytes: u64,
    pub capacity: u64,
    pub roots: u64,
    /// With each root padded to a word.
    pub root_bytes: u64,
    pub holders: u64,
    pub blocks: u64,
    /// With each block padded to a granule.
    pub value_bytes: u64,
}

impl Header {
    pub fn to_words(self) -> [u64; WORDS] {
        let checking = match self.checking {
            Checking::Off => 0,
            Checking::Reports => CHECKED,
            Checking::Stops => CHECKED | STOPS,
        };
        let flags = match self.sizing {
            Sizing::Fixed => checking,
            Sizing::Growable => checking | GROWS,
            Sizing::Elastic => checking | GROWS | ELASTIC,
        };
        let Self { arena, max_capacity, page_bytes, capacity, .. } = self;
        let mut words = [0; WORDS];
        words[..7].copy_from_slice(&[
            u64::from_le_bytes(MAGIC),
            VERSION,
            flags,
            arena.0,
            max_capacity,
            page_bytes,
            capacity,
        ]);
        words[7..12].copy_from_slice(&[
            self.roots,
            self.root_bytes,
            self.holders,
            self.blocks,
            self.value_bytes,
        ]);
        words[WORDS - 1] = Checksum::of(&words[..WORDS - 1]);
        words
    }

    /// Every later version keeps the first two words and the last.
    pub fn from_words(words: [u64; WORDS]) -> Result<Self> {
        let [_, version, flags, arena, max_capacity, page_bytes, capacity, rest @ ..] = words;
        let [roots, root_bytes, holders, blocks, value_bytes, .., checksum] = rest;
        if checksum != Checksum::of(&words[..WORDS - 1]) {
            return Err(altered("header"));
        }
        if version != VERSION {
            return Err(Error::bad_image(format!(
                "its format has version {version}, and this release of cuheap reads version {VERSION}. Use a newer one"
            )));
        }
        let (sizing, others) = match flags & (GROWS | ELASTIC) {
            GROWS => (Sizing::Growable, flags & !GROWS),
            it if it == GROWS | ELASTIC => (Sizing::Elastic, flags & !it),
            _ => (Sizing::Fixed, flags),
        };
        let checking = match others {
            0 => Checking::Off,
            CHECKED => Checking::Reports,
            it if it == CHECKED | STOPS => Checking::Stops,
            _ => return Err(senseless("its flags are unknown")),
        };
        let arena = DevicePtr(arena);
        let header = Self {
            sizing,
            checking,
            arena,
            max_capacity,
            page_bytes,
            capacity,
            roots,
            root_bytes,
            holders,
            blocks,
            value_bytes,
        };
        header.check().map(|()| header)
    }

    /// The size of the whole image.
    pub fn image_bytes(&self) -> u64 {
        let index = self.holders * HOLDER_WORDS as u64 + self.blocks * BLOCK_WORDS as u64;
        (WORDS as u64 + PARTS + self.roots + index) * 8 + self.root_bytes + self.value_bytes
    }

    pub fn pages(&self) -> u64 {
        self.max_capacity / self.page_bytes
    }

    pub fn check(&self) -> Result<()> {
        let Self { max_capacity, page_bytes, capacity, roots, root_bytes, .. } = *self;
        if max_capacity > MAX_HEAP_BYTES || root_bytes > MAX_HEAP_BYTES || roots > MAX_ROOTS {
            return Err(Error::bad_image(format!(
                "it is too large, with a heap of {max_capacity} bytes and {roots} roots of {root_bytes} bytes. \
                 The limits are {MAX_HEAP_BYTES} bytes for each, and {MAX_ROOTS} roots"
            )));
        }
        let has_pages = (PAGE_SHIFTS.0..=PAGE_SHIFTS.1).any(|shift| page_bytes == 1 << shift)
            && (max_capacity | capacity | self.arena.0) % page_bytes == 0
            && (1..MAX_PAGES).contains(&self.pages());
        // The records lie below the arena.
        let has_arena = (1 << 20..1 << 57).contains(&self.arena.0.saturating_sub(max_capacity / 8));
        let is_sound = has_pages
            && has_arena
            && (capacity == max_capacity
                || (self.sizing != Sizing::Fixed && capacity < max_capacity))
            && self.holders <= self.pages()
            && self.blocks <= capacity / GRANULE_BYTES
            && self.value_bytes <= capacity
            && self.value_bytes % GRANULE_BYTES == 0
            && root_bytes % 8 == 0;
        is_sound.then_some(()).ok_or_else(|| senseless("its header describes no heap"))
    }
}

pub fn altered(part: &str) -> Error {
    Error::bad_image(format!(
        "it has been altered or damaged, since the checksum of its {part} is wrong"
    ))
}

pub fn senseless(what: impl std::fmt::Display) -> Error {
    Error::bad_image(format!("it has been altered or damaged, since {what}"))
}
