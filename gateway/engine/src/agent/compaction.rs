//! Making room in the window: the older part of a chat becomes a summary.

use anyhow::{Result, ensure};

use super::provider::{ModelClient, Question};
use super::{Chat, Entry, Part, text_of};

const TASK: &str = "Summarise the conversation below for an assistant who will carry it on without having seen it. Keep the user's \
                    goals and latest request, decisions, names, paths, ids and what is left to do. Answer with the summary alone.";

/// Summarises all but the latest `kept_tokens` or so. Returns whether there was anything to summarise.
pub(super) async fn compact(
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
    let text = abridge(&entries[..cut].iter().map(render).collect::<Vec<_>>().join("\n\n"), window * 2);
    let question = [Entry::User { parts: vec![Part::text(text)] }];
    let summary = client.ask(Question { system: TASK, entries: &question, tools: &[] }, &|_| {}).await?.answer.text;
    ensure!(!summary.trim().is_empty(), "the model gave no summary, so the chat is as it was");
    let kept = entries.len() - cut;
    chat.push(Entry::Summary { text: summary, kept }).await?;
    Ok(true)
}

/// Where the kept part begins. That is never at a result, which would part it from its call.
fn cut_point(entries: &[Entry], kept_tokens: usize) -> usize {
    let mut tokens = 0;
    let fits = entries.iter().enumerate().rev().take_while(|(index, entry)| {
        tokens += entry.tokens();
        // A request that has not been answered yet is kept in the person's own words.
        tokens <= kept_tokens || (index + 1 == entries.len() && matches!(entry, Entry::User { .. }))
    });
    fits.filter(|(_, entry)| !matches!(entry, Entry::Result { .. })).last().map_or(entries.len(), |(index, _)| index)
}

fn render(entry: &Entry) -> String {
    match entry {
        Entry::User { parts } => format!("User: {}", text_of(parts)),
        Entry::Result { parts, .. } => format!("Result: {}", abridge(&text_of(parts), 2000)),
        Entry::Summary { text, .. } => format!("Earlier: {text}"),
        Entry::Assistant(answer) => {
            let calls = answer
                .calls
                .iter()
                .map(|call| format!("\nCalled {} {}", call.name, abridge(&call.arguments.to_string(), 1000)));
            format!("Assistant: {}{}", answer.text, calls.collect::<String>())
        }
    }
}

fn abridge(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    format!(
        "{}\n[…]\n{}",
        &text[..text.floor_char_boundary(bytes / 3)],
        &text[text.ceil_char_boundary(text.len() - bytes * 2 / 3)..]
    )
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
        fn a_result_is_never_kept_without_its_call(steps in prop::collection::vec((0..3usize, 0..99usize), 0..9), kept in 0..99usize) {
            let step = |(results, size): (usize, usize)| {
                let call = Entry::Assistant(Answer { text: "x".repeat(size), ..Answer::default() });
                [call].into_iter().chain(vec![Entry::failure("id", &"y".repeat(size)); results])
            };
            let entries: Vec<_> = steps.into_iter().flat_map(step).collect();
            let tail = &entries[cut_point(&entries, kept)..];
            prop_assert!(!matches!(tail.first(), Some(Entry::Result { .. })), "it starts with a result");
            prop_assert!(tail.iter().map(Entry::tokens).sum::<usize>() <= kept);
        }
    }
}
