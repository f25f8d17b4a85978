//! Templates in the `command` of a `bash` call, whose values are quoted so that they stay text.

use clotho_gateway_core::Quoting;
use clotho_shared::text::one_line;
use serde_json::Value;

use super::template::{self, Template, as_text};

pub(crate) const TOOL: &str = "bash";

#[derive(Debug, thiserror::Error)]
#[error("`{}` cannot be quoted, since {reason}", one_line(.template, 80))]
pub(crate) struct CannotQuote {
    /// As it is written.
    pub(crate) template: String,
    reason: &'static str,
}

const NOT_PARSED: &str = "the command cannot be parsed; fix it, or move it to a script that takes arguments";
const AFTER_DOLLAR: &str = "it follows a `$`; remove that";
const WRONG_PLACE: &str = "it is in a here-document, a comment, backticks, arithmetic or an expansion; set a variable \
                           to it first, as in name={{ … }}, and use \"$name\" there";

pub(crate) fn check(arguments: &Value) -> Result<(), CannotQuote> {
    quotings(arguments).map(drop)
}

/// `values` are those of all the templates in `arguments`. This blocks.
pub(super) fn quote_values(arguments: &Value, values: &mut [Value]) -> anyhow::Result<()> {
    let mut earlier = 0;
    for (_, member) in arguments.as_object().into_iter().flatten().take_while(|(key, _)| *key != "command") {
        earlier += template::templates(member)?.len();
    }
    for (value, quoting) in values.iter_mut().skip(earlier).zip(quotings(arguments)?) {
        *value = quote(value, quoting).into();
    }
    Ok(())
}

/// The other ways in which a command may spell this text.
pub(crate) fn escaped_forms(text: &str) -> impl Iterator<Item = String> {
    let forms = [Quoting::SingleQuoted, Quoting::DoubleQuoted].map(|quoting| quoting.quote(text));
    forms.into_iter().filter(move |form| form != text)
}

fn quote(value: &Value, quoting: Quoting) -> String {
    match value {
        Value::Number(number) => number.to_string(),
        Value::Array(items) if quoting == Quoting::Arguments => {
            items.iter().map(|item| quote(item, Quoting::Unquoted)).collect::<Vec<_>>().join(" ")
        }
        value => quoting.quote(&as_text(value)),
    }
}

/// One for each template of the command. A template that is the whole command is meant to be run, so it gets none.
fn quotings(arguments: &Value) -> Result<Vec<Quoting>, CannotQuote> {
    // A template that is not closed is reported with the others.
    let (parts, templates) = arguments["command"].as_str().and_then(template::take_apart).unwrap_or_default();
    let is_whole = templates.len() == 1 && parts.iter().all(|part| part.trim().is_empty());
    if templates.is_empty() || is_whole {
        return Ok(Vec::new());
    }

    let error = |template: &Template, reason| CannotQuote {
        template: template.written.into(),
        reason: if template.follows_dollar { AFTER_DOLLAR } else { reason },
    };
    let gaps = Quoting::between(&parts).ok_or_else(|| error(&templates[0], NOT_PARSED))?;
    gaps.into_iter().zip(&templates).map(|(gap, template)| gap.ok_or_else(|| error(template, WRONG_PLACE))).collect()
}
