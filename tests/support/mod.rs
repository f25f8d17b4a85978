//! What the tests share: a temporary home with the real executable in it, and stand-ins on loopback.

pub(crate) mod bundle;
pub(crate) mod collector;
pub(crate) mod dashboard;
pub(crate) mod definition;
pub(crate) mod jobs;
pub(crate) mod jwt;
pub(crate) mod mcp;
pub(crate) mod model;
pub(crate) mod model_events;
pub(crate) mod raw_clients;
pub(crate) mod registry;
pub(crate) mod remote;
pub(crate) mod rpc;
#[cfg(target_os = "linux")]
pub(crate) mod sandbox;
pub(crate) mod sloppy;
pub(crate) mod socket;
pub(crate) mod terminal;
pub(crate) mod web;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
pub(crate) use serde_json::{Value, json};

/// Only a test that is about to fail waits this long.
pub(crate) const WAIT_TIMEOUT: Duration = Duration::from_secs(30);

/// What a result of the fixture's tool `big` has besides its `bytes`.
pub(crate) const BIG_OVERHEAD: usize = r#"{"content":[{"type":"text","text":""}]}"#.len();

/// A user's machine: their home folder, clotho's home and a working folder.
pub(crate) struct World {
    root: PathBuf,
    pub(crate) env: BTreeMap<String, String>,
    executable: String,
    /// Who runs its commands and owns its files, if not the user of the tests.
    user: Option<u32>,
    /// The memory that each of its processes may have, in MiB.
    memory_cap: Option<u64>,
    _folder: tempfile::TempDir,
}

impl World {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["user", "work", "bin"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        let fixture = Path::new(env!("CARGO_BIN_EXE_clotho")).with_file_name("examples/fixture");
        assert!(fixture.exists(), "the fixture is not built; run `cargo test` without --test");
        std::os::unix::fs::symlink(fixture, root.join("bin/srv")).unwrap();
        let at = |name: &str| root.join(name).display().to_string();
        let env = [
            ("HOME", at("user")),
            ("CLOTHO_HOME", at("home")),
            ("PATH", at("bin") + ":/usr/bin:/bin"),
            ("BROWSER", "true".into()),
            // These are no addresses, so a test that sets none fails rather than reach the real registry or hub.
            ("CLOTHO_REGISTRY", "none".into()),
            ("HF_ENDPOINT", "none".into()),
        ];
        let env = env.map(|(name, value)| (name.into(), value)).into();
        Self { env, root, executable: executable(), user: None, memory_cap: None, _folder: folder }
    }

    pub(crate) fn with_config(config: Value) -> Self {
        let world = Self::new();
        world.configure(config);
        world
    }

    pub(crate) fn with_servers(servers: Value) -> Self {
        Self::with_config(json!({"mcpServers": servers}))
    }

    pub(crate) fn setting(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Gives 512 MiB to each program that this world runs, and to each that those start, such as the daemon.
    pub(crate) fn capped(self) -> Self {
        self.capped_at(512)
    }

    pub(crate) fn capped_at(mut self, mib: u64) -> Self {
        self.memory_cap = Some(mib);
        self
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// `@/` in the text stands for this world's folder.
    pub(crate) fn write(&self, relative: &str, text: impl ToString) {
        let path = self.path(relative);
        let draft = self.path(relative).with_added_extension("draft");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, text.to_string().replace("@/", &format!("{}/", self.root.display()))).unwrap();
        if self.user.is_some() {
            for made in draft.ancestors().take_while(|made| made.starts_with(&self.root)) {
                std::os::unix::fs::chown(made, self.user, self.user).unwrap();
            }
        }
        fs::rename(draft, path).unwrap();
    }

    pub(crate) fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_default()
    }

    pub(crate) fn read_json(&self, relative: &str) -> Value {
        serde_json::from_str(&self.read(relative)).unwrap()
    }

    /// Puts a shell script on the PATH. Another process writes it, or a sibling test's fork could
    /// hold it open for writing while it is run.
    pub(crate) fn script(&self, name: &str, body: &str) {
        self.write("script", format!("#!/bin/sh\n{body}\n"));
        let status = Command::new("install").arg(self.path("script")).arg(self.path("bin").join(name)).status();
        assert!(status.unwrap().success());
    }

