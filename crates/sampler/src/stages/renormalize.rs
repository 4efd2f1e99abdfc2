use super::{Context, Rule};
use crate::{Candidates, SampleError};

/// Makes the candidates' probabilities sum to 1 again.
///
/// Of the built-in stages only top-p can tell: the others look at ranks or ratios, or renormalize for themselves.
pub struct Renormalize;

impl Rule for Renormalize {
    fn apply(&self, candidates: &mut Candidates, _: &mut Context) -> Result<(), SampleError> {
        candidates.mass = 1.0;
        Ok(())
    }
}
