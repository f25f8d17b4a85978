//! What one run of the client holds: its options, its link to the daemon, its screen and its chat.

use std::collections::HashMap;
use std::path::PathBuf;
use std::pin::pin;

use anyhow::{Result, bail};
use clotho_shared::config::{Config, ProjectFile};
use clotho_shared::json::Json;
use clotho_shared::wire::{MESSAGE_ADDED, Method, Protocol, SessionOptions, Stop};
use clotho_shared::{Home, VERSION};
use serde_json::Value;
use tokio::net::UnixStream;
use tokio::process::Child;

use crate::chat::{Screen, typing};
use crate::cli::help::Place;
use crate::link::Link;
use crate::terminal::Input;
use crate::{socket, terminal};

pub(crate) struct App {
    pub(crate) home: Home,
    pub(crate) options: SessionOptions,
    pub(crate) input: Input,
    pub(crate) screen: Screen,
    pub(crate) is_repl: bool,
    pub(crate) is_private: bool,
    /// The chat that the next message goes to.
    pub(crate) chat: Option<String>,
    /// Whether the daemon at the other end of `link` has been told of that chat.
    pub(crate) is_chat_open: bool,
    /// What `/model` was last given in each chat.
    pub(crate) model_choices: HashMap<String, String>,
    /// Content blocks that go with the next message: the output of the user's own commands. They are kept until a
    /// message is in the chat, since a turn may fail or be interrupted before that.
    pub(crate) unsent: Vec<Value>,
    pub(crate) link: Option<Link>,
    private_daemon: Option<Child>,
}

impl App {
    pub(crate) fn new(mut options: SessionOptions, is_private: bool) -> Result<Self> {
        options.mcp_config = options.mcp_config.map(std::path::absolute).transpose()?;
        Ok(Self {
            home: Home::locate()?,
            options,
            input: Input::default(),
            screen: Screen::default(),
            is_repl: false,
            is_private,
            chat: None,
            is_chat_open: false,
            model_choices: HashMap::new(),
            unsent: Vec::new(),
            link: None,
            private_daemon: None,
        })
    }

    pub(crate) fn place(&self) -> Place {
        if self.is_repl { Place::Repl } else { Place::Shell }
    }

