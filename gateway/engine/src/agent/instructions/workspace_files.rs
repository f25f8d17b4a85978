//! Python Clotho's `workspace/` files, which carry a character and what is known of the user from chat to chat.

use clotho_gateway_core::Session;

use super::project_notes::{Note, read_for_model};

/// In the order of `Home::workspace_files`: what each file is, and when the model should change it.
const PURPOSES: [(&str, &str); 3] = [
    (
        "The character that the user has given you; take it on",
        "only when the user asks, or a wish of theirs keeps recurring",
    ),
    ("What you know of the user", "when you learn something about them that will matter in a later chat"),
    (
        "Your notes on ongoing work",
        "after a decision, a change of state or unfinished work, and remove what no longer holds",
    ),
];

/// Each file that exists, under a line that says what it is for. This blocks.
pub(super) fn read(session: &Session, warnings: &mut Vec<String>) -> Vec<Note> {
    let Some(home) = session.gateway.home.as_ref().filter(|_| !session.client.is_remote) else { return Vec::new() };

    let mut notes = Vec::new();
    for (path, (purpose, occasion)) in
        home.workspace_files().into_iter().zip(PURPOSES).filter(|(path, _)| path.exists())
    {
        let text = match read_for_model(session, &path) {
            Ok(text) => text,
            Err(warning) => {
                warnings.push(warning);
                continue;
            }
        };

        // An empty file has nothing for `edit` to match.
        let (tool, text) = if text.trim().is_empty() { ("write", "(empty so far)") } else { ("edit", text.as_str()) };
        let mut heading = format!("{purpose}. It is from {}, and lasts from chat to chat.", path.display());
        if !session.confines_builtins() {
            heading += &format!(" Update it with the {tool} tool {occasion}. Make small changes, and keep the rest.");
        }
        notes.push(Note { path, heading, text: text.into() });
    }
    notes
}