    pub(crate) fn configure(&self, config: Value) {
        self.write("home/config.json", config);
    }

    /// `line` is split at spaces, except inside single quotes.
    pub(crate) fn command(&self, line: &str) -> Command {
        let line = line.replace("@/", &format!("{}/", self.root.display()));
        let mut command = self.program(&self.executable);
        command.args(shlex::split(&line).unwrap());
        command
    }

    /// Any program, as this world's user would run it.
    pub(crate) fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        if let Some(mib) = self.memory_cap {
            command = Command::new("/bin/sh");
            command.args(["-c", &format!(r#"ulimit -d {} && exec "$0" "$@""#, mib * 1024), name]);
        }
        command.env_clear().envs(&self.env).current_dir(self.path("work"));
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub(crate) fn spawn(&self, line: &str) -> Running {
        Running::of(&mut self.command(line))
    }

    pub(crate) fn run(&self, line: &str) -> Outcome {
        self.spawn(line).finish()
    }

    pub(crate) fn run_with(&self, line: &str, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Outcome {
        Running::of(adjust(&mut self.command(line))).finish()
    }

    /// What `code` or `pipe` prints for a script with `--json`. Its exit code must agree with that.
    pub(crate) fn script_result(&self, command: &str, script: &str) -> Value {
        let outcome = self.pipe(script, &format!("{command} - --json"));
        let result: Value = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:#?}"));
        assert_eq!(outcome.code, Some(i32::from(result["status"] != "success")));
        result
    }

    pub(crate) fn pipe(&self, input: &str, line: &str) -> Outcome {
        let mut running = self.spawn(line);
        running.send(input);
        running.finish()
    }

    /// The stdout of a command that must succeed, without its last line break.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        self.run(line).ok()
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(line)).unwrap()
    }

    /// A server's status as it is now.
    #[track_caller]
    pub(crate) fn server(&self, name: &str) -> Value {
        let servers = self.json("mcp --json");
        servers.as_array().unwrap().iter().find(|server| server["name"] == name).cloned().unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn await_state(&self, name: &str, state: &str) -> Value {
        eventually(|| self.server(name), |server| server["state"] == state)
    }

    #[track_caller]
    pub(crate) fn tool_names(&self, line: &str) -> Vec<String> {
        let tools = self.json(&format!("tools --json {line}"));
        tools
            .as_array()
            .unwrap()
            .iter()
            .filter(|tool| !tool["server"].is_null())
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }

    pub(crate) fn daemon_pid(&self) -> Value {
        self.json("status --json")["pid"].clone()
    }

    /// The messages of this method that a fixture with `JOURNAL=@/journal` has got.
    pub(crate) fn journal(&self, method: &str) -> Vec<Value> {
        let messages = self.read("journal");
        messages
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|message| message["method"] == method)
            .collect()
    }

    #[track_caller]
    pub(crate) fn await_journal(&self, method: &str, count: usize) -> Vec<Value> {
        eventually(|| self.journal(method), |messages| messages.len() >= count)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.read("home/gateway.log");
            let latest: Vec<_> = log.lines().skip(log.lines().count().saturating_sub(12)).collect();
            eprintln!("gateway.log:\n{}\n{}", latest.join("\n"), self.read("home/gateway.stderr"));
        }
        _ = self.command("stop").output();
    }
}

/// The executable under test. `CLOTHO_UNDER_TEST` points the suite at another build, such as a release.
pub(crate) fn executable() -> String {
    std::env::var("CLOTHO_UNDER_TEST").unwrap_or_else(|_| env!("CARGO_BIN_EXE_clotho").into())
}

/// An entry for the fixture server, with these variables and a journal.
pub(crate) fn fixture(mut env: Value) -> Value {
    env["JOURNAL"] = "@/journal".into();
    json!({"command": "srv", "env": env})
}

/// `base` with the members of `more` laid over it.
pub(crate) fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// A command whose output is kept in files, so that it can be read while it runs.
pub(crate) struct Running {
    pub(crate) child: Child,
    output: [tempfile::NamedTempFile; 2],
}

impl Running {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let child = command
            .stdin(Stdio::piped())
            .stdout(output[0].reopen().unwrap())
            .stderr(output[1].reopen().unwrap())
            .spawn()
            .unwrap();
        Self { child, output }
    }

