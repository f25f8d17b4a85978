//! Each API's way to say how much a model should think. Null stands for saying nothing.

use clotho_shared::Thinking;
use serde_json::{Value, json};

use super::without_nulls;
use crate::agent::provider::features::Feature;
use crate::agent::provider::prompt::Prompt;

/// Parts of the names of Anthropic's models from before adaptive thinking.
const CLAUDE_WITH_BUDGET: [&str; 6] = ["claude-3", "-4-0", "-4-1", "-4-5", "-4-2025", "-4@"];

/// The request's `thinking` and `output_config`.
pub(super) fn anthropic(prompt: &Prompt, max_tokens: u32) -> (Value, Value) {
    let name = &prompt.model.name;
    // Compatible servers have copied the older form.
    let is_adaptive = name.contains("claude") && !CLAUDE_WITH_BUDGET.iter().any(|part| name.contains(part));
    match prompt.thinking() {
        None => (Value::Null, Value::Null),
        Some(Thinking::Off) => (json!({"type": "disabled"}), Value::Null),
        Some(level) if takes_effort(prompt, is_adaptive) => {
            (json!({"type": "adaptive", "display": "summarized"}), json!({"effort": level.effort()}))
        }
        Some(level) => {
            // The budget is a part of `max_tokens`, and the API takes none below the lowest level's.
            let budget = level.budget().min(max_tokens / 2).max(Thinking::Low.budget());
            (json!({"type": "enabled", "budget_tokens": budget}), Value::Null)
        }
    }
}

/// The request's `reasoning`. Without a summary there is no thinking to show.
pub(super) fn responses(prompt: &Prompt) -> Value {
    let effort = prompt.thinking().map(Thinking::effort);
    null_if_empty(json!({"effort": effort, "summary": wants_summary(prompt).then_some("auto")}))
}

/// The request's `thinkingConfig`.
pub(super) fn gemini(prompt: &Prompt) -> Value {
    let mut config = json!({"includeThoughts": wants_summary(prompt).then_some(true)});
    if let Some(level) = prompt.thinking() {
        if takes_effort(prompt, !prompt.model.name.contains("gemini-2")) {
            let name = if level == Thinking::Off { "minimal" } else { level.effort() };
            config["thinkingLevel"] = name.to_uppercase().into();
        } else {
            config["thinkingBudget"] = level.budget().into();
        }
    }
    null_if_empty(config)
}

/// The request's `think`.
pub(super) fn ollama(prompt: &Prompt) -> Value {
    match prompt.thinking() {
        None => Value::Null,
        Some(Thinking::Off) => false.into(),
        Some(level) if takes_effort(prompt, true) => level.effort().into(),
        Some(_) => true.into(),
    }
}

/// A model that has refused the form which its name suggests gets the other one.
fn takes_effort(prompt: &Prompt, by_its_name: bool) -> bool {
    if prompt.may_use(Feature::UsualThinkingForm) { by_its_name } else { !by_its_name }
}

fn wants_summary(prompt: &Prompt) -> bool {
    prompt.may_use(Feature::ReasoningSummary) && prompt.thinking() != Some(Thinking::Off)
}

fn null_if_empty(object: Value) -> Value {
    let object = without_nulls(object);
    if object == json!({}) { Value::Null } else { object }
}
