//! Opening and closing the dashboard, and what its page asks to stay up to date.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Secret;

#[derive(Debug, Serialize, Deserialize)]
pub struct OpenDashboard {
    /// When absent, the port that it had last, or any free one.
    pub port: Option<u16>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DashboardAddress {
    /// Its fragment holds a code that works once.
    pub url: Secret,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CloseDashboard {}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetRevisions {
    pub topics: Vec<Topic>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// Their states and their tools.
    Servers,
    /// Also rules, toolsets, tokens, secrets and profiles.
    Config,
    Calls,
    Runs,
    Jobs,
    /// Also their usage.
    Chats,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Revisions {
    /// For each topic, a text that changes whenever the topic does.
    pub revisions: BTreeMap<Topic, String>,
}
