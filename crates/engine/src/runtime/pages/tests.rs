use std::collections::BTreeSet;

use pellucid_model::{Edit, Intervention, Site};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Stands in for the model's memory: a slot holds the whole prefix that it was computed from.
#[derive(Default)]
struct Memory {
    pages: BTreeMap<PageId, BTreeMap<usize, Vec<u32>>>,
    /// The pages whose window parts are whole.
    windows: BTreeSet<PageId>,
}

impl Memory {
    /// Computes what `table` lacks of `tokens`, a pass at a time, and returns how many positions that was.
    fn compute(&mut self, pages: &mut Pages, table: &mut Table, tokens: &[u32]) -> Option<usize> {
        pages.seek(table, tokens);
        let first = table.len();
        loop {
            let fits = pages.reserve(table, tokens.len());
            self.update(pages);
            let (start, end) = (fits.then_some(table.len())?, tokens.len().min(table.len() + 90));
            if start == end {
                return Some(end - first);
            }
            assert!(self.holds(table, pages.footprint));
            for position in start..end {
                let (id, slot) = (table.pages[position / PAGE_TOKENS], position % PAGE_TOKENS);
                self.pages.entry(id).or_default().insert(slot, computed(table, &tokens[..=position]));
                self.windows.extend((slot == 0).then_some(id));
            }
            pages.record(table, &tokens[start..end]);
        }
    }

    fn update(&mut self, pages: &mut Pages) {
        for op in pages.take_ops() {
            match op {
                PageOp::Copy { from, to } => {
                    assert!(self.windows.contains(&from));
                    self.pages.insert(to, self.pages[&from].clone());
                    self.windows.insert(to)
                }
                PageOp::Release(id) => self.pages.remove(&id).is_some() & self.windows.remove(&id),
                PageOp::ReleaseWindow(id) => self.windows.remove(&id),
            };
        }
    }

    fn holds(&self, table: &Table, footprint: Footprint) -> bool {
        (0..table.len()).all(|position| {
            let id = table.pages[position / PAGE_TOKENS];
            self.pages[&id][&(position % PAGE_TOKENS)] == computed(table, &table.tokens[..=position])
                && (position + footprint.window <= table.len() || self.windows.contains(&id))
        })
    }
}

/// A variant that starts at `from`.
fn variant(from: usize) -> Variant {
    let edit = Edit {
        layer: 0,
        site: Site::Residual,
        columns: 0..0,
        positions: from..usize::MAX,
        scale: 0.0,
        add: None,
    };
    Variant::of(Some(&Intervention::new(None, vec![edit], from as u128 + 1)))
}

const STARTS: [usize; 3] = [0, 64, 100];

/// What a prefix's last slot depends on: its tokens, and any variant that has started by then.
fn computed(table: &Table, tokens: &[u32]) -> Vec<u32> {
    let started = STARTS.into_iter().find(|&from| table.variant == variant(from) && from < tokens.len());
    tokens.iter().copied().chain(started.map(|from| from as u32 + 10_000)).collect()
}

fn run(pages: &mut Pages, memory: &mut Memory, tokens: impl IntoIterator<Item = u32>) -> usize {
    let mut table = Table::default();
    let computed = memory.compute(pages, &mut table, &Vec::from_iter(tokens));
    pages.release(&mut table);
    pages.trim();
    computed.expect("the tokens fit")
}

#[test]
fn a_prefix_is_reused_down_to_the_token() {
    let (mut pages, mut memory) = (Pages::new(10, 10, Footprint::default()), Memory::default());
    assert_eq!(run(&mut pages, &mut memory, 0..150), 150);
    assert_eq!(run(&mut pages, &mut memory, (0..100).chain(500..510)), 10);
    assert_eq!(run(&mut pages, &mut memory, 0..151), 1);
}

#[test]
fn the_oldest_prefix_is_evicted_from_its_end() {
    let (mut pages, mut memory) = (Pages::new(4, 4, Footprint::default()), Memory::default());
    run(&mut pages, &mut memory, 0..128);
    run(&mut pages, &mut memory, 1000..1128);
    run(&mut pages, &mut memory, 2000..2064);
    assert_eq!(pages.peek(Variant::default(), &Vec::from_iter(0..128)).0, 64);
    assert_eq!(pages.peek(Variant::default(), &Vec::from_iter(1000..1128)).0, 128);
}

#[test]
fn idle_pages_stay_within_their_limit_except_for_the_latest_sequence() {
    let (mut pages, mut memory) = (Pages::new(100, 2, Footprint::default()), Memory::default());
    run(&mut pages, &mut memory, 0..320);
    assert_eq!(pages.idle(), 5);
    run(&mut pages, &mut memory, 1000..1010);
    assert_eq!(pages.idle(), 2);
}

#[test]
fn window_parts_that_have_been_passed_are_kept_while_there_is_room_and_are_the_first_to_go() {
    let footprint = Footprint { page: 10, window_part: 9, window: 64, ahead: 90 };
    let (mut pages, mut memory) = (Pages::new(8, 100, footprint), Memory::default());
    run(&mut pages, &mut memory, 0..400);
    assert_eq!(pages.peek(Variant::default(), &Vec::from_iter(0..100)).0, 100);

    // This has more pages than would fit whole.
    assert_eq!(run(&mut pages, &mut memory, 1000..2000), 1000);
    assert_eq!(pages.peek(Variant::default(), &Vec::from_iter(0..100)).0, 0);
    assert_eq!(pages.peek(Variant::default(), &Vec::from_iter(0..400)).0, 400);
    assert_eq!(run(&mut pages, &mut memory, 1000..2010), 10);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn tables_always_hold_their_own_prefix(
        capacity in 3..12usize,
        window in prop::option::weighted(0.7, (1..100usize, 1..=4usize)),
        starts in prop::array::uniform3(prop::option::of(prop::sample::select(&STARTS[..]))),
        moves in prop::collection::vec((0..3usize, 0..3usize, 0..400usize, 0..2u32, 0..90usize, 0..4), 1..40),
    ) {
        let footprint = window.map_or(Footprint::default(), |(window, window_part)| Footprint { page: 4, window_part, window, ahead: 90 });
        let (mut pages, mut memory) = (Pages::new(capacity, 3, footprint), Memory::default());
        let mut tables = starts.map(|from| Table::new(from.map(variant).unwrap_or_default()));
        for (which, like, keep, token, count, release) in moves {
            let mut tokens: Vec<u32> = tables[like].tokens.iter().copied().take(keep).collect();
            tokens.extend(std::iter::repeat_n(token, count));
            memory.compute(&mut pages, &mut tables[which], &tokens);
            if release == 0 {
                pages.release(&mut tables[which]);
                pages.trim();
            }
            prop_assert!(tables.iter().all(|table| memory.holds(table, footprint)));
            prop_assert!(memory.pages.len() * footprint.global_part() + memory.windows.len() * footprint.window_part <= capacity * footprint.page);
        }
        tables.iter_mut().for_each(|table| pages.release(table));
        prop_assert_eq!(pages.held(), 0);
    }
}
