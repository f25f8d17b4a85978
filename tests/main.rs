//! These tests drive the real executable, each in a home of its own. Only `architecture` and `commands` do not.

mod adding;
mod architecture;
mod attachments;
mod background_commands;
#[cfg(target_os = "linux")]
mod blocking;
mod builtins;
mod bundles;
mod call_log;
mod call_log_filters;
mod catalog;
mod chat;
mod chat_completions;
mod chat_models;
mod commands;
mod config;
mod connecting;
mod containers;
mod crashes;
mod daemon;
mod deploying;
#[cfg(target_os = "linux")]
mod disk;
mod door;
mod editor_commands;
mod editors;
mod endpoint;
mod endpoint_batches;
mod endpoint_clients;
mod endpoint_http;
mod endpoint_oauth;
mod endpoint_oauth_keys;
mod endpoint_oauth_sessions;
mod endpoint_relaying;
mod endpoint_tokens;
mod floods;
mod framing;
mod github;
mod handshakes;
mod import_again;
mod import_formats;
mod import_keys;
mod importing;
mod install_guards;
mod installing;
mod interop;
mod issuers;
#[cfg(target_os = "linux")]
mod limits;
mod logins;
#[cfg(target_os = "linux")]
mod mcpb;
mod mcpb_guards;
mod memory;
mod model_apis;
mod model_failures;
mod notes;
mod operating;
mod outcomes;
mod parsing;
mod pins;
mod pipeline_values;
mod pipelines;
mod project_servers;
mod providers;
mod python_chats;
mod quiet_failures;
mod registry_search;
mod remote_quirks;
mod repairs;
mod repl;
mod replicas;
mod resuming;
mod rules;
mod rules_prompts;
mod rules_secret_files;
#[cfg(target_os = "linux")]
mod sandbox;
mod sandbox_builtins;
mod sandbox_commands;
#[cfg(target_os = "linux")]
mod sandbox_files;
#[cfg(target_os = "linux")]
mod sandbox_network;
mod sandbox_offers;
mod saved_chats;
mod screen_calls;
mod screen_text;
mod server_details;
mod skills;
#[cfg(target_os = "linux")]
mod slow_clients;
#[cfg(target_os = "linux")]
mod soak;
mod socket_key;
mod stored;
mod sub_agents;
mod supervision;
mod support;
mod thinking;
mod tool_shapes;
mod toolsets;
mod transports;
mod typing;
mod typing_jobs;
mod undo;
mod uninstalling;
mod updating;
mod upgrading;
mod usage;
mod user_commands;
mod workflow_agents;
mod workflow_checks;
mod workflow_limits;
mod workflows;
