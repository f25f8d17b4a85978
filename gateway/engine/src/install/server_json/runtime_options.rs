//! The arguments for npx, uvx or docker themselves, as flags with their values. Each runtime takes only those it knows.

use anyhow::{Error, anyhow};
use clotho_shared::text::one_line;

use super::format::Input;

pub(super) struct RuntimeOption<'a> {
    /// Empty for a word that is no flag.
    pub(super) flag: String,
    pub(super) input: Input,
    /// Whether it would be on the command line with no setting given.
    pub(super) is_used: bool,
    /// The one or two arguments that it was read from.
    pub(super) source: &'a [Input],
}

/// Publishers also write a flag as a positional argument, with its value after `=` or in the next argument.
pub(super) fn read<'a>(mut arguments: &'a [Input], flags_with_values: &[&str]) -> Vec<RuntimeOption<'a>> {
    let mut options = Vec::new();
    while let Some(argument) = arguments.first() {
        let mut length = 1;
        let is_preset = argument.preset().is_some_and(|preset| preset != "false" || !argument.is_switch());
        let is_used = argument.is_required || is_preset || argument.is_plain_flag();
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
            && let Some(next) = arguments.get(1).filter(|next| !next.is_named())
        {
            input = next.clone();
            length = 2;
        }
        options.push(RuntimeOption { flag, input, is_used, source: &arguments[..length] });
        arguments = &arguments[length..];
    }
    options
}

/// The options up to the first word that is no flag, where npx and uvx stop reading, and those after it.
pub(super) fn read_up_to_command<'a>(
    arguments: &'a [Input],
    flags_with_values: &[&str],
) -> (Vec<RuntimeOption<'a>>, Vec<RuntimeOption<'a>>) {
    let mut options = read(arguments, flags_with_values);
    let command = options.iter().position(|option| option.flag.is_empty());
    let rest = command.map(|command| options.split_off(command + 1)).unwrap_or_default();
    (options, rest)
}

impl RuntimeOption<'_> {
    pub(super) fn text(&self) -> &str {
        self.input.preset().unwrap_or_default()
    }

    pub(super) fn refusal(&self, program: &str) -> Error {
        let words = format!("{program} {} {}", self.flag, self.text());
        let words = Vec::from_iter(words.split_whitespace()).join(" ");
        anyhow!("it asks for `{words}`, which an install does not allow; if you trust it, use `mcp add`")
    }

    /// Its flag, or else its value, for a warning.
    pub(super) fn label(&self) -> String {
        let names = [&self.flag, self.text(), self.input.value_hint.as_deref().unwrap_or_default()];
        one_line(names.into_iter().find(|name| !name.is_empty()).unwrap_or("argument"), 40)
    }
}
