use pellucid_sampler::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

/// One position and its settings, with short ways to sample it.
#[derive(Clone, Debug)]
pub struct Case<'a> {
    pub logits: Vec<f32>,
    pub settings: Settings,
    pub vocabulary: Vocabulary,
    pub prompt: Vec<u32>,
    pub output: Vec<u32>,
    pub masks: Vec<Mask<'a>>,
    pub custom: Vec<CustomStage>,
    pub key: DrawKey,
}

impl<'a> Case<'a> {
    pub fn new(logits: &[f32], settings: Value) -> Self {
        Self {
            logits: logits.to_vec(),
            settings: crate::json::settings_of(&settings),
            vocabulary: Vocabulary::new(logits.iter().map(|_| "x")),
            prompt: Vec::new(),
            output: Vec::new(),
            masks: Vec::new(),
            custom: Vec::new(),
            key: DrawKey::default(),
        }
    }

    /// The logits are the logarithms of `weights`.
    pub fn weighted(weights: &[f64], settings: Value) -> Self {
        Self::new(&weights.iter().map(|&weight| libm::log(weight) as f32).collect::<Vec<_>>(), settings)
    }

    pub fn after(self, prompt: &[u32], output: &[u32]) -> Self {
        Self { prompt: prompt.to_vec(), output: output.to_vec(), ..self }
    }

    pub fn mask(mut self, name: &'a str, rule: MaskRule, numbers: &[u32]) -> Self {
        self.masks.push(Mask { name, rule, numbers: numbers.to_vec() });
        self
    }

    pub fn stage(
        mut self,
        name: &str,
        stage: impl Fn(&mut Candidates, &History) -> Result<(), StageError> + Send + Sync + 'static,
    ) -> Self {
        self.custom.push(CustomStage::new(name, stage));
        self
    }

    pub fn sampler(&self) -> Result<Sampler, SettingsError> {
        Sampler::new(&self.settings, &self.vocabulary, &self.custom)
    }

    pub fn sample_in(&self, wanted: Wanted, scratch: &mut Scratch) -> Result<Option<Sample>, SampleError> {
        let tokens = [&self.prompt[..], &self.output].concat();
        let history = History::new(&tokens, self.prompt.len());
        let position = Position { logits: &self.logits, history, masks: &self.masks, key: self.key };
        self.sampler().unwrap().sample(&position, wanted, scratch)
    }

    /// With everything reported, for every token.
    pub fn sample(&self) -> Result<Option<Sample>, SampleError> {
        let wanted = Wanted { logprobs: Some(2), confidence: Some(1), trace: Some(usize::MAX) };
        self.sample_in(wanted, &mut Scratch::default())
    }

    pub fn step(&self) -> Step {
        self.sample().unwrap().unwrap().step.unwrap()
    }

    /// The ids that survive, ascending.
    pub fn kept(&self) -> Vec<u32> {
        let candidates = self.step().candidates;
        let mut ids: Vec<_> = candidates.iter().filter(|c| c.removed_by.is_none()).map(|c| c.id).collect();
        ids.sort_unstable();
        ids
    }

    /// The final probabilities, by id.
    pub fn probabilities(&self) -> Vec<f64> {
        let mut probabilities = vec![0.0; self.logits.len()];
        self.step().candidates.iter().for_each(|c| probabilities[c.id as usize] = c.final_probability);
        probabilities
    }

    pub fn stage_names(&self) -> Vec<String> {
        self.step().stages.into_iter().map(|stage| stage.name).collect()
    }
}

#[track_caller]
pub fn assert_near(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= tolerance, "at {index}: {actual} is not {expected}");
    }
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
