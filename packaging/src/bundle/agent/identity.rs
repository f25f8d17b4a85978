//! `identity/`: the agent's system prompt, in the order and with the dividers that Zil gives it.

use std::path::PathBuf;

use clotho_shared::bundle_agent::InputRule;

use super::guardrails::Guardrails;
use super::reader::Reader;

pub(super) const TEXT_FILES: [&str; 2] = ["persona.md", "instructions.md"];
const GUARDRAILS_FILE: &str = "guardrails.yaml";
const DIVIDER: &str = "\n\n---\n\n";
const DEFAULT_PROMPT: &str = "You are a helpful assistant.";
const MAX_PROMPT_KIB: usize = 128;

pub(super) struct Identity {
    pub(super) prompt: String,
    pub(super) input_rules: Vec<InputRule>,
}

impl Identity {
    pub(super) fn read(reader: &mut Reader, folder: PathBuf) -> Result<Self, String> {
        let Some(found) = reader.locate(&folder)?.filter(|found| found.is_dir()) else {
            return Err(format!("there is no folder {}; add one with a persona.md", folder.display()));
        };
        let mut sections = Vec::new();
        for name in TEXT_FILES {
            let text = reader.text(&folder.join(name))?.unwrap_or_default();
            sections.push(text.trim().to_owned());
        }

        let mut input_rules = Vec::new();
        let path = folder.join(GUARDRAILS_FILE);
        if let Some(guardrails) = reader.yaml::<Guardrails>(&path)? {
            sections.push(guardrails.as_prompt());
            input_rules = guardrails.input_rules(&path, &mut reader.risks);
        }

        // Such a file works on a Mac, or was meant to, and would be passed over in a container.
        let mut names: Vec<_> =
            found.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
        names.sort();
        for name in names.iter().filter_map(|name| name.to_str()) {
            let usual = name.to_lowercase().replace(".yml", ".yaml");
            if usual != name && (TEXT_FILES.contains(&usual.as_str()) || usual == GUARDRAILS_FILE) {
                return Err(format!("{} must be named {usual}", folder.join(name).display()));
            }
        }

        sections.retain(|section| !section.is_empty());
        let prompt = if sections.is_empty() { DEFAULT_PROMPT.into() } else { sections.join(DIVIDER) };
        if prompt.len() > MAX_PROMPT_KIB << 10 {
            let folder = folder.display();
            return Err(format!(
                "{folder} is larger than the limit of {MAX_PROMPT_KIB} KiB; move the details to skills"
            ));
        }
        Ok(Self { prompt, input_rules })
    }
}
