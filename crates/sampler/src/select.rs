//! Finding the head of a row without sorting it.

use crate::softmax::REMOVED;

/// How many logits are tested at once. Most chunks of a row hold nothing of interest.
const CHUNK: usize = 32;

/// A slot's place in line: a higher score first, then a lower slot. No two are equal, so a selection has one
/// answer whatever algorithm finds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank(u64);

impl Rank {
    pub fn new(score: f32, slot: u32) -> Self {
        // Adding zero makes -0 equal to 0.
        let bits = (score + 0.0).to_bits();
        let descending = if bits >> 31 == 0 { bits ^ 0x7fff_ffff } else { bits };
        Self(u64::from(descending) << 32 | u64::from(slot))
    }

    pub fn slot(self) -> u32 {
        self.0 as u32
    }
}

/// Counts without stopping early, which lets it vectorise.
pub(crate) fn count(logits: &[f32], test: impl Fn(f32) -> bool) -> usize {
    logits.iter().map(|&logit| u32::from(test(logit))).sum::<u32>() as usize
}

fn any_reaches(chunk: &[f32], floor: f32) -> bool {
    chunk.iter().fold(false, |found, &logit| found | (logit >= floor))
}

/// Sets `slots` to those of the candidates at or above `floor`, ascending.
pub(crate) fn at_least(logits: &[f32], floor: f32, slots: &mut Vec<u32>) {
    let floor = floor.max(f32::MIN);
    slots.clear();
    let mut gather = |chunk: &[f32], start: usize| {
        let (mut found, mut len) = ([0; CHUNK], 0);
        for (slot, &logit) in (start as u32..).zip(chunk) {
            found[len % CHUNK] = slot;
            len += usize::from(logit >= floor);
        }
        slots.extend_from_slice(&found[..len]);
    };
    let (chunks, rest) = logits.as_chunks::<CHUNK>();
    for (index, chunk) in chunks.iter().enumerate().filter(|(_, chunk)| any_reaches(*chunk, floor)) {
        gather(chunk, index * CHUNK);
    }
    gather(rest, chunks.len() * CHUNK);
}

/// Sets `head` to the `k` likeliest candidates, or all if there are fewer, in no particular order.
///
/// Whenever `head` has doubled it is cut back, which raises the floor for the rest of the row.
pub(crate) fn likeliest(logits: &[f32], k: usize, head: &mut Vec<Rank>) {
    head.clear();
    if k == 0 {
        return;
    }
    let cut = |head: &mut Vec<Rank>| {
        let last = *head.select_nth_unstable(k - 1).1;
        head.truncate(k);
        logits[last.slot() as usize]
    };
    let gather = |head: &mut Vec<Rank>, chunk: &[f32], start: usize, floor: f32| {
        let above = (start as u32..).zip(chunk).filter(|&(_, &logit)| logit >= floor);
        head.extend(above.map(|(slot, &logit)| Rank::new(logit, slot)));
    };
    let mut floor = REMOVED.next_up();
    let (chunks, rest) = logits.as_chunks::<CHUNK>();
    for (index, chunk) in chunks.iter().enumerate() {
        if any_reaches(chunk, floor) {
            gather(head, chunk, index * CHUNK, floor);
            if head.len() / 2 >= k {
                // A later tie loses to the lower slot.
                floor = cut(head).next_up();
            }
        }
    }
    gather(head, rest, chunks.len() * CHUNK, floor);
    if head.len() > k {
        cut(head);
    }
}

/// The slots and logits of the `k` likeliest candidates, likeliest first.
pub(crate) fn ranked(logits: &[f32], k: usize, head: &mut Vec<Rank>) -> Vec<(u32, f32)> {
    likeliest(logits, k, head);
    head.sort_unstable();
    head.iter().map(|rank| (rank.slot(), logits[rank.slot() as usize])).collect()
}

/// A weight in fixed point, so that a sum does not depend on the order in which selection leaves its terms.
pub(crate) fn fixed(weight: f64) -> u64 {
    (weight * (1u64 << 40) as f64) as i64 as u64
}

/// Going down the line, the rank at which the masses add up to `target`; `None` if they never do.
///
/// Each round splits the line at its median and drops one half, so the time is linear.
pub(crate) fn reach(mut line: &mut [(Rank, u64)], mut target: u64) -> Option<Rank> {
    let sum = |part: &[(Rank, u64)]| part.iter().map(|&(_, mass)| mass).sum::<u64>();
    if line.is_empty() || sum(line) < target {
        return None;
    }
    while line.len() > 1 {
        let middle = line.len() / 2;
        line.select_nth_unstable_by_key(middle, |&(rank, _)| rank);
        let (front, back) = line.split_at_mut(middle);
        let mass = sum(front);
        (line, target) = if mass >= target { (front, target) } else { (back, target - mass) };
    }
    Some(line[0].0)
}
