//! Seeded sequences of launches and host operations, compared with a plain map after every step.

use crate::harness::{scaled, SEED};
use cuheap::support::Backend;
use cuheap_model::ops::{Ask, Op, Pointer, Size, HEAP_SIZES};
use cuheap_model::resizing::Way;
use cuheap_model::Model;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

cases! {
    Nothing: [any_sequence_matches_the_map],
}

fn asks() -> impl Strategy<Value = Vec<Ask>> {
    vec(ask(), 0..8)
}

fn ask() -> impl Strategy<Value = Ask> {
    let size = prop_oneof![
        8 => any::<u8>().prop_map(Size::Small),
        4 => (0..5000_u16).prop_map(Size::Any),
        6 => any::<(u8, u8)>().prop_map(|(edge, side)| Size::Edge(edge, side)),
        1 => any::<u8>().prop_map(Size::Share),
        1 => any::<(u8, i8)>().prop_map(|(shift, by)| Size::Huge(shift, by)),
    ];
    let count = prop_oneof![0..4_u8, any::<u8>()];
    let ask = (size, prop::option::weighted(0.15, 0..23_u8), count);
    ask.prop_map(|(size, align_shift, count)| Ask { size, align_shift, count })
}

fn pointer() -> impl Strategy<Value = Pointer> {
    prop_oneof![
        2 => Just(Pointer::Null),
        16 => any::<(u16, u8, u8)>().prop_map(|(first, step, more)| Pointer::Live(first, step, more)),
        3 => (any::<u16>(), prop_oneof![0..20_u16, 0..9000_u16]).prop_map(|(index, bytes)| Pointer::Near(index, bytes)),
        1 => any::<u16>().prop_map(Pointer::Foreign),
    ]
}

fn op() -> impl Strategy<Value = Op> {
    let (pointers, partial) = (|| vec(pointer(), 0..5), || prop::bool::weighted(0.8));
    let way = prop_oneof![Just(Way::Resize), Just(Way::Realloc), (0..4_u8).prop_map(Way::Calloc)];
    let spare = || prop_oneof![3 => 0..20_i8, 1 => -2..0_i8];
    prop_oneof![
        10 => (asks(), prop_oneof![Just(0), any::<u8>()]).prop_map(|(asks, threads)| Op::Allocate { asks, threads }),
        8 => (pointers(), asks(), any::<u8>()).prop_map(|(cells, asks, threads)| Op::Exchange { cells, asks, threads }),
        6 => pointers().prop_map(Op::Release),
        4 => (pointers(), way, asks()).prop_map(|(blocks, way, asks)| Op::Change { blocks, way, asks }),
        2 => (vec(any::<u8>(), 0..80), 0..20_u8).prop_map(|(lengths, capacity)| Op::Push { lengths, capacity }),
        2 => (pointer(), 0..300_u16).prop_map(|(at, count)| Op::Read(at, count)),
        2 => (pointer(), any::<u8>(), 0..100_u16, any::<bool>())
            .prop_map(|(at, value, count, by_pattern)| Op::Fill { at, value, count, by_pattern }),
        2 => pointer().prop_map(Op::Free),
        3 => (pointers(), partial(), any::<bool>()).prop_map(|(column, partial, drain)| Op::Rows { column, partial, drain }),
        2 => (prop::option::weighted(0.7, pointers()), partial(), [spare(), spare()])
            .prop_map(|(column, partial, spare)| Op::OnDevice { column, partial, spare }),
        2 => ask().prop_map(Op::HostAllocate),
        4 => (asks(), any::<(u8, bool)>()).prop_map(|(asks, (skipped, from_device))| Op::Upload { asks, skipped, from_device }),
        2 => (pointers(), pointers(), spare()).prop_map(|(first, second, cut)| Op::DrainTwo { first, second, cut }),
        1 => pointers().prop_map(Op::Discard),
        2 => ask().prop_map(Op::FillRoom),
        2 => Just(Op::SaveAndRestore),
        1 => partial().prop_map(|partial| Op::Drain { partial }),
        3 => prop_oneof![(0..160_u8).prop_map(Op::Grow), (0..100_u8).prop_map(Op::ShrinkTo)],
        1 => prop_oneof![Just(Op::Reset), Just(Op::SwitchStream)],
    ]
}

fn any_sequence_matches_the_map(backend: &Backend) {
    let cases = std::env::var("PROPTEST_CASES")
        .map_or(scaled(backend, 100, 60), |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(*SEED),
        failure_persistence: None,
        max_shrink_time: 60_000,
        ..Config::default()
    };
    let sequence = (0..HEAP_SIZES.len(), any::<u64>(), vec(op(), 1..24));
    let outcome = TestRunner::new(config).run(&sequence, |(heap, schedule, ops)| {
        let backend = Backend::choose(schedule).unwrap();
        let mut model = Model::for_sequences(&backend, heap);
        model.restart();
        // Compiling those kernels takes a GPU's driver a while.
        if ops.iter().any(|op| matches!(op, Op::Change { .. } | Op::Push { .. })) {
            model = model.with_resizing(&backend);
        }
        for op in &ops {
            model.apply(op);
            model.check();
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
