//! Finishes a string or a number, by a breadth-first search of the lexer's states. This is what meets
//! patterns, formats, lengths and bounds, none of which we have to understand.

use std::collections::{HashMap, VecDeque};

use llguidance::derivre::StateID;

use super::{Cursor, Move};
use crate::ban::Scanner;
use crate::json::{Mode, Place};
use crate::limits;

/// After this many nodes the search gives up on the shortest way and dives for any, as in a huge `enum`.
const NODES_BREADTH_FIRST: usize = 3_000;
const MOST_NODES: usize = NODES_BREADTH_FIRST + limits::ENDING_BYTES;
/// How many texts may reach one state of the lexer when the first may be banned further on.
const TEXTS_UNDER_BANS: usize = 16;

struct Node {
    state: StateID,
    place: Place,
    scanner: Scanner,
    /// The node before this one, and the byte between them.
    from: (usize, u8),
}

#[derive(Clone, Copy)]
struct Breadth {
    /// Whether escapes and other scripts are tried even where plain ASCII can go on.
    every_byte: bool,
    texts_per_state: usize,
    /// `-0` is no ending, and may take the one place in a state that `-1` leads to as well.
    without_minus_zero: bool,
}

impl Cursor<'_, '_> {
    /// The shortest ways to finish the string or number under the cursor, each as another of the lexemes
    /// that it could still be.
    pub(super) fn completions(&mut self, wanted: usize) -> Vec<Move> {
        let state = self.recognizer.lexer_state();
        let wanted = wanted.min(self.recognizer.lexer().possible_lexemes(state).iter().count());
        if let Some(known) = self.search.completions.get(&(state, wanted)).cloned()
            && known.iter().all(|completion| self.probe(completion).is_some())
        {
            return known;
        }

        // Of any n + 1 keys, one is new to an object that has n.
        let is_key = matches!(self.at.place.mode, Mode::Key(_));
        let for_keys = if is_key { self.at.place.keys as usize } else { 0 };
        let for_bans = if self.bans.covers_text() { TEXTS_UNDER_BANS } else { 1 };
        let mut widths = vec![1, for_keys + for_bans];
        widths.dedup();
        let breadth =
            |texts_per_state, every_byte| Breadth { every_byte, texts_per_state, without_minus_zero: false };
        let last_resort = (!self.schema.no_small_negatives && !self.at.place.mode.can_end())
            .then_some(Breadth { without_minus_zero: true, ..breadth(for_bans, true) });
        let usual = widths.into_iter().flat_map(|width| [breadth(width, false), breadth(width, true)]);
        for breadth in usual.chain(last_resort) {
            let mut found = self.search_lexeme(wanted, breadth);
            found.retain(|completion| self.probe(completion).is_some());
            if !found.is_empty() {
                self.search.completions.insert((state, wanted), found.clone());
                return found;
            }
        }
        Vec::new()
    }

    fn search_lexeme(&mut self, wanted: usize, breadth: Breadth) -> Vec<Move> {
        let (state, scanner) = (self.recognizer.lexer_state(), self.at.scanner.clone());
        let mut nodes = vec![Node { state, place: self.at.place, scanner, from: (0, 0) }];
        // For each state, what tells apart the texts that have reached it.
        let mut reached = HashMap::<StateID, Vec<u64>>::new();
        let mut found = Vec::new();
        let alphabet = self.search.alphabet.clone();
        let (plain, other): (Vec<u8>, Vec<u8>) =
            alphabet.iter().partition(|&&byte| byte < 0x7f && byte != b'\\');

        let mut frontier = VecDeque::from([0]);
        for expanded in 0..MOST_NODES {
            let is_diving = expanded >= NODES_BREADTH_FIRST;
            let next = if is_diving { frontier.pop_back() } else { frontier.pop_front() };
            let Some(next) = next.filter(|_| self.work_left > 0) else { break };
            let first_child = nodes.len();
            let mut can_go_on = false;
            for (index, &byte) in plain.iter().chain(&other).enumerate() {
                if index == plain.len() && can_go_on && !breadth.every_byte {
                    break;
                }
                let Some(state) = self.lex(nodes[next].state, byte) else { continue };
                can_go_on = true;
                let texts = reached.entry(state).or_default();
                if texts.len() == breadth.texts_per_state {
                    continue;
                }
                let Some(node) = self.child(&nodes[next], state, (next, byte)) else { continue };
                let text = node.scanner.fingerprint() ^ node.place.key.1;
                if texts.contains(&text) || (breadth.without_minus_zero && !node.place.mode.can_end()) {
                    continue;
                }
                texts.push(text);
                if !self.ends_lexeme(state) || !node.place.mode.can_end() {
                    nodes.push(node);
                    continue;
                }
                found.push(path(&nodes, node.from));
                if found.len() >= wanted {
                    return found;
                }
            }
            if is_diving {
                frontier.extend((first_child..nodes.len()).rev());
            } else {
                frontier.extend(first_child..nodes.len());
            }
        }
        found
    }

    fn child(&mut self, parent: &Node, state: StateID, from: (usize, u8)) -> Option<Node> {
        let place = self.search.document.step(parent.place, from.1)?;
        let mut scanner = parent.scanner.clone();
        scanner.push(self.bans, &[from.1]).ok()?;
        Some(Node { state, place, scanner, from })
    }
}

fn path(nodes: &[Node], last: (usize, u8)) -> Move {
    let steps = std::iter::successors(Some(last), |&(node, _)| (node > 0).then(|| nodes[node].from));
    let mut bytes: Move = steps.map(|(_, byte)| byte).collect();
    bytes.reverse();
    bytes
}
