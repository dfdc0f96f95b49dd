//! The heap's records: their Rust mirror, their arithmetic, and their validator.

use crate::harness::{assert_error, Folder, Loaded, MIB};
use crate::INLINED;
use cuheap::support::Backend;
use cuheap::{internals, Error};
use cuheap_model::Model;

cases! {
    Nothing: [
        size_classes_and_fast_division_are_exact,
        every_size_class_is_reported_with_its_slot_size,
        the_validator_names_each_broken_invariant,
        stale_hints_never_mix_size_classes,
        a_span_that_lands_above_the_rest_of_its_warp_is_listed,
    ],
    Simulator: [the_rust_mirror_matches_the_cpp_layout],
}

fn size_classes_and_fast_division_are_exact(backend: &Backend) {
    let it = Loaded::new(backend, &INLINED, MIB);
    let wrong = it.stream.zeroed::<u32>(1).unwrap();
    it.launch("check_arithmetic", 1, 55, &[&wrong]);
    assert_eq!(wrong.to_vec().unwrap(), [0]);
}

/// It leaves out the sizes that are whole pages of 64 KiB, which take spans.
fn every_size_class_is_reported_with_its_slot_size(backend: &Backend) {
    let steps = (8..18).flat_map(|shift| [5, 6, 7, 8].map(|quarters| quarters << (shift - 2)));
    let slots = (16..=256).step_by(16).chain(steps.filter(|slot| slot % (64 << 10) != 0));
    let slots: Vec<u64> = slots.collect();
    let mut model = Model::new(backend, 128 * MIB);
    model.allocate(slots.iter().flat_map(|&slot| [slot - 15, slot, slot]));
    let inspection = model.heap.inspect().unwrap();
    let found = inspection.blocks().iter().map(|block| (block.address, block.size as usize));
    assert!(found.eq(model.live.iter().map(|(&address, block)| (address, block.bytes.len()))));
    let usage = inspection.usage().into_iter().map(|usage| (usage.slot_bytes, usage.live_bytes));
    assert_eq!(
        Vec::from_iter(usage),
        Vec::from_iter(slots.iter().map(|&slot| (Some(slot), 3 * slot - 15)))
    );
}

fn the_validator_names_each_broken_invariant(backend: &Backend) {
    for (flaw, (name, words)) in (1_u32..).zip(internals::FLAWS) {
        let mut model = Model::new(backend, MIB);
        let [small, large] = [64, 70 * 4096].map(|size| model.allocate([size])[0]);
        model.check();
        model.module = backend.load(&model.heap, &INLINED).unwrap();
        model.launch("damage", 1, 1, &[&model.heap, &flaw, &small, &large]);
        let error = assert_error(model.heap.validate(), &Vec::from_iter(words.split('#')));
        assert!(matches!(error, Error::Corrupt { .. }), "{name}");
    }
}

/// A race can leave a page in the set of a class that it no longer belongs to.
fn stale_hints_never_mix_size_classes(backend: &Backend) {
    let mut model = Model::new(backend, 448 << 10);
    let sizes = || (0..900).map(|i| [48, 112, 256][i % 3]);
    let blocks = model.allocate(sizes());
    model.release(&Vec::from_iter(blocks.into_iter().step_by(2)));
    let script = std::mem::replace(&mut model.module, backend.load(&model.heap, &INLINED).unwrap());
    model.launch("hint_at_every_page", 1, 55, &[&model.heap]);
    model.module = script;
    assert!(!model.allocate(sizes()).iter().any(|block| block.is_null()));
    model.check();
}

fn the_rust_mirror_matches_the_cpp_layout(_: &Backend) {
    let mut claims: Vec<_> = internals::constants()
        .iter()
        .map(|(name, value)| format!("({name}) == {value}ull"))
        .collect();
    claims.extend(
        (1..).zip(internals::FLAWS).map(|(number, (name, _))| format!("{name} == {number}")),
    );
    for fields in internals::fields().chunk_by(|a, b| a.0 == b.0) {
        for (of, field, offset, size) in fields {
            claims.push(format!(
                "offsetof({of}, {field}) == {offset} && sizeof({of}::{field}) == {size}"
            ));
        }
        claims.push(format!(
            "sizeof({}) == {}",
            fields[0].0,
            fields.iter().map(|field| field.3).sum::<usize>()
        ));
    }
    let compile = |claims: &[String]| {
        let asserts: String =
            claims.iter().map(|claim| format!("static_assert({claim});\n")).collect();
        let source = format!("#include <../pack.cu>\n#include <../pack/restore.cuh>\n#include <../allocate.cu>\n#include <cuheap/heap.cuh>\n{asserts}");
        // SAFETY: the source has no static initialisers.
        unsafe { cuheap::sim::compile(Folder::new().write("layout.cu", source)) }
    };
    compile(&claims).unwrap();
    assert_error(compile(&["sizeof(Layout) == 1".into()]), &["static assert"]);
}

/// The host lists blocks only as far as pages have been used, which is noted in steps of 64.
fn a_span_that_lands_above_the_rest_of_its_warp_is_listed(backend: &Backend) {
    const PAGE_BYTES: u64 = 8 * MIB / 512;
    for _ in 0..8 {
        let mut model = Model::new(backend, 8 * MIB);
        let first_page = model.allocate([PAGE_BYTES])[0];
        // Their return sends the rover back to that page, so one lane has to try again.
        let others = model.allocate([10 * PAGE_BYTES]);
        model.release(&others);
        let spans = model.allocate([2 * PAGE_BYTES; 32]);
        assert!(spans.iter().any(|span| span.0 >= first_page.0 + 64 * PAGE_BYTES));
        model.check();
    }
}
