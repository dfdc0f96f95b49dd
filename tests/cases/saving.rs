//! Heaps that are saved, and come back.

use crate::harness::{assert_error, scaled, Folder, MIB};
use cuheap::support::Backend;
use cuheap::{DevicePtr, Error, Heap, Image};
use cuheap_model::{Model, Request};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{symlink, PermissionsExt};

cases! {
    Nothing: [
        every_kind_of_heap_comes_back_with_its_blocks,
        kernels_go_on_at_the_same_addresses,
        addresses_that_are_taken_are_named_or_left,
        roots_keep_their_bytes_and_their_order,
        values_longer_than_a_piece_come_back_with_progress,
        a_save_that_fails_leaves_the_old_file,
        a_save_replaces_what_a_link_points_to,
    ],
    Simulator: [a_restore_that_fails_at_any_call_leaves_nothing],
}

fn fill(model: &mut Model) {
    let sizes = (0..300).map(|i| i * i % 700).chain([9000, 20_000, 40_000, 70_000, 300_000]);
    let mut requests = Vec::from_iter(sizes.map(Request::plain));
    requests.push(Request::aligned(10, 1 << 17));
    let blocks = model.serve(&requests, 64, [64, 1, 1]);
    model.release(&Vec::from_iter(blocks.into_iter().step_by(7)));
}

fn saved(heap: &Heap) -> Vec<u8> {
    let mut bytes = Vec::new();
    heap.save().to_writer(&mut bytes).unwrap();
    bytes
}

fn every_kind_of_heap_comes_back_with_its_blocks(backend: &Backend) {
    let (small, large) = (Heap::builder(4 * MIB), Heap::builder(40 * MIB));
    for heap in [
        small,
        large,
        small.growable(256 * MIB),
        small.checked(),
        large.growable(64 * MIB).checked(),
    ] {
        let mut model = Model::on(backend, heap.build(&backend.context.stream().unwrap()).unwrap());
        model.save_and_restore();
        fill(&mut model);
        model.shrink_to(0);
        model.save_and_restore();
        model.check();
    }
}

fn kernels_go_on_at_the_same_addresses(backend: &Backend) {
    let mut old = Model::growable(backend, 40 * MIB, 64 * MIB);
    fill(&mut old);
    let (bytes, live, stream) =
        (saved(&old.heap), std::mem::take(&mut old.live), old.stream.clone());
    drop(old);
    let restored = Heap::restore(&stream).read(&bytes[..]).unwrap();
    assert_eq!(restored.offset(), 0);
    let mut model = Model::on(backend, restored.heap().clone());
    model.live = live;
    model.check();
    assert!(Image::read(&saved(&model.heap)[..])
        .unwrap()
        .blocks()
        .eq(Image::read(&bytes[..]).unwrap().blocks()));
    fill(&mut model);
    model.grow(MIB);
    model.check();
    model.release_all();
    assert!(!model.allocate([model.heap.capacity() / 2])[0].is_null());
}

fn addresses_that_are_taken_are_named_or_left(backend: &Backend) {
    let mut model = Model::new(backend, 4 * MIB);
    let block = model.serve(&[Request::aligned(100, MIB)], 1, [1; 3])[0];
    let bytes = saved(&model.heap);
    let error =
        assert_error(Heap::restore(&model.stream).read(&bytes[..]), &["taken", "elsewhere"]);
    assert!(
        matches!(error, Error::AddressesTaken { address, bytes, .. } if address < block && block < address.offset(bytes))
    );
    let restored = Heap::restore(&model.stream).anywhere().read(&bytes[..]).unwrap();
    let (moved, foreign) = (block.offset(restored.offset() as u64), DevicePtr(12_345));
    let column = model.stream.upload(&[block.offset(9), DevicePtr::NULL, foreign]).unwrap();
    restored.rebase(column.column(0)).unwrap();
    assert_eq!(column.to_vec().unwrap(), [moved.offset(9), DevicePtr::NULL, foreign]);
    assert_eq!(restored.heap().read::<u8>(moved, 100).unwrap(), model.live[&block].bytes);
    assert_eq!(moved.0 % MIB, 0);
}

