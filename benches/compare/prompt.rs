//! How long the REPL takes to show its prompt, beside Codex CLI and Claude Code.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use expectrl::session::OsSession;
use serde_json::json;

use crate::report::{ROUNDS, heading, measure_alternately, row};

const ROWS: u16 = 50;
const COLUMNS: u16 = 100;
const TIMEOUT: Duration = Duration::from_secs(60);
const NEVER_MS: u64 = 3_600_000;
const SAVED_CHATS: usize = 10_000;
const FOLDERS: usize = 100;
/// Nothing listens there, and no message is sent.
const MODEL_URL: &str = "http://127.0.0.1:9";
/// What the peers ask a terminal, and its answers. Without one, they would wait.
const QUERIES: [(&str, &str); 6] = [
    ("\x1b[6n", "\x1b[1;1R"),
    ("\x1b]10;?", "\x1b]10;rgb:ffff/ffff/ffff\x1b\\"),
    ("\x1b]11;?", "\x1b]11;rgb:0000/0000/0000\x1b\\"),
    ("\x1b[>0q", "\x1bP>|XTerm(390)\x1b\\"),
    ("\x1b[>q", "\x1bP>|XTerm(390)\x1b\\"),
    ("\x1b[c", "\x1b[?62;22c"),
];

/// A command line, and the character that its prompt starts with.
struct Repl {
    words: Vec<PathBuf>,
    prompt: char,
}

/// `clients` is the folder with `codex` and `claude`.
pub(crate) fn run(clotho: &Path, clients: &Path) -> Result<()> {
    let ours = |flags: &[&str]| Repl {
        words: [clotho.into()].into_iter().chain(flags.iter().map(Into::into)).collect(),
        prompt: '>',
    };
    let repls = [
        ours(&[]),
        Repl { words: vec![clients.join("codex")], prompt: '›' },
        Repl { words: vec![clients.join("claude")], prompt: '❯' },
    ];

    heading(&["From the command to, ms", "clotho", "Codex CLI", "Claude Code"]);
    for (label, delay_ms) in [("with one server", 0), ("while a server is still starting", NEVER_MS)] {
        let user = User::new(clotho, delay_ms)?;
        let [prompt, echo] = user.measure(&repls)?;
        ensure!(user.server_is_starting()? == (delay_ms > 0), "the server is not in the state to be measured");
        row(&format!("The prompt, {label}"), &prompt);
        row("The echo of a key typed at that prompt", &echo);
    }

    heading(&["Among 10,000 saved chats, ms", "`clotho`", "`clotho -c`"]);
    let user = User::new(clotho, 0)?;
    user.save_chats()?;
    let [prompt, _] = user.measure(&[ours(&[]), ours(&["-c"])])?;
    row("The prompt", &prompt);
    Ok(())
}

/// A home folder in which all three are set up, with the same server and a trusted project.
struct User {
    home: tempfile::TempDir,
    project: PathBuf,
    clotho: PathBuf,
}

