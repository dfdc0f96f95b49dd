//! Forges images, by the format in `docs/images.md` alone.

use cuheap::{Error, Heap, Image, Stream};

/// Restoring a larger heap would take too long.
const MOST_CAPACITY: u64 = 256 << 20;

pub fn words_of(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

fn checksum(words: &[u64]) -> u64 {
    let term = |(number, word): (u64, &u64)| {
        let x =
            (word ^ number.wrapping_mul(0x9e37_79b9_7f4a_7c15)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        (x ^ x >> 32).wrapping_mul(0x94d0_49bb_1331_11eb)
    };
    (1..).zip(words).map(term).fold(0, u64::wrapping_add)
}

/// Makes each checksum right, as far as the words reach.
pub fn reseal(mut words: Vec<u64>) -> Vec<u8> {
    if let Some(&[roots, root_bytes, holders, blocks, value_bytes]) = words.get(7..12) {
        let mut start = 0_usize;
        for length in [
            15,
            holders.saturating_mul(3),
            roots,
            root_bytes / 8,
            blocks.saturating_mul(2),
            value_bytes / 8,
        ] {
            let end = start.saturating_add(length as usize);
            if end >= words.len() {
                break;
            }
            (words[end], start) = (checksum(&words[start..end]), end + 1);
        }
    }
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// Says whether the bytes are an image. If so, its heap must be valid and have the blocks that it lists.
pub fn restore_if_sound(stream: &Stream, bytes: &[u8]) -> bool {
    let image = Image::read(bytes);
    if words_of(bytes).get(4).is_some_and(|&capacity| capacity > MOST_CAPACITY) {
        return false;
    }
    let restored = match Heap::restore(stream).anywhere().read(bytes) {
        Ok(restored) => restored,
        Err(Error::BadImage { .. } | Error::AllocationFailed { .. }) => return false,
        Err(error) => panic!("{error}"),
    };
    let (image, heap) = (image.unwrap(), restored.heap());
    heap.validate().unwrap();
    let expected = image.blocks().map(|it| (it.address.offset(restored.offset() as u64), it.bytes));
    assert!(heap.drain().unwrap().iter().map(|it| (it.address, it.bytes)).eq(expected));
    true
}
