//! The commands under `profile`, `permission` and `secret`.

use clap::{Args, Subcommand};
use clotho_shared::CallPattern;
use clotho_shared::config::{Mode, Rule};
use clotho_shared::profiles::Provider;

use super::Format;

#[derive(Debug, Subcommand)]
pub enum ProfileCommand {
    /// Add a profile, prompting for any missing values
    Add(NewProfile),
    /// List the profiles
    List(Format),
    /// Switch this REPL to a profile
    Use { name: String },
    /// Make a profile the default
    Default { name: String },
    /// Delete a profile
    Remove { name: String },
}

#[derive(Debug, Args)]
pub struct NewProfile {
    pub(crate) name: Option<String>,
    #[arg(long, ignore_case = true)]
    pub(crate) provider: Option<Provider>,
    /// The address of a compatible server
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,
    /// The variable that holds the key
    #[arg(long, value_name = "NAME")]
    pub(crate) api_key_env: Option<String>,
}

#[derive(Debug, Subcommand)]
pub enum PermissionCommand {
    /// Show the mode and the overrides
    List(Format),
    /// Choose what happens to calls that no override covers
    Mode {
        #[arg(ignore_case = true)]
        mode: Mode,
    },
    /// Add an override for a server, a tool, a glob or calls like 'bash(git status*)'
    Set {
        selector: CallPattern,
        #[arg(ignore_case = true)]
        rule: Rule,
    },
    /// Remove an override
    Clear { selector: String },
}

#[derive(Debug, Subcommand)]
pub enum SecretCommand {
    /// Store a value, read from a hidden prompt or from stdin
    Set { name: String },
    /// List the names, never the values
    List(Format),
    /// Delete a value
    Remove { name: String },
}
