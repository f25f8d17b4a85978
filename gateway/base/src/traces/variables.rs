//! Whose variables count: the home's, or those that the process was started with.

use clotho_shared::traces::{VARIABLE_PREFIX, endpoint};
use clotho_shared::variables::Environment;

#[derive(Default, PartialEq)]
pub(super) struct Variables {
    pub(super) values: Environment,
    /// There is a home and it names no endpoint, so any other may have been set for other programs.
    pub(super) is_inherited: bool,
}

impl Variables {
    /// The source that names the endpoint is the only one for headers, so one collector's key never goes to another.
    pub(super) fn choose(process: &Environment, home: Option<Environment>) -> Self {
        let Some(home) = home else { return Self { values: relevant(process).collect(), is_inherited: false } };
        if endpoint(&home).is_some() {
            return Self { values: relevant(&home).collect(), is_inherited: false };
        }
        let overrides = relevant(&home).filter(|(name, _)| !name.ends_with("_HEADERS"));
        Self { values: relevant(process).chain(overrides).collect(), is_inherited: true }
    }
}

fn relevant(env: &Environment) -> impl Iterator<Item = (&str, &str)> {
    env.iter().filter(|(name, _)| name.starts_with(VARIABLE_PREFIX))
}