impl User {
    fn new(clotho: &Path, delay_ms: u64) -> Result<Self> {
        let home = tempfile::tempdir()?;
        let project = home.path().canonicalize()?.join("project");
        for folder in ["project", ".clotho/chats", ".codex"] {
            fs::create_dir_all(home.path().join(folder))?;
        }
        let write = |name: &str, text: String| fs::write(home.path().join(name), text);
        let command = json!(std::env::current_exe()?);
        let args = json!(["stdio", "10", delay_ms.to_string()]);

        let server = json!({"command": command, "args": args, "timeout": 3600});
        write(".clotho/config.json", json!({"mcpServers": {"s": server}}).to_string())?;

        let claude = json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": {"approved": ["unused"]},
            "projects": {project.to_string_lossy(): {"hasTrustDialogAccepted": true}},
            "mcpServers": {"s": {"command": command, "args": args}},
        });
        write(".claude.json", claude.to_string())?;

        let codex = format!(
            "model = 'm'\nmodel_provider = 'local'\ncheck_for_update_on_startup = false\n\
             [model_providers.local]\nname = 'local'\nbase_url = '{MODEL_URL}'\nwire_api = 'responses'\n\
             [projects.{project:?}]\ntrust_level = 'trusted'\n\
             [mcp_servers.s]\ncommand = {command}\nargs = {args}\n"
        );
        write(".codex/config.toml", codex)?;
        Ok(Self { home, project, clotho: clotho.into() })
    }

    /// Chats of ten turns. The project has the oldest of each hundred.
    fn save_chats(&self) -> Result<()> {
        let question = json!({"role": "user", "parts": [{"type": "text", "text": "A question"}]});
        let answer = json!({"role": "assistant", "text": "An **answer** of some length. ".repeat(20)});
        let turns = format!("{question}\n{answer}\n").repeat(10);
        for number in 0..SAVED_CHATS {
            let folder = if number % FOLDERS == 0 { &self.project } else { Path::new("/elsewhere") };
            let header = json!({"version": 1, "title": "A chat", "folder": folder});
            fs::write(
                self.home.path().join(format!(".clotho/chats/{number:012}.jsonl")),
                format!("{header}\n{turns}"),
            )?;
        }
        Ok(())
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.project).env("HOME", self.home.path());
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default()).envs([
            ("TERM", "xterm-256color"),
            ("LANG", "C.UTF-8"),
            ("ANTHROPIC_API_KEY", "unused"),
            ("ANTHROPIC_BASE_URL", MODEL_URL),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ]);
        command
    }

    fn server_is_starting(&self) -> Result<bool> {
        let listing = self.command(&self.clotho).args(["mcp", "--json"]).output()?.stdout;
        Ok(serde_json::from_slice::<serde_json::Value>(&listing)?[0]["state"] == "starting")
    }

    /// A first run is left out. It fills the caches, and starts clotho's daemon and Codex's.
    fn measure(&self, repls: &[Repl]) -> Result<[Vec<f64>; 2]> {
        for repl in repls {
            self.time(repl)?;
        }
        measure_alternately(repls, ROUNDS, |repl| self.time(repl))
    }

    /// Milliseconds until the prompt, and until the echo of a key.
    fn time(&self, repl: &Repl) -> Result<[f64; 2]> {
        // The clock starts once the terminal is set up.
        let script = format!(r#"stty rows {ROWS} cols {COLUMNS} && echo ready && read -r _ && exec "$@""#);
        let mut shell = self.command(Path::new("sh"));
        shell.args(["-c", &script, "sh"]).args(&repl.words);
        let mut terminal = Terminal::open(shell)?;
        terminal.await_row(|row| row == "ready")?;

        let started = Instant::now();
        terminal.session.write_all(b"\n")?;
        // The user's messages in a resumed chat start as the prompt does.
        terminal.await_row(|row| row.starts_with(repl.prompt) && !row.contains("A question"))?;
        let prompt = started.elapsed();

        terminal.session.write_all(b"%")?;
        terminal.await_row(|row| row.starts_with(repl.prompt) && row.ends_with('%'))?;
        Ok([prompt, started.elapsed()].map(|time| time.as_secs_f64() * 1e3))
    }
}

impl Drop for User {
    fn drop(&mut self) {
        _ = self.command(&self.clotho).arg("stop").output();
    }
}

struct Terminal {
    session: OsSession,
    screen: vt100::Parser,
}

impl Terminal {
    fn open(command: Command) -> Result<Self> {
        let screen = vt100::Parser::new(ROWS.try_into()?, COLUMNS.try_into()?, 0);
        Ok(Self { session: expectrl::Session::spawn(command)?, screen })
    }

    fn await_row(&mut self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let started = Instant::now();
        let mut chunk = vec![0; 64 << 10];
        loop {
            let Ok(length @ 1..) = self.session.try_read(&mut chunk) else {
                ensure!(started.elapsed() < TIMEOUT, "gave up at this screen:\n{}", self.screen.screen().contents());
                std::thread::sleep(Duration::from_micros(200));
                continue;
            };
            self.answer_queries(&String::from_utf8_lossy(&chunk[..length]))?;
            self.screen.process(&chunk[..length]);
            if self.screen.screen().rows(0, COLUMNS).any(|row| is_wanted(row.trim())) {
                return Ok(());
            }
        }
    }

    fn answer_queries(&mut self, output: &str) -> Result<()> {
        for (start, _) in output.match_indices('\x1b') {
            if let Some((_, answer)) = QUERIES.iter().find(|(query, _)| output[start..].starts_with(query)) {
                self.session.write_all(answer.as_bytes())?;
            }
        }
        Ok(())
    }
}