    pub(crate) fn send(&mut self, text: &str) {
        _ = self.child.stdin.as_mut().unwrap().write_all(text.as_bytes());
    }

    /// Stdout and then stderr, once either has this in it.
    #[track_caller]
    pub(crate) fn await_output(&self, needle: &str) -> String {
        eventually(|| self.text(0) + &self.text(1), |output| output.contains(needle))
    }

    pub(crate) fn interrupt(&self) {
        signal(&self.child.id().into(), Signal::INT);
    }

    #[track_caller]
    pub(crate) fn finish(self) -> Outcome {
        self.finish_within(0)
    }

    /// For a command that takes longer than [`WAIT_TIMEOUT`].
    #[track_caller]
    pub(crate) fn finish_within(mut self, seconds: u64) -> Outcome {
        drop(self.child.stdin.take());
        let began = Instant::now();
        while began.elapsed().as_secs() < seconds && self.child.try_wait().unwrap().is_none() {
            sleep_seconds(0.02);
        }
        let (status, _) = eventually(|| (self.child.try_wait().unwrap(), self.text(1)), |(status, _)| status.is_some());
        Outcome { code: status.and_then(|status| status.code()), stdout: self.text(0), stderr: self.text(1) }
    }

    fn text(&self, stream: usize) -> String {
        String::from_utf8_lossy(&fs::read(&self.output[stream]).unwrap()).into_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    #[track_caller]
    pub(crate) fn ok(&self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout.strip_suffix('\n').unwrap_or(&self.stdout).into()
    }

    /// Asserts the exit code, and that the output has each of these in it.
    #[track_caller]
    pub(crate) fn ends(&self, code: i32, needles: &[&str]) {
        assert_eq!(self.code, Some(code), "{self:#?}");
        has(format!("{}{}", self.stdout, self.stderr), needles);
    }
}

#[track_caller]
pub(crate) fn has(text: impl ToString, needles: &[&str]) {
    let text = text.to_string();
    for needle in needles {
        assert!(text.contains(needle), "{needle:?} is not in:\n{text}");
    }
}

#[track_caller]
pub(crate) fn lacks(text: impl ToString, needles: &[&str]) {
    let text = text.to_string();
    for needle in needles {
        assert!(!text.contains(needle), "{needle:?} is in:\n{text}");
    }
}

/// Polls until the value passes the test, and returns that value.
#[track_caller]
pub(crate) fn eventually<T: Debug>(poll: impl FnMut() -> T, passes: impl Fn(&T) -> bool) -> T {
    eventually_within(WAIT_TIMEOUT.as_secs(), poll, passes)
}

#[track_caller]
pub(crate) fn eventually_within<T: Debug>(seconds: u64, mut poll: impl FnMut() -> T, passes: impl Fn(&T) -> bool) -> T {
    let began = Instant::now();
    loop {
        let seen = poll();
        if passes(&seen) {
            return seen;
        }
        assert!(
            began.elapsed().as_secs() < seconds,
            "gave up waiting; the last seen was {}",
            format!("{seen:#?}").replace("\\n", "\n")
        );
        std::thread::sleep((began.elapsed() / 4).clamp(Duration::from_millis(3), Duration::from_millis(100)));
    }
}

/// For showing that something does not happen, or letting a scaled-down time pass.
pub(crate) fn sleep_seconds(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds));
}

pub(crate) fn signal(pid: &Value, signal: Signal) {
    _ = rustix::process::kill_process(Pid::from_raw(pid.as_i64().unwrap() as i32).unwrap(), signal);
}

/// A zombie is gone: in a container, nothing may be there to collect it.
pub(crate) fn is_running(pid: impl ToString) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid.to_string().trim()]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[track_caller]
pub(crate) fn await_gone(pid: impl ToString) {
    eventually(|| is_running(pid.to_string()), |is_running| !is_running);
}

pub(crate) fn mode_of(path: PathBuf) -> u32 {
    std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777
}

/// Numbers that look random, and are the same for the same seed.
pub(crate) struct TestRng(pub(crate) u64);

impl TestRng {
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }
}
