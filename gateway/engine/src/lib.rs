//! What runs on top of the tools: pipelines, chats and workflows.

pub mod agent;
pub mod pipeline;
pub mod workflow;
