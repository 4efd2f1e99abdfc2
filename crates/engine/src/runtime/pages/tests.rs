use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Stands in for the model's memory: a slot holds the whole prefix that it was computed from.
#[derive(Default)]
struct Memory(BTreeMap<PageId, BTreeMap<usize, Vec<u32>>>);

impl Memory {
    /// Computes what `table` lacks of `tokens`, and returns how many positions that was.
    fn compute(&mut self, pages: &mut Pages, table: &mut Table, tokens: &[u32]) -> Option<usize> {
        pages.seek(table, tokens);
        let fits = pages.reserve(table, tokens.len());
        for op in pages.take_ops() {
            match op {
                PageOp::Copy { from, to } => self.0.insert(to, self.0[&from].clone()),
                PageOp::Release(id) => self.0.remove(&id),
            };
        }
        let start = fits.then_some(table.len())?;
        for position in start..tokens.len() {
            let page = self.0.entry(table.pages[position / PAGE_TOKENS]).or_default();
            page.insert(position % PAGE_TOKENS, tokens[..=position].to_vec());
        }
        pages.record(table, &tokens[start..]);
        Some(tokens.len() - start)
    }

    fn holds(&self, table: &Table) -> bool {
        (0..table.len()).all(|position| {
            self.0[&table.pages[position / PAGE_TOKENS]][&(position % PAGE_TOKENS)]
                == table.tokens[..=position]
        })
    }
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
    let (mut pages, mut memory) = (Pages::new(10, 10), Memory::default());
    assert_eq!(run(&mut pages, &mut memory, 0..150), 150);
    assert_eq!(run(&mut pages, &mut memory, (0..100).chain(500..510)), 10);
    assert_eq!(run(&mut pages, &mut memory, 0..151), 1);
}

#[test]
fn the_oldest_prefix_is_evicted_from_its_end() {
    let (mut pages, mut memory) = (Pages::new(4, 4), Memory::default());
    run(&mut pages, &mut memory, 0..128);
    run(&mut pages, &mut memory, 1000..1128);
    run(&mut pages, &mut memory, 2000..2064);
    assert_eq!(pages.peek(&Vec::from_iter(0..128)).0, 64);
    assert_eq!(pages.peek(&Vec::from_iter(1000..1128)).0, 128);
}

#[test]
fn idle_pages_stay_within_their_limit_except_for_the_latest_sequence() {
    let (mut pages, mut memory) = (Pages::new(100, 2), Memory::default());
    run(&mut pages, &mut memory, 0..320);
    assert_eq!(pages.idle(), 5);
    run(&mut pages, &mut memory, 1000..1010);
    assert_eq!(pages.idle(), 2);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn tables_always_hold_their_own_prefix(
        capacity in 3..12usize,
        moves in prop::collection::vec((0..3usize, 0..3usize, 0..200usize, 0..2u32, 0..90usize, 0..4), 1..40),
    ) {
        let (mut pages, mut memory) = (Pages::new(capacity, 3), Memory::default());
        let mut tables: [Table; 3] = Default::default();
        for (which, like, keep, token, count, release) in moves {
            let mut tokens: Vec<u32> = tables[like].tokens.iter().copied().take(keep).collect();
            tokens.extend(std::iter::repeat_n(token, count));
            memory.compute(&mut pages, &mut tables[which], &tokens);
            if release == 0 {
                pages.release(&mut tables[which]);
                pages.trim();
            }
            prop_assert!(tables.iter().all(|table| memory.holds(table)));
            prop_assert!(memory.0.len() <= capacity);
        }
        tables.iter_mut().for_each(|table| pages.release(table));
        prop_assert_eq!(pages.held(), 0);
    }
}
