//! The engine's loop in miniature, and fake models to put in it.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use pellucid_constraint::{
    BanList, BanSpec, Compiler, Constraint, Error, Guard, Masks, Options, Spec, Verdict,
};
use pellucid_text::Tokenizer;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::Value;

/// GPT-2's vocabulary.
pub static GPT2: LazyLock<World> = LazyLock::new(|| {
    let bpe = tiktoken_rs::r50k_base().unwrap();
    World::new((0..50256).map(|id| bpe.decode_bytes(&[id]).unwrap()).collect())
});

/// One token for each byte.
pub static BYTES: LazyLock<World> = LazyLock::new(|| World::with_words(&[]));

/// A vocabulary and its compiler. After the text tokens come two EOS ids and another control token.
pub struct World {
    pub tokenizer: Arc<Tokenizer>,
    pub compiler: Compiler,
    pub eos: [u32; 2],
    pub control: u32,
    /// The tokens that have no letters, or only one byte.
    structural: Vec<u32>,
    quote: u32,
}

impl World {
    pub fn new(tokens: Vec<Vec<u8>>) -> Self {
        let count = tokens.len() as u32;
        let is_structural = |token: &[u8]| {
            token.len() == 1 || !token.iter().any(u8::is_ascii_alphanumeric) && token.is_ascii()
        };
        let structural = (0..count).filter(|&id| is_structural(&tokens[id as usize])).collect();
        let quote = tokens.iter().position(|token| token == b"\"").unwrap() as u32;
        let tokenizer = Arc::new(Tokenizer::from_tokens(tokens, &["<|end|>", "<|turn|>", "<|pad|>"]));
        let eos = [count, count + 1];
        Self {
            compiler: Compiler::new(Arc::clone(&tokenizer), &eos),
            tokenizer,
            eos,
            control: count + 2,
            structural,
            quote,
        }
    }

    /// The 256 bytes, and then `words`.
    pub fn with_words(words: &[&[u8]]) -> Self {
        Self::new((0..=255).map(|byte| vec![byte]).chain(words.iter().map(|word| word.to_vec())).collect())
    }

    pub fn token(&self, text: &str) -> u32 {
        let tokens = self.tokenizer.encode_exact(text.as_bytes());
        assert_eq!(tokens.len(), 1, "{text:?} is not one token");
        tokens[0]
    }

    pub fn bytes(&self, tokens: &[u32]) -> Vec<u8> {
        tokens.iter().flat_map(|&token| self.tokenizer.reply_bytes(token)).copied().collect()
    }

    /// Compiles a constraint under which an object may have any key that its schema allows.
    pub fn compile(&self, spec: &Spec) -> Result<Arc<Constraint>, Error> {
        self.compiler.compile(spec, Options { extra_keys: true, ..Options::default() })
    }

    pub fn guard(&self, spec: Option<&Spec>, bans: &BanSpec) -> Guard {
        let mut guard = self.compiler.guard(&[Arc::new(BanList::new(bans).unwrap())]).unwrap();
        if let Some(spec) = spec {
            guard.constrain(&self.compile(spec).unwrap()).unwrap();
        }
        guard
    }

    pub fn constrained(&self, spec: &Spec) -> Guard {
        self.guard(Some(spec), &BanSpec::default())
    }

    pub fn refusal(&self, spec: &Spec) -> String {
        self.compile(spec).expect_err("the constraint is refused").to_string()
    }

    /// Whether the constraint lets `text` through as a whole reply.
    pub fn admits(&self, spec: &Spec, text: &str) -> bool {
        self.passes(self.constrained(spec), text)
    }

    /// A guard under `schema` as a request has it by default, and the budget that it needs.
    pub fn under_schema(&self, schema: &Value, bans: &BanSpec) -> Result<(Guard, Option<usize>), Error> {
        let constraint = self.compiler.compile(&Spec::JsonSchema(schema.clone()), Options::default())?;
        let mut guard = self.guard(None, bans);
        let needed = guard.tokens_needed(&constraint)?;
        guard.constrain(&constraint)?;
        Ok((guard, needed))
    }

    pub fn passes(&self, mut guard: Guard, text: &str) -> bool {
        let tokens = self.tokenizer.encode_exact(text.as_bytes());
        tokens.into_iter().chain([self.eos[0]]).all(|token| take(&mut guard, token))
            && guard.finish(0).unwrap() == Verdict::Accepted
    }

