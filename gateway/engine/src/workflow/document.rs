//! A workflow file, as it is written.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use clotho_shared::Selector;
use clotho_shared::yaml::Spanned;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::input_declaration::InputSection;
use super::names;

pub(super) type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Document {
    pub(super) name: Text,
    pub(super) description: Option<Text>,
    pub(super) version: Option<Spanned<i64>>,
    pub(super) inputs: Option<InputSection>,
    #[serde(default)]
    pub(super) agents: BTreeMap<String, Spanned<Agent>>,
    #[serde(default)]
    pub(super) includes: BTreeMap<String, String>,
    pub(super) steps: Spanned<Vec<Step>>,
    #[serde(default)]
    pub(super) options: Options,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Agent {
    pub(super) description: Text,
    pub(super) prompt: Option<Text>,
    pub(super) model: Option<String>,
    pub(super) tools: Option<Vec<Spanned<Selector>>>,
    #[serde(default)]
    pub(super) disallowed_tools: Vec<Spanned<Selector>>,
    pub(super) max_turns: Option<Count>,
    pub(super) temperature: Option<Spanned<f64>>,
    pub(super) top_p: Option<Spanned<f64>>,
    pub(super) result_schema: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Step {
    pub(super) id: Text,
    #[serde(default)]
    pub(super) depends_on: Vec<Text>,
    pub(super) condition: Option<Text>,
    pub(super) timeout: Option<Span>,
    pub(super) retries: Option<Count>,
    pub(super) on_error: Option<Text>,
    #[serde(rename = "loop")]
    pub(super) repetition: Option<Spanned<Loop>>,

    pub(super) agent: Option<Text>,
    pub(super) instructions: Option<Text>,
    pub(super) context_files: Option<Vec<Text>>,
    pub(super) model: Option<String>,
    pub(super) max_retries: Option<Count>,

    pub(super) include: Option<Text>,
    pub(super) tool: Option<Text>,
    pub(super) pipe: Option<Text>,
    pub(super) arguments: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Loop {
    pub(super) max_iterations: Option<Count>,
    pub(super) until: Option<Text>,
    pub(super) until_agent: Option<Text>,
    pub(super) delay: Option<Span>,
    pub(super) for_each: Option<Spanned<Value>>,
    pub(super) max_concurrency: Option<Count>,
    pub(super) steps: Option<Spanned<Vec<Step>>>,
    pub(super) output_mode: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Options {
    pub(super) max_concurrency: Option<Count>,
    pub(super) on_step_failure: OnFailure,
    pub(super) timeout: Option<Span>,
    pub(super) step_timeout: Option<Span>,
    pub(super) isolation: Option<Text>,
    pub(super) scheduler: Option<Spanned<Scheduler>>,
    pub(super) max_retries: Option<Count>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum OnFailure {
    #[default]
    Cascade,
    SkipDependents,
    Abort,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Scheduler {
    DependencyFirst,
    RoundRobin,
    LeastBusy,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
pub(super) struct Count(pub(super) usize);

/// A length of time, such as `1h30m`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Span(pub(super) Duration);

impl Document {
    /// Includes the steps inside loops.
    pub(super) fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.value.iter().flat_map(|step| std::iter::once(step).chain(step.inner_steps().unwrap_or_default()))
    }
}

impl Step {
    /// The steps inside its loop, if it has any.
    pub(super) fn inner_steps(&self) -> Option<&[Self]> {
        Some(&self.repetition.as_ref()?.value.steps.as_ref()?.value)
    }

    /// The variables that its loop adds, if it has one.
    pub(super) fn loop_variables(&self) -> &'static [&'static str] {
        match &self.repetition {
            Some(repetition) if repetition.value.for_each.is_some() => names::IN_FOR_EACH,
            Some(_) => names::IN_REPETITION,
            None => &[],
        }
    }

    /// The keys of its `arguments`.
    pub(super) fn argument_names(&self) -> Vec<&str> {
        let arguments = self.arguments.as_ref().and_then(|arguments| arguments.value.as_object());
        arguments.into_iter().flatten().map(|(name, _)| name.as_str()).collect()
    }

    pub(super) fn uses_model(&self) -> bool {
        self.tool.is_none() && self.pipe.is_none() && self.include.is_none() && self.inner_steps().is_none()
    }
}

impl Count {
    /// Treats 0 as unset, for the keys where it means the default.
    pub(super) fn if_set(count: Option<Self>) -> Option<usize> {
        count.map(|count| count.0).filter(|count| *count > 0)
    }
}

impl TryFrom<i64> for Count {
    type Error = &'static str;

    fn try_from(number: i64) -> Result<Self, Self::Error> {
        number.try_into().map(Self).map_err(|_| "expected a whole number, 0 or more")
    }
}

impl TryFrom<String> for Span {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        static FORM: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(\d+h)?(\d+m)?(\d+s)?$").expect("the pattern is valid"));
        let time = humantime::parse_duration(&text).ok().filter(|_| FORM.is_match(&text));
        time.map(Self).ok_or("expected whole hours, minutes and seconds, such as 45s or 1h30m")
    }
}
