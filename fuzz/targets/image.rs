//! Any bytes as an image, and the committed images with some words changed and their checksums mended.
#![no_main]

use arbitrary::Arbitrary;
use cuheap::support::Backend;
use cuheap::Stream;
use cuheap_model::image::{reseal, restore_if_sound, words_of};
use std::sync::LazyLock;

const IMAGES: [&[u8]; 4] = [
    include_bytes!("../../tests/images/1-fixed.heap"),
    include_bytes!("../../tests/images/1-growable.heap"),
    include_bytes!("../../tests/images/1-checked.heap"),
    include_bytes!("../../tests/images/1-elastic.heap"),
];

#[derive(Arbitrary, Debug)]
enum Input {
    Bytes(Vec<u8>),
    /// Each change adds a shifted number to one of the first words.
    Forged {
        image: u8,
        changes: Vec<(u8, i8, u8)>,
    },
}

static STREAM: LazyLock<Stream> =
    LazyLock::new(|| Backend::simulated(0).unwrap().context.stream().unwrap());

libfuzzer_sys::fuzz_target!(|input: Input| {
    let bytes = match input {
        Input::Bytes(bytes) => bytes,
        Input::Forged { image, changes } => {
            let mut words = words_of(IMAGES[usize::from(image) % IMAGES.len()]);
            for (index, number, shift) in changes {
                let word = &mut words[usize::from(index) % 80];
                *word = word.wrapping_add_signed(i64::from(number) << (shift % 64));
            }
            reseal(words)
        }
    };
    restore_if_sound(&STREAM, &bytes);
});
