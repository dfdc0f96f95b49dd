//! The checksum of a part of an image. Each word adds to it by itself, so that a GPU can share the work
//! out, as `kernels/pack/restore.cuh` does.

#[derive(Default)]
pub struct Checksum {
    pub sum: u64,
    words: u64,
}

impl Checksum {
    pub fn of(words: &[u64]) -> u64 {
        let mut checksum = Self::default();
        checksum.add(words);
        checksum.sum
    }

    /// Each step is one to one, so a change to any one word changes the sum.
    pub fn add(&mut self, words: &[u64]) {
        for word in words {
            self.words += 1;
            let mixed = (word ^ self.words.wrapping_mul(0x9e37_79b9_7f4a_7c15))
                .wrapping_mul(0xbf58_476d_1ce4_e5b9);
            self.sum =
                self.sum.wrapping_add((mixed ^ mixed >> 32).wrapping_mul(0x94d0_49bb_1331_11eb));
        }
    }
}
