//! The error that a user reads: a cause and, where there is one, the next step.

use std::fmt::{self, Display};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub struct Problem {
    pub cause: String,
    pub next: Option<String>,
}

impl Problem {
    pub fn new(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self { cause: cause.into(), next: Some(next.into()) }
    }

    /// For a cause that is its own advice, or that has none.
    pub fn plain(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), next: None }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.next {
            Some(next) if self.cause.contains('\n') => write!(f, "{}\n{next}", self.cause.trim_end()),
            Some(next) => write!(f, "{}. {next}", self.cause.trim_end_matches('.')),
            None => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Problem {}

/// Says what was being done when a lower-level error came.
pub trait Context<T> {
    fn context(self, failed: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, failed: impl Display) -> Result<T> {
        self.map_err(|error| Problem::plain(format!("{failed}: {error}")))
    }
}