    /// Runs one reply to its end, and checks that released tokens never change.
    pub fn run(&self, mut guard: Guard, budget: usize, mut model: impl FnMut(&Draw) -> Option<u32>) -> Reply {
        let mut tokens = Vec::new();
        let mut released = Vec::new();
        for draws in 1..200_000 {
            let (left, attempt) = (budget - tokens.len(), guard.attempt());
            let masks = guard.masks(left).unwrap();
            let token = model(&Draw { world: self, masks: &masks, tokens: &tokens, attempt });
            assert!(token.is_none_or(|token| masks.allows(token)));
            let mut verdict = match token {
                Some(token) => guard.offer(token, left).unwrap(),
                None => guard.back_off().unwrap(),
            };
            let mut is_over = false;
            if verdict == Verdict::Accepted {
                tokens.extend(token);
                if self.eos.contains(&token.unwrap())
                    || tokens.len() == budget
                    || guard.is_complete().unwrap()
                {
                    verdict = guard.finish(0).unwrap();
                    is_over = verdict == Verdict::Accepted;
                }
            }
            if let Verdict::Rewind { keep } | Verdict::DeadEnd { keep } = verdict {
                tokens.truncate(keep);
            }
            assert_eq!(guard.len(), tokens.len());
            assert!(tokens.starts_with(&released), "released text was taken back");
            released = tokens[..guard.release()].to_vec();

            let dead_end = matches!(verdict, Verdict::DeadEnd { .. });
            if is_over || dead_end {
                assert_eq!(released, tokens);
                let text = String::from_utf8_lossy(&self.bytes(&tokens)).into_owned();
                return Reply { text, tokens, dead_end, draws, guard };
            }
        }
        panic!("the reply did not end");
    }
}

/// Offers a token if the masks allow it, with no end to the budget in sight.
pub fn take(guard: &mut Guard, token: u32) -> bool {
    const PLENTY: usize = 100_000;
    guard.masks(PLENTY).unwrap().allows(token) && guard.offer(token, PLENTY).unwrap() == Verdict::Accepted
}

pub struct Reply {
    pub text: String,
    pub tokens: Vec<u32>,
    pub dead_end: bool,
    pub draws: usize,
    pub guard: Guard,
}

/// What a fake model sees.
pub struct Draw<'a> {
    pub world: &'a World,
    pub masks: &'a Masks,
    pub tokens: &'a [u32],
    pub attempt: u32,
}

impl Draw<'_> {
    pub fn text(&self) -> Vec<u8> {
        self.world.bytes(self.tokens)
    }

    /// The first of `tokens` that is allowed.
    pub fn first_of(&self, tokens: impl IntoIterator<Item = u32>) -> Option<u32> {
        tokens.into_iter().find(|&token| self.masks.allows(token))
    }

    /// Any allowed token, each as likely as the next, which is what random logits come to.
    pub fn uniform(&self, random: &mut Random) -> Option<u32> {
        let size = self.world.tokenizer.vocab_size();
        let lucky = self.first_of((0..16).map(|_| random.below(size) as u32));
        lucky.or_else(|| {
            let masks = [&self.masks.closing, &self.masks.constraint, &self.masks.bans].map(Option::as_deref);
            let words = masks.into_iter().flatten().next()?.iter().zip(0..).filter(|&(&word, _)| word != 0);
            let near = words.flat_map(|(_, index)| index * 32..index * 32 + 32);
            random.pick(&near.filter(|&token| self.masks.allows(token)).collect::<Vec<_>>())
        })
    }

    /// Mostly punctuation and single bytes. Uniform draws rarely get out of the first string.
    pub fn restless(&self, random: &mut Random) -> Option<u32> {
        let quote = self.first_of([self.world.quote]).filter(|_| random.below(4) == 0);
        let structural = (0..400).filter_map(|_| random.pick(&self.world.structural));
        quote.or(self.first_of(structural)).or_else(|| self.uniform(random))
    }

    /// The longest allowed token that keeps to one of `scripts`, the earlier scripts first; then EOS.
    pub fn following(&self, scripts: &[&str]) -> Option<u32> {
        let text = self.text();
        let rests = scripts.iter().filter_map(|script| script.as_bytes().strip_prefix(&text[..]));
        let next = rests.map(|rest| self.world.tokenizer.encode_exact(rest).first().copied());
        self.first_of(next.map(|token| token.unwrap_or(self.world.eos[0])))
    }
}

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.0.next_u64() % end as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.below(items.len())])
    }
}

pub fn banning(strings: &[&str], regexes: &[&str]) -> BanSpec {
    BanSpec { strings: owned(strings), regexes: owned(regexes), ..BanSpec::default() }
}

pub fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

/// A path in the public test data, which is not part of the repository.
pub fn public_data(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("PELLUCID_TEST_DATA").expect("PELLUCID_TEST_DATA is set")).join(name)
}

/// Schemas of JSONSchemaBench, with their names.
pub fn real_schemas(file: &str) -> Vec<(String, Value)> {
    let lines = std::fs::read_to_string(public_data(file)).unwrap();
    let rows = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    rows.map(|row| (row["name"].as_str().unwrap().to_owned(), row["schema"].clone())).collect()
}
