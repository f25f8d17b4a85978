//! A server's question to the person (MCP elicitation), as a form in the terminal.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::terminal::{self, Input};

pub(super) async fn fill(request: &Value, input: &mut Input) -> Value {
    terminal::note(&format!("A server asks: {}", request["message"].as_str().unwrap_or_default()));
    if let Some(url) = request["url"].as_str() {
        terminal::note(&format!("  {url}"));
        let is_done = input.confirm("Open that address yourself if you trust it. Have you?").await;
        return json!({"action": if is_done { "accept" } else { "decline" }});
    }
    let answered = async {
        if matches!(input.ask("Answer it? [Y/n]").await?.to_lowercase().as_str(), "n" | "no") {
            return Ok(json!({"action": "decline"}));
        }
        let (schema, mut content) = (&request["requestedSchema"], Map::new());
        for (name, field, is_required) in clotho_shared::properties_of(schema) {
            content.extend(ask(name, field, is_required, input).await?.map(|value| (name.clone(), value)));
        }
        anyhow::Ok(json!({"action": "accept", "content": content}))
    };
    answered.await.unwrap_or_else(|_| json!({"action": "cancel"}))
}

async fn ask(name: &str, field: &Value, is_required: bool, input: &mut Input) -> Result<Option<Value>> {
    field["description"].as_str().into_iter().for_each(|description| terminal::note(&format!("  {description}")));
    let choices = choices(field.get("items").unwrap_or(field));
    for (number, (_, label)) in (1..).zip(&choices) {
        terminal::note(&format!("    {number}. {label}"));
    }
    let hint = match field.get("default") {
        Some(default) => format!(" [{}]", default.as_str().map_or_else(|| default.to_string(), Into::into)),
        None if field["type"] == "boolean" => " (y/n)".into(),
        None if is_required => String::new(),
        None => " (optional)".into(),
    };
    loop {
        let typed = input.ask(&format!("  {}{hint}:", field["title"].as_str().unwrap_or(name))).await?;
        match (typed.as_str(), field.get("default")) {
            ("", default) if default.is_some() || !is_required => return Ok(default.cloned()),
            ("", _) => terminal::note("  This one is required."),
            _ => match parse(&typed, field, &choices) {
                Ok(value) => return Ok(Some(value)),
                Err(expected) => terminal::note(&format!("  Expected {expected}.")),
            },
        }
    }
}

/// Each value that may be picked, with its label.
fn choices(field: &Value) -> Vec<(&Value, &str)> {
    let plain = field["enum"]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(|(index, value)| (value, &field["enumNames"][index]));
    let titled = ["oneOf", "anyOf"]
        .into_iter()
        .filter_map(|key| field[key].as_array())
        .flatten()
        .map(|choice| (&choice["const"], &choice["title"]));
    plain.chain(titled).map(|(value, label)| (value, label.as_str().or(value.as_str()).unwrap_or_default())).collect()
}

fn parse(typed: &str, field: &Value, choices: &[(&Value, &str)]) -> Result<Value, String> {
    let pick = |word: &str| {
        let by_name = choices.iter().find(|(value, label)| *value == word || label.eq_ignore_ascii_case(word));
        let picked = by_name.or_else(|| choices.get(word.parse::<usize>().ok()?.checked_sub(1)?));
        picked.map(|(value, _)| (*value).clone()).ok_or_else(|| format!("a number from 1 to {}", choices.len()))
    };
    let within = |amount: f64, low: &str, high: &str, unit: &str| match (field[low].as_f64(), field[high].as_f64()) {
        (Some(low), _) if amount < low => Err(format!("at least {low}{unit}")),
        (_, Some(high)) if amount > high => Err(format!("at most {high}{unit}")),
        _ => Ok(()),
    };
    match field["type"].as_str() {
        Some("array") => typed.split(',').map(|word| pick(word.trim())).collect(),
        _ if !choices.is_empty() => pick(typed),
        Some("boolean") => match typed.to_lowercase().as_str() {
            "y" | "yes" | "true" => Ok(true.into()),
            "n" | "no" | "false" => Ok(false.into()),
            _ => Err("y or n".into()),
        },
        Some(kind @ ("number" | "integer")) => {
            let number = typed.parse::<serde_json::Number>().ok().filter(|number| kind == "number" || !number.is_f64());
            let number = number.ok_or(if kind == "number" { "a number" } else { "a whole number" })?;
            within(number.as_f64().unwrap_or_default(), "minimum", "maximum", "").map(|()| number.into())
        }
        _ => within(typed.chars().count() as f64, "minLength", "maxLength", " characters").map(|()| typed.into()),
    }
}
