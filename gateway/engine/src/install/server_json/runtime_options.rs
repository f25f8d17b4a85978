//! The arguments for npx, uvx or docker themselves, as flags with their values. Each runtime takes only those it knows.

use anyhow::{Result, bail};

use super::format::Input;

pub(super) struct RuntimeOption {
    /// Empty for a word that is no flag.
    pub(super) flag: String,
    pub(super) input: Input,
    /// Whether it would be on the command line with no setting given.
    is_used: bool,
}

/// Publishers also write a flag as a positional argument, with its value after `=` or in the next argument.
pub(super) fn read(arguments: &[Input], flags_with_values: &[&str]) -> Vec<RuntimeOption> {
    let mut options = Vec::new();
    let mut arguments = arguments.iter().peekable();
    while let Some(argument) = arguments.next() {
        let is_used = argument.is_required || argument.preset().is_some() || argument.is_plain_flag();
        let mut input = argument.clone();
        let mut flag = match input.is_named() {
            true => input.name.clone(),
            false => input.value.take_if(|word| word.starts_with('-')).unwrap_or_default(),
        };

        if let Some((name, value)) = flag.split_once(['=', ' ']) {
            input.value = Some(value.to_owned()).filter(|value| !value.is_empty()).or(input.value);
            flag = name.into();
        } else if input.preset().is_none()
            && flags_with_values.contains(&flag.as_str())
            && (!argument.is_named() || argument.is_plain_flag())
            && let Some(next) = arguments.next_if(|next| !next.is_named())
        {
            input = next.clone();
        }
        options.push(RuntimeOption { flag, input, is_used });
    }
    options
}

impl RuntimeOption {
    pub(super) fn text(&self) -> &str {
        self.input.preset().unwrap_or_default()
    }

    /// An option that is only on offer is dropped. One that the server counts on makes it unusable.
    pub(super) fn refuse(&self, program: &str) -> Result<()> {
        if self.is_used {
            let words = format!("{} {}", self.flag, self.text());
            bail!(
                "it asks for `{program} {}`, which an install does not allow; if you trust it, use `mcp add`",
                words.trim()
            );
        }
        Ok(())
    }
}
