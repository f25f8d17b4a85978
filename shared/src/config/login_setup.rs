//! The ways to log in where an issuer does not register clients, and how each is written in a server's `auth`.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::Editor;

pub enum LoginSetup {
    /// A command that prints a token.
    TokenCommand(Vec<String>),
    Token {
        variable: String,
    },
    DeviceApp {
        client_id: String,
    },
    BrowserApp {
        client_id: String,
        secret_variable: Option<String>,
    },
}

impl LoginSetup {
    /// An app must be registered with one address, so its login cannot take any free port.
    pub const REDIRECT_URI: &str = "http://127.0.0.1:8976/callback";

    /// This blocks.
    pub fn save(&self, file: &Path, server: &str) -> Result<()> {
        let mut auth = match self {
            Self::TokenCommand(command) => json!({"type": "token", "token_command": command}),
            Self::Token { variable } => json!({"type": "token", "token_env": variable}),
            Self::DeviceApp { client_id } => json!({"type": "oauth", "client_id": client_id, "flow": "device"}),
            Self::BrowserApp { client_id, .. } => {
                json!({"type": "oauth", "client_id": client_id, "redirect_uri": Self::REDIRECT_URI, "flow": "code"})
            }
        };
        if let Self::BrowserApp { secret_variable: Some(variable), .. } = self {
            auth["client_secret_env"] = variable.as_str().into();
        }

        let editor = Editor::config(file)?;
        if auth["type"] == "token" {
            editor.set_in_server(server, &["auth"], Some(&auth))?;
        } else {
            // The keys are set one by one, so that the entry keeps its scopes.
            for (key, value) in auth.as_object().into_iter().flatten() {
                editor.set_in_server(server, &["auth", key], Some(value))?;
            }
        }
        editor.save()
    }
}
