//! Who may use the dashboard.
//!
//! `clotho ui` gets a code, and the page exchanges it, once, for a key. The page never sends that key. It sends a
//! token that is made from the key and this daemon's id, so a program that takes the port while the daemon is away
//! learns nothing that the next daemon accepts. Each reply has a proof that is made likewise, so the page can tell such
//! a program from the daemon.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clotho_gateway_base::error::CommandStyle;
use clotho_gateway_core::{Client, GatewayState};
use clotho_gateway_engine::ops::{Event, Frontend, Operations};
use clotho_shared::access::Expiry;
use clotho_shared::files::Stored;
use clotho_shared::random_id;
use clotho_shared::variables::Environment;
use clotho_shared::wire::SessionOptions;
use clotho_shared::{Secret, digest};
use serde::{Deserialize, Serialize};

const CODE_LIFETIME: Duration = Duration::from_secs(5 * 60);
const LOGIN_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// A page that is closed must not keep its project's servers running.
const SESSION_IDLE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// Of codes, and of logins. A new one replaces the oldest.
const MAX_KEPT: usize = 16;

/// The home's `dashboard.json`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredDashboard {
    pub(super) port: u16,
    pub(super) logins: Vec<StoredLogin>,
}

impl Stored for StoredDashboard {
    const VERSION: u32 = 1;
}

/// It lacks the client's environment, which may hold credentials.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredLogin {
    pub(super) key: Secret,
    pub(super) expires: Expiry,
    pub(super) folder: PathBuf,
    options: SessionOptions,
}

pub(super) struct Logins {
    /// It is new for each daemon, and no secret.
    daemon_id: String,
    codes: Vec<Code>,
    logins: Vec<Login>,
}

/// Codes and tokens are compared as digests, so that the time taken says nothing about them.
struct Code {
    sha256: String,
    expires: Expiry,
    client: Client,
}

struct Login {
    stored: StoredLogin,
    token_sha256: String,
    proof: String,
    client: Client,
    operations: Option<Arc<Operations>>,
    last_used: Instant,
}

/// What a request with a valid token gets.
pub(super) struct Admission {
    pub(super) operations: Arc<Operations>,
    pub(super) proof: String,
}

impl Logins {
    pub(super) fn new(daemon_id: String) -> Self {
        Self { daemon_id, codes: Vec::new(), logins: Vec::new() }
    }

    pub(super) fn restore(&mut self, stored: StoredLogin, env: &Arc<Environment>) {
        let client = Client::new(stored.folder.clone(), Environment::default(), stored.options.clone());
        self.add(stored, Client { env: env.clone(), ..client });
    }

    pub(super) fn new_code(&mut self, client: &Client) -> Secret {
        let code = random_secret();
        let client = Client::new(client.folder.clone(), Environment::clone(&client.env), client.options.clone());
        let expires = Expiry::after(CODE_LIFETIME);
        push_and_limit(&mut self.codes, Code { sha256: digest(code.expose()), expires, client });
        code
    }

    pub(super) fn exchange(&mut self, code: &Secret) -> Option<StoredLogin> {
        let sha256 = digest(code.expose());
        let index = self.codes.iter().position(|known| known.sha256 == sha256 && !known.expires.has_passed())?;
        let client = self.codes.remove(index).client;

        let stored = StoredLogin {
            key: random_secret(),
            expires: Expiry::after(LOGIN_LIFETIME),
            folder: client.folder.clone(),
            options: client.options.clone(),
        };
        self.add(stored.clone(), client);
        Some(stored)
    }

    pub(super) fn admit(&mut self, token: &str, gateway: &Arc<GatewayState>) -> Option<Admission> {
        let sha256 = digest(token);
        let is_match = |login: &&mut Login| login.token_sha256 == sha256 && !login.stored.expires.has_passed();
        let login = self.logins.iter_mut().find(is_match)?;

        login.last_used = Instant::now();
        let open = || Operations::new(gateway.clone(), login.client.clone(), Arc::new(DashboardFrontend));
        Some(Admission { operations: login.operations.get_or_insert_with(open).clone(), proof: login.proof.clone() })
    }

    pub(super) fn remove_expired(&mut self) {
        self.codes.retain(|code| !code.expires.has_passed());
        self.logins.retain(|login| !login.stored.expires.has_passed());
        for login in self.logins.iter_mut().filter(|login| login.last_used.elapsed() > SESSION_IDLE_TIMEOUT) {
            login.operations = None;
        }
    }

    pub(super) fn clear(&mut self) {
        self.codes.clear();
        self.logins.clear();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.codes.is_empty() && self.logins.is_empty()
    }

    pub(super) fn stored(&self) -> Vec<StoredLogin> {
        self.logins.iter().map(|login| login.stored.clone()).collect()
    }

    fn add(&mut self, stored: StoredLogin, client: Client) {
        let key = stored.key.expose();
        let login = Login {
            token_sha256: digest(digest(format!("{key}:{}", self.daemon_id))),
            proof: digest(format!("proof:{key}:{}", self.daemon_id)),
            stored,
            client: Client { command_style: CommandStyle::Dashboard, ..client },
            operations: None,
            last_used: Instant::now(),
        };
        push_and_limit(&mut self.logins, login);
    }
}

fn push_and_limit<T>(list: &mut Vec<T>, item: T) {
    if list.len() == MAX_KEPT {
        list.remove(0);
    }
    list.push(item);
}

fn random_secret() -> Secret {
    Secret::new(random_id())
}

/// The page asks for what it shows, so it takes no events.
struct DashboardFrontend;

impl Frontend for DashboardFrontend {
    fn name(&self) -> &str {
        "dashboard"
    }

    fn show(&self, _: Event) {}
}
