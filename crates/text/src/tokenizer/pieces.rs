//! Encodes a long text in overlapping pieces, because encoding takes a hundred times a text's size in memory.
//!
//! A cut changes only the tokens near it. So two pieces are joined in the middle of their overlap, and only where
//! both give the tokens that the overlap gives alone. Where they do not, the piece grows until they do.

use super::Tokenizer;

/// The sizes of a piece and of an overlap, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Pieces {
    pub length: usize,
    pub overlap: usize,
}

/// In a run of one character the tokens depend on where counting starts, so the overlap's start is tried at so many places.
const STARTS_TRIED: usize = 128;

impl Pieces {
    pub const USUAL: Self = Self { length: 128 << 10, overlap: 2 << 10 };

    /// Appends the tokens of `text`, which has no added token in it.
    pub fn encode(self, tokenizer: &Tokenizer, text: &str, first: bool, ids: &mut Vec<u32>) {
        let encode = |start: usize, end: usize| {
            let mut ids = Vec::new();
            tokenizer.encode_piece(&text[start..end], first && start == 0, &mut ids);
            ids
        };
        let after = |start: usize, length: usize| text.ceil_char_boundary(start + length);
        // The piece, and how many of its first tokens the one before it has given already.
        let (mut start, mut end, mut given) = (0, after(0, self.length), 0);
        let mut piece = encode(start, end);
        while end < text.len() {
            let starts = (0..STARTS_TRIED).map(|shift| end.saturating_sub(self.overlap + shift));
            let mut starts =
                starts.filter(|&at| at > start && text.is_char_boundary(at) && self.may_cut(text, end));
            let joint = starts.find_map(|next_start| {
                let overlap = encode(next_start, end);
                let (third, two_thirds) = (overlap.len() / 3, 2 * overlap.len() / 3);
                let middle = (piece.len() + overlap.len() / 2).checked_sub(overlap.len())?;
                if third == 0 || middle < given || !piece.ends_with(&overlap[third..]) {
                    return None;
                }
                let next = encode(next_start, after(next_start, self.length));
                next.starts_with(&overlap[..two_thirds]).then_some((
                    middle,
                    next_start,
                    next,
                    overlap.len() / 2,
                ))
            });
            if let Some((middle, next_start, next, skipped)) = joint {
                ids.extend(&piece[given..middle]);
                (start, end, piece, given) = (next_start, after(next_start, self.length), next, skipped);
            } else {
                end = after(end, end - start);
                piece = encode(start, end);
            }
        }
        ids.extend(&piece[given..]);
    }

    /// Whitespace is split at its last line break, however far on that is. So a long run of it is not cut before one.
    fn may_cut(self, text: &str, at: usize) -> bool {
        let (is_break, is_blank) = (|it| matches!(it, '\n' | '\r'), char::is_whitespace);
        let before = &text[text.floor_char_boundary(at.saturating_sub(self.overlap / 4))..at];
        before.contains(|it| is_break(it) || !is_blank(it))
            || !text[at..].chars().take_while(|&it| is_blank(it)).any(is_break)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn pieces_give_the_ids_of_the_whole_text() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let prose = std::fs::read_to_string(root.join("../../fixtures/prose.txt")).unwrap();
        let runs = ["a", " ", "\n", "1", "the", "é", "e\u{301}", "中", "🦀", " \n", "\t", "'s", "!"];
        let mut state = 7_u64;
        let mut below = |limit: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) as usize % limit
        };
        let files =
            std::fs::read_dir(root.join("tests/data/tokenizers")).unwrap().map(|it| it.unwrap().path());
        let files: Vec<_> =
            files.chain([root.join("../../fixtures/models/tiny-chat/tokenizer.json")]).collect();
        assert!(files.len() > 3);
        for file in files {
            let tokenizer =
                Tokenizer::from_json(&std::fs::read_to_string(&file).unwrap(), &().into()).unwrap();
            for round in 0..12 {
                let part = |_| match below(3) {
                    0 => prose[prose.ceil_char_boundary(below(prose.len()))..].to_owned(),
                    _ => runs[below(runs.len())].repeat(1 << below(12)),
                };
                let text: String = (0..8).map(part).collect();
                let (mut whole, mut joined) = (Vec::new(), Vec::new());
                tokenizer.encode_piece(&text, round % 2 == 0, &mut whole);
                Pieces { length: 1024, overlap: 256 }.encode(&tokenizer, &text, round % 2 == 0, &mut joined);
                assert!(whole == joined, "{} in round {round}", file.display());
            }
        }
    }
}
