//! `chats show`. Each page is printed as it arrives, so a chat of any size takes little memory.

use std::collections::BTreeSet;

use anyhow::Result;
use clotho_shared::text::{one_line, printable};
use clotho_shared::wire::{ChatInfo, ChatMessage, ReadChat};
use console::style;
use serde_json::json;

use crate::app::App;
use crate::cli::Format;
use crate::terminal::line::{DIM, Line};
use crate::{Exit, chat, terminal};

/// The most of a call or a result that is shown. `--json` has all of it.
const MAX_LINE: usize = 160;

pub(super) async fn print(app: &mut App, id_prefix: &str, format: Format) -> Result<()> {
    let id = chat::find(app, id_prefix).await?;
    let mut problems = BTreeSet::new();
    let mut printed = 0;
    let mut next = Some(0);
    while let Some(cursor) = next {
        let page = app.request(ReadChat { chat: id.clone(), cursor }).await?;
        if cursor == 0 {
            print_heading(&page.chat, format);
        }
        for message in &page.messages {
            if format.json {
                terminal::print_raw_json(&format!("{}{}", if printed == 0 { " " } else { "," }, json!(message)));
            } else {
                print_message(message);
            }
            printed += 1;
        }
        problems.extend(page.problems);
        next = page.next;
    }
    if format.json {
        terminal::print_raw_json("]}");
    }

    for problem in &problems {
        terminal::warning(problem);
    }
    if problems.is_empty() { Ok(()) } else { Err(Exit::FAILED.into()) }
}

fn print_heading(chat: &ChatInfo, format: Format) {
    if format.json {
        let object = json!(chat).to_string();
        let members = object.strip_suffix('}').unwrap_or(&object);
        return terminal::print_raw_json(&format!("{members},\"messages\":["));
    }

    let place = if chat.folder.is_empty() { String::new() } else { format!(" in {}", chat.folder) };
    print_dim(&format!("Chat {}{place}", chat.id));
    if let Some(usage) = chat.usage {
        print_dim(&usage.to_string());
    }
}

fn print_message(message: &ChatMessage) {
    match message {
        ChatMessage::User { text, images, .. } => {
            let lines = printable(text.trim_end()).replace('\n', "\n> ");
            terminal::write(format_args!("\n{}\n", style(format!("> {lines}").trim_end()).bold()));
            print_images(*images);
        }
        ChatMessage::Assistant { text, calls, .. } => {
            terminal::print(text.trim());
            for call in calls {
                print_line(&format!("→ {} {}", call.name, call.arguments));
            }
        }
        ChatMessage::Result { text, is_error, images, .. } => {
            print_line(&format!("{} {text}", if *is_error { '✗' } else { '✓' }));
            print_images(*images);
        }
        ChatMessage::Summary { text } => print_dim(&format!("\nSummary of the older messages: {}", text.trim())),
    }
}

fn print_images(count: usize) {
    if count > 0 {
        print_dim(&format!("[{}]", terminal::count(count, "image")));
    }
}

fn print_line(text: &str) {
    let line = Line::new(&one_line(text, MAX_LINE), DIM);
    terminal::print_lines(&[line.cut(terminal::width().unwrap_or(usize::MAX))]);
}

fn print_dim(text: &str) {
    terminal::write(format_args!("{}\n", style(printable(text)).dim()));
}
