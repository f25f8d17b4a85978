//! A workflow, with the files and the other workflows that it names.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clotho_gateway_core::Session;
use clotho_shared::yaml::{self, Findings};
use clotho_shared::{UsageError, bail_usage, files};

use super::check::check;
use super::document::{Document, Text};

const MAX_SIZE: usize = 1 << 20;
const MAX_INCLUDE_DEPTH: usize = 5;
/// Includes can fan out at every level.
const MAX_FILES: usize = 1000;

pub(crate) struct Workflow {
    pub path: PathBuf,
    pub warnings: Vec<String>,
    pub(super) document: Document,
    /// Both are under the names that the document has for them.
    pub(super) included: HashMap<String, Self>,
    attachments: HashMap<String, String>,
}

impl Workflow {
    /// Reads and checks the document alone.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text = files::read_text_or_pipe(path)?;
        Self::parse(path, &text.ok_or_else(|| UsageError(format!("{}: no such workflow file", path.display())))?)
    }

    pub(super) fn parse(path: &Path, text: &str) -> Result<Self> {
        if text.len() > MAX_SIZE {
            bail_usage!("{}: larger than the limit of {} MiB", path.display(), MAX_SIZE >> 20);
        }
        let document = yaml::parse(path, text)?;
        let warnings = check(path, &document)?;
        Ok(Self { path: path.into(), warnings, document, included: HashMap::new(), attachments: HashMap::new() })
    }

    /// Reads everything that it names, so that a run does not stop halfway for want of a file.
    pub(super) fn with_files(self, session: &Session) -> Result<Self> {
        self.gather(session, &[], &mut 0)
    }

    pub(crate) fn name(&self) -> &str {
        &self.document.name.value
    }

    pub(crate) fn step_count(&self) -> usize {
        self.document.steps.value.len()
    }

    /// The text itself, or after an `@`, that file's.
    pub(super) fn text<'a>(&'a self, written: &'a Text) -> &'a str {
        written.value.strip_prefix('@').map_or(&written.value, |path| self.attachment(path))
    }

    pub(super) fn attachment(&self, path: &str) -> &str {
        &self.attachments[path]
    }

    /// Itself, and everything that it includes.
    pub(super) fn family(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.included.values().flat_map(Self::family)).collect()
    }

    fn gather(mut self, session: &Session, including: &[&Document], count: &mut usize) -> Result<Self> {
        let (document, folder) = (&self.document, self.path.parent().unwrap_or(&self.path));
        let mut findings = Findings::new(&self.path);
        let prompts = document.agents.values().filter_map(|agent| agent.value.prompt.as_ref());
        let texts = prompts.chain(document.all_steps().filter_map(|step| step.instructions.as_ref()));
        let context_files = document.all_steps().flat_map(|step| step.context_files.iter().flatten());
        let named = texts.filter_map(|text| Some((text, text.value.strip_prefix('@')?)));
        for (at, path) in named.chain(context_files.map(|file| (file, &*file.value))) {
            if !self.attachments.contains_key(path) {
                match tally(count).and_then(|()| read_attachment(session, folder, path.trim())) {
                    Ok(text) => _ = self.attachments.insert(path.into(), text),
                    Err(error) => findings.error(at, format!("{error:#}")),
                }
            }
        }
        for (name, agent) in
            document.agents.iter().filter(|(name, _)| including.iter().any(|outer| outer.agents.contains_key(*name)))
        {
            findings.error(agent, format!("a workflow that includes this one has an agent {name:?} too; rename one"));
        }
        let mut warnings = findings.verdict()?;
        for name in document.all_steps().filter_map(|step| step.include.as_ref()) {
            if self.included.contains_key(&name.value) {
                continue;
            }
            let path = folder.join(document.includes.get(&name.value).unwrap_or(&name.value));
            let is_within_limits = tally(count).and_then(|()| {
                ensure!(
                    including.len() < MAX_INCLUDE_DEPTH,
                    "includes nest deeper than the limit of {MAX_INCLUDE_DEPTH}"
                );
                ensure!(path.is_file(), "there is no workflow file {}", path.display());
                Ok(())
            });
            is_within_limits.map_err(|error| UsageError(yaml::fault(&self.path, name, error)))?;
            let mut inner = Self::read(&path)?.gather(session, &[including, &[document]].concat(), count)?;
            warnings.append(&mut inner.warnings);
            self.included.insert(name.value.clone(), inner);
        }
        self.warnings.append(&mut warnings);
        Ok(self)
    }
}

fn tally(count: &mut usize) -> Result<()> {
    *count += 1;
    ensure!(*count <= MAX_FILES, "a workflow may name a limit of {MAX_FILES} files");
    Ok(())
}

/// A file goes to a model unasked, so a workflow that came with a project must not name a private one.
fn read_attachment(session: &Session, folder: &Path, written: &str) -> Result<String> {
    let path = folder.join(written);
    ensure!(path.is_file(), "there is no file {}", path.display());
    ensure!(
        [folder, &session.client.folder].into_iter().any(|folder| session.is_in_folder(&path, folder)),
        "{written} is outside the workflow's folder and the working one; copy it there"
    );
    files::read_text(&path)?.context("it is gone")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_document_loads_or_is_located(at in 0..120usize, cut in 0..9usize, junk in "[{}\\[\\]'\":,&*é\n\t-]{0,3}") {
            let mut text = "name: w\nsteps:\n  - {id: a, pipe: echo 1}\n  - id: b\n    tool: t\n    dependsOn: [a]\n    arguments: {k: '{{ steps.a.content }}'}\n    timeout: 1s\n".to_owned();
            text.replace_range(at..at + cut, &junk);
            if let Err(fault) = Workflow::parse(Path::new("w.yaml"), &text) {
                let place = regex::Regex::new(r"^w\.yaml:\d+:\d+: \S").unwrap();
                prop_assert!(place.is_match(&fault.to_string()), "{}", fault);
            }
        }
    }
}
