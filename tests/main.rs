//! Every test here drives the real executable, in a home of its own.

mod builtins;
mod catalog;
mod chat;
mod config;
mod connecting;
mod daemon;
mod editors;
mod endpoint;
mod endpoint_http;
mod github;
mod importing;
mod interop;
mod logins;
mod operating;
mod pipelines;
mod providers;
mod repl;
mod stored;
mod supervision;
mod support;
mod transports;
mod workflow_agents;
mod workflow_checks;
mod workflows;
