//! From a child that runs a container to the two processes that are started for it.

use std::path::{Path, PathBuf};

use clotho_gateway_base::container::{self, Labelled};

use super::Child;

pub(crate) struct Container {
    pub(crate) server: Child,
    /// It runs the entry's program, so it has the server's variables, folder and sandbox.
    pub(crate) guard: Child,
}

impl Child {
    /// Each call gives the container a new label. `executable` is clotho's.
    pub(crate) fn as_container(&self, executable: &Path) -> Option<Container> {
        let (program, args) = match self {
            Self::Unconfined(line) => (&line.program, &line.args),
            Self::Confined(confined) => (&confined.plan.program, &confined.plan.args),
        };
        let Labelled { run_args, guard_args } = container::label(program, args)?;

        let mut guard = self.with_command(executable.into(), guard_args);
        if let Self::Confined(confined) = &mut guard
            && let Some(list) = &mut confined.plan.files
        {
            list.read.extend(executable.canonicalize());
        }
        Some(Container { server: self.with_command(program.clone(), run_args), guard })
    }

    fn with_command(&self, program: PathBuf, args: Vec<String>) -> Self {
        let mut child = self.clone();
        match &mut child {
            Self::Unconfined(line) => (line.program, line.args) = (program, args),
            Self::Confined(confined) => (confined.plan.program, confined.plan.args) = (program, args),
        }
        child
    }
}
