//! A workflow, with the files and the other workflows that it names.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clotho_gateway_core::Session;
use clotho_shared::yaml::{self, Findings};
use clotho_shared::{UsageError, bail_usage, files};

use super::check::{Inherited, check};
use super::document::{Document, Text};
use super::inputs::Inputs;
use crate::workflow::expression::prose;

const MAX_SIZE: usize = 1 << 20;
const ADVICE: &yaml::Advice = &[
    (&["trigger", "schedule", "cron"], "a schedule goes in a job that names this workflow; see `clotho jobs`"),
    (&["run", "command"], "a command is written as { tool: bash, arguments: { command: ls } }"),
];
const MAX_INCLUDE_DEPTH: usize = 5;
/// Includes can fan out at every level.
const MAX_FILES: usize = 1000;

pub(crate) struct Workflow {
    pub path: PathBuf,
    pub warnings: Vec<String>,
    pub inputs: Inputs,
    pub(crate) document: Document,
    inherited: Inherited,
    /// Both maps are keyed by the names in the document.
    pub(crate) included: HashMap<String, Self>,
    pub(crate) attachments: HashMap<String, String>,
    /// Whether it stands for a job's `prompt`, whose output leaves out what the model said before its last call.
    pub(crate) is_job_prompt: bool,
}

impl Workflow {
    /// Reads and checks the document alone.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &read_text(path)?)
    }

    pub(crate) fn parse(path: &Path, text: &str) -> Result<Self> {
        Self::parse_included(path, text, Inherited::default())
    }

    fn parse_included(path: &Path, text: &str, inherited: Inherited) -> Result<Self> {
        if text.len() > MAX_SIZE {
            bail_usage!("{}: larger than the limit of {} MiB", path.display(), MAX_SIZE >> 20);
        }
        let document = yaml::parse_with_advice(path, text, ADVICE)?;
        let (inputs, warnings) = check(path, text, &document, &inherited)?;
        Ok(Self {
            path: path.into(),
            warnings,
            inputs,
            document,
            inherited,
            included: HashMap::new(),
            attachments: HashMap::new(),
            is_job_prompt: false,
        })
    }

    /// Reads everything that it names, so that a run does not stop halfway because a file is missing.
    pub(crate) fn with_files(self, session: &Session) -> Result<Self> {
        self.load_files(session, &[], &mut 0)
    }

    pub(crate) fn name(&self) -> &str {
        &self.document.name.value
    }

    pub(crate) fn step_count(&self) -> usize {
        self.document.steps.value.len()
    }

    /// Whether values in a `bash` command are quoted. A workflow without inputs may rely on their being shell code.
    pub(crate) fn quotes_values(&self) -> bool {
        self.inherited.has_inputs || self.inputs.are_taken()
    }

    /// The text as it is written or, for `@PATH`, the text of that file.
    pub(crate) fn text<'a>(&'a self, written: &'a Text) -> &'a str {
        written.value.strip_prefix('@').map_or(&written.value, |path| self.attachment(path))
    }

    pub(crate) fn attachment(&self, path: &str) -> &str {
        &self.attachments[path]
    }

    /// This workflow, and every one that it includes at any depth.
    pub(crate) fn with_includes(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.included.values().flat_map(Self::with_includes)).collect()
    }

    /// `parents` are the documents that include this one, outermost first.
    fn load_files(mut self, session: &Session, parents: &[&Document], file_count: &mut usize) -> Result<Self> {
        let document = &self.document;
        let folder = self.path.parent().unwrap_or(&self.path);
        let mut findings = Findings::new(&self.path);
        for (at, path) in attachment_paths(document) {
            if self.attachments.contains_key(path) {
                continue;
            }
            match count_file(file_count).and_then(|()| read_attachment(session, folder, path.trim())) {
                Ok(text) => _ = self.attachments.insert(path.into(), text),
                Err(error) => findings.error(at, format!("{error:#}")),
            }
        }
        self.check_inputs_of_attachments(&mut findings);
        for (name, agent) in &document.agents {
            if parents.iter().any(|parent| parent.agents.contains_key(name)) {
                let message = format!("a workflow that includes this one has an agent {name:?} too; rename one");
                findings.error(agent, message);
            }
        }
        let mut warnings = findings.into_result()?;

        for name in document.all_steps().filter_map(|step| step.include.as_ref()) {
            if self.included.contains_key(&name.value) {
                continue;
            }
            let path = folder.join(document.includes.get(&name.value).unwrap_or(&name.value));
            if let Err(error) = check_include(&path, parents.len(), file_count) {
                return Err(UsageError(yaml::error_at(&self.path, name, error)).into());
            }

            let parents = [parents, &[document]].concat();
            let included = Self::parse_included(&path, &read_text(&path)?, self.inherited_by(&name.value))?;
            let mut included = included.load_files(session, &parents, file_count)?;
            warnings.append(&mut included.warnings);
            self.included.insert(name.value.clone(), included);
        }
        self.check_inputs_of_includes()?;
        self.warnings.append(&mut warnings);
        Ok(self)
    }

    /// It has the variables of every loop that has a step with this `include`.
    fn inherited_by(&self, include: &str) -> Inherited {
        let mut loop_variables = self.inherited.loop_variables.clone();
        for step in &self.document.steps.value {
            let mut includes = step.inner_steps().into_iter().flatten().filter_map(|inner| inner.include.as_ref());
            if includes.any(|name| name.value == include) {
                loop_variables.extend(step.loop_variables());
            }
        }
        Inherited { loop_variables, has_inputs: self.quotes_values() }
    }

    /// A model would get a misspelt input as it is written.
    fn check_inputs_of_attachments(&self, findings: &mut Findings) {
        for (at, path) in prose_paths(&self.document).filter(|_| self.inputs.are_declared) {
            let text = self.attachments.get(path).map_or("", String::as_str);
            for found in prose::placeholders(text).filter(|found| found.is_plain && !found.may_be_foreign) {
                if found.variable == "inputs" && !self.inputs.has(found.field) {
                    findings.error(at, format!("in {path}, {}", self.inputs.describe_unknown(found.field)));
                }
            }
        }
    }

    fn check_inputs_of_includes(&self) -> Result<()> {
        let mut findings = Findings::new(&self.path);
        for step in self.document.all_steps() {
            if let Some(name) = &step.include {
                self.included[&name.value].inputs.check_included_by(step, &self.inputs, &mut findings);
            }
        }
        findings.into_result()?;
        Ok(())
    }
}

