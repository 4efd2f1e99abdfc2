//! Why a model cannot be loaded.

use pellucid_problem::Problem;

/// Why a model cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    /// Its files cannot be read.
    #[error(transparent)]
    Checkpoint(#[from] pellucid_checkpoint::Error),
    /// It is inconsistent, unsupported or too large.
    #[error(transparent)]
    Model(Problem),
    /// An option is out of range, or does not suit it.
    #[error(transparent)]
    Options(Problem),
}

pub(crate) type Result<T> = std::result::Result<T, ModelError>;

impl ModelError {
    pub(crate) fn unsupported(what: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Model(Problem::new(what.into() + " is not supported").remedy(remedy))
    }

    pub(crate) fn config(fault: impl AsRef<str>) -> Self {
        Self::Model(format!("the model's configuration is invalid: {}", fault.as_ref()).into())
    }

    pub(crate) fn mismatch(fault: String) -> Self {
        let problem = Problem::new(format!("the weights do not match the configuration: {fault}"));
        Self::Model(problem.remedy("check that both come from the same model"))
    }
}
