//! A server's question to the user (MCP elicitation), as a form in the terminal.

use anyhow::Result;
use clotho_shared::wire::ASKING_SERVER;
use serde_json::{Map, Number, Value, json};

use crate::terminal::{self, Input};

/// A value that may be picked for a field.
struct Choice<'a> {
    value: &'a Value,
    label: &'a str,
}

impl<'a> Choice<'a> {
    fn new(value: &'a Value, title: &'a Value) -> Self {
        Self { value, label: title.as_str().or(value.as_str()).unwrap_or_default() }
    }
}

/// Asks the user, and returns the reply for the server.
pub(super) async fn fill(request: &Value, input: &mut Input) -> Value {
    // An older daemon does not say which.
    let server = request["_meta"][ASKING_SERVER].as_str();
    let asker = server.map_or("A server".into(), |name| format!("The server {name}"));
    terminal::note(&format!("{asker} asks: {}", request["message"].as_str().unwrap_or_default()));

    if let Some(url) = request["url"].as_str() {
        terminal::note(&format!("  {url}"));
        let is_done = input.confirm("Open that address yourself if you trust it. Have you opened it?").await;
        return json!({"action": if is_done { "accept" } else { "decline" }});
    }

    ask_form(&request["requestedSchema"], input).await.unwrap_or_else(|_| json!({"action": "cancel"}))
}

async fn ask_form(schema: &Value, input: &mut Input) -> Result<Value> {
    if !input.confirm_by_default("Answer it?").await? {
        return Ok(json!({"action": "decline"}));
    }

    let mut content = Map::new();
    for (name, field, is_required) in clotho_shared::properties_of(schema) {
        if let Some(value) = ask_field(name, field, is_required, input).await? {
            content.insert(name.clone(), value);
        }
    }
    Ok(json!({"action": "accept", "content": content}))
}

/// Asks until the answer is valid. Returns `None` if an optional field is left empty.
async fn ask_field(name: &str, field: &Value, is_required: bool, input: &mut Input) -> Result<Option<Value>> {
    if let Some(description) = field["description"].as_str() {
        terminal::note(&format!("  {description}"));
    }

    let choices = choices(field.get("items").unwrap_or(field));
    for (number, choice) in (1..).zip(&choices) {
        terminal::note(&format!("    {number}. {}", choice.label));
    }

    let default = field.get("default");
    let hint = match default {
        Some(Value::String(text)) => format!(" [{text}]"),
        Some(value) => format!(" [{value}]"),
        None if field["type"] == "boolean" => " (y/n)".into(),
        None if is_required => String::new(),
        None => " (optional)".into(),
    };

    let question = format!("  {}{hint}:", field["title"].as_str().unwrap_or(name));

    loop {
        let answer = input.ask(&question).await?;
        if answer.is_empty() {
            if default.is_some() || !is_required {
                return Ok(default.cloned());
            }
            terminal::note("  This one is required.");
            continue;
        }
        match parse(&answer, field, &choices) {
            Ok(value) => return Ok(Some(value)),
            Err(expected) => terminal::note(&format!("  Expected {expected}.")),
        }
    }
}

fn choices(field: &Value) -> Vec<Choice<'_>> {
    let mut choices = Vec::new();
    if let Some(values) = field["enum"].as_array() {
        for (index, value) in values.iter().enumerate() {
            choices.push(Choice::new(value, &field["enumNames"][index]));
        }
    }

    for key in ["oneOf", "anyOf"] {
        for option in field[key].as_array().into_iter().flatten() {
            choices.push(Choice::new(&option["const"], &option["title"]));
        }
    }
    choices
}

/// Converts an answer to the field's type. The error says what was expected.
fn parse(answer: &str, field: &Value, choices: &[Choice]) -> Result<Value, String> {
    match field["type"].as_str() {
        Some("array") => answer.split(',').map(|word| pick(word.trim(), choices)).collect(),
        _ if !choices.is_empty() => pick(answer, choices),
        Some("boolean") => match answer.to_lowercase().as_str() {
            "y" | "yes" | "true" => Ok(true.into()),
            "n" | "no" | "false" => Ok(false.into()),
            _ => Err("y or n".into()),
        },
        Some(kind @ ("number" | "integer")) => {
            let allows_fraction = kind == "number";
            let expected = if allows_fraction { "a number" } else { "a whole number" };
            let number: Number = answer.parse().map_err(|_| expected)?;
            if number.is_f64() && !allows_fraction {
                return Err(expected.into());
            }
            check_range(number.as_f64().unwrap_or_default(), &field["minimum"], &field["maximum"], "")?;
            Ok(number.into())
        }
        _ => {
            check_range(answer.chars().count() as f64, &field["minLength"], &field["maxLength"], " characters")?;
            Ok(answer.into())
        }
    }
}

/// Finds a choice by its value, its label or its number.
fn pick(word: &str, choices: &[Choice]) -> Result<Value, String> {
    let by_name = choices.iter().find(|choice| choice.value == word || choice.label.eq_ignore_ascii_case(word));
    let by_number = || choices.get(word.parse::<usize>().ok()?.checked_sub(1)?);
    match by_name.or_else(by_number) {
        Some(choice) => Ok(choice.value.clone()),
        None => Err(format!("a number from 1 to {}", choices.len())),
    }
}

fn check_range(amount: f64, min: &Value, max: &Value, unit: &str) -> Result<(), String> {
    match (min.as_f64(), max.as_f64()) {
        (Some(min), _) if amount < min => Err(format!("at least {min}{unit}")),
        (_, Some(max)) if amount > max => Err(format!("at most {max}{unit}")),
        _ => Ok(()),
    }
}