fn read_text(path: &Path) -> Result<String> {
    let text = files::read_text_or_pipe(path)?;
    Ok(text.ok_or_else(|| UsageError(format!("{}: no such workflow file", path.display())))?)
}

/// Each `@PATH` and each of the `contextFiles`, with the place where it is written.
fn attachment_paths(document: &Document) -> impl Iterator<Item = (&Text, &str)> {
    let context_files = document.all_steps().flat_map(|step| step.context_files.iter().flatten());
    prose_paths(document).chain(context_files.map(|file| (file, file.value.as_str())))
}

fn prose_paths(document: &Document) -> impl Iterator<Item = (&Text, &str)> {
    let prompts = document.agents.values().filter_map(|agent| agent.value.prompt.as_ref());
    let instructions = document.all_steps().filter_map(|step| step.instructions.as_ref());
    prompts.chain(instructions).filter_map(|text| Some((text, text.value.strip_prefix('@')?)))
}

fn check_include(path: &Path, depth: usize, file_count: &mut usize) -> Result<()> {
    count_file(file_count)?;
    ensure!(depth < MAX_INCLUDE_DEPTH, "includes nest deeper than the limit of {MAX_INCLUDE_DEPTH}");
    ensure!(path.is_file(), "there is no workflow file {}", path.display());
    Ok(())
}

fn count_file(count: &mut usize) -> Result<()> {
    *count += 1;
    ensure!(*count <= MAX_FILES, "the workflow names more than the limit of {MAX_FILES} files");
    Ok(())
}

/// The file is sent to a model without asking, so a workflow that came with a project must not name a private one.
fn read_attachment(session: &Session, folder: &Path, written: &str) -> Result<String> {
    let path = folder.join(written);
    ensure!(path.is_file(), "there is no file {}", path.display());
    ensure!(
        [folder, &session.client.folder].into_iter().any(|folder| session.is_in_folder(&path, folder)),
        "{written} is outside the workflow's folder and the working one; copy it there"
    );
    if let Some(reason) = session.why_withheld(&path) {
        bail!("{written} is not sent to a model, since {reason}");
    }
    files::read_text(&path)?.with_context(|| format!("there is no file {}", path.display()))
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
            if let Err(error) = Workflow::parse(Path::new("w.yaml"), &text) {
                let location = regex::Regex::new(r"^w\.yaml:\d+:\d+: \S").unwrap();
                prop_assert!(location.is_match(&error.to_string()), "{}", error);
            }
        }
    }
}
