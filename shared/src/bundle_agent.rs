//! A bundle's agent, as `packaging` hands it to the gateway.

use std::time::Duration;

use regex::Regex;
use url::Url;

use crate::profiles::Profile;
use crate::skills::Skill;
use crate::variables::Environment;

pub const MAX_TURNS_VARIABLE: &str = "CLOTHO_AGENT_MAX_TURNS";
pub const MAX_STEPS_VARIABLE: &str = "CLOTHO_AGENT_MAX_STEPS";
pub const TIMEOUT_VARIABLE: &str = "CLOTHO_AGENT_TIMEOUT";
pub const MAX_SESSIONS_VARIABLE: &str = "CLOTHO_AGENT_MAX_SESSIONS";
pub const IDLE_TIMEOUT_VARIABLE: &str = "CLOTHO_AGENT_IDLE_TIMEOUT";
pub const PUBLIC_URL_VARIABLE: &str = "CLOTHO_PUBLIC_URL";

pub struct ReplicaAgent {
    pub name: String,
    pub version: String,
    pub description: String,
    pub settings: AgentSettings,
    /// The variables that hold the model's key. No server inherits them.
    pub key_variables: Vec<String>,
    /// The error says why the agent cannot run. The bundle's tools are served all the same.
    pub definition: Result<AgentDefinition, String>,
}

/// What is up to whoever runs the bundle.
#[derive(Clone)]
pub struct AgentSettings {
    pub max_turns: usize,
    pub max_steps: usize,
    pub timeout: Duration,
    /// It bounds sessions, A2A's contexts and A2A's tasks, each by themselves.
    pub max_sessions: usize,
    pub idle_timeout: Duration,
    /// Where callers reach the replica's root.
    pub public_url: Option<Url>,
}

pub struct AgentDefinition {
    pub prompt: String,
    pub model: AgentModel,
    /// Where the model's key and address are looked for.
    pub variables: Environment,
    pub skills: Vec<Skill>,
    pub input_rules: Vec<InputRule>,
}

#[derive(Clone)]
pub struct AgentModel {
    pub profile: Profile,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
}

/// A guardrail that refuses a caller's message.
pub struct InputRule {
    pub name: String,
    pub pattern: Regex,
}