    /// The prefix for a command that a message suggests.
    pub(crate) fn command_prefix(&self) -> &'static str {
        self.place().prefix()
    }

    /// The file that edits to servers go to.
    pub(crate) fn servers_file(&self) -> PathBuf {
        self.options.mcp_config.clone().unwrap_or_else(|| self.home.config())
    }

    /// The files that the working folder's project may have servers in.
    pub(crate) fn project_files(&self) -> Result<Vec<PathBuf>> {
        Ok(ProjectFile::around(&std::env::current_dir()?, &self.home).into_iter().map(|file| file.path).collect())
    }

    /// Fails if any config file of this session is broken.
    pub(crate) fn check_config(&self) -> Result<()> {
        for file in self.project_files()? {
            Config::load(&file)?;
        }
        Config::load(&self.servers_file())?;
        Ok(())
    }

    /// Returns the link to the daemon, and starts the daemon if it is not running.
    pub(crate) async fn link(&mut self) -> Result<&mut Link> {
        let link = match self.link.take().filter(|link| !link.is_closed()) {
            Some(link) => link,
            None => self.connect().await?,
        };
        Ok(self.link.insert(link))
    }

    /// Whether the daemon is still there, without starting one.
    pub(crate) fn is_linked(&self) -> bool {
        self.link.as_ref().is_some_and(|link| !link.is_closed())
    }

    pub(crate) async fn request<M: Method>(&mut self, request: M) -> Result<M::Reply> {
        let params = serde_json::to_value(request)?;
        Ok(self.send(M::NAME, &params).await?.read()?)
    }

    /// It is not generic, so that the wait is compiled once for all methods.
    pub(crate) async fn send(&mut self, method: &str, params: &Value) -> Result<Json> {
        let reply = self.link().await?.send_raw(method, params);
        self.run_until_reply(reply).await
    }

    /// Waits for a reply, and meanwhile shows and answers whatever the daemon sends.
    pub(crate) async fn run_until_reply<T>(&mut self, reply: impl Future<Output = T>) -> T {
        let mut reply = pin!(reply);
        let Some(link) = &self.link else { return reply.await };
        let reply = loop {
            tokio::select! {
                Some(incoming) = link.next_incoming() => {
                    if incoming.responder.is_some() {
                        typing::wait_for_pause(&mut self.input, &mut self.screen).await;
                    }
                    self.unsent.retain(|_| incoming.method != MESSAGE_ADDED);
                    self.screen.handle(incoming, &mut self.input).await;
                    typing::show(&self.input, &mut self.screen);
                }
                reply = &mut reply => break reply,
                typed = self.input.read_ahead() => typing::handle(typed, &mut self.input, &mut self.screen),
                () = self.screen.tick() => {}
            }
        };

        // Messages that arrived before the reply are shown before it.
        while let Some(incoming) = link.try_next_incoming() {
            self.unsent.retain(|_| incoming.method != MESSAGE_ADDED);
            self.screen.handle(incoming, &mut self.input).await;
        }
        self.screen.reset();
        reply
    }

    /// Tidies the screen after Ctrl-C or Esc.
    pub(crate) fn show_interruption(&mut self) {
        // A terminal that is listened to has not echoed `^C`.
        if self.input.is_listening() { self.screen.reset() } else { self.screen.interrupt() }
    }

    /// Closes the link, and waits for a private daemon to end its children.
    pub(crate) async fn disconnect(&mut self) {
        self.link = None;
        if let Some(mut daemon) = self.private_daemon.take() {
            _ = daemon.wait().await;
        }
    }

    /// Replaces a running daemon that is older than this client, or fails if that one is busy. Starts none otherwise.
    pub(crate) async fn ensure_daemon_is_current(&mut self, risk: &str) -> Result<()> {
        let is_running = socket::find(&self.home).await.is_ok_and(|stream| stream.is_some());
        if is_running && self.link().await.is_ok_and(|link| is_older(&link.daemon_version, VERSION)) {
            bail!("the daemon is an older version, which {risk}; run `clotho restart`");
        }
        Ok(())
    }

    /// Opens a stream to the daemon and sends the hello, so that a bridge can relay bytes over it.
    pub(crate) async fn raw_stream(&mut self, protocol: Protocol) -> Result<UnixStream> {
        let mut stream = if self.is_private {
            self.start_private()?
        } else {
            // This replaces a daemon that is too old.
            let is_outdated = is_older(&self.connect().await?.daemon_version, VERSION);
            if is_outdated && self.is_read_only() {
                bail!("the daemon is an older version, which may ignore read-only; run `clotho restart`");
            }
            socket::find_or_start(&self.home).await?
        };

        socket::send_hello(&mut stream, &self.home, protocol, &self.options).await?;
        Ok(stream)
    }

    /// By the flag, or by the session's toolset. A file that cannot be read may say so too.
    fn is_read_only(&self) -> bool {
        let marks_it = |path: PathBuf, name: &str| match Config::load(&path) {
            Ok(config) => config.settings.toolsets.get(name).is_some_and(|toolset| toolset.read_only),
            Err(_) => true,
        };
        let is_marked = |name: &str| marks_it(self.servers_file(), name) || marks_it(self.home.config(), name);
        self.options.read_only || self.options.toolset.as_deref().is_some_and(is_marked)
    }

    fn start_private(&mut self) -> Result<UnixStream> {
        let (stream, daemon) = socket::start_private()?;
        self.private_daemon = Some(daemon);
        Ok(stream)
    }

    async fn connect(&mut self) -> Result<Link> {
        if let Some(path) = &self.options.mcp_config {
            Config::load_named(path)?;
        }

        self.is_chat_open = false;
        let has_user = terminal::has_user();
        let options = SessionOptions { is_repl: self.is_repl, ..self.options.clone() };
        if self.is_private {
            return Link::open(self.start_private()?, &self.home, &options, has_user).await;
        }

        let open = async || Link::open(socket::find_or_start(&self.home).await?, &self.home, &options, has_user).await;
        // A daemon that is stopping accepts a connection and then drops it.
        let link = match open().await {
            Ok(link) => link,
            Err(_) => open().await?,
        };
        if !is_older(&link.daemon_version, VERSION) {
            return Ok(link);
        }

        let is_busy = link.request(Stop { only_if_idle: true }).await.is_ok_and(|reply| !reply.stopping);
        if is_busy {
            terminal::warning(&format!(
                "the daemon is still version {}, and may ignore newer settings; it will be replaced once it is idle, \
                 or by `clotho restart`",
                link.daemon_version
            ));
            return Ok(link);
        }

        await_close(link, &self.home).await?;
        open().await
    }
}

/// Returns once a daemon that was told to stop has done so.
pub(crate) async fn await_close(link: Link, home: &Home) -> Result<()> {
    while link.next_incoming().await.is_some() {}
    socket::await_exit(home).await
}

fn is_older(version: &str, than: &str) -> bool {
    let numbers = |version: &str| version.split(['.', '-']).map_while(|part| part.parse().ok()).collect::<Vec<u64>>();
    numbers(version) < numbers(than)
}
