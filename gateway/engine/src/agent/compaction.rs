//! Makes room in the context window: the older part of a chat becomes a summary.

use anyhow::{Result, bail, ensure};
use clotho_shared::blocking::run_blocking;

use super::instructions::skills;
use super::provider::{ModelClient, ModelRequest, Stop};
use super::{Chat, Entry, Part, Turn, Update, text_of};

const SUMMARY_PROMPT: &str = "Summarise the conversation below for an assistant who will carry it on without having seen it. Keep the user's \
                    goals and latest request, decisions, names, paths, ids and what is left to do. Answer with the summary alone.";

/// Summarises all but the latest `kept_tokens` or so. Returns whether there was anything to summarise.
pub(super) async fn compact(
    turn: &Turn<'_>,
    chat: &mut Chat,
    client: &ModelClient<'_>,
    window: usize,
    kept_tokens: usize,
) -> Result<bool> {
    let entries = chat.entries();
    let cut = cut_point(entries, kept_tokens);
    if entries[..cut].iter().all(|entry| matches!(entry, Entry::Summary { .. })) {
        return Ok(false);
    }

    // As plain text it needs no tool definitions, and half a window always fits.
    let rendered: Vec<_> = entries[..cut].iter().map(render).collect();
    let text = shorten(&rendered.join("\n\n"), window * 2);
    let question = [Entry::User { parts: vec![Part::text(text)] }];
    let show_spending = |update: Update| {
        if matches!(update, Update::Spent { .. }) {
            turn.observer.show(update);
        }
    };
    let completion =
        client.ask(ModelRequest { system: SUMMARY_PROMPT, entries: &question, tools: &[] }, &show_spending).await?;
    let summary = match completion.stop {
        Stop::Done => completion.answer.text,
        Stop::Truncated => {
            bail!(
                "the summary was cut at the model's limit, so the chat is unchanged; raise the profile's max_output_tokens"
            )
        }
        Stop::Refused(_) => bail!("the model refused to summarise, so the chat is unchanged; /chat new starts another"),
    };
    ensure!(!summary.trim().is_empty(), "the model gave no summary, so the chat is unchanged");

    // One byte to a token of the window is about a quarter of it.
    let loaded_skills = run_blocking(|| skills::kept_in_summary(turn.session, &entries[..cut], window));
    let kept = entries.len() - cut;
    chat.push(Entry::Summary { text: summary + &loaded_skills, kept }).await?;
    Ok(true)
}

/// Where the kept part begins. That is never at a result, which would separate it from its call.
fn cut_point(entries: &[Entry], kept_tokens: usize) -> usize {
    let mut tokens = 0;
    let mut cut = entries.len();
    for (index, entry) in entries.iter().enumerate().rev() {
        tokens += entry.tokens();
        // A request that has not been answered yet is kept in the user's own words.
        let is_open_request = index + 1 == entries.len() && matches!(entry, Entry::User { .. });
        if tokens > kept_tokens && !is_open_request {
            break;
        }
        if !matches!(entry, Entry::Result { .. }) {
            cut = index;
        }
    }
    cut
}

fn render(entry: &Entry) -> String {
    match entry {
        Entry::User { parts } => format!("User: {}", text_of(parts)),
        Entry::Result { parts, .. } => format!("Result: {}", shorten(&text_of(parts), 2000)),
        Entry::Summary { text, .. } => format!("Earlier: {}", skills::without_kept(text)),
        Entry::Assistant(answer) => {
            let mut text = format!("Assistant: {}", answer.text);
            for call in &answer.calls {
                text += &format!("\nCalled {} {}", call.name, shorten(&call.arguments.to_string(), 1000));
            }
            text
        }
    }
}

/// Shortens a text to about `bytes` by cutting out its middle.
fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }

    let head = &text[..text.floor_char_boundary(bytes / 3)];
    let tail = &text[text.ceil_char_boundary(text.len() - bytes * 2 / 3)..];
    format!("{head}\n[…]\n{tail}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::transcript::Answer;
    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_result_is_never_kept_without_its_call(
            steps in prop::collection::vec((0..3usize, 0..99usize), 0..9),
            kept in 0..99usize,
        ) {
            let mut entries = Vec::new();
            for (results, size) in steps {
                entries.push(Entry::Assistant(Answer { text: "x".repeat(size), ..Answer::default() }));
                entries.extend(vec![Entry::failure("id", &"y".repeat(size)); results]);
            }
            let tail = &entries[cut_point(&entries, kept)..];
            prop_assert!(!matches!(tail.first(), Some(Entry::Result { .. })), "it starts with a result");
            prop_assert!(tail.iter().map(Entry::tokens).sum::<usize>() <= kept);
        }
    }
}