fn roots_keep_their_bytes_and_their_order(backend: &Backend) {
    let (model, mut bytes) = (Model::new(backend, MIB), Vec::new());
    // It is longer than all the memory that a restore pins.
    let long = Vec::from_iter(0..7_000_001_u32);
    let (odd, empty) =
        (model.stream.upload(&[1_u8, 2, 3]).unwrap(), model.stream.zeroed::<u64>(0).unwrap());
    model
        .heap
        .save()
        .root(&odd)
        .root(&empty)
        .root(&model.stream.upload(&long).unwrap())
        .to_writer(&mut bytes)
        .unwrap();
    let image = Image::read(&bytes[..]).unwrap();
    assert!(
        image.root_count() == 3
            && image.root(0) == Some(&[1_u8, 2, 3][..])
            && image.root(2) == Some(&long[..])
    );
    assert_eq!([image.root::<u16>(0), image.root(1), image.root(3)], [None, Some(&[][..]), None]);
    let mut restored = Heap::restore(&model.stream).anywhere().read(&bytes[..]).unwrap();
    assert_error(restored.take_root::<u16>(0), &["3 bytes"]);
    assert_eq!(restored.take_root::<u8>(0).unwrap().to_vec().unwrap(), [1, 2, 3]);
    assert_error(restored.take_root::<u8>(0), &["taken already"]);
    assert_error(restored.take_root::<u8>(3), &["3 roots"]);
    assert!(restored.take_root::<u32>(2).unwrap().to_vec().unwrap() == long);
}

fn values_longer_than_a_piece_come_back_with_progress(backend: &Backend) {
    let mut model = Model::new(backend, 128 * MIB);
    model.allocate((0..scaled(backend, 600_000, 1000)).map(|i| i % 61));
    model.allocate_on_host(9 * MIB + 1, 16).unwrap();
    model.save_and_restore();
    let (mut bytes, mut saving, mut restoring) = (Vec::new(), Vec::new(), Vec::new());
    model.heap.save().progress(|done, all| saving.push((done, all))).to_writer(&mut bytes).unwrap();
    Heap::restore(&model.stream)
        .anywhere()
        .progress(|done, all| restoring.push((done, all)))
        .read(&bytes[..])
        .unwrap();
    for steps in [saving, restoring] {
        assert!(
            steps.len() > 2
                && steps.is_sorted()
                && steps.last() == Some(&(bytes.len() as u64, bytes.len() as u64))
        );
    }
}

fn a_save_that_fails_leaves_the_old_file(backend: &Backend) {
    let (mut model, folder) = (Model::new(backend, 4 * MIB), Folder::new());
    let path = folder.write("old image", "old");
    fill(&mut model);
    // Whenever the process might be killed, the old file is there.
    let mut looks = 0;
    let look = |_, _| looks += usize::from(fs::read(&path).unwrap() == b"old");
    model.heap.save().progress(look).to_file(&path).unwrap();
    assert!(looks > 5 && Image::open(&path).unwrap().blocks().len() == model.live.len());

    let whole = fs::read(&path).unwrap();
    model.allocate([1 << 40]);
    assert_error(model.heap.save().to_file(&path), &["ran out of memory"]);
    model.heap.take_faults().unwrap();
    assert_error(model.heap.save().to_file(folder.path()), &["no regular file"]);
    assert_error(model.heap.save().to_file(folder.path().join("no/folder")), &["no/folder"]);
    let full =
        model.heap.save().to_writer(fs::File::options().write(true).open("/dev/full").unwrap());
    assert!(matches!(full, Err(Error::Io { kind: ErrorKind::StorageFull, .. })));
    assert!(fs::read(&path).unwrap() == whole && fs::read_dir(folder.path()).unwrap().count() == 1);
}

fn a_save_replaces_what_a_link_points_to(backend: &Backend) {
    let (model, folder) = (Model::new(backend, MIB), Folder::new());
    let (target, link) = (folder.write("target", ""), folder.path().join("link"));
    fs::set_permissions(&target, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&target, &link).unwrap();
    model.heap.save().to_file(&link).unwrap();
    assert!(link.is_symlink() && Image::open(&target).is_ok());
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o600);
}

fn a_restore_that_fails_at_any_call_leaves_nothing(backend: &Backend) {
    let (simulator, mut model) =
        (backend.simulator.as_ref().unwrap(), Model::new(backend, 128 << 10));
    model.allocate([10, 5000]);
    let bytes = saved(&model.heap);
    let restore = || Heap::restore(&model.stream).anywhere().read(&bytes[..]);
    let handles = || (backend.context.release_pinned_memory(), simulator.open_handles()).1;
    drop(restore());
    let before = handles();
    for call in 1.. {
        let failing = simulator.calls() + call;
        simulator.fail_call(failing);
        let result = restore();
        let ended_first = simulator.calls() < failing;
        simulator.fail_call(0);
        result.into_iter().for_each(|it| assert_eq!(it.heap().stats().unwrap().live_bytes, 5010));
        assert_eq!(handles(), before, "call {call}");
        if ended_first {
            break;
        }
    }
}
