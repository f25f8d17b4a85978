//! What a model is told besides the chat: the system prompt, and the notes and skills that go into it.

pub(super) mod persona;
mod project_notes;
pub(super) mod skills;
pub(super) mod system_prompt;
mod workspace_files;
