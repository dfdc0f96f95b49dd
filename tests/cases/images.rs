//! The format of an image: what every release must restore, and what must be refused.

use crate::harness::{assert_error, Folder};
use cuheap::support::pattern::is_painted;
use cuheap::support::Backend;
use cuheap::{DevicePtr, Error, Heap, Image};
use cuheap_model::image::{reseal, restore_if_sound, words_of};

cases! {
    Nothing: [
        the_images_of_version_1_are_restored_whole,
        a_truncated_image_is_refused_wherever_it_ends,
        an_image_with_any_byte_altered_is_refused,
        a_newer_or_an_oversized_image_is_named_as_such,
        what_is_no_image_is_named_as_such,
    ],
    Simulator: [a_forged_image_is_refused_or_gives_a_sound_heap],
}

/// Never change these. Each has a root with its blocks' addresses, and a block's size is its key.
const FIXTURES: [&[u8]; 4] = [
    include_bytes!("../images/1-fixed.heap"),
    include_bytes!("../images/1-growable.heap"),
    include_bytes!("../images/1-checked.heap"),
    include_bytes!("../images/1-elastic.heap"),
];
const SIZES: [usize; 9] = [0, 1, 16, 17, 17, 100, 700, 4100, 10];

fn the_images_of_version_1_are_restored_whole(backend: &Backend) {
    for (bytes, is_checked) in FIXTURES.into_iter().zip([false, false, true, false]) {
        let image = Image::read(bytes).unwrap();
        let addresses = image.root::<DevicePtr>(0).unwrap();
        let mut restored =
            Heap::restore(&backend.context.stream().unwrap()).anywhere().read(bytes).unwrap();
        let column = restored.take_root::<DevicePtr>(0).unwrap();
        restored.rebase(column.column(0)).unwrap();
        restored.heap().validate().unwrap();
        let rows = restored.heap().drain_rows::<u8>(column.column(0)).unwrap();
        assert!(rows.iter().map(|row| row.unwrap().len()).eq(SIZES));
        for (row, &address) in rows.iter().flatten().zip(addresses) {
            assert!(is_painted(row, row.len() as u64) && image.resolve(address) == Some(row));
        }
        assert_eq!(
            (restored.heap().is_checked(), restored.heap().stats().unwrap().live_blocks),
            (is_checked, 0)
        );
    }
}

/// Both readers refuse it, in those words.
#[track_caller]
fn assert_refused(backend: &Backend, bytes: &[u8], words: &[&str]) {
    let error = assert_error(Image::read(bytes), words);
    assert!(matches!(error, Error::BadImage { .. }));
    assert_eq!(
        Heap::restore(&backend.context.stream().unwrap()).anywhere().read(bytes).err(),
        Some(error)
    );
}

fn a_truncated_image_is_refused_wherever_it_ends(backend: &Backend) {
    let (whole, folder) = (FIXTURES[0], Folder::new());
    for length in 0..whole.len() {
        assert_error(
            Image::read(&whole[..length]),
            &["truncated", &format!("after {length} bytes")],
        );
    }
    for length in [0, 100, 200, 400, 3000, whole.len() - 1] {
        assert_refused(backend, &whole[..length], &["truncated"]);
        assert_error(Image::open(folder.write("short", &whole[..length])), &["truncated"]);
    }
    assert_error(Image::open(folder.write("long", [whole, b"\n"].concat())), &["should have"]);
}

fn an_image_with_any_byte_altered_is_refused(backend: &Backend) {
    for at in 8..FIXTURES[0].len() {
        let mut bytes = FIXTURES[0].to_vec();
        bytes[at] ^= 1 << (at % 8);
        assert_error(Image::read(&bytes[..]), &["altered"]);
        if at % 331 == 0 || at == bytes.len() - 9 {
            assert_refused(backend, &bytes, &["altered"]);
        }
    }
}

fn with_word(bytes: &[u8], index: usize, value: u64) -> Vec<u8> {
    let mut words = words_of(bytes);
    words[index] = value;
    reseal(words)
}

fn a_newer_or_an_oversized_image_is_named_as_such(backend: &Backend) {
    assert_refused(backend, &with_word(FIXTURES[0], 1, 2), &["version 2", "newer"]);
    assert_refused(backend, &with_word(FIXTURES[0], 4, 1 << 40), &["too large", "1099511627776"]);
    assert_refused(backend, &with_word(FIXTURES[0], 7, 1 << 40), &["too large"]);
    let huge = with_word(&with_word(FIXTURES[1], 4, 500 << 30), 6, 500 << 30);
    let restored = Heap::restore(&backend.context.stream().unwrap())
        .anywhere()
        .read(&with_word(&huge, 2, 0)[..]);
    assert!(matches!(restored, Err(Error::AllocationFailed { .. })), "{restored:?}");
}

fn what_is_no_image_is_named_as_such(backend: &Backend) {
    let with_crlf = Vec::from_iter(FIXTURES[0].iter().flat_map(|&it| {
        if it == b'\n' {
            b"\r\n".to_vec()
        } else {
            vec![it]
        }
    }));
    for bytes in [&b"hello"[..], &[0; 500], &with_crlf] {
        assert_refused(backend, bytes, &["no image"]);
    }
    let folder = Folder::new();
    assert_error(Image::open(folder.path().join("missing")), &["missing", "No such file"]);
    assert_error(Image::open(folder.path()), &["directory"]);
}

/// Its checksums are right, so only the checks of its sense stand between it and the heap's records.
fn a_forged_image_is_refused_or_gives_a_sound_heap(backend: &Backend) {
    let (stream, mut sound) = (backend.context.stream().unwrap(), 0);
    for bytes in [FIXTURES[0], FIXTURES[2]] {
        for (index, &word) in words_of(bytes).iter().enumerate().take(72) {
            for value in [0, word ^ 16, word.wrapping_add(4096), word.wrapping_mul(2), !0] {
                sound += usize::from(
                    value != word && restore_if_sound(&stream, &with_word(bytes, index, value)),
                );
            }
        }
    }
    assert!(sound > 50, "{sound}");
}
