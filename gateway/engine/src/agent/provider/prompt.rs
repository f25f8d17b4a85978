//! A request to a model, prepared so that an adapter only has to spell it in its API's form.

use clotho_shared::Thinking;
use serde_json::Value;

use super::draft::as_object;
use super::features::{Feature, Features};
use super::{ModelRequest, ToolSpec};
use crate::agent::transcript::{Answer, Api, RawAnswer};
use crate::agent::{Entry, Model, Part, ToolUse, text_of};

const IMAGE_NOTE: &str = "[An image was here, but this model does not take it.]";
const GIF_NOTE: &str = "[A GIF image was here, but this model does not take that type.]";

pub(super) struct Prompt<'a> {
    pub(super) model: &'a Model,
    pub(super) system: &'a str,
    pub(super) tools: &'a [ToolSpec],
    pub(super) messages: Vec<Message<'a>>,
    refused: Features,
}

pub(super) enum Message<'a> {
    User(Vec<Part>),
    Step(Step<'a>),
}

/// An earlier answer, with the results of its calls.
pub(super) struct Step<'a> {
    /// `None` if it is blank, which providers refuse.
    pub(super) text: Option<&'a str>,
    pub(super) calls: Vec<Call<'a>>,
    /// `None` unless this model gave the answer, and still takes it back.
    pub(super) raw: Option<&'a RawAnswer>,
}

pub(super) struct Call<'a> {
    pub(super) id: String,
    pub(super) name: &'a str,
    /// Always an object.
    pub(super) arguments: Value,
    /// From a chat of the first release, which has no raw answers.
    pub(super) legacy_signature: Option<&'a str>,
    pub(super) result: Vec<Part>,
    pub(super) is_error: bool,
}

impl<'a> Prompt<'a> {
    pub(super) fn new(model: &'a Model, request: ModelRequest<'a>, refused: &Features) -> Self {
        let ModelRequest { system, entries, tools } = request;
        let mut prompt = Self { model, system, tools, messages: Vec::new(), refused: refused.clone() };

        let groups: Vec<_> = entries.chunk_by(|_, next| matches!(next, Entry::Result { .. })).collect();
        let resets_thinking =
            |group: &&[Entry]| matches!(&group[0], Entry::Assistant(answer) if answer.resets_thinking);
        let thinking_start = groups.iter().rposition(resets_thinking).unwrap_or(0);

        let mut earlier_calls = 0;
        for (position, group) in groups.into_iter().enumerate() {
            match &group[0] {
                Entry::User { parts } => prompt.add_user_message(parts),
                Entry::Summary { text, .. } => {
                    prompt.add_user_message(&[Part::text(format!("A summary of this chat so far:\n\n{text}"))]);
                }
                Entry::Assistant(answer) => {
                    let with_thinking = position >= thinking_start && prompt.may_use(Feature::EarlierThinking);
                    let step = prompt.step(answer, &group[1..], with_thinking, earlier_calls);
                    earlier_calls += step.calls.len();
                    prompt.messages.push(Message::Step(step));
                }
                Entry::Result { .. } => {}
            }
        }
        prompt
    }

    pub(super) fn may_use(&self, feature: Feature) -> bool {
        !self.refused.contains(&feature)
    }

    pub(super) fn temperature(&self) -> Option<f64> {
        self.model.tuning.temperature.filter(|_| self.may_use(Feature::Temperature))
    }

    pub(super) fn top_p(&self) -> Option<f64> {
        self.model.tuning.top_p.filter(|_| self.may_use(Feature::TopP))
    }

    pub(super) fn thinking(&self) -> Option<Thinking> {
        self.model.thinking.filter(|_| self.may_use(Feature::Thinking))
    }

    fn add_user_message(&mut self, parts: &[Part]) {
        let parts = self.supported_parts(parts);
        let must_merge = !self.may_use(Feature::ConsecutiveUserMessages);
        match self.messages.last_mut() {
            Some(Message::User(earlier)) if must_merge => earlier.extend(parts),
            _ => self.messages.push(Message::User(parts)),
        }
    }

    fn step(&self, answer: &'a Answer, results: &[Entry], with_thinking: bool, earlier_calls: usize) -> Step<'a> {
        let is_own = answer.model == self.model.label();
        let with_thinking = with_thinking && is_own;
        let mut signatures = answer.legacy_signatures();

        let mut calls = Vec::new();
        for call in &answer.calls {
            // Another provider's id may repeat, or have a form that this one refuses. Mistral wants nine characters.
            let id = if is_own { call.id.clone() } else { format!("call{:05}", earlier_calls + calls.len()) };

            let (result, is_error) = find_result(call, results);
            calls.push(Call {
                id,
                name: &call.name,
                arguments: as_object(&call.arguments),
                legacy_signature: signatures.next().flatten().filter(|_| with_thinking),
                result: self.supported_parts(result),
                is_error,
            });
        }

        Step {
            text: Some(answer.text.as_str()).filter(|text| !text.trim().is_empty()),
            calls,
            raw: answer.raw.as_ref().filter(|raw| with_thinking && raw.api == self.model.api),
        }
    }

    /// Providers refuse blank text, and some refuse images.
    fn supported_parts(&self, parts: &[Part]) -> Vec<Part> {
        let kept = parts.iter().filter_map(|part| match part {
            Part::Text { text } if text.trim().is_empty() => None,
            Part::Image { .. } if !self.may_use(Feature::Images) => Some(Part::text(IMAGE_NOTE)),
            Part::Image { mime_type, .. } if mime_type == "image/gif" && self.model.api == Api::Gemini => {
                Some(Part::text(GIF_NOTE))
            }
            part => Some(part.clone()),
        });

        let kept: Vec<_> = kept.collect();
        if kept.is_empty() { vec![Part::text("[empty]")] } else { kept }
    }
}

impl Step<'_> {
    /// The results' images as a user's message, for APIs that take only text in a result.
    pub(super) fn images_message(&self) -> Option<Vec<Part>> {
        let parts: Vec<_> = self.calls.iter().flat_map(Call::labelled_images).collect();
        (!parts.is_empty()).then_some(parts)
    }
}

impl Call<'_> {
    /// The result, for APIs that take only text in one. [`Step::images_message`] has the rest.
    pub(super) fn result_text(&self) -> String {
        let prefix = if self.is_error { "Error: " } else { "" };
        let suffix = if self.images().next().is_some() { "\n[Its image follows.]" } else { "" };
        format!("{prefix}{}{suffix}", text_of(&self.result))
    }

    pub(super) fn labelled_images(&self) -> Vec<Part> {
        let label = self.images().next().map(|_| Part::text(format!("From {}:", self.name)));
        label.into_iter().chain(self.images().cloned()).collect()
    }

    fn images(&self) -> impl Iterator<Item = &Part> {
        self.result.iter().filter(|part| matches!(part, Part::Image { .. }))
    }
}

/// Returns the parts of a call's result, and whether it is an error. A missing result counts as one.
fn find_result<'a>(call: &ToolUse, results: &'a [Entry]) -> (&'a [Part], bool) {
    for entry in results {
        if let Entry::Result { id, parts, is_error } = entry
            && *id == call.id
        {
            return (parts, *is_error);
        }
    }
    (&[], true)
}
