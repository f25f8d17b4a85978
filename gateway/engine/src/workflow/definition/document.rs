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
use crate::workflow::expression::names;

pub(crate) type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Document {
    pub(crate) name: Text,
    pub(crate) description: Option<Text>,
    pub(crate) version: Option<Spanned<i64>>,
    pub(super) inputs: Option<InputSection>,
    #[serde(default)]
    pub(crate) agents: BTreeMap<String, Spanned<Agent>>,
    #[serde(default)]
    pub(crate) includes: BTreeMap<String, String>,
    pub(crate) steps: Spanned<Vec<Step>>,
    #[serde(default)]
    pub(crate) options: Options,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Agent {
    pub(crate) description: Text,
    pub(crate) prompt: Option<Text>,
    pub(crate) model: Option<String>,
    pub(crate) tools: Option<Vec<Spanned<Selector>>>,
    #[serde(default)]
    pub(crate) disallowed_tools: Vec<Spanned<Selector>>,
    pub(crate) max_turns: Option<Count>,
    pub(crate) temperature: Option<Spanned<f64>>,
    pub(crate) top_p: Option<Spanned<f64>>,
    pub(crate) result_schema: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Step {
    pub(crate) id: Text,
    #[serde(default)]
    pub(crate) depends_on: Vec<Text>,
    pub(crate) condition: Option<Text>,
    pub(crate) timeout: Option<TimeSpan>,
    pub(crate) retries: Option<Count>,
    pub(crate) on_error: Option<Text>,
    #[serde(rename = "loop")]
    pub(crate) repetition: Option<Spanned<Loop>>,

    pub(crate) agent: Option<Text>,
    pub(crate) instructions: Option<Text>,
    pub(crate) context_files: Option<Vec<Text>>,
    pub(crate) model: Option<String>,
    pub(crate) max_retries: Option<Count>,

    pub(crate) include: Option<Text>,
    pub(crate) tool: Option<Text>,
    pub(crate) pipe: Option<Text>,
    pub(crate) arguments: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Loop {
    pub(crate) max_iterations: Option<Count>,
    pub(crate) until: Option<Text>,
    pub(crate) until_agent: Option<Text>,
    pub(crate) delay: Option<TimeSpan>,
    pub(crate) for_each: Option<Spanned<Value>>,
    pub(crate) max_concurrency: Option<Count>,
    pub(crate) steps: Option<Spanned<Vec<Step>>>,
    pub(crate) output_mode: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Options {
    pub(crate) max_concurrency: Option<Count>,
    pub(crate) on_step_failure: OnFailure,
    pub(crate) timeout: Option<TimeSpan>,
    pub(crate) step_timeout: Option<TimeSpan>,
    pub(crate) isolation: Option<Text>,
    pub(crate) scheduler: Option<Spanned<Scheduler>>,
    pub(crate) max_retries: Option<Count>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OnFailure {
    #[default]
    Cascade,
    SkipDependents,
    Abort,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Scheduler {
    DependencyFirst,
    RoundRobin,
    LeastBusy,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
pub(crate) struct Count(pub(crate) usize);

/// A length of time, such as `1h30m`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct TimeSpan(pub(crate) Duration);

impl Document {
    /// Includes the steps inside loops.
    pub(crate) fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.value.iter().flat_map(|step| std::iter::once(step).chain(step.inner_steps().unwrap_or_default()))
    }
}

impl Step {
    /// The steps inside its loop, if it has any.
    pub(crate) fn inner_steps(&self) -> Option<&[Self]> {
        Some(&self.repetition.as_ref()?.value.steps.as_ref()?.value)
    }

    /// The variables that its loop adds, if it has one.
    pub(crate) fn loop_variables(&self) -> &'static [&'static str] {
        match &self.repetition {
            Some(repetition) if repetition.value.for_each.is_some() => names::IN_FOR_EACH,
            Some(_) => names::IN_REPETITION,
            None => &[],
        }
    }

    /// The keys of its `arguments`.
    pub(crate) fn argument_names(&self) -> Vec<&str> {
        let arguments = self.arguments.as_ref().and_then(|arguments| arguments.value.as_object());
        arguments.into_iter().flatten().map(|(name, _)| name.as_str()).collect()
    }

    pub(crate) fn uses_model(&self) -> bool {
        self.tool.is_none() && self.pipe.is_none() && self.include.is_none() && self.inner_steps().is_none()
    }
}

impl Count {
    /// Treats 0 as unset, for the keys where it means the default.
    pub(crate) fn if_set(count: Option<Self>) -> Option<usize> {
        count.map(|count| count.0).filter(|count| *count > 0)
    }
}

impl TryFrom<i64> for Count {
    type Error = &'static str;

    fn try_from(number: i64) -> Result<Self, Self::Error> {
        number.try_into().map(Self).map_err(|_| "expected a whole number, 0 or more")
    }
}

impl TryFrom<String> for TimeSpan {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        static FORM: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(\d+h)?(\d+m)?(\d+s)?$").expect("the pattern is valid"));
        let time = humantime::parse_duration(&text).ok().filter(|_| FORM.is_match(&text));
        time.map(Self).ok_or("expected whole hours, minutes and seconds, such as 45s or 1h30m")
    }
}
