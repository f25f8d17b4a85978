//! A user's message as the model gets it: what was typed, and then a section with what is attached to it.

mod attachments;
mod file_mentions;
mod server_mentions;

use anyhow::Result;
use clotho_gateway_core::{Access, Grant, Session};
use clotho_shared::wire::{Origin, SHELL_COMMAND};
use serde_json::Value;

use self::attachments::{attach_files, linked_file, mentioned_files};
use self::server_mentions::{attach_resources, expand_prompt_command};
use super::content::{REDACTED, parts_of_block, redact_secrets};
use super::instructions::skills::invoked_skill;
use super::{Part, TurnObserver, text_of};

const ATTACHMENTS_START: &str = "<attachments>";
const ATTACHMENTS_END: &str = "</attachments>";

/// `blocks` are MCP content blocks.
pub(crate) async fn read_message(
    session: &Session,
    grant: &Grant,
    observer: &dyn TurnObserver,
    blocks: &[Value],
    origin: Origin,
) -> Result<Vec<Part>> {
    let caller = observer.caller(None);
    let access = Access { session, grant, caller: &*caller };

    let mut message = Vec::new();
    let mut attachments = Vec::new();
    let mut files = Vec::new();
    for (index, block) in blocks.iter().enumerate() {
        let linked = block["uri"].as_str().filter(|_| block["type"] == "resource_link");
        if let Some(file) = linked.and_then(|uri| linked_file(session, uri)) {
            message.push(Part::text(format!("@{}", file.path)));
            files.push(file);
        } else if let Some(command) = block["_meta"][SHELL_COMMAND].as_str() {
            let output = block["text"].as_str().unwrap_or_default();
            let mut parts =
                [Part::text(format!("Before this message, the user ran a command:\n$ {command}\n{output}"))];
            redact_secrets(&mut parts, session);
            attachments.extend(parts);
        } else if let Some(typed) = block["text"].as_str().filter(|_| index == 0) {
            // Only what the user typed may pull things in, not what was piped or attached.
            if let Some(prompt) = expand_prompt_command(access, typed).await? {
                message.extend(prompt);
                continue;
            }
            message.push(Part::text(typed));
            attachments.extend(invoked_skill(session, typed)?);
            attachments.extend(attach_resources(access, typed).await?);
            files.extend(mentioned_files(session, observer, typed));
        } else if block["type"] == "resource" {
            attachments.extend(parts_of_block(block));
        } else {
            message.extend(parts_of_block(block));
        }
    }

    attachments.extend(attach_files(session, observer, &files, origin).await);
    if text_of(&attachments).contains("[secret]") {
        attachments.push(Part::text(REDACTED));
    }
    if !attachments.is_empty() {
        message.push(Part::text(ATTACHMENTS_START));
        message.extend(attachments);
        message.push(Part::text(ATTACHMENTS_END));
    }
    Ok(message)
}

/// A stored message without its attachments, for a user to read.
pub(crate) fn typed_text(parts: &[Part]) -> String {
    let text = text_of(parts);
    text.split('\n').take_while(|line| *line != ATTACHMENTS_START).collect::<Vec<_>>().join("\n")
}
