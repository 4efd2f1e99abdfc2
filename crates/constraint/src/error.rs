use pellucid_problem::Problem;

/// Why a constraint or a ban list was refused, or why one reply failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The schema, grammar, regex or list of choices is wrong, or cannot be enforced.
    #[error("{0}")]
    Constraint(Problem),
    /// A ban is wrong, or cannot be enforced.
    #[error("{message}")]
    Ban {
        /// The request field at fault: `ban`, `ban_regex` or `ban_token_ids`.
        field: &'static str,
        /// The cause and the way out.
        message: Problem,
    },
    /// A reply under way cannot go on. No other reply is affected.
    #[error("the constraint failed in mid-reply: {0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn constraint(problem: impl Into<Problem>) -> Self {
        Self::Constraint(problem.into())
    }

    pub(crate) fn refusal(text: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Constraint(Problem::new(text).remedy(remedy))
    }

    /// A parser that breaks while it is being tried out is a refusal, not a failed reply.
    pub(crate) fn before_reply(self) -> Self {
        match self {
            Self::Failed(reason) => Self::constraint(format!("the constraint cannot be used: {reason}")),
            other => other,
        }
    }

    pub(crate) fn ban(field: &'static str, problem: impl Into<Problem>) -> Self {
        Self::Ban { field, message: problem.into() }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Constraint(problem) | Error::Ban { message: problem, .. } => problem,
            Error::Failed(_) => Self::new(error.to_string()),
        }
    }
}
